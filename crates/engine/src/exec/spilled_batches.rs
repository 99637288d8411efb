//! Batches on disk, as Arrow IPC.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch},
    ipc::{reader::StreamReader, writer::StreamWriter},
};
use futures::StreamExt;
use levelset_store::{Error, Result};

use super::{
    node::Batches,
    spill::{SpillSpace, Spilled},
};

pub(crate) struct SpilledBatches {
    bytes: Spilled,
    /// Each batch's rank, and where it is.
    pieces: Vec<(usize, Range<u64>)>,
    pub rows: u64,
}

impl SpilledBatches {
    pub fn new(space: &SpillSpace) -> Self {
        Self { bytes: space.create(), pieces: Vec::new(), rows: 0 }
    }

    /// Batches are read back by `rank`, and within a rank as they came.
    pub fn push(&mut self, rank: usize, batch: &RecordBatch) -> Result<()> {
        // A few rows of a string view would bring all the text of the batch that they were taken from.
        let compact =
            |column: &ArrayRef| column.as_string_view_opt().map_or(column.clone(), |view| Arc::new(view.gc()));
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(&RecordBatch::try_new(batch.schema(), batch.columns().iter().map(compact).collect())?)?;
        let range = self.bytes.append(&writer.into_inner()?)?;
        self.pieces.insert(self.pieces.partition_point(|(other, _)| *other <= rank), (rank, range));
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    pub fn read(self: Arc<Self>) -> Batches {
        let pieces = 0..self.pieces.len();
        let read = move |piece: usize| {
            let bytes = self.bytes.read(&self.pieces[piece].1)?;
            Ok(StreamReader::try_new(&bytes[..], None)?
                .next()
                .ok_or_else(|| Error::bug("a spilled batch is empty"))??)
        };
        futures::stream::iter(pieces).map(read).boxed()
    }
}
