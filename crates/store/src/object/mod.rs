//! Files on disk and objects in S3, Google Cloud Storage and Azure. Nothing here knows what their bytes mean.

pub(crate) mod backend;
mod client;
mod cloud;
mod cloud_listing;
pub(crate) mod connections;
mod failure;
mod http;
pub(crate) mod identity;
mod lending;
mod local;
pub(crate) mod location;
mod operations;
mod raw_keys;
mod silence;
pub(crate) mod stream;
