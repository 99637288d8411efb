//! The smooth map of the prediction, and the slopes of groups.

use levelset_methods::*;
use levelset_model::WeightKind;

use crate::{rates::assert_rate_at_most, world::*};

type Distortion = fn(f64) -> f64;

/// Rows whose true logit is normal, and whose prediction is a distortion of it. With their true probabilities.
fn distorted(count: usize, seed: u64, distort: impl Fn(usize, f64) -> f64) -> (Rows, Vec<f64>) {
    let mut truths = Vec::new();
    let data = rows(count, 3, seed, |shop, _, rng| {
        let logit = 2.0 * normal(rng) - 1.0;
        truths.push(sigmoid(logit));
        (distort(shop, logit), coin(sigmoid(logit), rng))
    });
    (data, truths)
}

/// How much higher the expected log loss is than the truth's.
fn divergence(outputs: &[f64], truths: &[f64]) -> f64 {
    let term = |truth: f64, output: f64| truth * (truth / output.max(1e-15)).ln();
    mean(outputs.iter().zip(truths).map(|(&output, &truth)| term(truth, output) + term(1.0 - truth, 1.0 - output)))
}

#[test]
fn distorted_scores_come_back_to_the_truth() {
    // Clipping loses what no map can bring back: 0.0008, by numerical integration.
    let distortions: [(Distortion, f64); 5] = [
        (|logit| sigmoid(8.0 * logit), 0.0),
        (|logit| sigmoid(logit / 10.0), 0.0),
        (|logit| sigmoid(logit + 100f64.ln()), 0.0),
        (|logit| sigmoid(-logit), 0.0),
        (|logit| if logit.abs() < 3.0 { sigmoid(logit) } else { f64::from(logit > 0.0) }, 0.0008),
    ];
    for (number, (distort, lost)) in distortions.into_iter().enumerate() {
        let [(data, _), (fresh, truths)] = [1, 2].map(|seed| distorted(20_000, seed, |_, logit| distort(logit)));
        for method in [Method::Span, Method::Boost] {
            let (model, _) =
                fit(&MethodConfig { method: method(ShiftConfig::default()), ..design("probability") }, &data);
            let left = divergence(&predict(&model, &fresh), &truths);
            assert!(left < lost + 0.0006 && model.patch_count() < 8, "{number}: {left}, {}", model.patch_count());
        }
    }
}

#[test]
fn a_large_table_is_mended_whether_its_fault_is_gross_or_mild() {
    for (sharpness, has_map) in [(5.0, true), (1.1, false)] {
        let (data, truths) = distorted(150_000, 1, |_, logit| sigmoid(sharpness * logit));
        let (model, _) = fit(&design("probability"), &data);
        assert!(!has_map || model.rounds[0].patches.iter().all(|patch| patch.when.is_empty()));
        assert!(divergence(&predict(&model, &data), &truths) < 0.0002, "{sharpness}");
    }
}

#[test]
fn a_straight_map_is_that_of_logistic_regression() {
    let (data, _) = distorted(3000, 3, |_, logit| sigmoid(2.5 * logit + 1.0));
    let logits: Vec<f64> = data.predictions.iter().map(|p| (p / (1.0 - p)).ln()).collect();
    let (mut intercept, mut slope) = (0.0, 0.0);
    for _ in 0..2000 {
        let errors: Vec<f64> =
            logits.iter().zip(&data.labels).map(|(x, y)| sigmoid(intercept + slope * x) - y).collect();
        intercept -= mean(errors.iter().copied());
        slope -= 0.1 * mean(errors.iter().zip(&logits).map(|(error, x)| error * x));
    }
    let (model, _) = fit(&design("probability"), &data);
    assert_eq!((model.patch_count(), model.format_version), (1, 3));
    for (output, logit) in predict(&model, &data).iter().zip(&logits) {
        assert!((output - sigmoid(intercept + slope * logit)).abs() < 0.001, "{output} at {logit}");
    }
}

#[test]
fn one_prediction_for_all_rows_goes_to_their_rate() {
    let mut weighted = rows(2000, 1, 1, |_, _, _| (0.5, 0.0));
    weighted.labels = (0..2000).map(|row| f64::from(row % 2)).collect();
    weighted.weights = Some(weighted.labels.iter().map(|label| 99.0 - 98.0 * label).collect());
    weighted.features.clear();
    for kind in [WeightKind::Sampling, WeightKind::Counts] {
        let mut design = MethodConfig { features: Vec::new(), ..design("probability") };
        (design.roles.weight, design.roles.weights_are) = (Some("w".into()), kind);
        assert!((mean(predict(&fit(&design, &weighted).0, &weighted)) - 0.01).abs() < 1e-4);
    }
    let zeros = rows(5000, 1, 2, |_, _, rng| (0.0, coin(0.0118, rng)));
    let output = mean(predict(&fit(&design("probability"), &zeros).0, &zeros));
    assert!((output / mean(zeros.labels.iter().copied()) - 1.0).abs() < 0.01, "{output}");
}

#[test]
fn a_group_gets_its_own_slope() {
    let sharpness = [1.0, 0.5, 2.0];
    let [(data, _), (fresh, truths)] =
        [1, 2].map(|seed| distorted(30_000, seed, |shop, logit| sigmoid(sharpness[shop] * logit)));
    let (model, _) = fit(&design("probability"), &data);
    let patches = model.rounds.iter().flat_map(|round| &round.patches);
    assert!(patches.filter(|patch| !patch.when.is_empty() && patch.slope != 0.0).count() >= 2);
    let [before, after] = [&fresh.predictions, &predict(&model, &fresh)].map(|outputs| divergence(outputs, &truths));
    assert!(after < 0.1 * before, "{after} of {before}");
}

#[test]
fn what_is_within_the_tolerance_is_left() {
    let (data, _) = distorted(20_000, 4, |_, logit| sigmoid(1.3 * logit));
    let patches = |tolerance| {
        let method = Method::Span(ShiftConfig { tolerance, ..ShiftConfig::default() });
        fit(&MethodConfig { method, ..design("probability") }, &data).1.patches
    };
    assert!(patches(Tolerance::default()) > 0 && patches(Tolerance::Absolute(0.3)) == 0);
}

/// The least count at or under which nine labels in ten lie.
fn poisson_quantile(rate: f64) -> f64 {
    use statrs::distribution::{DiscreteCDF, Poisson};
    (0u32..).find(|&count| Poisson::new(rate).unwrap().cdf(count.into()) >= 0.9).unwrap().into()
}

#[test]
fn quantiles_of_tied_labels_are_mended_and_not_made_worse() {
    use rand::Rng;
    let counts = |rows_wanted: usize, seed: u64, error: f64| {
        rows(rows_wanted, 10, seed, |shop, _, rng| {
            let rate = (0.5 * normal(rng) - 0.5).exp();
            let true_rate = rate * if shop < 3 { error } else { 1.0 };
            (poisson_quantile(rate), rng.sample(rand_distr::Poisson::new(true_rate).unwrap()))
        })
    };
    let design = by_default("quantile:0.9", Method::Span);
    let change = |data: &Rows, fresh: &Rows| {
        loss(&design, &predict(&fit(&design, data).0, fresh), fresh) / loss(&design, &fresh.predictions, fresh) - 1.0
    };
    let fresh = counts(20_000, 100, 1.0);
    assert_rate_at_most(0.05, (0..40).map(|seed| change(&counts(1000, seed, 1.0), &fresh) > 0.002));
    assert!(change(&counts(10_000, 1, 2.5), &counts(20_000, 100, 2.5)) < -0.15);
}

#[test]
fn amounts_that_are_a_thousand_times_too_large_come_back() {
    let world = |seed: u64, factor: f64, offset: f64| {
        rows(10_000, 2, seed, |_, _, rng| {
            let centre = 2.0 * normal(rng);
            (factor * (centre + offset), centre + normal(rng))
        })
    };
    for (property, offset) in [("mean", 0.0), ("quantile:0.9", 1.2816)] {
        for monotone in [false, true] {
            let design = MethodConfig {
                method: Method::Span(ShiftConfig { monotone, ..Default::default() }),
                ..design(property)
            };
            let (fresh, right) = (world(2, 1000.0, offset), world(2, 1.0, offset));
            let outputs = predict(&fit(&design, &world(1, 1000.0, offset)).0, &fresh);
            let excess = loss(&design, &outputs, &fresh) / loss(&design, &right.predictions, &right) - 1.0;
            assert!(excess < 0.01, "{property}, {monotone}: {excess}");
        }
    }
}

#[test]
fn a_few_split_keys_do_not_hide_gross_overconfidence() {
    let (mut data, truths) = distorted(6000, 1, |_, logit| sigmoid(6.0 * logit));
    let mut design = by_default("probability", Method::Span);
    design.roles.split_by = Some("day".into());
    for keys in [2, 3, 5] {
        data.units = (0..6000).map(|row| 2 * (row % keys)).collect();
        let (model, report) = fit(&design, &data);
        assert!(report.improved && divergence(&predict(&model, &data), &truths) < 0.003, "{keys}");
    }
}

#[test]
fn a_bent_map_of_amounts_does_not_guess_beyond_its_rows() {
    let data = rows(3000, 1, 1, |_, _, rng| {
        let score = normal(rng).exp();
        (score, (1.0 + score * score).min(9.0) * (0.1 * normal(rng)).exp())
    });
    let model = fit(&design("mean"), &data).0;
    let far = Rows { predictions: vec![1e-6, 1e6], ..take(&data, &[0, 0]) };
    let outputs = predict(&model, &far);
    assert!((outputs[0] - 1.0).abs() < 0.2 && (outputs[1] - 9.0).abs() < 2.0, "{outputs:?}");
}
