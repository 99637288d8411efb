//! The SQL of a user's own property, made ready to evaluate.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Float64Array},
    datatypes::{DataType, Field, Schema},
};
use levelset_model::{
    PropertyName,
    property::{Failure, Formula},
};
use levelset_store::{Error, Result, values};

use super::sql::Expression;

const PREDICTION: &str = "prediction";
const LABEL: &str = "label";

/// A built-in property needs nothing.
pub(crate) fn bind(property: &PropertyName) -> Result<()> {
    let Some(custom) = property.custom() else { return Ok(()) };
    custom.bind(|flag, sql| {
        let place = format!("{flag} `{sql:.200}`");
        compile(sql, place.clone(), custom.failure().clone()).map_err(|error| error.at(place))
    })
}

/// Fails with the error of the property's SQL, if it has met one. Call it after summing rows, since sums cannot tell.
pub(crate) fn check(property: &PropertyName) -> Result<()> {
    let failure = property.custom().and_then(|custom| custom.failure().message());
    failure.map_or(Ok(()), |message| Err(Error::invalid(message)))
}

fn compile(sql: &str, place: String, failure: Failure) -> Result<Formula> {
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
        match evaluated.and_then(|array| values::numbers(&array, false)) {
            Ok(numbers) => numbers.values,
            Err(error) => {
                failure.record(error.at(&place).message);
                vec![f64::NAN; labels.len()]
            }
        }
    }))
}
