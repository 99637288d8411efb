//! Takes rows through a model one patch at a time.

use std::collections::BTreeMap;

use levelset_model::{Code, Kind, Level, Model, ModelError, Part, Predictor, Track, rise};
use serde::Serialize;

use super::{
    patches::{PatchedGroups, codes_of},
    sample::SampledRow,
};

/// One row's way from its prediction to its output.
#[derive(Debug, Serialize)]
pub struct RowPath {
    /// The name of its file within the input.
    pub file: String,
    /// Its number within that file, from 1.
    pub row: u64,
    /// Its value of each of the model's columns and named groups, as text.
    pub values: BTreeMap<String, Option<String>>,
    /// The logged prediction.
    pub prediction: f64,
    /// The output, exactly as `apply` writes it.
    pub calibrated: f64,
    /// What moved it, in order.
    pub steps: Vec<Step>,
}

/// One move of one row.
#[derive(Debug, Serialize)]
pub struct Step {
    /// The round, from 1. Rounding to a grid comes before the first, as round 0.
    pub round: usize,
    /// Which part of a pair moved.
    #[serde(skip_serializing_if = "Part::is_first")]
    pub part: Part,
    /// Why it moved.
    pub cause: Cause,
    /// The group of the patch.
    pub group: Option<String>,
    /// The move on the model's link scale. A row's shifts add up to its whole move.
    pub shift: f64,
    /// Where that part stands afterwards.
    pub value: f64,
}

/// Why a row moved.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// It is in a patch's group and levels.
    Patch,
    /// The round's patches would have taken it further than the model allows.
    Limit,
    /// A `cell` model rounds each prediction to its grid, and a monotone one to its level.
    Grid,
}

/// What the patches did to a random sample of the rows.
pub(super) struct Usage {
    /// For each group, the share of rows that it moved, and the mean size of all rows' moves through it.
    pub groups: Vec<(f64, f64)>,
    /// For each column, its share of all moves. The last is for patches that name no column.
    pub columns: Vec<f64>,
}

/// What [`walk`] tells of.
struct Move {
    row: usize,
    round: usize,
    part: Part,
    /// None where the round's limit took some of its shifts back.
    group: Option<usize>,
    shift: Level,
}

fn start(predictor: &Predictor, rows: &[SampledRow]) -> Vec<Track> {
    let risks: Option<Vec<f64>> = rows.iter().map(|row| row.risk).collect();
    predictor.tracks(rows.iter().map(|row| row.prediction).collect(), risks.as_deref())
}

/// Each round ends where the model's own tables put the rows, so a path cannot end elsewhere than `apply` does.
fn walk(
    model: &Model,
    patched: &PatchedGroups,
    rows: &[SampledRow],
    mut visit: impl FnMut(Move),
) -> Result<(), ModelError> {
    let (predictor, tables) = Predictor::for_model(model)?;
    let column = |at: usize| rows.iter().map(|row| row.codes[at]).collect();
    let mut codes: Vec<Vec<Code>> = (0..model.columns.len()).map(column).collect();
    let mut tracks = start(&predictor, rows);
    for (number, (round, tables)) in model.rounds.iter().zip(&tables).enumerate() {
        let (part, levels) = (round.part, tracks.iter().map(Track::levels).collect::<Vec<_>>());
        let mut shifts = tracks[part as usize].shifts.clone();
        let mut slopes = vec![0; rows.len()];
        for (patch, &group) in round.patches.iter().zip(&patched.group_of[number]) {
            let is_at = |part: Part, (first, last), row: usize| (first..=last).contains(&levels[part as usize][row]);
            let mut members: Vec<usize> = (0..rows.len()).filter(|&row| is_at(part, patch.levels, row)).collect();
            members.retain(|&row| patch.other_levels.is_none_or(|other| is_at(part.other(), other, row)));
            for (column, met) in codes_of(patch, model)? {
                let mut is_met = vec![false; model.columns[column].code_count()];
                met.into_iter().for_each(|code| is_met[usize::from(code)] = true);
                members.retain(|&row| is_met[usize::from(codes[column][row])]);
            }
            for row in members {
                // A round rounds the rise of all a row's slopes together.
                let (level, before) = (levels[part as usize][row], slopes[row]);
                slopes[row] = patch.slope_steps().wrapping_add(before);
                let shift = (f64::from(patch.shift_at(0)) + rise(slopes[row], level) - rise(before, level)) as Level;
                shifts[row] = shifts[row].saturating_add(shift);
                visit(Move { row, round: number + 1, part, group: Some(group), shift });
            }
        }
        tables.advance(&mut codes, &mut tracks);
        let excesses = tracks[part as usize].shifts.iter().zip(shifts).map(|(kept, summed)| kept - summed);
        for (row, shift) in excesses.enumerate().filter(|&(_, shift)| shift != 0) {
            visit(Move { row, round: number + 1, part, group: None, shift });
        }
    }
    Ok(())
}

pub(super) fn paths(model: &Model, patched: &PatchedGroups, rows: Vec<SampledRow>) -> Result<Vec<RowPath>, ModelError> {
    let predictor = Predictor::new(model);
    let mut tracks = start(&predictor, &rows);
    let value = |part: Part, track: &Track, row: usize| {
        predictor.part(part).outputs(&track.inputs[row..=row], &track.input_levels[row..=row], &track.shifts[row..=row])
            [0]
    };
    let rounded = |row: usize| {
        let value = value(Part::First, &tracks[0], row);
        let linked =
            |value: f64| if model.monotone { model.scale.link.apply(model.scale.clamped(value)) } else { value };
        let shift = linked(value) - linked(rows[row].prediction);
        let step = Step { round: 0, part: Part::First, cause: Cause::Grid, group: None, shift, value };
        Vec::from_iter(
            ((model.kind == Kind::Cell || model.monotone) && !model.rounds.is_empty() && value != rows[row].prediction)
                .then_some(step),
        )
    };
    let mut steps: Vec<Vec<Step>> = (0..rows.len()).map(rounded).collect();
    walk(model, patched, &rows, |Move { row, round, part, group, shift }| {
        let track = &mut tracks[part as usize];
        track.shifts[row] += shift;
        steps[row].push(Step {
            round,
            part,
            cause: if group.is_some() { Cause::Patch } else { Cause::Limit },
            group: group.map(|group| patched.groups[group].name.clone()),
            shift: f64::from(shift) * predictor.part(part).scale.step,
            value: value(part, track, row),
        });
    })?;
    let path = |(row, steps): (SampledRow, Vec<Step>)| RowPath {
        file: row.file,
        row: row.number + 1,
        values: model.columns.iter().map(|column| column.name().to_owned()).zip(row.values).collect(),
        prediction: row.prediction,
        calibrated: steps.iter().rfind(|step| step.part.is_first()).map_or(row.prediction, |step| step.value),
        steps,
    };
    Ok(rows.into_iter().zip(steps).map(path).collect())
}

/// A patch's move is shared equally among the columns that it names. Moves of one row that cancel count for nothing.
pub(super) fn usage(model: &Model, patched: &PatchedGroups, rows: &[SampledRow]) -> Result<Usage, ModelError> {
    let mut by_group: Vec<BTreeMap<usize, i64>> = vec![BTreeMap::new(); patched.groups.len()];
    walk(model, patched, rows, |Move { row, group, shift, .. }| {
        group.into_iter().for_each(|group| *by_group[group].entry(row).or_default() += i64::from(shift));
    })?;
    let unnamed = model.columns.len();
    let mut by_column = vec![vec![[0.0; 2]; rows.len()]; unnamed + 1];
    for (group, moves) in patched.groups.iter().zip(&by_group) {
        let mut named: Vec<usize> = codes_of(group.patches[0], model)?.into_iter().map(|(at, _)| at).collect();
        named.extend(named.is_empty().then_some(unnamed));
        for (&column, (&row, &shift)) in named.iter().flat_map(|column| moves.iter().map(move |one| (column, one))) {
            by_column[column][row][group.part as usize] += shift as f64 / named.len() as f64;
        }
    }
    let sizes: Vec<f64> = by_column.iter().map(|rows| rows.iter().flatten().map(|shift| shift.abs()).sum()).collect();
    let (total, count) = (sizes.iter().sum::<f64>().max(1.0), rows.len() as f64);
    let of_group = |moves: &BTreeMap<usize, i64>| {
        (moves.len() as f64 / count, moves.values().map(|shift| shift.abs()).sum::<i64>() as f64 / count)
    };
    Ok(Usage {
        groups: by_group.iter().map(of_group).collect(),
        columns: sizes.iter().map(|size| size / total).collect(),
    })
}
