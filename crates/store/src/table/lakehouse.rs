//! Recognising Delta, Iceberg and Hudi tables, whose folders also hold deleted rows and so are not plain files.

use std::collections::BTreeSet;

use crate::{
    error::{ErrorKind, Result},
    object::{backend::Found, connections::concurrently, location::Location},
};

/// A table's folder, and its format with an article, such as "a Delta".
pub struct Lakehouse {
    pub root: Location,
    pub format: &'static str,
}

const LOGS: [(&str, &str); 2] = [("_delta_log", Lakehouse::DELTA), (".hoodie", "a Hudi")];

/// Metadata, as in `00001-ID.metadata.json` or `v1.metadata.json`, or a manifest or a list of those.
fn is_iceberg_file(name: &str) -> bool {
    let is_numbered = name.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    (is_numbered && name.contains(".metadata.json"))
        || name.ends_with("-m0.avro")
        || (name.starts_with("snap-") && name.ends_with(".avro"))
}

impl Lakehouse {
    pub const DELTA: &str = "a Delta";
    pub const ICEBERG: &str = "an Iceberg";

    /// The table whose own folder this is, if any.
    pub fn at(folder: &Location) -> Result<Option<Self>> {
        // A store may keep an empty object under a folder's name.
        if folder.stat().is_ok_and(|file| file.is_some_and(|file| file.size > 0)) {
            return Ok(None);
        }
        Self::among(BTreeSet::from([folder.clone()]))
    }

    /// The table whose bookkeeping this is, if any.
    pub(crate) fn shown_by(found: &Found) -> Option<Self> {
        let (name, parent) = (found.location().name(), found.location().parent()?);
        if let Some((_, format)) = LOGS.iter().find(|(log, _)| *log == name) {
            return Some(Self { root: parent, format });
        }
        let is_iceberg = is_iceberg_file(&name) && parent.name() == "metadata";
        is_iceberg.then(|| parent.parent()).flatten().map(|root| Self { root, format: Self::ICEBERG })
    }

    /// A table that one of these folders is, or lies in. A folder that may not be listed is taken for none.
    pub(crate) fn around(folders: impl IntoIterator<Item = Location>) -> Result<Option<Self>> {
        let real = |folder: Location| if matches!(folder, Location::Local(_)) { folder.resolved() } else { folder };
        Self::among(folders.into_iter().flat_map(|folder| real(folder).ancestors()).collect())
    }

    fn among(folders: BTreeSet<Location>) -> Result<Option<Self>> {
        let bookkeeping = LOGS.into_iter().chain([("metadata", Self::ICEBERG)]);
        let probes: Vec<_> =
            folders.iter().flat_map(|root| bookkeeping.clone().map(move |each| (root, each))).collect();
        let found = concurrently(&probes, |&(root, (folder, format))| {
            let names = match root.join(folder).first_names() {
                Err(refused) if refused.kind == ErrorKind::Invalid => Vec::new(),
                other => other?,
            };
            let is_table = names.iter().any(|name| folder != "metadata" || is_iceberg_file(name));
            Ok(is_table.then(|| Self { root: root.clone(), format }))
        })?;
        Ok(found.into_iter().flatten().next())
    }
}
