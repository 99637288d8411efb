//! What a model keeps of its fitting rows.

use levelset_model::Support;

use crate::{tables::Tables, target::Target};

/// `fitting` has the first pass's sums by face and band, and `clusters` the same by cluster under a split key.
pub(crate) fn measure(_target: Target, _fitting: &Tables, _clusters: Option<&Tables>) -> Option<Support> {
    None
}
