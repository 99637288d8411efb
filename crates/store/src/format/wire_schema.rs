use std::sync::Arc;

use arrow::{datatypes::SchemaRef, ipc::convert::try_schema_from_flatbuffer_bytes};
use serde::{Deserialize, Serialize};

/// A schema that can be sent to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Vec<u8>", into = "Vec<u8>")]
pub struct WireSchema(pub SchemaRef);

impl From<WireSchema> for Vec<u8> {
    fn from(schema: WireSchema) -> Self {
        let mut dictionaries = arrow::ipc::writer::DictionaryTracker::new(false);
        let options = arrow::ipc::writer::IpcWriteOptions::default();
        let encoder = arrow::ipc::writer::IpcDataGenerator::default();
        encoder.schema_to_bytes_with_dictionary_tracker(&schema.0, &mut dictionaries, &options).ipc_message
    }
}

impl TryFrom<Vec<u8>> for WireSchema {
    type Error = arrow::error::ArrowError;

    fn try_from(bytes: Vec<u8>) -> std::result::Result<Self, Self::Error> {
        try_schema_from_flatbuffer_bytes(&bytes).map(|schema| Self(Arc::new(schema)))
    }
}
