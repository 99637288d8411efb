//! How a method asks for sums over rows that it never sees.

use levelset_model::Round;
use serde::{Serialize, de::DeserializeOwned};

use super::encoder::Encoder;
use crate::{
    error::MethodError,
    rows::{block::EncodedRows, folds::Fold},
};

/// Something to compute over all rows in one pass, such as the sum of V for each group and band of levels.
///
/// A value of the type is the request: it holds the band edges, or whatever else the pass must know. Each thread starts
/// from [`empty`](Self::empty), calls [`update`](Self::update) for its own batches, and the results are
/// [merged](Self::merge). For a count of rows, these would be zero, adding the batch's length, and adding two counts.
///
/// The result must not depend on how rows are cut into batches, nor on the order of merging. So sums are integers or
/// exact. A new statistic must also be listed in [`visit_statistics`](crate::visit_statistics).
pub trait Statistic: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Names the type in a query plan, and to a worker. No two statistics share a name.
    const NAME: &'static str;

    /// The statistic of some of the rows.
    type Partial: Serialize + DeserializeOwned + Send + 'static;

    /// Whether the rows of a fold count. Those that do not must be kept from [`update`](Self::update).
    fn uses(&self, fold: Fold) -> bool;

    /// The statistic of no rows.
    fn empty(&self, encoder: &Encoder) -> Self::Partial;

    /// Adds rows to a partial result, which must have begun as this request's [`empty`](Self::empty).
    fn update(&self, partial: &mut Self::Partial, encoder: &Encoder, rows: EncodedRows);

    /// Adds the result of the same request on other rows.
    fn merge(partial: &mut Self::Partial, other: Self::Partial);
}

/// Computes statistics over a job's rows, wherever they are: in memory, in files, or on workers.
pub trait Aggregator {
    /// Why a pass failed, or the method that asked for it.
    type Error: From<MethodError>;

    /// Makes one pass over all rows as they stand after `rounds`. Any two calls' rounds agree as far as both go.
    fn aggregate<S: Statistic>(&mut self, rounds: &[Round], statistic: &S) -> Result<S::Partial, Self::Error>;
}
