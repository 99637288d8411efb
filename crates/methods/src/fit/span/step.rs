//! How far to shift a group: part of the way, so that overlapping groups share the mend.

use levelset_model::Level;

use super::{
    simulation::{Selection, Simulation, Trial},
    sums::BandSums,
};
use crate::fit::tuning::span::{FIRST_STEP_WINDOWS, LEAST_HALFWAY, MOST_LEFT, TIE_Z_SQUARED};

const LARGEST_STEP: f64 = (1 << 28) as f64;
const MOST_TRIALS: usize = 24;

pub(super) enum Step {
    Found(Level, Trial),
    /// As far as a jump of V allows.
    Last(Level, Trial),
    /// As far as the limit on a row's total shift allows.
    Limited(Level, Trial),
    /// The gap is mostly in rows that are at that limit.
    HeldBack,
    /// Every shift does too little or too much.
    Stuck,
}

/// This share of a Newton step, within the cap.
pub(super) fn newton(simulation: &Simulation, run: &BandSums, share: f64) -> Level {
    let size = (share * run.gap.abs() / run.slope.max(0.0)).min(FIRST_STEP_WINDOWS * simulation.window);
    -(size.round().max(1.0).copysign(run.gap)) as Level
}

/// Whether most of the gap is gone halfway through a step, and the rest could be chance. A quantile of tied labels has
/// a gap even where it is right, which the first level of a step takes away; the other levels would then follow noise.
fn rests_on_a_tie(simulation: &Simulation, selection: &Selection, run: &BandSums, leverage: f64, shift: Level) -> bool {
    let gap = run.gap + leverage * simulation.try_shift(selection, (shift + shift.signum()) / 2).gap_change;
    gap / run.gap < LEAST_HALFWAY && gap * gap < TIE_Z_SQUARED * run.variance
}

/// Begins with this `share` of a Newton step. Doubles one that does too little, and halves one that does too much.
pub(super) fn search(simulation: &Simulation, selection: &Selection, run: &BandSums, share: f64) -> Step {
    let leverage = simulation.leverage(selection, run.weight);
    // Were the gap of rows that cannot move made up by the others, overlapping groups would undo that without end.
    let blocked = simulation.blocked_gaps(selection, run.gap < 0.0);
    let [held, clamped] = blocked.map(|gap| (leverage * gap / run.gap).max(0.0));
    if held + clamped > 0.5 {
        return if held > clamped { Step::HeldBack } else { Step::Stuck };
    }
    let run = &BandSums { gap: run.gap * (1.0 - held - clamped), ..*run };
    let mut shift = newton(simulation, run, share);
    let (mut too_little, mut too_much) = (0, None);
    for _ in 0..MOST_TRIALS {
        let trial = simulation.try_shift(selection, shift);
        let left = 1.0 + leverage * trial.gap_change / run.gap;
        if left < 0.0 || (simulation.has_ties && rests_on_a_tie(simulation, selection, run, leverage, shift)) {
            let overshoots = |shift| leverage * simulation.try_shift(selection, shift).gap_change / run.gap < -1.0;
            if too_much.is_none() && too_little == 0 && overshoots(shift.signum()) {
                too_much = Some(shift.signum());
                break;
            }
            too_much = Some(shift);
        } else if left <= MOST_LEFT {
            return Step::Found(shift, trial);
        } else if 2 * trial.held_back > selection.len() {
            return Step::Limited(shift, trial);
        } else if trial.at_clamp == selection.len() {
            return if trial.gap_change == 0.0 { Step::Stuck } else { Step::Last(shift, trial) };
        } else {
            too_little = shift;
        }
        shift = too_much.map_or(2 * shift, |too_much| too_little + (too_much - too_little) / 2);
        if shift == too_little || f64::from(shift.abs()) > LARGEST_STEP {
            break;
        }
    }
    // Up to a jump of V the score still falls, though the gap does not. A quantile of tied labels lies on its upper
    // side.
    match too_much {
        Some(beyond) if beyond == too_little + 1 => Step::Last(beyond, simulation.try_shift(selection, beyond)),
        Some(_) if too_little != 0 => Step::Last(too_little, simulation.try_shift(selection, too_little)),
        _ => Step::Stuck,
    }
}
