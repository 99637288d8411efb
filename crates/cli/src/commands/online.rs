//! `levelset online`.

use indicatif::HumanCount;
use levelset::{CalibrationFigures, CoverageFigures, Error, Figures, InputConfig, Job, OnlineConfig, OnlineSummary};

use crate::{
    ending::Outcome,
    job::JobCommand,
    text::{cell, counted, place, printable, rounded, rows_read, signed, table},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset online --input logs/day=2024-05-01 --order-by time --label late --prediction p_late \\
      --by carrier,origin --state state/ --output calibrated/day=2024-05-01
  levelset online --input trips.csv --order-by start --label minutes --property quantile:0.9 --range 0,240 \\
      --by city --group 'night=hour < 6' --output q90.csv
  levelset online --input trips.csv --order-by start --label minutes --prediction eta --range 0,240 \\
      --method bayes --coverage 0.5,0.9 --per city --output intervals.parquet";

const GROUPS_SHOWN: usize = 8;

impl JobCommand for OnlineConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn urls(&self) -> Vec<&String> {
        [&self.output.output].into_iter().chain(&self.state).chain(&self.labels).collect()
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.online(self)?;
        Ok(Outcome::new(&summary, text(&summary, self), false))
    }
}

fn text(summary: &OnlineSummary, config: &OnlineConfig) -> String {
    let read =
        format!("{}. Rows with a label: {}.", rows_read(&summary.rows, summary.files), HumanCount(summary.labelled));
    let late = summary.late.as_ref().map(|late| {
        let counts = [late.matched, late.unlabelled, late.not_yet_due, late.forgotten];
        let [matched, unlabelled, not_yet_due, forgotten] = counts.map(HumanCount);
        format!(
            "\nFound in --labels: {matched}. Waiting for a label: {unlabelled}, and for its time: {not_yet_due}. Forgotten: {forgotten}."
        )
    });
    let read = read + &late.unwrap_or_default();
    let figures = match &summary.figures {
        _ if summary.labelled == 0 => Vec::new(),
        Figures::Calibration(figures) => calibration(figures),
        Figures::Coverage(figures) => vec![coverage(figures)],
    };
    let state = &summary.state;
    let kept = match (config.state.as_deref().map(place), &state.last) {
        (None, _) => "Without --state, what was learned is not kept.".to_owned(),
        _ if state.repeated => "This repeated the last run, so the state is unchanged.".to_owned(),
        (Some(folder), Some(last)) if state.written => {
            format!(
                "The state in {folder} has learned from {}, up to {last}.",
                counted(state.rows as usize, "row", "rows")
            )
        }
        _ => "No row had a label, so the state is unchanged.".to_owned(),
    };
    let wrote =
        format!("{kept}\nWrote `{}` to {}.\n", printable(&summary.columns.join("`, `")), place(&config.output.output));
    [vec![read], figures, vec![wrote]].concat().join("\n\n")
}

fn calibration(figures: &CalibrationFigures) -> Vec<String> {
    let groups = figures
        .groups
        .iter()
        .take(GROUPS_SHOWN)
        .map(|group| vec![cell(&group.name), HumanCount(group.rows).to_string(), signed(Some(group.gap))]);
    let groups = table(&["group", "rows", "gap"], groups);
    let logged = figures.loss_before.map(|loss| format!(", against {} for the logged prediction", rounded(loss, 5)));
    let loss = |loss| format!("This run's {}: {}{}.", figures.loss, rounded(loss, 5), logged.unwrap_or_default());
    let worst = format!(
        "Worst of {} so far (gap: {}):\n{groups}",
        counted(figures.group_count, "group", "groups"),
        figures.gap
    );
    [worst].into_iter().chain(figures.loss_after.map(loss)).collect()
}

fn coverage(figures: &CoverageFigures) -> String {
    let shown = |value: Option<f64>| value.map_or("-".to_owned(), |value| rounded(value, 4));
    let rows =
        figures.coverage.iter().map(|row| vec![row.target.to_string(), shown(row.achieved), shown(row.mean_threshold)]);
    table(&["coverage", "achieved", "mean threshold"], rows).to_string()
}
