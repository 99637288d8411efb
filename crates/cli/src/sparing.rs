//! The summary and the termination log are written even when a job fails, so they are checked before it starts.

use levelset_store::{Entry, Error, Location, Places, Result, list_inputs};

const DATA_ENDS: [&str; 5] = [".parquet", ".csv", ".tsv", ".jsonl", ".arrow"];

/// Enough to hold a termination log.
const HEAD_BYTES: u64 = 4096;

/// Fails if writing `target` would replace one of the job's own files. `urls` are what the job reads and writes.
pub fn check_spares(flag: &'static str, target: &Location, urls: &[String], settings: &Places) -> Result<()> {
    if DATA_ENDS.iter().any(|end| target.name().to_lowercase().ends_with(end)) {
        let why = format!("{flag} {target} would replace data, to judge by its name; give it a file of its own");
        return Err(Error::invalid(why));
    }
    let mut places = settings.clone().writes(flag, [target]);
    // Listing the input twice is slow, so it is done only where some other file would be lost.
    let is_taken = target.stat().ok().flatten().is_some_and(|found| !is_from_an_earlier_run(&found));
    for url in urls {
        let Ok(named) = url.trim_start_matches('@').parse::<Location>() else { continue };
        let is_marker = ["_SUCCESS", "_manifest.json"].contains(&target.name().as_str()) && named.holds(target);
        if is_marker || target.holds(&named) {
            return Err(Error::invalid(format!(
                "{flag} {target} would replace {named}, which is data, a model, the state or the --report; \
                 give it a file of its own"
            )));
        }
        match is_taken.then(|| list_inputs(std::slice::from_ref(url))) {
            Some(Ok(listing)) => places = places.reads_input(&listing.files),
            Some(Err(_)) if named.holds(target) => places = places.reads("input", [target]),
            _ => {}
        }
    }
    places.check()
}

/// Fails if one of the job's URLs, such as that of the model to write, is also a file of settings.
pub fn check_not_settings(urls: &[String], settings: &[Location]) -> Result<()> {
    let mut named = urls.iter().filter_map(|url| url.parse::<Location>().ok());
    match named.find(|named| settings.iter().any(|file| file.holds(named))) {
        Some(file) => Err(Error::invalid(format!(
            "{file} holds the job's settings, and another flag would replace or misread it"
        ))),
        None => Ok(()),
    }
}

/// A summary is indented JSON, and a log is one line of words. No file of rows is either.
fn is_from_an_earlier_run(file: &Entry) -> bool {
    let Ok(head) = file.read_range(0..file.size.min(HEAD_BYTES)) else { return false };
    let text = String::from_utf8_lossy(&head);
    let is_log = file.size < HEAD_BYTES
        && text.lines().count() <= 1
        && !text.starts_with('{')
        && !text.contains(['\0', '\r', '\u{fffd}']);
    text.starts_with("{\n  \"") || is_log
}
