use levelset_online::{Belief, Form};
use rand::{Rng, SeedableRng, rngs::StdRng};

const FORMS: [Form; 3] = [Form::Exact, Form::Quantized { bins: 40 }, Form::Discounted { bins: 40, discount: 0.99 }];

/// For each row, its threshold at each coverage.
fn play(form: Form, most: f64, scores: &[f64], coverages: &[f64]) -> Vec<Vec<f64>> {
    let mut belief = Belief::new(form, most);
    let round = |&score: &f64| {
        let mut thresholds = vec![0.0; coverages.len()];
        belief.thresholds(coverages, &mut thresholds);
        belief.learn(score);
        thresholds
    };
    scores.iter().map(round).collect()
}

/// In pinball loss, against the best fixed threshold.
fn regret(form: Form, scores: &[f64], coverage: f64) -> f64 {
    let loss = |threshold: f64, score: f64| (threshold - score) * (f64::from(threshold >= score) - coverage);
    let mut sorted = scores.to_vec();
    sorted.sort_by(f64::total_cmp);
    let best = sorted[(coverage * scores.len() as f64) as usize];
    let rounds = play(form, 1.0, scores, &[coverage]);
    rounds.iter().zip(scores).map(|(played, &score)| loss(played[0], score) - loss(best, score)).sum()
}

fn switching(rows: u32) -> Vec<f64> {
    (0..rows).map(|row| f64::from(1 - row % 2)).collect()
}

#[test]
fn the_switching_sequence_has_the_known_thresholds_and_regret() {
    let expected = [[0.5, 0.7], [0.5f64.sqrt(), 0.98995], [0.5, 0.84641], [0.66667, 1.0], [0.5, 0.94721]];
    for (found, expected) in play(Form::Exact, 1.0, &switching(5), &[0.5, 0.7]).concat().iter().zip(expected.concat()) {
        assert!((found - expected).abs() < 1e-5, "{found} for {expected}");
    }
    for (rows, coverage, expected) in
        [(50, 0.5, 1.18216), (10_000, 0.5, 23.7685), (50, 0.7, 0.35145), (10_000, 0.7, 0.35145)]
    {
        assert!((regret(Form::Exact, &switching(rows), coverage) - expected).abs() < 1e-4);
    }
}

#[test]
fn thresholds_invert_the_belief_and_never_cross() {
    let mut rng = StdRng::seed_from_u64(2);
    let coverages: Vec<f64> = (1..20).map(|step| f64::from(step) / 20.0 + 1e-7).collect();
    for (form, is_tied) in FORMS.into_iter().flat_map(|form| [(form, false), (form, true)]) {
        let score = |row: u32| match is_tied {
            true => f64::from(rng.random_range(0..=8)),
            false => rng.random_range(0.0..4.0) + f64::from(row / 100 % 2 * 4),
        };
        let scores: Vec<f64> = (0..300).map(score).collect();
        let centre = |score: f64| ((score * 5.0).floor().min(39.0) + 0.5) / 5.0;
        for (seen, thresholds) in play(form, 8.0, &scores, &coverages).iter().enumerate() {
            assert!(thresholds.is_sorted() && thresholds[0] >= 0.0 && thresholds[18] <= 8.0);
            let (mut prior, past) = (1.0 / (seen as f64 + 1.0).sqrt(), scores[..seen].iter());
            let atoms: Vec<(f64, f64)> = match form {
                Form::Exact => past.map(|&score| (score, 1.0 / seen as f64)).collect(),
                Form::Quantized { .. } => past.map(|&score| (centre(score), 1.0 / seen as f64)).collect(),
                Form::Discounted { .. } => {
                    prior = 0.1 / 1.09;
                    let start = (0..40).map(|bin| ((f64::from(bin) + 0.5) / 5.0, 0.99f64.powi(seen as i32) / 40.0));
                    past.rev()
                        .zip(0..)
                        .map(|(&score, age)| (centre(score), 0.01 * 0.99f64.powi(age)))
                        .chain(start)
                        .collect()
                }
            };
            let believed = |at: f64| {
                prior * at / 8.0
                    + (1.0 - prior) * atoms.iter().filter(|atom| atom.0 <= at).map(|atom| atom.1).sum::<f64>()
            };
            for (&coverage, &threshold) in coverages.iter().zip(thresholds) {
                assert!(believed(threshold + 1e-8) >= coverage && believed(threshold - 1e-8) < coverage, "{form:?}");
            }
        }
    }
}

#[test]
fn regret_is_within_its_bound_at_every_coverage() {
    let mut rng = StdRng::seed_from_u64(3);
    let rising = (0..10_000).map(|row| f64::from(row) / 1e4).collect();
    for scores in [switching(10_000), rising, (0..10_000).map(|_| rng.random::<f64>().powi(3)).collect()] {
        for coverage in [0.05, 0.5, 0.7, 0.95] {
            let reach = f64::max(coverage, 1.0 - coverage);
            let bound = reach * reach * (1.5 * 100.0 + 0.5);
            assert!(regret(Form::Exact, &scores, coverage) <= bound);
            assert!(regret(Form::Quantized { bins: 100 }, &scores, coverage) <= bound + reach * 100.0);
        }
    }
}

#[test]
fn independent_scores_are_covered_as_asked() {
    let mut rng = StdRng::seed_from_u64(4);
    let scores: Vec<f64> = (0..20_000).map(|_| rng.random::<f64>().powi(2)).collect();
    let coverages = [0.1, 0.5, 0.9];
    for (row, thresholds) in play(Form::Exact, 1.0, &scores, &coverages).iter().enumerate().skip(100) {
        let (root, chance) = ((row as f64 + 1.0).sqrt() - 1.0, ((2.0f64 / 1e-6).ln() / (2.0 * row as f64)).sqrt());
        for (coverage, threshold) in coverages.iter().zip(thresholds) {
            let excess = threshold.sqrt() - coverage;
            assert!(-(1.0 - coverage) / root - chance <= excess && excess <= coverage / root + chance);
        }
    }
}

#[test]
fn only_the_discounted_form_follows_a_shift() {
    let mut rng = StdRng::seed_from_u64(5);
    let scores: Vec<f64> = (0..11_000).map(|row| rng.random_range(0.0..if row < 10_000 { 0.3 } else { 1.0 })).collect();
    let covered = FORMS.map(|form| {
        let rounds = play(form, 1.0, &scores, &[0.9]);
        (10_500..11_000).filter(|&row| scores[row] <= rounds[row][0]).count() as f64 / 500.0
    });
    assert!(covered[0] < 0.5 && covered[1] < 0.5 && (covered[2] - 0.9).abs() < 0.04, "{covered:?}");
}

#[test]
fn a_stored_belief_goes_on_as_it_would_have() {
    let mut rng = StdRng::seed_from_u64(6);
    let scores: Vec<f64> = (0..200).map(|_| rng.random()).collect();
    for form in FORMS {
        let mut belief = Belief::new(form, 1.0);
        for (&score, expected) in scores.iter().zip(play(form, 1.0, &scores, &[0.2, 0.9])) {
            let text = serde_json::to_string(&belief.store()).unwrap();
            belief = Belief::restore(form, 1.0, serde_json::from_str(&text).unwrap()).unwrap();
            let mut thresholds = [0.0; 2];
            belief.thresholds(&[0.2, 0.9], &mut thresholds);
            assert_eq!(thresholds[..], expected);
            belief.learn(score);
        }
    }
}
