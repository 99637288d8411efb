//! Predicting for one row at a time, as a service does.

use arrow::{array::Float64Array, util::display::array_value_to_string};

use crate::{
    AnyModel, Code, Coder, Column, Inputs, ModelError, NULL_CODE, Predictor, RoundTables,
    conformal::{Answers, ClassRule, ConformalInputs, ConformalPredictor, SUM_SLACK, Score},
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
    features: Vec<(usize, Coder)>,
    are_probabilities: bool,
    outputs: Vec<&'static str>,
    rule: Rule,
}

enum Rule {
    Fitted(Predictor, Vec<RoundTables>),
    Conformal { predictor: ConformalPredictor, score: Score, attributes: Vec<String> },
}

impl RowPredictor {
    /// Reads a model of `fit` or of `conformal`.
    pub fn from_json(bytes: &[u8]) -> Result<Self, ModelError> {
        Self::new(&AnyModel::from_json(bytes)?)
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
        let mut inputs: Vec<String> = Vec::new();
        let mut position = |text: &str| {
            inputs.iter().position(|known| known == text).unwrap_or_else(|| {
                inputs.push(text.to_owned());
                inputs.len() - 1
            })
        };
        let logged = logged.into_iter().map(|text| position(text)).collect();
        let feature = |column: &Column| match column {
            Column::Group { sql, .. } => (position(sql), Coder::new(column)),
            _ => (position(column.name()), Coder::new(column)),
        };
        let features = model.columns().iter().map(feature).collect();
        Ok(Self { inputs, logged, features, are_probabilities, outputs: model.outputs(), rule })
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
        let logged = self.logged.iter().map(|&at| self.logged_value(at, values[at])).collect::<Result<Vec<_>, _>>()?;
        let code = |(at, coder): &(usize, Coder)| Ok(vec![self.code(*at, coder, values[*at])?]);
        let codes = self.features.iter().map(code).collect::<Result<_, _>>()?;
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
        };
        let outputs = outputs.into_iter().chain(std::iter::repeat(Output::Null));
        Ok(Prediction(self.outputs.iter().copied().zip(outputs).collect()))
    }

    fn invalid(&self, input: usize, wanted: &'static str) -> RowError {
        RowError::Invalid(self.inputs[input].clone(), wanted)
    }

    /// NaN stands for null.
    fn number(&self, input: usize, value: Value) -> Result<f64, RowError> {
        match value {
            Value::Null => Ok(f64::NAN),
            Value::Bool(truth) => Ok(f64::from(truth)),
            Value::Integer(whole) => Ok(whole as f64),
            Value::Number(number) => Ok(number),
            Value::Text(_) => Err(self.invalid(input, "a number")),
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

/// The outputs that are left off the end are null.
fn answer(
    predictor: &ConformalPredictor,
    score: &Score,
    attributes: &[String],
    logged: &[f64],
    codes: Vec<Vec<Code>>,
) -> Result<Vec<Output>, RowError> {
    match score {
        _ if logged.iter().any(|value| value.is_nan()) => return Ok(Vec::new()),
        Score::Classes { .. } if (logged.iter().sum::<f64>() - 1.0).abs() > SUM_SLACK => {
            return Err(RowError::Invalid("the sum of the classes' probabilities".to_owned(), "1"));
        }
        _ => {}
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
