use levelset_methods::embedding::{EmbeddingSample, Example};

use super::*;

/// Eight clusters on a plane within 100 dimensions, far from the origin, with a little noise in all.
fn clustered(row: u64) -> Vec<f64> {
    let (mut rng, angle) = (StdRng::seed_from_u64(row), (row % 8) as f64 * std::f64::consts::FRAC_PI_4);
    let centre = |at: usize| 1000.0 + if at.is_multiple_of(2) { 2.0 * angle.cos() } else { angle.sin() };
    (0..100).map(|at| centre(at) + 0.05 * rng.sample::<f64, _>(StandardNormal)).collect()
}

fn sample(rows: impl Iterator<Item = u64>) -> EmbeddingSample {
    let mut sample = EmbeddingSample::new(100);
    rows.for_each(|row| {
        sample.offer(mix(row, 0), 0.0, &clustered(row), || Example { id: None, file: "f".into(), row })
    });
    sample
}

#[test]
fn cells_are_the_clusters_in_any_order_of_rows_and_show_their_own() {
    let (embedding, examples) = sample(0..2400).finish("z", None).unwrap();
    let mut merged = sample((1000..2400).rev());
    merged.merge(sample(0..1000));
    assert_eq!(merged.finish("z", None).unwrap().0, embedding);
    assert_eq!((embedding.width(), embedding.centres.len()), (50, 2));

    let mut components = vec![Vec::new(); 50];
    embedding.project(&Vec::from_iter((8000..8800).flat_map(clustered)), &mut components);
    // 50 entries of 2·cos have a variance of 100, and 50 of sin have 25.
    let variances = Vec::from_iter(components.iter().map(|own| mean(own.iter().map(|value| value * value))));
    assert!(
        (variances[0] - 100.0).abs() < 1.0 && (variances[1] - 25.0).abs() < 0.5 && variances[2] < 0.01,
        "{variances:?}"
    );
    let cell = |row: usize| embedding.cells_of(&Vec::from_iter(components.iter().map(|own| own[row]))).next().unwrap();
    assert!((0..800).all(|row| cell(row) == cell(row % 8)));
    for cluster in 0..8 {
        let shown = examples.of(&format!("shop = a and cell(z, 8) = {}", cell(cluster)));
        assert_eq!(Vec::from_iter(shown.iter().map(|own| own.row as usize % 8)), [cluster; 3]);
    }
}
