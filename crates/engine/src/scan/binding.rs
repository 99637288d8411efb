//! Flags such as `--label X`, bound to a column or to SQL over columns.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, BooleanArray},
    compute::prep_null_mask_filter,
    datatypes::{DataType, Schema, SchemaRef},
};
use levelset_model::Column;
use levelset_store::{Error, ExtensionType, PartFormat, Result, Table, values};

use super::{
    form::{self, Form, TableColumn},
    projection::{Computed, Item, Projection},
    slice::Slice,
};
use crate::expr::sql::{self, Expression};

/// What a flag's values are used as.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    Number,
    Category,
    Predicate,
    /// Several numbers for each row.
    Vector,
}

/// Binds flags, and collects what a scan must give for them.
pub(crate) struct Binder<'a> {
    schema: SchemaRef,
    /// Only the driver has it, and checks for all.
    table: Option<&'a Table>,
    pub projection: Projection,
}

/// A flag's values, as one of the scan's columns.
pub(crate) struct Bound {
    pub flag: &'static str,
    /// The column's name as the input has it, or the SQL.
    pub text: String,
    pub data_type: DataType,
    is_column: bool,
    /// Set for a column of UUIDs, or of pandas' periods or intervals, that is used as categories.
    extension_type: Option<ExtensionType>,
    position: usize,
}

impl<'a> Binder<'a> {
    pub fn new(schema: &SchemaRef, table: Option<&'a Table>) -> Self {
        Self { schema: schema.clone(), table, projection: Projection::default() }
    }

    pub fn bind(&mut self, flag: &'static str, text: &str, usage: Use) -> Result<Bound> {
        let (bound, item) = self.resolve(flag, text, usage)?;
        self.projection.items.push(item);
        Ok(bound)
    }

    /// What a flag would be bound to. Its values are not read.
    pub fn inspect(&self, flag: &'static str, text: &str, usage: Use) -> Result<Bound> {
        Ok(self.resolve(flag, text, usage)?.0)
    }

    /// Keeps only the rows that meet this predicate.
    pub fn filter(&mut self, text: &str) -> Result<()> {
        let (_, Item::Computed(filter)) = self.resolve("--where", text, Use::Predicate)? else {
            unreachable!("a predicate is always SQL")
        };
        self.projection.filter = Some(filter);
        Ok(())
    }

    /// Reads every column for output in this format, each at its position in the schema. Call it before any binding.
    pub fn bind_all(&mut self, format: PartFormat) -> Result<()> {
        let form = if format == PartFormat::Csv { Form::Text } else { Form::Typed };
        for (index, field) in self.schema.fields().iter().enumerate() {
            self.table.map_or(Ok(()), |table| table.check_copyable(field.name()))?;
            self.projection.items.push(Item::Column(TableColumn { form, index }));
        }
        Ok(())
    }

    fn resolve(&self, flag: &'static str, text: &str, usage: Use) -> Result<(Bound, Item)> {
        let found = self.find(flag, text, usage).map_err(|error| error.at(format_args!("{flag} `{text:.200}`")));
        found.map_err(|error| self.table.into_iter().fold(error, |error, table| table.with_hint(error)))
    }

    fn find(&self, flag: &'static str, text: &str, usage: Use) -> Result<(Bound, Item)> {
        let (schema, position) = (&self.schema, self.projection.items.len());
        let check = |name: &str, as_text| self.table.map_or(Ok(()), |table| table.check_usable(name, as_text));
        let (bound, item) = match sql::find_column(text, schema) {
            Some(index) if usage != Use::Predicate => {
                let (field, is_category) = (schema.field(index), usage == Use::Category);
                check(field.name(), is_category)?;
                let extension_type = ExtensionType::of(field).filter(|_| is_category);
                let data_type = extension_type.map_or(field.data_type(), |_| &DataType::Utf8).clone();
                let form = if is_category { Form::of_categories(field.data_type()) } else { Form::Typed };
                let bound =
                    Bound { flag, text: field.name().clone(), data_type, is_column: true, extension_type, position };
                (bound, Item::Column(TableColumn { form, index }))
            }
            column => {
                let sql = column.map_or(text.to_owned(), |index| sql::quoted(schema.field(index).name()));
                let expression = Arc::new(Expression::new(&sql, schema)?);
                let input = |name: &str| check(name, false).and_then(|()| Ok(schema.index_of(name)?));
                let inputs =
                    expression.inputs.fields().iter().map(|field| input(field.name())).collect::<Result<_>>()?;
                let data_type = expression.data_type.clone();
                let bound =
                    Bound { flag, text: text.to_owned(), data_type, is_column: false, extension_type: None, position };
                let computed = Computed { expression, inputs, flag, place: bound.describe() };
                (bound, Item::Computed(computed))
            }
        };
        match values::plain_type(&bound.data_type) {
            other if usage == Use::Vector && (other.is_primitive() || *other == DataType::Boolean) => {
                Err(Error::invalid(format!("it holds {other}, not lists; to make one of columns, write [a, b, c]")))
            }
            _ if usage == Use::Vector => Ok((bound, item)),
            nested if nested.is_nested() => Err(Error::invalid(format!(
                "it holds {nested}, not single values; choose one, as in a.field, a[2] or a['label']"
            ))),
            DataType::Boolean | DataType::Null => Ok((bound, item)),
            other if usage == Use::Predicate => {
                Err(Error::invalid(format!("it gives {other}, not true or false; compare it with something")))
            }
            _ => Ok((bound, item)),
        }
    }
}

/// `schema`, with UUIDs and pandas' periods as they are stored, in the columns where a stored model knows them so.
pub(crate) fn as_model_knows<'a>(schema: &SchemaRef, columns: impl IntoIterator<Item = &'a Column>) -> SchemaRef {
    let mut fields = schema.fields().to_vec();
    for column in columns {
        if let Column::Categorical { name, values } = column
            && let Some(index) = sql::find_column(name, schema)
            && ExtensionType::of(&fields[index]).is_some_and(|named| named.are_stored_values(values))
        {
            fields[index] = Arc::new(schema.field(index).clone().with_metadata(Default::default()));
        }
    }
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

impl Bound {
    /// Whether, as a column of `--by`, it is bucketed.
    pub fn holds_numbers(&self, table: &Table) -> bool {
        values::plain_type(&self.data_type).is_numeric() || (self.is_column && table.is_meant_as_numbers(&self.text))
    }

    /// As a part of a larger expression.
    pub fn as_sql(&self) -> String {
        if self.is_column { sql::quoted(&self.text) } else { format!("({})", self.text) }
    }

    pub fn describe(&self) -> String {
        format!("{} `{}` ({})", if self.is_column { "column" } else { "expression" }, self.text, self.flag)
    }

    pub fn evaluate(&self, slice: &Slice) -> Result<ArrayRef> {
        let column = &slice.columns[self.position];
        self.extension_type.map_or_else(|| Ok(column.clone()), |named| named.names(column))
    }

    /// As text in a dictionary.
    pub fn categories(&self, slice: &Slice) -> Result<ArrayRef> {
        form::categories(self.evaluate(slice)?, &self.data_type).map_err(|error| error.at(self.describe()))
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
