//! An embedding as columns that make groups: its cells at a few resolutions, and its principal components.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Float64Array, Int32Array, StringArray};
use serde::{Deserialize, Serialize};

use crate::lanes::{Affine, LANES, Lanes};

/// Each cell is cut into this many at the next resolution.
pub const BRANCHES: usize = 8;

/// An embedding may have at most this many numbers.
pub const MAX_LENGTH: usize = 16_384;

/// There are 8, 64 and 512 cells, as far as the rows allow.
pub const MOST_RESOLUTIONS: usize = 3;

/// What a fit learnt of an embedding, without labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Embedding {
    /// The column or SQL that gives it.
    pub source: String,
    /// What its columns are named after.
    pub name: String,
    /// From the embedding to its leading principal components.
    pub components: Affine,
    /// For each resolution, each cell's centre among the components. Cell c is cut into cells 8c to 8c + 7.
    pub centres: Vec<Vec<Vec<f64>>>,
}

/// One of the columns that an embedding gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Derived {
    /// The cell at this resolution, from 0, as a category.
    Cell(usize),
    /// This component, from 0, as a number.
    Component(usize),
}

impl Derived {
    /// Reads a column's name, such as `cell(pixels, 64)`. It gives the embedding's name too.
    pub fn parse(column: &str) -> Option<(&str, Self)> {
        let (function, arguments) = column.strip_suffix(')')?.split_once('(')?;
        let (name, number) = arguments.rsplit_once(", ")?;
        let number: usize = number.parse().ok()?;
        let derived = match function {
            "cell" => Self::Cell((0..MOST_RESOLUTIONS).find(|&resolution| cell_count(resolution) == number)?),
            "component" => Self::Component(number.checked_sub(1)?),
            _ => return None,
        };
        Some((name, derived))
    }

    /// The name of this column of an embedding.
    pub fn name(self, embedding: &str) -> String {
        match self {
            Self::Cell(resolution) => format!("cell({embedding}, {})", cell_count(resolution)),
            Self::Component(index) => format!("component({embedding}, {})", index + 1),
        }
    }
}

/// How many cells a resolution has.
pub fn cell_count(resolution: usize) -> usize {
    BRANCHES.pow(resolution as u32 + 1)
}

/// The square of the Euclidean distance.
#[inline]
pub fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    let ((runs_a, rest_a), (runs_b, rest_b)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in runs_a.iter().zip(runs_b) {
        (0..4).for_each(|at| sums[at] += (a[at] - b[at]) * (a[at] - b[at]));
    }
    sums.iter().sum::<f64>() + rest_a.iter().zip(rest_b).map(|(a, b)| (a - b) * (a - b)).sum::<f64>()
}

/// The position of the nearest centre; of several, the first.
pub fn nearest(centres: &[Vec<f64>], point: &[f64]) -> usize {
    let distances = centres.iter().map(|centre| squared_distance(centre, point));
    distances.enumerate().fold((0, f64::INFINITY), |best, own| if own.1 < best.1 { own } else { best }).0
}

impl Embedding {
    /// How many numbers a row's embedding has.
    pub fn length(&self) -> usize {
        self.components.inputs()
    }

    /// How many components are kept.
    pub fn width(&self) -> usize {
        self.components.offsets.len()
    }

    /// What this column is, if it is one of this embedding's.
    pub fn derived(&self, column: &str) -> Option<Derived> {
        let (name, derived) = Derived::parse(column)?;
        let exists = match derived {
            Derived::Cell(resolution) => resolution < self.centres.len(),
            Derived::Component(index) => index < self.width(),
        };
        (name == self.name && exists).then_some(derived)
    }

    /// Appends to each component's column. `vectors` has one row after another, and NaN where a row has none.
    pub fn project(&self, vectors: &[f64], components: &mut [Vec<f64>]) {
        let mut inputs: Vec<Lanes> = vec![[0.0; LANES]; self.length()];
        for rows in vectors.chunks(LANES * self.length()) {
            for (lane, row) in rows.chunks_exact(self.length()).enumerate() {
                inputs.iter_mut().zip(row).for_each(|(input, &value)| input[lane] = value);
            }
            for (column, lanes) in components.iter_mut().zip(self.components.apply(&inputs)) {
                column.extend(&lanes[..rows.len() / self.length()]);
            }
        }
    }

    /// A point's cell at each resolution.
    pub fn cells_of(&self, point: &[f64]) -> impl Iterator<Item = usize> {
        self.centres.iter().scan(0, |cell, centres| {
            *cell = *cell * BRANCHES + nearest(&centres[*cell * BRANCHES..][..BRANCHES], point);
            Some(*cell)
        })
    }

    /// These columns of some rows, typed as [`crate::Coder::encode`] asks. A row without an embedding has nulls.
    pub fn arrays(&self, components: &[Vec<f64>], wanted: &[Derived]) -> Vec<ArrayRef> {
        let rows = if wanted.iter().any(|own| matches!(own, Derived::Cell(_))) { components[0].len() } else { 0 };
        let (mut cells, mut point) = (vec![vec![None; rows]; self.centres.len()], vec![0.0; self.width()]);
        for row in (0..rows).filter(|&row| !components[0][row].is_nan()) {
            point.iter_mut().zip(components).for_each(|(value, column)| *value = column[row]);
            cells.iter_mut().zip(self.cells_of(&point)).for_each(|(column, cell)| column[row] = Some(cell as i32));
        }
        let array = |derived: &Derived| -> ArrayRef {
            match *derived {
                Derived::Component(index) => Arc::new(Float64Array::from(components[index].clone())),
                Derived::Cell(resolution) => {
                    let names = StringArray::from_iter_values((0..cell_count(resolution)).map(|cell| cell.to_string()));
                    Arc::new(DictionaryArray::new(Int32Array::from_iter(&cells[resolution]), Arc::new(names)))
                }
            }
        };
        wanted.iter().map(array).collect()
    }

    /// Whether its parts agree with each other, and with the kinds of the columns that it gives.
    pub(crate) fn is_sound(&self, columns: &[crate::Column]) -> bool {
        let has_cells = |(resolution, centres): (usize, &Vec<Vec<f64>>)| {
            centres.len() == cell_count(resolution) && centres.iter().all(|centre| centre.len() == self.width())
        };
        let has_its_kind = |column: &crate::Column| match self.derived(column.name()) {
            Some(Derived::Cell(_)) => !matches!(column, crate::Column::Numeric { .. }),
            Some(Derived::Component(_)) => !matches!(column, crate::Column::Categorical { .. }),
            None => Derived::parse(column.name()).is_none_or(|(name, _)| name != self.name),
        };
        self.width() > 0
            && self.components.has_shape(self.length(), self.width())
            && self.centres.len() <= MOST_RESOLUTIONS
            && self.centres.iter().enumerate().all(has_cells)
            && columns.iter().all(has_its_kind)
    }
}
