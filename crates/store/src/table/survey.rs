//! One look at a file: its format, its columns and its rows.

use std::{io::BufRead, sync::Arc};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use serde::{Deserialize, Serialize};

use super::{
    chunk::{Chunk, Format},
    input_file::InputFile,
};
use crate::{
    error::{Error, Result},
    format::{
        batches::BATCH_ROWS,
        contents::{Contents, rename_repeats},
        delimited, dialect,
        footer::Footers,
        ipc, json, parquet,
        pieces::{PieceTally, Pieces},
        text_stream::{extension, open_text},
    },
    object::location::{Entry, Location},
};

/// Row groups are joined into a chunk until it has this many rows.
const CHUNK_ROWS: u64 = 1 << 19;

/// What one look at a file found.
#[derive(Debug, Serialize, Deserialize)]
pub struct Survey {
    format: Format,
    pub(crate) contents: Contents,
}

/// A survey, or how to share out the rest of it.
#[derive(Serialize, Deserialize)]
pub enum Begun {
    Done(Survey),
    /// Tally each piece, and then call [`Survey::of_pieces`].
    Cut(Pieces),
}

enum Kind {
    Parquet,
    Ipc { is_stream: bool },
    JsonLines,
    Delimited,
}

fn recognise(entry: &Entry) -> Result<Kind> {
    let extension = extension(&entry.location.name());
    Ok(match &entry.read_range(0..entry.size.min(8))?[..] {
        [b'P', b'A', b'R', b'1', ..] => Kind::Parquet,
        [b'A', b'R', b'R', b'O', b'W', b'1', ..] => Kind::Ipc { is_stream: false },
        [0xff, 0xff, 0xff, 0xff, ..] => Kind::Ipc { is_stream: true },
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err(Error::invalid("it is a workbook or a zip archive; save the table as CSV or Parquet"));
        }
        _ if ["parquet", "pq", "arrow", "arrows", "feather", "ipc", "orc", "avro"].contains(&extension.as_str()) => {
            return Err(Error::invalid("it is not a readable Parquet or Arrow IPC file"));
        }
        _ if ["json", "jsonl", "ndjson"].contains(&extension.as_str()) => Kind::JsonLines,
        _ if open_text(entry)?.fill_buf()?.trim_ascii_start().starts_with(b"{") => Kind::JsonLines,
        _ => Kind::Delimited,
    })
}

/// The names of a file's own columns, from its footer or its first lines.
pub fn column_names(file: &InputFile) -> Result<Vec<String>> {
    let entry = &file.entry;
    let of_schema = |schema: &SchemaRef| schema.fields().iter().map(|field| field.name().clone()).collect();
    let names = recognise(entry).and_then(|kind| match kind {
        Kind::Parquet => Ok(of_schema(Footers::default().get(entry)?.schema())),
        Kind::Ipc { is_stream } => Ok(of_schema(&ipc::schema(entry, is_stream)?)),
        Kind::JsonLines => json::first_keys(entry),
        Kind::Delimited => Ok(dialect::sniff(entry)?.names),
    });
    names.map_err(|error| error.at(&entry.location))
}

impl Survey {
    /// Reads the footer of Parquet, and all of a text file.
    pub fn of(file: &InputFile, footers: &Footers) -> Result<Survey> {
        let entry = &file.entry;
        recognise(entry).and_then(|kind| Self::of_kind(entry, kind, footers)).map_err(|error| error.at(&entry.location))
    }

    /// The same, but of a large delimited file it reads only the head.
    pub fn begin(file: &InputFile, footers: &Footers) -> Result<Begun> {
        let entry = &file.entry;
        let begun = recognise(entry).and_then(|kind| {
            let pieces = if let Kind::Delimited = kind { Pieces::of(entry)? } else { None };
            pieces.map_or_else(|| Self::of_kind(entry, kind, footers).map(Begun::Done), |cut| Ok(Begun::Cut(cut)))
        });
        begun.map_err(|error| error.at(&entry.location))
    }

    /// `tally` must be of all the pieces.
    pub fn of_pieces(pieces: Pieces, tally: PieceTally) -> Survey {
        let (dialect, contents) = pieces.conclude(tally);
        Survey { format: Format::Delimited(dialect), contents }
    }

    /// Whether, by its name, the file's survey will do little but wait for an object store.
    pub fn mostly_waits(file: &InputFile) -> bool {
        let location = &file.entry.location;
        matches!(location, Location::Cloud { .. }) && matches!(extension(&location.name()).as_str(), "parquet" | "pq")
    }

    fn of_kind(entry: &Entry, kind: Kind, footers: &Footers) -> Result<Survey> {
        let (format, contents) = match kind {
            Kind::Parquet => (Format::Parquet, parquet::survey(entry, footers)?),
            Kind::Ipc { is_stream } => (Format::Ipc { is_stream }, ipc::survey(entry, is_stream)?),
            Kind::JsonLines => json::survey(entry).map(|(layout, found)| (Format::JsonLines(layout), found))?,
            Kind::Delimited => delimited::survey(entry).map(|(dialect, found)| (Format::Delimited(dialect), found))?,
        };
        Ok(Survey { format, contents })
    }

    /// Rows in memory, as if they were one file. They are not copied.
    pub fn of_batches(batches: &[RecordBatch]) -> Result<Survey> {
        let schema = batches.first().ok_or_else(|| Error::invalid("there are no rows in the input"))?.schema();
        if let Some(other) = batches.iter().position(|batch| batch.schema_ref().fields() != schema.fields()) {
            return Err(Error::invalid(format!("batch {other} has other columns than the first")));
        }
        let mut names: Vec<String> = schema.fields().iter().map(|field| field.name().clone()).collect();
        if let Some(&(first, _)) = rename_repeats(&mut names).first() {
            return Err(Error::invalid(format!("two columns are named `{}`; rename one", names[first])));
        }
        // One large batch is cut up, so that threads can share it and a piece stays in the processor's cache.
        let step = BATCH_ROWS;
        let pieces = batches.iter().flat_map(|batch| {
            (0..batch.num_rows()).step_by(step).map(|start| batch.slice(start, step.min(batch.num_rows() - start)))
        });
        let pieces: Arc<[RecordBatch]> = pieces.collect();
        let contents = Contents::new(schema, pieces.iter().map(|piece| piece.num_rows() as u64).collect());
        Ok(Survey { format: Format::Memory(pieces), contents })
    }

    pub fn rows(&self) -> u64 {
        self.contents.group_rows.iter().fold(0, |sum, &rows| sum.saturating_add(rows))
    }

    /// Why some of the file's rows may be missing, if there is a reason to think so.
    pub fn warning(&self) -> Option<&str> {
        self.contents.warning.as_deref()
    }

    /// The file's own columns, in their order.
    pub fn schema(&self) -> &SchemaRef {
        &self.contents.schema.0
    }

    pub(crate) fn decimal_commas(&self) -> bool {
        self.format.decimal_commas()
    }

    pub(crate) fn is_parquet(&self) -> bool {
        matches!(self.format, Format::Parquet)
    }

    pub(crate) fn is_json(&self) -> bool {
        matches!(self.format, Format::JsonLines(_))
    }

    pub fn chunks(&self, file: &InputFile) -> Vec<Chunk> {
        let mut chunks: Vec<Chunk> = Vec::new();
        for (group, &rows) in self.contents.group_rows.iter().enumerate() {
            match chunks.last_mut() {
                Some(last) if last.rows < CHUNK_ROWS => (last.groups.end, last.rows) = (group + 1, last.rows + rows),
                last => {
                    let first_row = last.map_or(0, |last| last.first_row.saturating_add(last.rows));
                    let (file, format) = (file.clone(), self.format.clone());
                    let (groups, large_reads) = (group..group + 1, self.contents.large_reads.clone());
                    chunks.push(Chunk { file, format, groups, pieces: Vec::new(), large_reads, first_row, rows });
                }
            }
        }
        for chunk in &mut chunks {
            chunk.pieces = self.contents.pieces.get(chunk.groups.clone()).unwrap_or_default().to_vec();
            chunk.file.deleted = file.deleted.within(chunk.first_row..chunk.first_row.saturating_add(chunk.rows));
        }
        chunks.retain(|chunk| chunk.live_rows() > 0);
        chunks
    }
}
