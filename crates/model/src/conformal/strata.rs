//! A number for each set of rows that is counted apart: per class, all rows, each column's levels and each pair of them.

use serde::{Deserialize, Serialize};

use crate::{Code, Column};

/// A calibration may count at most this many strata apart.
pub const MAX_STRATA: usize = 1 << 17;

/// Numbers the strata: the sets of rows whose scores are counted apart.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Strata {
    code_counts: Vec<usize>,
    /// Sets of columns in rising order, each with its first number within a class.
    sets: Vec<(Vec<usize>, usize)>,
    per_class: usize,
    classes: usize,
}

impl Strata {
    /// Crosses up to `depth` columns, at most two. None when that makes more than [`MAX_STRATA`].
    pub fn new(columns: &[Column], depth: usize, classes: usize) -> Option<Self> {
        let code_counts: Vec<usize> = columns.iter().map(Column::code_count).collect();
        let singles = (0..columns.len()).map(|column| vec![column]);
        let pairs =
            (0..columns.len()).flat_map(|first| (first + 1..columns.len()).map(move |second| vec![first, second]));
        let (mut sets, mut per_class) = (Vec::new(), 0);
        for set in [Vec::new()].into_iter().chain(singles).chain(pairs).take_while(|set| set.len() <= depth) {
            let cells: usize = set.iter().map(|&column| code_counts[column]).product();
            sets.push((set, per_class));
            per_class += cells;
            if per_class * classes > MAX_STRATA {
                return None;
            }
        }
        sets.sort();
        Some(Self { code_counts, sets, per_class, classes })
    }

    /// How many strata there are, over all classes.
    pub fn count(&self) -> usize {
        self.per_class * self.classes
    }

    /// How many classes have strata of their own.
    pub fn classes(&self) -> usize {
        self.classes
    }

    /// The stratum of all rows of a class.
    pub fn whole(&self, class: usize) -> usize {
        class * self.per_class
    }

    /// `codes` pairs columns, in rising order, with their codes. None if there is no such stratum.
    pub fn find(&self, class: usize, codes: &[(usize, Code)]) -> Option<usize> {
        let columns = || codes.iter().map(|(column, _)| column);
        let set = self.sets.binary_search_by(|(set, _)| set.iter().cmp(columns())).ok()?;
        let cell = codes.iter().try_fold(0, |cell, &(column, code)| {
            (usize::from(code) < self.code_counts[column]).then(|| cell * self.code_counts[column] + usize::from(code))
        })?;
        (class < self.classes).then(|| self.whole(class) + self.sets[set].1 + cell)
    }

    /// Each stratum's number, class and codes.
    pub fn all(&self) -> impl Iterator<Item = (usize, usize, Vec<(usize, Code)>)> {
        let cells_of = |set: &[usize]| {
            set.iter().fold(vec![Vec::new()], |cells: Vec<Vec<(usize, Code)>>, &column| {
                let codes = 0..self.code_counts[column] as Code;
                cells
                    .iter()
                    .flat_map(|cell| codes.clone().map(move |code| [cell, &[(column, code)][..]].concat()))
                    .collect()
            })
        };
        (0..self.classes).flat_map(move |class| {
            self.sets.iter().flat_map(move |(set, first)| {
                (self.whole(class) + first..).zip(cells_of(set)).map(move |(stratum, codes)| (stratum, class, codes))
            })
        })
    }

    /// For each grouping set in turn, the stratum of every row.
    pub fn locate(&self, classes: &[usize], codes: &[Vec<Code>]) -> impl Iterator<Item = Vec<usize>> {
        self.sets.iter().map(move |(set, first)| {
            let mut strata: Vec<usize> = classes.iter().map(|&class| self.whole(class) + first).collect();
            let mut stride = 1;
            for &column in set.iter().rev() {
                strata
                    .iter_mut()
                    .zip(&codes[column])
                    .for_each(|(stratum, &code)| *stratum += usize::from(code) * stride);
                stride *= self.code_counts[column];
            }
            strata
        })
    }
}
