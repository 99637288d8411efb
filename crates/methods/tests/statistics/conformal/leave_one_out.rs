//! The counting form against the paper's loop: add the new row, and leave each row out in turn.

use std::collections::BTreeSet;

use arrow::array::StringArray;
use rand::{Rng, SeedableRng, rngs::StdRng};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::*;

const ATTRIBUTES: usize = 3;
const CLASSES: usize = 3;

#[derive(Clone, Copy)]
struct Row {
    levels: [usize; ATTRIBUTES],
    class: usize,
    score: f64,
}

/// With `grain`, scores are tied.
fn draw(rng: &mut StdRng, grain: Option<f64>) -> Row {
    let levels = [2, 3, 2].map(|count| rng.random_range(0..count));
    let hardness = 1.0 + f64::from(levels[0] == 0) * 0.3 + f64::from(levels[1] == 2) * 0.3;
    let score = rng.random::<f64>() * hardness / 1.6;
    // As the model computes it from a probability.
    let score = 1.0 - (1.0 - grain.map_or(score, |grain| (score * grain).round() / grain));
    Row { levels, class: rng.random_range(0..CLASSES), score }
}

fn features(rows: &[Row]) -> Vec<ArrayRef> {
    let column = |at: usize| StringArray::from_iter_values(rows.iter().map(|row| row.levels[at].to_string()));
    (0..ATTRIBUTES).map(|at| Arc::new(column(at)) as ArrayRef).collect()
}

fn select(rows: &[Row], new: Row, variant: Variant) -> BTreeSet<usize> {
    let all = [rows, &[new]].concat();
    let others =
        |left_out: usize| all.iter().enumerate().filter(move |(at, _)| *at != left_out).map(|(_, row)| row.score);
    let missed: Vec<bool> = (0..all.len()).map(|at| all[at].score > by_sorting(others(at))).collect();
    let mut selected = BTreeSet::new();
    while selected.len() < variant.attributes {
        let mut levels = Vec::new();
        for attribute in (0..ATTRIBUTES).filter(|attribute| !selected.contains(attribute)) {
            for level in 0..3 {
                let own: Vec<bool> =
                    (0..all.len()).filter(|&at| all[at].levels[attribute] == level).map(|at| missed[at]).collect();
                if own.len() as u64 >= variant.min_rows {
                    levels.push((share(own.iter().copied()), attribute, own.len() as f64));
                }
            }
        }
        let Some((rate, attribute, size)) = levels.into_iter().max_by(|a, b| a.partial_cmp(b).unwrap()) else { break };
        let t = (rate - 0.1) / (rate * (1.0 - rate) / (size - 1.0)).sqrt();
        let is_significant =
            size >= 2.0 && rate > 0.0 && (rate == 1.0 || StudentsT::new(0.0, 1.0, size - 1.0).unwrap().sf(t) < 0.1);
        if !is_significant && !variant.always_select {
            break;
        }
        selected.insert(attribute);
    }
    selected
}

/// The scores of the rows that share these attributes' levels with the new one; all, if none does.
fn peers(rows: &[Row], new: Row, attributes: &BTreeSet<usize>) -> Vec<f64> {
    let alike = rows.iter().filter(|row| attributes.iter().all(|&at| row.levels[at] == new.levels[at]));
    let scores: Vec<f64> = alike.map(|row| row.score).collect();
    if scores.is_empty() { rows.iter().map(|row| row.score).collect() } else { scores }
}

fn model(rows: &[Row], variant: Variant) -> ConformalModel {
    let method = ConformalMethod::Adaptive { variant, test_level: 0.1, tolerance: Tolerance::Absolute(0.0) };
    let mut design = design(method);
    if !variant.outliers {
        let class = |class: usize| Class { name: class.to_string(), probability: format!("p{class}") };
        design.score = Score::Classes { classes: (0..CLASSES).map(class).collect(), rule: ClassRule::Probability };
    }
    let scored = scored(rows.iter().map(|row| row.score).collect(), features(rows), 1);
    let predictions = rows.iter().map(|row| row.class as f64).collect();
    calibrated(&design, &[Rows { predictions, ..scored }]).unwrap().0
}

/// Runs `check` on a model and a new row's placeholders, and asserts that it often, but not always, saw a selection.
fn each_case(outliers: bool, check: impl Fn(&[Row], [Row; CLASSES], Variant, &ConformalModel) -> bool) {
    let mut rng = StdRng::seed_from_u64(5);
    let mut selecting = Vec::new();
    for case in 0..96 {
        let variant = Variant {
            attributes: 1 + case % 2,
            always_select: case / 2 % 3 == 0,
            label_conditional: !outliers && case / 6 % 2 == 0,
            outliers,
            min_rows: [1, 15][case / 12 % 2],
        };
        let grain = [None, Some(32.0)][case / 24 % 2];
        let rows: Vec<Row> = (0..rng.random_range(15..70)).map(|_| draw(&mut rng, grain)).collect();
        let model = model(&rows, variant);
        for _ in 0..7 {
            let levels = draw(&mut rng, grain).levels;
            let mut placeholders = std::array::from_fn(|class| Row { levels, class, ..draw(&mut rng, grain) });
            // One lies among the highest scores, where the outcome is in doubt, and is tied with a row.
            placeholders[0].score = (0..8).map(|_| rows[rng.random_range(0..rows.len())].score).fold(0.0, f64::max);
            selecting.push(check(&rows, placeholders, variant, &model));
        }
    }
    assert!((0.2..0.8).contains(&share(selecting)));
}

#[test]
fn sets_and_selected_attributes_are_those_of_leave_one_out() {
    each_case(false, |rows, placeholders, variant, model| {
        let rows_for = |new: Row| -> Vec<Row> {
            rows.iter().copied().filter(|row| !variant.label_conditional || row.class == new.class).collect()
        };
        let selections = placeholders.map(|new| select(&rows_for(new), new, variant));
        let is_member = |new: Row| {
            let singles =
                selections.iter().flatten().filter(|_| variant.attributes == 2).map(|&at| BTreeSet::from([at]));
            let mut sets = singles.chain([BTreeSet::new(), selections[new.class].clone()]);
            sets.any(|attributes| new.score <= by_sorting(peers(&rows_for(new), new, &attributes)))
        };
        let agreed: Vec<usize> = (0..ATTRIBUTES).filter(|at| selections.iter().all(|one| one.contains(at))).collect();

        let output =
            predicted(model, &placeholders.map(|new| vec![1.0 - new.score]), &[], &features(&placeholders[..1]));
        let Answers::Sets(members) = output.answers else { panic!("no sets") };
        assert_eq!(members.concat(), placeholders.map(is_member), "{variant:?}");
        assert_eq!(output.selected.unwrap()[0].columns().collect::<Vec<_>>(), agreed, "{variant:?}");
        !agreed.is_empty()
    });
}

#[test]
fn outlier_p_values_are_those_of_leave_one_out() {
    each_case(true, |rows, [new, ..], variant, model| {
        let selected = select(rows, new, variant);
        let peers = peers(rows, new, &selected);
        let (reaching, all) = (1 + peers.iter().filter(|&&score| score >= new.score).count(), 1 + peers.len());

        let output = predicted(model, &[vec![new.score]], &[], &features(&[new]));
        let Answers::Tests { p_values, outliers } = output.answers else { panic!("no tests") };
        assert_eq!((p_values[0], outliers[0]), (reaching as f64 / all as f64, 10 * reaching <= all), "{variant:?}");
        assert_eq!(output.selected.unwrap()[0].columns().collect::<BTreeSet<_>>(), selected, "{variant:?}");
        !selected.is_empty()
    });
}
