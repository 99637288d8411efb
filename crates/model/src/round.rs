//! A round of patches, and the same made ready to run.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    Code, Column, Level, Patch, Scale, float::nearest, masks::Masks, one_level::OneLevel, rise,
    shift_tables::ShiftTables, simd::Wide,
};

/// Either half of a pair. A single property has only the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    #[default]
    First,
    Risk,
}

impl Part {
    /// Whether this is the part that every property has.
    pub fn is_first(&self) -> bool {
        *self == Part::First
    }

    /// The pair's other part.
    pub fn other(self) -> Part {
        if self.is_first() { Part::Risk } else { Part::First }
    }

    /// How many patches these rounds make in this part.
    pub fn patches_in(self, rounds: &[Round]) -> usize {
        patch_count(rounds.iter().filter(|round| round.part == self))
    }
}

/// Patches of one part that are all judged on the levels that rows had when the round began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Round {
    #[serde(default, skip_serializing_if = "Part::is_first")]
    pub part: Part,
    /// How many levels a row may be from its input after this round.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_shift: Option<Level>,
    pub patches: Vec<Patch>,
}

/// How many patches these rounds have in all.
pub fn patch_count<'a>(rounds: impl IntoIterator<Item = &'a Round>) -> usize {
    rounds.into_iter().map(|round| round.patches.len()).sum()
}

/// Where a batch of rows stands in one part: each row's input, that input's level, and its shift so far.
#[derive(Clone, Default)]
pub struct Track {
    pub inputs: Vec<f64>,
    pub input_levels: Vec<Level>,
    pub shifts: Vec<Level>,
}

impl Track {
    /// Rows that have been through no round.
    pub fn new(inputs: Vec<f64>, scale: &Scale) -> Self {
        Self { input_levels: scale.levels(&inputs), shifts: vec![0; inputs.len()], inputs }
    }

    /// Each row's level now: that of its input, plus its shift.
    pub fn levels(&self) -> Vec<Level> {
        self.input_levels.iter().zip(&self.shifts).map(|(level, shift)| level + shift).collect_wide()
    }
}

/// With more edges, a search per row beats comparing with each in vector units.
const FEW_EDGES: usize = 48;
const EDGES_AT_ONCE: usize = 8;

/// For each level, how many of the rising `edges` are at or under it.
pub fn bands_of(levels: &[Level], edges: &[Level]) -> Vec<Code> {
    if edges.len() > FEW_EDGES {
        let (first, count) = (edges[0], edges.len() as Level);
        // A grid has an edge at every level.
        if edges.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == 1) {
            let band = move |level: &Level| level.saturating_sub(first).saturating_add(1).max(0).min(count) as Code;
            return levels.iter().map(band).collect_wide();
        }
        return levels.iter().map(|&level| edges.partition_point(|&edge| edge <= level) as Code).collect();
    }
    let mut bands = vec![0; levels.len()];
    for edges in edges.chunks(EDGES_AT_ONCE) {
        // No level reaches the padding.
        let edges: [_; EDGES_AT_ONCE] =
            std::array::from_fn(|at| edges.get(at).map_or(Level::MAX, |edge| edge.saturating_sub(1)));
        bands.iter_mut().zip(levels).for_each_wide(move |(band, &level)| {
            *band += edges.iter().map(|&under| i32::from(level > under)).sum::<i32>() as Code
        });
    }
    bands
}

/// A round compiled into lookup tables, so that a row's cost hardly grows with the number of patches.
pub struct RoundTables {
    part: Part,
    edges: Vec<Level>,
    other_edges: Vec<Level>,
    lookup: Lookup,
    /// For a round that has slopes: their sum for each row.
    slopes: Option<Sums>,
    level_range: (Level, Level),
    max_shift: Level,
}

enum Lookup {
    Sums(Sums),
    OneLevel(OneLevel),
}

/// Adds up a number of each patch that a row meets.
enum Sums {
    Tables(ShiftTables),
    Masks(Masks),
}

impl Sums {
    fn new(patches: &[Resolved], code_counts: &[usize], band_count: usize) -> Self {
        ShiftTables::new(patches, code_counts, band_count)
            .map_or_else(|| Self::Masks(Masks::new(patches, code_counts, band_count)), Self::Tables)
    }

    fn add(&self, codes: &[Vec<Code>], bands: &[Code], totals: &mut [Level]) {
        match self {
            Self::Tables(tables) => tables.add_shifts(codes, bands, totals),
            Self::Masks(masks) => masks.add_shifts(codes, bands, totals),
        }
    }
}

/// A patch in codes. The other part's bands count as one more column.
pub(crate) struct Resolved {
    /// For each column that it names, the codes that it covers.
    pub codes: BTreeMap<usize, Vec<Code>>,
    pub bands: Vec<Code>,
    pub shift: Level,
}

impl RoundTables {
    /// Compiles a round, or says why it does not fit the columns. `scales` has one scale for each part.
    pub fn new(round: &Round, columns: &[Column], scales: &[&Scale]) -> Result<Self, String> {
        let range_of = |part: Part| scales.get(part as usize).map(|scale| scale.level_range());
        let lacks_it = "a round names a part that the model lacks";
        let level_range = range_of(round.part).ok_or(lacks_it)?;
        let edges = edges_of(round.patches.iter().map(|patch| patch.levels), level_range);
        let others = || round.patches.iter().filter_map(|patch| patch.other_levels);
        let other_range = others().next().map_or(Some((0, 0)), |_| range_of(round.part.other())).ok_or(lacks_it)?;
        let other_edges = edges_of(others(), other_range);
        if edges.len().max(other_edges.len()) > MAX_EDGES || round.max_shift.is_some_and(|most| most < 0) {
            return Err("a round is beyond what any fit makes".into());
        }
        let resolve = |patch: &Patch, shift: Level| {
            if !patch.is_sound() {
                return Err(format!("a patch's slope is not a multiple of 1/65536, or is too steep: {patch:?}"));
            }
            let mut codes: BTreeMap<_, _> =
                patch.when.iter().map(|one| one.resolve(columns)).collect::<Result<_, _>>()?;
            if codes.len() < patch.when.len() || patch.levels.0 > patch.levels.1 {
                return Err(format!("a patch names a column twice, or its levels fall: {patch:?}"));
            }
            codes.extend(
                patch.other_levels.map(|levels| (columns.len(), bands_within(levels, other_range.0, &other_edges))),
            );
            Ok(Resolved { codes, bands: bands_within(patch.levels, level_range.0, &edges), shift })
        };
        let intercepts = round.patches.iter().map(|patch| resolve(patch, patch.shift_at(0)));
        let resolved = intercepts.collect::<Result<Vec<_>, String>>()?;
        let sloped = round.patches.iter().filter(|patch| patch.slope != 0.0);
        let sloped = sloped.map(|patch| resolve(patch, patch.slope_steps())).collect::<Result<Vec<_>, String>>()?;
        let code_counts: Vec<usize> = columns.iter().map(Column::code_count).chain([other_edges.len() + 1]).collect();
        let sums = |patches: &[Resolved]| Sums::new(patches, &code_counts, edges.len() + 1);
        let slopes = (!sloped.is_empty()).then(|| sums(&sloped));
        let lookup = match round.patches[..] {
            [Patch { levels: (first, last), .. }] if first == last && round.max_shift.is_none() && slopes.is_none() => {
                Lookup::OneLevel(OneLevel::new(&resolved[0], first, &code_counts, level_range))
            }
            _ => Lookup::Sums(sums(&resolved)),
        };
        let max_shift = round.max_shift.unwrap_or(Level::MAX);
        Ok(Self { part: round.part, edges, other_edges, lookup, slopes, level_range, max_shift })
    }

    /// Takes rows through this round. `tracks` has one per part; `codes` ends as it began.
    pub fn advance(&self, codes: &mut Vec<Vec<Code>>, tracks: &mut [Track]) {
        let other = tracks.get(self.part.other() as usize);
        codes.push(other.map(|other| bands_of(&other.levels(), &self.other_edges)).unwrap_or_default());
        let track = &mut tracks[self.part as usize];
        match &self.lookup {
            Lookup::Sums(shifts) => self.shift(shifts, codes, track),
            Lookup::OneLevel(patch) => patch.advance(codes, track),
        }
        codes.pop();
    }

    fn shift(&self, shifts: &Sums, codes: &[Vec<Code>], track: &mut Track) {
        let levels = track.levels();
        let bands = bands_of(&levels, &self.edges);
        shifts.add(codes, &bands, &mut track.shifts);
        if let Some(slopes) = &self.slopes {
            let mut totals = vec![0; levels.len()];
            slopes.add(codes, &bands, &mut totals);
            track.shifts.iter_mut().zip(totals.iter().zip(&levels)).for_each_wide(|(shift, (&slope, &level))| {
                let (least, most) = (f64::from(Level::MIN), f64::from(Level::MAX));
                *shift = nearest((f64::from(*shift) + rise(slope, level)).clamp(least, most)) as Level;
            });
        }
        let ((lowest, highest), most) = (self.level_range, self.max_shift);
        track.shifts.iter_mut().zip(&track.input_levels).for_each_wide(move |(shift, input)| {
            *shift = (*shift).max(-most).min(most).max(lowest - input).min(highest - input);
        });
    }
}

const MAX_EDGES: usize = 4096;

/// The levels within `range` at which some patch begins or stops applying.
fn edges_of(spans: impl Iterator<Item = (Level, Level)>, range: (Level, Level)) -> Vec<Level> {
    let ends = spans.flat_map(|(first, last)| [first, last.saturating_add(1)]);
    ends.filter(|&edge| edge > range.0 && edge <= range.1).collect::<BTreeSet<_>>().into_iter().collect()
}

fn bands_within((first, last): (Level, Level), lowest: Level, edges: &[Level]) -> Vec<Code> {
    let starts = std::iter::once(&lowest).chain(edges);
    (0..).zip(starts).filter(|(_, start)| (first..=last).contains(start)).map(|(band, _)| band).collect()
}
