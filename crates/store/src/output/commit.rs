//! Publishing output: all of it, or none.

use arrow::datatypes::SchemaRef;
use bytes::Bytes;

use super::{
    manifest::{Listed, Manifest, part_name},
    old_files::{MANIFEST, SUCCESS, check_outside_tables, old_files},
    parts::{self, Part, PartFormat},
    places::Places,
    replace_partitions::{self, PartitionCounts, Replacement},
};
use crate::{
    error::{Error, Result},
    object::{connections::concurrently, location::Location},
    table::{chunk::Chunk, listing::PROMOTING},
};

/// Parquet numbers a file's row groups in 16 bits.
const MAX_ROW_GROUPS: usize = i16::MAX as usize;

pub struct Output {
    target: Location,
    /// None for a folder of Parquet.
    single_file: Option<PartFormat>,
    /// Beside the target, so that no reader of the target meets it. It holds a folder per run.
    staging_root: Location,
    run: String,
    overwrite: bool,
    /// The columns that the folder is partitioned by, if only some of its partitions are replaced.
    replaced_by: Option<Vec<String>>,
    has_manifest: bool,
}

impl Output {
    /// Refuses a target that may not or cannot be replaced, before any work is done. The job reads `inputs`.
    pub fn new<'a>(target: Location, overwrite: bool, inputs: impl Iterator<Item = &'a Location>) -> Result<Self> {
        // A folder before `..` may be missing, and is not to be made.
        let is_indirect = matches!(target, Location::Local(_)) && target.segments().iter().any(|part| part == "..");
        let target = if is_indirect { target.resolved() } else { target };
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
        let parent = target
            .parent()
            .ok_or_else(|| Error::invalid("the output must be a folder or file below the root").at(&target))?;
        let staging_root = parent.join(&format!(".{name}.levelset-staging"));
        let places = Places::default().reads("input", inputs);
        places.check_spared([&target, &staging_root].into_iter().map(|place| ("--output", place)))?;
        check_outside_tables(if single_file.is_some() { &parent } else { &target })?;

        let run = uuid::Uuid::new_v4().simple().to_string()[..12].to_owned();
        let output = Self { target, single_file, staging_root, run, overwrite, replaced_by: None, has_manifest: true };
        let old = output.replaceable_files()?;
        if !old.is_empty() {
            // A folder within the target may be mounted elsewhere too.
            places.check_spared(old.iter().map(|file| ("--output", file)))?;
        }
        output.check_permissions()?;
        Ok(output)
    }

    /// Replaces only the partitions that the run has rows for. Open the output with `overwrite` for this.
    pub fn replacing_partitions(self, columns: &[String]) -> Result<Self> {
        let output = Self { replaced_by: Some(columns.to_vec()), ..self };
        output.replaceable_files().map(|_| output)
    }

    /// Leaves `_manifest.json` out of a folder, for readers that take every file in it for Parquet.
    pub fn without_manifest(self) -> Self {
        Self { has_manifest: false, ..self }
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

    fn check_permissions(&self) -> Result<()> {
        let sample = if self.is_folder() { self.target.join(&format!(".{}", self.run)) } else { self.target.clone() };
        sample.check_writable().and_then(|()| self.staging().check_writable())?;
        // A folder is published by deleting a marker. Deleting what is not there needs the same permission.
        if self.is_folder() && matches!(sample, Location::Cloud { .. }) { sample.delete() } else { Ok(()) }
    }

    /// Refuses one file that could not hold all the rows of these chunks. If `may_shrink`, as under `--where`, it warns.
    pub fn check_capacity(&self, chunks: &[Chunk], may_shrink: bool) -> Result<()> {
        let Some(format) = self.single_file else { return Ok(()) };
        let bytes: u64 = chunks.iter().filter(|chunk| chunk.first_row == 0).map(|chunk| chunk.file.entry.size).sum();
        let groups: usize = chunks.iter().map(Chunk::groups_when_copied).sum();
        let limit = if bytes > self.target.max_upload_bytes() {
            format!("{} GiB", self.target.max_upload_bytes() >> 30)
        } else if format == PartFormat::Parquet && groups > MAX_ROW_GROUPS {
            format!("{MAX_ROW_GROUPS} row groups")
        } else {
            return Ok(());
        };
        let why = format!("one file holds at most {limit}, and the input has more; name a folder as --output");
        if !may_shrink {
            return Err(Error::invalid(why).at(&self.target));
        }
        tracing::warn!("{}: {why}", self.target);
        Ok(())
    }

    fn replaceable_files(&self) -> Result<Vec<Location>> {
        let refuse = |why: &str| Err(Error::invalid(why).at(&self.target));
        let (file, old) = (self.target.stat()?, old_files(&self.target)?);
        // The marker tells a rerun that the folder is its own unfinished work, unless it was for some partitions only.
        let is_unfinished = !self.overwrite
            && replace_partitions::interrupted(&self.target, &old)?.is_some_and(|listed| listed.is_empty());
        if self.is_folder() && file.is_some() {
            refuse("it is a file, and a folder is to be written")
        } else if !self.is_folder() && !old.is_empty() {
            refuse("it is a folder, and a file is to be written")
        } else if (file.is_some() || !old.is_empty()) && !self.overwrite && !is_unfinished {
            refuse("it already exists; give --overwrite to replace it")
        } else if let Some(columns) = &self.replaced_by {
            replace_partitions::check_layout(&self.target, &old, columns).map(|()| old)
        } else {
            Ok(old)
        }
    }

    /// `parts` are the winning attempts, in order. Anything else in staging is never published.
    /// It returns counts if only some partitions were replaced.
    pub fn publish(&self, parts: &[Part], schema: &SchemaRef) -> Result<Option<PartitionCounts>> {
        let (old, mut counts) = (self.replaceable_files()?, None);
        match (self.single_file, &self.target) {
            (None, _) => counts = self.promote(parts, old)?,
            (Some(format), Location::Cloud { .. }) => parts::join(parts, format, schema, &self.target)?,
            (Some(format), Location::Local(_)) => {
                // In staging, what a killed job leaves of it goes with the next run.
                let joined = self.staging().join("joined");
                parts::join(parts, format, schema, &joined)?;
                joined.promote(&self.target)?;
            }
        }
        // This also clears what crashed runs left.
        if let Err(error) = self.staging_root.delete_folder() {
            tracing::warn!("the output is whole, but its staged parts remain: {error}");
        }
        Ok(counts)
    }

    fn promote(&self, parts: &[Part], old: Vec<Location>) -> Result<Option<PartitionCounts>> {
        let listed = |(index, part): (usize, &Part)| Listed {
            path: format!("{}{}", part.folder, part_name(index, &self.run)),
            rows: part.rows,
        };
        let new: Vec<Listed> = parts.iter().enumerate().map(listed).collect();
        let is_partial = self.replaced_by.is_some();
        let (Replacement { deleted, kept, counts }, claim) = if is_partial {
            let old = replace_partitions::recover(&self.target, old)?;
            (replace_partitions::plan(&self.target, old, &new)?, replace_partitions::marker(&self.run, &new))
        } else {
            (Replacement { deleted: old, ..Replacement::default() }, self.run.clone())
        };
        let marker = self.target.join(PROMOTING);
        let check_claim = || match marker.read()? == claim {
            true => Ok(()),
            false => Err(Error::transient("another run began to replace it meanwhile").at(&self.target)),
        };

        marker.put(Bytes::from(claim.clone()))?;
        self.target.join(SUCCESS).delete()?;
        let moves: Vec<(&Part, &Listed)> = parts.iter().zip(&new).collect();
        concurrently(&moves, |(part, file)| part.staged.promote(&self.target.join(&file.path)))?;
        if is_partial {
            // Another run would have taken this one for dead, and removed its new files.
            check_claim()?;
        }
        concurrently(&deleted, |file| if *file == marker { Ok(()) } else { file.delete() })?;
        check_claim()?;
        if self.has_manifest {
            self.target.join(MANIFEST).put(Manifest::of([kept, new].concat()).to_json().into())?;
        }
        self.target.join(SUCCESS).put(Bytes::new())?;
        marker.delete()?;
        Ok(is_partial.then_some(counts))
    }

    /// Removes this run's staged parts after a failure, as far as the store allows.
    pub fn abandon(&self) {
        _ = self.staging().delete_folder();
        if let Location::Local(root) = &self.staging_root {
            _ = std::fs::remove_dir(root);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        object::location::Entry,
        table::{chunk::Format, input_file::InputFile},
    };

    #[test]
    fn one_file_too_large_for_its_format_or_store_is_refused() {
        let fits = |target: &str, files: usize, size: u64| {
            let target: Location = target.parse().unwrap();
            let entry = Entry { location: target.join("input"), size, version: String::new() };
            let file = InputFile::named(entry, String::new());
            let chunk = Chunk {
                pieces: Vec::new(),
                large_reads: None,
                file,
                format: Format::Parquet,
                groups: 0..2,
                first_row: 0,
                rows: 1 << 20,
            };
            let (single_file, staging_root) = (Some(PartFormat::Parquet), target.clone());
            let output = Output {
                target,
                single_file,
                staging_root,
                run: String::new(),
                overwrite: false,
                replaced_by: None,
                has_manifest: true,
            };
            output.check_capacity(&vec![chunk; files], false).is_ok()
        };
        assert!(fits("o.parquet", 16_383, 1 << 30) && !fits("o.parquet", 16_384, 1));
        assert!(fits("s3://b/o.parquet", 156, 1 << 30) && !fits("s3://b/o.parquet", 157, 1 << 30));
    }
}
