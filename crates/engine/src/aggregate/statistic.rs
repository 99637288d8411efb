//! Any [`Statistic`] as a pass: `EncodeExec` gives encoded rows as they stand after some rounds, and it sums them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::async_try_stream;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use levelset_methods::{Block, EncodedRows, Encoder, Method, Statistic};
use levelset_model::RoundTables;
use levelset_store::{Result, read::BATCH_ROWS};
use serde::{Deserialize, Serialize};

use super::{
    aggregation::{Aggregation, Pass},
    job::{Job, Observed},
};
use crate::{
    exec::{
        cache::Cache,
        function::Merge,
        handover::{COUNT_SCHEMA, Handover, Output},
        node::{Input, Node},
    },
    expr::formula,
    rows::counts::RowCounts,
    scan::{slice::Slice, table::InputTable},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct SumRows<S> {
    /// How many of the job's rounds of patches the rows have taken.
    pub rounds: usize,
    pub statistic: S,
}

impl<S: Statistic> Merge for SumRows<S> {
    type Partial = S::Partial;

    fn merge(partial: &mut S::Partial, other: S::Partial) {
        S::merge(partial, other);
    }
}

impl<S: Statistic> Aggregation for SumRows<S> {
    fn name() -> String {
        format!("sum:{}", S::NAME)
    }

    fn bind(self, job: &Job) -> Result<Pass<S::Partial>> {
        let (table, observed, encoder) = (job.table()?, job.observed()?, job.encoder()?);
        let (statistic, ready) = (Arc::new(self.statistic), Handover::new());
        let encoding = Arc::new(Encoding {
            table: table.clone(),
            observed: observed.clone(),
            encoder: encoder.clone(),
            rounds: job.rounds(self.rounds)?.to_vec(),
            cache: job.cache.clone(),
            is_used: {
                let statistic = statistic.clone();
                Box::new(move |block| statistic.uses(block.fold()))
            },
            ready: ready.clone(),
        });
        let node = Node::map(
            "EncodeExec",
            COUNT_SCHEMA.clone(),
            observed.observations.projection().plan(table)?,
            move |chunk, input| {
                let encoding = encoding.clone();
                async_try_stream(move |output| async move { encoding.run(chunk, input, output).await })
            },
        );
        let empty = {
            let (statistic, encoder) = (statistic.clone(), encoder.clone());
            move || statistic.empty(&encoder)
        };
        let (encoder, cache) = (encoder.clone(), job.cache.clone());
        let thread_bytes = encoder.resolved.memory_need().per_thread;
        let is_cached = move |chunk: usize| cache.raw.has(chunk) || cache.encoded.has(chunk);
        let input = node.described(format_args!("rounds={}", self.rounds)).into_plan();
        let pass = Pass::new(input, empty, move |partial, chunk, _| {
            ready.take(chunk).into_iter().for_each(|rows| statistic.update(partial, &encoder, rows));
            formula::check(&encoder.resolved.config.property)
        });
        Ok(Pass { thread_bytes, ..pass.unless_cached(is_cached) })
    }
}

/// `EncodeExec`. It reads its input only for a chunk that is not in the cache.
struct Encoding {
    table: InputTable,
    observed: Arc<Observed>,
    encoder: Arc<Encoder>,
    rounds: Vec<Arc<RoundTables>>,
    cache: Arc<Cache>,
    is_used: Box<dyn Fn(&Block) -> bool + Send + Sync>,
    ready: Arc<Handover<EncodedRows>>,
}

impl Encoding {
    async fn run(&self, chunk: usize, input: Input, mut output: Output) -> Result<()> {
        let mut kept = self.cache.encoded.take(chunk);
        if let Some(kept) = &mut kept {
            for block in &mut kept.in_memory {
                self.emit(chunk, block, &mut output).await?;
            }
            for block in kept.spilled() {
                self.emit(chunk, &mut block?, &mut output).await?;
            }
        } else {
            // An audit makes one pass, so its rows are not kept.
            let is_audit = matches!(self.observed.config.method, Method::Audit { .. });
            kept = (!is_audit).then(|| self.cache.begin_encoded());
            let mut encoded = self.encode(chunk, input);
            while let Some(blocks) = encoded.try_next().await? {
                for mut block in blocks {
                    self.emit(chunk, &mut block, &mut output).await?;
                    kept = kept.and_then(|kept| kept.with(block));
                }
            }
        }
        self.cache.encoded.put(chunk, kept);
        self.ready.announce(chunk, 1, &mut output).await
    }

    fn encode(&self, chunk: usize, input: Input) -> BoxStream<'_, Result<Vec<Block>>> {
        if let Some(raw) = self.cache.raw.take(chunk) {
            return futures::stream::iter(raw.into_batches()).map(|batch| Ok(self.encoder.finish(batch))).boxed();
        }
        let stored = &self.table.chunks[chunk];
        let encode = move |batch: Result<RecordBatch>| {
            let rows =
                self.observed.observations.rows(&Slice::new(batch?.columns(), stored), &mut RowCounts::default())?;
            Ok(self.encoder.encode(&rows))
        };
        input.execute(chunk).map(encode).boxed()
    }

    async fn emit(&self, chunk: usize, block: &mut Block, output: &mut Output) -> Result<()> {
        if !(self.is_used)(block) {
            return Ok(());
        }
        let rows = block.after(&self.rounds);
        self.ready.push(chunk, rows.count(), rows);
        // The small blocks of held-out rows go along with the next large one.
        self.ready.announce(chunk, BATCH_ROWS / 2, output).await
    }
}
