//! `--state`: a folder with the learner after each of the last two runs, and a note of the last output.
//!
//! A run notes its output, publishes it, and then creates the next snapshot. Until that last step it has taught
//! nothing, so the same command can run again. After it, the same command replays from the snapshot before.

use levelset_engine::{
    checkpoint::{differences, record_path},
    online::{Extent, Labels, Moment, OnlineSpec},
};
use levelset_store::{Error, Location, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{late::StoredWaiting, learner::Learned};
use crate::records::{self, json, last_number, read};

const FORMAT_VERSION: u64 = 1;

/// Only a snapshot that has waiting rows needs this one. An older release would drop those without a word.
const FORMAT_VERSION_WITH_WAITING: u64 = 2;

const PREFIX: &str = "online-";
const NOTE: &str = "online-output.json";

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Snapshot {
    format_version: u64,
    flags: Value,
    /// The columns of `--by` that the first run took for numbers.
    pub numeric: Vec<String>,
    pub labels: Labels,
    pub learned: Learned,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<StoredWaiting>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    format_version: u64,
    /// The snapshot that the run leaves.
    number: u64,
    extent: Extent,
    output: Location,
}

/// Where a run starts from.
pub(super) struct Start {
    pub past: Option<Snapshot>,
    /// What it must end in, if it repeats the last run.
    pub repeated: Option<Snapshot>,
}

/// Without a folder it keeps nothing.
pub(super) struct State {
    folder: Option<Location>,
    flags: Value,
    number: u64,
    latest: Option<Snapshot>,
    note: Option<Note>,
}

impl State {
    pub fn open(folder: Option<&Location>, spec: &OnlineSpec) -> Result<Self> {
        let flags = serde_json::to_value(spec).expect("plain data serialises");
        let mut state = Self { folder: folder.cloned(), flags, number: 0, latest: None, note: None };
        let Some(folder) = folder else { return Ok(state) };
        if folder.stat()?.is_some() {
            return Err(Error::invalid("it is a file, and --state must be a folder").at(folder));
        }
        state.number = last_number(folder, PREFIX)?;
        state.latest = state.snapshot(state.number)?;
        let note = folder.join(NOTE).stat()?;
        state.note = note.map(|entry| read(&entry.location, FORMAT_VERSION_WITH_WAITING)).transpose()?;
        let Some(latest) = &state.latest else { return Ok(state) };
        if spec.label.is_none() {
            state.flags["label"] = latest.flags["label"].clone();
        }
        // These may be added to a state, but not dropped from it.
        for flag in ["label_time", "row_id"] {
            if latest.flags.get(flag).is_some() && state.flags.get(flag).is_none() {
                state.flags[flag] = Value::Null;
            }
        }
        let changed = match latest.flags["method"] == state.flags["method"] {
            true => differences("", &latest.flags, &state.flags),
            false => differences("method", &latest.flags["method"], &state.flags["method"]),
        };
        if !changed.is_empty() {
            return Err(Error::invalid(format!(
                "this state was learned with other flags: {}. Use those flags, or start a new --state",
                changed.join("; ")
            ))
            .at(folder));
        }
        Ok(state)
    }

    pub fn latest(&self) -> Option<&Snapshot> {
        self.latest.as_ref()
    }

    /// The rows that the last run wrote, or was about to write, to this output.
    pub fn written_to(&self, output: &Location) -> Option<Extent> {
        self.note.as_ref().filter(|note| note.output == *output).map(|note| note.extent)
    }

    /// Decides whether these rows follow the state, repeat its last run, or are refused.
    pub fn admit(&mut self, extent: &Extent, order_sql: &str, allow_ties: bool, may_repeat: bool) -> Result<Start> {
        let latest = self.latest.take();
        let last_of = |snapshot: &Option<Snapshot>| snapshot.as_ref().and_then(|snapshot| snapshot.labels.last);
        let follows = |last: Option<Moment>| {
            last.is_none_or(|last| {
                last.is_like(extent.first) && (last < extent.first || (allow_ties && last == extent.first))
            })
        };
        if may_repeat && extent.labels.count > 0 && extent.labels.last == last_of(&latest) {
            let before = self.snapshot(self.number - 1)?;
            let then = before.as_ref().map_or_else(Labels::default, |before| before.labels).and(extent.labels);
            if follows(last_of(&before)) && latest.as_ref().is_some_and(|latest| latest.labels == then) {
                return Ok(Start { past: before, repeated: latest });
            }
        }
        let unfinished = self.note.as_ref().filter(|note| note.number > self.number).map(|note| note.extent);
        let why = match (last_of(&latest), unfinished) {
            (Some(last), _) if !follows(Some(last)) => out_of_order(extent.first, last, order_sql),
            (_, Some(Extent { first, labels: Labels { last: Some(last), .. }, .. })) if last < extent.first => format!(
                "the run on the rows from {first} to {last} ended before it stored what it learned, and this input comes after them. Run that one again first, or delete {NOTE} here to go on without those rows"
            ),
            _ => return Ok(Start { past: latest, repeated: None }),
        };
        Err(Error::invalid(why).at(self.folder.as_ref().expect("only a stored state refuses rows")))
    }

    /// Call it just before the output is published.
    pub fn announce(&self, extent: Extent, output: &Location, is_repeat: bool) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        if last_number(folder, PREFIX)? != self.number {
            return Err(overtaken(folder));
        }
        // A repeat must not hide that a later run is unfinished.
        if is_repeat && self.note.as_ref().is_some_and(|note| note.number > self.number) {
            return Ok(());
        }
        let number = self.number + u64::from(!is_repeat);
        folder.join(NOTE).put(json(&Note { format_version: FORMAT_VERSION, number, extent, output: output.clone() }))
    }

    pub fn append(
        &self,
        numeric: Vec<String>,
        labels: Labels,
        learned: Learned,
        waiting: Option<StoredWaiting>,
    ) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let format_version = if waiting.is_some() { FORMAT_VERSION_WITH_WAITING } else { FORMAT_VERSION };
        let snapshot = Snapshot { format_version, flags: self.flags.clone(), numeric, labels, learned, waiting };
        if records::append(folder, PREFIX, self.number, &snapshot)? { Ok(()) } else { Err(overtaken(folder)) }
    }

    fn snapshot(&self, number: u64) -> Result<Option<Snapshot>> {
        let path = self.folder.as_ref().filter(|_| number > 0).map(|folder| record_path(folder, PREFIX, number));
        path.map(|path| read(&path, FORMAT_VERSION_WITH_WAITING)).transpose()
    }
}

fn out_of_order(first: Moment, last: Moment, order_sql: &str) -> String {
    if !first.is_like(last) {
        format!("it was ordered by values such as {last}, and this input has {first}; numbers and times do not compare")
    } else if first == last {
        format!(
            "this input starts at {first}, where the state's last labelled row is, and does not repeat the last run, so rows could count twice. If they are all new, give --allow-ties"
        )
    } else {
        // Text would be compared as text, and a zoned column would read the literal in its own zone.
        let order = if matches!(last, Moment::Time(_)) {
            format!("CAST({order_sql} AS TIMESTAMP)")
        } else {
            order_sql.to_owned()
        };
        format!(
            "this input has rows older than the state: it starts at {first}, the state has learned up to {last}, and it does not repeat the last run. If they bring late labels, see --labels. Otherwise start a new --state, or keep only later rows with this as --where: {order} > {last}"
        )
    }
}

fn overtaken(folder: &Location) -> Error {
    Error::transient("another run advanced this state meanwhile, so this one has taught it nothing").at(folder)
}

pub(super) fn is_part(folder: &Location, file: &Location) -> bool {
    records::is_part(folder, PREFIX, file)
}
