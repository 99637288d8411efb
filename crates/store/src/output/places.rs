//! The check that nothing a job writes replaces anything that it reads, or anything else that it writes.

use std::collections::HashMap;

use super::old_files::{check_outside_tables, is_output};
use crate::{
    error::{Error, Result},
    object::location::Location,
    table::{input_file::InputFile, listing::Listing},
};

const OUTPUT: &str = "--output";

/// The places that one job reads and writes. They are compared by identity: through links, `..`, a scheme's aliases
/// and two mounts of one folder.
///
/// Leave out a read that the job is meant to replace, such as the model that it succeeds.
#[derive(Clone, Default)]
pub struct Places {
    /// Each with what it is, such as "the model".
    reads: Vec<(&'static str, Location)>,
    /// Each with its flag.
    writes: Vec<(&'static str, Location)>,
    rows: Option<Location>,
    state: Option<(Location, IsRecord)>,
}

/// Whether the second place is one of the records that a job keeps in the first.
type IsRecord = fn(&Location, &Location) -> bool;

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Path(Location),
    Inode((u64, u64)),
}

impl Places {
    /// Adds files that the job reads. `what` follows "it is" in a message.
    pub fn reads<'a>(mut self, what: &'static str, files: impl IntoIterator<Item = &'a Location>) -> Self {
        self.reads.extend(files.into_iter().map(|file| (what, file.clone())));
        self
    }

    /// Adds the files of the job's input.
    pub fn reads_input(self, files: &[InputFile]) -> Self {
        self.reads("input", files.iter().map(|file| &file.entry.location))
    }

    /// Adds a file that the job writes, if there is one.
    pub fn writes<'a>(mut self, flag: &'static str, file: impl IntoIterator<Item = &'a Location>) -> Self {
        self.writes.extend(file.into_iter().map(|file| (flag, file.clone())));
        self
    }

    /// Adds the file or folder of `--output`, which is replaced as a whole.
    pub fn writes_rows(self, output: &Location) -> Self {
        Self { rows: Some(output.clone()), ..self.writes(OUTPUT, [output]) }
    }

    /// Adds the folder of `--state`, if there is one. It may hold other files than the job's records.
    pub fn keeps_state(self, folder: Option<&Location>, is_record: IsRecord) -> Self {
        Self { state: folder.map(|folder| (folder.clone(), is_record)), ..self }
    }

    /// All that can be checked before the work: [`Self::check`] with the input's files, and that each file can be
    /// written. It also takes the job's own records out of the listing.
    pub fn check_against(self, listing: &mut Listing) -> Result<()> {
        if let Some((folder, is_record)) = &self.state {
            listing.files.retain(|file| !is_record(folder, &file.entry.location));
        }
        let places = self.reads_input(&listing.files).reads("input", &listing.lists);
        places.check()?;
        let of_flag = |flag: &str, error: Error| Error { message: format!("{flag} {error}"), ..error };
        for (flag, file) in places.writes.iter().filter(|(flag, _)| *flag != OUTPUT) {
            Self::check_target(file).map_err(|error| of_flag(flag, error))?;
        }
        if let Some((folder, _)) = &places.state {
            check_outside_tables(folder).map_err(|error| of_flag("--state", error))?;
        }
        if let Some(rows) = places.rows.filter(|rows| listing.would_take(&rows.join("part.parquet"))) {
            tracing::warn!(
                "--output {rows} lies within the input, so the next job to read that will count these rows twice"
            );
        }
        Ok(())
    }

    /// Fails if this file lies in a table, or cannot be written.
    pub fn check_target(file: &Location) -> Result<()> {
        let real = if matches!(file, Location::Local(_)) { file.resolved() } else { file.clone() };
        real.parent().iter().try_for_each(check_outside_tables)?;
        file.check_writable()
    }

    /// Fails, and names both places, if a write would replace a read or another write.
    pub fn check(&self) -> Result<()> {
        for (index, (flag, place)) in self.writes.iter().enumerate() {
            let is_state =
                |(folder, is_record): &&(Location, IsRecord)| place.holds(folder) || is_record(folder, place);
            if let Some((folder, _)) = self.state.as_ref().filter(is_state) {
                return Err(Error::invalid(format!(
                    "{flag} {place} would replace the state in {folder}; --state must lie outside {flag}"
                )));
            }
            let clashes = |other: &Location| overlaps(place, other) || overlaps(other, place);
            if let Some((own, other)) = self.writes[..index].iter().find(|(_, other)| clashes(other)) {
                return Err(Error::invalid(format!(
                    "{flag} {place} would replace {own} {other}, which this job also writes; give it a place of its own"
                )));
            }
        }
        if self.writes.is_empty() {
            return Ok(());
        }
        self.check_spared(self.writes.iter().map(|(flag, place)| (*flag, place)))
    }

    /// Fails if one of these places is, or holds, something that the job reads.
    pub(super) fn check_spared<'a>(&self, replaced: impl Iterator<Item = (&'a str, &'a Location)>) -> Result<()> {
        let held = self.held();
        for (flag, place) in replaced {
            let identities = place.inode().map(Identity::Inode).into_iter().chain([Identity::Path(place.resolved())]);
            if let Some((what, file)) = identities.filter_map(|own| held.get(&own)).next() {
                return Err(Error::invalid(format!(
                    "{flag} {place} would replace {file}, which this job reads (it is {what}); give it a place of its own"
                )));
            }
        }
        Ok(())
    }

    /// Each file that is read and each folder on the way to one, with the first such file.
    fn held(&self) -> HashMap<Identity, &(&'static str, Location)> {
        let mut held = HashMap::new();
        for read in &self.reads {
            for spelling in [read.1.resolved(), read.1.clone()] {
                for place in spelling.ancestors() {
                    if held.contains_key(&Identity::Path(place.clone())) {
                        break;
                    }
                    if let Some(inode) = place.inode() {
                        held.entry(Identity::Inode(inode)).or_insert(read);
                    }
                    held.insert(Identity::Path(place), read);
                }
            }
        }
        held
    }
}

/// Whether `inner` is `outer`, or a file in it that a folder of output takes for its own.
fn overlaps(outer: &Location, inner: &Location) -> bool {
    // Files that do not exist yet have no inode to show that macOS takes two names for one.
    let differs_in_case = cfg!(target_os = "macos")
        && matches!(outer, Location::Local(_))
        && outer.resolved().to_string().to_lowercase() == inner.resolved().to_string().to_lowercase();
    differs_in_case || (outer.holds(inner) && (inner.holds(outer) || is_output(&inner.name())))
}
