//! Applying a model to Arrow batches, without a session or a file.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use levelset_engine::{BatchCalibrator, STACK_BYTES, SourceOptions, StoredModel};
use levelset_store::read::BATCH_ROWS;

use crate::{commands::apply::ApplyConfig, error::Error, model_file::redirect_stored};

/// A row that comes alone has other types whenever a value is null, so several bindings are kept.
const MOST_BINDINGS: usize = 64;

/// What a [`Calibrator`] gives.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Calibrated {
    /// The rows, with the model's columns after their own.
    pub batches: Vec<RecordBatch>,
    /// By column, how many rows have a category that the model does not list. Columns with none are left out.
    pub unseen: BTreeMap<String, u64>,
}

/// Does what [`Job::apply`](crate::Job::apply) does, SQL included, for rows that are in memory and stay there.
/// Threads may share it. It refuses a model of `match`, which needs whole instances.
pub struct Calibrator {
    model: StoredModel,
    /// The columns whose unseen categories are counted.
    counted: Vec<String>,
    source: SourceOptions,
    prefix: String,
    /// For the columns of the latest batches.
    bound: Mutex<Vec<(SchemaRef, Arc<BatchCalibrator>)>>,
}

impl Calibrator {
    /// `model` is the text of a model's file. Of `config`, only what says nothing of files counts: `prediction`,
    /// `risk_prediction`, `output_prefix`, `filter`, `row_id` and `skip_invalid`.
    pub fn new(model: &[u8], config: &ApplyConfig) -> Result<Self, Error> {
        let mut model = StoredModel::from_json(model).map_err(|error| Error::Invalid(format!("--model: {error}")))?;
        redirect_stored(&mut model, &config.prediction, &config.risk_prediction)?;
        let (filter, row_id) = (config.input.filter.clone(), config.input.row_id.clone());
        let source = SourceOptions { filter, row_id, skip_invalid: config.input.skip_invalid, ..Default::default() };
        Ok(Self {
            counted: model.counted_columns(),
            model,
            source,
            prefix: config.output.output_prefix.clone().unwrap_or_default(),
            bound: Mutex::default(),
        })
    }

    /// Many rows are shared among up to `threads` threads.
    pub fn apply(&self, batches: &[RecordBatch], threads: usize) -> Result<Calibrated, Error> {
        let Some(first) = batches.first() else { return Ok(Calibrated::default()) };
        if let Some(other) = batches.iter().position(|batch| batch.schema_ref().fields() != first.schema_ref().fields())
        {
            return Err(Error::Invalid(format!("batch {other} has other columns than the first")));
        }
        let (bound, mut pieces, mut rows) = (self.bind(first)?, Vec::new(), 0);
        for batch in batches {
            for start in (0..batch.num_rows().max(1)).step_by(BATCH_ROWS) {
                pieces.push((batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start)), (rows + start) as u64));
            }
            rows += batch.num_rows();
        }
        let apply = |pieces: &[(RecordBatch, u64)]| -> Result<Vec<_>, Error> {
            pieces.iter().map(|(piece, first_row)| Ok(bound.apply(piece, *first_row)?)).collect()
        };
        let applied = match threads <= 1 || rows <= BATCH_ROWS {
            true => apply(&pieces)?,
            false => on_threads(pieces.chunks(pieces.len().div_ceil(threads)), apply)?.concat(),
        };
        let mut all = Calibrated::default();
        for (batch, unseen) in applied {
            all.batches.push(batch);
            for (column, rows) in self.counted.iter().zip(unseen).filter(|(_, rows)| *rows > 0) {
                *all.unseen.entry(column.clone()).or_default() += rows;
            }
        }
        Ok(all)
    }

    fn bind(&self, first: &RecordBatch) -> Result<Arc<BatchCalibrator>, Error> {
        let latest = || self.bound.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, bound)) = latest().iter().find(|(columns, _)| columns == first.schema_ref()) {
            return Ok(bound.clone());
        }
        let bind = |first| Ok(BatchCalibrator::new(&self.model, &self.source, &self.prefix, first)?);
        let bound = Arc::new(on_threads([first], bind)?.remove(0));
        let mut latest = latest();
        latest.insert(0, (first.schema(), bound.clone()));
        latest.truncate(MOST_BINDINGS);
        Ok(bound)
    }
}

/// A thread for each item, with the large stack that users' SQL needs.
fn on_threads<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    let work = &work;
    std::thread::scope(|scope| {
        let start = |item| std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || work(item));
        let threads: Vec<_> = items.into_iter().map(start).collect();
        let end = |thread: std::io::Result<std::thread::ScopedJoinHandle<_>>| {
            let ended = thread.map_err(|error| Error::Transient(error.to_string()))?.join();
            ended.map_err(levelset_store::Error::from_panic)?
        };
        threads.into_iter().map(end).collect::<Vec<Result<T, Error>>>().into_iter().collect()
    })
}
