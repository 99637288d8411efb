//! The program's flags as Python's keywords.

use std::{collections::HashMap, sync::LazyLock};

use clap::{Arg, ArgAction, CommandFactory, FromArgMatches};
use levelset::Error;
use levelset_cli::{Flags, map_flags, runnable};
use pyo3::prelude::*;

/// These are about a process of its own.
const LEFT_OUT: [&str; 6] = ["config", "help", "log-format", "log-level", "simd", "termination-log"];

/// Whether each flag, of whichever command, is a switch.
static FLAGS: LazyLock<HashMap<String, bool>> = LazyLock::new(|| {
    let program = Flags::command();
    let flags = runnable(&program).into_iter().flat_map(|(_, command)| command.get_arguments());
    flags.filter_map(|flag| Some((flag.get_long()?.to_owned(), is_switch(flag)))).collect()
});

#[pyclass(frozen, get_all)]
pub struct Keyword {
    name: String,
    help: String,
    default: Option<String>,
    is_switch: bool,
    is_repeatable: bool,
    /// One text may hold several values, with commas between them.
    has_commas: bool,
}

fn is_switch(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::SetTrue)
}

#[pyfunction]
pub fn keywords_of(command: &str) -> Vec<Keyword> {
    let keyword = |flag: &Arg| {
        let default = flag.get_default_values().first().map(|value| value.to_string_lossy().into_owned());
        Some(Keyword {
            name: flag.get_long().filter(|long| !LEFT_OUT.contains(long))?.replace('-', "_"),
            help: reworded(&flag.get_help().map(ToString::to_string).unwrap_or_default()),
            default: default.filter(|default| !default.is_empty()),
            is_switch: is_switch(flag),
            is_repeatable: matches!(flag.get_action(), ArgAction::Append),
            has_commas: flag.get_value_delimiter().is_some(),
        })
    };
    let program = Flags::command();
    let named = runnable(&program).into_iter().filter(|(name, _)| name == command);
    named.flat_map(|(_, command)| command.get_arguments()).filter_map(keyword).collect()
}

/// Names keywords where the text names flags.
#[pyfunction]
pub fn reworded(text: &str) -> String {
    let (mut pieces, mut result) = (text.split("--"), String::new());
    result.extend(pieces.next());
    for piece in pieces {
        let (flag, rest) =
            piece.split_at(piece.find(|c: char| !c.is_ascii_lowercase() && c != '-').unwrap_or(piece.len()));
        let keyword = flag.replace('-', "_");
        result += &match (FLAGS.get(flag), rest.strip_prefix(' ')) {
            (None, _) => format!("--{piece}"),
            (Some(true), _) => format!("{keyword}=True{rest}"),
            (Some(false), Some(value)) if value.starts_with(['\'', '"', '`']) => format!("{keyword}={value}"),
            (Some(false), _) if result.ends_with('`') => format!("{keyword}{rest}"),
            (Some(false), _) => format!("`{keyword}`{rest}"),
        };
    }
    result
}

/// `arguments` are a command and its flags. Lists are already split, and the rows may come as batches.
pub fn parse(arguments: Vec<String>) -> Result<Flags, Error> {
    let relax = |flag: Arg| match flag.get_long() {
        Some("input") => flag.required(false),
        _ => flag.value_delimiter(None),
    };
    let program = map_flags(Flags::command().no_binary_name(true), relax);
    let flags = program.try_get_matches_from(arguments).and_then(|matches| Flags::from_arg_matches(&matches));
    flags.map_err(|error| {
        // Without the usage, and without the placeholders of values, such as <URL>.
        let text = error.to_string();
        let text = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        let words = text.split_whitespace().filter_map(|word| match word.strip_prefix('<') {
            Some(placeholder) if placeholder.contains('>') => word.ends_with(':').then_some(":"),
            _ if word.starts_with("'--") => Some(word.trim_matches('\'')),
            _ => Some(word),
        });
        Error::Invalid(words.collect::<Vec<_>>().join(" ").replace(" :", ":"))
    })
}
