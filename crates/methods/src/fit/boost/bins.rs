//! What trees split on: each column, and each part's level, as one byte per row.

use levelset_model::{Code, Column, Condition, Level, Patch, Track, bands_of, simd::Wide};
use serde::{Deserialize, Serialize};

use super::tree::{Region, Tree};
use crate::aggregate::part::{PartContext, levels_of};

/// A category past the most frequent ones shares the last bin with those that the column does not list.
const LAST_BIN: Code = u8::MAX as Code;

/// The features are the columns, then the level of the part being fitted, and then that of a pair's other part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Binning {
    pub features: Vec<Feature>,
    level_edges: Vec<Vec<Level>>,
}

/// Bin 0 is null.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Feature {
    pub bins: usize,
    pub is_ordered: bool,
}

impl Binning {
    pub fn new(columns: &[Column], level_edges: Vec<Vec<Level>>) -> Self {
        let of_column = |column: &Column| Feature {
            bins: column.code_count().min(usize::from(LAST_BIN) + 1),
            is_ordered: matches!(column, Column::Numeric { .. }),
        };
        let of_levels = |edges: &Vec<Level>| Feature { bins: edges.len() + 2, is_ordered: true };
        Self { features: columns.iter().map(of_column).chain(level_edges.iter().map(of_levels)).collect(), level_edges }
    }

    /// By feature, then row. `levels` begins with the fitted part's.
    pub fn bins(&self, codes: &[Vec<Code>], levels: &[Vec<Level>]) -> Vec<Vec<u8>> {
        let of_codes = |codes: &Vec<Code>| codes.iter().map(|&code| code.min(LAST_BIN) as u8).collect_wide();
        let of_levels = |(levels, edges): (&Vec<Level>, &Vec<Level>)| {
            bands_of(levels, edges).into_iter().map(|band| band as u8 + 1).collect_wide()
        };
        codes.iter().map(of_codes).chain(levels.iter().zip(&self.level_edges).map(of_levels)).collect()
    }

    /// A patch for each leaf that has a shift.
    pub fn patches(&self, context: PartContext, tree: &Tree, shifts: &[Level]) -> Vec<Patch> {
        let range = context.scale.level_range();
        let patch = |(region, &shift): (Region, &Level)| {
            let mut patch = Patch { levels: range, shift, ..Patch::default() };
            for (feature, has_bin) in region {
                let Some(part) = feature.checked_sub(context.columns.len()) else {
                    let column = &context.columns[feature];
                    let is_met: Vec<bool> =
                        (0..column.code_count()).map(|code| has_bin[code.min(usize::from(LAST_BIN))]).collect();
                    patch.when.push(Condition::for_set(column, &is_met));
                    continue;
                };
                let (edges, has_band) = (&self.level_edges[part], &has_bin[1..self.features[feature].bins]);
                let first = has_band.iter().take_while(|&&has| !has).count();
                let bands = first..first + has_band.iter().filter(|&&has| has).count();
                match part {
                    0 => patch.levels = levels_of(bands, edges, range),
                    _ => patch.other_levels = Some(levels_of(bands, edges, (Level::MIN, Level::MAX))),
                }
            }
            patch
        };
        tree.regions().into_iter().zip(shifts).filter(|(_, shift)| **shift != 0).map(patch).collect()
    }
}

/// Each part's levels, beginning with the fitted part's.
pub(super) fn levels_from(context: PartContext, tracks: &[Track]) -> Vec<Vec<Level>> {
    let part = context.spec.part;
    [part, part.other()].iter().filter_map(|&part| tracks.get(part as usize)).map(Track::levels).collect()
}
