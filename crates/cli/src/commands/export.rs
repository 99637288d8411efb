//! `levelset export`.

use clap::Args;
use levelset_engine::{Error, Result};

use super::Run;
use crate::{ending::Outcome, process::Process};

pub const EXAMPLES: &str = "Examples:";

#[derive(Args)]
pub struct Flags {}

impl Run for Flags {
    fn run(&self, _: &Process) -> Result<Outcome> {
        Err(Error::invalid("`export` is not built yet"))
    }
}
