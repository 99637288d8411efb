//! The pass that writes output. `WriteExec` stages each chunk's rows as parts, and the aggregate gathers their names.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, BinaryArray, RecordBatch},
    datatypes::{DataType, Field, Schema},
};
use futures::TryStreamExt;
use levelset_store::{Part, Result};
use serde::{Deserialize, Serialize};

use super::{
    aggregation::{Aggregation, Pass},
    job::Job,
};
use crate::{
    exec::{
        function::Merge,
        node::{Input, Node},
        wire,
    },
    rows::{
        append::AppendSpec,
        calibrate::{ApplySpec, Calibrated, Calibrator},
    },
    scan::{slice::Slice, table::InputTable},
};

/// What Parquet's decoder and encoder take for a column, as measured on a table of 10,000.
const COLUMN_BYTES: usize = 110 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct WriteRows(pub ApplySpec);

/// What was written, and each chunk's position with its parts.
pub(crate) type Written = (Calibrated, Vec<(usize, Vec<Part>)>);

impl Merge for WriteRows {
    type Partial = Written;

    fn merge(partial: &mut Written, other: Written) {
        partial.0.merge(&other.0);
        partial.1.extend(other.1);
    }

    fn settle(partial: &mut Written) {
        partial.1.sort_by_key(|(chunk, _)| *chunk);
    }
}

impl Aggregation for WriteRows {
    const IS_REPEATABLE: bool = false;

    fn name() -> String {
        "write_rows".to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<Written>> {
        let (table, calibrator) = (job.table()?.clone(), self.0.calibrator(None)?);
        let input = calibrator.scan.projection.plan(&table)?;
        let thread_bytes = COLUMN_BYTES * self.0.append.input_columns;
        let writing = Arc::new(Writing { table, calibrator, append: self.0.append, buffer_bytes: job.buffer_bytes });
        let schema = Arc::new(Schema::new(vec![Field::new("parts", DataType::Binary, false)]));
        let node = Node::map("WriteExec", schema.clone(), input, move |chunk, input| {
            let (writing, schema) = (writing.clone(), schema.clone());
            futures::stream::once(async move {
                let written = writing.write(chunk, input).await?;
                Ok(RecordBatch::try_new(schema, vec![Arc::new(BinaryArray::from(vec![&wire::encode(&written)[..]]))])?)
            })
        });
        let pass = Pass::new(node.into_plan(), Written::default, |partial, _, columns| {
            wire::decode(columns[0].as_binary::<i32>().value(0)).map(|written| Self::merge(partial, written))
        });
        Ok(Pass { thread_bytes, ..pass })
    }
}

struct Writing {
    table: InputTable,
    calibrator: Calibrator,
    append: AppendSpec,
    buffer_bytes: usize,
}

impl Writing {
    async fn write(&self, position: usize, input: Input) -> Result<Written> {
        let (chunk, scan, append) = (&self.table.chunks[position], &self.calibrator.scan, &self.append);
        let mut counts = Calibrated::default();
        let mut columns = |batch: &RecordBatch| {
            let added = self.calibrator.columns(&Slice::new(batch.columns(), chunk), &mut counts);
            added.map(|added| [&batch.columns()[..append.input_columns], &added].concat())
        };
        let copier =
            scan.projection.filter.is_none().then(|| append.copier(chunk, &self.table.footers, self.buffer_bytes));
        let parts = if let Some(mut copier) = copier.transpose()?.flatten() {
            // Columns that are copied as they are encoded are not even decoded, unless the model reads them.
            let copied = copier.copied();
            let is_copied = |at: usize| at < append.input_columns && copied[at];
            let input = input.replaced(scan.projection.plan_without(&self.table, is_copied)?);
            each_batch(&input, position, |batch| {
                let typed =
                    |(at, column): (usize, ArrayRef)| (!copied[at]).then(|| append.typed(at, &column)).transpose();
                copier.write(
                    batch.num_rows(),
                    &columns(&batch)?.into_iter().enumerate().map(typed).collect::<Result<Vec<_>>>()?,
                )
            })
            .await?;
            copier.finish()?
        } else {
            let mut writer = append.writer(self.buffer_bytes);
            each_batch(&input, position, |batch| writer.write(append.batch(columns(&batch)?)?)).await?;
            writer.finish()?
        };
        Ok((counts, vec![(position, parts)]))
    }
}

async fn each_batch(input: &Input, chunk: usize, mut visit: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
    let mut batches = input.execute(chunk);
    while let Some(batch) = batches.try_next().await? {
        visit(batch)?;
        // A job that is cancelled stops here.
        tokio::task::yield_now().await;
    }
    Ok(())
}
