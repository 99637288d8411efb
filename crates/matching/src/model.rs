//! The corrections to an instance's predicted weights, and the matching that they lead to.

use serde::{Deserialize, Serialize};

use crate::{columns::Column, graph::Graph};

/// Where an edge's values are found: each is a column's name, or SQL.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Roles {
    pub instance: String,
    pub left: String,
    pub right: String,
    pub prediction: String,
}

/// A weight to match on in place of the prediction.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub name: String,
    pub sql: String,
}

/// One matching problem. Each list has a value for each edge of the graph.
pub struct Instance {
    pub graph: Graph,
    pub predictions: Vec<f64>,
    /// For each of the model's columns.
    pub codes: Vec<Vec<u16>>,
    /// The weights of each rule. NaN is null, and the rule does not choose that edge.
    pub rules: Vec<Vec<f64>>,
}

/// A way to part the edges into groups. Each group gets a line in one number, which is the prediction unless a
/// variant says otherwise.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Grouping {
    All,
    Column(usize),
    /// The edges whose weight under this rule is null, under the prediction, equal to it, and over it. For a rule such
    /// as "20% off for new drivers" that finds the new drivers.
    RuleChange(usize),
    /// The same beside the prediction times this factor, for a rule on a scale of its own.
    RuleRatio(usize, f64),
    /// All edges, with a line in this rule's weight.
    RuleWeight(usize),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Term {
    pub grouping: Grouping,
    /// The lines are then in how far the number lies above this, so they bend those of another term.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub knot: Option<f64>,
    /// The intercept and the slope for each group.
    pub lines: Vec<[f64; 2]>,
}

/// A shift of the edges that one matching chooses.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    /// None is the best matching under the weights as they are before this step.
    pub rule: Option<usize>,
    pub shift: f64,
}

/// What `match` writes. The terms are added to the prediction, and then the steps are taken in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MatchingModel {
    pub roles: Roles,
    pub rules: Vec<Rule>,
    pub columns: Vec<Column>,
    /// Weights are clipped to this after the terms and after each step.
    pub(crate) range: Option<[f64; 2]>,
    pub(crate) terms: Vec<Term>,
    pub(crate) steps: Vec<Step>,
}

impl Grouping {
    pub fn group_count(self, columns: &[Column]) -> usize {
        match self {
            Grouping::All | Grouping::RuleWeight(_) => 1,
            Grouping::Column(column) => columns[column].code_count(),
            Grouping::RuleChange(_) | Grouping::RuleRatio(..) => 4,
        }
    }

    /// An edge's group, and the number that its line is in. None if it gets no line.
    pub fn place(self, knot: Option<f64>, instance: &Instance, edge: usize) -> Option<(usize, f64)> {
        let (group, number) = self.place_without_knot(instance, edge)?;
        Some((group, knot.map_or(number, |knot| (number - knot).max(0.0))))
    }

    fn place_without_knot(self, instance: &Instance, edge: usize) -> Option<(usize, f64)> {
        let prediction = instance.predictions[edge];
        match self {
            Grouping::All => Some((0, prediction)),
            Grouping::Column(column) => Some((usize::from(instance.codes[column][edge]), prediction)),
            Grouping::RuleChange(rule) => Some((side(instance.rules[rule][edge], prediction), prediction)),
            Grouping::RuleRatio(rule, factor) => {
                Some((side(instance.rules[rule][edge], factor * prediction), prediction))
            }
            Grouping::RuleWeight(rule) => Some((0, instance.rules[rule][edge])).filter(|(_, weight)| !weight.is_nan()),
        }
    }
}

/// 0 if `weight` is null, and else 1, 2 or 3 if it is under, at or over `usual`. SQL may have rounded it as a float32.
fn side(weight: f64, usual: f64) -> usize {
    match weight - usual {
        gap if gap.is_nan() => 0,
        gap if gap.abs() <= 1e-6 * usual.abs() => 2,
        gap if gap < 0.0 => 1,
        _ => 3,
    }
}

impl MatchingModel {
    /// A model that corrects nothing.
    pub fn new(roles: Roles, rules: Vec<Rule>, columns: Vec<Column>) -> Self {
        Self { roles, rules, columns, range: None, terms: Vec::new(), steps: Vec::new() }
    }

    /// Each edge's calibrated weight, and whether it is in the best matching under those.
    pub fn solve(&self, instance: &Instance) -> (Vec<f64>, Vec<bool>) {
        let mut weights = self.by_terms(instance, &self.terms);
        for step in &self.steps {
            let chosen = instance.graph.best_matching(step.rule.map_or(&weights, |rule| &instance.rules[rule]));
            self.shift(&mut weights, &chosen, step.shift);
        }
        // A weight at the bottom of the range may have been far under it.
        let is_worthless = |weight: f64| self.range.is_some_and(|[least, _]| weight <= least);
        let offered: Vec<f64> =
            weights.iter().map(|&weight| if is_worthless(weight) { f64::NAN } else { weight }).collect();
        let matched = instance.graph.best_matching(&offered);
        (weights, matched)
    }

    pub(crate) fn by_terms(&self, instance: &Instance, terms: &[Term]) -> Vec<f64> {
        let weight = |edge: usize| {
            let line = |term: &Term| {
                let (group, number) = term.grouping.place(term.knot, instance, edge)?;
                Some(term.lines[group][0] + term.lines[group][1] * number)
            };
            self.clipped(instance.predictions[edge] + terms.iter().filter_map(line).sum::<f64>())
        };
        (0..instance.predictions.len()).map(weight).collect()
    }

    pub(crate) fn shift(&self, weights: &mut [f64], chosen: &[bool], by: f64) {
        for (weight, _) in weights.iter_mut().zip(chosen).filter(|(_, chosen)| **chosen) {
            *weight = self.clipped(*weight + by);
        }
    }

    fn clipped(&self, weight: f64) -> f64 {
        self.range.map_or(weight, |[least, most]| weight.clamp(least, most))
    }

    /// Whether a model that was read from a file can be used.
    pub fn is_sound(&self) -> bool {
        let is_sound = |term: &Term| {
            let exists = match term.grouping {
                Grouping::All => true,
                Grouping::Column(column) => column < self.columns.len(),
                Grouping::RuleChange(rule) | Grouping::RuleRatio(rule, _) | Grouping::RuleWeight(rule) => {
                    rule < self.rules.len()
                }
            };
            exists && term.lines.len() == term.grouping.group_count(&self.columns)
        };
        self.columns.iter().all(Column::is_sound)
            && self.range.is_none_or(|[least, most]| least < most)
            && self.terms.iter().all(is_sound)
            && self.steps.iter().filter_map(|step| step.rule).all(|rule| rule < self.rules.len())
    }
}
