//! A map of levels that is straight between its knots, and the patches that carry it out.

use levelset_model::{Level, Patch, SLOPE_STEPS, bands_of};

/// A slope, and its product with a level, must fit in a [`Level`].
const STEEPEST: f64 = (1 << 29) as f64;

/// The first and the last piece go on beyond the knots. With one knot, the map is a shift.
#[derive(Clone)]
pub(super) struct Polyline {
    pub knots: Vec<Level>,
    /// The level that each knot goes to.
    pub values: Vec<f64>,
}

/// For each row, its piece and how far along that it lies.
pub(super) struct Places {
    pub pieces: Vec<u16>,
    pub shares: Vec<f64>,
}

impl Polyline {
    pub fn identity(knot: Level) -> Self {
        Self { knots: vec![knot], values: vec![f64::from(knot)] }
    }

    pub fn places(&self, levels: &[Level]) -> Places {
        let knots = &self.knots;
        let pieces = bands_of(levels, knots.get(1..knots.len() - 1).unwrap_or_default());
        let share = |(&piece, level): (&u16, &Level)| match knots[usize::from(piece)..] {
            [from, to, ..] => f64::from(level - from) / f64::from(to - from),
            _ => 0.0,
        };
        Places { shares: pieces.iter().zip(levels).map(share).collect(), pieces }
    }

    /// How far it moves rows at these places.
    pub fn shifts(&self, places: &Places) -> Vec<f64> {
        let mut at_knots: Vec<f64> =
            self.values.iter().zip(&self.knots).map(|(to, &from)| to - f64::from(from)).collect();
        at_knots.push(0.0);
        places.interpolate(&at_knots)
    }

    /// The same map, as nearly as other knots allow.
    pub fn on(&self, knots: Vec<Level>) -> Self {
        let shifts = self.shifts(&self.places(&knots));
        Self { values: knots.iter().zip(shifts).map(|(&knot, shift)| f64::from(knot) + shift).collect(), knots }
    }

    /// The same map, but flat from its outermost knots to the ends of a range.
    pub fn flat_beyond(&self, (lowest, highest): (Level, Level)) -> Self {
        let points = self.knots.iter().copied().zip(self.values.iter().copied());
        let last = (highest, self.values[self.values.len() - 1]);
        let mut points = Vec::from_iter([(lowest, self.values[0])].into_iter().chain(points).chain([last]));
        points.dedup_by_key(|(knot, _)| *knot);
        let (knots, values) = points.into_iter().unzip();
        Self { knots, values }
    }

    /// One for each piece, told from its level nearest to `middle`. Slopes are rounded down, so no piece ends above
    /// the start of the next, and values that never fall give levels that never do.
    pub fn patches(&self, middle: Level, (lowest, highest): (Level, Level)) -> Vec<Patch> {
        let last = self.knots.len().saturating_sub(2);
        let patch = |piece: usize| {
            let (from, start) = (self.knots[piece], self.values[piece].round());
            let slope = self.knots.get(piece + 1).map_or(0.0, |&to| {
                let slope = (self.values[piece + 1].round() - start) / f64::from(to - from) - 1.0;
                let most = STEEPEST / f64::from(from.abs().max(to.abs())).max(SLOPE_STEPS);
                (slope.clamp(-most, most) * SLOPE_STEPS).floor() / SLOPE_STEPS
            });
            let levels = (
                if piece == 0 { lowest } else { from },
                if piece == last { highest } else { self.knots[piece + 1] - 1 },
            );
            let patch =
                Patch { levels, shift: (start - f64::from(from)) as Level, slope, pivot: from, ..Patch::default() };
            let pivot = if slope == 0.0 { 0 } else { middle.clamp(levels.0, levels.1) };
            Patch { shift: patch.shift_at(pivot), pivot, ..patch }
        };
        (0..=last).map(patch).filter(|patch| patch.shift != 0 || patch.slope != 0.0).collect()
    }
}

impl Places {
    /// Each row's value on the straight lines between those of the knots.
    fn interpolate(&self, at_knots: &[f64]) -> Vec<f64> {
        let one = |(&piece, share): (&u16, &f64)| {
            let piece = usize::from(piece);
            at_knots[piece] + share * (at_knots[piece + 1] - at_knots[piece])
        };
        self.pieces.iter().zip(&self.shares).map(one).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(0), ..ProptestConfig::with_cases(200) })]

        #[test]
        fn patches_follow_the_map_and_keep_its_order(steps in prop::collection::vec((1..900, -300.0..2000.0f64), 2..8)) {
            let (mut map, mut end) = (Polyline { knots: Vec::new(), values: Vec::new() }, (-2000, -1500.3));
            for (run, rise) in steps {
                end = (end.0 + run, end.1 + rise.max(0.0));
                map.knots.push(end.0);
                map.values.push(end.1);
            }
            let (levels, patches) = (Vec::from_iter(-3000..6000), map.patches(100, (-3000, 6000)));
            let shift = |level: Level| {
                let patch = patches.iter().find(|patch| (patch.levels.0..=patch.levels.1).contains(&level));
                patch.map_or(0, |patch| patch.shift_at(level))
            };
            prop_assert!(levels.iter().map(|&level| level + shift(level)).is_sorted());
            let inner = Vec::from_iter(map.knots[0]..=end.0);
            for (&level, wanted) in inner.iter().zip(map.shifts(&map.places(&inner))) {
                prop_assert!((f64::from(shift(level)) - wanted).abs() < 2.0);
            }
        }
    }
}
