//! The state of the rounds, as numbered records.

use levelset_anomaly::label::State;
use levelset_engine::checkpoint::record_path;
use levelset_store::{Error, Location, Result};
use serde::{Deserialize, Serialize};

use crate::records;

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
    records::is_part(folder, PREFIX, file)
}

impl Records {
    pub fn open(folder: Location, row_id: &str) -> Result<(Self, State)> {
        let number = records::last_number(&folder, PREFIX)?;
        let last = match number {
            0 => Record { format_version: FORMAT_VERSION, row_id: row_id.to_owned(), state: State::default() },
            _ => records::read(&record_path(&folder, PREFIX, number), FORMAT_VERSION)?,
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
        if records::append(&self.folder, PREFIX, self.number, &record)? {
            return Ok(());
        }
        Err(Error::transient("another run advanced this state meanwhile, so this one wrote nothing").at(&self.folder))
    }
}
