//! The commands. A command's flags are its config in the library; its examples and closing text are here.

mod anomaly;
mod apply;
mod audit;
mod compare;
mod completions;
mod conformal;
mod decide;
mod explain;
mod export;
mod fit;
mod matching;
mod monitor;
mod online;
mod prevalence;
mod properties;
mod worker;

use clap::{CommandFactory, Parser, Subcommand};
use levelset::{
    ApplyConfig, AuditConfig, CompareConfig, ConformalConfig, DecideConfig, Error, ExplainConfig, FitConfig,
    MatchConfig, MonitorConfig, OnlineConfig, PrevalenceConfig,
};

use crate::{
    ending::Outcome,
    job::JobFlags,
    run::{Host, Run},
};

const EXAMPLES: &str = "\
Examples:
  levelset fit --input logs/ --label late --prediction p_late --by carrier,origin,hour --model model.json
  levelset apply --input new/ --model model.json --output calibrated/
  levelset audit --input logs/ --label late --prediction p_late --by carrier,origin,hour --report audit.html

Any flag can also come from a LEVELSET_* variable, such as LEVELSET_MEMORY_LIMIT, or from --config.

Exit status: 0 done; 1 the gate failed; 2 wrong flags, credentials or data; 75 running again may help.";

/// Makes logged predictions true for every group.
#[derive(Parser)]
#[command(name = "levelset", version, after_help = EXAMPLES, max_term_width = 110)]
pub struct Flags {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Find the groups and levels where predictions are off, patch them, and write a model
    #[command(after_help = fit::EXAMPLES)]
    Fit(Box<JobFlags<FitConfig>>),
    /// Write every input row with its calibrated prediction
    #[command(after_help = apply::EXAMPLES)]
    Apply(Box<JobFlags<ApplyConfig>>),
    /// Say whether predictions are right for every group, and where they are not
    #[command(after_help = audit::EXAMPLES)]
    Audit(Box<JobFlags<AuditConfig>>),
    /// Say whether the latest periods are unusual for this log, and in which groups
    #[command(after_help = monitor::EXAMPLES)]
    Monitor(Box<JobFlags<MonitorConfig>>),
    /// Judge models against each other and the logged prediction, on rows that none was fitted on
    #[command(after_help = compare::EXAMPLES)]
    Compare(Box<JobFlags<CompareConfig>>),
    /// Say what a model does by column and group, and why a row moved
    #[command(after_help = explain::EXAMPLES)]
    Explain(Box<JobFlags<ExplainConfig>>),
    /// Print a model as a SQL query, or write it as ONNX
    #[command(after_help = export::EXAMPLES)]
    Export(Box<export::Flags>),
    /// Estimate the rate of an event among unlabelled rows
    #[command(after_help = prevalence::EXAMPLES)]
    Prevalence(Box<JobFlags<PrevalenceConfig>>),
    /// Fit prediction intervals or sets that hold for every group
    #[command(after_help = conformal::EXAMPLES)]
    Conformal(Box<JobFlags<ConformalConfig>>),
    /// Choose which rows to act on and which to pass on, for a share, an error, a precision, a recall or a cost
    #[command(after_help = decide::EXAMPLES)]
    Decide(Box<JobFlags<DecideConfig>>),
    /// Calibrate each row from the rows before it
    #[command(after_help = online::EXAMPLES)]
    Online(Box<JobFlags<OnlineConfig>>),
    /// List what can be calibrated alone, in a pair, or not at all
    #[command(after_help = properties::EXAMPLES)]
    Properties(Box<properties::Flags>),
    /// Read and sum rows for coordinators, until SIGTERM
    #[command(after_help = worker::EXAMPLES)]
    Worker(Box<worker::Flags>),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = completions::EXAMPLES)]
    Completions(Box<completions::Flags>),
    /// Turn anomaly scores into decisions, where labels are few
    #[command(after_help = anomaly::EXAMPLES)]
    Anomaly(anomaly::Flags),
    /// Calibrate the predicted values of pairs, so that no simple rule matches them better
    #[command(after_help = matching::EXAMPLES)]
    Match(Box<JobFlags<MatchConfig>>),
}

impl Run for completions::Flags {
    fn run(&self, _: &dyn Host) -> Result<Outcome, Error> {
        Ok(self.script(Flags::command()))
    }
}

impl Command {
    pub fn flags(&self) -> &dyn Run {
        match self {
            Command::Fit(flags) => &**flags,
            Command::Apply(flags) => &**flags,
            Command::Audit(flags) => &**flags,
            Command::Monitor(flags) => &**flags,
            Command::Compare(flags) => &**flags,
            Command::Explain(flags) => &**flags,
            Command::Export(flags) => &**flags,
            Command::Prevalence(flags) => &**flags,
            Command::Conformal(flags) => &**flags,
            Command::Decide(flags) => &**flags,
            Command::Online(flags) => &**flags,
            Command::Properties(flags) => &**flags,
            Command::Worker(flags) => &**flags,
            Command::Completions(flags) => &**flags,
            Command::Anomaly(flags) => flags.chosen(),
            Command::Match(flags) => &**flags,
        }
    }
}
