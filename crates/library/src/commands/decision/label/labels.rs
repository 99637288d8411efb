//! The labels that people have given.

use std::collections::BTreeMap;

use levelset_anomaly::label::MOST_LABELS;
use levelset_engine::{FieldInput, Role, Runner, Sampling, SourceOptions};
use levelset_store::{Error, InputFile, Result};

/// A row may be listed again with the same label, as when each round's file has all before it.
const MOST_LINES: usize = 100 * MOST_LABELS;

/// By the hash of each row's id: whether it is an anomaly, or None if it is listed without a label.
pub(super) fn read(
    id: &str,
    files: &[InputFile],
    skip_invalid: bool,
    runner: &Runner,
) -> Result<BTreeMap<u64, Option<bool>>> {
    let mut labels = BTreeMap::new();
    if files.is_empty() || runner.explained.is_some() {
        return Ok(labels);
    }
    // The files are small, and may be on this machine alone.
    let (runner, row_id) = (runner.alone(), Some(id.to_owned()));
    let source = SourceOptions { row_id, skip_invalid, ..SourceOptions::default() };
    let Some(input) = FieldInput::open_unless_empty(&source, files, &runner)? else { return Ok(labels) };
    let (rows, [lines, _]) =
        input.sample(vec![Role::LabelOrNull.of("label"), Role::Id.of(id)], Sampling::Rows, MOST_LINES)?;
    if rows.skipped > 0 {
        tracing::warn!("--labels: {} rows were skipped for an invalid label or id", rows.skipped);
    }
    if lines.first_left_out() > 0 {
        return Err(Error::invalid(format!("it has over {MOST_LINES} rows; with so many labels, train a classifier")));
    }
    for ((hash, label), id) in lines.hashes().into_iter().zip(lines.numbers(0)).zip(lines.texts(1)) {
        let (label, known) = ((!label.is_nan()).then_some(label == 1.0), labels.entry(hash).or_insert(None));
        if known.zip(label).is_some_and(|(known, label)| known != label) {
            let id = id.unwrap_or_default();
            return Err(Error::invalid(format!(
                "the labels contradict each other: `{id:.80}` has both 0 and 1; keep one"
            )));
        }
        *known = known.or(label);
    }
    Ok(labels)
}
