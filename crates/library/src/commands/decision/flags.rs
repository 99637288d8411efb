//! Checks of the flags that these commands share.

use levelset_anomaly::Costs;
use levelset_store::{Error, Result};

use crate::config::check::{invalid, names, refuse_if};

/// A model holds rows of this many numbers, and distances take time for each.
pub(super) const MOST_FEATURES: usize = 256;

pub(super) fn contamination(value: f64) -> std::result::Result<(), &'static str> {
    if value > 0.0 && value <= 0.5 { Ok(()) } else { Err("give a share above 0 and at most 0.5, such as 0.01") }
}

/// A column or SQL that must be given. A default config has it empty.
pub(super) fn needed<'a>(flag: &str, text: &'a str) -> Result<&'a str> {
    refuse_if(text.trim().is_empty(), &format!("{flag} is needed")).map(|()| text)
}

/// From one to `most` names, from a list that was split at commas.
pub(super) fn columns(flag: &str, listed: &[String], most: usize) -> Result<Vec<String>> {
    match names(listed) {
        names if names.is_empty() => Err(Error::invalid(format!("{flag} is needed"))),
        names if names.len() > most => {
            Err(Error::invalid(format!("{flag} takes at most {most} columns, not {}", names.len())))
        }
        names => Ok(names),
    }
}

/// By default a mistake costs 1. An abstention costs what answering "normal" for every row would.
pub(super) fn costs(given: &[f64], contamination: f64) -> Result<Costs> {
    let are_costs = given.iter().all(|cost| (0.0..=1e70).contains(cost));
    let (false_positive, false_negative, abstention) = match *given {
        [] => (1.0, 1.0, contamination),
        [positive, negative] if are_costs => (positive, negative, contamination * negative),
        [positive, negative, abstention] if are_costs => (positive, negative, abstention),
        _ => {
            let given: Vec<String> = given.iter().map(f64::to_string).collect();
            return Err(invalid("--costs", given.join(","), "give two or three costs of at least 0, as in 1,10,0.1"));
        }
    };
    Ok(Costs { false_positive, false_negative, abstention })
}
