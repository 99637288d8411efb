//! `levelset explain`.

use comfy_table::Table;
use indicatif::HumanCount;
use levelset::{Error, ExplainConfig, ExplainSummary, InputConfig, Job, Link};
use levelset_methods::explain::{Cause, ColumnEffect, GroupEffect, RowPath, Step, ValueRange};
use levelset_model::Part;
use levelset_report::words;

use crate::{
    ending::Outcome,
    job::JobCommand,
    text::{cell, counted, place, printable, rounded, rows_read, signed, table},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset explain --model model.json
  levelset explain --model model.json --input logs/ --where 'id = 4711'";

const COLUMNS_SHOWN: usize = 20;
const GROUPS_SHOWN: usize = 15;
const ROWS_SHOWN: usize = 5;
const STEPS_SHOWN: usize = 40;

impl JobCommand for ExplainConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn urls(&self) -> Vec<&String> {
        vec![&self.model]
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.explain(self)?;
        Ok(Outcome::new(&summary, text(&summary, self), false))
    }
}

fn text(summary: &ExplainSummary, config: &ExplainConfig) -> String {
    let explanation = &summary.explanation;
    let mut parts = Vec::from_iter(summary.rows.zip(summary.files).map(|(rows, files)| rows_read(&rows, files) + "."));
    if summary.patches > 0 {
        let effect = match summary.link {
            Link::Logit => "A patch multiplies the odds",
            Link::Log => "A patch multiplies the prediction",
            Link::Identity => "A patch adds to the prediction",
        };
        parts.push(format!("{effect} of the rows in its group. By column:\n{}", columns(summary)));
        parts.push(format!("The groups that matter most:\n{}", groups(summary)));
    }
    parts.extend(explanation.explained.iter().take(ROWS_SHOWN).map(|row| path(row, summary)));
    let more = explanation.explained.len().saturating_sub(ROWS_SHOWN);
    let more = (more > 0).then(|| {
        format!("{} in --summary; choose rows with --where.\n", counted(more, "more row is", "more rows are"))
    });
    let size = match summary.patches {
        0 => "no patch, so it returns each prediction as it is".to_owned(),
        patches => format!(
            "{} for {}, in {}",
            counted(patches, "patch", "patches"),
            counted(explanation.group_count, "group", "groups"),
            counted(summary.rounds, "round", "rounds")
        ),
    };
    let property = printable(&summary.property.to_string());
    parts.push(format!("{}{} is for `{property}`, and has {size}.", more.unwrap_or_default(), place(&config.model)));
    parts.join("\n\n") + "\n"
}

fn columns(summary: &ExplainSummary) -> Table {
    let row = |effect: &ColumnEffect| {
        let name = effect.column.as_deref().map_or("(the prediction alone)".to_owned(), cell);
        let counts = [effect.groups, effect.patches].map(|count| HumanCount(count as u64).to_string());
        let shifts = effect.least_shift.zip(effect.most_shift).map_or("-".to_owned(), |ends| span(summary.link, ends));
        [name].into_iter().chain(counts).chain([shifts]).chain(effect.share.map(percent)).collect()
    };
    let header = ["column", "groups", "patches", "effects", "share of moves"];
    let shown = summary.explanation.columns.iter().take(COLUMNS_SHOWN);
    table(&header[..4 + usize::from(summary.rows.is_some())], shown.map(row))
}

fn groups(summary: &ExplainSummary) -> Table {
    let row = |group: &GroupEffect| {
        let shifts = || group.shifts.iter().map(|one| one.shift);
        let ends = shifts().reduce(f64::min).zip(shifts().reduce(f64::max));
        let whole = group.shifts.first().zip(group.shifts.last());
        let whole = whole.map(|(first, last)| ValueRange { from: first.range.from, below: last.range.below });
        let other = group.other_part.map(|other| format!(", other part {}", range(other)));
        let cells = [
            cell(&of_part(group.part, &group.name)),
            ends.map_or("none".to_owned(), |ends| span(link(summary, group.part), ends))
                + &slopes(group).unwrap_or_default(),
            whole.map_or("-".to_owned(), range) + &other.unwrap_or_default(),
        ];
        cells.into_iter().chain(group.row_share.map(percent)).collect()
    };
    let header = ["group", "effect", "on predictions", "share of rows"];
    let shown = summary.explanation.groups.iter().take(GROUPS_SHOWN);
    table(&header[..3 + usize::from(summary.rows.is_some())], shown.map(row))
}

/// How many times as far apart a group's predictions end, on the link scale. None if it has no slope.
fn slopes(group: &GroupEffect) -> Option<String> {
    let slopes = || group.shifts.iter().filter_map(|one| one.slope);
    let [least, most] = [slopes().reduce(f64::min)?, slopes().reduce(f64::max)?].map(|slope| rounded(1.0 + slope, 2));
    Some(if least == most { format!(", spread ×{least}") } else { format!(", spread ×{least} to ×{most}") })
}

fn path(row: &RowPath, summary: &ExplainSummary) -> String {
    let values =
        row.values.iter().map(|(name, value)| cell(&format!("{name} = {}", value.as_deref().unwrap_or("null"))));
    let values = words::clipped(&values.collect::<Vec<_>>().join(", "), 400);
    let title = format!(
        "Row {} of {}{}{values}",
        HumanCount(row.row),
        printable(&row.file),
        if values.is_empty() { "" } else { ": " }
    );
    if row.steps.is_empty() {
        return format!("{title}\nNo patch applies, so it stays at {}.", rounded(row.prediction, 4));
    }
    let step = |step: &Step| {
        let cause = match step.cause {
            Cause::Patch => step.group.as_deref().unwrap_or_default(),
            Cause::Limit => "(the limit on a row's move)",
            Cause::Grid => "(rounded to the grid)",
        };
        let effect = effect(link(summary, step.part), step.shift);
        vec![cell(&of_part(step.part, cause)), step.round.to_string(), effect, rounded(step.value, 4)]
    };
    let end = |name: String, value: f64| vec![name, String::new(), String::new(), rounded(value, 4)];
    let more = row.steps.len().saturating_sub(STEPS_SHOWN);
    let last = if more > 0 {
        format!("calibrated, after {}", counted(more, "more step", "more steps"))
    } else {
        "calibrated".to_owned()
    };
    let steps = row.steps.iter().take(STEPS_SHOWN).map(step);
    let lines =
        [end("prediction".to_owned(), row.prediction)].into_iter().chain(steps).chain([end(last, row.calibrated)]);
    format!("{title}\n{}", table(&["step", "round", "effect", "value"], lines))
}

fn link(summary: &ExplainSummary, part: Part) -> Link {
    summary.risk_link.filter(|_| !part.is_first()).unwrap_or(summary.link)
}

fn of_part(part: Part, name: &str) -> String {
    if part.is_first() { name.to_owned() } else { format!("risk: {name}") }
}

fn effect(link: Link, shift: f64) -> String {
    if link == Link::Identity { signed(Some(shift)) } else { format!("×{}", rounded(shift.exp(), 3)) }
}

fn span(link: Link, (least, most): (f64, f64)) -> String {
    let [least, most] = [least, most].map(|shift| effect(link, shift));
    if least == most { least } else { format!("{least} to {most}") }
}

fn range(range: ValueRange) -> String {
    words::levels(range.from, range.below)
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
