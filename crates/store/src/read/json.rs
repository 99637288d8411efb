use std::{collections::HashMap, io::BufRead, sync::Arc};

use arrow::{
    datatypes::{DataType, Field, FieldRef, Schema},
    error::ArrowError,
    json::{ReaderBuilder, reader::infer_json_schema_from_iterator},
};
use serde_json::Value;

use super::{BATCH_ROWS, Format, Survey, Visit, Wanted, open_text};
use crate::{Entry, Error, Result, TextFacts, WireSchema};

/// Stands for any whole number that only text can hold.
const TOO_LONG: &str = "9223372036854775808";

pub fn survey(entry: &Entry) -> Result<Survey> {
    let mut rows = 0;
    let mut facts: HashMap<String, TextFacts> = HashMap::new();
    let mut failure = None;
    let parse = |(index, line): (usize, std::io::Result<String>)| -> Result<Option<Value>> {
        let line = line?;
        let why = match serde_json::from_str(&line) {
            _ if line.trim().is_empty() => return Ok(None),
            Ok(object @ Value::Object(_)) => return Ok(Some(object)),
            Ok(_) => "it is not an object".to_owned(),
            Err(_) if line.contains("NaN") || line.contains("Infinity") => {
                "JSON has no NaN or Infinity; write null".to_owned()
            }
            Err(error) => format!("it is not valid JSON at character {}", error.column()),
        };
        Err(Error::invalid(format!("line {}: {why}. JSON Lines has one whole object on each line", index + 1)))
    };
    let lines = open_text(entry)?.lines().enumerate().map(parse);
    let objects = lines.map_while(|parsed| parsed.map_err(|error| failure = Some(error)).ok()).flatten();
    // Some writers quote their numbers, or put "N/A" among them.
    let note = |object: &Value| {
        rows += 1;
        for (key, value) in object.as_object().into_iter().flatten() {
            let number =
                || value.as_number().map(|number| if number.is_u64() && !number.is_i64() { TOO_LONG } else { "0" });
            if let Some(text) = value.as_str().or_else(number) {
                facts.entry(key.clone()).or_default().add(text);
            }
        }
    };
    let schema = infer_json_schema_from_iterator(objects.inspect(note).map(Ok::<_, ArrowError>));
    let schema = failure.map_or(Ok(()), Err).and(Ok(schema?))?;
    let text_facts: Vec<TextFacts> =
        schema.fields().iter().map(|field| facts.remove(field.name()).unwrap_or_default()).collect();
    let lossless = |(field, facts): (&FieldRef, &TextFacts)| match field.data_type() {
        DataType::Float64 if facts.has_codes() => Field::clone(field).with_data_type(DataType::Utf8),
        _ => Field::clone(field),
    };
    let schema =
        WireSchema(Arc::new(Schema::new(schema.fields().iter().zip(&text_facts).map(lossless).collect::<Vec<_>>())));
    Ok(Survey { format: Format::JsonLines(schema.clone()), schema, text_facts, group_rows: vec![rows] })
}

pub fn read(entry: &Entry, schema: &Schema, wanted: &[Wanted], visit: Visit) -> Result<()> {
    let is_wanted =
        |&index: &usize| index == 0 || wanted.iter().any(|wanted| wanted.name == *schema.field(index).name());
    let projected = schema.project(&(0..schema.fields().len()).filter(is_wanted).collect::<Vec<_>>())?;
    let builder = ReaderBuilder::new(Arc::new(projected)).with_batch_size(BATCH_ROWS).with_coerce_primitive(true);
    builder.build(open_text(entry)?)?.try_for_each(|batch| visit(batch?))
}
