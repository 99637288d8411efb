//! A model's shifts, added up by group and by column.

use std::collections::BTreeMap;

use levelset_model::{Level, Model, ModelError, Part, SLOPE_STEPS, Scale};
use serde::Serialize;

use super::{
    patches::{PatchedGroup, PatchedGroups, codes_of},
    trace::Usage,
};

/// What the patches that name one column do.
#[derive(Debug, Serialize)]
pub struct ColumnEffect {
    /// The column or named group. It is `None` for the patches that go by the prediction alone.
    pub column: Option<String>,
    /// How many patched groups name it.
    pub groups: usize,
    /// How many patches those have.
    pub patches: usize,
    /// The lowest shift of any of those groups, on the link scale. Of a pair, only the first part counts here.
    pub least_shift: Option<f64>,
    /// The highest.
    pub most_shift: Option<f64>,
    /// Its share of all that the input's rows moved. It is `None` without rows.
    pub share: Option<f64>,
}

/// What the patches of one group do, over all rounds.
#[derive(Debug, Serialize)]
pub struct GroupEffect {
    /// The conditions that its rows meet.
    pub name: String,
    /// Which part of a pair it moves.
    #[serde(skip_serializing_if = "Part::is_first")]
    pub part: Part,
    /// Where a pair's other part must stand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_part: Option<ValueRange>,
    /// How many patches it has.
    pub patches: usize,
    /// The share of the input's rows that it moves. It is `None` without rows.
    pub row_share: Option<f64>,
    /// Its patches' shifts, added up for each range of predictions that they move.
    pub shifts: Vec<LevelShift>,
}

/// A range of predictions.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ValueRange {
    /// Its lower end, unless it has none.
    pub from: Option<f64>,
    /// Its upper end, unless it has none.
    pub below: Option<f64>,
}

/// A shift, and the predictions that get it.
#[derive(Debug, Serialize)]
pub struct LevelShift {
    /// A patch goes by where a row stands when its round begins, so in later rounds these are moved predictions.
    #[serde(flatten)]
    pub range: ValueRange,
    /// The shift, on the link scale. With a slope, it is that of the prediction `at`.
    pub shift: f64,
    /// What the shift gains for each unit of the link scale above `at`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slope: Option<f64>,
    /// With a slope, a typical prediction of the range.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<f64>,
}

pub(super) fn of(
    model: &Model,
    patched: &PatchedGroups,
    usage: Option<&Usage>,
) -> Result<(Vec<ColumnEffect>, Vec<GroupEffect>), ModelError> {
    let names = model.columns.iter().map(|column| Some(column.name().to_owned())).chain([None]);
    let blank = |(at, column): (usize, Option<String>)| {
        let share = usage.map(|usage| usage.columns[at]);
        (ColumnEffect { column, groups: 0, patches: 0, least_shift: None, most_shift: None, share }, 0.0)
    };
    let mut columns: Vec<(ColumnEffect, f64)> = names.enumerate().map(blank).collect();
    let mut groups = Vec::new();
    for (at, group) in patched.groups.iter().enumerate() {
        let conditions = codes_of(group.patches[0], model)?;
        let effect = group_effect(model, group, usage.map(|usage| usage.groups[at].0));
        // Without rows, the order rests on a guess that all of a column's values are equally common.
        let breadth = conditions.iter().map(|(at, codes)| codes.len() as f64 / model.columns[*at].code_count() as f64);
        let sizes = effect
            .shifts
            .iter()
            .map(|one| (one.shift.abs() + one.slope.unwrap_or(0.0).abs()) / scale_of(model, group.part).step);
        let guess = breadth.product::<f64>() * sizes.sum::<f64>() / effect.shifts.len().max(1) as f64;
        for at in conditions.iter().map(|(at, _)| *at).chain(conditions.is_empty().then_some(model.columns.len())) {
            let (column, guessed) = &mut columns[at];
            column.groups += 1;
            column.patches += effect.patches;
            *guessed += guess / conditions.len().max(1) as f64;
            for one in effect.shifts.iter().filter(|_| group.part.is_first()) {
                column.least_shift = Some(column.least_shift.map_or(one.shift, |least| least.min(one.shift)));
                column.most_shift = Some(column.most_shift.map_or(one.shift, |most| most.max(one.shift)));
            }
        }
        groups.push((effect, usage.map_or(guess, |usage| usage.groups[at].1)));
    }
    columns.retain(|(effect, _)| effect.column.is_some() || effect.patches > 0);
    columns.iter_mut().for_each(|(effect, rank)| *rank = effect.share.unwrap_or(*rank));
    Ok((ranked(columns), ranked(groups)))
}

fn ranked<T>(mut items: Vec<(T, f64)>) -> Vec<T> {
    items.sort_by(|a, b| b.1.total_cmp(&a.1));
    items.into_iter().map(|(item, _)| item).collect()
}

fn scale_of(model: &Model, part: Part) -> &Scale {
    model.risk.as_ref().filter(|_| !part.is_first()).map_or(&model.scale, |risk| &risk.scale)
}

fn group_effect(model: &Model, group: &PatchedGroup, row_share: Option<f64>) -> GroupEffect {
    let scale = scale_of(model, group.part);
    let (lowest, highest) = scale.level_range();
    // How the total intercept and slope change at each level where a patch begins or ends.
    let mut changes: BTreeMap<Level, [i64; 2]> = BTreeMap::new();
    for patch in &group.patches {
        let ends =
            [(patch.levels.0.clamp(lowest, highest + 1), 1), (patch.levels.1.clamp(lowest - 1, highest) + 1, -1)];
        for (level, sign) in ends {
            let [intercept, slope] = changes.entry(level).or_default();
            *intercept += sign * i64::from(patch.shift_at(0));
            *slope += sign * i64::from(patch.slope_steps());
        }
    }
    changes.retain(|_, change| *change != [0, 0]);
    let typical = group.patches.iter().rfind(|patch| patch.slope != 0.0).map_or(0, |patch| patch.pivot);
    let (mut intercept, mut steps, mut shifts) = (0, 0, Vec::new());
    for ((&first, change), &next) in changes.iter().zip(changes.keys().skip(1)) {
        (intercept, steps) = (intercept + change[0], steps + change[1]);
        let sloped = group.patches.iter().find(|patch| patch.slope != 0.0 && (first..next).contains(&patch.pivot));
        let (pivot, slope) =
            (sloped.map_or(typical.clamp(first, next - 1), |patch| patch.pivot), steps as f64 / SLOPE_STEPS);
        shifts.extend((intercept != 0 || steps != 0).then(|| LevelShift {
            range: value_range(scale, (first, next - 1)),
            shift: (intercept as f64 + slope * f64::from(pivot)) * scale.step,
            slope: (steps != 0).then_some(slope),
            at: (steps != 0).then(|| scale.value(pivot)),
        }));
    }
    let other_scale = scale_of(model, group.part.other());
    GroupEffect {
        name: group.name.clone(),
        part: group.part,
        other_part: group.patches[0].other_levels.map(|levels| value_range(other_scale, levels)),
        patches: group.patches.len(),
        row_share,
        shifts,
    }
}

fn value_range(scale: &Scale, (first, last): (Level, Level)) -> ValueRange {
    let (lowest, highest) = scale.level_range();
    // A prediction is rounded to its level, so a range begins half a step early.
    let start = |level: Level| scale.link.invert(scale.origin + (f64::from(level) - 0.5) * scale.step);
    ValueRange { from: (first > lowest).then(|| start(first)), below: (last < highest).then(|| start(last + 1)) }
}
