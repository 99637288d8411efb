//! The closing text that the `anomaly` commands, `match` and `decide` share.

use levelset::DecisionSummary;
use serde::Serialize;

use crate::{
    ending::Outcome,
    text::{place, printable, rows_read},
};

/// `figures` are whole lines, if any, and `ending` says in a clause what the model does.
pub fn outcome<R: Serialize>(summary: DecisionSummary<R>, figures: &str, model_url: &str, ending: &str) -> Outcome {
    let mut lines = vec![format!("{}.", rows_read(&summary.rows, summary.files))];
    lines.extend((!figures.is_empty()).then(|| figures.to_owned()));
    lines.extend(summary.notes.iter().map(|note| printable(note)));
    lines.push(format!("Wrote {}: {ending}.\n", place(model_url)));
    let outcome = Outcome::new(&summary, lines.join("\n"), false);
    Outcome { model_text: Some(summary.model), ..outcome }
}
