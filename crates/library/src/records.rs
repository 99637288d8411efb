//! The numbered records in the `--state` folder of `online` or `anomaly label`. The last one counts. A record is
//! created whole or not at all, and only once.

use levelset_engine::checkpoint::{record_numbers, record_path};
use levelset_store::{Error, Location, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Whether `file` belongs to the state in `folder`.
pub(crate) fn is_part(folder: &Location, prefix: &str, file: &Location) -> bool {
    file.name().starts_with(prefix) && file.name().ends_with(".json") && folder.holds(file)
}

/// 0 if there is no record.
pub(crate) fn last_number(folder: &Location, prefix: &str) -> Result<u64> {
    Ok(record_numbers(folder, prefix)?.last().copied().unwrap_or(0))
}

/// Creates the record after number `last`, and deletes those before `last`. False if another run came first.
pub(crate) fn append(folder: &Location, prefix: &str, last: u64, record: &impl Serialize) -> Result<bool> {
    let is_created = record_path(folder, prefix, last + 1).put_new(json(record))?;
    // Old numbers are deleted, so a stalled run could create one again.
    let numbers = record_numbers(folder, prefix)?;
    if !is_created || numbers.last() != Some(&(last + 1)) {
        return Ok(false);
    }
    let mut old = numbers.into_iter().filter(|&number| number < last);
    old.try_for_each(|number| record_path(folder, prefix, number).delete()).map(|()| true)
}

pub(crate) fn json(value: &impl Serialize) -> bytes::Bytes {
    serde_json::to_vec(value).expect("plain data serialises").into()
}

/// Reads a file of any format version up to `newest`.
pub(crate) fn read<T: DeserializeOwned>(path: &Location, newest: u64) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u64,
    }
    let bytes = path.read()?;
    let damaged =
        |error| Error::invalid(format!("it is damaged ({error}); restore it, or start a new --state")).at(path);
    // A newer file may have any other fields, so its version is read alone.
    match serde_json::from_slice::<Versioned>(&bytes).map_err(damaged)?.format_version {
        newer if newer > newest => {
            Err(Error::invalid(format!("it has format version {newer}; upgrade levelset")).at(path))
        }
        _ => serde_json::from_slice(&bytes).map_err(damaged),
    }
}
