//! The audit of one part: its figures, reliability diagram, heat map and groups.

use askama::Template;
use levelset_methods::audit::{AuditReport, Figures};

use crate::{
    chart::{Chart, Mark, Series, Tone},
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
    /// The reliability diagram or, for a conformal model, each group's coverage.
    overview: Chart,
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

    fn coverages(&self, most_groups: usize) -> Vec<Series> {
        let mut series: Vec<Series> = Vec::new();
        for group in self.listed.groups.iter().take(most_groups) {
            for (name, tone, figures) in self.curves(&group.figures, group.counterpart.as_ref()) {
                let tip = format!("{}: {}", words::name(&group.name), rounded(figures.observed, 3));
                let mark = Mark { x: figures.rows as f64, y: figures.observed, band: None, tip: Some(tip) };
                match series.iter_mut().find(|dots| dots.name == name) {
                    Some(dots) => dots.marks.push(mark),
                    None => series.push(Series { name, tone, marks: vec![mark] }),
                }
            }
        }
        series
    }

    /// Where the listed groups' figures come from, as the end of a heading.
    fn when(&self) -> &'static str {
        self.other.map_or("", |(other, _)| if other == AFTER { ", before the model" } else { ", after the model" })
    }

    pub fn view(self, heading: Option<String>, most_groups: usize) -> PartView<'a> {
        let (listed, other) = (self.listed, self.other.map(|(_, other)| other));
        let (before, latest) = self.in_order(listed, other);
        let tile = |title: &str, text: fn(&AuditReport) -> Option<String>| {
            Some(Tile { title: title.to_owned(), value: text(latest)?, before: before.and_then(text) })
        };
        let mut tiles = vec![tile("groups off", |audit| Some(words::count(audit.groups_failing as u64)))];
        tiles.extend(match listed.promise {
            Some(promise) => vec![
                tile("coverage of all rows", |audit| Some(rounded(audit.overall.coverage?, 3))),
                promise
                    .size_name
                    .and_then(|size| tile(&format!("mean {size}"), |audit| Some(rounded(audit.overall.size?, 3)))),
            ],
            None => vec![
                tile("gap over all rows", |audit| Some(words::signed(audit.overall.gap))),
                listed.loss_name.and_then(|name| tile(name, |audit| Some(rounded(audit.loss?, 4)))),
                tile("multicalibration error", |audit| Some(rounded(audit.multicalibration_error, 3))),
                tile("local calibration error", |audit| Some(rounded(audit.local?.lce, 3))),
                tile("the same, if calibrated", |audit| Some(rounded(audit.local?.lce_if_calibrated, 3))),
                tile("Kuiper MCE, in σ", |audit| Some(format!("{:.1}", audit.mce_z))),
            ],
        });
        let curves = self.curves(&listed.overall, other.map(|other| &other.overall));
        PartView {
            part: self,
            heading,
            tiles: tiles.into_iter().flatten().collect(),
            overview: match listed.promise {
                Some(promise) => Chart::funnel(self.coverages(most_groups), promise.target_coverage),
                None => Chart::reliability(&curves, listed, true),
            },
            heat: listed.heat_map.as_ref().map(|map| Heat::new(map, listed.promise.is_some())),
            table: GroupTable::new(&self, most_groups),
            shown: listed.groups.len().min(most_groups),
            tested: words::count(listed.groups_tested as u64),
            tolerance: words::brief(listed.tolerance, 3),
        }
    }
}
