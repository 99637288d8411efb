//! The first pass over labelled rows: ranges, counts of categories, and the sample.

use std::sync::Arc;

use levelset_methods::{KeptTexts, Method, PackedVectors, Profile, RawBatch};
use levelset_store::Result;
use serde::{Deserialize, Serialize};

use super::{
    aggregation::{Aggregation, Pass},
    job::Job,
};
use crate::{
    exec::{
        cache::{ByChunk, Cache, KeptBatches},
        function::Merge,
    },
    rows::counts::RowCounts,
    scan::slice::Slice,
};

#[derive(Serialize, Deserialize)]
pub(crate) struct ProfileRows {
    /// How many usable rows there will be, if that is known. It saves time in sampling.
    pub expected_rows: Option<u64>,
    pub texts: KeptTexts,
}

impl Merge for ProfileRows {
    type Partial = (RowCounts, Profile);

    fn merge(partial: &mut Self::Partial, other: Self::Partial) {
        partial.0.merge(&other.0);
        partial.1.merge(other.1);
    }

    fn settle(partial: &mut Self::Partial) {
        partial.1.settle();
    }
}

impl Aggregation for ProfileRows {
    fn name() -> String {
        "profile_rows".to_owned()
    }

    /// The rows are kept, packed, if they fit, so that the next pass need not decode the files again.
    fn bind(self, job: &Job) -> Result<Pass<Self::Partial>> {
        let observed = job.observed()?;
        let (raw, vectors) = (Packing::<RawBatch>::new(job), Packing::<PackedVectors>::new(job));
        // A fit of classes reads only their vectors again, and an audit of them begins with the top labels.
        let keeps_vectors =
            observed.observations.has_classes() && !matches!(observed.config.method, Method::Audit { .. });
        let empty = {
            let observed = observed.clone();
            move || {
                let mut profile = Profile::new(&observed.config);
                profile.keep_texts(&self.texts);
                self.expected_rows.inspect(|&rows| profile.expect(rows, &observed.config));
                (RowCounts::default(), profile)
            }
        };
        let update = {
            let (observed, raw, vectors) = (observed.clone(), raw.clone(), vectors.clone());
            move |(counts, profile): &mut Self::Partial, chunk, slice: &Slice| {
                if keeps_vectors {
                    let batch = observed.observations.vector_rows(slice, counts)?;
                    profile.add(&batch.rows, &observed.config);
                    vectors.keep(chunk, || PackedVectors::new(batch), PackedVectors::bytes);
                } else {
                    let batch = profile.add_and_pack(&observed.observations.rows(slice, counts)?, &observed.config);
                    raw.keep(chunk, || batch, RawBatch::bytes);
                }
                Ok(())
            }
        };
        let item_done = Box::new(move |chunk| match keeps_vectors {
            true => vectors.cache.vectors.put(chunk, vectors.take(chunk)),
            false => raw.cache.raw.put(chunk, raw.take(chunk)),
        });
        let rows = job.table()?.chunks.iter().map(|chunk| chunk.rows).fold(0, u64::saturating_add);
        let thread_bytes = Profile::thread_bytes(&observed.config, rows);
        Ok(Pass { item_done, thread_bytes, ..Pass::over_rows(job, observed.observations.projection(), empty, update)? })
    }
}

/// The chunks that one attempt is reading. Only a whole chunk goes into the cache.
struct Packing<T> {
    cache: Arc<Cache>,
    /// None is a chunk that did not fit.
    unfinished: ByChunk<Option<KeptBatches<T>>>,
}

impl<T> Packing<T> {
    fn new(job: &Job) -> Arc<Self> {
        Arc::new(Self { cache: job.cache.clone(), unfinished: ByChunk::default() })
    }

    fn take(&self, chunk: usize) -> Option<KeptBatches<T>> {
        self.unfinished.take(chunk).unwrap_or_else(|| Some(self.cache.begin_batches()))
    }

    /// The batch is packed only while its chunk may still fit.
    fn keep(&self, chunk: usize, pack: impl FnOnce() -> T, bytes_of: fn(&T) -> usize) {
        let with_batch = |kept: KeptBatches<T>| {
            let batch = pack();
            let bytes = bytes_of(&batch);
            kept.with(batch, bytes)
        };
        self.unfinished.put(chunk, Some(self.take(chunk).and_then(with_batch)));
    }
}
