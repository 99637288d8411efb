//! The config of `online`, and what it resolves to.

use levelset_engine::online::{BayesSpec, CalibrateSpec, OnlineMethod as Resolved, OnlineOptions, OnlineSpec};
use levelset_model::PropertyName;
use levelset_online::{Form, Rule, Target};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

#[cfg(feature = "clap")]
use crate::config::parse;
use crate::config::{
    check::{self, names, refuse_if},
    groups::GroupConfig,
    input::InputConfig,
    output::OutputConfig,
};

const MAX_COVERAGES: usize = 100;

/// What [`Job::online`](crate::Job::online) learns, and how. It needs `input`, `order_by`, a label and `output`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct OnlineConfig {
    /// The rows to read.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// What puts the rows in order: a number, date or time. Tied rows keep the input's order.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub order_by: String,
    /// The outcome: a column, or a SQL expression. Rows without one get a prediction and teach nothing.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub label: Option<String>,
    /// A logged prediction to start from, or for the bayes methods to put intervals around.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub prediction: Option<String>,
    /// bayes methods: a score to give thresholds for, instead of --label and --prediction.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", conflicts_with_all = ["label", "prediction"]))]
    pub score: Option<String>,
    /// What to predict: probability, mean or quantile:T [default: probability]
    #[cfg_attr(feature = "clap", arg(long, value_name = "P"))]
    pub property: Option<String>,
    /// The least and greatest label or score [default: 0,1 for a probability]
    #[cfg_attr(feature = "clap", arg(long, value_name = "LO,HI", value_parser = parse::range))]
    #[cfg_attr(feature = "clap", arg(allow_hyphen_values = true))]
    pub range: Option<(f64, f64)>,

    /// When the label became known, in the units of --order-by. Only later rows' answers use it.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Late labels"))]
    pub label_time: Option<String>,
    /// Labels of the rows that wait in --state: a table with --row-id and --label, or else a column `label`. Repeatable.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Late labels"))]
    pub labels: Vec<String>,
    /// Forget a row whose label has not come in this many later runs.
    #[cfg_attr(feature = "clap", arg(long, value_name = "RUNS", default_value_t = Self::default().label_wait))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Late labels"))]
    pub label_wait: u32,

    /// The groups to look at.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub groups: GroupConfig,
    /// The edges of a numeric column's buckets. Repeatable [default: each number of one significant digit]
    #[cfg_attr(feature = "clap", arg(long, value_name = "COLUMN=A,B", value_parser = parse::edges))]
    pub edges: Vec<(String, Vec<f64>)>,
    /// bayes methods: keep one belief for each value of X.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub per: Option<String>,

    /// sign-change and minimax calibrate for every group; bayes, bayes-quantized and bayes-discounted are Bayesian
    /// online conformal prediction.
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t = Self::default().method))]
    #[cfg_attr(feature = "clap", arg(hide_possible_values = true, help_heading = "Method"))]
    pub method: OnlineMethod,
    /// The number of grid points or bins, up to 10000.
    #[cfg_attr(feature = "clap", arg(long, value_name = "M", default_value_t = Self::default().levels))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Method"))]
    pub levels: u16,
    /// minimax with a quantile: the most that the label's density can be, where 1 is even over --range [default: 10]
    #[cfg_attr(feature = "clap", arg(long, value_name = "L", value_parser = parse::number(check::lipschitz)))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Method"))]
    pub lipschitz: Option<f64>,
    /// bayes methods: the shares of rows to cover [default: 0.9]
    #[cfg_attr(feature = "clap", arg(long, value_name = "Q,Q", value_delimiter = ','))]
    #[cfg_attr(feature = "clap", arg(value_parser = parse::number(check::chance), help_heading = "Method"))]
    pub coverage: Vec<f64>,
    /// bayes-discounted: what each new score multiplies the older ones' weight by [default: 0.99]
    #[cfg_attr(feature = "clap", arg(long, value_name = "B", value_parser = parse::number(check::chance)))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Method"))]
    pub discount: Option<f64>,
    /// Decides each draw between two grid points.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().seed))]
    #[cfg_attr(feature = "clap", arg(help_heading = "Method"))]
    pub seed: u64,

    /// Where the rows go.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub output: OutputConfig,
    /// A folder that carries what is learned from one run to the next.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub state: Option<String>,
    /// Take rows that tie with the state's last labelled row as new, instead of refusing them.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse::switch(), help_heading = "Result"))]
    pub allow_ties: bool,
}

impl Default for OnlineConfig {
    fn default() -> Self {
        Self {
            input: InputConfig::default(),
            order_by: String::new(),
            label: None,
            prediction: None,
            score: None,
            property: None,
            range: None,
            label_time: None,

            labels: Vec::new(),
            label_wait: 30,
            groups: GroupConfig::default(),
            edges: Vec::new(),
            per: None,
            method: OnlineMethod::SignChange,
            levels: 100,
            lipschitz: None,
            coverage: Vec::new(),
            discount: None,
            seed: 0,
            output: OutputConfig::default(),
            state: None,
            allow_ties: false,
        }
    }
}

/// How an online run answers each row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum OnlineMethod {
    /// Calibrates for every group, by predicting where the sum of their gaps changes sign.
    SignChange,
    /// Calibrates for every group, by solving a game at each row.
    Minimax,
    /// Gives thresholds or intervals, by Bayesian online conformal prediction.
    Bayes,
    /// Does the same on a grid, in bounded memory.
    BayesQuantized,
    /// Does the same on a grid, and forgets old scores.
    BayesDiscounted,
}

impl OnlineConfig {
    pub(super) fn resolve(&self) -> Result<OnlineOptions> {
        self.check()?;
        let method = self.method()?;
        Ok(OnlineOptions {
            source: self.input.resolve()?,
            spec: OnlineSpec {
                order_by: self.order_by.clone(),
                label: self.label.clone().or_else(|| self.score.clone()),
                prediction: self.prediction.clone(),
                range: self.range(&method)?,
                label_time: self.label_time.clone(),
                row_id: self.input.row_id.clone(),
                method,
            },
            label_flag: if self.score.is_some() { "--score" } else { "--label" },
            output: self.output.resolve()?,
        })
    }

    fn check(&self) -> Result<()> {
        refuse_if(self.order_by.is_empty(), "--order-by is needed")?;
        refuse_if(
            !self.labels.is_empty() && self.input.row_id.is_none(),
            "--labels needs --row-id, to tell whose they are",
        )?;
        self.groups.check()?;
        check::range(self.range)?;
        check::within("--levels", Some(self.levels), 1..=10_000)?;
        check::value("--lipschitz", self.lipschitz, check::lipschitz)?;
        check::value("--discount", self.discount, check::chance)?;
        self.coverage.iter().try_for_each(|&coverage| check::value("--coverage", coverage, check::chance))?;
        let is_rising = |edges: &[f64]| edges.iter().all(|edge| edge.is_finite()) && edges.is_sorted_by(|a, b| a < b);
        match self.edges.iter().find(|(_, edges)| edges.is_empty() || !is_rising(edges)) {
            Some((name, edges)) => Err(check::invalid("--edges", format_args!("{name}={edges:?}"), check::EDGES_HINT)),
            None => Ok(()),
        }
    }

    fn method(&self) -> Result<Resolved> {
        refuse_if(
            self.discount.is_some() && self.method != OnlineMethod::BayesDiscounted,
            "--discount belongs to --method bayes-discounted",
        )?;
        refuse_if(
            self.lipschitz.is_some() && self.method != OnlineMethod::Minimax,
            "--lipschitz belongs to --method minimax",
        )?;
        let bins = usize::from(self.levels);
        match self.method {
            OnlineMethod::SignChange => self.calibrate(Rule::SignChange),
            OnlineMethod::Minimax => self.calibrate(Rule::Minimax { lipschitz: self.lipschitz.unwrap_or(10.0) }),
            OnlineMethod::Bayes => self.bayes(Form::Exact),
            OnlineMethod::BayesQuantized => self.bayes(Form::Quantized { bins }),
            OnlineMethod::BayesDiscounted => {
                self.bayes(Form::Discounted { bins, discount: self.discount.unwrap_or(0.99) })
            }
        }
    }

    fn calibrate(&self, rule: Rule) -> Result<Resolved> {
        refuse_if(
            self.score.is_some() || self.per.is_some() || !self.coverage.is_empty(),
            "--score, --per and --coverage need --method bayes, bayes-quantized or bayes-discounted",
        )?;
        let property = self.property.as_deref().unwrap_or("probability");
        let property: PropertyName = property.parse().map_err(|why| check::invalid("--property", property, why))?;
        refuse_if(
            Target::of(&property).is_none(),
            "online has a rule only for --property probability, mean and quantile:T",
        )?;
        let GroupConfig { by, categorical, depth, group } = &self.groups;
        let mut by = names(by);
        let mut seen = std::collections::HashSet::new();
        by.retain(|name| seen.insert(name.clone()));
        Ok(Resolved::Calibrate(CalibrateSpec {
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

    fn bayes(&self, form: Form) -> Result<Resolved> {
        let GroupConfig { by, categorical, group, .. } = &self.groups;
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
        Ok(Resolved::Bayes(BayesSpec { form, per: self.per.clone(), coverages }))
    }

    fn range(&self, method: &Resolved) -> Result<(f64, f64)> {
        let is_probability = matches!(method, Resolved::Calibrate(spec) if spec.property.is_probability());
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
