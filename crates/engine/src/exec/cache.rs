//! Rows kept between passes, within DataFusion's memory pool. The cache is only speed: a miss reads the file again.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use levelset_methods::{Block, PackedVectors, RawBatch};
use levelset_store::Result;

use super::{
    budget::SetAside,
    spill::{SpillSpace, Spilled},
    wire,
};

/// One job's rows, by chunk. An entry is taken out while in use, so an abandoned attempt never shares it with its retry.
pub(crate) struct Cache {
    pool: Arc<dyn MemoryPool>,
    /// It holds only what is set aside; each entry has a reservation of its own.
    consumer: MemoryReservation,
    spill: Option<SpillSpace>,
    pub encoded: ByChunk<EncodedChunk>,
    /// As the profile left them, before the columns' codes were known.
    pub raw: ByChunk<KeptBatches<RawBatch>>,
    pub vectors: ByChunk<KeptBatches<PackedVectors>>,
}

pub(crate) struct ByChunk<T>(Mutex<HashMap<usize, T>>);

/// All the blocks of one chunk.
pub(crate) struct EncodedChunk {
    pub in_memory: Vec<Block>,
    on_disk: Option<(Spilled, Vec<Range<u64>>)>,
    reservation: MemoryReservation,
}

/// All the batches of one chunk.
pub(crate) struct KeptBatches<T> {
    pub batches: Vec<T>,
    reservation: MemoryReservation,
}

impl Cache {
    /// Without `spill`, a chunk that does not fit in the pool is not kept.
    pub fn new(pool: &Arc<dyn MemoryPool>, spill: Option<SpillSpace>) -> Self {
        let consumer = MemoryConsumer::new("cached rows").register(pool);
        let (encoded, raw, vectors) = Default::default();
        Self { pool: pool.clone(), consumer, spill, encoded, raw, vectors }
    }

    /// Leaves so much of the pool free for the rest of the job, and drops chunks until it is.
    pub fn set_aside(&self, SetAside(bytes): SetAside) {
        let MemoryLimit::Finite(capacity) = self.pool.memory_limit() else { return };
        self.consumer.grow(bytes.min(capacity).saturating_sub(self.consumer.size()));
        while self.pool.reserved() > capacity
            && (self.raw.drop_one() || self.vectors.drop_one() || self.encoded.drop_one())
        {}
    }

    pub fn begin_encoded(&self) -> EncodedChunk {
        let on_disk = self.spill.as_ref().map(|space| (space.create(), Vec::new()));
        EncodedChunk { in_memory: Vec::new(), on_disk, reservation: self.consumer.new_empty() }
    }

    pub fn begin_batches<T>(&self) -> KeptBatches<T> {
        KeptBatches { batches: Vec::new(), reservation: self.consumer.new_empty() }
    }
}

impl<T> Default for ByChunk<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> ByChunk<T> {
    fn entries(&self) -> MutexGuard<'_, HashMap<usize, T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has(&self, chunk: usize) -> bool {
        self.entries().contains_key(&chunk)
    }

    pub fn take(&self, chunk: usize) -> Option<T> {
        self.entries().remove(&chunk)
    }

    /// Keeps the entry, if there is one.
    pub fn put(&self, chunk: usize, entry: Option<T>) {
        self.entries().extend(entry.map(|entry| (chunk, entry)));
    }

    /// False if there is none.
    fn drop_one(&self) -> bool {
        self.entries().extract_if(|_, _| true).next().is_some()
    }

    pub fn clear(&self) {
        self.entries().clear();
    }
}

impl EncodedChunk {
    /// None if there is no room for the block, since part of a chunk is of no use.
    pub fn with(mut self, block: Block) -> Option<Self> {
        if self.reservation.try_grow(block.bytes()).is_ok() {
            self.in_memory.push(block);
        } else {
            let (file, ranges) = self.on_disk.as_mut()?;
            let spilled = file.append(&wire::encode(&block));
            ranges.push(spilled.inspect_err(|error| tracing::warn!("rows will be read again: {error}")).ok()?);
        }
        Some(self)
    }

    pub fn spilled(&self) -> impl Iterator<Item = Result<Block>> {
        self.on_disk.iter().flat_map(|(file, ranges)| ranges.iter().map(|range| wire::decode(&file.read(range)?)))
    }
}

impl<T> KeptBatches<T> {
    /// None if there is no room for the batch.
    pub fn with(mut self, batch: T, bytes: usize) -> Option<Self> {
        self.reservation.try_grow(bytes).ok()?;
        self.batches.push(batch);
        Some(self)
    }

    /// Gives their room back to the pool, for the blocks that they become.
    pub fn into_batches(self) -> Vec<T> {
        self.batches
    }
}
