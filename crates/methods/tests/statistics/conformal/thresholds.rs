use arrow::{array::AsArray, datatypes::Float64Type};
use levelset_model::WeightKind;
use proptest::{prelude::*, test_runner::RngSeed};
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::*;
use crate::world::{self, mean, normal, shops};

fn multivalid() -> CalibrationConfig {
    let method = ConformalMethod::Multivalid { depth: 2, holdout: Some(0.25), tolerance: Tolerance::default() };
    design(method)
}

/// Errors whose spread grows with the shop's number and with age.
fn uneven(count: usize, seed: u64) -> Rows {
    world::rows(count, 4, seed, |shop, age, rng| (0.0, (normal(rng) * (1.0 + shop as f64) * (0.5 + age / 100.0)).abs()))
}

fn covered(model: &ConformalModel, rows: &Rows) -> Vec<bool> {
    rows.labels.iter().zip(thresholds(model, &rows.features)).map(|(&score, threshold)| score <= threshold).collect()
}

fn share_where(covered: &[bool], is_member: impl Fn(usize) -> bool) -> f64 {
    share((0..covered.len()).filter(|&row| is_member(row)).map(|row| covered[row]))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_order_statistic_is_that_of_sorting(
        counted in prop::collection::vec(
            (prop_oneof![-1e60..1e60, -1e-300..1e-300, (-2..3).prop_map(f64::from), (0..99).prop_map(|k| 1.0 + f64::from(k) * f64::EPSILON)], 1..4usize),
            1..300,
        ),
        batch_rows in 1..100usize,
    ) {
        let mut design = design(ConformalMethod::Split);
        (design.roles.weight, design.roles.weights_are) = (Some("n".into()), WeightKind::Counts);
        let batch = |(rows, seed): (&[(f64, usize)], u64)| Rows {
            weights: Some(rows.iter().map(|row| row.1 as f64).collect()),
            ..scored(rows.iter().map(|row| row.0).collect(), Vec::new(), seed)
        };
        let batches: Vec<Rows> = counted.chunks(batch_rows).zip(0..).map(batch).collect();
        let found = calibrated(&design, &batches).map_or(f64::INFINITY, |(model, _)| thresholds(&model, &[])[0]);
        prop_assert_eq!(found, by_sorting(counted.iter().flat_map(|&(score, count)| vec![score; count])));
    }

    #[test]
    fn an_interval_reaches_the_label_whose_score_is_its_threshold(centre in -9.0..9.0f64, label in -9.0..9.0f64, power in -20..20) {
        let label = label * 2f64.powi(power);
        let distance = Score::distance(centre, label);
        prop_assert!(centre - distance <= label && label <= centre + distance);
    }
}

#[test]
fn multivalid_covers_each_group_and_each_level_of_the_threshold() {
    let (model, report) = calibrated(&multivalid(), &[uneven(60_000, 1)]).unwrap();
    let fresh = uneven(200_000, 2);
    let (covered, shops, levels) = (covered(&model, &fresh), shops(&fresh), thresholds(&model, &fresh.features));
    let ages = fresh.features[1].as_primitive::<Float64Type>();
    let mut sorted = levels.clone();
    sorted.sort_by(f64::total_cmp);
    for part in 0..4 {
        let band = sorted[part * 50_000]..=sorted[part * 50_000 + 49_999];
        let shares = [
            share_where(&covered, |row| shops[row] == part),
            share_where(&covered, |row| ages.value(row) as usize / 25 == part),
            share_where(&covered, |row| band.contains(&levels[row])),
        ];
        assert!(shares.iter().all(|share| (share - 0.9).abs() < 0.012), "{part}: {shares:?}");
    }
    let widest = report.worst_groups.iter().find(|group| group.name == "shop = 3").unwrap();
    assert!(widest.marginal_coverage < 0.8 && (widest.coverage.unwrap() - 0.9).abs() < 0.02, "{widest:?}");
}

#[test]
fn the_last_shift_is_the_least_that_covers_the_rank_among_held_out_rows() {
    for offset in [0.0, -3.0] {
        let mut rows = uneven(8000, 3);
        // The held-out rows are harder, so only the last shift can make up for it.
        rows.labels
            .iter_mut()
            .enumerate()
            .for_each(|(row, score)| *score = *score * if row < 999 { 1.5 } else { 1.0 } + offset);
        rows.held_out = Some((0..8000).map(|row| row < 999).collect());
        let method = ConformalMethod::Multivalid { depth: 2, holdout: None, tolerance: Tolerance::default() };
        let (mut model, report) = calibrated(&CalibrationConfig { method, ..multivalid() }, &[rows.clone()]).unwrap();
        let held_out_covered =
            |model: &ConformalModel| covered(model, &rows)[..999].iter().filter(|&&covered| covered).count();
        assert!(report.calibration_rows == 999 && held_out_covered(&model) >= 900);
        let Thresholds::Multivalid(patched) = &mut model.method else { panic!("it fell back") };
        patched.rounds.last_mut().unwrap().patches[0].shift -= 1;
        assert!(held_out_covered(&model) < 900);
    }
}

#[test]
fn multivalid_is_right_on_average_over_small_samples() {
    let fresh = uneven(10_000, 0);
    let coverage = |seed| share(covered(&calibrated(&multivalid(), &[uneven(1200, seed)]).unwrap().0, &fresh));
    let average = mean((1..=100).map(coverage));
    assert!((0.893..0.911).contains(&average), "{average}");
}

#[test]
fn ties_in_one_group_take_no_coverage_from_the_others() {
    let tied = |count, seed| {
        world::rows(count, 3, seed, |shop, _, rng| {
            (0.0, [0.0, (2.0 * normal(rng)).abs().round(), normal(rng).abs()][shop])
        })
    };
    let (model, fresh) = (calibrated(&multivalid(), &[tied(30_000, 1)]).unwrap().0, tied(60_000, 2));
    let (covered, shops) = (covered(&model, &fresh), shops(&fresh));
    for shop in 0..3 {
        let share = share_where(&covered, |row| shops[row] == shop);
        assert!(share > 0.885, "{shop}: {share}");
    }
}

#[test]
fn sampling_weights_give_the_coverage_of_the_weighted_rows_at_any_scale() {
    let mut design = design(ConformalMethod::Split);
    design.roles.weight = Some("w".into());
    let scores: Vec<f64> = (0..10_000).map(|row| f64::from(row) / 1e4).collect();
    let threshold = |scale: f64| {
        let weights = Some(scores.iter().map(|&score| scale * if score < 0.5 { 1.0 } else { 3.0 }).collect());
        calibrated(&design, &[Rows { weights, ..scored(scores.clone(), Vec::new(), 1) }]).unwrap().1.threshold.unwrap()
    };
    assert!((threshold(1.0) - (1.0 - 0.2 / 3.0)).abs() < 3e-4);
    assert_eq!(threshold(1.0), threshold(1e-4));
}

fn site(rows: usize, sample: u64, protocol: Protocol) -> ConformalReport {
    let mut rng = StdRng::seed_from_u64(sample);
    let scores = scored((0..rows).map(|_| rng.random()).collect(), Vec::new(), sample);
    calibrated(&design(ConformalMethod::Replicable(protocol)), &[scores]).unwrap().1
}

const PROTOCOL: Protocol = Protocol {
    seed: None,
    disagreement: 0.1,
    excess: 0.02,
    failure: 0.05,
    density_ratio: 1.5,
    planned_rows: None,
    grid_width: None,
};

#[test]
fn sites_that_share_only_a_seed_mostly_agree() {
    let agree = |seed: u64| {
        let [a, b] = [0, 1].map(|side| site(25_000, 2 * seed + side, Protocol { seed: Some(seed), ..PROTOCOL }));
        assert!(a.threshold.unwrap() > 0.894);
        a.replication.unwrap().fingerprint == b.replication.unwrap().fingerprint
    };
    let agreement = share((0..100).map(agree));
    assert!(agreement >= 0.9, "{agreement}");
}

#[test]
fn seedless_sites_land_on_two_neighbouring_points() {
    let protocol = Protocol { grid_width: Some(0.01), ..PROTOCOL };
    let mut points: Vec<i64> =
        (0..12).map(|sample| site(100_000, sample, protocol).replication.unwrap().grid_point).collect();
    points.sort_unstable();
    points.dedup();
    assert_eq!(points, [90, 91]);
}
