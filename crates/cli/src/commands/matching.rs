//! `levelset match`.

use levelset::{Error, InputConfig, Job, MatchConfig, MatchHoldout, RuleWeight};

use crate::{
    decision::outcome,
    ending::Outcome,
    job::JobCommand,
    text::{cell, counted, rounded, signed, table},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset match --input edges/ --instance dispatch --left rider --right driver --prediction p --label value \\
      --by is_new --rule 'cautious=CASE WHEN is_new THEN 0.8 * p ELSE p END' --model pairs.json
  levelset apply --input tonight.parquet --model pairs.json --output matched.parquet";

impl JobCommand for MatchConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn urls(&self) -> Vec<&String> {
        vec![&self.model]
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.matching(self)?;
        let report = &summary.report;
        let ending = match &report.holdout {
            Some(holdout) => format!(
                "on {} its matchings realise {} each, and the plain ones {}",
                counted(holdout.instances, "held-out instance", "held-out instances"),
                rounded(holdout.calibrated, 4),
                rounded(holdout.plain.realised, 4)
            ),
            None => format!("it rests on {}", counted(report.instances, "instance", "instances")),
        };
        let figures = report.holdout.as_ref().map(comparison).unwrap_or_default();
        Ok(outcome(summary, &figures, &self.model, &ending))
    }
}

fn comparison(holdout: &MatchHoldout) -> String {
    let row = |own: &RuleWeight| {
        vec![cell(&own.name), rounded(own.realised, 4), signed(Some(own.gain)), rounded(own.standard_error, 2)]
    };
    let rows = std::iter::once(&holdout.plain).chain(&holdout.rules).map(row);
    format!("\n{}\n", table(&["matching on", "realised weight", "the model's gain", "standard error"], rows))
}
