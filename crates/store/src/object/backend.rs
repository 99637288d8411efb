//! What the disk and the object stores have in common.

use std::io::Write;

use super::location::{Entry, Location};
use crate::error::{Error, Result};

/// A file that appears whole at `finish`, or not at all.
pub(crate) trait Upload: Write + Send {
    fn finish(self: Box<Self>) -> Result<()>;
}

/// Something under a folder.
pub(crate) enum Found {
    File(Entry),
    /// It is not entered.
    HiddenFolder(Location),
    /// A link that leads nowhere or, under [`Links::Leave`], any link.
    Link(Location),
    /// A link to a folder above it, or to one that another link leads to. It is not entered.
    RepeatedFolder(Location),
    /// An object with content whose key no URL can name, such as `a/../b`.
    Unaddressable(Location),
}

impl Found {
    pub fn location(&self) -> &Location {
        match self {
            Found::File(Entry { location, .. })
            | Found::HiddenFolder(location)
            | Found::Link(location)
            | Found::RepeatedFolder(location)
            | Found::Unaddressable(location) => location,
        }
    }
}

pub(crate) type Visit<'a> = &'a mut dyn FnMut(Found) -> Result<()>;

/// What a walk does at a symbolic link.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Links {
    Follow,
    Leave,
}

/// Hadoop's rule, which Spark and pyarrow follow. A volume's `lost+found` can be read only by root.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('=')) || name == "lost+found"
}

pub(crate) fn changed_under_the_job() -> Error {
    Error::transient("the file changed or vanished while the job ran")
}

impl Entry {
    /// The version of a file that a table's log lists. Such a file is never rewritten.
    pub const IMMUTABLE: &str = "immutable";

    pub(crate) fn vanished(&self) -> Error {
        match self.version == Self::IMMUTABLE {
            true => {
                Error::invalid("this version of the table lists the file, but it is gone; it may have been vacuumed")
            }
            false => changed_under_the_job(),
        }
    }
}
