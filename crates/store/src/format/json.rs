//! JSON Lines.

use std::{io::BufRead, sync::Arc};

use arrow::{
    datatypes::{DataType, Field, Schema},
    json::ReaderBuilder,
};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    batches::{BATCH_BYTES, BATCH_ROWS, Batches, Wanted, batch_rows, batches},
    contents::{Contents, check_column_count},
    json_shape::{Shape, member, member_count, quote_json_text},
    text::TextFacts,
    text_stream::{Text, open_text},
    wire_schema::WireSchema,
};
use crate::{
    error::{Error, Result},
    object::location::Entry,
};

/// What the decoder takes for one member of one row: two tokens, a position and a value.
const MEMBER_BYTES: usize = 32;

/// Stands for any whole number that only text can hold.
const TOO_LONG: &str = "9223372036854775808";

/// How to read one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Layout {
    schema: WireSchema,
    /// Some line has a bare `NaN` or `Infinity`, as Python writes them.
    has_bare_words: bool,
    /// The columns that keep some object or list as text.
    with_json_text: Vec<String>,
}

/// The lines that are not blank.
struct Lines {
    text: Text,
    line: String,
    number: u64,
}

impl Lines {
    fn open(entry: &Entry) -> Result<Self> {
        Ok(Self { text: open_text(entry)?, line: String::new(), number: 0 })
    }

    fn advance(&mut self) -> Result<bool> {
        loop {
            self.line.clear();
            self.number += 1;
            let read = self.text.read_line(&mut self.line).map_err(Error::from);
            match read.map_err(|error| error.at(format_args!("line {}", self.number)))? {
                0 => return Ok(false),
                _ if self.line.trim().is_empty() => {}
                _ => return Ok(true),
            }
        }
    }

    /// The line's object, and whether it had bare words.
    fn object(&self) -> Result<(Map<String, Value>, bool)> {
        let parsed = serde_json::from_str(&self.line).map(|value| (value, false));
        let mended = || serde_json::from_str(&without_bare_words(&self.line)).map(|value| (value, true));
        let why = match parsed.or_else(|_| mended()) {
            Ok((Value::Object(object), has_bare_words)) => return Ok((object, has_bare_words)),
            _ if self.line.trim_start().starts_with('[') => {
                "it begins an array, which `jq -c '.[]'` would unpack".to_owned()
            }
            Ok(_) => "it is not an object".to_owned(),
            Err(_) if self.line.trim_end().contains("}\r{") => {
                "its objects are parted by a bare carriage return".to_owned()
            }
            Err(error) => format!("it is not valid JSON at character {}", error.column()),
        };
        Err(Error::invalid(format!("line {}: {why}. JSON Lines has one whole object on each line", self.number)))
    }
}

/// Outside strings, `NaN` becomes null and an infinity is quoted.
fn without_bare_words(line: &str) -> String {
    const WORDS: [(&str, &str); 3] = [("NaN", "null"), ("Infinity", "\"Infinity\""), ("-Infinity", "\"-Infinity\"")];
    let (mut mended, mut rest) = (String::with_capacity(line.len()), line);
    let (mut is_quoted, mut is_escaped) = (false, false);
    while let Some(next) = rest.chars().next() {
        let word = WORDS.iter().find(|(word, _)| !is_quoted && rest.starts_with(word));
        let (taken, written) = word.copied().unwrap_or((&rest[..next.len_utf8()], &rest[..next.len_utf8()]));
        is_quoted ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        mended.push_str(written);
        rest = &rest[taken.len()..];
    }
    mended
}

/// The keys of the first lines.
pub fn first_keys(entry: &Entry) -> Result<Vec<String>> {
    let (mut lines, mut keys) = (Lines::open(entry)?, IndexMap::<String, ()>::new());
    while lines.number < BATCH_ROWS as u64 && lines.advance()? {
        lines.object()?.0.keys().for_each(|key| *member(&mut keys, key) = ());
    }
    Ok(keys.into_keys().collect())
}

pub fn survey(entry: &Entry) -> Result<(Layout, Contents)> {
    let mut columns: IndexMap<String, (Shape, TextFacts)> = IndexMap::new();
    let (mut lines, mut rows, mut has_bare_words) = (Lines::open(entry)?, 0, false);
    while lines.advance()? {
        let (object, is_mended) = lines.object()?;
        (rows, has_bare_words) = (rows + 1, has_bare_words | is_mended);
        for (key, value) in &object {
            let (shape, facts) = member(&mut columns, key);
            shape.add(value);
            // Some writers quote their numbers, or put "N/A" among them.
            match value {
                Value::String(text) => facts.add(text),
                Value::Number(number) => facts.add(if number.is_u64() && !number.is_i64() { TOO_LONG } else { "0" }),
                Value::Array(_) | Value::Object(_) => facts.add("nested"),
                Value::Null | Value::Bool(_) => {}
            }
        }
        check_column_count(columns.len())?;
    }
    columns.values_mut().for_each(|(shape, _)| shape.keep_within_column_limit());
    let field = |(name, (shape, facts)): (&String, &(Shape, TextFacts))| match shape.data_type() {
        DataType::Float64 if facts.has_codes() => Field::new(name, DataType::Utf8, true),
        data_type => Field::new(name, data_type, true),
    };
    let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
    let with_json_text =
        columns.iter().filter(|(_, (shape, _))| shape.has_json_text()).map(|(name, _)| name.clone()).collect();
    let layout = Layout { schema: WireSchema(schema.clone()), has_bare_words, with_json_text };
    let text_facts = columns.into_values().map(|(_, facts)| facts).collect();
    Ok((layout, Contents { text_facts, ..Contents::new(schema, vec![rows]) }))
}

pub fn read(entry: &Entry, layout: &Layout, wanted: &[Wanted]) -> Result<Batches> {
    let schema = &layout.schema.0;
    let mut projection: Vec<usize> = wanted.iter().filter_map(|wanted| schema.index_of(&wanted.name).ok()).collect();
    // The decoder needs a column to count rows by.
    if projection.is_empty() && !schema.fields().is_empty() {
        projection.push(0);
    }
    let projected = Arc::new(schema.project(&projection)?);
    let has_json_text = projected.fields().iter().any(|field| layout.with_json_text.contains(field.name()));
    let (row_type, has_bare_words) = (DataType::Struct(projected.fields().clone()), layout.has_bare_words);
    // The decoder makes room for every member in every row, be it there or not.
    let most_rows = batch_rows(MEMBER_BYTES * member_count(&row_type));
    let mut decoder =
        ReaderBuilder::new(projected).with_batch_size(most_rows).with_coerce_primitive(true).build_decoder()?;
    let mut lines = Lines::open(entry)?;
    Ok(batches(move || {
        let (mut rows, mut bytes) = (0, 0);
        while rows < most_rows && bytes < BATCH_BYTES && lines.advance()? {
            if has_bare_words && (lines.line.contains("NaN") || lines.line.contains("Infinity")) {
                lines.line = without_bare_words(&lines.line);
            }
            if has_json_text {
                let line = std::mem::take(&mut lines.line);
                let quoted =
                    serde_json::from_str(&line).and_then(|row| quote_json_text(row, &row_type, &mut lines.line));
                quoted.map_err(Error::invalid)?;
            }
            (rows, bytes) = (rows + 1, bytes + decoder.decode(lines.line.as_bytes())?);
        }
        Ok(decoder.flush()?)
    }))
}
