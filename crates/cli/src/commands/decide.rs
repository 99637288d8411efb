//! `levelset decide`.

use indicatif::HumanCount;
use levelset::{DecideConfig, DecideReport, Error, InputConfig, Job};
use levelset_methods::decide::Selection;

use crate::{
    decision::{outcome, withheld},
    ending::Outcome,
    job::JobCommand,
    text::{cell, percent, printable, rounded, table},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset decide --input intents.parquet --label intent --class-probabilities calibrated \\
      --classes refund,cancel,other --max-error 0.02 --by language --model route.json
  levelset decide --input logs/ --prediction p_fraud --label fraud --min-precision 0.9 --model block.json
  levelset decide --input calibrated/ --prediction calibrated --label fraud --costs 1,20,0.5 --model review.json
  levelset apply --input tonight.parquet --model route.json --output routed.parquet";

const GROUPS_SHOWN: usize = 8;

/// The curve is shown at about these coverages.
const COVERAGES: [f64; 5] = [0.25, 0.5, 0.75, 0.9, 1.0];

impl JobCommand for DecideConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn urls(&self) -> Vec<&String> {
        vec![&self.model]
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.decide(self)?;
        let figures = figures(&summary.report);
        if self.gate && !summary.report.reached {
            return Ok(withheld(summary, &figures));
        }
        let flags = self.prediction.is_some() && (self.min_precision.is_some() || self.min_recall.is_some());
        let ending = ending(&summary.report, flags);
        Ok(outcome(summary, &figures, &self.model, &ending))
    }
}

fn figures(report: &DecideReport) -> String {
    let row = |name: &str, own: &Selection| {
        let [error, area] =
            [own.error.map(percent), own.area.map(|area| rounded(area, 3))].map(|own| own.unwrap_or("-".into()));
        vec![cell(name), HumanCount(own.judged_rows).to_string(), percent(own.coverage), error, area]
    };
    let groups = report.groups.iter().take(GROUPS_SHOWN).map(|group| row(&group.name, &group.selection));
    let rows = std::iter::once(row("all rows", &report.overall)).chain(groups);
    let mut text = format!("\n{}\n", table(&["group", "rows", "coverage", "error", "area under the curve"], rows));
    let points =
        COVERAGES.iter().filter_map(|&least| report.overall.curve.iter().find(|point| point.coverage >= least));
    let mut points: Vec<String> =
        points.map(|point| format!("{} at {}", percent(point.error), percent(point.coverage))).collect();
    points.dedup();
    if !points.is_empty() {
        text += &format!("\nError by coverage: {}.", points.join(", "));
    }
    if let Some(chosen) = report.confidence.as_ref().filter(|_| !report.confidences.is_empty()) {
        text += &format!("\nOf {} confidences, `{}` ranks the rows best.", report.confidences.len(), printable(chosen));
    }
    text
}

fn ending(report: &DecideReport, flags: bool) -> String {
    let figure = |name: &str, value: Option<String>| value.map(|value| format!(", {name} {value}")).unwrap_or_default();
    let cost = |cost: Option<f64>| cost.map(|cost| rounded(cost, 3));
    let (verb, figures) = match flags {
        true => (
            "flags",
            figure("precision", report.precision.map(percent)) + &figure("recall", report.recall.map(percent)),
        ),
        false => ("answers for", figure("error", report.overall.error.map(percent))),
    };
    let costs =
        figure("expected cost", cost(report.expected_cost)) + &figure("realised cost", cost(report.realised_cost));
    format!("it {verb} {} of the rows{figures}{costs}", percent(report.overall.coverage))
}
