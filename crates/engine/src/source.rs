//! The input of any command: listed, pruned, surveyed and cut into chunks.

use levelset_store::{Error, InputFile, Result, Table, list_inputs, read::Chunk};
use serde::{Deserialize, Serialize};

use crate::{
    driver::Driver,
    prune::prune_partitions,
    wire::{Reply, Request, Update},
};

const MAX_FILES: usize = 1_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceOptions {
    pub input: Vec<String>,
    #[serde(rename = "where")]
    pub filter: Option<String>,
    pub skip_invalid: bool,
}

pub(crate) struct Source {
    pub table: Table,
    pub chunks: Vec<Chunk>,
    pub chunk_rows: Vec<u64>,
}

impl SourceOptions {
    pub fn list(&self) -> Result<Vec<InputFile>> {
        Ok(list_inputs(&self.input)?.files)
    }

    /// Drops the files whose folder names already fail `--where`.
    pub fn prune(&self, files: Vec<InputFile>) -> Result<Vec<InputFile>> {
        let files = match &self.filter {
            Some(filter) => prune_partitions(files, filter)?,
            None => files,
        };
        match files.len() {
            0 => Err(self.no_rows()),
            1..=MAX_FILES => Ok(files),
            _ => Err(Error::invalid(format!("the input has more than {MAX_FILES} files; compact them or name fewer"))),
        }
    }

    pub fn no_rows(&self) -> Error {
        Error::invalid(match &self.filter {
            Some(filter) => format!("there are no rows: none meets --where `{filter}`"),
            None => "there are no rows in the input".to_owned(),
        })
    }

    /// Surveys the files, and puts their chunks in the job's log.
    pub(crate) fn open(&self, files: &[InputFile], driver: &mut Driver) -> Result<Source> {
        driver.push(&Update::Files(files.to_vec()));
        let sizes: Vec<u64> = files.iter().map(|file| file.entry.size).collect();
        let Reply::Surveys(mut surveys) = driver.run("opening files", &Request::Survey, &sizes)? else {
            unreachable!("a reply belongs to its request")
        };
        surveys.sort_by_key(|(file, _)| *file);
        let surveys: Vec<_> = surveys.into_iter().map(|(_, survey)| survey).collect();
        for (file, survey) in files.iter().zip(&surveys) {
            survey.warning().inspect(|warning| tracing::warn!("{}: {warning}", file.entry.location));
        }
        let chunks: Vec<_> = files.iter().zip(&surveys).flat_map(|(file, survey)| survey.chunks(file)).collect();
        if chunks.is_empty() {
            return Err(Error::invalid("there are no rows in the input"));
        }
        let chunk_rows = chunks.iter().map(|chunk| chunk.rows).collect();
        driver.push(&Update::Chunks(chunks.clone()));
        Ok(Source { table: Table::new(files, &surveys), chunks, chunk_rows })
    }
}
