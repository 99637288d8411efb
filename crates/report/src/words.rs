//! Numbers and findings as people read them, in the page and in the terminal.

use levelset_methods::{
    audit::{AuditReport, Figures, Shortage, Verdict},
    embedding::Example,
};

const NAME_CHARS: usize = 120;

/// To this many significant digits.
pub fn rounded(value: f64, digits: usize) -> String {
    match value.abs().log10().floor() {
        _ if value == 0.0 => "0".to_owned(),
        magnitude @ -5.0..7.0 => format!("{value:.*}", (digits as f64 - 1.0 - magnitude).max(0.0) as usize),
        _ => format!("{value:.*e}", digits - 1),
    }
}

/// As `rounded`, without zeros at the end.
pub(crate) fn brief(value: f64, digits: usize) -> String {
    match rounded(value, digits) {
        text if text.contains('.') && !text.contains('e') => {
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        _ if value != 0.0 && !(1e-5..1e7).contains(&value.abs()) => {
            let shortened: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
            format!("{shortened:e}")
        }
        text => text,
    }
}

pub fn signed(value: f64) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, rounded(value, 3))
}

pub(crate) fn count(count: u64) -> String {
    let digits = count.to_string();
    let thousands: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    thousands.join(",")
}

pub fn counted(number: usize, one: &str, many: &str) -> String {
    format!("{} {}", count(number as u64), if number == 1 { one } else { many })
}

/// Users' text at a bounded length, with control characters made visible.
pub fn clipped(text: &str, most_chars: usize) -> String {
    let shown = text.chars().take(most_chars).map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c });
    shown.chain(text.chars().nth(most_chars).map(|_| '…')).collect()
}

pub(crate) fn name(text: &str) -> String {
    clipped(text, NAME_CHARS)
}

/// A group's name, with the class that its figures are of.
pub fn group(name: &str, class: &Option<String>) -> String {
    class.as_ref().map_or(name.to_owned(), |class| format!("{name}, class {class}"))
}

/// Where to find a few rows.
pub fn examples(examples: &[Example]) -> String {
    let place = |Example { id, file, row }: &Example| {
        name(&id.as_ref().map_or_else(|| format!("row {row} of {file}"), |id| format!("id {id}")))
    };
    examples.iter().map(place).collect::<Vec<_>>().join(", ")
}

pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "pass",
        Verdict::Fail => "fail",
        Verdict::InsufficientData => "insufficient data",
    }
}

/// What the audit beside a model's is of.
pub fn earlier(audit: &AuditReport) -> &'static str {
    if audit.promise.is_some() { "Before, with one threshold for all rows" } else { "Before the model" }
}

/// What a group's rows are banded by, if they are.
pub(crate) fn levels_name(audit: &AuditReport) -> Option<&'static str> {
    audit.promise.map_or(Some("prediction"), |promise| promise.size_name.filter(|_| promise.holds_at_each_size))
}

/// A range of predictions.
pub fn levels(from: Option<f64>, below: Option<f64>) -> String {
    // Large predictions that differ little, such as times, need more digits.
    let is_apart =
        |&digits: &usize| from.zip(below).is_none_or(|(from, below)| brief(from, digits) != brief(below, digits));
    let digits = (3..17).find(is_apart).unwrap_or(3);
    match (from.map(|from| brief(from, digits)), below.map(|below| brief(below, digits))) {
        (Some(from), Some(below)) => format!("{from} to {below}"),
        (Some(from), None) => format!("{from} and up"),
        (None, Some(below)) => format!("under {below}"),
        (None, None) => "all".to_owned(),
    }
}

pub(crate) fn p_value(figures: &Figures) -> String {
    match figures.evidence {
        ..3.0 => brief(figures.p_value, 2),
        ..99.0 => format!("{:.0e}", figures.p_value),
        _ => "<1e-99".to_owned(),
    }
}

/// Why the verdict is what it is, in a sentence or two.
pub fn finding(audit: &AuditReport) -> String {
    let part = audit.parts().find(|part| part.groups_failing > 0).unwrap_or(audit);
    let (tested, tolerance) = (counted(part.groups_tested, "group", "groups"), brief(part.tolerance, 3));
    let off = match part.promise {
        Some(promise) => format!("short of coverage {} by more than {tolerance}", promise.target_coverage),
        // Each class has a tolerance of its own.
        None if !part.classes.is_empty() => "off, for a class or for the top label".to_owned(),
        None => format!("off by more than {tolerance}"),
    };
    match (audit.verdict, part.groups.first()) {
        (Verdict::Fail, Some(worst)) => {
            let range = &worst.figures.worst_range;
            let subject = part.name.map(|name| format!("In the {name}, ")).unwrap_or_default();
            let verb = if part.groups_failing == 1 { "is" } else { "are" };
            let causes = match part.causes < part.groups_failing {
                true => format!(", through {}", counted(part.causes, "cause", "causes")),
                false => String::new(),
            };
            let place = match range.from.or(range.below).and(levels_name(part)) {
                Some(banded_by) => format!(" at {banded_by}s {}", levels(range.from, range.below)),
                None => String::new(),
            };
            let detail = match part.promise {
                Some(promise) => format!("coverage {}{place}", rounded(promise.target_coverage + range.gap, 3)),
                // V rises with the prediction, whatever the property.
                None => {
                    let direction = if range.gap > 0.0 { "high" } else { "low" };
                    format!("too {direction}{place}, with a gap of {}", signed(range.gap))
                }
            };
            let (failing, worst) = (count(part.groups_failing as u64), name(&group(&worst.name, &worst.class)));
            format!("{subject}{failing} of {tested} {verb} {off}{causes}. The clearest is {worst}: {detail}.")
        }
        (Verdict::InsufficientData, _) => {
            let lack = match audit.parts().find_map(|part| part.shortage) {
                Some(Shortage::Keys) => "there are too few values of --split-by to find one".to_owned(),
                Some(Shortage::Periods) => "there are too few periods to find one".to_owned(),
                Some(Shortage::Rows(share)) => {
                    format!("{}% of the rows were skipped, which is more than --max-missing", brief(100.0 * share, 3))
                }
                Some(Shortage::Events) | None => {
                    format!("only {} events are expected, and a pass needs 30", brief(audit.expected_events, 2))
                }
            };
            format!("No gap was found, but {lack}.")
        }
        _ => {
            let detectable = audit
                .overall
                .smallest_detectable_gap
                .map(|gap| format!(" Over all rows, a gap of {} would have shown.", brief(gap, 3)));
            format!(
                "No group is clearly {off}, of {} tested.{}",
                count(part.groups_tested as u64),
                detectable.unwrap_or_default()
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_ranges_stay_apart() {
        assert_eq!([0.25, 1200.0, 2e-7, -3.14159e9].map(|value| brief(value, 3)), ["0.25", "1200", "2e-7", "-3.14e9"]);
        assert_eq!([0, 999, 1_234_567].map(count), ["0", "999", "1,234,567"]);
        assert_eq!(levels(Some(273.15), Some(273.4)), "273.1 to 273.4");
        assert_eq!(clipped("größe\u{1b}x", 6), "größe\u{fffd}…");
    }
}
