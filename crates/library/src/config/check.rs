//! The values that a config's fields may have.

use std::{fmt::Display, ops::RangeInclusive};

use levelset_store::{Error, Location, Result};

/// Passes a value, or says what to give instead.
pub(crate) type Rule = fn(f64) -> std::result::Result<(), &'static str>;

pub(crate) const RANGE_HINT: &str = "give two rising numbers, as in 0,100";
pub(crate) const EDGES_HINT: &str = "give a column and rising numbers, as in age=25,45,65";

fn rule(holds: bool, hint: &'static str) -> std::result::Result<(), &'static str> {
    if holds { Ok(()) } else { Err(hint) }
}

pub(crate) fn positive(value: f64) -> std::result::Result<(), &'static str> {
    rule(value > 0.0 && value.is_finite(), "give a number above 0")
}

pub(crate) fn seconds(value: f64) -> std::result::Result<(), &'static str> {
    rule((1.0..=86_400.0).contains(&value), "give from 1 to 86400 seconds")
}

pub(crate) fn moment(value: f64) -> std::result::Result<(), &'static str> {
    rule((0.01..=86_400.0).contains(&value), "give from 0.01 to 86400 seconds")
}

pub(crate) fn share(value: f64) -> std::result::Result<(), &'static str> {
    rule((0.0..1.0).contains(&value), "give a share of at least 0 and under 1, such as 0.2")
}

pub(crate) fn chance(value: f64) -> std::result::Result<(), &'static str> {
    rule(value > 0.0 && value < 1.0, "give a number strictly between 0 and 1")
}

pub(crate) fn ratio(value: f64) -> std::result::Result<(), &'static str> {
    rule(value >= 1.0 && value.is_finite(), "give a number of at least 1")
}

pub(crate) fn lipschitz(value: f64) -> std::result::Result<(), &'static str> {
    rule((1.0..=1e9).contains(&value), "give a number from 1 to 1e9")
}

pub(crate) fn invalid(flag: &str, value: impl Display, hint: impl Display) -> Error {
    Error::invalid(format!("invalid value '{value}' for '{flag}': {hint}"))
}

/// Checks a number, if it is given.
pub(crate) fn value(flag: &str, value: impl Into<Option<f64>>, rule: Rule) -> Result<()> {
    value.into().map_or(Ok(()), |value| rule(value).map_err(|hint| invalid(flag, value, hint)))
}

/// Checks a whole number, if it is given.
pub(crate) fn within<T: PartialOrd + Display>(flag: &str, value: Option<T>, range: RangeInclusive<T>) -> Result<()> {
    match value.filter(|value| !range.contains(value)) {
        Some(value) => Err(invalid(flag, value, format_args!("give from {} to {}", range.start(), range.end()))),
        None => Ok(()),
    }
}

pub(crate) fn range(range: Option<(f64, f64)>) -> Result<()> {
    match range {
        Some((low, high)) if !(low < high && (high - low).is_finite()) => {
            Err(invalid("--range", format_args!("{low},{high}"), RANGE_HINT))
        }
        _ => Ok(()),
    }
}

pub(crate) fn refuse_if(is_wrong: bool, why: &str) -> Result<()> {
    if is_wrong { Err(Error::invalid(why)) } else { Ok(()) }
}

/// A URL that must be given. A default config has it empty.
pub(crate) fn location(flag: &str, url: &str) -> Result<Location> {
    refuse_if(url.is_empty(), &format!("{flag} is needed"))?;
    url.parse()
}

/// The names in a list that was split at every comma.
pub(crate) fn names(listed: &[String]) -> Vec<String> {
    let depth = |text: &str| text.matches('(').count() as isize - text.matches(')').count() as isize;
    let (mut names, mut rest) = (Vec::new(), listed);
    while !rest.is_empty() {
        // A comma within a call's parentheses separates nothing.
        let mut open = 0;
        let closing = rest.iter().position(|piece| {
            open += depth(piece);
            open <= 0
        });
        let (pieces, after) = rest.split_at(closing.unwrap_or(0) + 1);
        names.push(pieces.join(",").trim().to_owned());
        rest = after;
    }
    names.retain(|name| !name.is_empty());
    names
}
