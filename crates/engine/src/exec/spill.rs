//! What does not fit in memory, on disk and within `--spill-limit`.
//!
//! All spilled data shares one file without a name, so that it goes with the process even after a kill, and a sort
//! with thousands of runs needs one descriptor. The file is lent out in pages, which are used again.

use std::{
    fs::File,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bytes::Bytes;
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use futures::{StreamExt, stream::BoxStream};
use levelset_store::{Error, Result};

use crate::error::to_datafusion;

const PAGE_BYTES: u64 = 1 << 16;

/// A process's room on disk.
#[derive(Clone)]
pub(crate) struct SpillSpace(Arc<Space>);

struct Space {
    folder: PathBuf,
    limit: u64,
    pages: Mutex<Pages>,
}

#[derive(Default)]
struct Pages {
    /// Made at the first write, and closed when the last page comes back.
    file: Option<Arc<File>>,
    count: u64,
    free: Vec<u64>,
}

/// Bytes that were appended, and can be read from anywhere. Dropping it frees its pages.
pub(crate) struct Spilled {
    space: SpillSpace,
    file: Option<Arc<File>>,
    pages: Vec<u64>,
    len: u64,
}

impl SpillSpace {
    pub fn new(folder: &Path, limit: Option<u64>) -> Self {
        Self(Arc::new(Space { folder: folder.into(), limit: limit.unwrap_or(u64::MAX), pages: Mutex::default() }))
    }

    pub fn create(&self) -> Spilled {
        Spilled { space: self.clone(), file: None, pages: Vec::new(), len: 0 }
    }

    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.0.pages.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lend(&self) -> Result<(Arc<File>, u64)> {
        let mut pages = self.pages();
        if pages.free.is_empty() && (pages.count + 1) * PAGE_BYTES > self.0.limit {
            return Err(self.located(Error::invalid(format!("--spill-limit of {} bytes is used up", self.0.limit))));
        }
        let file = match &pages.file {
            Some(file) => file.clone(),
            None => {
                let file =
                    tempfile::tempfile_in(&self.0.folder).map_err(|error| self.located(Error::invalid(error)))?;
                pages.file.insert(Arc::new(file)).clone()
            }
        };
        let page = pages.free.pop().unwrap_or(pages.count);
        pages.count = pages.count.max(page + 1);
        Ok((file, page))
    }

    fn located(&self, error: Error) -> Error {
        error.at(format_args!("spilling to {} (choose a folder with --spill-dir)", self.0.folder.display()))
    }
}

impl Spilled {
    /// Returns where the bytes now are.
    pub fn append(&mut self, bytes: &[u8]) -> Result<Range<u64>> {
        let range = self.len..self.len + bytes.len() as u64;
        while (self.pages.len() as u64) * PAGE_BYTES < range.end {
            let (file, page) = self.space.lend()?;
            self.file = Some(file);
            self.pages.push(page);
        }
        self.for_each_piece(&range, |file, offset, piece| file.write_all_at(&bytes[piece], offset))?;
        self.len = range.end;
        Ok(range)
    }

    pub fn read(&self, range: &Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.for_each_piece(range, |file, offset, piece| file.read_exact_at(&mut bytes[piece], offset))?;
        Ok(bytes)
    }

    /// Cuts a range at the pages' edges. `visit` gets each piece's offset in the file, and its place in the range.
    fn for_each_piece(
        &self,
        range: &Range<u64>,
        mut visit: impl FnMut(&File, u64, Range<usize>) -> io::Result<()>,
    ) -> Result<()> {
        let mut at = range.start;
        while let Some(file) = self.file.as_ref().filter(|_| at < range.end) {
            let end = range.end.min((at / PAGE_BYTES + 1) * PAGE_BYTES);
            let offset = self.pages[(at / PAGE_BYTES) as usize] * PAGE_BYTES + at % PAGE_BYTES;
            visit(file, offset, (at - range.start) as usize..(end - range.start) as usize)
                .map_err(|error| self.space.located(Error::transient(error)))?;
            at = end;
        }
        Ok(())
    }
}

impl Drop for Spilled {
    fn drop(&mut self) {
        let mut pages = self.space.pages();
        pages.free.append(&mut self.pages);
        if pages.free.len() as u64 == pages.count {
            *pages = Pages::default();
        }
    }
}

/// A [`Spilled`] as DataFusion's operators write and read it.
#[derive(Clone)]
struct SharedSpill(Arc<Mutex<Spilled>>);

impl SharedSpill {
    fn lock(&self) -> MutexGuard<'_, Spilled> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl TempFileFactory for SpillSpace {
    fn create_temp_file(&self, _description: &str) -> datafusion::error::Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(SharedSpill(Arc::new(Mutex::new(self.create())))))
    }
}

impl SpillFile for SharedSpill {
    fn size(&self) -> Option<u64> {
        Some(self.lock().len)
    }

    fn read_stream(&self) -> datafusion::error::Result<BoxStream<'static, datafusion::error::Result<Bytes>>> {
        let (spill, len) = (self.clone(), self.lock().len);
        let page = move |start: u64| {
            spill.lock().read(&(start..len.min(start + PAGE_BYTES))).map(Bytes::from).map_err(to_datafusion)
        };
        Ok(futures::stream::iter((0..len).step_by(PAGE_BYTES as usize)).map(page).boxed())
    }

    fn open_writer(&self) -> datafusion::error::Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl io::Write for SharedSpill {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.lock().append(bytes).map(|_| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for SharedSpill {
    fn finish(&mut self) -> datafusion::error::Result<()> {
        Ok(())
    }
}
