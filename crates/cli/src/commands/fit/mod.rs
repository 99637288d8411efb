//! `levelset fit`.

mod closing;

use clap::{Args, ValueEnum, builder::BoolishValueParser};
use levelset_engine::{Error, FitOptions, Result, Subject};
use levelset_methods::{Method, Tolerance};
use levelset_model::Link;

use super::Run;
use crate::{
    ending::Outcome,
    flags::{GroupFlags, InputFlags, JobFlags, ProcessFlags, PropertyFlags, RoleFlags},
    parse::{positive, range, share},
    process::Process,
    report::ReportFlags,
};

pub const EXAMPLES: &str = "\
Examples:
  levelset fit --input logs/ --label late --prediction p_late --by carrier,origin,hour --model model.json
  levelset fit --input 'logs/*.csv.gz' --property quantile:0.9 --label delay --prediction delay_q90 \\
      --by carrier,month --group 'red-eye=hour < 6' --split-by day --model q90.json
  levelset fit --input pnl.parquet --property quantile-cvar:0.975 --label loss --prediction var \\
      --risk-prediction es --by desk,regime --model risk.json
  levelset fit --input s3://logs/clicks --workers levelset-workers:7400 --state s3://jobs/state \\
      --label 'clicks > 0' --prediction p_click --by country,device --model s3://jobs/model.json";

const DEFAULT_LEVELS: u16 = 100;

/// A pair's cells are as many as the levels squared.
const DEFAULT_PAIR_LEVELS: u16 = 20;

#[derive(Args)]
#[command(mut_arg("label", |flag| flag.required(true)), mut_arg("prediction", |flag| flag.required(true)))]
pub struct Flags {
    #[command(flatten)]
    pub input: InputFlags,
    #[command(flatten)]
    pub roles: RoleFlags,
    #[command(flatten)]
    pub property: PropertyFlags,
    #[command(flatten)]
    pub groups: GroupFlags,

    /// span shifts groups with significant gaps; boost also finds groups with trees; cell is Noarov and Roth's
    #[arg(long, default_value = "span", help_heading = "Method")]
    pub method: MethodName,
    /// span, boost: the largest gap to ignore, as 0.002 or as a share of the observed mean [default: 1%]
    #[arg(long, value_name = "T", help_heading = "Method")]
    pub tolerance: Option<Tolerance>,
    /// span, boost: the scale of shifts: logit, log or identity [default: by property and data]
    #[arg(long, help_heading = "Method")]
    pub link: Option<Link>,
    /// cell: the number of grid points, up to 1000 [default: 100; for a pair 20]
    #[arg(long, value_name = "M", value_parser = clap::value_parser!(u16).range(1..=1000), help_heading = "Method")]
    pub levels: Option<u16>,
    /// cell: the multicalibration error to reach [default: the paper's 4L²/M]
    #[arg(long, value_name = "A", value_parser = positive, help_heading = "Method")]
    pub alpha: Option<f64>,
    /// cell: the range of labels and predictions [default: 0,1 for a probability, else the data's]
    #[arg(long, value_name = "LO,HI", value_parser = range, allow_hyphen_values = true, help_heading = "Method")]
    pub range: Option<(f64, f64)>,
    /// The share of rows to check the fit on; 0 for none
    #[arg(long, value_name = "SHARE", default_value_t = 0.2, value_parser = share, help_heading = "Method")]
    pub holdout: f64,
    /// Hold out the rows that meet this SQL predicate, instead of a share
    #[arg(long, value_name = "SQL", help_heading = "Method")]
    pub holdout_where: Option<String>,
    /// Decides the folds and the sample
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Method")]
    pub seed: u64,

    /// Where to write the model; it replaces an older one in one step
    #[arg(long, value_name = "URL", help_heading = "Result")]
    pub model: String,
    /// If the fit does not improve, write no model and exit with 1
    #[arg(long, value_parser = BoolishValueParser::new(), help_heading = "Result")]
    pub gate: bool,
    /// A folder for checkpoints; after a crash the same command resumes
    #[arg(long, value_name = "URL", help_heading = "Result")]
    pub state: Option<String>,
    /// Ignore an unfinished run in --state
    #[arg(long, value_parser = BoolishValueParser::new(), help_heading = "Result")]
    pub restart: bool,
    #[command(flatten)]
    pub report: ReportFlags,
    #[command(flatten)]
    pub job: JobFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum MethodName {
    Span,
    Boost,
    Cell,
}

impl Run for Flags {
    fn run(&self, process: &Process) -> Result<Outcome> {
        let options = self.options()?;
        self.report.check(self)?;
        let job = process.job(&self.job)?;
        let summary = levelset_engine::fit(&options, &job.runner)?;
        self.report.write_fit(&summary, &options, &job.runner)?;
        Ok(job.outcome(&summary, closing::text(&summary, &options), !summary.model_written))
    }

    fn process(&self) -> Option<&ProcessFlags> {
        Some(&self.job.process)
    }

    fn summary(&self) -> Option<&String> {
        self.job.summary.as_ref()
    }

    fn urls(&self) -> Vec<&String> {
        self.input.input.iter().chain([&self.model]).collect()
    }
}

impl Flags {
    fn options(&self) -> Result<FitOptions> {
        let (property, roles) = self.property.resolve(self.roles.resolve(None)?, None)?;
        let method = self.method(property.risk().is_some())?;
        let spec = Subject {
            holdout: self.holdout,
            holdout_where: self.holdout_where.clone(),
            seed: self.seed,
            ..self.groups.subject(&self.input, property, roles, method)?
        };
        let state = self.state.as_deref().map(str::parse).transpose()?;
        Ok(FitOptions { spec, model: self.model.parse()?, gate: self.gate, state, restart: self.restart })
    }

    fn method(&self, is_pair: bool) -> Result<Method> {
        let &Self { link, tolerance, levels, alpha, range, .. } = self;
        match self.method {
            MethodName::Span | MethodName::Boost if levels.is_some() || alpha.is_some() || range.is_some() => {
                Err(Error::invalid("--levels, --alpha and --range belong to --method cell"))
            }
            MethodName::Span => Ok(Method::Span { link, tolerance: tolerance.unwrap_or_default() }),
            MethodName::Boost => Ok(Method::Boost { link, tolerance: tolerance.unwrap_or_default() }),
            MethodName::Cell => {
                if link.is_some() || tolerance.is_some() {
                    tracing::warn!("--method cell does not use --link or --tolerance; its target is --alpha");
                }
                Ok(Method::Cell {
                    levels: levels.unwrap_or(if is_pair { DEFAULT_PAIR_LEVELS } else { DEFAULT_LEVELS }),
                    alpha,
                    range,
                })
            }
        }
    }
}
