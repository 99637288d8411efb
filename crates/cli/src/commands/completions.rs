//! `levelset completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use levelset_engine::Result;

use super::Run;
use crate::{ending::Outcome, process::Process};

pub const EXAMPLES: &str = "\
Examples:
  source <(levelset completions bash)
  levelset completions fish > ~/.config/fish/completions/levelset.fish";

#[derive(Args)]
pub struct Flags {
    pub shell: Shell,
}

impl Run for Flags {
    fn run(&self, _: &Process) -> Result<Outcome> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Flags::command(), "levelset", &mut script);
        Ok(Outcome { text: String::from_utf8_lossy(&script).into_owned(), ..Outcome::default() })
    }
}
