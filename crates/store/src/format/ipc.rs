//! Arrow IPC, as a file or a stream.
//!
//! Arrow's own readers allocate whatever length a file declares, so one flipped bit aborts the process, and they take
//! a stream that is cut short for a whole one. Here the messages are framed and checked, and Arrow decodes them.

use std::{io::Read, sync::Arc};

use arrow::{
    buffer::{Buffer, MutableBuffer},
    datatypes::{DataType, Field, Schema, SchemaRef},
    ipc::{self, Block, MetadataVersion, reader::FileDecoder},
};

use super::{
    batches::{Batches, Wanted, batches, decoding},
    contents::{Contents, LargeReads, check_column_count, rename_repeats},
};
use crate::{
    error::{Error, Result},
    object::{location::Entry, stream::Stream},
};

/// Before each message: four bytes of 0xff, and the length of its metadata.
const PREFIX_BYTES: usize = 8;

/// Neither LZ4 nor Zstandard can shrink anything more than this many times.
const MOST_COMPRESSION: u64 = 1 << 16;

fn damaged() -> Error {
    Error::invalid("this Arrow file is damaged or cut short")
}

/// The dictionaries and record batches of a file or stream, in the order in which they are decoded.
struct Messages {
    bytes: Stream,
    size: u64,
    order: Order,
}

enum Order {
    /// A file's footer says where each message starts.
    Listed(std::vec::IntoIter<i64>),
    /// In a stream each follows the last, up to an end marker.
    Following { next: u64, is_closed: bool },
}

struct Message {
    start: u64,
    /// With its prefix.
    metadata: Vec<u8>,
    body_len: usize,
}

impl Message {
    fn parsed(&self) -> Result<ipc::Message<'_>> {
        ipc::root_as_message(&self.metadata[PREFIX_BYTES..]).map_err(|_| damaged())
    }
}

impl Messages {
    /// Also gives the schema, and the names that it repeated.
    fn open(entry: &Entry, is_stream: bool) -> Result<(Self, SchemaRef, Vec<String>)> {
        let order = Order::Following { next: 0, is_closed: false };
        let mut messages = Self { bytes: Stream::new(entry), size: entry.size, order };
        let (schema, repeated) = if is_stream {
            let first = messages.next_message()?.ok_or_else(damaged)?;
            schema_of(first.parsed()?.header_as_schema())?
        } else {
            let end = entry.size.checked_sub(10).ok_or_else(damaged)?;
            let tail = messages.bytes_at(end, 10)?.try_into().map_err(|_| damaged())?;
            let len = ipc::reader::read_footer_length(tail).map_err(|_| damaged())?;
            let footer = messages.bytes_at(end.checked_sub(len as u64).ok_or_else(damaged)?, len)?;
            let footer = ipc::root_as_footer(&footer).map_err(|_| damaged())?;
            let blocks = footer.dictionaries().into_iter().chain([footer.recordBatches().ok_or_else(damaged)?]);
            messages.order = Order::Listed(blocks.flatten().map(Block::offset).collect::<Vec<_>>().into_iter());
            schema_of(footer.schema())?
        };
        Ok((messages, schema, repeated))
    }

    fn bytes_at(&mut self, start: u64, len: usize) -> Result<Vec<u8>> {
        self.check_within(start, len as u64)?;
        let mut bytes = vec![0; len];
        self.bytes.move_to(start);
        self.bytes.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn check_within(&self, start: u64, len: u64) -> Result<u64> {
        start.checked_add(len).filter(|&end| end <= self.size).ok_or_else(damaged)
    }

    fn next_message(&mut self) -> Result<Option<Message>> {
        let start = match &mut self.order {
            Order::Listed(starts) => starts.next().map(|start| start as u64),
            Order::Following { next, .. } => Some(*next).filter(|&next| next < self.size),
        };
        let Some(start) = start else { return Ok(None) };
        let len = match self.bytes_at(start, PREFIX_BYTES)?[..] {
            [0xff, 0xff, 0xff, 0xff, a, b, c, d] => u32::from_le_bytes([a, b, c, d]) as usize,
            _ => return Err(damaged()),
        };
        let mut metadata = [[0xff; 4], (len as u32).to_le_bytes()].concat();
        metadata.extend(self.bytes_at(start + PREFIX_BYTES as u64, len)?);
        let body_start = start + metadata.len() as u64;
        if let (Order::Following { next, is_closed }, 0) = (&mut self.order, len) {
            (*next, *is_closed) = (body_start, true);
            let several = || Error::invalid("more follows the end of this Arrow stream; give each stream a file");
            return if body_start == self.size { Ok(None) } else { Err(several()) };
        }
        let mut message = Message { start, metadata, body_len: 0 };
        let end = self.check_within(body_start, message.parsed()?.bodyLength() as u64)?;
        message.body_len = (end - body_start) as usize;
        if let Order::Following { next, .. } = &mut self.order {
            *next = end;
        }
        Ok(Some(message))
    }

    /// The message with its body, as Arrow's decoder takes it.
    fn whole(&mut self, message: &Message) -> Result<Buffer> {
        let mut whole = MutableBuffer::from_len_zeroed(message.metadata.len() + message.body_len);
        let (metadata, body) = whole.split_at_mut(message.metadata.len());
        metadata.copy_from_slice(&message.metadata);
        self.bytes.move_to(message.start + metadata.len() as u64);
        self.bytes.read_exact(body)?;
        let parsed = message.parsed()?;
        let batch = parsed.header_as_record_batch().or_else(|| parsed.header_as_dictionary_batch()?.data());
        check_compressed_lengths(batch.ok_or_else(damaged)?, body)?;
        Ok(whole.into())
    }
}

fn schema_of(stored: Option<ipc::Schema>) -> Result<(SchemaRef, Vec<String>)> {
    let stored = stored.filter(|stored| stored.endianness().equals_to_target_endianness()).ok_or_else(damaged)?;
    let field = |stored: ipc::Field| match stored.type_as_int() {
        // polars' Int128 is no type of Arrow's. Its bytes can still be carried along.
        Some(int) if int.bitWidth() == 128 && stored.dictionary().is_none() => {
            Ok(Field::new(stored.name().unwrap_or_default(), DataType::FixedSizeBinary(16), stored.nullable()))
        }
        _ => decoding(|| Ok::<_, Error>(Field::from(stored))),
    };
    let fields: Vec<Field> = stored.fields().into_iter().flatten().map(field).collect::<Result<_>>()?;
    check_column_count(fields.len())?;
    let mut names: Vec<String> = fields.iter().map(|field| field.name().clone()).collect();
    let repeated = rename_repeats(&mut names).into_iter().map(|(first, _)| names[first].clone()).collect();
    let fields: Vec<Field> = fields.into_iter().zip(names).map(|(field, name)| field.with_name(name)).collect();
    Ok((Arc::new(Schema::new(fields)), repeated))
}

/// A compressed buffer begins with its full length, which the decoder allocates unseen.
fn check_compressed_lengths(batch: ipc::RecordBatch, body: &[u8]) -> Result<()> {
    let buffers = batch.compression().and(batch.buffers()).into_iter().flatten();
    for buffer in buffers.filter(|buffer| buffer.length() != 0) {
        let stored = body.get(buffer.offset() as usize..).and_then(|rest| rest.get(..buffer.length() as usize));
        let (declared, compressed) = stored.and_then(|stored| stored.split_first_chunk()).ok_or_else(damaged)?;
        // -1 marks a buffer that was left as it is.
        let declared = i64::from_le_bytes(*declared).max(0) as u64;
        let can_be_allocated = || std::hint::black_box(&mut Vec::<u8>::new()).try_reserve(declared as usize).is_ok();
        if declared > compressed.len() as u64 * MOST_COMPRESSION || !can_be_allocated() {
            return Err(damaged());
        }
    }
    Ok(())
}

/// A batch declares its rows twice: for itself, and for its first column.
fn rows_of(batch: ipc::RecordBatch) -> Result<u64> {
    let of_column = batch.nodes().into_iter().flatten().next().map_or(0, ipc::FieldNode::length);
    u64::try_from(batch.length()).ok().filter(|_| batch.length() == of_column).ok_or_else(damaged)
}

pub fn schema(entry: &Entry, is_stream: bool) -> Result<SchemaRef> {
    Ok(Messages::open(entry, is_stream)?.1)
}

pub fn survey(entry: &Entry, is_stream: bool) -> Result<Contents> {
    let (mut messages, schema, ambiguous) = Messages::open(entry, is_stream)?;
    let (mut rows, mut largest) = (0u64, 0);
    while let Some(message) = messages.next_message()? {
        largest = largest.max(message.body_len as u64);
        if let Some(batch) = message.parsed()?.header_as_record_batch() {
            rows = rows.checked_add(rows_of(batch)?).ok_or_else(damaged)?;
        }
    }
    let warning = matches!(messages.order, Order::Following { is_closed: false, .. })
        .then(|| format!("this Arrow stream has no end marker, so it may be cut short after its {rows} rows"));
    let large_reads = (largest > LargeReads::LEAST_BYTES).then(|| Arc::new(LargeReads::Whole(largest)));
    Ok(Contents { ambiguous, warning, large_reads, ..Contents::new(schema, vec![rows]) })
}

pub fn read(entry: &Entry, is_stream: bool, wanted: &[Wanted]) -> Result<Batches> {
    let (mut messages, schema, _) = Messages::open(entry, is_stream)?;
    let projection = wanted.iter().filter_map(|wanted| schema.index_of(&wanted.name).ok()).collect();
    // Under version 1 the decoder takes each message's own version.
    let mut decoder = FileDecoder::new(schema, MetadataVersion::V1).with_projection(projection);
    Ok(batches(move || {
        while let Some(message) = messages.next_message()? {
            let whole = messages.whole(&message)?;
            let block = Block::new(0, message.metadata.len() as i32, message.body_len as i64);
            if message.parsed()?.header_as_record_batch().is_some() {
                return decoding(|| decoder.read_record_batch(&block, &whole));
            }
            decoding(|| decoder.read_dictionary(&block, &whole))?;
        }
        Ok(None)
    }))
}
