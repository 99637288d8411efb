//! A pair's parts must be right at each other's levels too, so the other part's bands cross every group.

use levelset_model::{Condition, Level, Part};

use crate::{
    aggregate::{encoded_sample::EncodedSample, encoder::Encoder, part::PartSpec},
    profile::family::{Group, OTHER_BANDS},
    rows::block::EncodedRows,
    stats::buckets,
};

/// One for each part.
pub(super) fn specs(encoder: &Encoder, sample: &EncodedSample, rows: &EncodedRows) -> Vec<PartSpec> {
    let spec = |&part: &Part| {
        let edges =
            rows.tracks.get(part.other() as usize).map(|other| sample.even_edges(&other.levels(), OTHER_BANDS.0));
        // The family has a fixed number of bands, so with few edges some stay empty.
        let spread =
            |edges: Vec<Level>| (1..OTHER_BANDS.0).map(|band| edges[band * edges.len() / OTHER_BANDS.0]).collect();
        PartSpec { part, other_edges: edges.filter(|edges| !edges.is_empty()).map(spread) }
    };
    encoder.resolved.part_names().iter().map(spec).collect()
}

/// A group's conditions, with any bands of the other part in that part's own name and units.
pub(super) fn conditions(encoder: &Encoder, spec: &PartSpec, group: &Group) -> Vec<Condition> {
    let context = encoder.context(spec);
    let mut conditions = context.family.conditions(group, context.columns);
    let crossed =
        spec.other_edges.as_ref().zip(context.config.property.risk()).filter(|_| group.set >= context.family.uncrossed);
    if let (Some((edges, risk)), Some(Condition::Interval { column, from, below, .. })) =
        (crossed, conditions.last_mut())
    {
        *column = match spec.part {
            Part::First if risk.side() == 0.0 => format!("predicted {}", risk.name()),
            Part::First => format!("predicted {} beyond the quantile", risk.name()),
            Part::Risk => "prediction".to_owned(),
        };
        let scale = &encoder.resolved.parts[spec.part.other() as usize].scale;
        // The column's own edges count its bands from 1.
        for end in [from, below].into_iter().flatten() {
            let level = edges[*end as usize - 1];
            *end = buckets::edge_between(scale.value(level - 2), scale.value(level + 1));
        }
    }
    conditions
}
