//! Values as bytes, for workers and for the disk.

use bytes::Bytes;
use levelset_store::{Error, Result};
use serde::{Serialize, de::DeserializeOwned};

/// With field names, which the model's own types need.
pub(crate) fn encode_named(value: &impl Serialize) -> Bytes {
    rmp_serde::to_vec_named(value).expect("plain data serialises").into()
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("plain data serialises")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| Error::transient(format!("a message could not be decoded: {error}")))
}
