//! Secrets that are replaced on disk while the process runs, as Kubernetes replaces a mounted Secret.

use std::{
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use levelset_engine::{Error, Result};

/// A value that is parsed from files, and again whenever their bytes have changed.
pub(crate) struct Reloaded<T> {
    /// Each with the flag that names it.
    files: Vec<(&'static str, PathBuf)>,
    parse: fn(&[Vec<u8>]) -> Result<T>,
    /// The bytes that were read last, and the last value that was sound.
    last: Mutex<(Vec<Vec<u8>>, T)>,
}

impl<T: Clone> Reloaded<T> {
    pub(crate) fn new(files: Vec<(&'static str, PathBuf)>, parse: fn(&[Vec<u8>]) -> Result<T>) -> Result<Self> {
        let contents = read(&files)?;
        let value = parse(&contents)?;
        Ok(Self { files, parse, last: Mutex::new((contents, value)) })
    }

    /// Halfway through a rotation a file may be missing, or a key not fit its certificate. The old value then stays.
    pub(crate) fn current(&self) -> T {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(contents) = read(&self.files).ok().filter(|contents| *contents != last.0) {
            let flag = self.files[0].0;
            match (self.parse)(&contents) {
                Ok(value) => {
                    tracing::info!("{flag} has changed, and the new one is in use");
                    last.1 = value;
                }
                Err(error) => tracing::warn!("{flag} has changed, but the old one stays in use: {error}"),
            }
            last.0 = contents;
        }
        last.1.clone()
    }
}

fn read(files: &[(&str, PathBuf)]) -> Result<Vec<Vec<u8>>> {
    files.iter().map(|(flag, path)| read_file(flag, path)).collect()
}

pub(crate) fn read_file(flag: &str, path: &std::path::Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::invalid(format!("{flag} {}: {error}", path.display())))
}
