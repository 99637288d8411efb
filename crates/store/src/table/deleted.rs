//! The rows of a data file that its table has deleted.

use std::{ops::Range, sync::Arc};

use arrow::array::BooleanArray;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

/// Row numbers within one file, from 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<u8>", into = "Vec<u8>")]
pub struct DeletedRows(Arc<RoaringTreemap>);

impl DeletedRows {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// For each of these row numbers, whether the row is still in the table.
    pub fn survivors(&self, numbers: &[u64]) -> BooleanArray {
        BooleanArray::from(Vec::from_iter(numbers.iter().map(|&row| !self.0.contains(row))))
    }

    pub(super) fn within(&self, rows: Range<u64>) -> Self {
        if self.is_empty() {
            return self.clone();
        }
        let mut range = RoaringTreemap::new();
        range.insert_range(rows);
        Self::from(range & &*self.0)
    }
}

impl From<RoaringTreemap> for DeletedRows {
    fn from(rows: RoaringTreemap) -> Self {
        Self(Arc::new(rows))
    }
}

impl From<DeletedRows> for Vec<u8> {
    fn from(rows: DeletedRows) -> Self {
        let mut bytes = Vec::with_capacity(rows.0.serialized_size());
        rows.0.serialize_into(&mut bytes).expect("a vector takes any bytes");
        bytes
    }
}

impl TryFrom<Vec<u8>> for DeletedRows {
    type Error = std::io::Error;

    fn try_from(bytes: Vec<u8>) -> std::io::Result<Self> {
        RoaringTreemap::deserialize_from(&bytes[..]).map(Self::from)
    }
}
