//! One part's round of shrunk shifts, fitted on some first blocks of periods.

use levelset_model::{Level, Part, Round};
use rayon::prelude::*;

use super::{
    backfit::{Effects, Pass},
    factors::{Factor, Groups},
    overlap::SortedSample,
    period_sums::{FactorSums, PeriodSums},
    timeline::Timeline,
};
use crate::aggregate::{
    encoded_sample::EncodedSample, encoder::Encoder, part::PartSpec, statistic::Aggregator, trial_rounds::TrialRounds,
};
use crate::fit::tuning::{
    span::{FALSE_START_RATE, FIRST_STEP_WINDOWS},
    time::{DAMPING, NEGLIGIBLE, SETTLED},
};

const MOST_PASSES: usize = 6;

/// Where a part's round begins.
pub(super) struct Start<'a> {
    pub part: Part,
    /// The job's own rounds, and further ones that only this fit has.
    pub rounds: &'a [Round],
    pub earlier: Vec<Round>,
}

/// A round for each number of first `blocks`, which must rise. Any of them may have no patches.
///
/// Passes are made at the effects of the first alone, so that no fit depends on later labels.
pub(super) fn fit<A: Aggregator>(
    encoder: &Encoder,
    sample: &mut EncodedSample,
    timeline: &Timeline,
    Start { part, rounds, earlier }: Start,
    blocks: &[usize],
    aggregator: &mut A,
) -> Result<Vec<Round>, A::Error> {
    let (spec, earlier) = (PartSpec::of(part), TrialRounds::new(encoder, earlier)?);
    let (context, mut rows) = (encoder.context(&spec), sample.after(encoder, rounds)?);
    earlier.advance(encoder, &mut rows);
    let groups = Groups::new(encoder, sample, part, &rows)?;
    let factors = groups.factors(context.columns);
    let sorted = SortedSample::new(encoder, context, &groups, &rows, &timeline.edges, sample.inflation);

    let mut effects = Effects::zero(&factors);
    let mut passes = 0;
    loop {
        let current = TrialRounds::new(encoder, vec![round(&sorted, &factors, &effects.shifts)])?;
        let mut moved = rows.clone();
        current.advance(encoder, &mut moved);
        let window = sample.window(&encoder.part_rows(&spec, moved), context.scale);
        let (edges, earlier) = (timeline.edges.clone(), earlier.clone());
        let request = PeriodSums { groups: groups.clone(), edges, window, earlier, current };
        let tables = aggregator.aggregate(rounds, &request)?.into_sets(&groups.family)?;
        let sums = factors.par_iter().map(|factor| FactorSums::new(factor, &tables)).collect();
        drop(tables);
        let shifts: Vec<Vec<f64>> =
            effects.shifts.iter().map(|own| own.iter().map(|one| one.round()).collect()).collect();
        let before = sorted.shifts(&factors, &shifts);
        let terms = sorted.terms(&before, window);
        let pass = Pass { sample: &sorted, factors: &factors, timeline, sums, shifts, window, terms };
        let [steady, first] = pass.fit(blocks[0], effects, if passes == 0 { 2 } else { 1 });
        effects = steady;
        passes += 1;
        let after = sorted.shifts(&factors, &effects.shifts);
        let squares: f64 = before.iter().zip(&after).map(|(before, after)| (after - before).powi(2)).sum();
        if passes == MOST_PASSES || squares <= (SETTLED * window).powi(2) * after.len() as f64 {
            let published = |(index, &blocks): (usize, &usize)| {
                let own = if index == 0 { first.clone() } else { pass.fit(blocks, effects.clone(), 1)[1].clone() };
                round(&sorted, &factors, &published(own, FIRST_STEP_WINDOWS * window))
            };
            return Ok(blocks.par_iter().enumerate().map(published).collect());
        }
    }
}

/// The effects after damping, without those that are not worth a patch.
///
/// A shift counts as no larger than `far`. If not, one gross error would make every other patch seem negligible.
fn published(Effects { mut shifts, findings }: Effects, far: f64) -> Vec<Vec<f64>> {
    // Where nothing is off, twice the evidence is at most like χ² with one degree of freedom.
    let chance = |evidence: f64| libm::erfc(evidence.max(0.0).sqrt());
    let is_any_off =
        findings.iter().any(|finding| chance(finding.evidence) * (findings.len() as f64) < FALSE_START_RATE);
    let mut gains = Vec::new();
    for (factor, (shifts, finding)) in shifts.iter_mut().zip(&findings).enumerate() {
        for (cell, shift) in shifts.iter_mut().enumerate().filter(|(_, shift)| **shift != 0.0) {
            let damping = DAMPING * finding.shock_variance / (finding.shock_variance + *shift * *shift);
            *shift *= if is_any_off { 1.0 - damping } else { 0.0 };
            gains.push((shift.abs().min(far).powi(2) * finding.slopes[cell], factor, cell));
        }
    }
    gains.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut allowance = NEGLIGIBLE * gains.iter().map(|(gain, ..)| gain).sum::<f64>();
    for (gain, factor, cell) in gains {
        allowance -= gain;
        if allowance < 0.0 {
            break;
        }
        shifts[factor][cell] = 0.0;
    }
    shifts
}

fn round(sample: &SortedSample, factors: &[Factor], shifts: &[Vec<f64>]) -> Round {
    let mut patches = Vec::new();
    for (factor, shifts) in factors.iter().zip(shifts) {
        let shifts = shifts.iter().map(|shift| shift.round() as Level).enumerate().filter(|&(_, shift)| shift != 0);
        patches.extend(shifts.map(|(cell, shift)| sample.groups.patch(sample.context, &factor.group(cell), shift)));
    }
    Round { part: sample.groups.part, max_shift: None, patches }
}
