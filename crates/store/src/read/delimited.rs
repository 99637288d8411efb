//! CSV and TSV. Values are read as text, and columns are bound by the header.

use std::{
    io::{BufRead, Read},
    sync::Arc,
};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions, StringBuilder},
    datatypes::{DataType, Field, Schema},
};
use csv::{ReaderBuilder, StringRecord};
use serde::{Deserialize, Serialize};

use super::{BATCH_ROWS, Format, Survey, Visit, Wanted, open_text};
use crate::{Entry, Error, Result, TextFacts, WireSchema};

const HEAD_BYTES: u64 = 1 << 18;
const HEAD_RECORDS: usize = 100;
const BATCH_BYTES: usize = 64 << 20;

/// Read after the last line. It is a record of its own unless a quote is still open.
const END: &str = "\u{4}end";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Dialect {
    delimiter: u8,
    /// Records up to and including the header.
    skipped: usize,
    names: Vec<String>,
    /// Columns after these have no name, and may be left off a row.
    named: usize,
    /// The header has spaces around its delimiters, so values do too.
    is_padded: bool,
    pub decimal_commas: bool,
}

fn records<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text)
}

fn filled(record: &StringRecord) -> usize {
    record.iter().filter(|field| !field.trim().is_empty()).count()
}

/// After a space, the CSV reader takes quotes for text.
fn unpadded(field: &str) -> &str {
    let quoted = field.strip_prefix(' ').and_then(|rest| rest.trim().strip_prefix('"')?.strip_suffix('"'));
    quoted.unwrap_or(field.trim())
}

fn failure(error: csv::Error) -> Error {
    match error.kind() {
        csv::ErrorKind::Io(error) => Error::from_decoder(error),
        csv::ErrorKind::Utf8 { pos, .. } => {
            let line = pos.as_ref().map_or(1, csv::Position::line);
            Error::invalid(format!("line {line} is not UTF-8 text; save the file as UTF-8"))
        }
        _ => Error::invalid(error),
    }
}

/// The delimiter, and the header: the first row that is about as full as the fullest, since a title is not.
fn sniff(entry: &Entry) -> Result<Dialect> {
    let (mut text, mut head) = (open_text(entry)?, Vec::new());
    text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    text.take(HEAD_BYTES).read_until(b'\n', &mut head)?;
    if head.contains(&0) {
        return Err(Error::invalid(
            "it is not Parquet, Arrow IPC or UTF-8 text; a compressed file must end in .gz, .zst, .bz2 or .xz",
        ));
    }
    let sniffed = csv_nose::Sniffer::new().quote(csv_nose::Quote::Some(b'"')).sniff_bytes(&head).ok();
    let delimiter =
        sniffed.map(|found| found.dialect.delimiter).filter(|found| b",;\t|".contains(found)).unwrap_or(b',');
    let top: Vec<StringRecord> =
        records(&head[..], delimiter).into_records().take(HEAD_RECORDS).collect::<csv::Result<_>>().map_err(failure)?;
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
    Ok(Dialect {
        delimiter,
        skipped: position.map_or(0, |at| at + 1),
        names: header.iter().enumerate().map(name).collect(),
        named: header.len() - header.iter().rev().take_while(|name| name.trim().is_empty()).count(),
        is_padded: header.iter().filter(|name| name.trim() != *name).count() * 2 >= header.len(),
        decimal_commas: false,
    })
}

fn for_each_row(entry: &Entry, dialect: &Dialect, mut visit: impl FnMut(&StringRecord) -> Result<()>) -> Result<()> {
    let mut reader = records(open_text(entry)?.chain(&b"\n"[..]).chain(END.as_bytes()), dialect.delimiter);
    let mut record = StringRecord::new();
    let mut to_skip = dialect.skipped;
    while reader.read_record(&mut record).map_err(failure)? {
        let line = record.position().map_or(0, csv::Position::line);
        if record.as_slice() == END {
            break;
        }
        // A quote that is never closed, or in TSV was never meant as one, swallows the rows after it.
        let text = record.as_slice();
        if text.ends_with(END) || (dialect.delimiter == b'\t' && text.contains('\t') && text.contains('\n')) {
            return Err(Error::invalid(format!(
                "line {line} opens a quote that runs over other rows; close it, or write it as \"\" within quotes"
            )));
        }
        if to_skip > 0 || record.as_slice().trim().is_empty() {
            to_skip = to_skip.saturating_sub(1);
            continue;
        }
        let expected = dialect.names.len();
        if record.len() < dialect.named || record.iter().skip(expected).any(|field| !field.trim().is_empty()) {
            return Err(Error::invalid(format!(
                "line {line} has {} fields, but the header has {expected}; look for a missing quote or column name, a note or a cut-off row",
                record.len()
            )));
        }
        if dialect.is_padded {
            record = record.iter().map(unpadded).collect();
        }
        if expected > 1 && record.iter().zip(&dialect.names).take(dialect.named).all(|(field, name)| field == name) {
            // Files that were joined end to end repeat their header.
            continue;
        }
        visit(&record)?;
    }
    Ok(())
}

pub fn survey(entry: &Entry) -> Result<Survey> {
    let mut dialect = sniff(entry)?;
    let mut facts = vec![TextFacts::default(); dialect.names.len()];
    let mut rows = 0;
    for_each_row(entry, &dialect, |record| {
        facts.iter_mut().zip(record).for_each(|(facts, field)| facts.add(field));
        rows += 1;
        Ok(())
    })?;
    // Between commas, and beside decimal points, "1,2" is a list.
    let has_points = dialect.delimiter == b',' && facts.iter().any(TextFacts::shows_decimal_points);
    dialect.decimal_commas = !has_points && facts.iter().any(TextFacts::shows_decimal_commas);
    let typed = dialect
        .names
        .iter()
        .zip(&facts)
        .map(|(name, facts)| Field::new(name, facts.data_type(dialect.decimal_commas), true));
    let mut fields: Vec<Field> = typed.collect();
    while fields.len() > dialect.named && fields.pop_if(|field| field.data_type().is_null()).is_some() {}
    Ok(Survey {
        schema: WireSchema(Arc::new(Schema::new(fields))),
        format: Format::Delimited(dialect),
        text_facts: facts,
        group_rows: vec![rows],
    })
}

pub fn read(entry: &Entry, dialect: &Dialect, wanted: &[Wanted], visit: Visit) -> Result<()> {
    let positions: Vec<usize> =
        wanted.iter().filter_map(|wanted| dialect.names.iter().position(|name| *name == wanted.name)).collect();
    let fields: Vec<Field> =
        positions.iter().map(|&position| Field::new(&dialect.names[position], DataType::Utf8, true)).collect();
    let schema = Arc::new(Schema::new(fields));
    let mut builders: Vec<StringBuilder> = positions.iter().map(|_| StringBuilder::new()).collect();
    let mut flush = |builders: &mut [StringBuilder], rows: usize| {
        let columns = builders.iter_mut().map(|builder| Arc::new(builder.finish()) as ArrayRef).collect();
        visit(RecordBatch::try_new_with_options(
            schema.clone(),
            columns,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?)
    };
    let (mut rows, mut bytes) = (0, 0);
    for_each_row(entry, dialect, |record| {
        for (builder, &position) in builders.iter_mut().zip(&positions) {
            builder.append_option(record.get(position).filter(|field| !field.is_empty()));
        }
        (rows, bytes) = (rows + 1, bytes + record.as_slice().len());
        if rows == BATCH_ROWS || bytes >= BATCH_BYTES {
            bytes = 0;
            flush(&mut builders, std::mem::take(&mut rows))?;
        }
        Ok(())
    })?;
    flush(&mut builders, rows)
}
