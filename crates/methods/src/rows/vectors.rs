//! Rows that carry a vector of numbers, such as class probabilities.

use arrow::array::Array;

use super::{input::Rows, packed::Floats};

/// A batch of usable rows, with more numbers for each.
#[derive(Clone)]
pub struct VectorRows {
    pub rows: Rows,
    /// By column. Each method says what they are.
    pub numbers: Vec<Vec<f64>>,
    /// A hash of each row's id or position, even where a split key makes its unit.
    pub identities: Vec<u64>,
}

/// Such a batch as the cache holds it. A statistic of vectors reads the numbers, so single labels and predictions are
/// not kept.
pub struct PackedVectors {
    rows: Rows,
    numbers: Vec<Floats>,
    /// None where they are the rows' units.
    identities: Option<Vec<u64>>,
}

impl PackedVectors {
    /// Packs each column into the narrowest type that loses nothing.
    pub fn new(VectorRows { rows, numbers, identities }: VectorRows) -> Self {
        Self {
            numbers: numbers.into_iter().map(Floats::pack).collect(),
            identities: Some(identities).filter(|own| *own != rows.units),
            rows: Rows { predictions: Vec::new(), labels: Vec::new(), ..rows },
        }
    }

    /// The rows again.
    pub fn unpack(&self) -> VectorRows {
        VectorRows {
            rows: self.rows.clone(),
            numbers: self.numbers.iter().map(Floats::unpack).collect(),
            identities: self.identities.as_ref().unwrap_or(&self.rows.units).clone(),
        }
    }

    /// How much memory it holds.
    pub fn bytes(&self) -> usize {
        fn of<T>(values: Option<&Vec<T>>) -> usize {
            values.map_or(0, |own| size_of_val(&own[..]))
        }
        let Rows { weights, features, units, held_out, periods, .. } = &self.rows;
        let numbers = self.numbers.iter().map(|own| own.bytes() + size_of::<Floats>());
        numbers.chain(features.iter().map(Array::get_array_memory_size)).sum::<usize>()
            + of(Some(units))
            + of(self.identities.as_ref())
            + of(weights.as_ref())
            + of(held_out.as_ref())
            + of(periods.as_ref().map(|periods| &periods.values))
    }
}
