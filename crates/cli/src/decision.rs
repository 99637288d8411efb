//! The closing text that the `anomaly` commands, `match` and `decide` share.

use levelset::DecisionSummary;
use serde::Serialize;

use crate::{
    ending::Outcome,
    text::{place, printable, rows_read},
};

/// `figures` are whole lines, if any, and `ending` says in a clause what the model does.
pub fn outcome<R: Serialize>(summary: DecisionSummary<R>, figures: &str, model_url: &str, ending: &str) -> Outcome {
    with_last_line(summary, figures, &format!("Wrote {}: {ending}.", place(model_url)), false)
}

/// For a job that wrote no model, because of `--gate`.
pub fn withheld<R: Serialize>(summary: DecisionSummary<R>, figures: &str) -> Outcome {
    let why = "The target cannot be reached, so --gate kept the model from being written.";
    with_last_line(summary, figures, why, true)
}

fn with_last_line<R: Serialize>(summary: DecisionSummary<R>, figures: &str, last: &str, gate_failed: bool) -> Outcome {
    let mut lines = vec![format!("{}.", rows_read(&summary.rows, summary.files))];
    lines.extend((!figures.is_empty()).then(|| figures.to_owned()));
    lines.extend(summary.notes.iter().map(|note| printable(note)));
    lines.push(format!("{last}\n"));
    let outcome = Outcome::new(&summary, lines.join("\n"), gate_failed);
    Outcome { model_text: Some(summary.model), ..outcome }
}
