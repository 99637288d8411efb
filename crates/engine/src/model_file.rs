//! Reading a stored model.

use levelset_model::{Model, ModelError};
use levelset_store::{Error, Location, Result};

const MAX_MODEL_BYTES: u64 = 256 << 20;

pub fn load_model(location: &Location) -> Result<Model> {
    load(location, Model::from_json)
}

pub(crate) fn load<T>(location: &Location, parse: fn(&[u8]) -> std::result::Result<T, ModelError>) -> Result<T> {
    let place = format!("--model {location}");
    if location.stat()?.is_some_and(|entry| entry.size > MAX_MODEL_BYTES) {
        return Err(Error::invalid(format!("it is over {} MiB, so it is no model", MAX_MODEL_BYTES >> 20)).at(place));
    }
    parse(&location.read()?).map_err(|error| Error::invalid(error).at(place))
}
