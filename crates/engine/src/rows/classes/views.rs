//! Rows of class probabilities as rows of one probability, which the profile, the audit and the others take.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Float64Array, Int32Array, StringArray};
use levelset_model::{
    classes::{ClassModel, Classes, LEAST_PROBABILITY},
    float::ln,
    simd::Wide,
};
use levelset_store::Result;
use serde::{Deserialize, Serialize};

use super::{
    read::{ClassLabel, ProbabilityReader, likeliest, sums},
    scorer::ClassScorer,
};
use crate::scan::{binding::Binder, check::Checker};

/// The name of the feature that [`View::ByLikeliest`] adds.
pub(crate) const LIKELIEST_CLASS: &str = "likeliest class";

/// What a row's prediction and label are.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum View<M = ClassModel> {
    /// The likeliest class's probability, and whether it is right.
    TopLabel,
    /// The same, with that class as one more feature.
    ByLikeliest,
    /// The label's probability, and 1. Each of these models adds its own probability of the label as a feature.
    Likelihoods(Vec<M>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ClassSpec {
    pub classes: Classes,
    /// Its output then stands in for the logged probabilities.
    pub through: Option<ClassModel>,
    pub view: View,
}

enum Probabilities {
    Logged(Box<ProbabilityReader>),
    Output(Box<ClassScorer>),
}

pub(crate) struct ClassReader {
    probabilities: Probabilities,
    label: ClassLabel,
    view: View<ClassScorer>,
}

impl ClassReader {
    pub fn new(spec: &ClassSpec, label: &str, binder: &mut Binder) -> Result<Self> {
        Ok(Self {
            label: ClassLabel::of(label, &spec.classes, binder)?,
            probabilities: match &spec.through {
                Some(model) => Probabilities::Output(Box::new(ClassScorer::new(model, binder)?)),
                None => Probabilities::Logged(Box::new(ProbabilityReader::new(&spec.classes, binder)?)),
            },
            view: match &spec.view {
                View::TopLabel => View::TopLabel,
                View::ByLikeliest => View::ByLikeliest,
                View::Likelihoods(models) => View::Likelihoods(
                    models.iter().map(|model| ClassScorer::new(model, binder)).collect::<Result<_>>()?,
                ),
            },
        })
    }

    /// Each row's label and prediction, with NaN for null. `features` gets those that the view adds, and `numbers` the
    /// label's position and each class's probability.
    pub fn read(
        &self,
        checker: &mut Checker,
        features: &mut Vec<ArrayRef>,
        numbers: &mut Vec<Vec<f64>>,
    ) -> Result<[Vec<f64>; 2]> {
        let probabilities = match &self.probabilities {
            Probabilities::Logged(reader) => reader.read(checker)?,
            Probabilities::Output(scorer) => scorer.read(checker)?.0,
        };
        let (positions, sums) = (self.label.read(checker)?, sums(&probabilities));
        // Multiplying by 0 keeps NaN.
        let (labels, chances) = match &self.view {
            View::Likelihoods(scorers) => {
                for scorer in scorers {
                    features.push(Arc::new(Float64Array::from(likelihoods(&scorer.read(checker)?.0, &positions))));
                }
                let floored = likelihoods(&probabilities, &positions).into_iter().map(|own| own.max(LEAST_PROBABILITY));
                (positions.iter().map(|position| position * 0.0 + 1.0).collect(), floored.collect())
            }
            view => {
                let (classes, chances) = likeliest(&probabilities);
                if let View::ByLikeliest = view {
                    let keys = Int32Array::from_iter_values(classes.iter().map(|&class| class as i32));
                    features.push(Arc::new(DictionaryArray::new(
                        keys,
                        Arc::new(StringArray::from(self.label.names.clone())),
                    )));
                }
                (
                    positions
                        .iter()
                        .zip(&classes)
                        .map(|(own, class)| own * 0.0 + f64::from(own == class))
                        .collect_wide(),
                    chances,
                )
            }
        };
        numbers.extend(std::iter::once(positions).chain(probabilities));
        Ok([labels, chances.iter().zip(&sums).map(|(chance, sum)| chance / sum).collect_wide()])
    }
}

/// Each row's probability of its label. A row without a label gets its first class's.
fn likelihoods(probabilities: &[Vec<f64>], positions: &[f64]) -> Vec<f64> {
    positions.iter().enumerate().map(|(row, &position)| probabilities[position as usize][row].clamp(0.0, 1.0)).collect()
}

/// Each row's log loss, and the one that it expects. `numbers` are those of [`ClassReader::read`].
pub(crate) fn losses_and_entropies(numbers: &[Vec<f64>]) -> [Vec<f64>; 2] {
    let (surprise, mut entropies) = (|chance: f64| -ln(chance.max(LEAST_PROBABILITY)), vec![0.0; numbers[0].len()]);
    for column in &numbers[1..] {
        entropies.iter_mut().zip(column).for_each_wide(|(sum, &chance)| *sum += chance * surprise(chance));
    }
    [likelihoods(&numbers[1..], &numbers[0]).into_iter().map(surprise).collect(), entropies]
}
