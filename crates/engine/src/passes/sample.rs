//! The pass that picks the rows which an explanation looks at.

use levelset_methods::explain::RowSample;
use levelset_model::Model;
use levelset_store::{InputFile, Result};

use super::source::Source;
use crate::{
    aggregate::sample::SampleRows,
    rows::counts::RowCounts,
    run::runner::Runner,
    scan::{inputs::ScanSpec, options::SourceOptions},
};

/// Reads what `model` predicts from, and keeps the `most_first` rows and a random sample. Rows need no label.
pub fn sample_rows(
    options: &SourceOptions,
    model: &Model,
    most_first: usize,
    files: &[InputFile],
    runner: &Runner,
) -> Result<(RowCounts, RowSample)> {
    let (source, driver) = Source::open(options, files, runner)?;
    let scan = ScanSpec::for_model(model, options, &source.table);
    let request = SampleRows { scan, model: Model { rounds: Vec::new(), support: None, ..model.clone() }, most_first };
    request.scan(Some(&source.table))?;
    driver.run("sampling", request)
}
