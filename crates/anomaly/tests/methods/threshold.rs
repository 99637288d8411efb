use levelset_anomaly::{Costs, threshold::*};
use proptest::{prelude::*, test_runner::RngSeed};
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::{mean, normal};

const COSTS: Costs = Costs { false_positive: 1.0, false_negative: 1.0, abstention: 0.1 };
const PRIOR: Prior = Prior { zero: 0.01, high: 0.01 };

/// Counts the scores in this many parts, which then merge. Beside the fit is how many passes it took.
fn fitted(scores: &[f64], contamination: &Contamination, parts: usize) -> (ThresholdModel, ThresholdReport, usize) {
    let mut passes = 0;
    let mut count = |range| {
        passes += 1;
        let mut all = Histogram::new(range);
        for part in scores.chunks(scores.len().div_ceil(parts)).rev() {
            let mut own = Histogram::new(range);
            part.chunks(8192).for_each(|batch| own.add(batch.iter().copied()));
            all.merge(own);
        }
        Ok::<_, ()>(all)
    };
    let (model, report) =
        fit("s", count(ScoreRange::ALL).unwrap(), contamination, None, COSTS, count).unwrap().unwrap();
    (model, report, passes)
}

/// |2P − 1|, with the binomial's terms added one by one.
fn naive_confidence(scores: &[f64], share: f64, score: f64) -> f64 {
    let n = scores.len();
    let p = (1 + scores.iter().filter(|&&own| own <= score).count()) as f64 / (n + 2) as f64;
    let mut ln_terms = vec![0.0];
    (0..n).for_each(|j| ln_terms.push(ln_terms[j] + ((n - j) as f64 / (j + 1) as f64 * p / (1.0 - p)).ln()));
    let largest = ln_terms.iter().copied().fold(f64::MIN, f64::max);
    let sum = |terms: &[f64]| terms.iter().map(|term| (term - largest).exp()).sum::<f64>();
    (2.0 * sum(&ln_terms[n - (n as f64 * share) as usize + 1..]) / sum(&ln_terms) - 1.0).abs()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

    #[test]
    fn the_confidence_is_the_binomials_with_or_without_ties(
        steps in prop::collection::vec(-60..60, 50..400),
        share in 0.02..0.5,
        parts in 1..5usize,
    ) {
        let scores: Vec<f64> = steps.iter().map(|&step| f64::from(step) / 4.0).collect();
        let (model, report, _) = fitted(&scores, &Contamination::given(share), parts);
        for score in (-130..130).map(|step| f64::from(step) / 8.0) {
            prop_assert!((model.flag(score).confidence - naive_confidence(&scores, share, score)).abs() < 1e-9);
        }
        prop_assert_eq!(scores.iter().filter(|&&score| model.flag(score).anomaly).count() as u64, report.flagged);
        prop_assert!(report.flagged as f64 <= share * scores.len() as f64 + 1.0);
    }
}

#[test]
fn more_scores_than_buckets_are_still_ranked_exactly_in_any_number_of_parts() {
    let mut rng = StdRng::seed_from_u64(1);
    // Nearly all lie within a billionth of 1, and a few are enormous.
    let mut scores: Vec<f64> =
        (0..700_000).map(|row| if row % 9000 == 0 { 1e60 } else { 1.0 + 1e-9 * normal(&mut rng) }).collect();
    let (model, report, passes) = fitted(&scores, &Contamination::given(0.1), 1);
    assert!(passes > 1 && report.notes.is_empty(), "{passes} {:?}", report.notes);
    assert_eq!(format!("{model:?}"), format!("{:?}", fitted(&scores, &Contamination::given(0.1), 7).0));
    scores.sort_by(f64::total_cmp);
    assert_eq!(report.flagged, scores.iter().filter(|&&score| score > scores[629_999]).count() as u64);
    for rank in [0, 627_000, 629_500, 629_990, 630_200, 631_000, 699_999] {
        assert!((model.flag(scores[rank]).confidence - naive_confidence(&scores, 0.1, scores[rank])).abs() < 1e-8);
    }
}

#[test]
fn new_rows_meet_the_expected_abstention_and_the_cost_bound() {
    let mut rng = StdRng::seed_from_u64(2);
    let (mut abstained, mut costs, mut report) = (Vec::new(), Vec::new(), None);
    for _ in 0..200 {
        let mut draw = |count: usize| Vec::from_iter((0..count).map(|_| normal(&mut rng)));
        let (model, own, _) = fitted(&draw(1000), &Contamination::given(0.1), 1);
        let flags: Vec<Flag> = draw(2000).into_iter().map(|score| model.flag(score)).collect();
        abstained.push(mean(flags.iter().map(|flag| f64::from(flag.abstain))));
        // The worst detector: the anomalies are a tenth of the rows that it passes.
        let cost = 0.1 + mean(flags.iter().map(|flag| if flag.abstain { 0.1 } else { f64::from(flag.anomaly) }));
        costs.push(cost);
        report = Some(own);
    }
    let report = report.unwrap();
    assert!((mean(abstained) - report.expected_abstention).abs() < 0.004);
    assert!((mean(costs) - report.cost_bound).abs() < 0.003);
}

/// Two detectors that both score this share of rows higher.
fn detectors(rows: usize, share: f64, rng: &mut StdRng) -> Vec<Vec<f64>> {
    let lifts: Vec<f64> = (0..rows).map(|_| 3.0 * f64::from(rng.random_bool(share))).collect();
    (0..2).map(|_| lifts.iter().map(|lift| (lift + 0.4 * normal(rng)).exp()).collect()).collect()
}

#[test]
fn the_estimate_follows_the_share_of_clear_anomalies() {
    let mut rng = StdRng::seed_from_u64(3);
    for share in [0.02, 0.05, 0.1] {
        let scores = detectors(600, share, &mut rng);
        let truth = mean(scores[0].iter().map(|&score| f64::from(score > 4.5)));
        let (model, report, _) = fitted(&scores[0], &Contamination::estimate(&scores, PRIOR).unwrap(), 1);
        let ContaminationReport { mean: estimate, interval: [lower, upper], .. } = report.contamination;
        assert!(lower < truth && truth < upper && (estimate - truth).abs() < 0.03, "{truth}: {report:?}");
        let abstained = mean(scores[0].iter().map(|&score| f64::from(model.flag(score).abstain)));
        assert!((abstained - report.expected_abstention).abs() < 0.01, "{abstained}: {report:?}");
        assert!(report.expected_abstention > upper - lower && !model.flag(0.5).abstain);
    }
}

#[test]
fn one_score_of_normal_shape_is_enough_for_clear_anomalies() {
    let mut rng = StdRng::seed_from_u64(5);
    for _ in 0..5 {
        let scores = (0..500).map(|row| normal(&mut rng) + 5.0 * f64::from(row % 20 == 0)).collect();
        let estimate = Contamination::estimate(&[scores], PRIOR).unwrap().mean();
        assert!((estimate - 0.05).abs() < 0.035, "{estimate}");
    }
}

#[test]
fn an_estimate_that_fails_says_so() {
    let mut rng = StdRng::seed_from_u64(4);
    let none = (0..3).map(|_| (0..400).map(|_| normal(&mut rng)).collect()).collect();
    let many = vec![(0..400).map(|row| normal(&mut rng) + 20.0 * f64::from(row % 4 == 0)).collect()];
    for (scores, words) in [
        (none, "no anomalies"),
        (many, "over 15%"),
        (vec![vec![1.0; 100]], "one score"),
        (vec![vec![1.0, 2.0]], "needs 30 rows"),
    ] {
        let error = Contamination::estimate(&scores, PRIOR).unwrap_err();
        assert!(error.contains(words) && error.contains("--contamination"), "{error}");
    }
}
