//! What `main` needs of a command.

use levelset::Error;

use crate::{
    ending::{Ending, Outcome},
    process::ProcessFlags,
};

pub trait Run {
    fn run(&self, ending: &Ending) -> Result<Outcome, Error>;

    /// None for a command that only prints.
    fn process(&self) -> Option<&ProcessFlags> {
        None
    }

    fn summary(&self) -> Option<&String> {
        None
    }

    /// What it reads and writes, which the summary may not replace.
    fn urls(&self) -> Vec<String> {
        Vec::new()
    }
}
