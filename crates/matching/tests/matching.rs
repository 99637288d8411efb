//! The solver against brute force, and the fit on worlds where a rule beats the plain best matching.

use levelset_matching::*;
use proptest::{prelude::*, test_runner::RngSeed};
use rand::{Rng, SeedableRng, rngs::StdRng};
use rand_distr::StandardNormal;

fn total(weights: &[f64], chosen: &[bool]) -> f64 {
    weights.iter().zip(chosen).filter(|(_, chosen)| **chosen).map(|(weight, _)| weight).sum()
}

fn brute_force(edges: &[((u64, u64), f64)]) -> f64 {
    let Some((&((left, right), weight), rest)) = edges.split_first() else { return 0.0 };
    let free: Vec<_> = rest.iter().copied().filter(|(ends, _)| ends.0 != left && ends.1 != right).collect();
    brute_force(rest).max(weight + brute_force(&free))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_best_matching_is_that_of_brute_force(
        edges in prop::collection::btree_map((0..5u64, 0..5u64), -3..12, 1..18),
        unit in prop::sample::select(vec![1e-30, 0.1, 1e60]),
    ) {
        let edges: Vec<((u64, u64), f64)> = edges.into_iter().map(|(ends, weight)| (ends, f64::from(weight) * unit)).collect();
        let (ends, weights): (Vec<_>, Vec<_>) = edges.iter().copied().unzip();
        let chosen = Graph::new(&ends).unwrap().best_matching(&weights);
        prop_assert!((total(&weights, &chosen) - brute_force(&edges)).abs() < 1e-9 * unit);
        for (at, &(left, right)) in ends.iter().enumerate() {
            let touching = ends.iter().zip(&chosen).filter(|(other, chosen)| **chosen && (other.0 == left || other.1 == right)).count();
            // An edge of no weight is taken if both its ends are free.
            prop_assert!(if chosen[at] { touching == 1 } else { touching > 0 || weights[at] < 0.0 }, "edge {}", at);
        }
    }
}

#[test]
fn a_repeated_edge_and_a_huge_instance_have_no_graph() {
    assert_eq!(Graph::new(&[(1, 1), (1, 2), (1, 2)]).err(), Some(Fault::Repeated(2)));
    assert_eq!(Graph::new(&Vec::from_iter((0..2001).map(|own| (own, own)))).err(), Some(Fault::TooLarge));
}

/// Instances of 4 by 6 edges. `edge` is given whether the right endpoint is new, and returns the prediction, the
/// rule's weight and the label.
fn world(count: usize, rng: &mut StdRng, edge: fn(bool, &mut StdRng) -> [f64; 3]) -> Vec<Logged> {
    let ends: Vec<(u64, u64)> = (0..24).map(|at| (at / 6, at % 6)).collect();
    let instance = |_| {
        let edges: Vec<[f64; 3]> = ends.iter().map(|ends| edge(ends.1 < 3, rng)).collect();
        let [predictions, rule, labels] = [0, 1, 2].map(|part| edges.iter().map(|edge| edge[part]).collect());
        Logged {
            instance: Instance { graph: Graph::new(&ends).unwrap(), predictions, codes: Vec::new(), rules: vec![rule] },
            labels,
        }
    };
    (0..count).map(instance).collect()
}

fn fitted(logs: &[Logged]) -> (MatchingModel, MatchReport) {
    let roles = Roles { instance: "i".into(), left: "l".into(), right: "r".into(), prediction: "p".into() };
    fit(MatchingModel::new(roles, vec![Rule { name: "rule".into(), sql: "w".into() }], Vec::new()), logs, 0.4).unwrap()
}

/// The mean realised weights of the plain matching, the rule's and the model's.
fn realised(model: &MatchingModel, fresh: &[Logged]) -> [f64; 3] {
    let of = |Logged { instance, labels }: &Logged, way: usize| match way {
        0 => total(labels, &instance.graph.best_matching(&instance.predictions)),
        1 => total(labels, &instance.graph.best_matching(&instance.rules[0])),
        _ => total(labels, &model.solve(instance).1),
    };
    [0, 1, 2].map(|way| fresh.iter().map(|own| of(own, way)).sum::<f64>() / fresh.len() as f64)
}

#[test]
fn it_closes_the_gap_to_a_rule_that_discounts_noisy_predictions() {
    let edge = |is_new: bool, rng: &mut StdRng| {
        let label = rng.random_range(0.2..0.8);
        let prediction = (label + f64::from(is_new) * 0.3 * rng.sample::<f64, _>(StandardNormal)).clamp(0.0, 1.0);
        [prediction, prediction * if is_new { 0.75 } else { 1.0 }, label]
    };
    let mut rng = StdRng::seed_from_u64(1);
    let fresh = world(4000, &mut rng, edge);
    for _ in 0..10 {
        let (model, report) = fitted(&world(500, &mut rng, edge));
        let ([plain, rule, ours], holdout) = (realised(&model, &fresh), report.holdout.unwrap());
        assert!(rule > plain + 0.02 && ours - plain > 0.9 * (rule - plain), "{plain} {rule} {ours}");
        assert!((holdout.plain.gain - (ours - plain)).abs() < 3.5 * holdout.plain.standard_error);
    }
}

#[test]
fn a_rule_on_another_scale_shows_the_same_groups() {
    let edge = |is_new: bool, rng: &mut StdRng| {
        let label = rng.random_range(0.2..0.8);
        let prediction = label + f64::from(is_new) * rng.random_range(-0.15..0.5);
        [prediction, prediction * if is_new { 0.75 } else { 1.0 }, label]
    };
    let mut logs = world(200, &mut StdRng::seed_from_u64(5), edge);
    let weights = fitted(&logs).0.solve(&logs[0].instance).0;
    logs.iter_mut().flat_map(|logged| &mut logged.instance.rules[0]).for_each(|weight| *weight *= 100.0);
    let rescaled = fitted(&logs).0.solve(&logs[0].instance).0;
    assert!(weights.iter().zip(rescaled).all(|(a, b)| (a - b).abs() < 1e-6));
}

#[test]
fn steps_on_a_rules_edges_find_what_no_line_can() {
    // The rule's weights have so long a tail that a line in them says little.
    let edge = |_: bool, rng: &mut StdRng| {
        let label: f64 = rng.random();
        [rng.random(), if rng.random_bool(0.003) { 1e9 } else { label }, label]
    };
    let mut rng = StdRng::seed_from_u64(2);
    let (model, report) = fitted(&world(1000, &mut rng, edge));
    let [plain, rule, ours] = realised(&model, &world(2000, &mut rng, edge));
    assert!(report.steps > 0 && ours - plain > 0.9 * (rule - plain), "{plain} {rule} {ours} {}", report.steps);
}

#[test]
fn a_line_bends_where_the_truth_does() {
    let edge = |_: bool, rng: &mut StdRng| {
        let prediction: f64 = rng.random();
        [prediction, prediction, prediction.min(0.75) + 0.1 * rng.random::<f64>()]
    };
    let mut rng = StdRng::seed_from_u64(4);
    let model = fitted(&world(500, &mut rng, edge)).0;
    for Logged { instance, .. } in world(20, &mut rng, edge) {
        let mut edges = model.solve(&instance).0.into_iter().zip(instance.predictions);
        assert!(edges.all(|(weight, prediction)| (weight - prediction.min(0.75) - 0.05).abs() < 0.015));
    }
}

#[test]
fn right_predictions_lose_nothing() {
    let edge = |_: bool, rng: &mut StdRng| {
        let chance: f64 = rng.random();
        [chance, rng.random(), f64::from(rng.random_bool(chance))]
    };
    let mut rng = StdRng::seed_from_u64(3);
    let fresh = world(4000, &mut rng, edge);
    for _ in 0..10 {
        let [plain, _, ours] = realised(&fitted(&world(500, &mut rng, edge)).0, &fresh);
        assert!(ours > plain - 0.02, "{plain} {ours}");
    }
}
