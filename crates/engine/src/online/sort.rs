//! Sorting records of a fixed number of words: in memory while they fit, and else in runs that are merged from disk.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
    fs::File,
    io::{BufWriter, Write},
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use levelset_store::{Error, Result};
use rayon::slice::ParallelSliceMut;

const WORD_BYTES: usize = size_of::<u64>();
const MOST_READ_BYTES: usize = 1 << 20;

/// Records sort by their first three words.
type Key = [u64; 3];

fn key(record: &[u64]) -> Key {
    std::array::from_fn(|word| record.get(word).copied().unwrap_or(0))
}

pub struct Sorter {
    width: usize,
    most_words: usize,
    words: Vec<u64>,
    folder: PathBuf,
    /// It has no name, so it goes with the process.
    file: Option<File>,
    /// The bytes of each run in the file.
    runs: Vec<Range<u64>>,
}

impl Sorter {
    pub fn new(width: usize, most_bytes: usize, folder: &Path) -> Self {
        let records = (most_bytes / (width * WORD_BYTES + size_of::<(Key, usize)>())).max(1);
        Self {
            width,
            most_words: records * width,
            words: Vec::new(),
            folder: folder.into(),
            file: None,
            runs: Vec::new(),
        }
    }

    pub fn push(&mut self, record: &[u64]) -> Result<()> {
        if self.words.len() == self.most_words {
            self.spill()?;
        }
        if self.words.len() + self.width > self.words.capacity() {
            // Plain doubling would pass the budget.
            self.words.reserve_exact((self.words.len() * 3).max(self.width).min(self.most_words - self.words.len()));
        }
        self.words.extend_from_slice(record);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        if self.file.is_none() {
            let order = self.order();
            return Ok(Sorted::Held { width: self.width, words: self.words, order });
        }
        self.spill()?;
        let share = (self.most_words / self.runs.len()).min(MOST_READ_BYTES / WORD_BYTES);
        let mut merge = Merge {
            width: self.width,
            read_bytes: (share / self.width).max(1) * self.width * WORD_BYTES,
            file: self.file.expect("it has spilled"),
            runs: self.runs.into_iter().map(|unread| Run { unread, words: Vec::new(), at: 0 }).collect(),
            heads: BinaryHeap::new(),
            record: Vec::new(),
        };
        for (index, run) in merge.runs.iter_mut().enumerate() {
            run.refill(&merge.file, merge.read_bytes)?;
            merge.heads.push(Reverse((key(&run.words[..merge.width]), index)));
        }
        Ok(Sorted::Spilled(merge))
    }

    /// Where each record starts, in order.
    fn order(&self) -> Box<dyn Iterator<Item = usize>> {
        let (keys, starts) = (self.words.chunks(self.width).map(key), (0..self.words.len()).step_by(self.width));
        if keys.clone().is_sorted() {
            return Box::new(starts);
        }
        let mut keyed: Vec<(Key, usize)> = keys.zip(starts).collect();
        keyed.par_sort_unstable();
        Box::new(keyed.into_iter().map(|(_, start)| start))
    }

    fn spill(&mut self) -> Result<()> {
        let place = format!("sorting in {} (choose a folder with --spill-dir)", self.folder.display());
        let order = self.order();
        let file = match &self.file {
            Some(file) => file,
            None => {
                self.file.insert(tempfile::tempfile_in(&self.folder).map_err(|error| Error::invalid(error).at(&place))?)
            }
        };
        let mut out = BufWriter::with_capacity(MOST_READ_BYTES, file);
        order
            .flat_map(|start| &self.words[start..start + self.width])
            .try_for_each(|word| out.write_all(&word.to_ne_bytes()))
            .and_then(|()| out.flush())
            .map_err(|error| Error::transient(error).at(&place))?;
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(start..start + (self.words.len() * WORD_BYTES) as u64);
        self.words.clear();
        Ok(())
    }
}

pub enum Sorted {
    Held { width: usize, words: Vec<u64>, order: Box<dyn Iterator<Item = usize>> },
    Spilled(Merge),
}

impl Sorted {
    pub fn take(&mut self) -> Result<Option<&[u64]>> {
        match self {
            Sorted::Held { width, words, order } => Ok(order.next().map(|start| &words[start..start + *width])),
            Sorted::Spilled(merge) => merge.take(),
        }
    }

    pub fn spilled_bytes(&self) -> u64 {
        match self {
            Sorted::Held { .. } => 0,
            Sorted::Spilled(merge) => merge.runs.last().map_or(0, |run| run.unread.end),
        }
    }
}

pub struct Merge {
    width: usize,
    read_bytes: usize,
    file: File,
    runs: Vec<Run>,
    /// The next key of each run that has one.
    heads: BinaryHeap<Reverse<(Key, usize)>>,
    record: Vec<u64>,
}

impl Merge {
    fn take(&mut self) -> Result<Option<&[u64]>> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        let Reverse((_, index)) = *head;
        let run = &mut self.runs[index];
        run.words[run.at..run.at + self.width].clone_into(&mut self.record);
        run.at += self.width;
        if run.at == run.words.len() {
            run.refill(&self.file, self.read_bytes)?;
        }
        match run.words.get(run.at..run.at + self.width) {
            Some(next) => *head = Reverse((key(next), index)),
            None => _ = PeekMut::pop(head),
        }
        Ok(Some(&self.record))
    }
}

struct Run {
    unread: Range<u64>,
    words: Vec<u64>,
    at: usize,
}

impl Run {
    fn refill(&mut self, file: &File, most_bytes: usize) -> Result<()> {
        let mut bytes = vec![0; (self.unread.end - self.unread.start).min(most_bytes as u64) as usize];
        file.read_exact_at(&mut bytes, self.unread.start).map_err(|error| Error::transient(error).at("sorting"))?;
        self.unread.start += bytes.len() as u64;
        self.words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
        self.at = 0;
        Ok(())
    }
}
