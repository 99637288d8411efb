//! From `--input` to the list of data files, made once per job.

use std::collections::{HashMap, HashSet};

use globset::GlobBuilder;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::{Entry, Error, Location, Result};

pub(crate) const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
const MAX_FILES: usize = 1_000_000;

/// Files that people keep beside their data.
const NOT_DATA: [&str; 12] =
    [".crc", ".md", ".html", ".pdf", ".png", ".py", ".sql", ".toml", ".yaml", ".yml", ".metadata", "$folder$"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputFile {
    pub entry: Entry,
    /// Its path within its input, made unique. Folds follow it, so moving the whole input changes nothing.
    pub name: String,
    /// From `key=value` folders.
    pub partitions: Vec<(String, Option<String>)>,
}

pub fn list_inputs(inputs: &[String]) -> Result<Vec<InputFile>> {
    let mut files = Vec::new();
    for input in inputs {
        match input.strip_prefix('@') {
            Some(list) => {
                let bytes = list.parse::<Location>()?.read()?;
                let lines = std::io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(&bytes[..]))?;
                for line in lines.trim_start_matches('\u{feff}').lines().map(str::trim) {
                    if !line.is_empty() && !line.starts_with('#') {
                        files.extend(list_one(line)?);
                    }
                }
            }
            None => files.extend(list_one(input)?),
        }
        if files.len() > MAX_FILES {
            return Err(Error::invalid(format!(
                "the input has more than {MAX_FILES} files; compact them or name fewer"
            )));
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| file.entry.size > 0 && seen.insert(file.entry.location.clone()));
    let mut uses: HashMap<String, usize> = HashMap::new();
    for file in &mut files {
        let count = uses.entry(file.name.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            file.name = format!("{}//{count}", file.name);
        }
    }
    if files.is_empty() {
        return Err(Error::invalid(format!(
            "there are no rows: no data file with content is in {}",
            inputs.join(", ")
        )));
    }
    Ok(files)
}

fn list_one(input: &str) -> Result<Vec<InputFile>> {
    let location: Location = input.parse()?;
    if let Some(entry) = location.stat()? {
        return Ok(vec![describe(entry, location.segments().len() - 1)]);
    }
    let (mut root, mut entries, mut pattern) = (location.clone(), location.list()?, None);
    let wildcard = input.find(['*', '?', '[', '{']).filter(|_| entries.is_empty());
    if let Some(wildcard) = wildcard {
        let (folder, glob) = input.split_at(input[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let glob =
            GlobBuilder::new(glob.trim_end_matches('/')).literal_separator(true).build().map_err(Error::invalid)?;
        root = if folder.is_empty() { "." } else { folder }.parse()?;
        (entries, pattern) = (root.list()?, Some(glob.compile_matcher()));
    }
    let depth = root.segments().len();
    let mut files = Vec::new();
    let mut tables = Vec::new();
    for entry in entries {
        let within = entry.location.segments().split_off(depth);
        tables.extend(table_root(&within));
        // A pattern that matches a folder takes what is in it.
        let is_wanted =
            pattern.as_ref().is_none_or(|glob| (1..=within.len()).any(|len| glob.is_match(within[..len].join("/"))));
        if is_wanted && is_data(&within) {
            files.push((describe(entry, depth), within));
        }
    }
    tables.dedup();
    if let Some((folder, format)) =
        tables.iter().find(|(folder, _)| files.iter().any(|(_, within)| within.starts_with(folder)))
    {
        return Err(Error::invalid(format!(
            "it is {format} table, whose files also hold deleted rows; export the table to Parquet first"
        ))
        .at(folder.iter().fold(root, |root, segment| root.join(segment))));
    }
    let is_folder = matches!(&location, Location::Local(path) if path.is_dir());
    if files.is_empty() && !is_folder {
        return Err(Error::invalid("no such file, and no data file under it or matching it").at(location));
    }
    Ok(files.into_iter().map(|(file, _)| file).collect())
}

/// The folder and format of the table whose bookkeeping this file is.
fn table_root(within: &[String]) -> Option<(Vec<String>, &'static str)> {
    let is_iceberg = within.last()?.contains(".metadata.json");
    within.iter().enumerate().find_map(|(at, segment)| {
        let format = match segment.as_str() {
            "_delta_log" => "a Delta",
            ".hoodie" => "a Hudi",
            "metadata" if is_iceberg => "an Iceberg",
            _ => return None,
        };
        Some((within[..at].to_vec(), format))
    })
}

fn is_data(within: &[String]) -> bool {
    let is_hidden = |segment: &String| segment.starts_with('.') || (segment.starts_with('_') && !segment.contains('='));
    let name = within.last().map(|name| name.to_lowercase()).unwrap_or_default();
    let is_note =
        name.starts_with("readme") || name.starts_with("license") || NOT_DATA.iter().any(|end| name.ends_with(end));
    !is_note && !within.iter().any(is_hidden)
}

fn describe(entry: Entry, root_depth: usize) -> InputFile {
    let segments = entry.location.segments();
    let named_in_root = segments[..root_depth].iter().rev().take_while(|segment| segment.contains('=')).count();
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let partition = |segment: &String| {
        let (key, value) = segment.split_once('=').filter(|(key, _)| !key.is_empty())?;
        Some((decode(key), (value != NULL_PARTITION && value != "NULL").then(|| decode(value))))
    };
    let partitions = segments[root_depth - named_in_root..segments.len() - 1].iter().filter_map(partition).collect();
    InputFile { name: segments[root_depth..].join("/"), partitions, entry }
}
