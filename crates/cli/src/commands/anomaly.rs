//! `levelset anomaly`, and its four commands.

use clap::{Args, Subcommand};
use indicatif::HumanCount;
use levelset::{
    AnomalyContextConfig, AnomalyLabelConfig, AnomalyRankConfig, AnomalyThresholdConfig, Arm, Error, InputConfig, Job,
};

use crate::{
    decision::outcome,
    ending::Outcome,
    job::{JobCommand, JobFlags},
    run::Run,
    text::{counted, percent, place, rounded},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset anomaly threshold --input scores/ --score forest --model threshold.json
  levelset apply --input today/ --model threshold.json --output flagged/";

const THRESHOLD_EXAMPLES: &str = "\
Examples:
  levelset anomaly threshold --input scores/ --score forest --score knn --model threshold.json
  levelset anomaly threshold --input scores/ --score forest --contamination 0.01 --model threshold.json";

const CONTEXT_EXAMPLES: &str = "\
Examples:
  levelset anomaly context --input trips/ --value minutes --by distance,hour,city --model usual.json";

const LABEL_EXAMPLES: &str = "\
Examples:
  levelset anomaly label --input rows/ --row-id id --features amount,age --score forest \\
      --state state/ --model detector.json --output round-1.csv
  levelset anomaly label --input rows/ --row-id id --features amount,age --score forest \\
      --state state/ --model detector.json --labels labels.csv --output round-2.csv";

const RANK_EXAMPLES: &str = "\
Examples:
  levelset anomaly rank --input train/ --features amount,age --label fraud --prediction p_fraud --model quality.json
  levelset apply --input candidates.parquet --model quality.json --output ranked.parquet";

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Say how many rows are anomalous, which, and how sure each flag is
    #[command(after_help = THRESHOLD_EXAMPLES)]
    Threshold(Box<JobFlags<AnomalyThresholdConfig>>),
    /// Say whether a value is odd for its context
    #[command(after_help = CONTEXT_EXAMPLES)]
    Context(Box<JobFlags<AnomalyContextConfig>>),
    /// Choose the rows that people should label next, and learn from their labels
    #[command(after_help = LABEL_EXAMPLES)]
    Label(Box<JobFlags<AnomalyLabelConfig>>),
    /// Say which synthetic anomalies are worth training on
    #[command(after_help = RANK_EXAMPLES)]
    Rank(Box<JobFlags<AnomalyRankConfig>>),
}

impl Flags {
    pub fn chosen(&self) -> &dyn Run {
        match &self.command {
            Command::Threshold(flags) => &**flags,
            Command::Context(flags) => &**flags,
            Command::Label(flags) => &**flags,
            Command::Rank(flags) => &**flags,
        }
    }
}

impl JobCommand for AnomalyThresholdConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn urls(&self) -> Vec<&String> {
        vec![&self.model]
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.anomaly_threshold(self)?;
        let (report, share) = (&summary.report, &summary.report.contamination);
        let [lower, upper] = share.interval.map(percent);
        let source =
            if share.estimated { format!("estimated; 95% interval {lower} to {upper}") } else { "given".to_owned() };
        let figures = format!(
            "Contamination: {} ({source}).\nIt abstains on about {} of rows, and a row's expected cost is at most {}.",
            percent(share.mean),
            percent(report.expected_abstention),
            rounded(report.cost_bound, 3)
        );
        let ending = format!(
            "scores above {} are flagged, as {} of these are",
            rounded(report.threshold, 6),
            HumanCount(report.flagged)
        );
        Ok(outcome(summary, &figures, &self.model, &ending))
    }
}

impl JobCommand for AnomalyContextConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn urls(&self) -> Vec<&String> {
        vec![&self.model]
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.anomaly_context(self)?;
        let ending = format!(
            "{} of the fit's rows are over 3 standard deviations from what is usual",
            percent(summary.report.share_over_3)
        );
        Ok(outcome(summary, "", &self.model, &ending))
    }
}

impl JobCommand for AnomalyLabelConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn urls(&self) -> Vec<&String> {
        [&self.model, &self.output, &self.state].into_iter().chain(&self.labels).collect()
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.anomaly_label(self)?;
        let report = &summary.report;
        let purpose = match report.arm {
            Arm::Active => "improve the detector",
            Arm::Reject => "learn where to abstain",
        };
        let figures = format!(
            "Round {}: label the {} in {}, to {purpose}.",
            report.round,
            counted(report.asked, "row", "rows"),
            place(&self.output)
        );
        let ending = format!(
            "it has {} with {}, and abstains on about {} of rows",
            counted(report.labelled, "label", "labels"),
            counted(report.anomalies, "anomaly", "anomalies"),
            percent(report.expected_abstention)
        );
        Ok(outcome(summary, &figures, &self.model, &ending))
    }
}

impl JobCommand for AnomalyRankConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn urls(&self) -> Vec<&String> {
        vec![&self.model]
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.anomaly_rank(self)?;
        let report = &summary.report;
        let figures = format!(
            "A normal row's ball reaches {} neighbours, and {} of the known anomalies lie in one.",
            HumanCount(report.neighbours as u64),
            percent(report.anomalies_covered)
        );
        let ending =
            format!("a candidate that is far from all rows gets the quality {}", rounded(report.contamination, 3));
        Ok(outcome(summary, &figures, &self.model, &ending))
    }
}
