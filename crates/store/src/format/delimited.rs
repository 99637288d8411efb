//! CSV and TSV. Values are read as text, and columns are bound by the header.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Read},
    sync::Arc,
};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions, StringBuilder},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use csv::StringRecord;

use super::{
    batches::{BATCH_BYTES, Batches, Wanted, batch_rows, batches},
    contents::Contents,
    dialect::{Dialect, failure, records, sniff, unpadded},
    text::TextFacts,
    text_stream::open_text,
};
use crate::{
    error::{Error, ErrorKind, Result},
    object::location::Entry,
};

/// Read after the last line. It is a record of its own unless a quote is still open.
const END: &str = "\u{4}end";

/// The rows below the header, without blank ones and repeated headers.
pub(super) struct Rows {
    reader: csv::Reader<BackslashWatch>,
    dialect: Dialect,
    /// The header as a later line would repeat it.
    header: Vec<String>,
    to_skip: usize,
    record: Option<StringRecord>,
    /// By column, the first line where it is not UTF-8.
    not_utf8: BTreeMap<usize, u64>,
}

impl Rows {
    fn open(entry: &Entry, dialect: &Dialect) -> Result<Self> {
        Ok(Self::of(open_text(entry)?, dialect, dialect.skipped))
    }

    /// The first `to_skip` records of the text are not rows.
    pub fn of(text: impl Read + Send + 'static, dialect: &Dialect, to_skip: usize) -> Self {
        let text = Box::new(text.chain(&b"\n"[..]).chain(END.as_bytes()));
        let watched = BackslashWatch {
            text,
            delimiter: dialect.delimiter,
            last: [0; 2],
            has_backslash: false,
            has_escaped_quote: false,
        };
        Self {
            reader: records(watched, dialect.delimiter, dialect.escape),
            dialect: dialect.clone(),
            header: dialect.header(),
            to_skip,
            record: None,
            not_utf8: BTreeMap::new(),
        }
    }

    /// Whether the rows so far came after the header, and were all UTF-8.
    pub fn were_regular(&self) -> bool {
        self.to_skip == 0 && self.not_utf8.is_empty()
    }

    fn next_row(&mut self) -> Result<Option<&StringRecord>> {
        while let Some((line, mut record)) = self.next_record()? {
            let is_blank = self.to_skip > 0 || record.as_slice().trim().is_empty();
            self.to_skip = self.to_skip.saturating_sub(1);
            if !is_blank {
                self.check_width(&record, line)?;
            }
            if self.dialect.is_padded {
                record = record.iter().map(unpadded).collect();
            }
            // Files that were joined end to end repeat their header.
            let is_header = self.dialect.names.len() > 1 && record.iter().zip(&self.header).all(|(a, b)| a == b);
            self.record = Some(record);
            if !is_blank && !is_header {
                return Ok(self.record.as_ref());
            }
        }
        Ok(None)
    }

    fn next_record(&mut self) -> Result<Option<(u64, StringRecord)>> {
        let mut bytes = self.record.take().unwrap_or_default().into_byte_record();
        if !self.reader.read_byte_record(&mut bytes).map_err(failure)? || bytes.as_slice() == END.as_bytes() {
            return Ok(None);
        }
        let line = bytes.position().map_or(0, csv::Position::line);
        let record = StringRecord::from_byte_record(bytes).unwrap_or_else(|error| {
            let bytes = error.into_byte_record();
            for (column, field) in bytes.iter().enumerate() {
                if self.to_skip == 0 && str::from_utf8(field).is_err() {
                    self.not_utf8.entry(column).or_insert(line);
                }
            }
            StringRecord::from_byte_record_lossy(bytes)
        });
        // A quote that is never closed, or in TSV was never meant as one, swallows the rows after it.
        let text = record.as_slice();
        if text.ends_with(END) || (self.dialect.delimiter == b'\t' && text.contains('\t') && text.contains('\n')) {
            let mend = "close it, or write it as \"\" within quotes";
            return Err(Error::invalid(format!("line {line} opens a quote that runs over other rows; {mend}")));
        }
        Ok(Some((line, record)))
    }

    fn check_width(&self, record: &StringRecord, line: u64) -> Result<()> {
        let (found, expected) = (record.len(), self.dialect.names.len());
        if found >= self.dialect.named && record.iter().skip(expected).all(|field| field.trim().is_empty()) {
            return Ok(());
        }
        let cause = if found == expected + 1 && line <= self.dialect.skipped as u64 + 1 {
            "a column name is missing. R's write.table leaves out that of the row names, unless row.names = FALSE"
        } else {
            "look for a missing quote or column name, a note or a cut-off row"
        };
        Err(Error::invalid(format!("line {line} has {found} fields, but the header has {expected}; {cause}")))
    }
}

/// Where `\"` ends a quoted field early, the quote that was meant to end it is left as text.
fn has_stray_quote(field: &str) -> bool {
    field.ends_with('"')
}

/// Notes `\"` before ordinary text. Where quotes are doubled, as the standard has it, no quoted field holds that.
struct BackslashWatch {
    text: Box<dyn Read + Send>,
    delimiter: u8,
    last: [u8; 2],
    has_backslash: bool,
    has_escaped_quote: bool,
}

impl Read for BackslashWatch {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.text.read(out)?;
        if self.last.contains(&b'\\') || out[..len].contains(&b'\\') {
            self.has_backslash = true;
            for &byte in &out[..len] {
                self.has_escaped_quote |=
                    self.last == *b"\\\"" && ![b'"', b'\r', b'\n', self.delimiter].contains(&byte);
                self.last = [self.last[1], byte];
            }
        }
        Ok(len)
    }
}

/// What one pass over the rows found.
#[derive(Default)]
pub(super) struct Tally {
    pub rows: u64,
    pub facts: Vec<TextFacts>,
    /// The first column of each repeated name whose columns differ.
    pub differing: BTreeSet<usize>,
    /// Fields that look as if `\"` had ended them early.
    pub stray_quotes: u64,
}

pub(super) fn tally(rows: &mut Rows) -> Result<Tally> {
    let (facts, repeats) = (vec![TextFacts::default(); rows.dialect.names.len()], rows.dialect.repeats.clone());
    let mut tally = Tally { rows: 0, facts, differing: BTreeSet::new(), stray_quotes: 0 };
    while let Some(record) = rows.next_row()? {
        tally.rows += 1;
        tally.facts.iter_mut().zip(record).for_each(|(facts, field)| facts.add(field));
        tally.differing.extend(repeats.iter().filter(|&&(a, b)| record.get(a) != record.get(b)).map(|&(a, _)| a));
        if record.as_slice().contains('\\') {
            tally.stray_quotes +=
                record.iter().filter(|field| field.contains('\\') && has_stray_quote(field)).count() as u64;
        }
    }
    Ok(tally)
}

/// Reads the file by the standard or, only where its quotes break that, as Spark writes it.
fn tally_as_quoted(entry: &Entry) -> Result<(Rows, Tally)> {
    let dialect = sniff(entry)?;
    let mut rows = Rows::open(entry, &dialect)?;
    let standard = tally(&mut rows);
    let breaks_the_standard = rows.reader.get_ref().has_escaped_quote;
    let is_suspect = match &standard {
        Ok(found) => found.stray_quotes > 0,
        Err(error) => error.kind == ErrorKind::Invalid && rows.reader.get_ref().has_backslash,
    };
    if !is_suspect {
        return Ok((rows, standard?));
    }
    let mut escaped_rows = Rows::open(entry, &Dialect { escape: Some(b'\\'), ..dialect })?;
    // A field that ends in `\""` seems to stay open, and swallows rows up to the next quote.
    let is_mended = |standard: &Tally, escaped: &Tally| {
        escaped.stray_quotes < standard.stray_quotes && (breaks_the_standard || escaped.rows > standard.rows)
    };
    match (standard, tally(&mut escaped_rows)) {
        (Ok(standard), Ok(escaped)) if !is_mended(&standard, &escaped) => Ok((rows, standard)),
        (_, Ok(escaped)) => Ok((escaped_rows, escaped)),
        (Ok(standard), Err(error)) if error.kind == ErrorKind::Invalid && !breaks_the_standard => Ok((rows, standard)),
        (Err(error), _) if !breaks_the_standard => Err(error),
        (_, Err(error)) => Err(error),
    }
}

pub fn survey(entry: &Entry) -> Result<(Dialect, Contents)> {
    let (Rows { dialect, not_utf8, .. }, tally) = tally_as_quoted(entry)?;
    Ok(conclude(dialect, tally, not_utf8))
}

/// Gives the columns their types, once all rows are tallied. `not_utf8` has each column's first such line.
pub(super) fn conclude(mut dialect: Dialect, tally: Tally, not_utf8: BTreeMap<usize, u64>) -> (Dialect, Contents) {
    let Tally { rows, facts, differing, .. } = tally;
    // Between commas, and beside decimal points, "1,2" is a list.
    let has_points = dialect.delimiter == b',' && facts.iter().any(TextFacts::shows_decimal_points);
    dialect.decimal_commas = !has_points && facts.iter().any(TextFacts::shows_decimal_commas);
    let typed = |(name, facts): (&String, &TextFacts)| Field::new(name, facts.data_type(dialect.decimal_commas), true);
    let mut fields: Vec<Field> = dialect.names.iter().zip(&facts).map(typed).collect();
    while fields.len() > dialect.named && fields.pop_if(|field| field.data_type().is_null()).is_some() {}

    let unreadable = |(column, line): (usize, u64)| {
        Some((fields.get(column)?.name().clone(), format!("line {line} is not UTF-8 text; save the file as UTF-8")))
    };
    let contents = Contents {
        unreadable: not_utf8.into_iter().filter_map(unreadable).collect(),
        ambiguous: differing.into_iter().map(|column| dialect.names[column].clone()).collect(),
        hint: header_hint(&fields).map(str::to_owned).or_else(|| {
            let above = dialect.skipped.checked_sub(1).filter(|&above| above > 0)?;
            Some(format!("the {above} shorter rows at its top were taken for a title, and the next for the header"))
        }),
        text_facts: facts,
        ..Contents::new(Arc::new(Schema::new(fields)), vec![rows])
    };
    (dialect, contents)
}

fn header_hint(fields: &[Field]) -> Option<&'static str> {
    let is_value = |field: &Field| field.data_type().is_numeric() && field.name().parse::<f64>().is_ok();
    match fields {
        _ if fields.iter().any(is_value) => {
            Some("its first line looks like a row of data. If it has no header, add a line with the columns' names")
        }
        _ if fields.iter().any(|field| field.name().contains(char::REPLACEMENT_CHARACTER)) => {
            Some("its header is not UTF-8 text; save the file as UTF-8")
        }
        [only] if only.name().contains(' ') => Some(
            "it seems to be separated by spaces, as R's write.table does by default; \
             separate it by commas, semicolons or tabs, as write.csv does",
        ),
        _ => None,
    }
}

/// The wanted columns that a file has, as text.
#[derive(Clone)]
pub(super) struct Selected {
    pub positions: Vec<usize>,
    schema: SchemaRef,
}

impl Selected {
    pub fn new(dialect: &Dialect, wanted: &[Wanted]) -> Self {
        let positions: Vec<usize> =
            wanted.iter().filter_map(|wanted| dialect.names.iter().position(|name| *name == wanted.name)).collect();
        let fields: Vec<Field> =
            positions.iter().map(|&position| Field::new(&dialect.names[position], DataType::Utf8, true)).collect();
        Self { positions, schema: Arc::new(Schema::new(fields)) }
    }

    /// Even an empty field takes an offset.
    pub fn most_rows(&self) -> usize {
        batch_rows(size_of::<i32>() * self.positions.len())
    }

    /// None without rows.
    pub fn batch(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<Option<RecordBatch>> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(Some(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?).filter(|_| rows > 0))
    }
}

pub fn read(entry: &Entry, dialect: &Dialect, wanted: &[Wanted]) -> Result<Batches> {
    Ok(read_rows(Rows::open(entry, dialect)?, Selected::new(dialect, wanted)))
}

pub(super) fn read_rows(mut rows: Rows, selected: Selected) -> Batches {
    let mut builders: Vec<StringBuilder> = selected.positions.iter().map(|_| StringBuilder::new()).collect();
    let most_rows = selected.most_rows();
    batches(move || {
        let (mut count, mut bytes) = (0, 0);
        while count < most_rows
            && bytes < BATCH_BYTES
            && let Some(record) = rows.next_row()?
        {
            for (builder, &position) in builders.iter_mut().zip(&selected.positions) {
                builder.append_option(record.get(position).filter(|field| !field.is_empty()));
            }
            (count, bytes) = (count + 1, bytes + record.as_slice().len());
        }
        selected.batch(builders.iter_mut().map(|builder| Arc::new(builder.finish()) as ArrayRef).collect(), count)
    })
}
