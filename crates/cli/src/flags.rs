//! The command line as typed.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, builder::BoolishValueParser};
use levelset_methods::Tolerance;
use levelset_model::{Link, PropertyName};

const EXAMPLES: &str = "\
Examples:
  levelset fit --input logs/ --label late --prediction p_late --by carrier,origin,hour --model model.json
  levelset apply --input new/ --model model.json --output calibrated/

Any flag can also come from a LEVELSET_* variable, such as LEVELSET_MEMORY_LIMIT, or from --config.

Exit status: 0 done; 1 the gate failed; 2 wrong flags, credentials or data; 75 running again may help.";

const FIT_EXAMPLES: &str = "\
Examples:
  levelset fit --input logs/ --label late --prediction p_late --by carrier,origin,hour --model model.json
  levelset fit --input 'logs/*.csv.gz' --property quantile:0.9 --label delay --prediction delay_q90 \\
      --by carrier,month --group 'red-eye=hour < 6' --split-by day --model q90.json
  levelset fit --input s3://logs/clicks --workers levelset-workers:7400 --state s3://jobs/state \\
      --label 'clicks > 0' --prediction p_click --by country,device --model s3://jobs/model.json";

const APPLY_EXAMPLES: &str = "\
Examples:
  levelset apply --input new/ --model model.json --output calibrated/
  levelset apply --input today.csv --model model.json --output today.calibrated.csv --overwrite";

const WORKER_EXAMPLES: &str = "\
Examples:
  levelset worker --listen 127.0.0.1:7400
  levelset worker --listen 0.0.0.0:7400 --token-file token --tls-cert tls.crt --tls-key tls.key";

/// Makes logged predictions true for every group.
#[derive(Parser)]
#[command(name = "levelset", version, after_help = EXAMPLES, max_term_width = 110)]
pub struct Flags {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Find the groups and levels where predictions are off, patch them, and write a model
    #[command(after_help = FIT_EXAMPLES)]
    Fit(Box<FitFlags>),
    /// Write every input row with its calibrated prediction
    #[command(after_help = APPLY_EXAMPLES)]
    Apply(Box<ApplyFlags>),
    /// Read and sum rows for coordinators, until SIGTERM
    #[command(after_help = WORKER_EXAMPLES)]
    Worker(Box<WorkerFlags>),
}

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
pub struct FitFlags {
    #[command(flatten)]
    pub input: InputFlags,
    /// The outcome: a column, or a SQL expression
    #[arg(long, value_name = "X")]
    pub label: String,
    /// The logged prediction: a column, or a SQL expression
    #[arg(long, value_name = "X")]
    pub prediction: String,
    /// What the prediction is: probability, mean, quantile:T, expectile:T or huber:D
    #[arg(long, value_name = "P", default_value = "probability")]
    pub property: PropertyName,
    /// Each row's weight: a column, or a SQL expression
    #[arg(long, value_name = "X")]
    pub weight: Option<String>,
    /// Whether rescaling the weights changes nothing, or a weight of 3 stands for three rows
    #[arg(long, value_name = "KIND", default_value = "sampling")]
    pub weights_are: WeightsAre,
    /// Rows with one value of X (a user, a day) share a fold, and are not independent evidence
    #[arg(long, value_name = "X")]
    pub split_by: Option<String>,

    /// Columns whose values make groups; numeric ones are bucketed
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Groups")]
    pub by: Vec<String>,
    /// Columns of --by whose numbers are codes
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Groups")]
    pub categorical: Vec<String>,
    /// Intersect up to this many columns, from 1 to 3
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=3), help_heading = "Groups")]
    pub depth: u8,
    /// A named group. Repeatable
    #[arg(long, value_name = "NAME=SQL", value_parser = named_sql, help_heading = "Groups")]
    pub group: Vec<(String, String)>,

    /// span shifts groups with significant gaps; cell is Algorithm 1 of Noarov and Roth
    #[arg(long, default_value = "span", help_heading = "Method")]
    pub method: MethodName,
    /// span: the largest gap to ignore, as 0.002 or as a share of the observed mean [default: 1%]
    #[arg(long, value_name = "T", help_heading = "Method")]
    pub tolerance: Option<Tolerance>,
    /// span: the scale of shifts: logit, log or identity [default: by property and data]
    #[arg(long, help_heading = "Method")]
    pub link: Option<Link>,
    /// cell: the number of grid points, up to 1000 [default: 100]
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
    pub job: JobFlags,
}

#[derive(Args)]
pub struct ApplyFlags {
    #[command(flatten)]
    pub input: InputFlags,
    /// The model that fit wrote
    #[arg(long, value_name = "URL")]
    pub model: String,
    /// The prediction to calibrate: a column, or a SQL expression [default: the fit's]
    #[arg(long, value_name = "X")]
    pub prediction: Option<String>,

    /// A .parquet or .csv file, or else a folder of Parquet
    #[arg(long, value_name = "URL", help_heading = "Result")]
    pub output: String,
    /// Replace existing output
    #[arg(long, value_parser = BoolishValueParser::new(), help_heading = "Result")]
    pub overwrite: bool,
    /// Write a key=value folder for each value of these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Result")]
    pub partition_by: Vec<String>,
    /// Put this before the name of the new column, `calibrated`
    #[arg(long, value_name = "TEXT", help_heading = "Result")]
    pub output_prefix: Option<String>,
    #[command(flatten)]
    pub job: JobFlags,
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
pub struct WorkerFlags {
    /// The address to serve on. Any but loopback needs a token and TLS, or --insecure
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7400")]
    pub listen: String,
    /// This worker's certificate chain, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Free a job whose coordinator has been silent for this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 120.0, value_parser = seconds)]
    pub job_timeout: f64,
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
pub enum MethodName {
    Span,
    Cell,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

type Parsed<T> = Result<T, &'static str>;

fn named_sql(text: &str) -> Parsed<(String, String)> {
    let parts = text.split_once('=').map(|(name, sql)| (name.trim().to_owned(), sql.trim().to_owned()));
    parts
        .filter(|(name, sql)| !name.is_empty() && !sql.is_empty())
        .ok_or("give a name and a predicate, as in 'young=age < 25'")
}

fn positive(text: &str) -> Parsed<f64> {
    text.parse().ok().filter(|value: &f64| *value > 0.0 && value.is_finite()).ok_or("give a number above 0")
}

fn seconds(text: &str) -> Parsed<f64> {
    text.parse().ok().filter(|value| (1.0..=86_400.0).contains(value)).ok_or("give from 1 to 86400 seconds")
}

fn share(text: &str) -> Parsed<f64> {
    text.parse()
        .ok()
        .filter(|value| (0.0..1.0).contains(value))
        .ok_or("give a share of at least 0 and under 1, such as 0.2")
}

fn range(text: &str) -> Parsed<(f64, f64)> {
    let ends = text.split_once(',').and_then(|(low, high)| low.trim().parse().ok().zip(high.trim().parse().ok()));
    ends.filter(|(low, high): &(f64, f64)| low < high && (high - low).is_finite())
        .ok_or("give two rising numbers, as in 0,100")
}

fn byte_size(text: &str) -> Parsed<usize> {
    let text = text.trim().to_uppercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let power =
        ["", "K", "M", "G", "T"].iter().position(|unit| *unit == text[number.len()..].trim_end_matches(['I', 'B']));
    let bytes =
        positive(number.trim()).ok().zip(power).map(|(size, power)| (size * 1024f64.powi(power as i32)) as usize);
    bytes.ok_or("give a size such as 2G or 512M")
}
