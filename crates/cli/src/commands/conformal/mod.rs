//! `levelset conformal`.

mod closing;
mod methods;

use clap::{Args, ValueEnum};
use levelset_engine::{
    Error, Result, Subject,
    conformal::{self, ConformalOptions},
};
use levelset_methods::{
    Design,
    conformal::{ConformalDesign, ConformalMethod},
};
use levelset_model::{
    WeightKind,
    conformal::{Class, ClassRule, ConformalRoles, Coverage, MAX_CLASSES, Score},
};
use serde_json::json;

use self::methods::{MethodFlags, MethodName};
use super::Run;
use crate::{
    ending::Outcome,
    flags::{GroupFlags, InputFlags, JobFlags, ProcessFlags, RoleFlags, check_weights},
    parse::{named_sql, range},
    process::Process,
    report::ReportFlags,
};

pub const EXAMPLES: &str = "\
Examples:
  levelset conformal --input logs/ --label delay --prediction delay_mean --by carrier,month,hour --model bounds.json
  levelset conformal --input cases.parquet --label outcome --class-probability low=p_low \\
      --class-probability high=p_high --method adaptive --by region,age --model sets.json
  levelset conformal --method replicable --plan --input pilot.parquet --score s
  levelset conformal --method replicable --input site.parquet --score s --seed 7 --grid-width 0.01 --model cut.json";

/// `--plan` needs no input, so the run itself asks for it.
#[derive(Args)]
#[command(mut_arg("input", |flag| flag.required(false)))]
pub struct Flags {
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    roles: RoleFlags,
    /// For sets, in place of --prediction: a class of the label, and its probability as a column or SQL. Repeatable
    #[arg(long, value_name = "CLASS=X", value_parser = class)]
    class_probability: Vec<Class>,
    /// What ranks a class: 1 minus its probability, or the randomised mass of likelier classes
    /// [default: probability; for adaptive, cumulative]
    #[arg(long, value_name = "SCORE")]
    class_score: Option<ClassScore>,
    /// For a threshold, in place of --label and --prediction: your own score, where larger is worse
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    score: Option<String>,
    /// The range of the label, which intervals stay within
    #[arg(long, value_name = "LO,HI", value_parser = range, allow_hyphen_values = true)]
    range: Option<(f64, f64)>,
    #[command(flatten)]
    groups: GroupFlags,

    /// The share of labels that the answers must hold
    #[arg(long, value_name = "SHARE", default_value = "0.9", help_heading = "Method")]
    coverage: Coverage,
    #[command(flatten)]
    method: MethodFlags,

    /// Where to write the model; it replaces an older one in one step
    #[arg(long, value_name = "URL", help_heading = "Result")]
    model: Option<String>,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    job: JobFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ClassScore {
    Probability,
    Cumulative,
}

/// A class such as `<=50K` may have the sign in its own name, and SQL may have one too. A plain column decides.
fn class(text: &str) -> std::result::Result<Class, &'static str> {
    let is_plain = |name: &str| name.trim().chars().all(|c| c.is_alphanumeric() || "_.:".contains(c));
    let last =
        text.rsplit_once('=').filter(|(name, column)| !name.is_empty() && !column.is_empty() && is_plain(column));
    let parts =
        last.map(|(name, column)| (name.trim().to_owned(), column.trim().to_owned())).or_else(|| named_sql(text).ok());
    parts.map(|(name, probability)| Class { name, probability }).ok_or("give a class and its column, as in cat=p_cat")
}

impl Run for Flags {
    fn run(&self, process: &Process) -> Result<Outcome> {
        let method = self.method.resolve(self.coverage, usize::from(self.groups.depth))?;
        let planned = match method {
            ConformalMethod::Replicable(protocol) if self.method.replicable.plan => Some(protocol),
            _ => None,
        };
        if planned.is_some() && self.report.is_asked() {
            return Err(Error::invalid("--plan makes no model, so it has no --report"));
        }
        self.report.check(self)?;
        if self.input.input.is_empty() {
            let plan = planned.ok_or_else(|| Error::invalid("--input is needed"))?.plan(self.coverage);
            return Ok(Outcome { text: closing::plan(&plan), summary: json!(plan), gate_failed: false });
        }
        let options = self.options(method)?;
        if let Some(protocol) = planned {
            let job = process.job(&self.job)?;
            let summary = conformal::plan(&options, &protocol, &job.runner)?;
            return Ok(job.outcome(&summary, closing::plan(&summary.report), false));
        }
        let target = self.model.as_ref().ok_or_else(|| Error::invalid("--model is needed"))?.parse()?;
        let job = process.job(&self.job)?;
        let summary = conformal::conformal(&options, &target, &job.runner)?;
        self.report.write_conformal(&options.subject, &target, &job.runner)?;
        if summary.report.replication.is_some() {
            summary.report.notes.iter().for_each(|note| tracing::warn!("{note}"));
        }
        Ok(job.outcome(&summary, closing::text(&summary, &options, &target), false))
    }

    fn process(&self) -> Option<&ProcessFlags> {
        Some(&self.job.process)
    }

    fn summary(&self) -> Option<&String> {
        self.job.summary.as_ref()
    }

    fn urls(&self) -> Vec<&String> {
        self.input.input.iter().chain(&self.model).collect()
    }
}

impl Flags {
    fn options(&self, method: ConformalMethod) -> Result<ConformalOptions> {
        let (score, roles) = (self.score()?, self.roles()?);
        let design = ConformalDesign { coverage: self.coverage, score, roles, method };
        let Design { property, roles, method: fit_method, depth, holdout, .. } = design.on_scores(Vec::new());
        let holdout_where = self.method.holdout_where.clone().filter(|_| self.method.method == MethodName::Multivalid);
        let subject = self.groups.subject(&self.input, property, roles, fit_method)?;
        if let ConformalMethod::Adaptive { variant, .. } = method {
            let unmet = match &design.score {
                _ if subject.by.is_empty() && subject.group.is_empty() => {
                    Some("--method adaptive needs attributes to select from; give --by or --group")
                }
                Score::Distance { .. } | Score::Classes { .. } if variant.outliers => Some("--outliers needs --score"),
                Score::Distance { .. } | Score::Given { .. } if variant.label_conditional => {
                    Some("--label-conditional needs --class-probability")
                }
                _ => None,
            };
            unmet.map_or(Ok(()), |why| Err(Error::invalid(why)))?;
        }
        Ok(ConformalOptions {
            design,
            subject: Subject { depth, holdout, holdout_where, seed: self.method.seed, ..subject },
        })
    }

    fn roles(&self) -> Result<ConformalRoles> {
        let RoleFlags { label, weight, weights_are, split_by, .. } = &self.roles;
        let weights_are = check_weights(weights_are.map(WeightKind::from).unwrap_or_default(), weight)?;
        if weight.is_some()
            && weights_are == WeightKind::Sampling
            && matches!(self.method.method, MethodName::Replicable | MethodName::Adaptive)
        {
            return Err(Error::invalid(
                "replicable and adaptive count rows, so they take no sampling weights; if yours are counts, give --weights-are counts",
            ));
        }
        if label.is_none() && self.score.is_none() {
            return Err(Error::invalid("--label is needed"));
        }
        Ok(ConformalRoles {
            label: label.clone().filter(|_| self.score.is_none()),
            weight: weight.clone(),
            weights_are,
            split_by: split_by.clone(),
        })
    }

    fn score(&self) -> Result<Score> {
        let score = match (&self.roles.prediction, &self.class_probability[..], &self.score) {
            (Some(prediction), [], None) => Score::Distance { prediction: prediction.clone(), range: self.range },
            (None, [_, ..], None) => Score::Classes { classes: self.classes()?, rule: self.class_rule() },
            (None, [], Some(score)) => Score::Given { score: score.clone() },
            _ => {
                return Err(Error::invalid(
                    "give exactly one of --prediction (for intervals), --class-probability (for sets) and --score (for a threshold)",
                ));
            }
        };
        if self.range.is_some() && self.roles.prediction.is_none() {
            return Err(Error::invalid("--range bounds intervals, so it needs --prediction"));
        }
        if self.class_score.is_some() && self.class_probability.is_empty() {
            return Err(Error::invalid("--class-score needs --class-probability"));
        }
        Ok(score)
    }

    fn classes(&self) -> Result<Vec<Class>> {
        let classes = &self.class_probability;
        if !(2..=MAX_CLASSES).contains(&classes.len()) {
            return Err(Error::invalid(format!(
                "give --class-probability once for each of 2 to {MAX_CLASSES} classes; for two, as in 1=p and '0=1 - p'"
            )));
        }
        let mut seen = std::collections::HashSet::new();
        match classes.iter().find(|class| !seen.insert(&class.name)) {
            Some(class) => Err(Error::invalid(format!("two classes are named `{}`", class.name))),
            None => Ok(classes.clone()),
        }
    }

    fn class_rule(&self) -> ClassRule {
        match (self.class_score, self.method.method) {
            (Some(ClassScore::Cumulative), _) | (None, MethodName::Adaptive) => {
                ClassRule::Cumulative { seed: self.method.seed }
            }
            _ => ClassRule::Probability,
        }
    }
}
