//! `levelset online`.

mod closing;

use clap::{Args, ValueEnum, builder::BoolishValueParser};
use levelset_engine::{
    Error, Result,
    online::{BayesSpec, CalibrateSpec, OnlineMethod, OnlineOptions, OnlineSpec, online},
};
use levelset_model::PropertyName;
use levelset_online::{Form, Rule, Target};

use super::Run;
use crate::{
    ending::Outcome,
    flags::{GroupFlags, InputFlags, JobFlags, OutputFlags, ProcessFlags, names},
    parse,
    process::Process,
};

pub const EXAMPLES: &str = "\
Examples:
  levelset online --input logs/day=2024-05-01 --order-by time --label late --prediction p_late \\
      --by carrier,origin --state state/ --output calibrated/day=2024-05-01
  levelset online --input trips.csv --order-by start --label minutes --property quantile:0.9 --range 0,240 \\
      --by city --group 'night=hour < 6' --output q90.csv
  levelset online --input trips.csv --order-by start --label minutes --prediction eta --range 0,240 \\
      --method bayes --coverage 0.5,0.9 --per city --output intervals.parquet";

const MAX_COVERAGES: usize = 100;
const MAX_NAMED_GROUPS: usize = 2000;

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    input: InputFlags,
    /// What puts the rows in order: a number, date or time. Tied rows keep the input's order
    #[arg(long, value_name = "X")]
    order_by: String,
    /// The outcome: a column, or a SQL expression. Rows without one get a prediction and teach nothing
    #[arg(long, value_name = "X")]
    label: Option<String>,
    /// A logged prediction to start from, or for the bayes methods to put intervals around
    #[arg(long, value_name = "X")]
    prediction: Option<String>,
    /// bayes methods: a score to give thresholds for, instead of --label and --prediction
    #[arg(long, value_name = "X", conflicts_with_all = ["label", "prediction"])]
    score: Option<String>,
    /// What to predict: probability, mean or quantile:T [default: probability]
    #[arg(long, value_name = "P")]
    property: Option<PropertyName>,
    /// The least and greatest label or score [default: 0,1 for a probability]
    #[arg(long, value_name = "LO,HI", value_parser = parse::range, allow_hyphen_values = true)]
    range: Option<(f64, f64)>,

    #[command(flatten)]
    groups: GroupFlags,
    /// The edges of a numeric column's buckets. Repeatable [default: each number of one significant digit]
    #[arg(long, value_name = "COLUMN=A,B", value_parser = edges)]
    edges: Vec<(String, Vec<f64>)>,
    /// bayes methods: keep one belief for each value of X
    #[arg(long, value_name = "X")]
    per: Option<String>,

    /// sign-change and minimax calibrate for every group; the others are Bayesian online conformal prediction
    #[arg(long, default_value = "sign-change", help_heading = "Method")]
    method: MethodName,
    /// The number of grid points or bins, up to 10000
    #[arg(long, value_name = "M", default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=10_000), help_heading = "Method")]
    levels: u16,
    /// minimax with a quantile: the most that the label's density can be, where 1 is even over --range [default: 10]
    #[arg(long, value_name = "L", value_parser = lipschitz, help_heading = "Method")]
    lipschitz: Option<f64>,
    /// bayes methods: the shares of rows to cover [default: 0.9]
    #[arg(long, value_name = "Q,Q", value_delimiter = ',', value_parser = inner_share, help_heading = "Method")]
    coverage: Vec<f64>,
    /// bayes-discounted: what each new score multiplies the older ones' weight by [default: 0.99]
    #[arg(long, value_name = "B", value_parser = inner_share, help_heading = "Method")]
    discount: Option<f64>,
    /// Decides each draw between two grid points
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Method")]
    seed: u64,

    #[command(flatten)]
    output: OutputFlags,
    /// A folder that carries what is learned from one run to the next
    #[arg(long, value_name = "URL", help_heading = "Result")]
    state: Option<String>,
    /// Take rows that tie with the state's last labelled row as new, instead of refusing them
    #[arg(long, value_parser = BoolishValueParser::new(), help_heading = "Result")]
    allow_ties: bool,
    #[command(flatten)]
    job: JobFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum MethodName {
    SignChange,
    Minimax,
    Bayes,
    BayesQuantized,
    BayesDiscounted,
}

impl Run for Flags {
    fn run(&self, process: &Process) -> Result<Outcome> {
        let method = self.method()?;
        let options = OnlineOptions {
            source: self.input.source(),
            spec: OnlineSpec {
                order_by: self.order_by.clone(),
                label: self.label.clone().or_else(|| self.score.clone()),
                prediction: self.prediction.clone(),
                range: self.range(&method)?,
                method,
            },
            label_flag: if self.score.is_some() { "--score" } else { "--label" },
            output: self.output.resolve()?,
            state: self.state.as_deref().map(str::parse).transpose()?,
            allow_ties: self.allow_ties,
        };
        if !names(&self.job.workers).is_empty() {
            tracing::warn!("online learns one row after another, so the workers only open the files");
        }
        let job = process.job(&self.job)?;
        let summary = online(&options, &job.runner, &job.resources)?;
        Ok(job.outcome(&summary, closing::text(&summary, &options), false))
    }

    fn process(&self) -> Option<&ProcessFlags> {
        Some(&self.job.process)
    }

    fn summary(&self) -> Option<&String> {
        self.job.summary.as_ref()
    }

    fn urls(&self) -> Vec<&String> {
        self.input.input.iter().chain([&self.output.output]).chain(&self.state).collect()
    }
}

impl Flags {
    fn method(&self) -> Result<OnlineMethod> {
        refuse_if(
            self.discount.is_some() && self.method != MethodName::BayesDiscounted,
            "--discount belongs to --method bayes-discounted",
        )?;
        refuse_if(
            self.lipschitz.is_some() && self.method != MethodName::Minimax,
            "--lipschitz belongs to --method minimax",
        )?;
        let bins = usize::from(self.levels);
        match self.method {
            MethodName::SignChange => self.calibrate(Rule::SignChange),
            MethodName::Minimax => self.calibrate(Rule::Minimax { lipschitz: self.lipschitz.unwrap_or(10.0) }),
            MethodName::Bayes => self.bayes(Form::Exact),
            MethodName::BayesQuantized => self.bayes(Form::Quantized { bins }),
            MethodName::BayesDiscounted => {
                self.bayes(Form::Discounted { bins, discount: self.discount.unwrap_or(0.99) })
            }
        }
    }

    fn calibrate(&self, rule: Rule) -> Result<OnlineMethod> {
        refuse_if(
            self.score.is_some() || self.per.is_some() || !self.coverage.is_empty(),
            "--score, --per and --coverage need --method bayes, bayes-quantized or bayes-discounted",
        )?;
        let property = self.property.clone().map_or_else(|| "probability".parse(), Ok).map_err(Error::invalid)?;
        refuse_if(
            Target::of(&property).is_none(),
            "online has a rule only for --property probability, mean and quantile:T",
        )?;
        let GroupFlags { by, categorical, depth, group } = &self.groups;
        refuse_if(group.len() > MAX_NAMED_GROUPS, "there are too many named groups; use --by for a column's values")?;
        let mut by = names(by);
        let mut seen = std::collections::HashSet::new();
        by.retain(|name| seen.insert(name.clone()));
        if let Some((_, (name, _))) =
            group.iter().enumerate().find(|(at, (name, _))| group[..*at].iter().any(|(other, _)| other == name))
        {
            return Err(Error::invalid(format!("two groups are named `{name}`")));
        }
        Ok(OnlineMethod::Calibrate(CalibrateSpec {
            rule,
            property,
            levels: usize::from(self.levels),
            by,
            categorical: names(categorical),
            edges: self.edges.clone(),
            depth: usize::from(*depth),
            group: group.clone(),
            seed: self.seed,
        }))
    }

    fn bayes(&self, form: Form) -> Result<OnlineMethod> {
        let GroupFlags { by, categorical, group, .. } = &self.groups;
        refuse_if(
            !(by.is_empty() && categorical.is_empty() && group.is_empty() && self.edges.is_empty()),
            "the bayes methods have no overlapping groups; instead of --by and --group, give one key as --per",
        )?;
        refuse_if(self.property.is_some(), "the bayes methods take --coverage, not --property")?;
        let mut coverages = if self.coverage.is_empty() { vec![0.9] } else { self.coverage.clone() };
        coverages.sort_by(f64::total_cmp);
        // Nearer ones would give their columns one name.
        coverages.dedup_by(|later, first| *later - *first < 1e-11);
        refuse_if(coverages.len() > MAX_COVERAGES, &format!("--coverage takes at most {MAX_COVERAGES} values"))?;
        Ok(OnlineMethod::Bayes(BayesSpec { form, per: self.per.clone(), coverages }))
    }

    fn range(&self, method: &OnlineMethod) -> Result<(f64, f64)> {
        let is_probability = matches!(method, OnlineMethod::Calibrate(spec) if spec.property.is_probability());
        match self.range {
            None | Some((0.0, 1.0)) if is_probability => Ok((0.0, 1.0)),
            Some(_) if is_probability => {
                Err(Error::invalid("a probability's --range is 0,1; for an amount, give --property mean or quantile:T"))
            }
            Some((low, high)) if low.abs().max(high.abs()) <= 1e70 && high - low >= 1e-70 => Ok((low, high)),
            Some(_) => Err(Error::invalid("--range must lie within ±1e70, and be at least 1e-70 wide")),
            None => Err(Error::invalid(
                "--range LO,HI is needed: the least and greatest label or score that this run or a later one can have",
            )),
        }
    }
}

fn refuse_if(is_wrong: bool, why: &str) -> Result<()> {
    if is_wrong { Err(Error::invalid(why)) } else { Ok(()) }
}

type Parsed<T> = std::result::Result<T, &'static str>;

fn edges(text: &str) -> Parsed<(String, Vec<f64>)> {
    let parsed = text.rsplit_once('=').and_then(|(name, list)| {
        let edges = list.split(',').map(|edge| edge.trim().parse().ok().filter(|edge: &f64| edge.is_finite()));
        Some((name.trim().to_owned(), edges.collect::<Option<Vec<f64>>>()?))
    });
    parsed
        .filter(|(_, edges)| edges.is_sorted_by(|a, b| a < b))
        .ok_or("give a column and rising numbers, as in age=25,45,65")
}

fn inner_share(text: &str) -> Parsed<f64> {
    text.trim()
        .parse()
        .ok()
        .filter(|&share| share > 0.0 && share < 1.0)
        .ok_or("give a number strictly between 0 and 1, such as 0.9")
}

fn lipschitz(text: &str) -> Parsed<f64> {
    text.parse().ok().filter(|bound| (1.0..=1e9).contains(bound)).ok_or("give a number from 1 to 1e9")
}
