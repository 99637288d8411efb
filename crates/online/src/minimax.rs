//! One round's game, solved exactly. Some best strategy mixes at most two grid points, and each step here is O(m).

use crate::Mixture;

/// What playing a grid point costs: `base + slope × z`, where the adversary picks z from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub base: f64,
    pub slope: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Solution {
    pub mixture: Mixture,
    /// The most that the adversary can make it cost.
    pub value: f64,
}

/// For a mean, z is the mean of the label. Of equally good single points, the one nearest to `near` is played.
pub fn mean(lines: &[Line], near: usize) -> Solution {
    let lowest_at = |z: f64| least(lines.iter().map(|line| line.base + line.slope * z), near).0;
    let single = best_single(lines.iter().map(|line| line.base + line.slope.max(0.0)), near);
    let (mut rising, mut falling) = (lowest_at(0.0), lowest_at(1.0));
    let mut best: Option<Solution> = None;
    // The lowest line where these two cross replaces the one that slopes as it does, until none is lower.
    while lines[rising].slope > 0.0 && lines[falling].slope < 0.0 {
        let pair = pair(lines, rising, falling, 0.0);
        if best.is_some_and(|best| pair.value >= best.value) {
            break;
        }
        best = Some(pair);
        let (up, down) = (lines[rising], lines[falling]);
        let lowest = lowest_at((down.base - up.base) / (up.slope - down.slope));
        *(if lines[lowest].slope > 0.0 { &mut rising } else { &mut falling }) = lowest;
    }
    best.filter(|pair| pair.value < single.value).unwrap_or(single)
}

/// For a quantile, z is the label's distribution function at the point, whose slope is at most `lipschitz`.
/// The points are i/(m + 1), for i from 1 to m.
pub fn quantile(lines: &[Line], lipschitz: f64, near: usize) -> Solution {
    let rise = lipschitz / (lines.len() + 1) as f64;
    let reach = |steps: usize| (rise * steps as f64).min(1.0);
    let worst = |(level, line): (usize, &Line)| {
        line.base + line.slope * if line.slope > 0.0 { reach(level + 1) } else { 1.0 - reach(lines.len() - level) }
    };
    let mut best = best_single(lines.iter().enumerate().map(worst), near);
    while let Some((rising, falling)) = most_contradictory(lines, best.value, rise) {
        let pair = pair(lines, rising, falling, reach(rising.saturating_sub(falling)));
        if pair.value >= best.value {
            break;
        }
        best = pair;
    }
    best
}

/// For every point to cost `value`, z needs a floor where the line rises and a ceiling where it falls. This finds
/// a floor and a ceiling that no distribution function can meet together, and so a pair that costs less.
fn most_contradictory(lines: &[Line], value: f64, rise: f64) -> Option<(usize, usize)> {
    let (mut highest_floor, mut lowest_ceiling) = ((f64::NEG_INFINITY, 0), (f64::INFINITY, 0));
    let mut worst = (0.0, None);
    for (level, line) in lines.iter().enumerate().filter(|(_, line)| line.slope != 0.0) {
        let bound = (value - line.base) / line.slope;
        let tilted = bound - rise * level as f64;
        let (excess, pair) = if line.slope > 0.0 {
            if bound > highest_floor.0 {
                highest_floor = (bound, level);
            }
            (tilted - lowest_ceiling.0, (level, lowest_ceiling.1))
        } else {
            if tilted < lowest_ceiling.0 {
                lowest_ceiling = (tilted, level);
            }
            (highest_floor.0 - bound, (highest_floor.1, level))
        };
        if excess > worst.0 {
            worst = (excess, Some(pair));
        }
    }
    worst.1
}

/// The mixture in which z cancels, except for the `gap` by which it may be higher at the rising point.
fn pair(lines: &[Line], rising: usize, falling: usize, gap: f64) -> Solution {
    let (up, down) = (lines[rising], lines[falling]);
    let chance = down.slope / (down.slope - up.slope);
    Solution {
        mixture: Mixture { first: rising, second: falling, chance_of_first: chance },
        value: chance * (up.base + up.slope * gap) + (1.0 - chance) * down.base,
    }
}

fn best_single(values: impl Iterator<Item = f64>, near: usize) -> Solution {
    let (level, value) = least(values, near);
    Solution { mixture: Mixture::only(level), value }
}

fn least(values: impl Iterator<Item = f64>, near: usize) -> (usize, f64) {
    let better = |best: (usize, f64), next: (usize, f64)| {
        if (next.1, next.0.abs_diff(near)) < (best.1, best.0.abs_diff(near)) { next } else { best }
    };
    values.enumerate().fold((0, f64::INFINITY), better)
}
