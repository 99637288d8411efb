use std::collections::{BTreeMap, BTreeSet};

use levelset_anomaly::{Costs, label::*};
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::{auc, mean, names, normal};

/// The score is the distance from the origin, blurred. Of two rare clusters out there, only one is anomalous.
fn world(rows: usize, rng: &mut StdRng) -> (Pool, Vec<bool>) {
    let (mut columns, mut labels) = (vec![Vec::new(); 3], Vec::new());
    for _ in 0..rows {
        let (centre, spread) = [(3.0, 0.5), (-3.0, 0.5)].get(rng.random_range(0..14)).copied().unwrap_or((0.0, 1.0));
        let (a, b) = (centre + spread * normal(rng), spread * normal(rng));
        columns.iter_mut().zip([a, b, a.hypot(b) + 0.5 * normal(rng)]).for_each(|(column, value)| column.push(value));
        labels.push(centre > 0.0);
    }
    (Pool { ids: (0..rows).map(|_| rng.random()).collect(), columns, sampled: rows }, labels)
}

fn settings(features: &[String], arm: Option<Arm>, reward: Reward) -> Settings<'_> {
    let costs = Costs { false_positive: 1.0, false_negative: 1.0, abstention: 0.1 };
    Settings { features, score: "s", contamination: 0.1, costs, batch: 10, arm, reward }
}

/// The model after 200 labels.
fn labelled(pool: &Pool, truth: &[bool], settings: &Settings) -> LabelModel {
    let (mut state, mut given) = (State::default(), BTreeMap::new());
    for _ in 0..20 {
        play(&mut state, &given, pool, settings).unwrap();
        given.extend(
            state.asked().iter().map(|id| (*id, Some(truth[pool.ids.iter().position(|own| own == id).unwrap()]))),
        );
    }
    assert_eq!(given.len(), 200, "a row was asked for twice");
    play(&mut state, &given, pool, settings).unwrap().0
}

#[test]
fn it_costs_no_more_than_the_better_arm_and_ranks_better_than_the_score() {
    let (features, mut runs) = (names(&["a", "b"]), Vec::new());
    for seed in 0..8 {
        let mut rng = StdRng::seed_from_u64(seed);
        let ((pool, truth), (new, labels)) = (world(1000, &mut rng), world(2000, &mut rng));
        let ranking = |scores: Vec<f64>| {
            let of =
                |wanted: bool| Vec::from_iter((0..2000).filter(|&row| labels[row] == wanted).map(|row| scores[row]));
            auc(&of(true), &of(false))
        };
        runs.push([None, Some(Arm::Active), Some(Arm::Reject)].map(|arm| {
            let model = labelled(&pool, &truth, &settings(&features, arm, Reward::Entropy));
            let verdicts: Vec<Verdict> = (0..2000).map(|row| model.judge(&new.columns, row)).collect();
            if arm.is_none() {
                assert!(
                    ranking(verdicts.iter().map(|own| own.probability).collect()) > ranking(new.columns[2].clone())
                );
            }
            mean(
                verdicts
                    .iter()
                    .zip(&labels)
                    .map(|(own, &label)| if own.abstain { 0.1 } else { f64::from(own.anomaly != label) }),
            )
        }));
    }
    let [ballad, active, reject] = [0, 1, 2].map(|arm| mean(runs.iter().map(|run| run[arm])));
    assert!(ballad < active.min(reject) + 0.005, "{ballad} {active} {reject}");
}

#[test]
fn a_round_without_answers_is_repeated_and_the_rows_run_out() {
    let (features, (pool, _)) = (names(&["a", "b"]), world(45, &mut StdRng::seed_from_u64(1)));
    for reward in [Reward::Entropy, Reward::Cosine] {
        let (settings, mut state, mut asked, mut arms) =
            (settings(&features, None, reward), State::default(), BTreeSet::new(), Vec::new());
        for _ in 0..9 {
            // Only the last batch is given, and of that only one row, without a label.
            let given = BTreeMap::from_iter(state.asked().first().map(|id| (*id, None)));
            let (model, report) = play(&mut state, &given, &pool, &settings).unwrap();
            let before = state.clone();
            assert_eq!(format!("{model:?}"), format!("{:?}", play(&mut state, &given, &pool, &settings).unwrap().0));
            assert_eq!(state, before);
            assert!(state.asked().iter().all(|id| asked.insert(*id)));
            arms.push(report.arm);
        }
        assert_eq!(
            (asked.len(), state.asked().len(), &arms[..3]),
            (45, 0, &[Arm::Active, Arm::Reject, Arm::Active][..])
        );
    }
}

#[test]
fn a_label_pulls_the_prior_by_ssdos_formula() {
    // Rows 0 to 99 on a line. The 30th neighbour is 15 away in the middle, and up to 30 at the ends.
    let line: Vec<f64> = (0..100).map(f64::from).collect();
    let pool = Pool { ids: (0..100).collect(), columns: vec![line.clone(), line], sampled: 100 };
    let given = BTreeMap::from([(20, Some(true)), (50, Some(false))]);
    let (model, _) =
        play(&mut State::default(), &given, &pool, &settings(&names(&["a"]), None, Reward::Entropy)).unwrap();
    let reach = 1.0 / mean((0..100).map(|row: i32| 1.0 / f64::from((30 - row.min(99 - row)).max(15))));
    for row in [0, 25, 50, 99] {
        let halved = |distance: f64| 0.5f64.powf(distance * distance);
        let [up, down] = [20.0, 50.0].map(|labelled| 2.3 * halved((row as f64 - labelled) / reach));
        let expected = (1.0 - halved(row as f64 / 89.1) + up) / (1.0 + up + down);
        assert!((model.judge(&pool.columns, row).probability - expected).abs() < 1e-12);
    }
}
