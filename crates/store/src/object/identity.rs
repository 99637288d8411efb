//! One name for a place, however it is spelt.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
};

use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};

use super::location::Location;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

impl Location {
    /// The same place without links, `..` or a scheme's aliases. It need not exist.
    ///
    /// The result is for comparing with others, and a store may not accept it as a URL.
    pub(crate) fn resolved(&self) -> Location {
        match self {
            Location::Local(path) => Location::Local(real_path(path, MOST_LINKS)),
            Location::Cloud { bucket, key } => Location::Cloud { bucket: real_bucket(bucket), key: key.clone() },
        }
    }

    /// The device and inode of what is on disk here. They also see through two mounts of one folder, and through
    /// letter case where the file system ignores it.
    pub(crate) fn inode(&self) -> Option<(u64, u64)> {
        let Location::Local(path) = self else { return None };
        fs::metadata(path).ok().filter(|found| found.ino() != 0).map(|found| (found.dev(), found.ino()))
    }

    /// This place, and each folder that its spelling passes through after its last `..`.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Location> + use<> {
        std::iter::successors(Some(self.clone()), Location::parent).take_while(|place| place.name() != "..")
    }

    /// Whether `other` is this place or lies under it, however the two are spelt.
    pub fn holds(&self, other: &Location) -> bool {
        let (own, inode) = (self.resolved(), self.inode());
        let mut above = other.resolved().ancestors().chain(other.ancestors());
        above.any(|place| place == own || (inode.is_some() && place.inode() == inode))
    }
}

/// Folders that are missing are taken to be made as needed, so `new/../in` is `in`.
fn real_path(path: &Path, links_left: usize) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    let (Some(parent), Some(last)) = (path.parent(), path.components().next_back()) else { return path.to_owned() };
    let folder = real_path(parent, links_left);
    if last == Component::ParentDir {
        return folder.parent().unwrap_or(&folder).to_owned();
    }
    match fs::read_link(folder.join(last)) {
        Ok(target) if links_left > 0 => real_path(&folder.join(target), links_left - 1),
        _ => folder.join(last),
    }
}

fn real_bucket(bucket: &str) -> String {
    let bucket = bucket.to_lowercase();
    let (scheme, authority) = bucket.split_once("://").unwrap_or_default();
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let host = host.split(':').next().unwrap_or_default();
    match scheme {
        "s3" | "s3a" => format!("s3://{host}"),
        "gs" => format!("gs://{host}"),
        _ if user.is_empty() => {
            let account = MicrosoftAzureBuilder::from_env().get_config_value(&AzureConfigKey::AccountName);
            format!("az://{host}@{}", account.unwrap_or_default().to_lowercase())
        }
        _ => format!("az://{user}@{}", host.split('.').next().unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_the_same_under_each_of_its_names() {
        let holds = |a: &str, b: &str| a.parse::<Location>().unwrap().holds(&b.parse().unwrap());
        for (output, input) in [
            ("s3://b/x", "S3A://b/x/day=3/a.parquet"),
            ("az://box/x", "abfss://box/x/a"),
            ("azure://box/x/", "abfs://box/x"),
            ("az://box@team.blob.core.windows.net/x", "abfss://box@TEAM.dfs.core.windows.net/x/a"),
        ] {
            assert!(holds(output, input), "{output} {input}");
        }
        for (output, input) in [
            ("s3://b/x", "s3://b/xy"),
            ("s3://b/x", "s3://b/X"),
            ("s3://b/x", "gs://b/x"),
            ("az://box@one.dfs.core.windows.net/x", "az://box@two.dfs.core.windows.net/x"),
        ] {
            assert!(!holds(output, input), "{output} {input}");
        }
    }
}
