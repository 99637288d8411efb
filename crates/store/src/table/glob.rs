//! A pattern of paths, and the least that must be listed to find its matches.

use globset::{GlobBuilder, GlobMatcher};

use crate::{
    error::{Error, Result},
    object::{backend::is_hidden, connections::concurrently, location::Location},
};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

pub(super) struct Glob {
    /// The folder before the first wildcard.
    pub root: Location,
    pattern: String,
    matcher: GlobMatcher,
}

fn matcher(pattern: &str) -> Result<GlobMatcher> {
    Ok(GlobBuilder::new(pattern).literal_separator(true).build().map_err(Error::invalid)?.compile_matcher())
}

/// What every name that matches this part of a pattern begins with.
fn literal_start(part: &str) -> &str {
    part.split(|c| WILDCARDS.contains(&c) || c == '\\').next().unwrap_or_default()
}

impl Glob {
    /// None if the input has no wildcard.
    pub fn parse(input: &str) -> Result<Option<Self>> {
        let Some(wildcard) = input.find(WILDCARDS) else { return Ok(None) };
        let (folder, pattern) = input.split_at(input[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let (root, pattern) = (if folder.is_empty() { "." } else { folder }.parse()?, pattern.trim_end_matches('/'));
        Ok(Some(Self { root, pattern: pattern.to_owned(), matcher: matcher(pattern)? }))
    }

    /// `within` is a path below the root. A pattern that matches a folder takes what is in it.
    pub fn takes(&self, within: &[String]) -> bool {
        (1..=within.len()).any(|len| self.matcher.is_match(within[..len].join("/")))
    }

    /// Folders that hold every match, and what the path of a match within one of them begins with.
    ///
    /// Under `region=*/day=2025-03-*` those are each region's folder, and `day=2025-03-`.
    pub fn narrowed(&self) -> Result<(Vec<Location>, &str)> {
        let parts: Vec<&str> = self.pattern.split('/').collect();
        // A part that is no pattern by itself has a slash between its braces.
        let is_one_level = |part: &&&str| !part.contains("**") && matcher(part).is_ok();
        let levels = parts.iter().take_while(is_one_level).count().min(parts.len() - 1);
        // Going down costs a request for each folder, which pays only where a later part narrows the listing.
        let last = (0..=levels).rfind(|&level| !literal_start(parts[level]).is_empty()).unwrap_or(0);
        let mut folders = vec![self.root.clone()];
        for part in &parts[..last] {
            let (start, matcher) = (literal_start(part), matcher(part)?);
            let below =
                |folder: &Location| if start == *part { Ok(vec![folder.join(part)]) } else { folder.folders(start) };
            folders = concurrently(&folders, below)?.concat();
            folders.retain(|folder| matcher.is_match(folder.name()) && !is_hidden(&folder.name()));
        }
        Ok((folders, literal_start(parts[last])))
    }
}
