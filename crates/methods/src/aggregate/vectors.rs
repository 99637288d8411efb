//! Passes over rows that carry a vector of numbers, such as class probabilities.

use std::sync::Arc;

use levelset_model::{Code, Coder, period::Period, selection::positions, simd::Wide};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    error::MethodError,
    profile::resolved::ResolvedConfig,
    rows::{folds, input::Rows, vectors::VectorRows},
    stats::{hash::mix, least_hash::LeastHash},
};

/// A sample has at most this many rows, and this many numbers, which take 64 MB.
const MOST_SAMPLED_ROWS: usize = 1 << 17;
const MOST_SAMPLED_NUMBERS: usize = 1 << 23;

/// A method holds a sample's numbers about this many times: in records, in tables, and as the steps change them.
const SAMPLE_COPIES: usize = 4;

/// Cross-validation has this many folds.
pub(crate) const PARTS: u8 = 5;

/// A pass's result for some rows. It does not depend on how they were cut up, nor on the order of merging.
#[derive(Default, Serialize, Deserialize)]
pub struct VectorSums {
    /// There are none until the first rows come.
    pub(crate) tables: Vec<Vec<i64>>,
    sample: Option<LeastHash<Record>>,
}

impl VectorSums {
    /// Adds the result of the same pass on other rows.
    pub fn merge(&mut self, other: Self) {
        if self.tables.is_empty() {
            self.tables = other.tables;
        } else {
            let pairs = self.tables.iter_mut().zip(other.tables).flat_map(|(own, other)| own.iter_mut().zip(other));
            pairs.for_each(|(sum, other)| *sum = sum.wrapping_add(other));
        }
        match (&mut self.sample, other.sample) {
            (Some(sample), Some(other)) => sample.merge(other),
            (own @ None, other) => *own = other,
            _ => {}
        }
    }

    /// The last table, taken from the others. It fails if the pass met no row.
    pub(crate) fn pop_table(&mut self) -> Result<Vec<i64>, MethodError> {
        let why = "the input changed during the job, and has no rows now";
        self.tables.pop().ok_or_else(|| MethodError::Unsuitable(why.to_owned()))
    }

    /// The tables, which are made with these lengths if there are none yet.
    pub(crate) fn tables_of(&mut self, lengths: impl IntoIterator<Item = usize>) -> &mut [Vec<i64>] {
        if self.tables.is_empty() {
            self.tables = lengths.into_iter().map(|length| vec![0; length]).collect();
        }
        &mut self.tables
    }
}

/// Adds a batch to a result that began as the default.
pub type Adder = Box<dyn Fn(&VectorRows, &mut VectorSums) + Send + Sync>;

/// A request for one pass. It is plain data, so that a worker can be sent it.
pub trait VectorStatistic: Serialize + DeserializeOwned + Send + 'static {
    /// Its name in plans and on the wire.
    const NAME: &str;

    /// Makes it ready to take rows.
    fn prepare(self) -> Result<Adder, MethodError>;
}

/// Whoever holds the rows.
pub trait VectorAggregator {
    /// It can say that a pass failed.
    type Error: From<MethodError>;

    /// How many usable rows there are. A count does not make more of them here.
    fn row_count(&self) -> u64;

    /// Makes one pass over all of them.
    fn sum_vectors<S: VectorStatistic>(&self, statistic: S) -> Result<VectorSums, Self::Error>;

    /// Is told beforehand how much a sample, and the work on it, will take.
    fn expect_sample(&self, _bytes: usize) {}
}

impl VectorAggregator for [VectorRows] {
    type Error = MethodError;

    fn row_count(&self) -> u64 {
        self.iter().map(|batch| batch.identities.len() as u64).sum()
    }

    fn sum_vectors<S: VectorStatistic>(&self, statistic: S) -> Result<VectorSums, MethodError> {
        let (add, mut sums) = (statistic.prepare()?, VectorSums::default());
        self.iter().for_each(|batch| add(batch, &mut sums));
        Ok(sums)
    }
}

/// How a job's rows get their codes and folds.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Coding {
    pub resolved: Arc<ResolvedConfig>,
    /// No row is held out, whatever the config says.
    pub is_whole: bool,
}

impl Coding {
    /// A function that gives each row's code in each column.
    pub fn coder(&self) -> impl Fn(&Rows) -> Vec<Vec<Code>> + use<> {
        let coders: Vec<Coder> = self.resolved.columns.iter().map(Coder::new).collect();
        move |rows| coders.iter().zip(&rows.features).map(|(coder, array)| coder.encode(array)).collect()
    }

    /// Each row's weight in each fold. A count may be shared among them.
    pub fn weights(&self, rows: &Rows) -> [Vec<f64>; 3] {
        let mut weights = [0; 3].map(|_| vec![0.0; rows.units.len()]);
        let folds = match self.is_whole {
            true => Vec::from(folds::unsplit(rows)),
            false => Vec::from(folds::split(rows, &self.resolved.config)),
        };
        for (dense, members) in weights.iter_mut().zip(folds) {
            for (at, &row) in members.rows.iter().enumerate() {
                let fenced = |own: f64| self.resolved.fences.weights.map_or(own, |fence| fence.apply(own));
                dense[row as usize] =
                    members.weights.as_ref().map_or(1.0, |own| self.resolved.scaled_weight(fenced(own[at])));
            }
        }
        weights
    }

    /// Whether a row stands for several that are independent, and so may fall in several folds.
    fn divides_rows(&self) -> bool {
        self.resolved.config.has_counts() && !self.resolved.config.is_clustered()
    }

    /// How many records a row can have. One more allows for a sample that is larger by chance.
    fn most_shares(&self) -> usize {
        1 + if self.divides_rows() { usize::from(PARTS) } else { 1 }
    }

    /// A row's folds of cross-validation, each with its weight there.
    fn parts(&self, unit: u64, mut weight: f64) -> impl Iterator<Item = (u8, f64)> {
        let (own, is_divided) = ((mix(unit, 4) % u64::from(PARTS)) as u8, self.is_whole && self.divides_rows());
        let share = move |part: u8| {
            let chance = f64::from(PARTS - part).recip();
            let share =
                if is_divided { folds::binomial(weight, chance, mix(unit, 6 + u64::from(part))) } else { weight };
            weight -= share;
            (part, share)
        };
        (if is_divided { 0..PARTS } else { own..own + 1 }).map(share).filter(|(_, share)| *share > 0.0)
    }
}

/// A sampled row, or its share in one fold. Numbers are kept as bits, so that records have an order.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Record {
    pub identity: u64,
    pub unit: u64,
    pub period: Period,
    pub fold: u8,
    /// Its fold of cross-validation, where no row is held out.
    pub part: u8,
    pub codes: Vec<Code>,
    weight: u64,
    numbers: Vec<u64>,
}

impl Record {
    pub fn weight(&self) -> f64 {
        f64::from_bits(self.weight)
    }

    pub fn number(&self, column: usize) -> f64 {
        f64::from_bits(self.numbers[column])
    }
}

/// Rows in random order.
pub(crate) struct VectorSample {
    pub records: Vec<Record>,
    pub is_complete: bool,
}

/// The pass that draws a sample of such rows.
#[derive(Serialize, Deserialize)]
pub struct SampleVectors {
    coding: Coding,
    most_rows: usize,
    share: f64,
}

impl VectorSample {
    /// Each row has `width` numbers.
    pub fn draw<A: VectorAggregator + ?Sized>(coding: &Coding, width: usize, rows: &A) -> Result<Self, A::Error> {
        let numbers = (width + coding.resolved.columns.len() / 4) * (coding.most_shares() - 1);
        let most_rows = MOST_SAMPLED_ROWS.min(MOST_SAMPLED_NUMBERS / numbers);
        let share = most_rows as f64 / rows.row_count() as f64;
        let row_bytes = SAMPLE_COPIES * numbers * size_of::<f64>() + size_of::<Record>();
        rows.expect_sample(rows.row_count().min(most_rows as u64) as usize * row_bytes);
        let sums = rows.sum_vectors(SampleVectors { coding: coding.clone(), most_rows, share })?;
        Ok(Self { records: sums.sample.map(LeastHash::into_items).unwrap_or_default(), is_complete: share >= 1.0 })
    }
}

impl VectorStatistic for SampleVectors {
    const NAME: &str = "sample_vectors";

    fn prepare(self) -> Result<Adder, MethodError> {
        let coder = self.coding.coder();
        Ok(Box::new(move |VectorRows { rows, numbers, identities }, sums| {
            let sample = sums
                .sample
                .get_or_insert_with(|| LeastHash::new(self.coding.most_shares() * self.most_rows, self.share));
            // The folds come from the same hash, and must not sway the sample.
            let (hashes, cut) = (identities.iter().map(|&own| mix(own, 2)).collect_wide(), sample.cut());
            let chosen = positions(hashes.iter().map(|&hash| u8::from(hash <= cut)).collect_wide());
            let rows = &rows.without_outcomes(&chosen);
            let (codes, weights) = (coder(rows), self.coding.weights(rows));
            for (at, row) in chosen.into_iter().map(|row| row as usize).enumerate() {
                for (fold, weights) in (0..).zip(&weights).filter(|(_, weights)| weights[at] > 0.0) {
                    for (part, weight) in self.coding.parts(rows.units[at], weights[at]) {
                        sample.offer(hashes[row], || Record {
                            identity: identities[row],
                            unit: rows.units[at],
                            period: rows.periods.as_ref().map_or(0, |periods| periods.values[at]),
                            fold,
                            part,
                            codes: codes.iter().map(|column| column[at]).collect(),
                            weight: weight.to_bits(),
                            numbers: numbers.iter().map(|column| column[row].to_bits()).collect(),
                        });
                    }
                }
            }
        }))
    }
}
