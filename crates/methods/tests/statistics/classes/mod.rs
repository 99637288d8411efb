//! Class probabilities, in worlds whose true ones are known.

mod audit;
mod embedding;
mod fit;

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, StringArray};
use levelset_methods::*;
use levelset_model::classes::{ClassModel, ClassPredictor, ClassSource, Classes};
use rand::{Rng, SeedableRng, rngs::StdRng};
use rand_distr::StandardNormal;

use crate::world::mean;

/// What a world's fault may depend on.
#[derive(Clone, Copy)]
struct Traits {
    shop: usize,
    age: f64,
    /// One of 40. No fault depends on it.
    day: i32,
    /// The embedding's first two numbers.
    place: [f64; 2],
}

#[derive(Clone, Copy)]
struct World {
    rows: usize,
    classes: usize,
    /// Of the logits.
    spread: f64,
    /// Makes the logged logits into the true ones.
    fault: fn(Traits, &mut [f64]),
    /// Each day raises or lowers each class's odds by up to this share. On average that changes nothing.
    luck: f64,
}

const RIGHT: World = World { rows: 4000, classes: 5, spread: 2.0, fault: |_, _| {}, luck: 0.0 };

struct Drawn {
    /// Their numbers end with the two of `place`.
    rows: VectorRows,
    /// By row.
    truth: Vec<Vec<f64>>,
}

fn softmax(logits: &[f64]) -> Vec<f64> {
    let sum: f64 = logits.iter().map(|own| own.exp()).sum();
    logits.iter().map(|own| own.exp() / sum).collect()
}

impl World {
    fn draw(self, seed: u64) -> Drawn {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut normal = |count| Vec::from_iter((0..count).map(|_| rng.sample::<f64, _>(StandardNormal)));
        let (lucks, logits, places) =
            (normal(40 * self.classes), normal(self.rows * self.classes), normal(2 * self.rows));
        let (mut numbers, mut truth, mut traits) = (vec![Vec::new(); self.classes + 3], Vec::new(), Vec::new());
        let (mut labels, mut predictions) = (Vec::new(), Vec::new());
        for (logits, place) in logits.chunks(self.classes).zip(places.as_chunks().0) {
            let (shop, age, day) = (rng.random_range(0..8), rng.random_range(18.0..80.0), rng.random_range(0..40));
            let mut logits = Vec::from_iter(logits.iter().map(|own| own * self.spread));
            let logged = softmax(&logits);
            (self.fault)(Traits { shop, age, day, place: *place }, &mut logits);
            truth.push(softmax(&logits));
            let luck = |class: usize| self.luck * lucks[day as usize * self.classes + class].clamp(-1.0, 1.0) / 2.0;
            let mean_luck: f64 = softmax(&logits).iter().zip(0..).map(|(chance, class)| chance * luck(class)).sum();
            let mut remaining: f64 = rng.random();
            let label = softmax(&logits).iter().zip(0..).position(|(chance, class)| {
                remaining -= chance * (1.0 + luck(class) - mean_luck);
                remaining <= 0.0
            });
            let top = (0..self.classes).max_by(|&a, &b| logged[a].total_cmp(&logged[b])).unwrap();
            labels.push(f64::from(label == Some(top)));
            predictions.push(logged[top]);
            let all = [label.unwrap() as f64].into_iter().chain(logged).chain(*place);
            numbers.iter_mut().zip(all).for_each(|(column, value)| column.push(value));
            traits.push(Traits { shop, age, day, place: *place });
        }
        let features: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from_iter_values(traits.iter().map(|own| format!("s{}", own.shop)))),
            Arc::new(Float64Array::from_iter_values(traits.iter().map(|own| own.age))),
        ];
        let units = Vec::from_iter((0..self.rows).map(|_| rng.random()));
        let periods = (self.luck > 0.0).then(|| Vec::from_iter(traits.iter().map(|own| own.day)).into());
        let rows = Rows { predictions, risks: None, labels, weights: None, features, units, held_out: None, periods };
        Drawn { rows: VectorRows { identities: rows.units.clone(), rows, numbers }, truth }
    }

    /// Each row once for each class, with the number of its `copies` that would have that label as its weight.
    fn counted(self, seed: u64, copies: f64) -> VectorRows {
        let Drawn { rows: VectorRows { rows, numbers, .. }, truth } = self.draw(seed);
        let count = |at: usize| (copies * truth[at / self.classes][at % self.classes]).round();
        let kept = Vec::from_iter((0..self.rows * self.classes).filter(|&at| count(at) > 0.0));
        let own = Vec::from_iter(kept.iter().map(|at| at / self.classes));
        let mut numbers =
            Vec::from_iter(numbers.iter().map(|column| Vec::from_iter(own.iter().map(|&row| column[row]))));
        numbers[0] = kept.iter().map(|at| (at % self.classes) as f64).collect();
        let mut rows = crate::world::take(&rows, &own);
        rows.labels = (0..kept.len())
            .map(|row| f64::from(numbers[1 + kept[row] % self.classes][row] == rows.predictions[row]))
            .collect();
        (rows.weights, rows.units) =
            (Some(kept.iter().map(|&at| count(at)).collect()), kept.iter().map(|&at| mix(seed, at as u64)).collect());
        VectorRows { identities: rows.units.clone(), rows, numbers }
    }

    fn names(self) -> Vec<String> {
        (0..self.classes).map(|class| class.to_string()).collect()
    }

    /// The mean Kullback-Leibler divergence of a model's output from the truth, on new rows.
    fn divergence(self, model: &ClassModel) -> f64 {
        let (Drawn { rows, truth }, predictor) =
            (World { rows: 5000, ..self }.draw(999), ClassPredictor::new(model).unwrap());
        let (mut outputs, places) = (rows.numbers[1..=self.classes].to_vec(), &rows.numbers[1 + self.classes..]);
        predictor.predict(&mut outputs, &predictor.encode(&rows.rows.features), places);
        mean(truth.iter().enumerate().map(|(row, truth)| {
            assert!((outputs.iter().map(|own| own[row]).sum::<f64>() - 1.0).abs() < 1e-12);
            truth.iter().zip(&outputs).map(|(truth, own)| truth * (truth.max(1e-300) / own[row]).ln()).sum()
        }))
    }

    /// With no steps.
    fn blank(self) -> ClassModel {
        let classes = Classes { names: self.names(), probabilities: ClassSource::Vector("p".into()) };
        let roles = levelset_model::Roles::default().into();
        ClassModel { classes, roles, periods: None, embedding: None, columns: Vec::new(), steps: Vec::new() }
    }
}

fn over_days(config: MethodConfig) -> MethodConfig {
    let time = TimeConfig { time: "day".into(), period: Default::default(), horizon: 5, label_delay: 0 };
    MethodConfig { time: Some(time), holdout: 0.0, ..config }
}
