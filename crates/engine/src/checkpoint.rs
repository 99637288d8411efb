//! `--state`: numbered, create-only records. Whoever wrote the highest number owns the run.

use std::collections::HashMap;

use bytes::Bytes;
use levelset_lakehouse::TableVersion;
use levelset_methods::{Progress, ResolvedConfig};
use levelset_model::Model;
use levelset_store::{DeletedRows, Error, InputFile, Location, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::passes::dataset::DatasetSpec;

/// Version 2 added slopes, `--monotone`, `auto` and cross-validation.
const FORMAT_VERSION: u64 = 2;
const PREFIX: &str = "checkpoint-";

#[derive(Serialize, Deserialize)]
struct Record {
    format_version: u64,
    /// Two coordinators may reach the same progress; this tells their records apart.
    writer: String,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    Start(Box<Start>),
    Progress { start: u64, progress: Box<Progress> },
    Finished {},
}

#[derive(Serialize, Deserialize)]
struct Start {
    flags: Value,
    files: Vec<InputFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tables: Vec<TableVersion>,
    /// The model before any round: the scale and columns that the rounds refer to.
    blank: Model,
}

/// The checkpoints of one fit. Without a folder it keeps nothing.
pub struct State {
    folder: Option<Location>,
    writer: String,
    flags: Value,
    last: u64,
    start: u64,
    unfinished: Option<(Box<Start>, Progress)>,
}

impl State {
    pub fn open(folder: Option<&Location>, spec: &DatasetSpec, restart: bool) -> Result<Self> {
        let flags = serde_json::to_value(spec).expect("plain data serialises");
        let writer = uuid::Uuid::new_v4().simple().to_string();
        let mut state = Self { folder: folder.cloned(), writer, flags, last: 0, start: 0, unfinished: None };
        let Some(folder) = folder else { return Ok(state) };
        folder.join(".probe").check_writable().map_err(|error| error.at("--state"))?;
        state.last = numbers(folder)?.last().copied().unwrap_or(0);
        if state.last == 0 || restart {
            return Ok(state);
        }
        let (number, start, progress) = match read(folder, state.last)? {
            Content::Finished {} => return Ok(state),
            Content::Start(start) => (state.last, start, Progress::default()),
            Content::Progress { start: number, progress } => match read(folder, number)? {
                Content::Start(start) => (number, start, *progress),
                _ => return Err(damaged(folder, "its start is missing")),
            },
        };
        // A flag that the writer's version did not have was not given to it.
        let mut stored = start.flags.clone();
        for (flag, given) in state.flags.as_object().into_iter().flatten() {
            let unset = if given.is_array() { Value::Array(Vec::new()) } else { Value::Null };
            _ = stored.as_object_mut().map(|stored| stored.entry(flag).or_insert(unset));
        }
        let changed = differences("", &stored, &state.flags);
        if !changed.is_empty() {
            return Err(Error::invalid(format!(
                "it holds an unfinished run with other flags: {}. Use those flags to resume it, or give --restart",
                changed.join("; ")
            ))
            .at(folder));
        }
        (state.start, state.unfinished) = (number, Some((start, progress)));
        Ok(state)
    }

    /// The versions of the tables that the unfinished run read.
    pub fn tables(&self) -> &[TableVersion] {
        self.unfinished.as_ref().map_or(&[], |(start, _)| &start.tables)
    }

    /// Whether the unfinished run began at version 1, and so holds rows out however small its table is.
    pub fn predates_cross_validation(&self) -> bool {
        let settings =
            self.unfinished.as_ref().and_then(|(start, _)| start.flags["method"].as_object()?.values().next());
        settings.is_some_and(|settings| settings.get("cross_validation").is_none())
    }

    /// The files of the run to resume, if all are still as they were among those `listed`. If not, it is forgotten.
    pub fn files(&mut self, listed: &[InputFile]) -> Option<Vec<InputFile>> {
        let (start, _) = self.unfinished.as_ref()?;
        let mut present: HashMap<_, Vec<&InputFile>> = HashMap::new();
        listed.iter().for_each(|file| present.entry(&file.entry).or_default().push(file));
        let mut files = Vec::new();
        for file in &start.files {
            // Two sources may have one file. A checkpoint does not hold what a table says of its files.
            let Some(now) = present.get_mut(&file.entry).filter(|alike| !alike.is_empty()).map(|alike| alike.remove(0))
            else {
                self.forget(format!("{} has changed since the unfinished run began", file.entry.location));
                return None;
            };
            files.push(InputFile { name: file.name.clone(), partitions: file.partitions.clone(), ..now.clone() });
        }
        Some(files)
    }

    /// Gives the unfinished run up, and warns of it.
    pub fn forget(&mut self, why: impl std::fmt::Display) {
        tracing::warn!("starting anew: {why}");
        self.unfinished = None;
    }

    /// Takes the run over and returns its progress, or starts a new run.
    pub fn begin(
        &mut self,
        files: &[InputFile],
        tables: Vec<TableVersion>,
        resolved: &ResolvedConfig,
    ) -> Result<Option<Progress>> {
        let blank = resolved.model(&[]);
        match self.unfinished.take() {
            Some((start, progress)) if start.blank == blank => {
                tracing::info!("resuming after {} rounds", progress.round_count());
                return self.save(&progress).map(|()| Some(progress));
            }
            Some(_) => tracing::warn!(
                "starting anew: this version of levelset cuts the columns otherwise than the unfinished run"
            ),
            None => {}
        }
        self.start = self.last + 1;
        let files = files.iter().map(|file| InputFile { deleted: DeletedRows::default(), ..file.clone() }).collect();
        self.append(|flags| Content::Start(Box::new(Start { flags: flags.clone(), files, tables, blank })))
            .map(|()| None)
    }

    pub fn save(&mut self, progress: &Progress) -> Result<()> {
        let start = self.start;
        self.append(|_| Content::Progress { start, progress: Box::new(progress.clone()) })
    }

    /// Publishes the model, if any, while this coordinator still owns the run, and closes the run.
    pub fn finish(&mut self, model: Option<(&Location, Bytes)>) -> Result<()> {
        match (model, &self.folder) {
            (Some((target, bytes)), Some(folder)) => target.put_while(bytes, || {
                if numbers(folder)?.last() == Some(&self.last) { Ok(()) } else { Err(taken_over(folder)) }
            })?,
            (Some((target, bytes)), None) => target.put(bytes)?,
            (None, _) => {}
        }
        self.start = 0;
        self.append(|_| Content::Finished {})
    }

    fn append(&mut self, content: impl FnOnce(&Value) -> Content) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        self.last += 1;
        let record =
            Record { format_version: FORMAT_VERSION, writer: self.writer.clone(), content: content(&self.flags) };
        let is_created =
            path(folder, self.last).put_new(serde_json::to_vec(&record).map_err(Error::invalid)?.into())?;
        // Old numbers are deleted, so a stalled coordinator could create one again.
        let numbers = numbers(folder)?;
        if !is_created || numbers.last() != Some(&self.last) {
            return Err(taken_over(folder));
        }
        tracing::debug!("checkpoint {} is stored", self.last);
        numbers
            .into_iter()
            .filter(|&number| number != self.last && number != self.start)
            .try_for_each(|number| path(folder, number).delete())
    }
}

fn taken_over(folder: &Location) -> Error {
    Error::transient("another coordinator is using this state, so this one stops").at(folder)
}

fn damaged(place: &Location, why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("this checkpoint cannot be read ({why}); give --restart to begin again")).at(place)
}

fn path(folder: &Location, number: u64) -> Location {
    record_path(folder, PREFIX, number)
}

pub fn is_record(folder: &Location, file: &Location) -> bool {
    file.name().starts_with(PREFIX) && folder.holds(file)
}

fn numbers(folder: &Location) -> Result<Vec<u64>> {
    record_numbers(folder, PREFIX)
}

pub fn record_path(folder: &Location, prefix: &str, number: u64) -> Location {
    folder.join(&format!("{prefix}{number:08}.json"))
}

/// The numbers of the records in `folder`, in rising order.
pub fn record_numbers(folder: &Location, prefix: &str) -> Result<Vec<u64>> {
    let number = |location: Location| {
        let number = location.name().strip_prefix(prefix)?.strip_suffix(".json")?.parse().ok()?;
        (location == record_path(folder, prefix, number)).then_some(number)
    };
    let mut numbers: Vec<u64> = folder.list()?.into_iter().filter_map(|entry| number(entry.location)).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

fn read(folder: &Location, number: u64) -> Result<Content> {
    let path = path(folder, number);
    // It was listed a moment ago, so only its writer's tidying can have removed it.
    let bytes =
        path.read().map_err(|error| if matches!(path.stat(), Ok(None)) { taken_over(folder) } else { error })?;
    let record: Value = serde_json::from_slice(&bytes).map_err(|error| damaged(&path, error))?;
    match record["format_version"].as_u64() {
        Some(newer) if newer > FORMAT_VERSION => {
            Err(damaged(&path, format_args!("it has format version {newer}; upgrade levelset")))
        }
        _ => {
            serde_json::from_value::<Record>(record).map(|record| record.content).map_err(|error| damaged(&path, error))
        }
    }
}

pub fn differences(flag: &str, stored: &Value, given: &Value) -> Vec<String> {
    match (stored, given) {
        _ if stored == given => Vec::new(),
        (Value::Object(stored), Value::Object(given))
            if flag != "tolerance" && stored.keys().all(|key| given.contains_key(key)) =>
        {
            stored.iter().flat_map(|(key, value)| differences(key, value, &given[key])).collect()
        }
        _ => vec![format!("--{} was {stored}, and is now {given}", flag.replace('_', "-"))],
    }
}
