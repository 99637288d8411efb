//! A file read from start to end, in large requests.

use std::io::{self, Read};

use bytes::{Buf, Bytes};

use super::{connections::Connections, location::Entry};

/// Many readers want only a file's head.
const FIRST_BYTES: u64 = 1 << 19;
const STREAM_BYTES: u64 = 8 << 20;

/// It may be moved to another thread, and goes on using the connections of the one that opened it.
pub(crate) struct Stream {
    entry: Entry,
    connections: Connections,
    position: u64,
    buffered: Bytes,
}

impl Stream {
    pub fn new(entry: &Entry) -> Self {
        Self { entry: entry.clone(), connections: Connections::current(), position: 0, buffered: Bytes::new() }
    }

    /// The next read starts this far into the file.
    pub fn move_to(&mut self, target: u64) {
        let skipped = target.checked_sub(self.position).map_or(usize::MAX, |ahead| ahead as usize);
        self.buffered.advance(skipped.min(self.buffered.len()));
        self.position = target;
    }
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.buffered.is_empty() && self.position < self.entry.size {
            let _entered = self.connections.enter();
            let len = if self.position == 0 { FIRST_BYTES } else { STREAM_BYTES };
            let end = self.entry.size.min(self.position + len);
            self.buffered = self.entry.read_range(self.position..end).map_err(io::Error::other)?;
        }
        let len = out.len().min(self.buffered.len());
        self.buffered.copy_to_slice(&mut out[..len]);
        self.position += len as u64;
        Ok(len)
    }
}
