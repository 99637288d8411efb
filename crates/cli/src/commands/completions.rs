//! `levelset completions`.

use clap::{Args, Command};
use clap_complete::Shell;

use crate::ending::Outcome;

pub const EXAMPLES: &str = "\
Examples:
  source <(levelset completions bash)
  levelset completions fish > ~/.config/fish/completions/levelset.fish";

#[derive(Args)]
pub struct Flags {
    pub shell: Shell,
}

impl Flags {
    pub fn script(&self, mut program: Command) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut program, "levelset", &mut script);
        Outcome { text: String::from_utf8_lossy(&script).into_owned(), ..Outcome::default() }
    }
}
