use levelset_anomaly::rank::RankModel;
use rand::{SeedableRng, rngs::StdRng};

use crate::{auc, names, normal};

fn cloud(rows: usize, centre: f64, spread: f64, rng: &mut StdRng) -> Vec<Vec<f64>> {
    (0..2).map(|_| (0..rows).map(|_| centre + spread * normal(rng)).collect()).collect()
}

#[test]
fn realistic_anomalies_outrank_far_points_and_copies_of_normal_rows() {
    for seed in 0..10 {
        let mut rng = StdRng::seed_from_u64(seed);
        let (usual, known) = (cloud(400, 0.0, 1.0, &mut rng), cloud(20, 2.2, 0.3, &mut rng));
        let (model, _) = RankModel::fit(&names(&["a", "b"]), "p", [&usual, &known], 0.05).unwrap();
        // The detector is surest of the points that are furthest out.
        let qualities = |mut columns: Vec<Vec<f64>>| {
            columns.push(
                columns[0].iter().zip(&columns[1]).map(|(a, b)| 1.0 / (1.0 + (9.0 - 3.0 * (a + b)).exp())).collect(),
            );
            Vec::from_iter((0..columns[0].len()).map(|row| model.quality(&columns, row)))
        };
        let (real, far) = (qualities(cloud(100, 2.2, 0.3, &mut rng)), qualities(cloud(100, 30.0, 1.0, &mut rng)));
        assert!(far.iter().all(|&quality| quality == 0.05));
        assert!(auc(&real, &far) > 0.9 && auc(&real, &qualities(usual)) > 0.9, "{seed}");
    }
}

#[test]
fn the_quality_is_that_of_the_formulas_computed_naively() {
    let mut rng = StdRng::seed_from_u64(1);
    let (usual, known) = (vec![cloud(60, 0.0, 1.0, &mut rng).remove(0)], vec![vec![3.5]]);
    let (model, report) = RankModel::fit(&names(&["a"]), "p", [&usual, &known], 0.02).unwrap();
    let radius = |centre: f64, k: usize| {
        let mut gaps: Vec<f64> = usual[0].iter().map(|own| (own - centre).abs()).collect();
        gaps.sort_by(f64::total_cmp);
        gaps[k]
    };
    let weight = |x: f64, k: usize| {
        let holding = usual[0].iter().filter(|&&centre| (x - centre).abs() <= radius(centre, k));
        holding.map(|&centre| 1.0 / radius(centre, k)).fold(0.0, f64::max)
    };
    // The 95% quantile of Beta(1 + z, 2 − z), by adding up its density.
    let z = (5..60).position(|k| weight(3.5, k) > 0.0).unwrap() as f64 / 54.0;
    let density = |step: usize| (step as f64 / 1e5).powf(z) * (1.0 - step as f64 / 1e5).powf(1.0 - z);
    let mut left = 0.95 * (0..100_000).map(density).sum::<f64>();
    let reached = (0..100_000).position(|step| {
        left -= density(step);
        left < 0.0
    });
    let k = 5 + 54 * reached.unwrap() / 100_000;
    assert_eq!(report.neighbours, k);
    let total: f64 = usual[0].iter().map(|&own| weight(own, k)).sum();
    for x in [-9.0, -2.5, 0.1, 3.5] {
        let evidence = 60.0 * weight(x, k) / (weight(x, k) + total);
        assert!((model.quality(&[vec![x], vec![0.8]], 0) - (0.02 + 0.8 * evidence) / (1.0 + evidence)).abs() < 1e-12);
    }
}

#[test]
fn copies_among_the_normal_rows_give_no_infinite_density() {
    let usual = vec![[vec![0.0; 200], vec![1.0, 2.0]].concat()];
    let (model, _) = RankModel::fit(&names(&["a"]), "p", [&usual, &[vec![0.5; 40]]], 0.1).unwrap();
    assert!(model.is_sound() && (0.4..0.6).contains(&model.quality(&[vec![0.0], vec![1.0]], 0)));
    assert!(
        RankModel::fit(&names(&["a"]), "p", [&[vec![1.0; 50]], &[vec![2.0]]], 0.1).unwrap_err().contains("the same")
    );
}
