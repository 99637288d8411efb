//! The start of every job: the input surveyed, cut into chunks, and made one table.

use std::sync::Arc;

use levelset_store::{
    Error, InputFile, Result, Table, WireSchema,
    read::{Chunk, Survey},
};

use crate::{
    aggregate::{job::Update, survey::SurveyFiles},
    run::{driver::Driver, runner::Runner},
    scan::options::SourceOptions,
};

pub(crate) struct Source {
    pub table: Table,
    pub chunks: Arc<[Chunk]>,
}

impl Source {
    /// Surveys the files, and returns the driver of a job that has their table.
    pub fn open<'a>(options: &SourceOptions, files: &[InputFile], runner: &'a Runner) -> Result<(Self, Driver<'a>)> {
        // Rows in memory are worked on where they are.
        let mut driver = Driver::new(runner, options.batches.is_some());
        let surveys = match &options.batches {
            Some(batches) => vec![Survey::of_batches(batches)?],
            None => {
                driver.push(Update::Files(files.into()))?;
                let sizes = files.iter().map(|file| file.entry.size).collect();
                driver.run_items("opening files", SurveyFiles, sizes)?.into_iter().map(|(_, survey)| survey).collect()
            }
        };
        for (file, survey) in files.iter().zip(&surveys) {
            survey.warning().inspect(|warning| tracing::warn!("{}: {warning}", file.entry.location));
        }
        let chunks: Arc<[Chunk]> = files.iter().zip(&surveys).flat_map(|(file, survey)| survey.chunks(file)).collect();
        if chunks.is_empty() {
            return Err(Error::invalid("there are no rows in the input"));
        }
        let table = Table::new(files, &surveys);
        driver.push(Update::Table(WireSchema(table.schema.clone()), chunks.clone()))?;
        Ok((Self { table, chunks }, driver))
    }

    /// The rows of all files, before `--where`.
    pub fn rows(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.rows).sum()
    }
}
