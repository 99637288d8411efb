//! A model as an ONNX graph in float64, with an input for each column and an output for each that `apply` adds.

mod classes;
mod expression;
mod graph;
mod inputs;
mod proto;
mod rounds;

use levelset_model::{
    Column, Model,
    classes::ClassSource,
    conformal::{ClassRule, ConformalModel, SUM_SLACK, Score, Thresholds},
};
use serde::Serialize;

use self::{
    expression::{NULL, Translator},
    graph::{Graph, OWN, Operand, Tensor},
    inputs::Reader,
    proto::Element,
};
use crate::{
    ExportError, Exportable, Result,
    conformal::{adaptive_refusal, cumulative_refusal},
};

#[derive(Debug)]
pub struct Onnx {
    pub bytes: Vec<u8>,
    pub inputs: Vec<OnnxInput>,
    /// The names of the outputs.
    pub columns: Vec<String>,
    /// The model's rounds, after those that do not depend on each other were merged.
    pub rounds: usize,
    pub notes: Vec<String>,
}

/// One input of an ONNX graph, with a value for each row.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct OnnxInput {
    /// A column's name, or the text of an expression that the caller must compute.
    pub name: String,
    /// `double` or `string`.
    #[serde(rename = "type")]
    pub element: &'static str,
    /// How many numbers each row has, if it has a list of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<usize>,
}

/// `columns` has names as the user's table spells them. Users' SQL is translated by recursion, so call this on a thread
/// with a large stack.
pub fn export_onnx(model: Exportable, columns: &[String], output_prefix: &str) -> Result<Onnx> {
    let graph = Graph::default();
    let (own_columns, embedding, names) = match model {
        Exportable::Fitted(model) => {
            let names = ["calibrated"].into_iter().chain(model.risk.as_ref().map(|_| "calibrated_risk"));
            (&model.columns, model.embedding.as_deref(), names.map(str::to_owned).collect())
        }
        Exportable::Conformal(model) => {
            (&model.columns, None, model.outputs().into_iter().map(str::to_owned).collect())
        }
        Exportable::Classes(model) => (&model.columns, model.embedding.as_deref(), model.classes.outputs()),
    };
    let outputs: Vec<String> = names.iter().map(|name| format!("{output_prefix}{name}")).collect();
    let translator = Translator { graph: &graph, columns };
    let mut reader = Reader { translator, computed_outside: Vec::new(), embedding, embedded: None };
    reader.declare(own_columns)?;
    let mut order = None;
    let (values, rounds) = match model {
        Exportable::Fitted(model) => fitted(model, &mut reader)?,
        Exportable::Conformal(model) => conformal(model, &mut reader)?,
        Exportable::Classes(model) => (vec![classes::probabilities(model, &mut reader)?], model.steps.len()),
    };
    // A value that depends on no input is still given for each row.
    let shape = graph
        .inputs()
        .into_iter()
        .find(|(input, _)| graph.length(*input).is_none())
        .map(|(input, _)| input.map("Shape"));
    let for_each_row = values.iter().map(|value| shape.map_or(*value, |shape| value.with("Expand", shape)));
    match model {
        Exportable::Classes(model) if matches!(model.classes.probabilities, ClassSource::Vector(_)) => {
            graph.output(&outputs[0], values[0], Element::Double, Some(model.classes.names.len()));
            order = Some(format!(
                "A row has a probability for each class, in this order: {}.",
                model.classes.names.join(", ")
            ));
        }
        Exportable::Classes(_) => outputs
            .iter()
            .zip(0..)
            .for_each(|(name, at)| graph.output(name, values[0].column(at), Element::Double, None)),
        Exportable::Conformal(model) if !model.score.classes().is_empty() => {
            graph.output(&outputs[0], graph.stack(for_each_row), Element::Bool, Some(values.len()));
            let classes: Vec<&str> = model.score.classes().iter().map(|class| class.name.as_str()).collect();
            order = Some(format!("A set has a truth value for each class, in this order: {}.", classes.join(", ")));
        }
        _ => {
            outputs.iter().zip(for_each_row).for_each(|(name, value)| graph.output(name, value, Element::Double, None))
        }
    }
    let outside = reader.computed_outside.iter().map(|text| {
        format!("`{text}` has no form in ONNX, so it is an input of that name, for you to compute. True is 1 and false is 0.")
    });
    let notes: Vec<String> = outside.chain(order).collect();

    let input = |(input, element): (Tensor, Element)| OnnxInput {
        name: input.name(),
        element: if element == Element::Text { "string" } else { "double" },
        length: graph.length(input),
    };
    let inputs: Vec<OnnxInput> = graph.inputs().into_iter().map(input).collect();
    check_names(&inputs, &outputs)?;
    let bytes = graph.encode(format!("Null is NaN, or the text {NULL}. {}", notes.join(" ")).trim_end().to_owned());
    if bytes.len() > i32::MAX as usize {
        return Err(ExportError("the graph is over 2 GB, which is ONNX's limit. Fit fewer patches".to_owned()));
    }
    Ok(Onnx { bytes, inputs, columns: outputs, rounds, notes })
}

fn check_names(inputs: &[OnnxInput], outputs: &[String]) -> Result<()> {
    let names = || inputs.iter().map(|input| &input.name);
    if let Some(clash) = names().find(|name| outputs.contains(name)) {
        return Err(ExportError(format!("`{clash}` would be both an input and an output; give --output-prefix")));
    }
    match names().chain(outputs).find(|name| name.starts_with(OWN)) {
        Some(clash) => Err(ExportError(format!("names that start with {OWN} are the graph's own; rename `{clash}`"))),
        None => Ok(()),
    }
}

fn codes<'g>(columns: &[Column], reader: &mut Reader<'g>) -> Result<Vec<Tensor<'g>>> {
    columns.iter().map(|column| reader.codes(column)).collect()
}

fn fitted<'g>(model: &Model, reader: &mut Reader<'g>) -> Result<(Vec<Tensor<'g>>, usize)> {
    let mut prediction = reader.logged(&model.roles.prediction, model.property.is_probability())?;
    let (codes, graph) = (codes(&model.columns, reader)?, prediction.graph);
    if let Some(is_valid) = reader.has_valid_embedding()? {
        prediction = is_valid.choose(prediction, f64::NAN);
    }
    let Some((risk, part)) = model.property.risk().zip(model.risk.as_ref()) else {
        let (values, rounds) = rounds::predict(model, &[prediction], &codes)?;
        return Ok((vec![prediction.is_null().choose(f64::NAN, values[0])], rounds));
    };

    let (mut excess, mut logged) = (part.start.within(graph), None);
    if let Some(text) = &model.roles.risk_prediction {
        let (given, valid) = (reader.number(text)?, reader.logged(text, false)?);
        // An infinite risk makes the whole row invalid, and a missing one does not.
        prediction = given.is_null().with("Xor", valid.is_null()).choose(f64::NAN, prediction);
        let own = if risk.side() == 0.0 { valid } else { risk.side() * (valid - prediction) };
        let least = if risk.is_impossible(-1.0) { 0.0 } else { f64::NEG_INFINITY };
        (excess, logged) = (own.with("GreaterOrEqual", least).choose(own, excess), Some(valid));
    }
    let (values, rounds) = rounds::predict(model, &[prediction, excess], &codes)?;
    let with_excess = if risk.side() == 0.0 { values[1] } else { values[0] + risk.side() * values[1] };
    let has_no_risk = logged.iter().fold(prediction.is_null(), |is_null, logged| is_null.with("Or", logged.is_null()));
    Ok((vec![prediction.is_null().choose(f64::NAN, values[0]), has_no_risk.choose(f64::NAN, with_excess)], rounds))
}

/// For a set, whether it has each class.
fn conformal<'g>(model: &ConformalModel, reader: &mut Reader<'g>) -> Result<(Vec<Tensor<'g>>, usize)> {
    let graph = reader.translator.graph;
    let (threshold, rounds) = match &model.method {
        Thresholds::Split { threshold } | Thresholds::Replicable { threshold, .. } => (threshold.within(graph), 0),
        Thresholds::Multivalid(patched) => {
            let (fitted, codes) = (patched.as_model(model.coverage, &model.columns), codes(&model.columns, reader)?);
            let (values, rounds) = rounds::predict(&fitted, &[patched.start.within(graph)], &codes)?;
            let unless_unlisted = |threshold, &at: &usize| {
                let other = graph.integers(&[model.columns[at].code_count() as i32 - 1]);
                codes[at].with("Equal", other).choose(patched.marginal, threshold)
            };
            (patched.complete.iter().fold(values[0], unless_unlisted), rounds)
        }
        Thresholds::Adaptive(_) => return Err(adaptive_refusal()),
    };
    let values = match &model.score {
        Score::Distance { prediction, range } => {
            let prediction = reader.logged(prediction, false)?;
            let within = |value: Tensor<'g>| range.map_or(value, |range| value.clamp(range));
            let (centre, reach) = (within(prediction), threshold.with("Max", 0.0));
            [centre - reach, centre + reach].map(|end| prediction.is_null().choose(f64::NAN, within(end))).into()
        }
        Score::Classes { classes, rule: ClassRule::Probability } => {
            let chances = classes.iter().map(|class| reader.logged(&class.probability, true));
            let chances = chances.collect::<Result<Vec<_>>>()?;
            let sum = chances[1..].iter().fold(chances[0], |sum, &chance| sum + chance);
            let is_sound = (sum - 1.0).map("Abs").with("LessOrEqual", SUM_SLACK);
            chances.iter().map(|&chance| (1.0 - chance).with("LessOrEqual", threshold).with("And", is_sound)).collect()
        }
        Score::Classes { rule: ClassRule::Cumulative { .. }, .. } => return Err(cumulative_refusal()),
        Score::Given { .. } => vec![threshold],
    };
    Ok((values, rounds))
}
