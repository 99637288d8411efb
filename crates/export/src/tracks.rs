//! Where a row stands in each part: its input, and its level before and after the rounds.

use levelset_model::{
    Kind, Link, Model, Part, Scale,
    limits::{LARGEST, ROUNDING},
};

use crate::{Dialect, Result, expression, query::Query};

/// Working columns of doubles, which are null where `apply` would skip the row.
pub(crate) struct Inputs {
    pub prediction: String,
    pub risk: Option<String>,
}

/// The fields are SQL.
pub(crate) struct Track<'a> {
    pub scale: &'a Scale,
    is_rounded: bool,
    pub input: String,
    clamped: String,
    pub input_level: String,
    pub level: String,
}

pub(crate) fn scales(model: &Model) -> impl Iterator<Item = &Scale> {
    std::iter::once(&model.scale).chain(model.risk.as_ref().map(|risk| &risk.scale))
}

/// A flag's number, or null where `apply` would not take it for finite.
pub(crate) fn finite(flag: &str, text: &str, query: &mut Query) -> Result<String> {
    let value = expression::number(text, query).map_err(|error| error.at(flag, text))?;
    let [least, most] = [-LARGEST, LARGEST].map(|end| query.dialect.double(end));
    Ok(format!("CASE WHEN {value} BETWEEN {least} AND {most} THEN {value} END"))
}

/// A flag's probability, or null. What rounding has put just outside 0 to 1 is brought back.
pub(crate) fn probability(flag: &str, text: &str, query: &mut Query) -> Result<String> {
    let value = expression::number(text, query).map_err(|error| error.at(flag, text))?;
    Ok(as_probability(&value, query.dialect))
}

/// The same for any double.
pub(crate) fn as_probability(value: &str, dialect: Dialect) -> String {
    let [least, most] = [-ROUNDING, 1.0 + ROUNDING].map(|end| dialect.double(end));
    format!("CASE WHEN {value} BETWEEN {least} AND {most} THEN {} END", dialect.clamp(value, (0.0, 1.0)))
}

pub(crate) fn read(model: &Model, query: &mut Query) -> Result<Inputs> {
    let checked = if model.property.is_probability() { probability } else { finite };
    let prediction = checked("--prediction", &model.roles.prediction, query)?;
    let Some(text) = &model.roles.risk_prediction else {
        return Ok(Inputs { prediction: query.define("_ls_prediction".into(), prediction), risk: None });
    };
    // An infinite risk makes the whole row invalid, and a missing one does not.
    let (risk, logged) = (finite("--risk-prediction", text, query)?, expression::number(text, query)?);
    let prediction = format!("CASE WHEN {logged} IS NULL OR {risk} IS NOT NULL THEN {prediction} END");
    Ok(Inputs {
        prediction: query.define("_ls_prediction".into(), prediction),
        risk: Some(query.define("_ls_risk".into(), risk)),
    })
}

/// One track per part, at its input's level.
pub(crate) fn start<'a>(model: &'a Model, inputs: &Inputs, query: &mut Query) -> Vec<Track<'a>> {
    let dialect = query.dialect;
    let values = std::iter::once(inputs.prediction.clone()).chain(starting_excess(model, inputs, dialect));
    let track = |(part, (input, scale)): (usize, (String, &'a Scale))| {
        let clamped = query.define(format!("_ls_clamped{part}"), dialect.clamp(&input, scale.clamp));
        let is_rounded = model.is_rounded([Part::First, Part::Risk][part]);
        Track { scale, is_rounded, input, clamped, input_level: format!("_ls_l{part}"), level: format!("_ls_l{part}") }
    };
    let tracks: Vec<Track> = values.zip(scales(model)).enumerate().map(track).collect();
    query.next_step();
    for Track { scale, clamped, input_level, .. } in &tracks {
        let linked = match scale.link {
            Link::Identity => clamped.clone(),
            Link::Log => format!("LN({clamped})"),
            Link::Logit => format!("LN({clamped} / (1 - {clamped}))"),
        };
        let [origin, step, half] = [scale.origin, scale.step, 0.5].map(|value| dialect.double(value));
        query.define(
            input_level.clone(),
            dialect.to_integer(&format!("FLOOR(({linked} - {origin}) / {step} + {half})")),
        );
    }
    tracks
}

fn starting_excess(model: &Model, inputs: &Inputs, dialect: Dialect) -> Option<String> {
    let (risk, start) = (model.property.risk()?, dialect.double(model.risk.as_ref()?.start));
    let Some(logged) = &inputs.risk else { return Some(start) };
    let excess = match risk.side() {
        0.0 => logged.clone(),
        1.0 => format!("({logged} - {})", inputs.prediction),
        _ => format!("({} - {logged})", inputs.prediction),
    };
    Some(if risk.is_impossible(-1.0) {
        format!("CASE WHEN {excess} >= 0 THEN {excess} ELSE {start} END")
    } else {
        excess
    })
}

impl Track<'_> {
    /// The part's value after the rounds. It means nothing where the input is null.
    pub fn output(&self, model: &Model, dialect: Dialect) -> String {
        let Track { scale, is_rounded, input, clamped, input_level, level } = self;
        let step = dialect.double(scale.step);
        if model.rounds.is_empty() {
            return input.clone();
        }
        if model.kind == Kind::Cell || *is_rounded {
            let linked = format!("({} + {level} * {step})", dialect.double(scale.origin));
            let value = match scale.link {
                Link::Identity => linked,
                Link::Log => format!("EXP{linked}"),
                Link::Logit => format!("(1 / (1 + EXP(-{linked})))"),
            };
            return if *is_rounded { dialect.clamp(&value, scale.clamp) } else { value };
        }
        let moved = match scale.link {
            Link::Identity => format!("{clamped} + ({level} - {input_level}) * {step}"),
            Link::Log => format!("{clamped} * EXP(({level} - {input_level}) * {step})"),
            Link::Logit => {
                format!("{clamped} / ({clamped} + (1 - {clamped}) * EXP(({input_level} - {level}) * {step}))")
            }
        };
        format!("CASE WHEN {level} = {input_level} THEN {input} ELSE {} END", dialect.clamp(&moved, scale.clamp))
    }
}
