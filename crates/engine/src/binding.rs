//! Flags such as `--label X`, bound to a column or to SQL over columns.

use std::{collections::BTreeSet, sync::Arc};

use arrow::{
    array::{ArrayRef, AsArray, BooleanArray},
    compute::prep_null_mask_filter,
    datatypes::{DataType, Schema, SchemaRef},
};
use levelset_methods::Feature;
use levelset_model::Column;
use levelset_store::{Error, PandasType, Result, Table, read::Wanted, values};

use crate::{
    scan::Slice,
    sql::{self, Expression},
};

/// What a flag's values are used as.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    Number,
    Category,
    Predicate,
}

/// Binds flags, and collects the columns that they read.
pub(crate) struct Binder<'a> {
    schema: SchemaRef,
    /// Only the driver has it, and checks for all.
    table: Option<&'a Table>,
    pub wanted: Vec<Wanted>,
    /// The positions among them that some flag reads.
    pub used: BTreeSet<usize>,
}

pub(crate) struct Bound {
    pub flag: &'static str,
    /// The column's name as the input has it, or the SQL.
    pub text: String,
    pub data_type: DataType,
    /// Set for a column of pandas' periods or intervals that is used as categories.
    pandas_type: Option<PandasType>,
    source: Source,
}

/// Positions among the wanted columns.
enum Source {
    Column(usize),
    Sql(Expression, Vec<usize>),
}

impl<'a> Binder<'a> {
    pub fn new(schema: &SchemaRef, table: Option<&'a Table>) -> Self {
        Self { schema: schema.clone(), table, wanted: Vec::new(), used: BTreeSet::new() }
    }

    pub fn bind(&mut self, flag: &'static str, text: &str, usage: Use) -> Result<Bound> {
        let bound = self.try_bind(flag, text, usage).map_err(|error| error.at(format_args!("{flag} `{text:.200}`")));
        bound.map_err(|error| self.table.into_iter().fold(error, |error, table| table.with_hint(error)))
    }

    fn try_bind(&mut self, flag: &'static str, text: &str, usage: Use) -> Result<Bound> {
        let schema = self.schema.clone();
        let bound = match sql::find_column(text, &schema).map(|index| schema.field(index)) {
            Some(field) if usage != Use::Predicate => {
                let source = Source::Column(self.want(field.name(), usage == Use::Category)?);
                let pandas_type = PandasType::of(field).filter(|_| usage == Use::Category);
                let data_type = pandas_type.map_or(field.data_type(), |_| &DataType::Utf8).clone();
                Bound { flag, text: field.name().clone(), data_type, pandas_type, source }
            }
            field => {
                let expression =
                    Expression::new(&field.map_or(text.to_owned(), |field| sql::quoted(field.name())), &schema)?;
                let inputs = expression
                    .inputs
                    .fields()
                    .iter()
                    .map(|field| self.want(field.name(), false))
                    .collect::<Result<_>>()?;
                Bound {
                    flag,
                    text: text.to_owned(),
                    data_type: expression.data_type.clone(),
                    pandas_type: None,
                    source: Source::Sql(expression, inputs),
                }
            }
        };
        match values::plain_type(&bound.data_type) {
            nested if nested.is_nested() => Err(Error::invalid(format!("it holds {nested}, not single values"))),
            DataType::Boolean | DataType::Null => Ok(bound),
            other if usage == Use::Predicate => {
                Err(Error::invalid(format!("it gives {other}, not true or false; compare it with something")))
            }
            _ => Ok(bound),
        }
    }

    fn want(&mut self, name: &str, as_category: bool) -> Result<usize> {
        self.table.map_or(Ok(()), |table| table.check_usable(name, as_category))?;
        let position = self.position(name);
        self.used.insert(position);
        self.wanted[position].keep_dictionary &= as_category;
        Ok(position)
    }

    /// Reads every column as it is, at its position in the schema. Call it before any binding.
    /// Text in `features` may stay in its dictionary.
    pub fn want_all(&mut self, features: &[Feature]) -> Result<()> {
        for field in self.schema.fields() {
            self.table.map_or(Ok(()), |table| table.check_copyable(field.name()))?;
            let keep_dictionary =
                *field.data_type() == DataType::Utf8 && features.iter().any(|feature| feature.name == *field.name());
            self.wanted.push(Wanted { name: field.name().clone(), keep_dictionary });
        }
        Ok(())
    }

    fn position(&mut self, name: &str) -> usize {
        self.wanted.iter().position(|wanted| wanted.name == name).unwrap_or_else(|| {
            self.wanted.push(Wanted { name: name.to_owned(), keep_dictionary: true });
            self.wanted.len() - 1
        })
    }
}

/// `schema`, with pandas' periods as plain numbers in the columns where a stored model knows them so.
pub(crate) fn as_model_knows<'a>(schema: &SchemaRef, columns: impl IntoIterator<Item = &'a Column>) -> SchemaRef {
    let mut fields = schema.fields().to_vec();
    for column in columns {
        if let Column::Categorical { name, values } = column
            && let Some(index) = sql::find_column(name, schema)
            && PandasType::of(&fields[index]).is_some_and(|named| named.are_stored_numbers(values))
        {
            fields[index] = Arc::new(schema.field(index).clone().with_metadata(Default::default()));
        }
    }
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

impl Bound {
    pub fn is_column(&self) -> bool {
        matches!(self.source, Source::Column(_))
    }

    /// Whether, as a column of `--by`, it is bucketed.
    pub fn holds_numbers(&self, table: &Table) -> bool {
        values::plain_type(&self.data_type).is_numeric() || (self.is_column() && table.is_meant_as_numbers(&self.text))
    }

    /// As a part of a larger expression.
    pub fn as_sql(&self) -> String {
        if self.is_column() { sql::quoted(&self.text) } else { format!("({})", self.text) }
    }

    pub fn describe(&self) -> String {
        format!("{} `{}` ({})", if self.is_column() { "column" } else { "expression" }, self.text, self.flag)
    }

    pub fn evaluate(&self, slice: &Slice) -> Result<ArrayRef> {
        match &self.source {
            Source::Column(position) => match (self.pandas_type, &slice.columns[*position]) {
                (Some(named), column) if !column.data_type().is_null() => named.names(column),
                (_, column) => Ok(column.clone()),
            },
            Source::Sql(expression, inputs) => {
                let typed = inputs.iter().zip(expression.inputs.fields());
                let typed = typed.map(|(&position, field)| {
                    values::conform(&slice.columns[position], field.data_type(), slice.decimal_commas)
                        .and_then(values::without_nan)
                });
                typed
                    .collect::<Result<_>>()
                    .and_then(|typed| expression.evaluate(typed, slice.len()))
                    .map_err(|error| error.at(self.describe()))
            }
        }
    }

    pub fn categories(&self, slice: &Slice) -> Result<ArrayRef> {
        let array = values::without_null_words(self.evaluate(slice)?, &self.data_type)?;
        values::categories(&array).map_err(|error| error.at(self.describe()))
    }

    /// Null is false.
    pub fn test(&self, slice: &Slice) -> Result<BooleanArray> {
        let truths = arrow::compute::cast(&self.evaluate(slice)?, &DataType::Boolean)?;
        Ok(if truths.null_count() > 0 {
            prep_null_mask_filter(truths.as_boolean())
        } else {
            truths.as_boolean().clone()
        })
    }
}
