//! Listing the keys of an object store.

use object_store::{
    list::PaginatedListOptions,
    path::{Path, PathPart},
};

use super::{
    backend::{Found, Visit, is_hidden},
    connections::{Bucket, Connections},
    failure::failure,
    location::{Entry, Location},
    raw_keys::{self, RawKeys},
};
use crate::error::{Error, Result};

/// One reply to a listing.
pub(super) struct Page {
    pub objects: Vec<Object>,
    /// Without their last slash.
    pub folders: Vec<String>,
    next: Option<String>,
}

pub(super) struct Object {
    pub key: String,
    size: u64,
    version: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    OneLevel,
    All,
}

/// The path of any key that a URL can name. Unlike `Path::parse`, it keeps the empty segment of `a//b`.
pub(super) fn path(key: &str) -> Result<Path> {
    let joined =
        key.split('/').try_fold(Path::default(), |path, part| PathPart::parse(part).map(|part| path.join(part)));
    joined.ok().filter(|path| path.as_ref() == key).ok_or_else(|| {
        Error::invalid("a key cannot begin with a slash, or hold `.`, `..` or a control character as a part")
    })
}

fn prefix(folder: &str, start: &str) -> String {
    if folder.is_empty() { start.to_owned() } else { format!("{folder}/{start}") }
}

pub(super) fn page(bucket: &Bucket, prefix: &str, depth: Depth, token: Option<String>) -> object_store::Result<Page> {
    let delimiter = (depth == Depth::OneLevel).then(|| "/".into());
    let mut options = PaginatedListOptions { delimiter, page_token: token, ..PaginatedListOptions::default() };
    options.extensions.insert(RawKeys);
    let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
    let listed = bucket.wait(bucket.client.pages.list_paginated(prefix, options))?;
    let objects = listed.result.objects.into_iter().map(|meta| Object {
        key: raw_keys::decode(&meta.location),
        size: meta.size,
        version: meta.e_tag.unwrap_or_default(),
    });
    let folders = listed.result.common_prefixes.iter().map(raw_keys::decode);
    Ok(Page {
        // A key that ends in a slash only marks a folder.
        objects: objects.filter(|object| !object.key.ends_with('/')).collect(),
        folders: folders.map(|folder| folder.strip_suffix('/').unwrap_or(&folder).to_owned()).collect(),
        next: listed.page_token.filter(|token| !token.is_empty()),
    })
}

fn for_each_page(url: &str, prefix: &str, depth: Depth, mut visit: impl FnMut(Page) -> Result<()>) -> Result<()> {
    let (bucket, mut token) = (Connections::current().bucket(url)?, None);
    loop {
        let mut page = page(&bucket, prefix, depth, token).map_err(|error| failure("list", error))?;
        token = page.next.take();
        visit(page)?;
        if token.is_none() {
            return Ok(());
        }
    }
}

pub fn walk(url: &str, folder: &str, start: &str, visit: Visit) -> Result<()> {
    let at = |key: &str| Location::Cloud { bucket: url.to_owned(), key: key.to_owned() };
    let (root_len, mut last_hidden) = (prefix(folder, "").len(), String::new());
    for_each_page(url, &prefix(folder, start), Depth::All, |page| {
        for Object { key, size, version } in page.objects {
            let is_hidden_folder = |&end: &usize| {
                let name = key[..end].rsplit('/').next().unwrap_or_default();
                end >= root_len && is_hidden(name) && name != "." && name != ".."
            };
            match key.match_indices('/').map(|(end, _)| end).find(is_hidden_folder).map(|end| &key[..end]) {
                Some(hidden) if hidden == last_hidden => {}
                Some(hidden) => {
                    hidden.clone_into(&mut last_hidden);
                    visit(Found::HiddenFolder(at(hidden)))?;
                }
                None if path(&key).is_ok() => visit(Found::File(Entry { location: at(&key), size, version }))?,
                None if size > 0 => visit(Found::Unaddressable(at(&key)))?,
                None => {}
            }
        }
        Ok(())
    })
}

/// The folders directly in `folder` whose names begin with `start`.
pub fn folders(url: &str, folder: &str, start: &str) -> Result<Vec<Location>> {
    let mut folders = Vec::new();
    for_each_page(url, &prefix(folder, start), Depth::OneLevel, |page| {
        folders.extend(page.folders.into_iter().map(|key| Location::Cloud { bucket: url.to_owned(), key }));
        Ok(())
    })?;
    Ok(folders)
}

/// The names of what is directly in a folder, as far as one request gives them.
pub fn first_names(url: &str, folder: &str) -> Result<Vec<String>> {
    let bucket = Connections::current().bucket(url)?;
    let page = page(&bucket, &prefix(folder, ""), Depth::OneLevel, None).map_err(|error| failure("list", error))?;
    let keys = page.objects.into_iter().map(|object| object.key).chain(page.folders);
    Ok(keys.map(|key| key.rsplit('/').next().unwrap_or_default().to_owned()).collect())
}

/// Every key under a folder, hidden or not.
pub fn keys(url: &str, folder: &str) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    for_each_page(url, &prefix(folder, ""), Depth::All, |page| {
        keys.extend(page.objects.into_iter().map(|object| object.key));
        Ok(())
    })?;
    Ok(keys)
}
