//! Flags that several commands share, and the checked values that they resolve to.

use std::path::PathBuf;

use clap::{Args, ValueEnum, builder::BoolishValueParser};
use levelset_engine::{Error, OutputOptions, Result, SourceOptions, Subject};
use levelset_methods::Method;
use levelset_model::{Model, PropertyName, Roles, WeightKind};

use crate::parse::{byte_size, named_sql, seconds};

const MAX_NAMED_GROUPS: usize = 2000;

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct InputFlags {
    /// A file, folder or glob, or @FILE for a list of them: a path, s3://, gs:// or az://. Repeatable
    #[arg(long, value_name = "URL", required = true)]
    pub input: Vec<String>,
    /// Keep only the rows that meet this SQL predicate
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    pub filter: Option<String>,
    /// Skip and count the rows with a value that cannot be right, instead of stopping
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub skip_invalid: bool,
}

#[derive(Args)]
pub struct RoleFlags {
    /// The outcome: a column, or a SQL expression
    #[arg(long, value_name = "X")]
    pub label: Option<String>,
    /// The logged prediction: a column, or a SQL expression
    #[arg(long, value_name = "X")]
    pub prediction: Option<String>,
    /// Each row's weight: a column, or a SQL expression
    #[arg(long, value_name = "X")]
    pub weight: Option<String>,
    /// Whether rescaling the weights changes nothing, or a weight of 3 stands for three rows [default: sampling]
    #[arg(long, value_name = "KIND")]
    pub weights_are: Option<WeightsAre>,
    /// Rows with one value of X (a user, a day) share a fold, and are not independent evidence
    #[arg(long, value_name = "X")]
    pub split_by: Option<String>,
}

#[derive(Args)]
pub struct PropertyFlags {
    /// What the prediction is: probability, mean, quantile:T, expectile:T, huber:D or sql; or a pair: mean-variance,
    /// quantile-cvar:T, median-mad or expectile-variantile:T [default: probability]
    #[arg(long, value_name = "P")]
    pub property: Option<String>,
    /// The logged second part of a pair; without it, a fit starts from the data
    #[arg(long, value_name = "X")]
    pub risk_prediction: Option<String>,
    /// Your own property: V as SQL in `prediction` and `label`, rising in the first and zero on average when it is right
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    pub identification: Option<String>,
    /// Makes that a pair, whose risk is the mean of this SQL in `prediction` and `label`
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    pub risk_score: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Groups")]
pub struct GroupFlags {
    /// Columns whose values make groups; numeric ones are bucketed
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub by: Vec<String>,
    /// Columns of --by whose numbers are codes
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub categorical: Vec<String>,
    /// Intersect up to this many columns, from 1 to 3
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=3))]
    pub depth: u8,
    /// A named group. Repeatable
    #[arg(long, value_name = "NAME=SQL", value_parser = named_sql)]
    pub group: Vec<(String, String)>,
}

#[derive(Args)]
pub struct OutputFlags {
    /// A .parquet or .csv file, or else a folder of Parquet
    #[arg(long, value_name = "URL", help_heading = "Result")]
    pub output: String,
    /// Replace existing output
    #[arg(long, value_parser = BoolishValueParser::new(), help_heading = "Result")]
    pub overwrite: bool,
    /// Write a key=value folder for each value of these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Result")]
    pub partition_by: Vec<String>,
    /// Put this before the names of the new columns
    #[arg(long, value_name = "TEXT", help_heading = "Result")]
    pub output_prefix: Option<String>,
}

#[derive(Args)]
pub struct JobFlags {
    /// Write the result as JSON, on failure too; - is standard output
    #[arg(long, value_name = "URL", help_heading = "Result")]
    pub summary: Option<String>,
    /// Run on these workers; a name with several addresses is all of them
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', help_heading = "Workers")]
    pub workers: Vec<String>,
    /// Give up after this many seconds without any worker
    #[arg(long, value_name = "SECONDS", default_value_t = 60.0, value_parser = seconds, help_heading = "Workers")]
    pub worker_wait: f64,
    /// Count a worker as lost after this many seconds of silence
    #[arg(long, value_name = "SECONDS", default_value_t = 20.0, value_parser = seconds, help_heading = "Workers")]
    pub worker_timeout: f64,
    /// Reach the workers over TLS, trusting the certificates in this PEM file
    #[arg(long, value_name = "FILE", help_heading = "Workers")]
    pub tls_ca: Option<PathBuf>,
    /// The name that workers' certificates must have [default: the host in --workers]
    #[arg(long, value_name = "NAME", help_heading = "Workers")]
    pub tls_name: Option<String>,
    #[command(flatten)]
    pub process: ProcessFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Process")]
pub struct ProcessFlags {
    /// A TOML file of flags: common keys, and a table per command
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    pub threads: Option<u16>,
    /// Such as 2G or 512M [default: half of the memory]
    #[arg(long, value_name = "SIZE", value_parser = byte_size)]
    pub memory_limit: Option<usize>,
    /// Keep the encoded rows that do not fit in memory here, instead of reading them again
    #[arg(long, value_name = "DIR")]
    pub spill_dir: Option<PathBuf>,
    /// The widest vector instructions to use: baseline, avx2 or avx512. Results are the same [default: the processor's]
    #[arg(long, value_name = "WIDTH")]
    pub simd: Option<levelset_model::simd::Width>,
    /// A file with the secret that coordinators and workers share; LEVELSET_TOKEN may hold it instead
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Allow traffic between machines without a token or TLS
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub insecure: bool,
    /// Serve Prometheus metrics at /metrics on this address
    #[arg(long, value_name = "ADDR")]
    pub metrics_listen: Option<String>,
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// error, warn, info or debug [default: warn for a job with text logs, else info]
    #[arg(long, value_name = "LEVEL")]
    pub log_level: Option<tracing::Level>,
    /// Write one line on how the process ended to this file, such as /dev/termination-log
    #[arg(long, value_name = "FILE")]
    pub termination_log: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum WeightsAre {
    Sampling,
    Counts,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn names(listed: &[String]) -> Vec<String> {
    let depth = |text: &str| text.matches('(').count() as isize - text.matches(')').count() as isize;
    let (mut names, mut rest) = (Vec::new(), listed);
    while !rest.is_empty() {
        // A comma within a call's parentheses separates nothing.
        let mut open = 0;
        let closing = rest.iter().position(|piece| {
            open += depth(piece);
            open <= 0
        });
        let (pieces, after) = rest.split_at(closing.unwrap_or(0) + 1);
        names.push(pieces.join(",").trim().to_owned());
        rest = after;
    }
    names.retain(|name| !name.is_empty());
    names
}

impl InputFlags {
    pub fn source(&self) -> SourceOptions {
        SourceOptions { input: self.input.clone(), filter: self.filter.clone(), skip_invalid: self.skip_invalid }
    }
}

impl RoleFlags {
    /// What is not given comes from the `known` roles of a model.
    pub fn resolve(&self, known: Option<&Roles>) -> Result<Roles> {
        let needed = |flag: &str, given: &Option<String>, known: Option<&String>| {
            given.as_ref().or(known).cloned().ok_or_else(|| Error::invalid(format!("{flag} is needed")))
        };
        let roles = Roles {
            label: needed("--label", &self.label, known.map(|roles| &roles.label))?,
            prediction: needed("--prediction", &self.prediction, known.map(|roles| &roles.prediction))?,
            risk_prediction: known.and_then(|roles| roles.risk_prediction.clone()),
            weight: self.weight.clone().or_else(|| known?.weight.clone()),
            weights_are: self
                .weights_are
                .map(WeightKind::from)
                .or(known.map(|roles| roles.weights_are))
                .unwrap_or_default(),
            split_by: self.split_by.clone().or_else(|| known?.split_by.clone()),
        };
        check_weights(roles.weights_are, &roles.weight).map(|_| roles)
    }
}

impl From<WeightsAre> for WeightKind {
    fn from(flag: WeightsAre) -> Self {
        match flag {
            WeightsAre::Counts => Self::Counts,
            WeightsAre::Sampling => Self::Sampling,
        }
    }
}

pub fn check_weights(kind: WeightKind, weight: &Option<String>) -> Result<WeightKind> {
    match (kind, weight) {
        (WeightKind::Counts, None) => Err(Error::invalid("--weights-are counts needs --weight")),
        _ => Ok(kind),
    }
}

impl PropertyFlags {
    /// The property, and `roles` with the logged risk.
    pub fn resolve(&self, mut roles: Roles, model: Option<&Model>) -> Result<(PropertyName, Roles)> {
        let is_sql = self.property.as_ref().map(|name| name.trim().eq_ignore_ascii_case("sql"));
        let property = match (is_sql, &self.identification, model) {
            (None | Some(true), Some(sql), _) => PropertyName::from_sql(sql.clone(), self.risk_score.clone()),
            (Some(false), Some(_), _) => return Err(Error::invalid("--identification belongs to --property sql")),
            (Some(true), None, _) => return Err(Error::invalid("--property sql needs --identification")),
            _ if self.risk_score.is_some() => return Err(Error::invalid("--risk-score needs --identification")),
            (None, None, Some(model)) => model.property.clone(),
            _ => self
                .property
                .as_deref()
                .unwrap_or("probability")
                .parse()
                .map_err(|why| Error::invalid(why).at("--property"))?,
        };
        roles.risk_prediction = self.risk_prediction.clone().or(roles.risk_prediction);
        if roles.risk_prediction.is_some() && property.risk().is_none() {
            return Err(Error::invalid(
                "--risk-prediction needs a pair as --property, such as mean-variance or quantile-cvar:0.975",
            ));
        }
        Ok((property, roles))
    }
}

impl GroupFlags {
    /// With nothing held out, and the default seed.
    pub fn subject(&self, input: &InputFlags, property: PropertyName, roles: Roles, method: Method) -> Result<Subject> {
        if self.group.len() > MAX_NAMED_GROUPS {
            return Err(Error::invalid(format!(
                "there may be at most {MAX_NAMED_GROUPS} named groups; use --by for a column's values"
            )));
        }
        let mut seen = std::collections::HashSet::new();
        if let Some((name, _)) = self.group.iter().find(|(name, _)| !seen.insert(name)) {
            return Err(Error::invalid(format!("two groups are named `{name}`")));
        }
        Ok(Subject {
            source: input.source(),
            roles,
            property,
            method,
            by: names(&self.by),
            categorical: names(&self.categorical),
            group: self.group.clone(),
            depth: usize::from(self.depth),
            holdout: 0.0,
            holdout_where: None,
            seed: 0,
        })
    }
}

impl OutputFlags {
    pub fn resolve(&self) -> Result<OutputOptions> {
        Ok(OutputOptions {
            target: self.output.parse()?,
            overwrite: self.overwrite,
            partition_by: names(&self.partition_by),
            prefix: self.output_prefix.clone().unwrap_or_default(),
        })
    }
}
