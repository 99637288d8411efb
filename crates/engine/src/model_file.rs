//! Reading a stored model.

use levelset_model::Model;
use levelset_store::{Error, Location, Result};

const MAX_MODEL_BYTES: u64 = 256 << 20;

pub fn load_model(location: &Location) -> Result<Model> {
    let place = format!("--model {location}");
    if location.stat()?.is_some_and(|entry| entry.size > MAX_MODEL_BYTES) {
        return Err(Error::invalid(format!("it is over {} MiB, so it is no model", MAX_MODEL_BYTES >> 20)).at(place));
    }
    Model::from_json(&location.read()?).map_err(|error| Error::invalid(error).at(place))
}
