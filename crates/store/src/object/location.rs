//! A path or an object's URL, as it was spelt.

use std::{fmt, path::PathBuf, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const CLOUD_SCHEMES: [&str; 7] = ["s3", "s3a", "gs", "az", "azure", "abfs", "abfss"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Location {
    /// Absolute, so that workers find it too.
    Local(#[serde(with = "any_path")] PathBuf),
    /// `bucket` is a URL such as `s3://logs`.
    Cloud { bucket: String, key: String },
}

/// A file as it was when listed. Reading it fails if it has changed since.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    pub location: Location,
    pub size: u64,
    /// An ETag, or a modification time.
    pub version: String,
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let local = |path: &str| {
            let absolute = std::path::absolute(path).map_err(|error| Error::invalid(format!("`{path}`: {error}")))?;
            Ok(Location::Local(absolute.components().collect()))
        };
        let Some((scheme, rest)) = text.split_once("://") else { return local(text) };
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        match scheme.to_lowercase().as_str() {
            "file" => local(rest),
            scheme if !CLOUD_SCHEMES.contains(&scheme) => {
                Err(Error::invalid(format!("{scheme}:// is not supported; give a path, s3://, gs:// or az://")))
            }
            // A secret key may hold a slash, which ends the authority before the `@`. A bucket's name has no colon.
            _ if authority.contains(':') && rest.contains('@') => {
                Err(Error::invalid("a URL must not hold credentials; set the provider's variables instead"))
            }
            scheme => {
                Ok(Location::Cloud { bucket: format!("{scheme}://{authority}"), key: key.trim_matches('/').to_owned() })
            }
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Local(path) => {
                let nearby = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
                nearby.filter(|path| !path.as_os_str().is_empty()).unwrap_or(path).display().fmt(f)
            }
            Location::Cloud { bucket, key } => write!(f, "{bucket}/{key}"),
        }
    }
}

impl Location {
    pub fn join(&self, relative: &str) -> Location {
        match self {
            Location::Local(path) => Location::Local(path.join(relative)),
            Location::Cloud { bucket, key } => Location::Cloud {
                bucket: bucket.clone(),
                key: format!("{key}/{relative}").trim_matches('/').to_owned(),
            },
        }
    }

    pub fn parent(&self) -> Option<Location> {
        match self {
            Location::Local(path) => path.parent().map(|parent| Location::Local(parent.to_owned())),
            Location::Cloud { key, .. } if key.is_empty() => None,
            Location::Cloud { bucket, key } => Some(Location::Cloud {
                bucket: bucket.clone(),
                key: key.rsplit_once('/').unwrap_or_default().0.to_owned(),
            }),
        }
    }

    pub fn segments(&self) -> Vec<String> {
        match self {
            Location::Local(path) => path.iter().map(|segment| segment.to_string_lossy().into_owned()).collect(),
            Location::Cloud { bucket, key } => std::iter::once(bucket.as_str())
                .chain(key.split('/').filter(|segment| !segment.is_empty()))
                .map(str::to_owned)
                .collect(),
        }
    }

    pub fn name(&self) -> String {
        self.segments().pop().unwrap_or_default()
    }
}

/// A path is stored as text where it is UTF-8, and otherwise as bytes.
mod any_path {
    use std::{
        ffi::OsString,
        os::unix::ffi::{OsStrExt, OsStringExt},
        path::{Path, PathBuf},
    };

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Text(String),
        Bytes(Vec<u8>),
    }

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(serializer),
            None => path.as_os_str().as_bytes().serialize(serializer),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Text(text) => text.into(),
            Stored::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_authority_can_hold_credentials() {
        assert_eq!("s3://b/t=09:00/by=a@b.c".parse::<Location>().unwrap().name(), "by=a@b.c");
        assert!("abfss://box@team.dfs.core.windows.net/t=09:00".parse::<Location>().is_ok());
        for url in ["s3://id:secret@b/logs", "s3://id:sec/ret@b/logs"] {
            assert!(!url.parse::<Location>().unwrap_err().message.contains("sec"));
        }
    }
}
