//! From `--input` to the list of data files, made once per job.

use std::collections::{HashMap, HashSet, hash_map};

use super::{
    glob::Glob,
    input_file::InputFile,
    lakehouse::Lakehouse,
    passed_over::{self, PassedOver, Reason},
};
use crate::{
    error::{Error, Result},
    object::{
        backend::{Found, Links, is_hidden},
        location::Location,
    },
};

/// The listing is held in memory, before `--where` drops any partition.
const MAX_LISTED: usize = 5_000_000;

/// In an output folder from the first change to the last.
pub(crate) const PROMOTING: &str = "_PROMOTING";

/// The files of a job's input.
#[derive(Default)]
pub struct Listing {
    /// Each is here once, however many paths lead to it.
    pub files: Vec<InputFile>,
    pub passed_over: Vec<PassedOver>,
    /// The files that `@` named, which list other inputs.
    pub(crate) lists: Vec<Location>,
    /// The folders that were searched, each with the pattern that it was searched for.
    searched: Vec<(Location, Option<Glob>)>,
    /// Folders that must not lie in a table.
    folders: HashSet<Location>,
}

/// Lists files, folders, globs and `@` lists of those. It fails if they hold no data.
pub fn list_inputs(inputs: &[String]) -> Result<Listing> {
    let mut listing = Listing::default();
    for input in inputs {
        let Some(list) = input.strip_prefix('@') else {
            listing.add(input)?;
            continue;
        };
        let list: Location = list.parse()?;
        let lines = std::io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(&list.read()?[..]));
        let lines = lines.map_err(|error| Error::from(error).at(&list))?;
        let mut lines = lines.trim_start_matches('\u{feff}').lines().map(str::trim);
        lines.try_for_each(|line| if line.is_empty() || line.starts_with('#') { Ok(()) } else { listing.add(line) })?;
        listing.lists.push(list);
    }
    if let Some(table) = Lakehouse::around(std::mem::take(&mut listing.folders))? {
        return Err(refusal(&table));
    }
    // A list of a table's live files may be meant. One that the shell expanded is not, and its first file shows that.
    let named = listing.files.first().filter(|_| listing.searched.is_empty() && listing.files.len() > 1);
    if let Some(table) = Lakehouse::around(named.and_then(|file| file.entry.location.parent()))? {
        tracing::warn!("these files are read as they are, but {}", refusal(&table));
    }
    listing.drop_duplicates();
    if listing.files.is_empty() {
        let why = format!("there are no rows: no data file with content is in {}", inputs.join(", "));
        return Err(Error::invalid(why + &listing.passed_over_in_words()));
    }
    Ok(listing)
}

fn refusal(Lakehouse { root, format }: &Lakehouse) -> Error {
    let advice = match *format {
        Lakehouse::DELTA | Lakehouse::ICEBERG => {
            "give its own folder as the only --input or as a --source, and choose rows with --where"
        }
        _ => "export the table to Parquet first",
    };
    let why = format!("it is {format} table, whose files also hold deleted rows; {advice}");
    Error::invalid(why).at(root)
}

impl Listing {
    /// Adds the listing of one more `--source`, which has this position.
    pub fn add_source(&mut self, position: usize, other: Listing) {
        self.files.extend(other.files.into_iter().map(|file| InputFile { source: position, ..file }));
        self.passed_over.extend(other.passed_over);
        self.lists.extend(other.lists);
        self.searched.extend(other.searched);
    }

    /// The live files of a table.
    pub fn of(files: Vec<InputFile>) -> Self {
        Self { files, ..Self::default() }
    }

    /// Whether the same input would take in a file at this place, once there is one.
    pub(crate) fn would_take(&self, file: &Location) -> bool {
        let file = file.resolved().segments();
        self.searched.iter().any(|(root, glob)| {
            let Some([folders @ .., name]) = file.strip_prefix(&root.resolved().segments()[..]) else { return false };
            !folders.iter().any(|folder| is_hidden(folder))
                && passed_over::reason_in_name(name).is_none()
                && glob.as_ref().is_none_or(|glob| glob.takes(&file[file.len() - folders.len() - 1..]))
        })
    }

    fn add(&mut self, input: &str) -> Result<()> {
        let location: Location = input.parse()?;
        match location.stat()? {
            Some(entry) if entry.size == 0 => self.pass_over(Reason::Empty, &location),
            Some(entry) => self.files.push(InputFile::new(entry, location.segments().len() - 1)),
            None => {
                let before = self.files.len();
                // A folder's name may hold what would otherwise be a wildcard.
                if !self.search(&location, None)?
                    && let Some(glob) = Glob::parse(input)?
                {
                    self.search(&glob.root.clone(), Some(glob))?;
                }
                if self.files.len() == before && !matches!(&location, Location::Local(path) if path.is_dir()) {
                    let why = "no such file, and no data file under it or matching it".to_owned();
                    return Err(Error::invalid(why + &self.passed_over_in_words()).at(location));
                }
            }
        }
        Ok(())
    }

    /// Adds the data files under `root` that `glob` takes. Returns whether anything at all is there.
    fn search(&mut self, root: &Location, glob: Option<Glob>) -> Result<bool> {
        let (folders, start) = glob.as_ref().map_or_else(|| Ok((vec![root.clone()], "")), Glob::narrowed)?;
        let (depth, first) = (root.segments().len(), self.files.len());
        let (mut tables, mut unfinished, mut has_any) = (Vec::<Lakehouse>::new(), Vec::new(), false);
        for folder in folders {
            let before = self.files.len();
            folder.walk(start, Links::Follow, &mut |found| {
                has_any = true;
                let is_new = |table: &Lakehouse| tables.last().is_none_or(|last| last.root != table.root);
                tables.extend(Lakehouse::shown_by(&found).filter(is_new));
                let segments = found.location().segments();
                if segments.last().is_some_and(|name| name == PROMOTING) {
                    unfinished.extend(found.location().parent());
                }
                if glob.as_ref().is_none_or(|glob| glob.takes(&segments[depth..])) {
                    self.take(found, depth)
                } else {
                    Ok(())
                }
            })?;
            if self.files.len() > before {
                self.folders.insert(folder);
            }
        }

        let files = &mut self.files[first..];
        let has_files = |folder: &Location| {
            let folder = folder.segments();
            files.iter().any(|file| file.entry.location.segments().starts_with(&folder))
        };
        if let Some(table) = tables.iter().find(|table| has_files(&table.root)) {
            return Err(refusal(table));
        }
        if let Some(folder) = unfinished.into_iter().find(has_files) {
            let why = "`apply` is replacing it, or was stopped while it did, so rows may be missing or there twice";
            return Err(Error::transient(why).at(folder));
        }
        // A link may lead into a table from outside it.
        let on_disk = files.iter().map(|file| &file.entry.location).filter(|file| matches!(file, Location::Local(_)));
        self.folders.extend(on_disk.filter_map(Location::parent));
        files.sort_by_cached_key(|file| file.entry.location.segments());
        self.searched.push((root.clone(), glob));
        Ok(has_any)
    }

    fn take(&mut self, found: Found, root_depth: usize) -> Result<()> {
        let reason = match &found {
            Found::File(entry) => passed_over::reason(entry)?,
            Found::HiddenFolder(_) => Some(Reason::Hidden),
            Found::RepeatedFolder(_) => Some(Reason::Duplicate),
            Found::Unaddressable(key) => passed_over::reason_in_name(&key.name()).or(Some(Reason::Unaddressable)),
            Found::Link(link) => {
                let broken = || Error::invalid("it is a link to nothing, so its rows would be missing").at(link);
                Some(passed_over::reason_in_name(&link.name()).ok_or_else(broken)?)
            }
        };
        match (reason, found) {
            (None, Found::File(entry)) => self.files.push(InputFile::new(entry, root_depth)),
            (reason, found) => reason.into_iter().for_each(|reason| self.pass_over(reason, found.location())),
        }
        if self.files.len() > MAX_LISTED {
            let why = format!("the input has more than {MAX_LISTED} files; name fewer, as with a glob of partitions");
            return Err(Error::invalid(why));
        }
        Ok(())
    }

    fn pass_over(&mut self, reason: Reason, location: &Location) {
        passed_over::record(&mut self.passed_over, reason, location);
    }

    fn passed_over_in_words(&self) -> String {
        self.passed_over.iter().map(|each| format!(". {each}")).collect()
    }

    /// Keeps one path to each file, and gives each file a name of its own.
    fn drop_duplicates(&mut self) {
        let mut positions: HashMap<Location, usize> = HashMap::new();
        for mut file in std::mem::take(&mut self.files) {
            match positions.entry(file.entry.location.resolved()) {
                hash_map::Entry::Vacant(unseen) => {
                    unseen.insert(self.files.len());
                    self.files.push(file);
                }
                hash_map::Entry::Occupied(seen) => {
                    // Of `current/a` and `day=3/a`, only the second says which day it is.
                    let kept = &mut self.files[*seen.get()];
                    if file.partitions.len() > kept.partitions.len() && file.entry.location != kept.entry.location {
                        std::mem::swap(kept, &mut file);
                    }
                    self.pass_over(Reason::Duplicate, &file.entry.location);
                }
            }
        }
        let mut uses: HashMap<String, usize> = HashMap::new();
        for file in &mut self.files {
            let count = uses.entry(file.name.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *count > 1 {
                file.name = format!("{}//{count}", file.name);
            }
        }
    }
}
