//! The total shift of a round's patches as an expression.
//!
//! A run of patches that no row can meet twice, such as a tree's leaves, becomes one nested `CASE`. It names each shared
//! condition once, and a row takes one path through it.

use std::collections::BTreeMap;

use levelset_model::Level;

use crate::ranges::{Ranges, chain};

/// Finding a run takes time in the square of its length.
const LONGEST_RUN: usize = 512;

/// For some variables, the values that each may have. The variables are the model's columns and then its parts' levels.
pub(crate) type Region = BTreeMap<usize, Ranges>;

pub(crate) fn overlap(one: &Region, other: &Region) -> bool {
    one.iter().all(|(variable, values)| other.get(variable).is_none_or(|others| values.meets(others)))
}

/// A patch in codes and levels.
pub(crate) struct Rule {
    pub region: Region,
    pub shift: Level,
}

pub(crate) struct Variables {
    pub names: Vec<String>,
    /// The values that each can have in the branch being written.
    pub possible: Vec<Ranges>,
}

impl Variables {
    pub fn total_shift(&mut self, rules: &[Rule]) -> String {
        let mut runs: Vec<Vec<&Rule>> = Vec::new();
        for rule in rules {
            let is_apart = |run: &[&Rule]| run.iter().all(|other| !overlap(&rule.region, &other.region));
            match runs.last_mut() {
                Some(run) if run.len() < LONGEST_RUN && is_apart(run) => run.push(rule),
                _ => runs.push(vec![rule]),
            }
        }
        let terms: Vec<String> = runs.into_iter().map(|run| self.choice(run)).collect();
        if terms.is_empty() { "0".to_owned() } else { chain(terms, "\n    + ") }
    }

    /// The shift of whichever rule a row meets. The smaller side of each split nests, so the depth is logarithmic.
    fn choice(&mut self, mut rules: Vec<&Rule>) -> String {
        let mut narrowed = Vec::new();
        let (mut arms, mut otherwise) = (String::new(), 0);
        while let Some(&last) = rules.last() {
            if let Some((variable, values)) = self.best_split(&rules) {
                let inside = rules.extract_if(.., |rule| rule.region[&variable].meets(&values)).collect();
                let before = std::mem::replace(&mut self.possible[variable], values.clone());
                arms += &format!(" WHEN {} THEN {}", values.test(&self.names[variable], &before), self.choice(inside));
                self.possible[variable] = before.without(&values);
                narrowed.push((variable, before));
                continue;
            }
            match self.tests(last) {
                tests if tests.is_empty() => otherwise = last.shift,
                tests => arms += &format!(" WHEN {} THEN {}", tests.join(" AND "), last.shift),
            }
            rules.pop();
        }
        narrowed.into_iter().rev().for_each(|(variable, before)| self.possible[variable] = before);
        if arms.is_empty() { otherwise.to_string() } else { format!("CASE{arms} ELSE {otherwise} END") }
    }

    /// What is left to test of a rule in this branch.
    fn tests(&self, rule: &Rule) -> Vec<String> {
        let test = |(&variable, values): (&usize, &Ranges)| {
            let possible = &self.possible[variable];
            let values = values.intersection(possible);
            (values != *possible).then(|| values.test(&self.names[variable], possible))
        };
        rule.region.iter().filter_map(test).collect()
    }

    /// A variable, and values of it that hold as near half of the rules as can be, wholly, and none of the others.
    fn best_split(&self, rules: &[&Rule]) -> Option<(usize, Ranges)> {
        let shared =
            rules[0].region.keys().filter(|variable| rules.iter().all(|rule| rule.region.contains_key(variable)));
        let split = |&variable: &usize| {
            let clusters = clusters(rules.iter().map(|rule| &rule.region[&variable]));
            let count = |side: &[(Ranges, usize)]| side.iter().map(|(_, count)| count).sum::<usize>();
            let sides = (1..clusters.len()).map(|cut| clusters.split_at(cut));
            let smaller = sides.map(|(low, high)| if count(low) <= count(high) { low } else { high });
            let side = smaller.max_by_key(|side| count(side))?;
            let values: Ranges = side.iter().flat_map(|(values, _)| values.iter()).collect();
            Some((count(side), variable, values.intersection(&self.possible[variable])))
        };
        shared.filter_map(split).max_by_key(|(count, ..)| *count).map(|(_, variable, values)| (variable, values))
    }
}

/// The unions of sets that overlap, in rising order, each with the number of its sets.
fn clusters<'a>(sets: impl Iterator<Item = &'a Ranges>) -> Vec<(Ranges, usize)> {
    let mut clusters: Vec<(Ranges, usize)> = Vec::new();
    for set in sets {
        let met: Vec<_> = clusters.extract_if(.., |(values, _)| values.meets(set)).collect();
        let union = met.iter().flat_map(|(values, _)| values.iter()).chain(set.iter()).collect();
        clusters.push((union, 1 + met.iter().map(|(_, count)| count).sum::<usize>()));
    }
    clusters.sort_by_key(|(values, _)| values.least());
    clusters
}
