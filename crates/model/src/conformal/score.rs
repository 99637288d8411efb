//! How badly a label fits what was logged. An answer holds the labels whose score is at most a threshold.

use serde::{Deserialize, Serialize};

/// A model may have at most this many classes.
pub const MAX_CLASSES: usize = 1000;

/// Probabilities that were rounded for a file may sum to this far from 1.
pub const SUM_SLACK: f64 = 0.02;

/// How badly a label fits what was logged for its row. Lower is better.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Score {
    /// The distance from the prediction, once that is brought into the range.
    Distance {
        prediction: String,
        range: Option<(f64, f64)>,
    },
    Classes {
        classes: Vec<Class>,
        rule: ClassRule,
    },
    /// The user's own.
    Given {
        score: String,
    },
}

/// One class, and where its logged probability is found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Class {
    pub name: String,
    /// A column's name, or SQL.
    pub probability: String,
}

/// How the probabilities of all classes make the score of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum ClassRule {
    /// 1 − p: Sadinle, Lei and Wasserman's least ambiguous sets.
    Probability,
    /// The mass of likelier classes and a random part of its own: Romano, Sesia and Candès's adaptive prediction sets.
    Cumulative { seed: u64 },
}

impl Score {
    /// The classes, if the answer is a set of them. Otherwise there are none.
    pub fn classes(&self) -> &[Class] {
        match self {
            Score::Classes { classes, .. } => classes,
            _ => &[],
        }
    }

    /// The label's range is unbounded unless one was given.
    pub fn within(range: Option<(f64, f64)>, value: f64) -> f64 {
        range.map_or(value, |(low, high)| value.clamp(low, high))
    }

    /// Rounded so that `centre ± distance` reaches the label in floats too, which matters when scores are tied.
    pub fn distance(centre: f64, label: f64) -> f64 {
        let distance = (label - centre).abs();
        if centre - distance > label || centre + distance < label { distance.next_up() } else { distance }
    }

    pub(super) fn is_sound(&self) -> bool {
        match self {
            Score::Distance { range, .. } => range.is_none_or(|(low, high)| low < high),
            Score::Classes { classes, .. } => (2..=MAX_CLASSES).contains(&classes.len()),
            Score::Given { .. } => true,
        }
    }
}

impl ClassRule {
    /// Each class's score in each row. `draws` has a uniform number per row; only `Cumulative` reads it.
    pub fn scores(self, probabilities: &[Vec<f64>], draws: &[f64]) -> Vec<Vec<f64>> {
        let mut scores: Vec<Vec<f64>> =
            probabilities.iter().map(|class| class.iter().map(|probability| 1.0 - probability).collect()).collect();
        if let ClassRule::Cumulative { .. } = self {
            let mut order: Vec<usize> = (0..probabilities.len()).collect();
            for (row, draw) in draws.iter().enumerate() {
                order
                    .sort_unstable_by(|&a, &b| probabilities[b][row].total_cmp(&probabilities[a][row]).then(a.cmp(&b)));
                let mut mass = 0.0;
                for &class in &order {
                    mass += probabilities[class][row];
                    scores[class][row] = mass - draw * probabilities[class][row];
                }
            }
        }
        scores
    }
}
