//! `--output -`. The rows are published to a file first, so that a job which fails prints none of them.

use std::{
    fs::File,
    io::{ErrorKind, Write},
};

use levelset::{Error, OutputConfig, SessionConfig};
use tempfile::TempDir;

use crate::{ending::Outcome, text::place};

pub struct PipedOutput {
    /// Removed on drop.
    _folder: TempDir,
    path: String,
}

impl PipedOutput {
    /// If `output` is standard output, points it to the file.
    pub fn open(
        output: &mut OutputConfig,
        resources: &SessionConfig,
        summary: Option<&str>,
    ) -> Result<Option<Self>, Error> {
        if output.output != "-" {
            return Ok(None);
        }
        if summary == Some("-") {
            return Err(Error::Invalid("--output and --summary cannot both be standard output".to_owned()));
        }
        let parent = resources.spill_dir.clone().unwrap_or_else(std::env::temp_dir);
        let folder = std::fs::create_dir_all(&parent)
            .and_then(|()| tempfile::Builder::new().prefix("levelset-").tempdir_in(&parent));
        let folder = folder
            .map_err(|error| Error::Invalid(format!("--output - needs a folder, which --spill-dir names: {error}")))?;
        output.output = folder.path().join("rows.csv").to_string_lossy().into_owned();
        Ok(Some(Self { _folder: folder, path: output.output.clone() }))
    }

    /// Prints the rows. The words for people go to standard error.
    pub fn deliver(self, outcome: Outcome) -> Result<Outcome, Error> {
        let mut pipe = std::io::stdout().lock();
        match File::open(&self.path).and_then(|mut rows| std::io::copy(&mut rows, &mut pipe)).and_then(|_| pipe.flush())
        {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(Error::Transient(format!("standard output: {error}")))
            }
            _ => Ok(Outcome {
                text: outcome.text.replace(&place(&self.path), "standard output"),
                has_used_stdout: true,
                ..outcome
            }),
        }
    }
}
