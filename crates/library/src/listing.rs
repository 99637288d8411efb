//! The first step of every command that reads rows: list the input, and see that the job's outputs spare it.

use std::{fs::File, sync::PoisonError};

use arrow::datatypes::Schema;
use levelset_engine::{BATCHES_NAME, STANDARD_INPUT, SourceOptions, implied_predicate};
use levelset_lakehouse::{Request, TableVersion, read_table};
use levelset_store::{Error, InputFile, Listing, Location, Places, Reason, Result, list_inputs};

use crate::{input_summary::InputSummary, job::Context};

impl Context<'_> {
    /// The input's files, before pruning. `places` has all else that the job reads and writes.
    pub fn list(&self, source: &SourceOptions, places: Places) -> Result<Vec<InputFile>> {
        self.list_at(source, places, &[])
    }

    /// The same, with these tables at these versions.
    pub fn list_at(&self, source: &SourceOptions, places: Places, pinned: &[TableVersion]) -> Result<Vec<InputFile>> {
        let (mut listing, mut tables) = (Listing::default(), Vec::new());
        let named = source.source.iter().map(|(name, urls)| (Some(name), urls));
        for (position, (name, urls)) in
            named.chain([(None, &source.input)]).filter(|(_, urls)| !urls.is_empty()).enumerate()
        {
            let listed = self.list_source(source, name, urls, pinned);
            let (files, table) = listed
                .map_err(|error| name.iter().fold(error, |error, name| error.at(format_args!("--source {name}"))))?;
            listing.add_source(position, files);
            tables.extend(table);
        }
        check_as_of(source, &tables)?;
        // The shell may have opened a file as standard input.
        let redirected = self.piped.get().and_then(|_| std::fs::canonicalize("/dev/stdin").ok()).map(Location::Local);
        places.reads("standard input", &redirected).check_against(&mut listing)?;
        listing.files.extend(source.batches.as_ref().map(|_| InputFile::in_memory(BATCHES_NAME)));
        for lost in listing.passed_over.iter().filter(|each| each.reason == Reason::Unaddressable) {
            tracing::warn!("{lost}");
        }
        self.record(InputSummary { tables, query: None, passed_over: listing.passed_over });
        if listing.files.is_empty() { Err(source.no_rows()) } else { Ok(listing.files) }
    }

    /// Says which listing the job goes by.
    pub fn record(&self, listed: InputSummary) {
        *self.listed.lock().unwrap_or_else(PoisonError::into_inner) = listed;
    }

    /// What the listing and the query have found so far.
    pub fn input_summary(&self) -> InputSummary {
        let listed = self.listed.lock().unwrap_or_else(PoisonError::into_inner).clone();
        InputSummary { query: self.runner.query.get().cloned(), ..listed }
    }

    /// One `--source`, or without a name all of `--input`.
    fn list_source(
        &self,
        source: &SourceOptions,
        name: Option<&String>,
        urls: &[String],
        pinned: &[TableVersion],
    ) -> Result<(Listing, Option<TableVersion>)> {
        if let [url] = urls
            && url != STANDARD_INPUT
        {
            let pin = pinned.iter().find(|table| table.name.as_ref() == name).map(|table| &table.version);
            let asked = |name| source.as_of.iter().find(|(own, _)| own.as_ref() == name).map(|(_, version)| version);
            let as_of = pin.or(asked(name)).or(asked(None)).map(|version| version.parse()).transpose()?;
            // After a query, `--where` is about the query's columns.
            let filter =
                |schema: &Schema| implied_predicate(source.filter.as_ref().filter(|_| name.is_none())?, schema);
            if let Some(mut table) = read_table(url, &Request { as_of, catalog: &source.catalog, filter: &filter })? {
                if table.files.is_empty() && name.is_some() {
                    return Err(Error::invalid("there are no rows in this version of the table"));
                }
                table.version.name = name.cloned();
                return Ok((Listing::of(table.files), Some(table.version)));
            }
        }
        let stored = |url: &String| if url == STANDARD_INPUT { self.standard_input() } else { Ok(url.clone()) };
        Ok((list_inputs(&urls.iter().map(stored).collect::<Result<Vec<_>>>()?)?, None))
    }

    /// The path of a file that has all of standard input.
    fn standard_input(&self) -> Result<String> {
        // Folds follow a file's name, so it is the same in every run.
        let path = |folder: &tempfile::TempDir| folder.path().join("standard-input");
        if self.piped.get().is_none() {
            let copy = || {
                let folder = tempfile::Builder::new().prefix("levelset-").tempdir_in(self.session.spill_folder())?;
                let bytes = std::io::copy(&mut std::io::stdin().lock(), &mut File::create(path(&folder))?)?;
                Ok((folder, bytes))
            };
            match copy()
                .map_err(|error: std::io::Error| Error::from(error).at("copying standard input to --spill-dir"))?
            {
                (_, 0) => return Err(Error::invalid("there are no rows: standard input is empty")),
                (folder, _) => _ = self.piped.set(folder),
            }
        }
        Ok(path(self.piped.get().expect("it was just set")).to_string_lossy().into_owned())
    }
}

/// Fails if an `--as-of` had no table to apply to, or if one version was given for several.
fn check_as_of(source: &SourceOptions, tables: &[TableVersion]) -> Result<()> {
    for (name, version) in &source.as_of {
        let has_own = |table: &TableVersion| source.as_of.iter().any(|(own, _)| own.is_some() && *own == table.name);
        let meant = tables.iter().filter(|table| if name.is_some() { table.name == *name } else { !has_own(table) });
        let why = match meant.count() {
            0 => "it names no Delta or Iceberg table, and plain files have no versions",
            2.. if version.trim().parse::<i64>().is_ok() => {
                "with several tables, give a time, or NAME=VERSION for each"
            }
            _ => continue,
        };
        return Err(Error::invalid(format!("--as-of {version}: {why}")));
    }
    Ok(())
}
