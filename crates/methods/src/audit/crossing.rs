//! A pair's parts must be right at each other's levels too, so the other part's bands cross every group.

use levelset_model::{Condition, Level, Part};

use crate::{Encoder, block::Encoded, buckets, family::Group, guide::Guide, span::OTHER_BANDS, target::Aim};

/// One for each part.
pub(super) fn aims(encoder: &Encoder, guide: &Guide, sample: &Encoded) -> Vec<Aim> {
    let aim = |&part: &Part| {
        let edges =
            sample.tracks.get(part.other() as usize).map(|other| guide.even_edges(&other.levels(), OTHER_BANDS.0));
        // The family has a fixed number of bands, so with few edges some stay empty.
        let spread =
            |edges: Vec<Level>| (1..OTHER_BANDS.0).map(|band| edges[band * edges.len() / OTHER_BANDS.0]).collect();
        Aim { part, other_edges: edges.filter(|edges| !edges.is_empty()).map(spread) }
    };
    encoder.setup.part_names().iter().map(aim).collect()
}

/// A group's conditions, with any bands of the other part in that part's own name and units.
pub(super) fn conditions(encoder: &Encoder, aim: &Aim, group: &Group) -> Vec<Condition> {
    let target = encoder.target(aim);
    let mut conditions = target.family.conditions(group, target.columns);
    let crossed =
        aim.other_edges.as_ref().zip(target.design.property.risk()).filter(|_| group.face >= target.family.uncrossed);
    if let (Some((edges, risk)), Some(Condition::Interval { column, from, below, .. })) =
        (crossed, conditions.last_mut())
    {
        *column = match aim.part {
            Part::First if risk.side() == 0.0 => format!("predicted {}", risk.name()),
            Part::First => format!("predicted {} beyond the quantile", risk.name()),
            Part::Risk => "prediction".to_owned(),
        };
        let scale = &encoder.setup.parts[aim.part.other() as usize].scale;
        // The column's own edges count its bands from 1.
        for end in [from, below].into_iter().flatten() {
            let level = edges[*end as usize - 1];
            *end = buckets::edge_between(scale.value(level - 2), scale.value(level + 1));
        }
    }
    conditions
}
