//! The audit of one part: its figures, reliability diagram, heat map and groups.

use askama::Template;
use levelset_methods::audit::{AuditReport, Figures};

use crate::{
    chart::{Chart, Tone},
    groups::GroupTable,
    heat::Heat,
    words::{self, rounded},
};

const BEFORE: &str = "before";
const AFTER: &str = "after";

#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    /// The audit whose groups are listed.
    pub listed: &'a AuditReport,
    /// The one that it is compared with, and whether that is before or after the model.
    pub other: Option<(&'static str, &'a AuditReport)>,
}

#[derive(Template)]
#[template(path = "part.html")]
pub(crate) struct PartView<'a> {
    part: Part<'a>,
    /// A pair's parts have headings.
    heading: Option<String>,
    tiles: Vec<Tile>,
    reliability: Chart,
    heat: Option<Heat>,
    table: GroupTable,
    shown: usize,
    tested: String,
    tolerance: String,
}

pub(crate) struct Tile {
    pub title: String,
    pub value: String,
    pub before: Option<String>,
}

impl<'a> Part<'a> {
    pub fn of_audit(audit: &'a AuditReport, before: Option<&'a AuditReport>) -> Vec<Self> {
        let before = |index: usize| Some((BEFORE, before?.parts().nth(index)?));
        audit.parts().enumerate().map(|(index, listed)| Part { listed, other: before(index) }).collect()
    }

    pub fn of_fit(before: &'a AuditReport, after: &'a AuditReport) -> Vec<Self> {
        before.parts().zip(after.parts()).map(|(listed, after)| Part { listed, other: Some((AFTER, after)) }).collect()
    }

    /// The earlier of two things of the listed audit and of the other, and the later or only one.
    fn in_order<T>(&self, listed: T, other: Option<T>) -> (Option<T>, T) {
        match (self.other, other) {
            (Some((AFTER, _)), Some(after)) => (Some(listed), after),
            (_, before) => (before, listed),
        }
    }

    pub fn curves<'f>(
        &self,
        listed: &'f Figures,
        other: Option<&'f Figures>,
    ) -> Vec<(&'static str, Tone, &'f Figures)> {
        let (before, latest) = self.in_order(listed, other);
        before.map(|before| (BEFORE, Tone::Before, before)).into_iter().chain([(AFTER, Tone::Main, latest)]).collect()
    }

    /// Where the listed groups' figures come from, as the end of a heading.
    fn when(&self) -> &'static str {
        self.other.map_or("", |(other, _)| if other == AFTER { ", before the model" } else { ", after the model" })
    }

    pub fn view(self, heading: Option<String>, most_groups: usize) -> PartView<'a> {
        let (listed, other) = (self.listed, self.other.map(|(_, other)| other));
        let (before, latest) = self.in_order(listed, other);
        let tile = |title: &str, text: fn(&AuditReport) -> String| Tile {
            title: title.to_owned(),
            value: text(latest),
            before: before.map(text),
        };
        let tiles = vec![
            tile("groups off", |audit| words::count(audit.groups_failing as u64)),
            tile("gap over all rows", |audit| words::signed(audit.overall.gap)),
            tile(listed.loss_name, |audit| rounded(audit.loss, 4)),
            tile("multicalibration error", |audit| rounded(audit.multicalibration_error, 3)),
            tile("Kuiper MCE, in σ", |audit| format!("{:.1}", audit.mce_z)),
        ];
        let curves = self.curves(&listed.overall, other.map(|other| &other.overall));
        PartView {
            part: self,
            heading,
            tiles,
            reliability: Chart::reliability(&curves, listed.has_label_units, true),
            heat: listed.heat_map.as_ref().map(Heat::new),
            table: GroupTable::new(&self, most_groups),
            shown: listed.groups.len().min(most_groups),
            tested: words::count(listed.groups_tested as u64),
            tolerance: words::brief(listed.tolerance, 3),
        }
    }
}
