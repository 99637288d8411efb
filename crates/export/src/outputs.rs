//! The columns that `apply` adds, from where each part ended.

use levelset_model::Model;

use crate::{
    query::Query,
    tracks::{Inputs, Track},
};

/// Each column's name and SQL. They may use any working column defined so far.
pub(crate) fn columns(
    model: &Model,
    inputs: &Inputs,
    tracks: &[Track],
    query: &mut Query,
) -> Vec<(&'static str, String)> {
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
