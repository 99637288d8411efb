//! A delimited file's separator and header, found from its first lines.

use std::io::{BufRead, Read};

use csv::{ReaderBuilder, StringRecord};
use serde::{Deserialize, Serialize};

use super::{
    contents::{check_column_count, rename_repeats},
    text_stream::open_text,
};
use crate::{
    error::{Error, Result},
    object::location::Entry,
};

const HEAD_BYTES: u64 = 1 << 18;
const HEAD_RECORDS: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Dialect {
    pub delimiter: u8,
    /// Within quotes, it makes the next byte text.
    pub escape: Option<u8>,
    /// Records up to and including the header.
    pub skipped: usize,
    pub names: Vec<String>,
    /// Each column that repeats a name, after the first of that name. The later one has a new name in `names`.
    pub repeats: Vec<(usize, usize)>,
    /// Columns after these have no name, and may be left off a row.
    pub named: usize,
    /// The header has spaces around its delimiters, so values do too.
    pub is_padded: bool,
    pub decimal_commas: bool,
}

impl Dialect {
    /// The header as a later line would repeat it.
    pub(super) fn header(&self) -> Vec<String> {
        let mut header = self.names.clone();
        self.repeats.iter().for_each(|&(first, later)| header[later] = header[first].clone());
        header.truncate(self.named);
        header
    }
}

pub(super) fn records<R: Read>(text: R, delimiter: u8, escape: Option<u8>) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).escape(escape).has_headers(false).flexible(true).from_reader(text)
}

fn filled(record: &StringRecord) -> usize {
    record.iter().filter(|field| !field.trim().is_empty()).count()
}

/// After a space, the CSV reader takes quotes for text.
pub(super) fn unpadded(field: &str) -> &str {
    let quoted = field.strip_prefix(' ').and_then(|rest| rest.trim().strip_prefix('"')?.strip_suffix('"'));
    quoted.unwrap_or(field.trim())
}

pub(super) fn failure(error: csv::Error) -> Error {
    match error.kind() {
        csv::ErrorKind::Io(error) => Error::from_decoder(error),
        _ => Error::invalid(error),
    }
}

/// The delimiter, and the header: the first row that is about as full as the fullest, since a title is not.
pub fn sniff(entry: &Entry) -> Result<Dialect> {
    let (mut text, mut head) = (open_text(entry)?, Vec::new());
    text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    text.take(HEAD_BYTES).read_until(b'\n', &mut head)?;
    if head.contains(&0) {
        return Err(Error::invalid(
            "it is not Parquet, Arrow IPC or UTF-8 text, nor text compressed with gzip, zstd, bzip2 or xz",
        ));
    }
    let sniffed = csv_nose::Sniffer::new().quote(csv_nose::Quote::Some(b'"')).sniff_bytes(&head).ok();
    let delimiter =
        sniffed.map(|found| found.dialect.delimiter).filter(|found| b",;\t|".contains(found)).unwrap_or(b',');
    let top = records(&head[..], delimiter, None).into_byte_records().take(HEAD_RECORDS);
    let top: Vec<StringRecord> = top
        .map(|record| record.map(StringRecord::from_byte_record_lossy))
        .collect::<csv::Result<_>>()
        .map_err(failure)?;
    let mut widths: Vec<usize> = top.iter().map(filled).filter(|&width| width > 0).collect();
    widths.sort_unstable();
    let usual = widths.get(widths.len() * 3 / 4).copied().unwrap_or(0);
    // The first of a table's columns may be an index without a name.
    let is_header = |record: &StringRecord| {
        filled(record) > 0 && filled(record) >= usual.min(2).max(usual * 3 / 4) && record.len() >= usual
    };
    let has_number = |record: &StringRecord| record.iter().any(|field| field.trim().parse::<f64>().is_ok());
    // R leaves the index's name out, and pandas leaves several empty; the first full row is then data.
    let is_sparse_header = |record: &StringRecord| {
        filled(record) > 1 && record.len() + 1 >= usual && !has_number(record) && record.iter().next_back() != Some("")
    };
    let position = match top.iter().position(is_header) {
        Some(at) if at > 0 && has_number(&top[at]) && is_sparse_header(&top[at - 1]) => Some(at - 1),
        found => found.or_else(|| top.iter().position(|record| filled(record) > 0)),
    };
    let header = position.map(|at| top[at].clone()).unwrap_or_default();
    let name = |(index, name): (usize, &str)| match unpadded(name) {
        "" => format!("column_{}", index + 1),
        name => name.to_owned(),
    };
    check_column_count(header.len())?;
    let mut names: Vec<String> = header.iter().enumerate().map(name).collect();
    Ok(Dialect {
        delimiter,
        escape: None,
        skipped: position.map_or(0, |at| at + 1),
        repeats: rename_repeats(&mut names),
        names,
        named: header.len() - header.iter().rev().take_while(|name| name.trim().is_empty()).count(),
        is_padded: header.iter().filter(|name| name.trim() != *name).count() * 2 >= header.len(),
        decimal_commas: false,
    })
}
