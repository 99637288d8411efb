//! One schema for all the files of an input.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    datatypes::{DataType, Field, IntervalUnit, Schema, SchemaRef},
    ipc::convert::try_schema_from_flatbuffer_bytes,
};
use serde::{Deserialize, Serialize};

use crate::{
    Error, InputFile, Result, TextFacts,
    read::Survey,
    values::{is_text, plain_type},
};

/// A schema that can be sent to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Vec<u8>", into = "Vec<u8>")]
pub struct WireSchema(pub SchemaRef);

impl From<WireSchema> for Vec<u8> {
    fn from(schema: WireSchema) -> Self {
        let mut dictionaries = arrow::ipc::writer::DictionaryTracker::new(false);
        let options = arrow::ipc::writer::IpcWriteOptions::default();
        let encoder = arrow::ipc::writer::IpcDataGenerator::default();
        encoder.schema_to_bytes_with_dictionary_tracker(&schema.0, &mut dictionaries, &options).ipc_message
    }
}

impl TryFrom<Vec<u8>> for WireSchema {
    type Error = arrow::error::ArrowError;

    fn try_from(bytes: Vec<u8>) -> std::result::Result<Self, Self::Error> {
        try_schema_from_flatbuffer_bytes(&bytes).map(|schema| Self(Arc::new(schema)))
    }
}

/// The columns of the whole input, and what stands in the way of using one.
pub struct Table {
    pub schema: SchemaRef,
    columns: HashMap<String, Merged>,
}

#[derive(Default)]
struct Merged {
    /// The type so far, and the file that set it.
    typed: Option<(DataType, usize)>,
    clash: Option<String>,
    /// What all files say of the column. It makes text JSON, or 16 bytes a UUID.
    notes: HashMap<String, String>,
    lacking: Option<String>,
    /// The Parquet files that have it in the merged type, and declare that it holds no null.
    required_in: usize,
    doubt: Option<String>,
    has_null_words: bool,
    has_codes: bool,
    numbers: u64,
    others: u64,
}

impl Table {
    pub fn new(files: &[InputFile], surveys: &[Survey]) -> Self {
        let partitions = partition_schema(files);
        let mut order: Vec<&Field> = Vec::new();
        let mut columns: HashMap<String, Merged> = HashMap::new();
        // A file without rows has no say, unless no file has any.
        let has_rows = surveys.iter().any(|survey| survey.rows() > 0);
        let counted = || surveys.iter().enumerate().filter(|(_, survey)| survey.rows() > 0 || !has_rows);
        for (index, survey) in counted() {
            for (position, field) in survey.schema.0.fields().iter().enumerate() {
                let merged = columns.entry(field.name().clone()).or_insert_with(|| {
                    order.push(field);
                    Merged { notes: field.metadata().clone(), ..Merged::default() }
                });
                merged.add(field, survey.text_facts.get(position), survey.decimal_commas(), index, files);
            }
        }
        for field in partitions.fields() {
            columns.entry(field.name().clone()).or_insert_with(|| {
                order.push(field);
                Merged { typed: Some((field.data_type().clone(), 0)), ..Merged::default() }
            });
        }
        for (index, survey) in counted().filter(|(_, survey)| !survey.omits_nulls()) {
            let own = survey
                .schema
                .0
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
            for field in survey.schema.0.fields().iter().filter(|field| !field.is_nullable()) {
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
        // pandas restores its index and nullable types from this. Other writers' notes would hide the new column.
        let first = surveys.first().map(|survey| &survey.schema.0);
        let alike = first.filter(|first| surveys.iter().all(|survey| survey.schema.0.fields() == first.fields()));
        let metadata = alike
            .and_then(|schema| schema.metadata().get_key_value("pandas"))
            .map(|(key, value)| (key.clone(), value.clone()));
        let fields: Vec<Field> = order.into_iter().map(field).collect();
        Self { schema: Arc::new(Schema::new_with_metadata(fields, metadata.into_iter().collect())), columns }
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
            Some((known, first)) => match common_type(known, field.data_type()) {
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

fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let is_whole = |data_type: &DataType| data_type.is_integer() || *data_type == Boolean;
    let is_number = |data_type: &DataType| data_type.is_numeric() || *data_type == Boolean;
    Some(match (plain_type(a), plain_type(b)) {
        _ if a.equals_datatype(b) && (a == b || !matches!(a, Struct(_))) => a.clone(),
        (a, b) if a == b => a.clone(),
        (a, b) if is_whole(a) && is_whole(b) => Int64,
        (Decimal128(_, a), Decimal128(_, b)) => Decimal128(38, *a.max(b)),
        (List(item), List(_)) if item.data_type().is_null() => b.clone(),
        (List(_), List(item)) if item.data_type().is_null() => a.clone(),
        (a, b) if is_number(a) && is_number(b) => Float64,
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), zone.clone())
        }
        (a, b) if (is_text(a) || is_text(b)) && !a.is_nested() && !b.is_nested() => Utf8,
        _ => return None,
    })
}

/// The columns that folder names give.
pub fn partition_schema(files: &[InputFile]) -> Schema {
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
