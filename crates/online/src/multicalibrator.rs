//! Algorithm 5 of Noarov and Roth, "The Statistical Scope of Multicalibration", 2023.
//!
//! It departs from the printed form in three ways. A cell's count is n + 1, which is defined at n = 0. The V² term of
//! the loss is left out, since it makes new cells look costly and keeps the learner on a biased one. And the learning
//! rate is 1/(C²√t) at row t, which needs neither the horizon nor the number of groups.

use levelset_methods::mix;
use levelset_model::PropertyName;
use serde::{Deserialize, Serialize};

use crate::{
    minimax::{self, Line},
    sign_change,
};

/// Stands for any group that has had no label yet.
pub const UNSEEN: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Mean,
    Quantile(f64),
}

impl Target {
    pub fn of(property: &PropertyName) -> Option<Self> {
        match property.to_string().as_str() {
            "probability" | "mean" => Some(Target::Mean),
            name => name.strip_prefix("quantile:")?.parse().ok().map(Target::Quantile),
        }
    }

    /// C, the most that |V| can be.
    fn reach(self) -> f64 {
        match self {
            Target::Mean => 1.0,
            Target::Quantile(tau) => tau.max(1.0 - tau),
        }
    }
}

/// It serialises as the flags that choose it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "method", rename_all = "kebab-case")]
pub enum Rule {
    SignChange,
    /// For a quantile, `lipschitz` bounds the label's density, where 1 is even over the range.
    Minimax {
        lipschitz: f64,
    },
}

/// A distribution over at most two levels of the grid.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mixture {
    pub first: usize,
    pub second: usize,
    pub chance_of_first: f64,
}

impl Mixture {
    pub(crate) fn only(level: usize) -> Self {
        Self { first: level, second: level, chance_of_first: 1.0 }
    }

    fn pick(self, hash: u64) -> usize {
        let uniform = (hash >> 11) as f64 / (1u64 << 53) as f64;
        if uniform < self.chance_of_first { self.first } else { self.second }
    }
}

/// One group's past. V is in units of the range.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tally {
    /// The sum of 2VR/(n + 1), which sets the group's weight.
    pub loss: f64,
    /// For each level that was played: the level, its rows n, and their sum R of V.
    pub cells: Vec<(usize, u64, f64)>,
}

impl Tally {
    pub fn rows(&self) -> u64 {
        self.cells.iter().map(|cell| cell.1).sum()
    }

    /// The mean of V.
    pub fn gap(&self) -> f64 {
        self.cells.iter().map(|cell| cell.2).sum::<f64>() / self.rows() as f64
    }

    /// K₂, the sum of R²/n.
    pub fn error(&self) -> f64 {
        self.cells.iter().map(|&(_, rows, sum)| sum * sum / rows as f64).sum()
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    rows: f64,
    sum: f64,
}

impl Cell {
    fn bias(self) -> f64 {
        2.0 * self.sum / (self.rows + 1.0)
    }
}

pub struct Multicalibrator {
    target: Target,
    rule: Rule,
    range: (f64, f64),
    levels: usize,
    seed: u64,
    learned: u64,
    losses: Vec<f64>,
    /// `levels` for each group.
    cells: Vec<Cell>,
    /// Kept only to save allocations.
    weights: Vec<f64>,
    lines: Vec<Line>,
}

impl Multicalibrator {
    /// `learned` is the number of rows behind the groups that will be added.
    pub fn new(target: Target, rule: Rule, range: (f64, f64), levels: usize, seed: u64, learned: u64) -> Self {
        let (losses, cells) = (vec![0.0], vec![Cell::default(); levels]);
        Self { target, rule, range, levels, seed, learned, losses, cells, weights: Vec::new(), lines: Vec::new() }
    }

    /// The new group's number. None if the tally does not fit the grid.
    pub fn add_group(&mut self, tally: &Tally) -> Option<usize> {
        let mut cells = vec![Cell::default(); self.levels];
        for &(level, rows, sum) in &tally.cells {
            *cells.get_mut(level)? = Cell { rows: rows as f64, sum };
        }
        self.cells.extend(cells);
        self.losses.push(tally.loss);
        Some(self.losses.len() - 1)
    }

    pub fn tally(&self, group: usize) -> Tally {
        let played = self.cells_of(group).iter().enumerate().filter(|(_, cell)| cell.rows > 0.0);
        Tally {
            loss: self.losses[group],
            cells: played.map(|(level, cell)| (level, cell.rows as u64, cell.sum)).collect(),
        }
    }

    /// The prediction that a level stands for, in the label's units.
    pub fn point(&self, level: usize) -> f64 {
        self.range.0 + self.width() * (level + 1) as f64 / (self.levels + 1) as f64
    }

    /// What to play for a row in these groups. Where the rule leaves a choice, it keeps near to `logged`.
    pub fn mixture(&mut self, groups: &[usize], logged: Option<f64>) -> Mixture {
        let rate = 1.0 / (self.target.reach() * self.target.reach() * ((self.learned + 1) as f64).sqrt());
        let most = groups.iter().map(|&group| self.losses[group]).fold(f64::MIN, f64::max);
        self.weights.clear();
        self.weights.extend(groups.iter().map(|&group| libm::exp(rate * (self.losses[group] - most))));

        let near = logged.map(|logged| self.nearest_level(logged));
        let (levels, cells, weights) = (self.levels, &self.cells, &self.weights);
        let bias = |level: usize| -> f64 {
            groups.iter().zip(weights).map(|(group, weight)| weight * cells[group * levels + level].bias()).sum()
        };
        let Rule::Minimax { lipschitz } = self.rule else { return sign_change::choose(levels, near, bias) };
        let target = self.target;
        self.lines.clear();
        self.lines.extend((0..levels).map(|level| match (target, bias(level)) {
            (Target::Mean, bias) => Line { base: bias * (level + 1) as f64 / (levels + 1) as f64, slope: -bias },
            (Target::Quantile(tau), bias) => Line { base: -bias * tau, slope: bias },
        }));
        let near = near.unwrap_or(levels / 2);
        match target {
            Target::Mean => minimax::mean(&self.lines, near).mixture,
            Target::Quantile(_) => minimax::quantile(&self.lines, lipschitz, near).mixture,
        }
    }

    /// The level to play. The draw follows from the seed, the labels so far counted, and the row's groups, so rows
    /// without a label change no later draw.
    pub fn draw(&self, mixture: Mixture, groups: &[usize]) -> usize {
        let hash = groups.iter().fold(mix(self.seed, self.learned), |hash, &group| mix(hash, group as u64));
        mixture.pick(hash)
    }

    /// Rows without a label do not advance the count, so each needs a hash of its own.
    pub fn draw_unlabelled(&self, mixture: Mixture, row_hash: u64) -> usize {
        mixture.pick(mix(self.seed, row_hash))
    }

    /// None of the groups may be [`UNSEEN`].
    pub fn learn(&mut self, groups: &[usize], level: usize, label: f64) {
        let identified = match self.target {
            Target::Mean => (self.point(level) - label) / self.width(),
            Target::Quantile(tau) => f64::from(label <= self.point(level)) - tau,
        };
        for &group in groups {
            let cell = &mut self.cells[group * self.levels + level];
            self.losses[group] += identified * cell.bias();
            *cell = Cell { rows: cell.rows + 1.0, sum: cell.sum + identified };
        }
        self.learned += 1;
    }

    fn nearest_level(&self, value: f64) -> usize {
        let steps = (value - self.range.0) / self.width() * (self.levels + 1) as f64;
        ((steps - 0.5) as usize).min(self.levels - 1)
    }

    fn cells_of(&self, group: usize) -> &[Cell] {
        &self.cells[group * self.levels..][..self.levels]
    }

    fn width(&self) -> f64 {
        self.range.1 - self.range.0
    }
}
