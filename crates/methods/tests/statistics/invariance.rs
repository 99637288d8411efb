use levelset_methods::*;
use levelset_model::WeightKind;
use proptest::{prelude::*, test_runner::RngSeed};
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use crate::world::*;

const PROPERTIES: [&str; 5] = ["probability", "mean", "quantile:0.5", "expectile:0.8", "huber:0.4"];

fn shuffled_batches(data: &Rows, seed: u64, size: usize) -> Vec<Rows> {
    let mut order: Vec<usize> = (0..data.labels.len()).collect();
    order.shuffle(&mut StdRng::seed_from_u64(seed));
    order.chunks(size).map(|indices| take(data, indices)).collect()
}

#[test]
fn a_partial_sample_under_a_split_key_ignores_row_order() {
    let mut design = design("probability");
    (design.holdout, design.roles.split_by) = (0.2, Some("user".into()));
    let data = take(&miscalibrated(400_000, 1), &(0..600_000).map(|row| row % 400_000).collect::<Vec<_>>());
    let model = |seed, size| memory::fit(&design, &shuffled_batches(&data, seed, size)).unwrap().0;
    let first = model(1, 30_000);
    assert!(first.patch_count() > 0);
    assert_eq!(first.to_json(), model(2, 7001).to_json());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn order_and_batch_size_change_no_byte(seed: u64, size in 50..5000usize, property in 0..5usize, is_cell: bool, is_weighted: bool, is_whole: bool) {
        let mut design = if is_whole { by_default(PROPERTIES[property], Method::Span) } else { design(PROPERTIES[property]) };
        design.holdout = 0.2;
        let mut data = miscalibrated(5000, seed);
        if is_cell {
            design.method = Method::Cell { levels: 10, alpha: Some(1e-3), range: None };
        }
        if is_weighted {
            (design.roles.weight, data.weights) = (Some("w".into()), Some(data.units.iter().map(|unit| 0.1 + (unit % 97) as f64 / 50.0).collect()));
        }
        let (model, report) = fit(&design, &data);
        let (other_model, other_report) = memory::fit(&design, &shuffled_batches(&data, seed, size)).unwrap();
        prop_assert_eq!(model.to_json(), other_model.to_json());
        prop_assert_eq!(format!("{report:?}"), format!("{other_report:?}"));
    }

    #[test]
    fn a_count_weight_equals_copies(seed: u64, property in 0..5usize) {
        let mut data = rows(2000, 3, seed, |shop, _, rng| (0.3, (0.2 * shop as f64 + 0.3 + 0.1 * normal(rng)).clamp(0.0, 1.0)));
        let copies: Vec<usize> = (0..2000).flat_map(|row| std::iter::repeat_n(row, 1 + row % 3)).collect();
        let mut copied = take(&data, &copies);
        copied.units = (0..copies.len() as u64).map(|row| mix(seed, row)).collect();
        let mut design = design(PROPERTIES[property]);
        let (expected, expected_report) = fit(&design, &copied);

        data.weights = Some((0..2000).map(|row| f64::from(1 + row % 3)).collect());
        (design.roles.weight, design.roles.weights_are) = (Some("n".into()), WeightKind::Counts);
        let (model, report) = fit(&design, &data);
        prop_assert!(model.patch_count() > 0);
        prop_assert_eq!(model.rounds, expected.rounds);
        prop_assert!((report.fit.loss_after - expected_report.fit.loss_after).abs() < 1e-12);
    }
}
