//! Lists of numbers in SQL: their elements, and sums over them.

use levelset_model::lanes::Affine;
use sqlparser::ast::Expr;

use crate::{
    Dialect, ExportError, Result,
    expression::{self, Translator},
    query::Query,
    ranges::chain,
};

/// A flag's list. The fields are SQL.
pub(crate) struct List {
    pub is_null: String,
    /// Doubles, which are all null if the list has another length.
    pub elements: Vec<String>,
}

impl List {
    /// `text` is a column of lists, or a list of expressions.
    pub fn read(flag: &str, text: &str, length: usize, query: &mut Query) -> Result<Self> {
        Self::of(text, length, query).map_err(|error| error.at(flag, text))
    }

    fn of(text: &str, length: usize, query: &mut Query) -> Result<Self> {
        let (dialect, as_it_is) = (query.dialect, |_, column: &str| column.to_owned());
        let list = match expression::parse(text, &query.options.columns)? {
            None => query.read(&[text], as_it_is)?,
            Some(Expr::Identifier(name)) => query.read(&[&name.value], as_it_is)?,
            Some(Expr::CompoundIdentifier(parts)) => {
                query.read(&Vec::from_iter(parts.iter().map(|part| &*part.value)), as_it_is)?
            }
            Some(Expr::Array(array)) if array.elem.len() == length => {
                let elements = Translator { query }.all(&array.elem)?;
                let elements = Vec::from_iter(elements.iter().map(|own| dialect.to_number(own)));
                return Ok(Self {
                    is_null: chain(elements.iter().map(|own| format!("{own} IS NULL")).collect(), " AND "),
                    elements,
                });
            }
            Some(_) => {
                return Err(ExportError("only a column of lists, or a list such as [a, b], can be exported".into()));
            }
        };
        let size = match dialect {
            Dialect::DuckDb => "len",
            Dialect::Postgres => "cardinality",
            Dialect::BigQuery => "ARRAY_LENGTH",
            Dialect::Snowflake => "ARRAY_SIZE",
            Dialect::Spark => "size",
        };
        let element = |at: usize| {
            let own = match dialect {
                Dialect::DuckDb | Dialect::Postgres => format!("{list}[{}]", at + 1),
                Dialect::BigQuery => format!("{list}[SAFE_OFFSET({at})]"),
                Dialect::Snowflake => format!("GET({list}, {at})"),
                Dialect::Spark => format!("{list}[{at}]"),
            };
            format!("CASE WHEN {size}({list}) = {length} THEN {} END", dialect.to_number(&own))
        };
        Ok(Self { is_null: format!("{list} IS NULL"), elements: (0..length).map(element).collect() })
    }
}

/// Defines a working column for each of these, named by `prefix` and its position, and begins the next step.
pub(crate) fn define_all(prefix: &str, values: impl IntoIterator<Item = String>, query: &mut Query) -> Vec<String> {
    let names = values.into_iter().zip(0..).map(|(sql, at)| query.define(format!("_ls_{prefix}_{at}"), sql)).collect();
    query.next_step();
    names
}

/// A weighted sum, plus an offset.
pub(crate) fn linear(
    weights: impl IntoIterator<Item = f64>,
    offset: f64,
    inputs: &[String],
    dialect: Dialect,
) -> String {
    let terms = weights.into_iter().zip(inputs).map(|(weight, input)| format!("{} * {input}", dialect.double(weight)));
    chain(std::iter::once(dialect.double(offset)).chain(terms).collect(), " + ")
}

/// Each output of a map.
pub(crate) fn affine(map: &Affine, inputs: &[String], dialect: Dialect) -> Vec<String> {
    map.rows().map(|(weights, offset)| linear(weights.iter().copied(), offset, inputs, dialect)).collect()
}
