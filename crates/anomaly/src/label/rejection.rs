//! The confidence under which it is cheapest to abstain.

use super::detector::confidence;
use crate::Costs;

/// `labelled` has the probability and the label of randomly chosen rows. The result lies from `least` to `most`, in
/// the middle of the stretch where their cost is lowest.
pub(super) fn min_confidence(labelled: &[(f64, bool)], (least, most): (f64, f64), costs: Costs) -> f64 {
    let saving = |&(probability, label): &(f64, bool)| {
        let cost = match (probability > 0.5, label) {
            (true, false) => costs.false_positive,
            (false, true) => costs.false_negative,
            _ => 0.0,
        };
        (confidence(probability), cost - costs.abstention)
    };
    let mut savings: Vec<(f64, f64)> =
        labelled.iter().map(saving).filter(|(own, _)| (least..most).contains(own)).collect();
    savings.sort_by(|a, b| a.0.total_cmp(&b.0));
    let middle = |from: f64, next: usize| 0.5 * (from + savings.get(next).map_or(most, |next| next.0));
    let (mut best, mut saved, mut passed) = ((0.0, middle(least, 0)), 0.0, 0);
    for tied in savings.chunk_by(|a, b| a.0 == b.0) {
        saved += tied.iter().map(|(_, saving)| saving).sum::<f64>();
        passed += tied.len();
        if saved > best.0 {
            best = (saved, middle(tied[0].0, passed));
        }
    }
    best.1
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_other_threshold_costs_less(rows in prop::collection::vec((0..=32u8, any::<bool>()), 0..40)) {
            let labelled: Vec<(f64, bool)> = rows.iter().map(|&(step, label)| (f64::from(step) / 32.0, label)).collect();
            let costs = Costs { false_positive: 1.0, false_negative: 3.0, abstention: 0.75 };
            let cost = |threshold: f64| -> f64 {
                let of_row = |&(p, label): &(f64, bool)| match (confidence(p) < threshold, p > 0.5, label) {
                    (true, ..) => 0.75,
                    (_, true, false) => 1.0,
                    (_, false, true) => 3.0,
                    _ => 0.0,
                };
                labelled.iter().map(of_row).sum()
            };
            let found = min_confidence(&labelled, (0.1, 0.8), costs);
            prop_assert!((0.1..=0.8).contains(&found));
            prop_assert!((10..=80).all(|percent| cost(found) <= cost(f64::from(percent) / 100.0)));
        }
    }
}
