//! The columns that `apply` adds for a model of `fit`.

use levelset_model::Model;

use crate::{
    Result, coding,
    embedding::Embedded,
    merging,
    query::Query,
    rounds,
    tracks::{self, Inputs, Track},
};

pub(crate) struct Added {
    /// Each one's name and SQL. They may use any working column.
    pub columns: Vec<(String, String)>,
    pub rounds: usize,
}

pub(crate) fn columns(model: &Model, query: &mut Query) -> Result<Added> {
    let stages = merging::merge(model, rounds::resolve(model)?);
    let embedded = model.embedding.as_deref().map(|own| Embedded::new(own, query)).transpose()?;
    let inputs = tracks::read(model, query)?;
    coding::code(&model.columns, embedded.as_ref(), &coding::regions(&stages), query)?;
    let mut tracks = tracks::start(model, &inputs, query);
    rounds::advance(model, &stages, &mut tracks, query);
    let if_valid = |(name, sql): (&str, String)| match &embedded {
        Some(embedded) => (name.to_owned(), format!("CASE WHEN {} THEN {sql} END", embedded.is_valid)),
        None => (name.to_owned(), sql),
    };
    Ok(Added {
        columns: ends(model, &inputs, &tracks, query).into_iter().map(if_valid).collect(),
        rounds: stages.len(),
    })
}

fn ends(model: &Model, inputs: &Inputs, tracks: &[Track], query: &mut Query) -> Vec<(&'static str, String)> {
    let value = tracks[0].output(model, query.dialect);
    let value = format!("CASE WHEN {} IS NOT NULL THEN {value} END", inputs.prediction);
    let Some(risk) = model.property.risk() else { return vec![("calibrated", value)] };

    query.next_step();
    let value = query.define("_ls_value".into(), value);
    let excess = tracks[1].output(model, query.dialect);
    let with_excess = match risk.side() {
        0.0 => excess,
        1.0 => format!("{value} + {excess}"),
        _ => format!("{value} - {excess}"),
    };
    let has_logged = inputs.risk.as_ref().map_or(String::new(), |logged| format!(" AND {logged} IS NOT NULL"));
    let risk = format!("CASE WHEN {value} IS NOT NULL{has_logged} THEN {with_excess} END");
    vec![("calibrated", value), ("calibrated_risk", risk)]
}
