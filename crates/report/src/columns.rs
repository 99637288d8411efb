//! The figures of a group that fit on its line, in the page and in the terminal.

use levelset_methods::audit::{AuditReport, Figures, GroupAudit};

use crate::words::{self, rounded, signed};

pub struct Column {
    pub title: String,
    /// Shown on a narrow screen too.
    pub(crate) is_essential: bool,
    pub cell: fn(&GroupAudit) -> Cell,
}

/// The number to sort by, and the text.
type Cell = (f64, String);

/// `other` says whether the groups' counterparts are from before or after the model.
pub fn columns(audit: &AuditReport, other: Option<&str>) -> Vec<Column> {
    let column = |title: &str, is_essential, cell| Column { title: title.to_owned(), is_essential, cell };
    let in_other =
        |title: &str, is_essential, cell| other.map(|when| column(&format!("{title} {when}"), is_essential, cell));
    let mut columns =
        vec![column("rows", false, |group| (group.figures.rows as f64, words::count(group.figures.rows)))];
    if let Some(promise) = audit.promise {
        columns.push(column("coverage", true, |group| number(group.figures.coverage)));
        columns.extend(in_other("coverage", false, |group| {
            number(group.counterpart.as_ref().and_then(|other| other.coverage))
        }));
        if let Some(size) = promise.size_name {
            columns.push(column(size, true, |group| number(group.figures.size)));
            columns
                .extend(in_other(size, false, |group| number(group.counterpart.as_ref().and_then(|other| other.size))));
        }
    } else {
        columns.extend([
            column("predicted", false, |group| number(Some(group.figures.predicted))),
            column("observed", false, |group| number(Some(group.figures.observed))),
            column("gap", true, |group| gap(&group.figures)),
        ]);
        columns.extend(in_other("gap", true, |group| group.counterpart.as_ref().map(gap).unwrap_or_default()));
    }
    columns.extend(words::levels_name(audit).map(|name| {
        column(&format!("worst at {name}s"), false, |group| {
            (group.figures.worst_range.gap.abs(), worst_range(&group.figures))
        })
    }));
    columns.push(column("p", false, |group| (group.figures.evidence, words::p_value(&group.figures))));
    columns
}

fn number(value: Option<f64>) -> Cell {
    value.map(|value| (value, rounded(value, 3))).unwrap_or_default()
}

fn gap(figures: &Figures) -> Cell {
    (figures.gap.abs(), signed(figures.gap))
}

pub(crate) fn worst_range(figures: &Figures) -> String {
    let range = &figures.worst_range;
    let levels = words::levels(range.from, range.below);
    if range.from.or(range.below).is_some() { format!("{levels} ({})", signed(range.gap)) } else { levels }
}
