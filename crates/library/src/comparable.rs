//! When the losses of two models compare, for `compare` and `fit --against`. Each model comes with what messages call it.

use levelset_model::{PropertyName, classes::Classes};
use levelset_store::{Error, Result};

pub(crate) fn check_properties(
    (name, own): (&str, &PropertyName),
    (other_name, other): (&str, &PropertyName),
) -> Result<()> {
    if own == other {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{name} is for `{own}`, and {other_name} for `{other}`, so their losses do not compare"
    )))
}

pub(crate) fn check_classes(
    (name, own): (&str, Option<&Classes>),
    (other_name, other): (&str, Option<&Classes>),
) -> Result<()> {
    if own.map(|classes| &classes.names) == other.map(|classes| &classes.names) {
        return Ok(());
    }
    let why = "do not have the same classes in the same order, so their losses do not compare";
    Err(Error::invalid(format!("{name} and {other_name} {why}")))
}

/// The note for a model whose periods cannot be left out of the comparison.
pub(crate) fn taken_as_unseen(name: &str, why: &str) -> String {
    format!("{name} {why}, so it is taken to have seen none of these rows. If it has, they flatter it.")
}
