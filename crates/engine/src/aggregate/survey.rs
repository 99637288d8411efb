//! The pass that looks at each file: its format, its columns and its rows.

use std::sync::Arc;

use arrow::{
    array::{RecordBatch, StringArray},
    datatypes::{DataType, Field, Schema},
};
use levelset_store::{Result, read::Survey};
use serde::{Deserialize, Serialize};

use super::{
    aggregation::{Aggregation, Pass},
    job::Job,
};
use crate::exec::{function::Merge, node::Node};

/// Its items are files, and it gives each one's position and survey.
#[derive(Serialize, Deserialize)]
pub(crate) struct SurveyFiles;

impl Merge for SurveyFiles {
    type Partial = Vec<(usize, Survey)>;

    fn merge(partial: &mut Self::Partial, other: Self::Partial) {
        partial.extend(other);
    }

    fn settle(partial: &mut Self::Partial) {
        partial.sort_by_key(|(file, _)| *file);
    }
}

impl Aggregation for SurveyFiles {
    fn name() -> String {
        "survey_files".to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<Self::Partial>> {
        let schema = Arc::new(Schema::new(vec![Field::new("file", DataType::Utf8, false)]));
        let (files, footers) = (job.files.clone(), job.footers.clone());
        let (listed, row_schema) = (files.clone(), schema.clone());
        let input = Node::new("FilesExec", schema, files.len(), move |file, _| {
            let name = Arc::new(StringArray::from(vec![listed[file].name.as_str()]));
            futures::stream::iter([RecordBatch::try_new(row_schema.clone(), vec![name]).map_err(Into::into)])
        });
        Ok(Pass::new(input.into_plan(), Vec::new, move |surveys, file, _| {
            Survey::of(&files[file], &footers).map(|survey| surveys.push((file, survey)))
        }))
    }
}
