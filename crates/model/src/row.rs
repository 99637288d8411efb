//! Predicting for one row at a time, as a service does.

use std::sync::Arc;

use arrow::{array::Float64Array, util::display::array_value_to_string};

use crate::{
    AnyModel, Code, Coder, Column, Inputs, ModelError, NULL_CODE, Predictor, RoundTables,
    classes::{ClassModel, ClassPredictor, ClassSource},
    conformal::{Answers, ClassRule, ConformalInputs, ConformalPredictor, SUM_SLACK, Score},
    embedding::{Derived, Embedding},
    limits::{LARGEST, is_probability},
};

/// One value of a row. Numbers, text, truth values and options of them convert with `into`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    /// NaN is null.
    Number(f64),
    /// A category. Dates are spelt `2025-03-01`, and times `2025-03-01T09:30:00`.
    Text(&'a str),
    /// An embedding, or all classes' probabilities in the model's order.
    Numbers(&'a [f64]),
}

impl<'a> From<&'a [f64]> for Value<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self::Numbers(values)
    }
}

impl From<bool> for Value<'_> {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for Value<'_> {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<f64> for Value<'_> {
    fn from(value: f64) -> Self {
        Self::Number(value)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(value: &'a str) -> Self {
        Self::Text(value)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// The value of one of the columns that `apply` adds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Output {
    Null,
    Number(f64),
    Bool(bool),
    Text(String),
    /// A prediction set.
    Classes(Vec<String>),
    /// Each class's probability, in the order of [`RowPredictor::classes`].
    Numbers(Vec<f64>),
}

/// What a model says of one row: the name and the value of each column that `apply` would add.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction(pub Vec<(&'static str, Output)>);

impl Prediction {
    /// An output such as `calibrated` or `lower`. None if it is null, or if the model has no such number.
    pub fn number(&self, name: &str) -> Option<f64> {
        match self.0.iter().find(|(own, _)| *own == name)? {
            (_, Output::Number(number)) => Some(*number),
            _ => None,
        }
    }
}

/// Why a row has no prediction.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum RowError {
    #[error("the row has no value for `{0}`")]
    Missing(String),
    #[error("`{0}` is not {1}")]
    Invalid(String, &'static str),
    #[error("a model of --class-score cumulative draws a number from a row's place or id, so it needs `apply`")]
    Randomised,
}

/// Gives one row exactly what `apply` would, in microseconds. Threads may share it.
///
/// ```
/// use levelset_model::RowPredictor;
///
/// fn calibrate(json: &[u8]) -> Result<Option<f64>, Box<dyn std::error::Error>> {
///     let predictor = RowPredictor::from_json(json)?;
///     let row = [("p_late", 0.2.into()), ("carrier", "UA".into()), ("hour", 17.into())];
///     Ok(predictor.predict_one(&row)?.number("calibrated"))
/// }
/// ```
pub struct RowPredictor {
    inputs: Vec<String>,
    /// The positions among the inputs of the logged values, and of the columns that make groups.
    logged: Vec<usize>,
    features: Vec<(usize, Coder, Option<Derived>)>,
    embedding: Option<(usize, Arc<Embedding>)>,
    are_probabilities: bool,
    outputs: Vec<&'static str>,
    rule: Rule,
}

enum Rule {
    Fitted(Predictor, Vec<RoundTables>),
    Conformal { predictor: ConformalPredictor, score: Score, attributes: Vec<String> },
    Classes { predictor: ClassPredictor, names: Vec<String>, is_vector: bool },
}

impl RowPredictor {
    /// Reads a model of `fit` or of `conformal`. Those of the other commands need `apply`.
    pub fn from_json(bytes: &[u8]) -> Result<Self, ModelError> {
        AnyModel::from_json_or_classes(bytes, |model| Self::new(&model), |model| Self::of_classes(&model))?
    }

    /// Its one output is `calibrated`, whether the classes have a column each or share a list.
    fn of_classes(model: &ClassModel) -> Result<Self, ModelError> {
        let (names, is_vector) =
            (model.classes.names.clone(), matches!(model.classes.probabilities, ClassSource::Vector(_)));
        let rule = Rule::Classes { predictor: ClassPredictor::new(model)?, names, is_vector };
        let logged = model.classes.inputs().iter().collect();
        Ok(Self { outputs: vec!["calibrated"], ..Self::reading(logged, &model.columns, model.embedding.clone(), rule) })
    }

    /// Makes ready a model that has been read.
    pub fn new(model: &AnyModel) -> Result<Self, ModelError> {
        let (logged, are_probabilities, rule): (Vec<&String>, _, _) = match model {
            AnyModel::Fitted(model) => {
                let (predictor, rounds) = Predictor::for_model(model)?;
                let logged = std::iter::once(&model.roles.prediction).chain(&model.roles.risk_prediction).collect();
                (logged, model.property.is_probability(), Rule::Fitted(predictor, rounds))
            }
            AnyModel::Conformal(model) => {
                let logged = match &model.score {
                    Score::Distance { prediction, .. } => vec![prediction],
                    Score::Classes { classes, .. } => classes.iter().map(|class| &class.probability).collect(),
                    Score::Given { score } => Vec::from_iter(model.tests_outliers().then_some(score)),
                };
                let attributes = model.columns.iter().map(|column| column.name().to_owned()).collect();
                let (predictor, score) = (ConformalPredictor::new(model)?, model.score.clone());
                (logged, !score.classes().is_empty(), Rule::Conformal { predictor, score, attributes })
            }
        };
        let embedding = if let AnyModel::Fitted(model) = model { model.embedding.clone() } else { None };
        Ok(Self {
            are_probabilities,
            outputs: model.outputs(),
            ..Self::reading(logged, model.columns(), embedding, rule)
        })
    }

    fn reading(logged: Vec<&String>, columns: &[Column], embedding: Option<Arc<Embedding>>, rule: Rule) -> Self {
        let mut inputs: Vec<String> = Vec::new();
        let mut position = |text: &str| {
            inputs.iter().position(|known| known == text).unwrap_or_else(|| {
                inputs.push(text.to_owned());
                inputs.len() - 1
            })
        };
        let logged = logged.into_iter().map(|text| position(text)).collect();
        let feature = |column: &Column| {
            let derived = embedding.as_ref().and_then(|own| Some((&own.source, own.derived(column.name())?)));
            match (column, derived) {
                (Column::Group { sql, .. }, _) => (position(sql), Coder::new(column), None),
                (_, Some((source, derived))) => (position(source), Coder::new(column), Some(derived)),
                _ => (position(column.name()), Coder::new(column), None),
            }
        };
        let features = columns.iter().map(feature).collect();
        let embedding = embedding.map(|own| (position(&own.source), own));
        Self { inputs, logged, features, embedding, are_probabilities: true, outputs: Vec::new(), rule }
    }

    /// The classes of a model of class probabilities. Other models have none.
    pub fn classes(&self) -> &[String] {
        if let Rule::Classes { names, .. } = &self.rule { names } else { &[] }
    }

    /// The names that a row must have. This crate runs no SQL, so where the fit had an expression, such as a group's
    /// `hour < 6`, that text is the name, and the row brings its value.
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    /// Whether the model draws a number for each row, so that [`Self::predict_one`] always fails.
    pub fn is_randomised(&self) -> bool {
        matches!(self.rule, Rule::Conformal { score: Score::Classes { rule: ClassRule::Cumulative { .. }, .. }, .. })
    }

    /// The row may have other values too, in any order.
    pub fn predict_one(&self, row: &[(&str, Value)]) -> Result<Prediction, RowError> {
        if self.is_randomised() {
            return Err(RowError::Randomised);
        }
        let value = |name: &String| {
            let found = row.iter().find(|(own, _)| own == name);
            found.map(|(_, value)| *value).ok_or_else(|| RowError::Missing(name.clone()))
        };
        let values = self.inputs.iter().map(value).collect::<Result<Vec<_>, _>>()?;
        let (logged, components) = (self.logged_values(&values)?, self.components(&values)?);
        let embedding = self.embedding.as_ref().filter(|_| components.first().is_some_and(|first| !first.is_nan()));
        let cells: Vec<usize> = embedding.iter().flat_map(|(_, own)| own.cells_of(&components)).collect();
        let code = |(at, coder, derived): &(usize, Coder, Option<Derived>)| {
            let value = match *derived {
                None => values[*at],
                Some(Derived::Component(index)) => Value::Number(components[index]),
                Some(Derived::Cell(resolution)) => cells.get(resolution).map(|&cell| cell as i64).into(),
            };
            Ok(vec![self.code(*at, coder, value)?])
        };
        let codes: Vec<_> = self.features.iter().map(code).collect::<Result<_, _>>()?;
        let outputs = match &self.rule {
            Rule::Fitted(predictor, rounds) => {
                let (predictions, risks) = logged.split_at(1);
                let inputs = Inputs { predictions, risks: (!risks.is_empty()).then_some(risks), features: &[] };
                let predicted = predictor.predict_coded(rounds, codes, inputs);
                let output =
                    |values: Vec<f64>| if values[0].is_nan() { Output::Null } else { Output::Number(values[0]) };
                std::iter::once(predicted.values).chain(predicted.risks).map(output).collect()
            }
            Rule::Conformal { predictor, score, attributes } => answer(predictor, score, attributes, &logged, codes)?,
            Rule::Classes { .. } if !has_sound_sum(&logged)? => Vec::new(),
            Rule::Classes { predictor, .. } => {
                let [mut columns, components] =
                    [logged, components].map(|values| Vec::from_iter(values.into_iter().map(|value| vec![value])));
                predictor.predict(&mut columns, &codes, &components);
                vec![Output::Numbers(columns.concat())]
            }
        };
        let outputs = outputs.into_iter().chain(std::iter::repeat(Output::Null));
        Ok(Prediction(self.outputs.iter().copied().zip(outputs).collect()))
    }

    fn invalid(&self, input: usize, wanted: &'static str) -> RowError {
        RowError::Invalid(self.inputs[input].clone(), wanted)
    }

    fn logged_values(&self, values: &[Value]) -> Result<Vec<f64>, RowError> {
        let Rule::Classes { names, is_vector: true, .. } = &self.rule else {
            return self.logged.iter().map(|&at| self.logged_value(at, values[at])).collect();
        };
        match (self.logged[0], values[self.logged[0]]) {
            (_, Value::Null) => Ok(vec![f64::NAN]),
            (at, Value::Numbers(all)) if all.len() == names.len() => {
                all.iter().map(|&one| self.logged_value(at, Value::Number(one))).collect()
            }
            (at, _) => Err(self.invalid(at, "a list with a number for each class")),
        }
    }

    /// Of the row's embedding. NaN stands for null.
    fn components(&self, values: &[Value]) -> Result<Vec<f64>, RowError> {
        let Some((at, embedding)) = &self.embedding else { return Ok(Vec::new()) };
        match values[*at] {
            Value::Null => Ok(vec![f64::NAN; embedding.width()]),
            Value::Numbers(all) if all.len() == embedding.length() && all.iter().all(|one| one.abs() <= LARGEST) => {
                let mut components = vec![Vec::new(); embedding.width()];
                embedding.project(all, &mut components);
                Ok(components.concat())
            }
            _ => Err(self.invalid(*at, "a list of finite numbers as long as the fit's")),
        }
    }

    /// NaN stands for null.
    fn number(&self, input: usize, value: Value) -> Result<f64, RowError> {
        match value {
            Value::Null => Ok(f64::NAN),
            Value::Bool(truth) => Ok(f64::from(truth)),
            Value::Integer(whole) => Ok(whole as f64),
            Value::Number(number) => Ok(number),
            Value::Text(_) | Value::Numbers(_) => Err(self.invalid(input, "a number")),
        }
    }

    fn logged_value(&self, input: usize, value: Value) -> Result<f64, RowError> {
        match (self.number(input, value)?, self.are_probabilities) {
            (null, _) if null.is_nan() => Ok(null),
            (number, true) if is_probability(number) => Ok(number.clamp(0.0, 1.0)),
            (number, false) if number.abs() <= LARGEST => Ok(number),
            (_, true) => Err(self.invalid(input, "a probability")),
            (_, false) => Err(self.invalid(input, "a finite number")),
        }
    }

    fn code(&self, input: usize, coder: &Coder, value: Value) -> Result<Code, RowError> {
        Ok(match (coder, value) {
            (_, Value::Null) => NULL_CODE,
            (_, Value::Number(number)) if number.is_nan() => NULL_CODE,
            (Coder::Group, Value::Bool(is_member)) => Code::from(is_member),
            (Coder::Group, _) => return Err(self.invalid(input, "true or false")),
            (Coder::Numeric(edges), _) => {
                let number = self.number(input, value)?;
                edges.partition_point(|&edge| edge <= number) as Code + 1
            }
            (Coder::Categorical(_), Value::Numbers(_)) => return Err(self.invalid(input, "a single value")),
            (Coder::Categorical(categories), Value::Text(text)) => categories.code_of(text),
            (Coder::Categorical(categories), Value::Bool(truth)) => categories.code_of(&truth.to_string()),
            (Coder::Categorical(categories), Value::Integer(whole)) => categories.code_of(&whole.to_string()),
            (Coder::Categorical(categories), Value::Number(number)) => {
                // Spelt as a column of doubles is.
                let text = array_value_to_string(&Float64Array::from(vec![number]), 0).expect("a double prints");
                categories.code_of(text.strip_suffix(".0").unwrap_or(&text))
            }
        })
    }
}

/// False if a probability is null.
fn has_sound_sum(probabilities: &[f64]) -> Result<bool, RowError> {
    match probabilities.iter().sum::<f64>() {
        sum if (sum - 1.0).abs() > SUM_SLACK => {
            Err(RowError::Invalid("the sum of the classes' probabilities".to_owned(), "1"))
        }
        sum => Ok(!sum.is_nan()),
    }
}

/// The outputs that are left off the end are null.
fn answer(
    predictor: &ConformalPredictor,
    score: &Score,
    attributes: &[String],
    logged: &[f64],
    codes: Vec<Vec<Code>>,
) -> Result<Vec<Output>, RowError> {
    if logged.iter().any(|value| value.is_nan()) || (!score.classes().is_empty() && !has_sound_sum(logged)?) {
        return Ok(Vec::new());
    }
    let values: Vec<Vec<f64>> = logged.iter().map(|&value| vec![value]).collect();
    let output =
        predictor.predict_coded(codes, ConformalInputs { rows: 1, values: &values, draws: &[], features: &[] });
    let mut outputs = match output.answers {
        Answers::Intervals { lower, upper } => vec![Output::Number(lower[0]), Output::Number(upper[0])],
        Answers::Sets(members) => {
            let set = score.classes().iter().zip(members).filter(|(_, is_member)| is_member[0]);
            vec![Output::Classes(set.map(|(class, _)| class.name.clone()).collect())]
        }
        Answers::Thresholds(thresholds) => vec![Output::Number(thresholds[0])],
        Answers::Tests { p_values, outliers } => vec![Output::Number(p_values[0]), Output::Bool(outliers[0])],
    };
    let selected = output.selected.iter().flat_map(|selected| selected[0].columns());
    let names: Vec<&str> = selected.map(|column| attributes[column].as_str()).collect();
    outputs.extend((!names.is_empty()).then(|| Output::Text(names.join(","))));
    Ok(outputs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_of_another_command_is_refused_by_its_kind() {
        let error = RowPredictor::from_json(br#"{"format_version": 1, "kind": "matching"}"#).err().unwrap();
        assert!(error.to_string().ends_with(r#"its kind is "matching", and not one of `fit` or `conformal`"#));
    }
}
