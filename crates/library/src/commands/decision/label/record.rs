//! The state on disk: numbered records, of which the last counts. A record is created whole or not at all, and only once.

use levelset_anomaly::label::State;
use levelset_engine::checkpoint::{record_numbers, record_path};
use levelset_store::{Error, Location, Result};
use serde::{Deserialize, Serialize};

const PREFIX: &str = "labelling-";
const FORMAT_VERSION: u64 = 1;

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    format_version: u64,
    /// The state knows rows by this. All other flags may change between rounds.
    row_id: String,
    state: State,
}

pub(super) struct Records {
    folder: Location,
    /// Of the last record, or 0.
    number: u64,
    last: Record,
}

pub(super) fn is_record(folder: &Location, file: &Location) -> bool {
    file.name().starts_with(PREFIX) && file.name().ends_with(".json") && folder.holds(file)
}

impl Records {
    pub fn open(folder: Location, row_id: &str) -> Result<(Self, State)> {
        let number = record_numbers(&folder, PREFIX)?.last().copied().unwrap_or(0);
        let last = match number {
            0 => Record { format_version: FORMAT_VERSION, row_id: row_id.to_owned(), state: State::default() },
            _ => read(&record_path(&folder, PREFIX, number))?,
        };
        if last.row_id != row_id {
            return Err(Error::invalid(format!(
                "--state {folder} knows rows by --row-id `{}`, not `{row_id}`; give that, or start a new --state",
                last.row_id
            )));
        }
        let state = last.state.clone();
        Ok((Self { folder, number, last }, state))
    }

    pub fn save(&self, state: &State) -> Result<()> {
        if *state == self.last.state {
            return Ok(());
        }
        let record = Record { format_version: FORMAT_VERSION, row_id: self.last.row_id.clone(), state: state.clone() };
        let bytes = serde_json::to_vec(&record).expect("plain data serialises");
        let is_created = record_path(&self.folder, PREFIX, self.number + 1).put_new(bytes.into())?;
        // Old numbers are deleted, so a stalled run could create one again.
        let numbers = record_numbers(&self.folder, PREFIX)?;
        if !is_created || numbers.last() != Some(&(self.number + 1)) {
            return Err(Error::transient("another run advanced this state meanwhile, so this one wrote nothing")
                .at(&self.folder));
        }
        let mut old = numbers.into_iter().filter(|&number| number < self.number);
        old.try_for_each(|number| record_path(&self.folder, PREFIX, number).delete())
    }
}

fn read(path: &Location) -> Result<Record> {
    let damaged =
        |error| Error::invalid(format!("it is damaged ({error}); restore it, or start a new --state")).at(path);
    let record: serde_json::Value = serde_json::from_slice(&path.read()?).map_err(damaged)?;
    match record["format_version"].as_u64() {
        Some(newer) if newer > FORMAT_VERSION => {
            Err(Error::invalid(format!("it has format version {newer}; upgrade levelset")).at(path))
        }
        _ => serde_json::from_value(record).map_err(damaged),
    }
}
