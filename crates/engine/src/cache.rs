//! Encoded rows kept between rounds. The cache is only speed: a miss reads the file again.

use std::{
    collections::HashMap,
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    ops::Range,
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use levelset_methods::{Block, RawBatch};
use levelset_store::{Error, Result};

use crate::wire;

/// The bytes that all jobs of a process may cache.
pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }
}

struct Reservation {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Reservation {
    fn grow(&mut self, bytes: usize) -> bool {
        let within = |used: usize| Some(used + bytes).filter(|&total| total <= self.budget.limit);
        let is_granted = self.budget.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within).is_ok();
        self.bytes += if is_granted { bytes } else { 0 };
        is_granted
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// All the blocks of one chunk.
struct Kept {
    in_memory: Vec<Block>,
    spilled: Vec<Range<u64>>,
    reservation: Reservation,
}

/// All the batches of one chunk as the profile left them.
struct Packed(Vec<RawBatch>, Reservation);

pub(crate) struct Cache {
    budget: Arc<Budget>,
    chunks: Mutex<HashMap<usize, Kept>>,
    packed: Mutex<HashMap<usize, Packed>>,
    spill_dir: Option<PathBuf>,
    /// Unnamed, so that it goes with the job even after a crash.
    spill_file: Mutex<Option<File>>,
}

pub(crate) type VisitBlock<'a> = &'a mut dyn FnMut(&mut Block) -> Result<()>;

impl Cache {
    pub fn new(budget: Arc<Budget>, spill_dir: Option<PathBuf>) -> Self {
        Self { budget, chunks: Mutex::default(), packed: Mutex::default(), spill_dir, spill_file: Mutex::default() }
    }

    fn packed(&self) -> MutexGuard<'_, HashMap<usize, Packed>> {
        self.packed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps the batches that `pack` hands over, if all of them fit.
    pub fn keep_packed(&self, chunk: usize, pack: impl FnOnce(&mut dyn FnMut(RawBatch)) -> Result<()>) -> Result<()> {
        self.take_packed(chunk);
        let mut kept = Some(Packed(Vec::new(), Reservation { budget: self.budget.clone(), bytes: 0 }));
        pack(&mut |batch| {
            kept.take_if(|Packed(_, reservation)| !reservation.grow(batch.bytes()));
            if let Some(Packed(batches, _)) = &mut kept {
                batches.push(batch);
            }
        })?;
        self.packed().extend(kept.map(|kept| (chunk, kept)));
        Ok(())
    }

    pub fn take_packed(&self, chunk: usize) -> Option<Vec<RawBatch>> {
        self.packed().remove(&chunk).map(|Packed(batches, _)| batches)
    }

    pub fn forget_packed(&self) {
        self.packed().clear();
    }

    /// Visits each block of a chunk. On a miss, `encode` must hand over all of them.
    pub fn visit(
        &self,
        chunk: usize,
        visit: VisitBlock,
        encode: impl FnOnce(&mut dyn FnMut(Block) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let chunks = || self.chunks.lock().unwrap_or_else(PoisonError::into_inner);
        // Taken out while in use, so that an abandoned attempt can never share it with its retry.
        let found = chunks().remove(&chunk);
        let kept = match found {
            Some(mut kept) => {
                kept.in_memory.iter_mut().try_for_each(&mut *visit)?;
                kept.spilled.iter().try_for_each(|range| visit(&mut self.unspill(range)?))?;
                Some(kept)
            }
            None => {
                let reservation = Reservation { budget: self.budget.clone(), bytes: 0 };
                let mut kept = Some(Kept { in_memory: Vec::new(), spilled: Vec::new(), reservation });
                encode(&mut |mut block| {
                    visit(&mut block)?;
                    kept = kept.take().and_then(|kept| self.add(kept, block));
                    Ok(())
                })?;
                kept
            }
        };
        chunks().extend(kept.map(|kept| (chunk, kept)));
        Ok(())
    }

    fn add(&self, mut kept: Kept, block: Block) -> Option<Kept> {
        if kept.reservation.grow(block.bytes()) {
            kept.in_memory.push(block);
        } else {
            let spilled = self.spill(self.spill_dir.as_ref()?, &block);
            kept.spilled.push(
                spilled
                    .inspect_err(|error| tracing::warn!("rows will be read again, since spilling failed: {error}"))
                    .ok()?,
            );
        }
        Some(kept)
    }

    fn spill(&self, folder: &PathBuf, block: &Block) -> std::io::Result<Range<u64>> {
        let bytes = wire::encode(block);
        let mut slot = self.spill_file.lock().unwrap_or_else(PoisonError::into_inner);
        let file = match &mut *slot {
            Some(file) => file,
            empty => empty.insert(tempfile::tempfile_in(folder)?),
        };
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(&bytes).map(|()| start..start + bytes.len() as u64)
    }

    fn unspill(&self, range: &Range<u64>) -> Result<Block> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        if let Some(file) = &mut *self.spill_file.lock().unwrap_or_else(PoisonError::into_inner) {
            let read = file.seek(SeekFrom::Start(range.start)).and_then(|_| file.read_exact(&mut bytes));
            read.map_err(|error| Error::transient(format!("spilled rows could not be read back: {error}")))?;
        }
        wire::decode(&bytes)
    }
}
