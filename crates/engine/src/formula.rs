//! The SQL of a user's own property, made ready to evaluate.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Float64Array},
    datatypes::{DataType, Field, Schema},
};
use levelset_model::{PropertyName, property::Formula};
use levelset_store::{Error, Result, values};

use crate::sql::Expression;

const PREDICTION: &str = "prediction";
const LABEL: &str = "label";

/// A built-in property needs nothing.
pub(crate) fn bind(property: &PropertyName) -> Result<()> {
    let located = |flag: &str, sql: &str| compile(sql).map_err(|error| error.at(format_args!("{flag} `{sql:.200}`")));
    property.custom().map_or(Ok(()), |custom| custom.bind(located))
}

fn compile(sql: &str) -> Result<Formula> {
    let schema = Schema::new([PREDICTION, LABEL].map(|name| Field::new(name, DataType::Float64, true)).to_vec());
    let expression = Expression::new(sql, &schema)?;
    if !expression.data_type.is_numeric() {
        return Err(Error::invalid(format!("it gives {}, not a number", expression.data_type)));
    }
    Ok(Box::new(move |predictions, labels| {
        let column = |field: &Arc<Field>| -> ArrayRef {
            Arc::new(Float64Array::from(if field.name() == LABEL { labels } else { predictions }.to_vec()))
        };
        let evaluated = expression.evaluate(expression.inputs.fields().iter().map(column).collect(), labels.len());
        let numbers = evaluated.and_then(|array| values::numbers(&array, false));
        numbers.map_or_else(|_| vec![f64::NAN; labels.len()], |numbers| numbers.values)
    }))
}
