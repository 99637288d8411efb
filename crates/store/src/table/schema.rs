//! One schema for all the files of an input.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, Schema, SchemaRef};

use super::{input_file::InputFile, pandas, survey::Survey};
use crate::{
    error::{Error, Result},
    format::{
        json_shape::MOST_KEYS,
        parquet_types::KEPT_KEYS,
        text::TextFacts,
        values::{is_text, plain_type},
    },
};

/// The columns of the whole input, and what stands in the way of using one.
pub struct Table {
    pub schema: SchemaRef,
    columns: HashMap<String, Merged>,
    hint: Option<String>,
}

#[derive(Default)]
struct Merged {
    /// The type so far, and the file that set it.
    typed: Option<(DataType, usize)>,
    clash: Option<String>,
    /// What all files say of the column. It makes text JSON, or 16 bytes a UUID.
    notes: HashMap<String, String>,
    lacking: Option<String>,
    /// A file that has two columns of this name.
    ambiguous_in: Option<String>,
    /// The Parquet files that have it in the merged type, and declare that it holds no null.
    required_in: usize,
    doubt: Option<String>,
    /// Every file of the input is JSON.
    is_json: bool,
    has_null_words: bool,
    has_codes: bool,
    numbers: u64,
    others: u64,
}

impl Table {
    /// Columns whose types are known, as a table's are.
    pub fn declared(schema: SchemaRef) -> Self {
        Self::derived(schema, &[])
    }

    /// A query's columns. What stands in the way of using a source's column does so for those `copied` from it.
    pub fn derived(schema: SchemaRef, copied: &[Vec<(&Table, &str)>]) -> Self {
        let inherit = |own: Merged, (table, name): &(&Table, &str)| {
            let from = &table.columns[*name];
            Merged {
                lacking: own.lacking.or(from.lacking.clone()),
                ambiguous_in: own.ambiguous_in.or(from.ambiguous_in.clone()),
                doubt: own.doubt.or(from.doubt.clone()),
                has_codes: own.has_codes || from.has_codes,
                numbers: own.numbers + from.numbers,
                others: own.others + from.others,
                ..own
            }
        };
        let merged = |at: usize| copied.get(at).into_iter().flatten().fold(Merged::default(), inherit);
        let columns =
            schema.fields().iter().enumerate().map(|(at, field)| (field.name().clone(), merged(at))).collect();
        Self { schema, columns, hint: None }
    }

    pub fn new(files: &[InputFile], surveys: &[Survey]) -> Self {
        if let Some(declared) = files.first().and_then(|file| file.declared.as_ref()) {
            return Self::declared(declared.schema.clone());
        }
        let partitions = partition_schema(files);
        let mut order: Vec<&Field> = Vec::new();
        let mut columns: HashMap<String, Merged> = HashMap::new();
        // A file without rows has no say, unless no file has any.
        let has_rows = surveys.iter().any(|survey| survey.rows() > 0);
        let counted = || surveys.iter().enumerate().filter(|(_, survey)| survey.rows() > 0 || !has_rows);
        let is_json = counted().all(|(_, survey)| survey.is_json());
        for (index, survey) in counted() {
            for (position, field) in survey.schema().fields().iter().enumerate() {
                let merged = columns.entry(field.name().clone()).or_insert_with(|| {
                    order.push(field);
                    Merged { notes: field.metadata().clone(), is_json, ..Merged::default() }
                });
                merged.add(field, survey.contents.text_facts.get(position), survey.decimal_commas(), index, files);
            }
            let file = &files[index].entry.location;
            for (name, why) in &survey.contents.unreadable {
                columns.entry(name.clone()).or_default().clash = Some(format!("{file}: column `{name}`: {why}"));
            }
            for name in &survey.contents.ambiguous {
                columns.entry(name.clone()).or_default().ambiguous_in = Some(file.to_string());
            }
        }
        for field in partitions.fields() {
            columns.entry(field.name().clone()).or_insert_with(|| {
                order.push(field);
                Merged { typed: Some((field.data_type().clone(), 0)), ..Merged::default() }
            });
        }
        // JSON writers leave out a key whose value is null.
        for (index, survey) in counted().filter(|(_, survey)| !survey.is_json()) {
            let own = survey
                .schema()
                .fields()
                .iter()
                .map(|field| field.name())
                .chain(files[index].partitions.iter().map(|(key, _)| key));
            let own: std::collections::HashSet<&String> = own.collect();
            for (_, merged) in columns.iter_mut().filter(|(name, _)| !own.contains(name)) {
                merged.lacking.get_or_insert_with(|| files[index].entry.location.to_string());
            }
        }
        for (_, survey) in counted().filter(|(_, survey)| survey.is_parquet()) {
            for field in survey.schema().fields().iter().filter(|field| !field.is_nullable()) {
                let merged = columns.get_mut(field.name()).expect("every field was merged");
                merged.required_in +=
                    usize::from(merged.typed.as_ref().is_some_and(|(own, _)| own == field.data_type()));
            }
        }
        let file_count = counted().count();
        let field = |field: &Field| {
            let merged = &columns[field.name()];
            let fallback = if merged.has_null_words { DataType::Utf8 } else { DataType::Null };
            let data_type = merged.typed.as_ref().map_or(fallback, |(data_type, _)| data_type.clone());
            let is_nullable = merged.required_in < file_count;
            field.clone().with_data_type(data_type).with_nullable(is_nullable).with_metadata(merged.notes.clone())
        };
        let fields: Vec<Field> = order.into_iter().map(field).collect();
        // Most of the files' notes would hide a new column. pandas' is kept, and a few that all files agree on.
        let note = pandas::merged_note(counted().map(|(_, survey)| &**survey.schema()), &fields);
        let agreed = |key: &str| {
            let mut notes = counted().map(|(_, survey)| survey.schema().metadata().get(key));
            let first = notes.next()??;
            notes.all(|note| note == Some(first)).then(|| (key.to_owned(), first.clone()))
        };
        let notes = note.into_iter().chain(KEPT_KEYS.into_iter().filter_map(agreed)).collect();
        let schema = Arc::new(Schema::new_with_metadata(fields, notes));
        let hint = |(index, survey): (usize, &Survey)| {
            Some(format!("{}: {}", files[index].entry.location, survey.contents.hint.as_ref()?))
        };
        Self { schema, columns, hint: counted().find_map(hint) }
    }

    /// Adds to an error about a column what is odd about a file's header, such as that it seems to be missing.
    pub fn with_hint(&self, error: Error) -> Error {
        match &self.hint {
            Some(hint) => Error { message: format!("{error}\n{hint}"), ..error },
            None => error,
        }
    }

    /// Whether the files agree well enough on a column for it to be copied.
    pub fn check_copyable(&self, name: &str) -> Result<()> {
        self.columns[name].clash.as_ref().map_or(Ok(()), |clash| Err(Error::invalid(clash)))
    }

    /// Whether every file has the column, and, unless it is taken `as_text`, with values that read only one way.
    pub fn check_usable(&self, name: &str, as_text: bool) -> Result<()> {
        self.check_copyable(name)?;
        match &self.columns[name] {
            Merged { lacking: Some(file), .. } => {
                Err(Error::invalid(format!("{file}: it has no column `{name}`, which other files have")))
            }
            Merged { ambiguous_in: Some(file), .. } => {
                Err(Error::invalid(format!("{file}: two columns are named `{name}`; rename one")))
            }
            Merged { doubt: Some(doubt), .. } if !as_text => Err(Error::invalid(doubt)),
            _ => Ok(()),
        }
    }

    /// Text with a stray word among a hundred numbers, or with doubtful numbers, is a number column with bad values.
    pub fn is_meant_as_numbers(&self, name: &str) -> bool {
        let merged = &self.columns[name];
        merged.doubt.is_some() || (merged.numbers > 0 && merged.others <= merged.numbers / 100 && !merged.has_codes)
    }
}

impl Merged {
    fn add(
        &mut self,
        field: &Field,
        facts: Option<&TextFacts>,
        decimal_commas: bool,
        index: usize,
        files: &[InputFile],
    ) {
        let (name, file) = (field.name(), &files[index].entry.location);
        self.notes.retain(|key, note| field.metadata().get(key) == Some(note));
        if *field.data_type() == DataType::Interval(IntervalUnit::DayTime) {
            self.clash = Some(format!(
                "{file}: column `{name}` is an interval, whose months would be lost; store it as text or a number"
            ));
        }
        if let Some(facts) = facts {
            let (numbers, others) = facts.tally();
            (self.numbers, self.others) = (self.numbers + numbers, self.others + others);
            self.has_codes |= facts.has_codes();
            if let Some(value) = facts.doubt(decimal_commas) {
                self.doubt.get_or_insert(format!(
                    "{file}: column `{name}` has `{value}`, which is not a plain number or could be read two ways; \
                     save numbers without thousands separators, signs of currency or percent, or name it in --categorical"
                ));
            }
            if facts.has_only_null_words() {
                self.has_null_words = true;
                return;
            }
        } else if is_text(field.data_type()) {
            self.has_codes = true;
        }
        match &mut self.typed {
            _ if field.data_type().is_null() => {}
            None => self.typed = Some((field.data_type().clone(), index)),
            Some((known, first)) => match common_type(known, field.data_type(), self.is_json) {
                Some(common) => *known = common,
                None => {
                    let (other, own) = (&files[*first].entry.location, field.data_type());
                    self.clash
                        .get_or_insert(format!("{file}: column `{name}` holds {own}, but in {other} it holds {known}"));
                }
            },
        }
    }
}

/// Among JSON files, values that no other type fits are kept as JSON text.
fn common_type(a: &DataType, b: &DataType, are_json: bool) -> Option<DataType> {
    use DataType::*;
    let is_whole = |data_type: &DataType| data_type.is_integer() || *data_type == Boolean;
    let is_number = |data_type: &DataType| data_type.is_numeric() || *data_type == Boolean;
    Some(match (plain_type(a), plain_type(b)) {
        _ if a.equals_datatype(b) && members(a) == members(b) => a.clone(),
        (a, b) if a == b => a.clone(),
        (a, b) if is_whole(a) && is_whole(b) => Int64,
        (Decimal128(_, a), Decimal128(_, b)) => Decimal128(38, *a.max(b)),
        (Null, other) | (other, Null) => other.clone(),
        (List(a), List(b)) => List(Arc::new(common_field(a, Some(b), are_json)?)),
        (Struct(a), Struct(b)) => {
            let known = a.iter().map(|own| common_field(own, b.find(own.name()).map(|(_, other)| &**other), are_json));
            let new = b.iter().filter(|own| a.find(own.name()).is_none()).map(|own| common_field(own, None, are_json));
            let members: Fields = known.chain(new).collect::<Option<Vec<_>>>()?.into();
            if are_json && members.len() > MOST_KEYS { Utf8 } else { Struct(members) }
        }
        (a, b) if is_number(a) && is_number(b) => Float64,
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), zone.clone())
        }
        (a, b) if (is_text(a) || is_text(b)) && !a.is_nested() && !b.is_nested() => Utf8,
        _ if are_json => Utf8,
        _ => return None,
    })
}

/// The names of the structs' members within a type. Those of a list's item and a map's entry mean nothing.
fn members(data_type: &DataType) -> Vec<&String> {
    use DataType::*;
    match data_type {
        Struct(fields) => {
            fields.iter().flat_map(|own| members(own.data_type()).into_iter().chain([own.name()])).collect()
        }
        List(item) | LargeList(item) | FixedSizeList(item, _) => members(item.data_type()),
        Map(entry, _) => match entry.data_type() {
            Struct(pair) => pair.iter().flat_map(|part| members(part.data_type())).collect(),
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn common_field(own: &Field, other: Option<&Field>, are_json: bool) -> Option<Field> {
    let data_type = common_type(own.data_type(), other.unwrap_or(own).data_type(), are_json)?;
    Some(own.clone().with_data_type(data_type).with_nullable(true))
}

/// The columns that folder names or a table's log give.
pub fn partition_schema(files: &[InputFile]) -> Schema {
    if let Some(declared) = files.first().and_then(|file| file.declared.as_ref()) {
        let keys = declared.schema.fields().iter().filter(|field| declared.partition_keys.contains(field.name()));
        return Schema::new(keys.cloned().collect::<Vec<_>>());
    }
    let mut columns: Vec<(&String, TextFacts)> = Vec::new();
    for (key, value) in files.iter().flat_map(|file| &file.partitions) {
        let position = columns.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
            columns.push((key, TextFacts::default()));
            columns.len() - 1
        });
        columns[position].1.add(value.as_deref().unwrap_or_default());
    }
    Schema::new(
        columns.into_iter().map(|(key, facts)| Field::new(key, facts.data_type(false), true)).collect::<Vec<_>>(),
    )
}
