//! Publishing output: all of it, or none.

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use serde_json::json;

use crate::{Entry, Error, Location, Part, PartFormat, Result, parts};

const SUCCESS: &str = "_SUCCESS";
const MANIFEST: &str = "_manifest.json";

/// In a folder from the first change to the last, so that a rerun knows the folder for its own unfinished work.
const PROMOTING: &str = "_PROMOTING";
const CONCURRENT_FILES: usize = 8;

pub struct Output {
    target: Location,
    /// None for a folder of Parquet.
    single_file: Option<PartFormat>,
    /// Beside the target, so that no reader of the target meets it. It holds a folder per run.
    staging_root: Location,
    run: String,
    overwrite: bool,
}

impl Output {
    /// Refuses a target that may not be replaced, before any work is done.
    pub fn new<'a>(target: Location, overwrite: bool, mut inputs: impl Iterator<Item = &'a Location>) -> Result<Self> {
        let name = target.name();
        let single_file = match name.to_lowercase().rsplit_once('.').unwrap_or_default().1 {
            "parquet" => Some(PartFormat::Parquet),
            "csv" => Some(PartFormat::Csv),
            "tsv" | "json" | "jsonl" | "ndjson" | "arrow" | "feather" | "ipc" | "pq" | "orc" | "avro" | "xlsx"
            | "gz" | "gzip" | "zst" | "zstd" | "bz2" | "xz" | "zip" => {
                return Err(Error::invalid("the output must end in .parquet or .csv, or name a folder").at(&target));
            }
            _ => None,
        };
        if let Some(input) = inputs.find(|input| target.holds(input)) {
            return Err(Error::invalid(format!(
                "the output would replace {input}, which this job reads; choose another"
            ))
            .at(&target));
        }
        let parent = target
            .parent()
            .ok_or_else(|| Error::invalid("the output must be a folder or file below the root").at(&target))?;
        let staging_root = parent.join(&format!(".{name}.levelset-staging"));
        let output = Self {
            target,
            single_file,
            staging_root,
            run: uuid::Uuid::new_v4().simple().to_string()[..12].to_owned(),
            overwrite,
        };
        output.replaceable_files()?;
        Ok(output)
    }

    pub fn is_folder(&self) -> bool {
        self.single_file.is_none()
    }

    pub fn part_format(&self) -> PartFormat {
        self.single_file.unwrap_or(PartFormat::Parquet)
    }

    pub fn staging(&self) -> Location {
        self.staging_root.join(&self.run)
    }

    fn replaceable_files(&self) -> Result<Vec<Entry>> {
        let refuse = |why: &str| Err(Error::invalid(why).at(&self.target));
        let (file, mut under) = (self.target.stat()?, self.target.list()?);
        // Hidden and empty files of others, such as .gitkeep, are neither in the way nor ours to remove.
        under.retain(|entry| {
            is_output(&entry.location.name()) || (entry.size > 0 && !entry.location.name().starts_with(['_', '.']))
        });
        let is_unfinished = under.iter().any(|entry| entry.location == self.target.join(PROMOTING));
        match under.iter().find(|entry| !is_output(&entry.location.name())) {
            _ if self.is_folder() && file.is_some() => refuse("it is a file, and a folder is to be written"),
            _ if !self.is_folder() && !under.is_empty() => refuse("it is a folder, and a file is to be written"),
            Some(foreign) => refuse(&format!(
                "it holds {}, which is not output of this kind; choose another folder",
                foreign.location
            )),
            None if (file.is_some() || !under.is_empty()) && !self.overwrite && !is_unfinished => {
                refuse("it already exists; give --overwrite to replace it")
            }
            None => Ok(under),
        }
    }

    /// `parts` are the winning attempts, in order. Anything else in staging is never published.
    pub fn publish(&self, parts: &[Part], schema: &SchemaRef) -> Result<()> {
        let old = self.replaceable_files()?;
        match self.single_file {
            Some(format) => parts::join(parts, format, schema, &self.target)?,
            None => self.promote(parts, &old)?,
        }
        // This also clears what crashed runs left.
        if let Err(error) = self.staging_root.delete_folder() {
            tracing::warn!("the output is whole, but its staged parts remain: {error}");
        }
        Ok(())
    }

    fn promote(&self, parts: &[Part], old: &[Entry]) -> Result<()> {
        let marker = self.target.join(PROMOTING);
        marker.put(Bytes::from(self.run.clone()))?;
        self.target.join(SUCCESS).delete()?;
        let name = |(index, part): (usize, &Part)| format!("{}part-{index:06}-{}.parquet", part.folder, self.run);
        let named: Vec<(&Part, String)> = parts.iter().zip(parts.iter().enumerate().map(name)).collect();
        concurrently(&named, |(part, name)| part.staged.promote(&self.target.join(name)))?;
        concurrently(old, |entry| if entry.location == marker { Ok(()) } else { entry.location.delete() })?;
        if marker.read()? != self.run {
            return Err(Error::transient("another run began to replace it meanwhile").at(&self.target));
        }
        let files: Vec<_> = named.iter().map(|(part, name)| json!({"path": name, "rows": part.rows})).collect();
        let manifest = json!({"rows": parts.iter().map(|part| part.rows).sum::<u64>(), "files": files});
        self.target.join(MANIFEST).put(format!("{manifest:#}\n").into())?;
        self.target.join(SUCCESS).put(Bytes::new())?;
        marker.delete()
    }

    /// Removes this run's staged parts after a failure, as far as the store allows.
    pub fn abandon(&self) {
        _ = self.staging().delete_folder();
        if let Location::Local(root) = &self.staging_root {
            _ = std::fs::remove_dir(root);
        }
    }
}

/// Parquet, and the markers that we and other writers of Parquet folders leave.
fn is_output(name: &str) -> bool {
    let markers = [SUCCESS, MANIFEST, PROMOTING, "_metadata", "_common_metadata"];
    name.ends_with(".parquet") || name.ends_with(".crc") || name.starts_with(".levelset-") || markers.contains(&name)
}

fn concurrently<T: Sync>(items: &[T], each: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(CONCURRENT_FILES).max(1));
        let threads: Vec<_> = shares.map(|share| scope.spawn(|| share.iter().try_for_each(&each))).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
