//! The forms in which a scan can give a column.
//!
//! Files of one input may hold a column in different types, and text files hold everything as text. A plan needs one
//! type for each column, and which is right depends on what the column is used for.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, StringArray},
    compute::cast,
    datatypes::{DataType, Field},
    util::display::{ArrayFormatter, FormatOptions},
};
use levelset_store::{Result, values};

use super::dictionary;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Form {
    /// As SQL sees it: in the input's type, without a dictionary, and with null for NaN.
    Sql,
    /// In the input's type, and otherwise as it is stored.
    Typed,
    /// As the names of groups, in a dictionary.
    Category,
    /// As CSV output spells it. Text stays as it was written.
    Text,
}

/// One of the input's columns, by its position, in one form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TableColumn {
    pub form: Form,
    pub index: usize,
}

impl Form {
    pub const ALL: [Form; 4] = [Form::Sql, Form::Typed, Form::Category, Form::Text];

    /// The form in which a column of this type keeps its categories apart. Text and fractions may be spelt in ways
    /// that their type would lose, such as `1.50`. The rest is cheaper to filter first and name afterwards.
    pub fn of_categories(data_type: &DataType) -> Self {
        let plain = values::plain_type(data_type);
        let is_exact = plain.is_integer() || plain.is_temporal() || plain.is_nested() || *plain == DataType::Boolean;
        if is_exact { Form::Typed } else { Form::Category }
    }

    /// `field` is the input's.
    pub fn field(self, field: &Field) -> Field {
        let (suffix, data_type) = match self {
            Form::Sql => ("", values::sql_type(field)),
            Form::Typed => (":typed", field.data_type().clone()),
            Form::Category => (":category", category_type()),
            Form::Text => (":text", DataType::Utf8),
        };
        Field::new(format!("{}{suffix}", field.name()), data_type, true)
    }

    /// Turns a column as its file has it into this form. `field` is the input's.
    pub fn convert(self, stored: &ArrayRef, field: &Field, decimal_commas: bool) -> Result<ArrayRef> {
        let data_type = field.data_type();
        match self {
            Form::Sql => values::without_nan(values::conform(stored, &values::sql_type(field), decimal_commas)?),
            Form::Typed => values::conform(stored, data_type, decimal_commas),
            Form::Category => categories(stored.clone(), data_type),
            // The output has one kind of decimal mark.
            Form::Text if decimal_commas && data_type.is_floating() => {
                spelt(&values::conform(stored, data_type, true)?)
            }
            Form::Text if values::is_enum(field) => values::texts(stored),
            Form::Text => spelt(stored),
        }
    }
}

fn category_type() -> DataType {
    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
}

/// The groups that values of a column of `data_type` stand for, as text in a dictionary.
pub(crate) fn categories(array: ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let array = dictionary::of_close_integers(dictionary::of_text(values::without_null_words(array, data_type)?)?)?;
    Ok(cast(&values::categories(&array)?, &category_type())?)
}

fn spelt(array: &ArrayRef) -> Result<ArrayRef> {
    if array.as_string_opt::<i32>().is_some() {
        return Ok(array.clone());
    }
    if *array.data_type() == category_type() {
        return values::texts(array);
    }
    let (formatter, nulls) = (ArrayFormatter::try_new(array, &FormatOptions::default())?, array.logical_nulls());
    let text =
        |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| formatter.value(row).try_to_string());
    Ok(Arc::new((0..array.len()).map(|row| text(row).transpose()).collect::<std::result::Result<StringArray, _>>()?))
}
