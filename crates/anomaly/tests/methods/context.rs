use levelset_anomaly::context::*;
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::{mean, names, normal};

/// Rows with their true standardised values.
struct World {
    x: [Vec<f64>; 1],
    shops: Vec<String>,
    values: Vec<f64>,
    truth: Vec<f64>,
}

/// One row in 50 has an `x` above 3. Each shop has a level and a spread of its own.
fn world(rows: usize, shops: u32, rng: &mut StdRng) -> World {
    let x: Vec<f64> = (0..rows).map(|row| rng.random_range(if row % 50 == 0 { 3.0..6.0 } else { -3.0..3.0 })).collect();
    let shops: Vec<f64> = (0..rows).map(|_| f64::from(rng.random_range(0..shops))).collect();
    let truth: Vec<f64> = (0..rows).map(|_| normal(rng)).collect();
    let value = |row: usize| {
        2.0 * x[row].sin()
            + 3.0 * (2.0 * shops[row]).cos()
            + truth[row] * (0.3 * x[row] + 0.5 * shops[row].sin() - 1.0).exp()
    };
    World { values: (0..rows).map(value).collect(), x: [x], shops: shops.iter().map(f64::to_string).collect(), truth }
}

fn scores(old: &World, new: &World) -> Vec<Normalcy> {
    let [old_shops, new_shops] =
        [old, new].map(|world| [Vec::from_iter(world.shops.iter().map(|shop| Some(&shop[..])))]);
    let contexts = Contexts { numbers: &old.x, categories: &old_shops };
    let (model, _) = fit(("y", &old.values), [&names(&["x"]), &names(&["shop"])], contexts).unwrap();
    assert!(model.is_sound());
    let (mut scorer, contexts) = (model.scorer(), Contexts { numbers: &new.x, categories: &new_shops });
    new.values.iter().enumerate().map(|(row, &value)| scorer.score(value, contexts, row)).collect()
}

fn correlation(scores: &[Normalcy], truth: &[f64]) -> f64 {
    let found: Vec<f64> = scores.iter().map(|score| score.expected).collect();
    let covariance =
        |a: &[f64], b: &[f64]| mean(a.iter().zip(b).map(|(a, b)| a * b)) - mean(a.to_vec()) * mean(b.to_vec());
    covariance(&found, truth) / (covariance(&found, &found) * covariance(truth, truth)).sqrt()
}

#[test]
fn it_finds_the_true_standardised_value_and_is_less_sure_where_rows_are_few() {
    let mut rng = StdRng::seed_from_u64(1);
    let (old, new) = (world(2500, 2, &mut rng), world(3000, 2, &mut rng));
    let scores = scores(&old, &new);
    assert!(correlation(&scores, &new.truth) > 0.99, "{}", correlation(&scores, &new.truth));
    let width = |is_sparse: bool| {
        mean(
            scores
                .iter()
                .zip(&new.x[0])
                .filter(|(_, x)| (**x > 3.0) == is_sparse)
                .map(|(own, _)| own.upper - own.lower),
        )
    };
    assert!(width(true) > 2.0 * width(false), "{} {}", width(true), width(false));
    let held =
        mean(scores.iter().zip(&new.truth).map(|(own, truth)| f64::from((own.lower..=own.upper).contains(truth))));
    assert!(held > 0.85 && width(false) < 0.6, "{held} {}", width(false));
}

#[test]
fn gross_anomalies_in_the_fit_do_not_hide_themselves() {
    let mut rng = StdRng::seed_from_u64(2);
    let (mut old, mut new) = (world(1500, 1, &mut rng), world(1000, 1, &mut rng));
    old.values.iter_mut().skip(1).step_by(50).for_each(|value| *value = 1e9);
    new.values[1] = 30.0;
    let scores = scores(&old, &new);
    assert!(
        scores[1].lower > 10.0 && correlation(&scores[2..], &new.truth[2..]) > 0.985,
        "{}",
        correlation(&scores[2..], &new.truth[2..])
    );
}

#[test]
fn many_categories_each_get_their_own_level_and_a_new_one_is_unsure() {
    let mut rng = StdRng::seed_from_u64(3);
    let (old, mut new) = (world(5000, 60, &mut rng), world(2000, 60, &mut rng));
    new.shops[1] = "new".to_owned();
    let scores = scores(&old, &new);
    assert!(correlation(&scores[2..], &new.truth[2..]) > 0.98, "{}", correlation(&scores[2..], &new.truth[2..]));
    assert!(scores[1].upper - scores[1].lower > 5.0 * mean(scores[2..].iter().map(|own| own.upper - own.lower)));
}

#[test]
fn a_context_with_one_value_makes_any_other_odd() {
    let mut rng = StdRng::seed_from_u64(4);
    let (mut old, mut new) = (world(300, 2, &mut rng), world(2, 1, &mut rng));
    old.values.iter_mut().zip(&old.shops).filter(|(_, shop)| *shop == "0").for_each(|(value, _)| *value = 0.0);
    (new.x, new.values) = ([vec![0.0; 2]], vec![0.0, 1.0]);
    let scores = scores(&old, &new);
    assert!(
        scores[0].expected.abs() < 3.0 && scores[1].expected > 10.0,
        "{} {}",
        scores[0].expected,
        scores[1].expected
    );
}

/// A world whose value is `draw`n from `x` and a standard normal, which is taken for its truth.
fn plain(rows: usize, rng: &mut StdRng, draw: impl Fn(f64, f64) -> f64) -> World {
    let (x, truth): (Vec<f64>, Vec<f64>) = (0..rows).map(|_| (rng.random_range(0.0..10.0), normal(rng))).unzip();
    let values = x.iter().zip(&truth).map(|(&x, &truth)| draw(x, truth)).collect();
    World { x: [x], shops: vec![String::new(); rows], values, truth }
}

#[test]
fn the_interval_holds_where_the_context_has_no_effect() {
    let mut rng = StdRng::seed_from_u64(2);
    let held = (0..30).map(|_| {
        let (old, new) = (plain(60, &mut rng, |_, noise| noise), plain(50, &mut rng, |_, noise| noise));
        let holds = |(score, truth): (&Normalcy, &f64)| f64::from((score.lower..=score.upper).contains(truth));
        mean(scores(&old, &new).iter().zip(&new.truth).map(holds))
    });
    let held = mean(held.collect::<Vec<_>>());
    assert!(held > 0.88, "{held}");
}

#[test]
fn rare_counts_keep_a_spread_and_a_stray_number_hides_no_context() {
    let mut rng = StdRng::seed_from_u64(3);
    // One row in 20 is 1, which lies 4.4 standard deviations over the mean.
    let counts = plain(1000, &mut rng, |_, noise| f64::from(noise > 1.645));
    let highest = scores(&counts, &counts).iter().map(|score| score.expected).fold(0.0, f64::max);
    assert!((2.5..6.0).contains(&highest), "{highest}");

    let [mut old, new] = [0, 1].map(|_| plain(1000, &mut rng, |x, noise| 2.0 * x + noise));
    old.x[0][0] = 999_999.0;
    assert!(correlation(&scores(&old, &new), &new.truth) > 0.98);
}
