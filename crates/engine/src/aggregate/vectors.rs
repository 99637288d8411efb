//! The passes over vectors: their shapes, a sample of an embedding, and any statistic of rows that carry them.

use std::sync::Arc;

use arrow::array::AsArray;
use datafusion::execution::async_try_stream;
use futures::TryStreamExt;
use levelset_methods::{
    VectorRows, VectorStatistic, VectorSums,
    embedding::{EmbeddingSample, Example},
};
use levelset_store::{Error, Result, Table, values};
use serde::{Deserialize, Serialize};

use super::{
    aggregation::{Aggregation, Pass},
    job::Job,
};
use crate::{
    exec::{
        function::Merge,
        handover::{COUNT_SCHEMA, Handover, Output},
        node::{Input, Node},
    },
    rows::counts::RowCounts,
    scan::{
        binding::{Binder, Bound, Use},
        inputs::{Scan, ScanSpec},
        slice::Slice,
        vectors::{CLASS_PROBABILITIES, EMBEDDING, Shapes, VectorReader},
    },
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FindShapes {
    pub scan: ScanSpec,
    pub text: String,
    pub is_embedding: bool,
}

impl FindShapes {
    pub fn scan(&self, table: Option<&Table>) -> Result<(Bound, Scan)> {
        let mut binder = Binder::new(&self.scan.schema.0, table);
        let bound =
            binder.bind(if self.is_embedding { EMBEDDING } else { CLASS_PROBABILITIES }, &self.text, Use::Vector)?;
        Ok((bound, Scan::without_prediction(&self.scan, binder)?))
    }
}

impl Merge for FindShapes {
    type Partial = Shapes;

    fn merge(partial: &mut Shapes, other: Shapes) {
        partial.merge(other);
    }
}

impl Aggregation for FindShapes {
    fn name() -> String {
        "find_shapes".to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<Shapes>> {
        let (bound, scan) = self.scan(None)?;
        Pass::over_rows(job, &scan.projection, Shapes::default, move |shapes, _, slice| shapes.add(&bound, slice))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SampleEmbedding {
    pub scan: ScanSpec,
    pub text: String,
    pub length: usize,
    /// Rows that are held out, by their hash or by this SQL, are passed over.
    pub holdout: f64,
    pub holdout_where: Option<String>,
    pub seed: u64,
}

impl SampleEmbedding {
    pub fn scan(&self, table: Option<&Table>) -> Result<(VectorReader, Option<Bound>, Scan)> {
        let mut binder = Binder::new(&self.scan.schema.0, table);
        let reader = VectorReader::of_embedding(&mut binder, &self.text, self.length)?;
        let held_out = self.holdout_where.as_ref().map(|sql| binder.bind("--holdout-where", sql, Use::Predicate));
        Ok((reader, held_out.transpose()?, Scan::without_prediction(&self.scan, binder)?))
    }
}

impl Merge for SampleEmbedding {
    type Partial = EmbeddingSample;

    fn merge(partial: &mut EmbeddingSample, other: EmbeddingSample) {
        partial.merge(other);
    }
}

impl Aggregation for SampleEmbedding {
    fn name() -> String {
        "sample_embedding".to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<EmbeddingSample>> {
        let ((reader, held_out, scan), Self { length, holdout, seed, .. }) = (self.scan(None)?, self);
        Pass::over_rows(
            job,
            &scan.projection.clone(),
            move || EmbeddingSample::new(length),
            move |sample, _, slice| {
                let mut checker = scan.checker(slice);
                let (identities, mut rows) = (checker.identities(seed)?, 0..);
                let held_out = held_out.as_ref().map(|test| test.test(slice)).transpose()?;
                let ids = checker.row_id.map(|id| values::texts(&id.categories(slice)?)).transpose()?;
                reader.read(&mut checker, |vectors| {
                    for (vector, row) in vectors.chunks_exact(length).zip(&mut rows) {
                        if !vector[0].is_nan() && held_out.as_ref().is_none_or(|held_out| !held_out.value(row)) {
                            sample.offer(identities[row], holdout, vector, || Example {
                                id: ids.as_ref().map(|ids| ids.as_string::<i32>().value(row).to_owned()),
                                file: slice.file.to_owned(),
                                row: slice.row_numbers[row] + 1,
                            });
                        }
                    }
                })
            },
        )
    }
}

/// A statistic of the job's rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct SumVectors<S>(pub S);

impl<S: VectorStatistic> Merge for SumVectors<S> {
    type Partial = VectorSums;

    fn merge(partial: &mut VectorSums, other: VectorSums) {
        partial.merge(other);
    }
}

impl<S: VectorStatistic> Aggregation for SumVectors<S> {
    fn name() -> String {
        S::NAME.to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<VectorSums>> {
        let (add, ready) = (self.0.prepare().map_err(Error::invalid)?, Handover::new());
        let (input, cache) = (job.observed()?.observations.projection().plan(job.table()?)?, job.cache.clone());
        let shared = (job.clone(), ready.clone());
        let node = Node::map("VectorsExec", COUNT_SCHEMA.clone(), input, move |chunk, input| {
            let (job, ready) = shared.clone();
            async_try_stream(move |output| give_vectors(job, ready, chunk, input, output))
        });
        let pass = Pass::new(node.into_plan(), VectorSums::default, move |sums, chunk, _| {
            ready.take(chunk).iter().for_each(|rows| add(rows, sums));
            Ok(())
        });
        Ok(pass.unless_cached(move |chunk| cache.vectors.has(chunk)))
    }
}

/// `VectorsExec`. It reads its input only for a chunk that is not in the cache.
async fn give_vectors(
    job: Job,
    ready: Arc<Handover<VectorRows>>,
    chunk: usize,
    input: Input,
    mut output: Output,
) -> Result<()> {
    if let Some(kept) = job.cache.vectors.take(chunk) {
        for packed in &kept.batches {
            let rows = packed.unpack();
            ready.push(chunk, rows.identities.len(), rows);
            ready.announce(chunk, 0, &mut output).await?;
        }
        job.cache.vectors.put(chunk, Some(kept));
        return Ok(());
    }
    let (observed, stored, mut batches) = (job.observed()?, &job.table()?.chunks[chunk], input.execute(chunk));
    while let Some(batch) = batches.try_next().await? {
        let rows =
            observed.observations.vector_rows(&Slice::new(batch.columns(), stored), &mut RowCounts::default())?;
        ready.push(chunk, rows.identities.len(), rows);
        ready.announce(chunk, 0, &mut output).await?;
    }
    Ok(())
}
