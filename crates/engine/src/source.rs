//! The input of any command: listed, pruned, surveyed and cut into chunks.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use levelset_store::{Error, InputFile, Result, Table, list_inputs, partition_schema, read::Chunk, values};
use serde::{Deserialize, Serialize};

use crate::{
    driver::Driver,
    sql::Expression,
    wire::{Reply, Request, Update},
};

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
        list_inputs(&self.input)
    }

    /// Drops the files whose folder names already fail `--where`.
    pub fn prune(&self, mut files: Vec<InputFile>) -> Result<Vec<InputFile>> {
        let schema = partition_schema(&files);
        let Some(filter) = self.filter.as_ref().filter(|_| !schema.fields().is_empty()) else { return Ok(files) };
        for test in Expression::conjuncts_over(filter, &schema) {
            let value_of = |file: &InputFile, name: &str| {
                file.partitions.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone())
            };
            let column = |field: &Arc<arrow::datatypes::Field>| {
                let texts: ArrayRef =
                    Arc::new(files.iter().map(|file| value_of(file, field.name()).flatten()).collect::<StringArray>());
                values::conform(&texts, field.data_type(), false)
            };
            let verdicts = test
                .inputs
                .fields()
                .iter()
                .map(column)
                .collect::<Result<_>>()
                .and_then(|columns| test.evaluate(columns, files.len()));
            // What cannot be judged here is judged on the rows.
            let Some(mut verdicts) =
                verdicts.as_ref().ok().and_then(|verdicts| verdicts.as_boolean_opt()).map(|verdicts| verdicts.iter())
            else {
                continue;
            };
            let lacks_a_folder =
                |file: &InputFile| test.inputs.fields().iter().any(|field| value_of(file, field.name()).is_none());
            files.retain(|file| verdicts.next() == Some(Some(true)) || lacks_a_folder(file));
        }
        if files.is_empty() { Err(self.no_rows()) } else { Ok(files) }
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
        let chunks: Vec<_> = files.iter().zip(&surveys).flat_map(|(file, survey)| survey.chunks(file)).collect();
        if chunks.is_empty() {
            return Err(Error::invalid("there are no rows in the input"));
        }
        let chunk_rows = chunks.iter().map(|chunk| chunk.rows).collect();
        driver.push(&Update::Chunks(chunks.clone()));
        Ok(Source { table: Table::new(files, &surveys), chunks, chunk_rows })
    }
}
