//! Flags win over `LEVELSET_*` variables, and variables over the `--config` file.

use std::{cmp::Ordering, ffi::OsString, path::PathBuf, sync::OnceLock};

use clap::{Arg, Command, CommandFactory, FromArgMatches, error::ErrorKind};
use levelset::CatalogOption;
use toml::{Table, Value};

use crate::{
    commands::Flags,
    subcommands::{map_flags, map_runnable, runnable},
};

/// The command line. In Python's console script it is not that of the process.
static ARGUMENTS: OnceLock<Vec<OsString>> = OnceLock::new();

pub fn parse(arguments: Vec<OsString>) -> Result<Flags, clap::Error> {
    let arguments = ARGUMENTS.get_or_init(|| arguments);
    let mut command = map_flags(Flags::command(), with_variable);
    let mut file = Table::new();
    if let Some(path) = early_value("config").map(PathBuf::from) {
        let wrong =
            |why: String| clap::Error::raw(ErrorKind::InvalidValue, format!("--config {}: {why}\n", path.display()));
        let text = std::fs::read_to_string(&path).map_err(|error| wrong(error.to_string()))?;
        // The error's own text would quote the line, which may hold a secret.
        let line = |error: &toml::de::Error| text[..error.span().map_or(0, |span| span.start)].split('\n').count();
        file = text
            .parse()
            .map_err(|error| wrong(format!("line {}: {}", line(&error), toml::de::Error::message(&error))))?;
        command = with_file(command, &file).map_err(wrong)?;
    }
    let command = map_runnable(command, |name, subcommand| without_overruled(name, subcommand, &file));
    Flags::from_arg_matches(&command.try_get_matches_from(arguments)?)
}

/// Of two alternatives, the one from the more specific place is meant, and the other is dropped.
fn without_overruled(name: &str, command: Command, file: &Table) -> Command {
    let own = name.split(' ').try_fold(file, |table, word| table.get(word)?.as_table());
    let rank = |flag: &str| {
        let is_in = |table: &Table| table.contains_key(flag) || table.contains_key(&flag.replace('-', "_"));
        let is_known = command.get_arguments().any(|known| known.get_long() == Some(flag));
        let places =
            [on_command_line(flag).is_some(), in_variable(flag).is_some(), own.is_some_and(is_in), is_in(file)];
        places.map(|is_there| is_there && is_known)
    };
    let mut dropped: Vec<&str> = match rank("query").cmp(&rank("input")) {
        Ordering::Greater => vec!["input"],
        Ordering::Less => vec!["query", "source"],
        Ordering::Equal => Vec::new(),
    };
    let mut logged = [&["prediction"][..], &["class-probability"], &["class-probabilities", "classes"]]
        .map(|flags| (flags, rank(flags[0])));
    // A common key or a variable that gives --class-probability may be meant for `conformal` alone.
    let [on_line, _, in_table, _] = logged[1].1;
    let reads_model = !["fit", "decide"].contains(&name) && rank("model").contains(&true);
    if name != "conformal" && !on_line && !in_table && (reads_model || logged[0].1.contains(&true)) {
        logged[1].1 = [false; 4];
        dropped.push("class-probability");
    }
    let best = logged.iter().map(|(_, rank)| *rank).max();
    dropped.extend(logged.iter().filter(|(_, rank)| Some(*rank) < best).flat_map(|(flags, _)| *flags));
    if name == "decide" {
        let targets = ["accept", "max-error", "min-precision", "min-recall", "costs"];
        dropped.extend(targets.iter().filter(|flag| targets.iter().any(|other| rank(other) > rank(flag))));
    }
    let is_dropped = |flag: &Arg| flag.get_long().is_some_and(|long| dropped.contains(&long));
    command.mut_args(|flag| if is_dropped(&flag) { flag.required(false).env(None).default_value(None) } else { flag })
}

/// The options of a catalog that variables give.
pub fn catalog_secrets() -> Vec<CatalogOption> {
    let value = |flag: &str| in_variable(flag)?.into_string().ok();
    let named = ["token", "credential"].map(|key| Some(format!("{key}={}", value(&format!("catalog-{key}"))?)));
    named.into_iter().chain([value("catalog-option")]).flatten().map(CatalogOption::from).collect()
}

/// A flag's value from the command line or its variable, even when the rest of the line is wrong.
pub fn early_value(flag: &str) -> Option<OsString> {
    on_command_line(flag).or_else(|| in_variable(flag))
}

/// An empty variable is an unset one, as templates leave them.
fn in_variable(flag: &str) -> Option<OsString> {
    std::env::var_os(variable(flag)).filter(|value| !value.is_empty())
}

fn on_command_line(flag: &str) -> Option<OsString> {
    let arguments = ARGUMENTS.get()?;
    let value = |(at, argument): (usize, &OsString)| match argument.to_str()?.strip_prefix("--")?.strip_prefix(flag)? {
        "" => arguments.get(at + 1).filter(|next| !next.to_string_lossy().starts_with("--")).cloned(),
        joined => joined.strip_prefix('=').map(OsString::from),
    };
    arguments.iter().enumerate().find_map(value)
}

fn variable(flag: &str) -> String {
    format!("LEVELSET_{}", flag.to_uppercase().replace('-', "_"))
}

fn with_variable(flag: Arg) -> Arg {
    let name = flag.get_long().filter(|long| in_variable(long).is_some()).map(variable);
    name.into_iter().fold(flag, |flag, name| flag.env(name).hide_env(true))
}

/// The file's values become defaults: first the common keys, then each command's own.
fn with_file(mut command: Command, file: &Table) -> Result<Command, String> {
    let names: Vec<String> = runnable(&command).into_iter().map(|(name, _)| name).collect();
    for (commands, key, value) in settings(file, &names, 0) {
        let (flag, all) = (key.replace('_', "-"), runnable(&command));
        let subcommands = || all.iter().filter(|(name, _)| commands.contains(name)).map(|(_, own)| *own);
        let flags = || {
            subcommands().flat_map(Command::get_arguments).filter_map(Arg::get_long).filter(|&long| long != "config")
        };
        if !flags().any(|known| known == flag) {
            let nearest = flags().min_by_key(|known| strsim::damerau_levenshtein(known, &flag)).unwrap_or_default();
            return Err(format!("unknown key `{key}`; the nearest is `{nearest}`"));
        }
        let mut values = texts(value).ok_or_else(|| format!("`{key}` must be a value or a list of values"))?;
        let is_it = |known: &Arg| known.get_long() == Some(&flag);
        if !subcommands()
            .flat_map(Command::get_arguments)
            .any(|known| is_it(known) && matches!(known.get_action(), clap::ArgAction::Append))
        {
            if values.len() != 1 && flag != "range" {
                return Err(format!("`{key}` takes one value"));
            }
            values = vec![values.join(",")];
        }
        if !values.is_empty() {
            let with_default = |known: Arg| {
                if is_it(&known) {
                    known.required(false).default_values(values.clone()).hide_default_value(flag == "catalog-option")
                } else {
                    known
                }
            };
            let is_meant = |name: &str| commands.iter().any(|own| own == name);
            command = map_runnable(command, |name, own| if is_meant(name) { own.mut_args(with_default) } else { own });
        }
    }
    Ok(command)
}

/// Each key of a table with the commands that it is for, the more specific last. A table within it is for the commands
/// that have its name as their word number `depth`, as `[anomaly]` and `[anomaly.threshold]` are.
fn settings<'a>(table: &'a Table, commands: &[String], depth: usize) -> Vec<(Vec<String>, &'a String, &'a Value)> {
    let mut found = Vec::new();
    for (key, value) in table {
        let named: Vec<String> =
            commands.iter().filter(|name| name.split(' ').nth(depth) == Some(key)).cloned().collect();
        match value {
            Value::Table(own) if !named.is_empty() => found.extend(settings(own, &named, depth + 1)),
            _ => found.insert(0, (commands.to_vec(), key, value)),
        }
    }
    found
}

fn texts(value: &Value) -> Option<Vec<String>> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        // Helm writes whole numbers as 2.0, and this spells them 2.
        Value::Float(number) => Some(number.to_string()),
        Value::Array(_) | Value::Table(_) => None,
        other => Some(other.to_string()),
    };
    match value {
        Value::Array(values) => values.iter().map(text).collect(),
        // Named groups read best as a table of name = "SQL".
        Value::Table(named) => named.iter().map(|(name, sql)| Some(format!("{name}={}", sql.as_str()?))).collect(),
        single => text(single).map(|text| vec![text]),
    }
}
