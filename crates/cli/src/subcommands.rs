//! The commands that run, whether they are one word or two. Each is named by its words, as in `anomaly threshold`.

use clap::{Arg, Command};

/// Each with its name.
pub fn runnable(program: &Command) -> Vec<(String, &Command)> {
    let mut found = Vec::new();
    for command in program.get_subcommands() {
        let word = command.get_name();
        found.extend((!command.has_subcommands()).then(|| (word.to_owned(), command)));
        found.extend(command.get_subcommands().map(|own| (format!("{word} {}", own.get_name()), own)));
    }
    found
}

/// `change` is given each one's name too.
pub fn map_runnable(program: Command, change: impl Fn(&str, Command) -> Command) -> Command {
    program.mut_subcommands(|command| {
        let word = command.get_name().to_owned();
        match command.has_subcommands() {
            true => command.mut_subcommands(|own| change(&format!("{word} {}", own.get_name()), own)),
            false => change(&word, command),
        }
    })
}

/// Changes every flag of every command.
pub fn map_flags(program: Command, change: fn(Arg) -> Arg) -> Command {
    map_runnable(program, |_, command| command.mut_args(change))
}
