//! The synthetic data of Zhou and Sesia's repository, with a model that is blind to colour.

use arrow::array::StringArray;
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::*;
use crate::world::{self, mean, normal, shops};

const RULE: ClassRule = ClassRule::Cumulative { seed: 0 };
const COLOUR: usize = 2;
const PLAIN: Variant =
    Variant { attributes: 1, always_select: false, label_conditional: false, outliers: false, min_rows: 1 };

struct People {
    probabilities: Vec<Vec<f64>>,
    draws: Vec<f64>,
    labels: Vec<usize>,
    is_blue: Vec<bool>,
    features: Vec<ArrayRef>,
}

fn people(count: usize, seed: u64) -> People {
    let mut rng = StdRng::seed_from_u64(seed);
    let (mut probabilities, mut labels, mut is_blue) = (vec![Vec::new(); 6], Vec::new(), Vec::new());
    for _ in 0..count {
        let (blue, ease, sixth) = (rng.random_bool(0.1), rng.random::<f64>(), rng.random_range(0..6));
        labels.push(if ease < if blue { 0.9 } else { 0.1 } { sixth / 3 * 3 + rng.random_range(0..3) } else { sixth });
        is_blue.push(blue);
        for (class, probabilities) in probabilities.iter_mut().enumerate() {
            let chance = if ease < 0.1 { f64::from(class / 3 == sixth / 3) / 3.0 } else { f64::from(class == sixth) };
            probabilities.push(0.94 * chance + 0.01);
        }
    }
    let draws = (0..count).map(|_| rng.random()).collect();
    let column = |level: &mut dyn FnMut(usize) -> usize| -> ArrayRef {
        Arc::new(StringArray::from_iter_values((0..count).map(|row| level(row).to_string())))
    };
    let features = vec![
        column(&mut |_| rng.random_range(0..4)),
        column(&mut |row| row % 5),
        column(&mut |row| is_blue[row].into()),
    ];
    People { probabilities, draws, labels, is_blue, features }
}

fn adaptive(variant: Variant) -> ConformalMethod {
    ConformalMethod::Adaptive { variant, test_level: 0.1, tolerance: Tolerance::Absolute(0.0) }
}

fn model(method: ConformalMethod, people: &People) -> ConformalModel {
    let mut design = design(method);
    let class = |class: usize| Class { name: class.to_string(), probability: format!("p{class}") };
    design.score = Score::Classes { classes: (0..6).map(class).collect(), rule: RULE };
    let scores = RULE.scores(&people.probabilities, &people.draws);
    let scores = people.labels.iter().enumerate().map(|(row, &label)| scores[label][row]).collect();
    let predictions = people.labels.iter().map(|&label| label as f64).collect();
    calibrated(&design, &[Rows { predictions, ..scored(scores, people.features.clone(), 1) }]).unwrap().0
}

fn sets(model: &ConformalModel, people: &People) -> (Vec<Vec<bool>>, Vec<Selected>) {
    let output = predicted(model, &people.probabilities, &people.draws, &people.features);
    let Answers::Sets(members) = output.answers else { panic!("no sets") };
    (members, output.selected.unwrap_or_default())
}

/// Coverage of all, of the blue and of the others; set size for all and for the blue.
fn figures(members: &[Vec<bool>], people: &People) -> [f64; 5] {
    let rows = |blue: Option<bool>| {
        (0..people.labels.len()).filter(move |&row| blue.is_none_or(|blue| people.is_blue[row] == blue))
    };
    let coverage = |blue| share(rows(blue).map(|row| members[people.labels[row]][row]));
    let size = |blue| mean(rows(blue).map(|row| members.iter().filter(|class| class[row]).count() as f64));
    [coverage(None), coverage(Some(true)), coverage(Some(false)), size(None), size(Some(true))]
}

#[test]
fn it_repairs_the_blue_as_simulated() {
    let (old, new) = (people(200_000, 1), people(200_000, 2));
    let (marginal, _) = sets(&model(ConformalMethod::Split, &old), &new);
    let (repaired, selected) = sets(&model(adaptive(PLAIN), &old), &new);
    for (members, expected) in
        [(&marginal, [0.900, 0.441, 0.951, 1.137, 1.135]), (&repaired, [0.946, 0.900, 0.951, 1.548, 5.25])]
    {
        let found = figures(members, &new);
        let slack = [0.003, 0.012, 0.003, 0.015, 0.06];
        assert!((0..5).all(|at| (found[at] - expected[at]).abs() < slack[at]), "{found:?}");
    }
    assert!(selected.iter().all(|one| one.columns().eq([COLOUR])));
    assert!(marginal.concat().iter().zip(repaired.concat()).all(|(&marginal, repaired)| repaired || !marginal));
}

#[test]
fn colour_is_selected_more_surely_with_more_rows_and_is_then_covered() {
    let new = people(2000, 0);
    let outcomes = |rows: usize, variant: Variant| {
        let (mut is_selected, mut covered) = (Vec::new(), Vec::new());
        for seed in 1..=60 {
            let (members, selected) = sets(&model(adaptive(variant), &people(rows, seed)), &new);
            for row in (0..2000).filter(|&row| new.is_blue[row]) {
                is_selected.push(selected[row].columns().any(|column| column == COLOUR));
                covered.extend(is_selected.last().unwrap().then_some(members[new.labels[row]][row]));
            }
        }
        (share(is_selected), share(covered))
    };
    let (few, many) = (outcomes(60, PLAIN), outcomes(1000, PLAIN));
    assert!(few.0 < 0.8 && many.0 > 0.99 && few.1 > 0.885 && many.1 > 0.885, "{few:?} {many:?}");
    assert!(outcomes(60, Variant { always_select: true, ..PLAIN }).0 > few.0);
}

#[test]
fn the_label_conditional_variant_covers_each_class() {
    let new = people(60_000, 2);
    let (members, _) = sets(&model(adaptive(Variant { label_conditional: true, ..PLAIN }), &people(60_000, 1)), &new);
    for (class, members) in members.iter().enumerate() {
        let coverage =
            share((0..60_000).filter(|&row| new.labels[row] == class && new.is_blue[row]).map(|row| members[row]));
        assert!(coverage > 0.86, "{class}: {coverage}");
    }
}

#[test]
fn inliers_of_a_hard_group_are_flagged_no_more_than_others() {
    let inliers = |seed| world::rows(50_000, 5, seed, |shop, _, rng| (0.0, normal(rng) + f64::from(shop == 0) * 1.5));
    let (old, new) = (inliers(1), inliers(2));
    let model =
        calibrated(&design(adaptive(Variant { outliers: true, ..PLAIN })), std::slice::from_ref(&old)).unwrap().0;
    let output = predicted(&model, std::slice::from_ref(&new.labels), &[], &new.features);
    let Answers::Tests { p_values, outliers } = output.answers else { panic!("no tests") };
    let (old_shops, new_shops) = (shops(&old), shops(&new));
    for shop in 0..5 {
        let flagged = share((0..50_000).filter(|&row| new_shops[row] == shop).map(|row| outliers[row]));
        assert!((flagged - 0.1).abs() < 0.013, "{shop}: {flagged}");
    }
    // Past the ranks that are kept exactly, a p-value may only be a little too large.
    for row in 0..200 {
        let peers = (0..50_000).filter(|&peer| old_shops[peer] == new_shops[row]);
        let exact = share(peers.map(|peer| old.labels[peer] >= new.labels[row]).chain([true]));
        assert!((exact..exact * 1.01 + 1e-3).contains(&p_values[row]), "{exact} {}", p_values[row]);
    }
}
