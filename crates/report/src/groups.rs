//! The table of groups, each of which opens to its curve and all its figures.

use askama::Template;
use levelset_methods::audit::{Figures, GroupAudit};

use crate::{
    chart::Chart,
    columns::{Column, columns, worst_range},
    part::Part,
    words::{self, rounded, signed},
};

const FOLDED_SHOWN: usize = 10;

#[derive(Template)]
#[template(path = "groups.html")]
pub(crate) struct GroupTable {
    columns: Vec<Column>,
    has_curves: bool,
    rows: Vec<Row>,
}

struct Row {
    name: String,
    fails: bool,
    cells: Vec<(f64, String)>,
    /// Small and large.
    curves: Option<[Chart; 2]>,
    facts: Vec<(String, String)>,
    folded_count: usize,
    /// The name, rows and gap of the first few.
    folded: Vec<[String; 3]>,
}

impl GroupTable {
    pub fn new(part: &Part, most_groups: usize) -> Self {
        let columns = columns(part.listed, part.other.map(|(when, _)| when));
        let has_curves = words::levels_name(part.listed).is_some();
        let folded = |group: &GroupAudit| {
            [
                words::name(&words::group(&group.name, &group.class)),
                words::count(group.figures.rows),
                signed(group.figures.gap),
            ]
        };
        let row = |group: &GroupAudit| {
            let curves = part.curves(&group.figures, group.counterpart.as_ref());
            Row {
                name: words::name(&words::group(&group.name, &group.class)),
                fails: group.figures.fails,
                cells: columns.iter().map(|column| (column.cell)(group)).collect(),
                curves: has_curves
                    .then(|| [Chart::sparkline(&curves), Chart::reliability(&curves, part.listed, false)]),
                facts: facts(group, part),
                folded_count: group.folded_count,
                folded: group.folded.iter().take(FOLDED_SHOWN).map(folded).collect(),
            }
        };
        Self { rows: part.listed.groups.iter().take(most_groups).map(row).collect(), columns, has_curves }
    }
}

fn facts(GroupAudit { figures, counterpart, examples, .. }: &GroupAudit, part: &Part) -> Vec<(String, String)> {
    let gap = |figures: &Figures| {
        let [low, high] = figures.gap_interval.map(|end| end.map_or("any".to_owned(), signed));
        format!("{} ({low} to {high})", signed(figures.gap))
    };
    let detectable = figures.smallest_detectable_gap.map_or("none: too few rows".to_owned(), |gap| rounded(gap, 3));
    let (audit, when) = (part.listed, part.other.map(|(when, _)| when));
    let fact = |title: &str, text: String| (title.to_owned(), text);
    let mut facts = vec![fact("Rows", words::count(figures.rows))];
    facts.extend((!examples.is_empty()).then(|| fact("Typical rows of its cell", words::examples(examples))));
    facts.push(match figures.coverage {
        Some(coverage) => fact("Coverage", rounded(coverage, 3)),
        None => {
            fact("Predicted, observed", format!("{}, {}", rounded(figures.predicted, 3), rounded(figures.observed, 3)))
        }
    });
    let size = |figures: &Figures| Some((audit.promise?.size_name?, rounded(figures.size?, 3)));
    facts.extend(size(figures).map(|(name, size)| (format!("Mean {name}"), size)));
    facts.push(fact("Gap, with 95% interval", gap(figures)));
    facts.extend(words::levels_name(audit).map(|name| (format!("Worst at {name}s"), worst_range(figures))));
    facts.extend([
        fact("Adjusted p", words::p_value(figures)),
        fact("Smallest detectable gap", detectable),
        fact("Kuiper statistic", format!("{} (σ = {})", rounded(figures.kuiper, 3), rounded(figures.kuiper_sigma, 3))),
    ]);
    if let Some((when, other)) = when.zip(counterpart.as_ref()) {
        facts.push((format!("Gap {when}"), format!("{}; {}", gap(other), if other.fails { "off" } else { "not off" })));
        facts.extend(size(other).map(|(name, size)| (format!("Mean {name} {when}"), size)));
    }
    facts
}
