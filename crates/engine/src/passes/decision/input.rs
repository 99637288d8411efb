//! An input that is opened once, for several passes over its fields.

use arrow::datatypes::SchemaRef;
use levelset_anomaly::threshold::{Histogram, ScoreRange};
use levelset_methods::Feature;
use levelset_store::{Error, InputFile, Output, Part, Result};

use crate::{
    aggregate::{
        field_sample::{SampleFields, Sampling},
        score_counts::CountScores,
        select::SelectRows,
    },
    passes::{dataset::by_features, source::Source},
    rows::{
        append::OutputOptions,
        counts::RowCounts,
        decision::{
            fields::{Field, FieldSpec, Role},
            sample::Sample,
        },
    },
    run::{driver::Driver, runner::Runner},
    scan::options::SourceOptions,
};

pub struct FieldInput<'a> {
    options: &'a SourceOptions,
    source: Source,
    driver: Driver<'a>,
}

impl<'a> FieldInput<'a> {
    pub fn open(options: &'a SourceOptions, files: &[InputFile], runner: &'a Runner) -> Result<Self> {
        let (source, driver) = Source::open(options, files, runner)?;
        Ok(Self { options, source, driver })
    }

    /// The same, or None if the files have no rows.
    pub fn open_unless_empty(
        options: &'a SourceOptions,
        files: &[InputFile],
        runner: &'a Runner,
    ) -> Result<Option<Self>> {
        Ok(Source::open_unless_empty(options, files, runner)?.map(|(source, driver)| Self { options, source, driver }))
    }

    /// The columns of `--by`, each as numbers or as categories.
    pub fn features(&self, by: &[String], categorical: &[String]) -> Result<Vec<Feature>> {
        by_features(by, categorical, &self.source.table)
    }

    /// Fails if one of these fields could not be read. No row is.
    pub fn check(&self, fields: Vec<Field>) -> Result<()> {
        self.spec(fields).map(drop)
    }

    /// Two samples of up to `most_rows` usable rows each.
    pub fn sample(&self, fields: Vec<Field>, sampling: Sampling, most_rows: usize) -> Result<(RowCounts, [Sample; 2])> {
        self.driver.run("sampling", SampleFields { spec: self.spec(fields)?, sampling, most_rows })
    }

    pub fn count_scores(&self, score: &str, range: ScoreRange) -> Result<(RowCounts, Histogram)> {
        self.driver.run("ranking", CountScores { spec: self.spec(vec![Role::Score.of(score)])?, range })
    }

    /// Stages the rows whose ids have these hashes, for the caller to publish or abandon.
    pub fn select(&self, ids: &[u64], options: &OutputOptions, output: &Output) -> Result<(Vec<Part>, SchemaRef)> {
        let (append, mut ids) = (options.spec(&self.source.table, output, [])?, ids.to_vec());
        ids.sort_unstable();
        let (schema, request) = (append.schema.0.clone(), SelectRows { spec: self.spec(Vec::new())?, append, ids });
        request.scan(Some(&self.source.table))?;
        let parts = self.driver.run("writing", request)?;
        Ok((parts.into_iter().flat_map(|(_, parts)| parts).collect(), schema))
    }

    /// Fails unless a pass found rows to use.
    pub fn check_rows(&self, rows: &RowCounts) -> Result<()> {
        match *rows {
            RowCounts { read: 0, .. } => Err(self.options.no_rows()),
            RowCounts { used: 0, missing, invalid, .. } => Err(Error::invalid(format!(
                "there are no rows to use: {missing} lack a value, and {invalid} are invalid"
            ))),
            _ => Ok(()),
        }
    }

    /// It is bound once here, where the table can say what is wrong with a column.
    fn spec(&self, fields: Vec<Field>) -> Result<FieldSpec> {
        let spec = FieldSpec::new(self.options, &self.source.table, fields);
        spec.bind(spec.binder(Some(&self.source.table))).map(|_| spec)
    }
}
