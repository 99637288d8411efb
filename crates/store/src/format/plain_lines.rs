//! The quick way through delimited text in which every line is one full row, and quotes only ever wrap a whole field.
//!
//! Delimiters are found 64 bytes at a time, and the fields are then taken column by column. It gives what
//! [`super::delimited`] would, several times sooner, and leaves any other text to that.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{ArrayRef, StringArray},
    buffer::{NullBuffer, OffsetBuffer},
};
use bytes::{Buf, Bytes};

use super::{
    batches::{Batches, batches},
    delimited::{Selected, Tally},
    dialect::Dialect,
    text::TextFacts,
};
use crate::error::Result;

/// A block is gone through once for each column, so it must stay in the processor's cache.
const BLOCK_BYTES: usize = 1 << 15;

/// A field of up to this many bytes is copied in one move.
const MOVE_BYTES: usize = 16;

/// Some whole lines, and where their fields are.
struct Block<'a> {
    text: &'a [u8],
    width: usize,
    /// Where each field starts, row after row, and then the end of the text.
    starts: Vec<u32>,
}

/// The lines that fill a block, or one that is longer. None at the end of the last line.
fn first_lines(text: &[u8]) -> Option<&[u8]> {
    let (head, rest) = text.split_at(text.len().min(BLOCK_BYTES));
    let is_end = |byte: &u8| *byte == b'\n';
    let last = head.iter().rposition(is_end).or_else(|| Some(head.len() + rest.iter().position(is_end)?))?;
    Some(&text[..=last])
}

/// For each 64 bytes, a bit for each that passes the test.
#[inline(always)]
fn marks(text: &[u8], test: impl Fn(u8) -> bool) -> Vec<u64> {
    let mut flags: Vec<u8> = Vec::with_capacity(text.len() + 64);
    flags.extend(text.iter().map(|&byte| u8::from(test(byte))));
    flags.resize(text.len().next_multiple_of(64), 0);
    // The product gathers the low bit of each byte into the top one.
    let packed = |bytes: &[u8; 8]| (u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    let word = |flags: &[u8; 64]| u64::from_le_bytes(std::array::from_fn(|at| packed(&flags.as_chunks().0[at])));
    flags.as_chunks().0.iter().map(word).collect()
}

fn count(text: &[u8], byte: u8) -> usize {
    // Counting in bytes lets the vector unit take the most at a time.
    text.chunks(224).map(|run| usize::from(run.iter().fold(0u8, |sum, &own| sum + u8::from(own == byte)))).sum()
}

impl<'a> Block<'a> {
    fn new(text: &'a [u8], delimiter: u8, width: usize) -> Self {
        let mut starts = Vec::with_capacity(text.len() / 4);
        starts.push(0);
        for (word, mut bits) in marks(text, |byte| (byte == delimiter) | (byte == b'\n')).into_iter().enumerate() {
            starts.extend((0..bits.count_ones()).map(|_| {
                let start = 64 * word as u32 + bits.trailing_zeros() + 1;
                bits &= bits - 1;
                start
            }));
        }
        Self { text, width, starts }
    }

    fn rows(&self) -> usize {
        (self.starts.len() - 1) / self.width
    }

    /// A column's fields as they are written, but without a carriage return at the end of the line.
    #[inline(always)]
    fn written(&self, column: usize) -> impl Iterator<Item = Range<usize>> {
        let is_last = column + 1 == self.width;
        self.starts.windows(2).skip(column).step_by(self.width).take(self.rows()).map(move |pair| {
            let (start, end) = (pair[0] as usize, pair[1] as usize - 1);
            start..end - usize::from(is_last && end > start && self.text[end - 1] == b'\r')
        })
    }

    #[inline(always)]
    fn unquoted(&self, field: Range<usize>) -> Range<usize> {
        let is_quoted = self.text[field.start] == b'"' && field.len() >= 2 && self.text[field.end - 1] == b'"';
        if is_quoted { field.start + 1..field.end - 1 } else { field }
    }

    /// Whether splitting at every delimiter gave the lines' true fields, and no line is blank or repeats the header.
    fn is_plain(&self, header: &[String]) -> bool {
        let ends = || self.starts.iter().step_by(self.width).skip(1).map(|&start| &self.text[..start as usize]);
        let is_rectangle =
            self.starts.len() == 1 + self.width * count(self.text, b'\n') && ends().all(|lines| lines.ends_with(b"\n"));
        let quoted = || {
            let fields = (0..self.width).flat_map(|column| self.written(column));
            fields.filter(|field| self.unquoted(field.clone()) != *field).count()
        };
        let is_row = |starts: &[u32]| {
            let field = |pair: &[u32]| {
                let written = self.text[pair[0] as usize..pair[1] as usize - 1].trim_ascii_end();
                written.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(written)
            };
            let fields = || starts.windows(2).map(field);
            fields().any(|field| field.first().is_some_and(u8::is_ascii_graphic))
                && fields().zip(header).any(|(field, name)| field != name.as_bytes())
        };
        is_rectangle
            && count(self.text, b'\r') == ends().filter(|lines| lines.ends_with(b"\r\n")).count()
            && matches!(count(self.text, b'"'), quotes if quotes == 0 || quotes == 2 * quoted())
            && self.starts.windows(self.width + 1).step_by(self.width).all(is_row)
    }

    /// None if it is not UTF-8.
    fn tally(&self, facts: &mut [TextFacts]) -> Option<()> {
        let text = str::from_utf8(self.text).ok()?;
        let mut non_digits = marks(self.text, |byte| !byte.is_ascii_digit());
        non_digits.extend([0; 2]);
        for (column, facts) in facts.iter_mut().enumerate() {
            for field in self.written(column) {
                let field = self.unquoted(field);
                let (word, bit) = (field.start / 64, field.start % 64);
                let words = u128::from(non_digits[word]) | u128::from(non_digits[word + 1]) << 64;
                let own = (words >> bit) as u64 & ((1 << field.len().min(32)) - 1);
                if !facts.add_if_usual(&self.text[field.clone()], own as u32) {
                    facts.add(&text[field]);
                }
            }
        }
        Some(())
    }
}

/// None unless all the text is plain.
pub(super) fn tally(mut text: &[u8], dialect: &Dialect) -> Option<Tally> {
    let (width, header) = (dialect.names.len(), dialect.header());
    if width < 2 || dialect.is_padded || !dialect.repeats.is_empty() {
        return None;
    }
    let mut tally = Tally { facts: vec![TextFacts::default(); width], ..Tally::default() };
    while !text.is_empty() {
        let block = Some(Block::new(first_lines(text)?, dialect.delimiter, width));
        let block = block.filter(|block| block.is_plain(&header))?;
        block.tally(&mut tally.facts)?;
        tally.rows += block.rows() as u64;
        text = &text[block.text.len()..];
    }
    Some(tally)
}

/// One column of a batch.
struct Column {
    offsets: Vec<i32>,
    values: Vec<u8>,
}

impl Column {
    fn extend(&mut self, block: &Block, position: usize) {
        let values = &mut self.values;
        self.offsets.extend(block.written(position).map(|field| {
            let field = block.unquoted(field);
            let end = values.len() + field.len();
            match block.text[field.start..].first_chunk::<MOVE_BYTES>() {
                Some(moved) if field.len() <= MOVE_BYTES => values.extend_from_slice(moved),
                _ => values.extend_from_slice(&block.text[field]),
            }
            values.truncate(end);
            end as i32
        }));
    }

    /// An empty field is null.
    fn finish(self) -> Result<ArrayRef> {
        let are_filled = || self.offsets.iter().zip(&self.offsets[1..]).map(|(start, end)| start < end);
        let nulls = (!are_filled().fold(true, |all, own| all & own)).then(|| NullBuffer::from_iter(are_filled()));
        Ok(Arc::new(StringArray::try_new(OffsetBuffer::new(self.offsets.into()), self.values.into(), nulls)?))
    }
}

/// For text that [`tally`] has accepted.
pub(super) fn read(mut text: Bytes, dialect: &Dialect, selected: Selected) -> Batches {
    let (delimiter, width, most_rows) = (dialect.delimiter, dialect.names.len(), selected.most_rows());
    batches(move || {
        let column = |_| Column { offsets: vec![0], values: Vec::with_capacity(4 * most_rows) };
        let (mut columns, mut rows, mut block_rows) = (Vec::from_iter(selected.positions.iter().map(column)), 0, 0);
        // Blocks have about as many rows as each other, so the batch ends before one would overfill it.
        while rows + block_rows + block_rows / 8 <= most_rows
            && let Some(lines) = first_lines(&text)
        {
            let block = Block::new(lines, delimiter, width);
            columns.iter_mut().zip(&selected.positions).for_each(|(column, &at)| column.extend(&block, at));
            (rows, block_rows) = (rows + block.rows(), block.rows());
            text.advance(lines.len());
        }
        selected.batch(columns.into_iter().map(Column::finish).collect::<Result<_>>()?, rows)
    })
}
