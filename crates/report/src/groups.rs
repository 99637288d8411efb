//! The table of groups. To show one more figure, add it to `columns` or to `facts`.

use askama::Template;
use levelset_methods::audit::{Figures, GroupAudit};

use crate::{
    chart::Chart,
    part::Part,
    words::{self, rounded, signed},
};

const FOLDED_SHOWN: usize = 5;

#[derive(Template)]
#[template(path = "groups.html")]
pub(crate) struct GroupTable {
    columns: Vec<Column>,
    rows: Vec<Row>,
}

struct Column {
    title: String,
    /// Shown on a narrow screen too.
    is_essential: bool,
    /// The number to sort by, and the text.
    cell: fn(&GroupAudit) -> (f64, String),
}

struct Row {
    name: String,
    fails: bool,
    cells: Vec<(f64, String)>,
    sparkline: Chart,
    curve: Chart,
    facts: Vec<(String, String)>,
    folded_count: usize,
    /// The name, rows and gap of the first few.
    folded: Vec<[String; 3]>,
}

impl GroupTable {
    pub fn new(part: &Part, most_groups: usize) -> Self {
        let columns = columns(part);
        let folded = |group: &GroupAudit| {
            [words::name(&group.name), words::count(group.figures.rows), signed(group.figures.gap)]
        };
        let row = |group: &GroupAudit| {
            let curves = part.curves(&group.figures, group.counterpart.as_ref());
            Row {
                name: words::name(&group.name),
                fails: group.figures.fails,
                cells: columns.iter().map(|column| (column.cell)(group)).collect(),
                sparkline: Chart::sparkline(&curves),
                curve: Chart::reliability(&curves, part.listed.has_label_units, false),
                facts: facts(group, part),
                folded_count: group.folded_count,
                folded: group.folded.iter().take(FOLDED_SHOWN).map(folded).collect(),
            }
        };
        Self { rows: part.listed.groups.iter().take(most_groups).map(row).collect(), columns }
    }
}

fn columns(part: &Part) -> Vec<Column> {
    let column = |title: &str, is_essential, cell| Column { title: title.to_owned(), is_essential, cell };
    let mut columns = vec![
        column("rows", false, |group| (group.figures.rows as f64, words::count(group.figures.rows))),
        column("predicted", false, |group| (group.figures.predicted, rounded(group.figures.predicted, 3))),
        column("observed", false, |group| (group.figures.observed, rounded(group.figures.observed, 3))),
        column("gap", true, |group| (group.figures.gap.abs(), signed(group.figures.gap))),
    ];
    if let Some((when, _)) = part.other {
        let gap = |group: &GroupAudit| {
            group.counterpart.as_ref().map_or((0.0, String::new()), |other| (other.gap.abs(), signed(other.gap)))
        };
        columns.push(column(&format!("gap {when}"), true, gap));
    }
    columns.extend([
        column("worst at predictions", false, |group| {
            (group.figures.worst_range.gap.abs(), worst_range(&group.figures))
        }),
        column("p", false, |group| (group.figures.evidence, words::p_value(&group.figures))),
    ]);
    columns
}

fn worst_range(figures: &Figures) -> String {
    let range = &figures.worst_range;
    let levels = words::levels(range.from, range.below);
    if range.from.or(range.below).is_some() { format!("{levels} ({})", signed(range.gap)) } else { levels }
}

fn facts(GroupAudit { figures, counterpart, .. }: &GroupAudit, part: &Part) -> Vec<(String, String)> {
    let gap = |figures: &Figures| {
        let [low, high] = figures.gap_interval.map(|end| end.map_or("any".to_owned(), signed));
        format!("{} ({low} to {high})", signed(figures.gap))
    };
    let detectable = figures.smallest_detectable_gap.map_or("none: too few rows".to_owned(), |gap| rounded(gap, 3));
    let own = [
        ("Rows", words::count(figures.rows)),
        ("Predicted, observed", format!("{}, {}", rounded(figures.predicted, 3), rounded(figures.observed, 3))),
        ("Gap, with 95% interval", gap(figures)),
        ("Worst at predictions", worst_range(figures)),
        ("Adjusted p", words::p_value(figures)),
        ("Smallest detectable gap", detectable),
        ("Kuiper statistic", format!("{} (σ = {})", rounded(figures.kuiper, 3), rounded(figures.kuiper_sigma, 3))),
    ];
    let other = part.other.zip(counterpart.as_ref()).map(|((when, _), other)| {
        (format!("Gap {when} the model"), format!("{}; {}", gap(other), if other.fails { "fails" } else { "passes" }))
    });
    own.into_iter().map(|(title, text)| (title.to_owned(), text)).chain(other).collect()
}
