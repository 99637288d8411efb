//! How a command line spells the values of a config.

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use levelset_anomaly::label::Reward;
use levelset_model::{WeightKind, conformal::Class};

use super::check::{self, RANGE_HINT, Rule};

type Parsed<T> = Result<T, &'static str>;

/// A variable or a config file may spell a switch as `1`, `yes` or `true`.
pub(crate) fn switch() -> BoolishValueParser {
    BoolishValueParser::new()
}

/// Text that is no number gets the same hint as a number that breaks the rule.
pub(crate) fn number(rule: Rule) -> impl Fn(&str) -> Parsed<f64> + Clone {
    move |text| {
        let value = text.trim().parse().unwrap_or(f64::NAN);
        rule(value).map(|()| value)
    }
}

pub(crate) fn weight_kind() -> impl TypedValueParser<Value = WeightKind> {
    let kind = |name: String| if name == "counts" { WeightKind::Counts } else { WeightKind::Sampling };
    PossibleValuesParser::new(["sampling", "counts"]).map(kind)
}

pub(crate) fn reward() -> impl TypedValueParser<Value = Reward> {
    let kind = |name: String| if name == "cosine" { Reward::Cosine } else { Reward::Entropy };
    PossibleValuesParser::new(["entropy", "cosine"]).map(kind)
}

pub(crate) fn rule(text: &str) -> Parsed<(String, String)> {
    named_sql(text).map_err(|_| "give a name and a weight, as in 'cautious=p - 0.1 * is_new'")
}

pub(crate) fn range(text: &str) -> Parsed<(f64, f64)> {
    text.split_once(',').and_then(|(low, high)| low.trim().parse().ok().zip(high.trim().parse().ok())).ok_or(RANGE_HINT)
}

pub(crate) fn edges(text: &str) -> Parsed<(String, Vec<f64>)> {
    let parsed = text.rsplit_once('=').and_then(|(name, list)| {
        Some((name.trim().to_owned(), list.split(',').map(|edge| edge.trim().parse().ok()).collect::<Option<_>>()?))
    });
    parsed.ok_or(check::EDGES_HINT)
}

/// A program that has the name apart, as in a Python dict, ends it with a NUL. The name may then hold a `=`.
pub(crate) fn named_sql(text: &str) -> Parsed<(String, String)> {
    let parts = text.split_once('\0').or_else(|| text.split_once('='));
    let parts = parts.map(|(name, sql)| (name.trim().to_owned(), sql.trim().to_owned()));
    parts
        .filter(|(name, sql)| !name.is_empty() && !sql.is_empty())
        .ok_or("give a name and a predicate, as in 'young=age < 25'")
}

/// A class such as `<=50K` may have the sign in its own name, and SQL may have one too. A plain column decides.
pub(crate) fn class(text: &str) -> Parsed<Class> {
    let is_plain = |name: &str| name.trim().chars().all(|c| c.is_alphanumeric() || "_.:".contains(c));
    let last = text
        .rsplit_once('=')
        .filter(|(name, column)| !name.is_empty() && !name.contains('\0') && !column.is_empty() && is_plain(column));
    let parts =
        last.map(|(name, column)| (name.trim().to_owned(), column.trim().to_owned())).or_else(|| named_sql(text).ok());
    parts.map(|(name, probability)| Class { name, probability }).ok_or("give a class and its column, as in cat=p_cat")
}

pub(crate) fn byte_size(text: &str) -> Parsed<usize> {
    let text = text.trim().to_uppercase();
    let digits = text.trim_end_matches(char::is_alphabetic);
    let power =
        ["", "K", "M", "G", "T"].iter().position(|unit| *unit == text[digits.len()..].trim_end_matches(['I', 'B']));
    let bytes = number(check::positive)(digits)
        .ok()
        .zip(power)
        .map(|(size, power)| (size * 1024f64.powi(power as i32)) as usize);
    bytes.ok_or("give a size such as 2G or 512M")
}
