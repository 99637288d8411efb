//! What a model of probabilities keeps of its fitting rows: how many were in each group, and how far off it left them.

use serde::{Deserialize, Serialize};

use crate::{Code, Column, Level, grid::View};

/// How many fitting rows each group had, and the gap that the model left there. `prevalence` takes its intervals from
/// it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Support {
    /// The output's levels at which a new band starts. The band counts as one more column, after the model's own.
    pub bands: Vec<Level>,
    /// The first has no axes: it is all rows.
    pub tables: Vec<SupportTable>,
}

/// A cell for each combination of its axes' classes; the last axis varies fastest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SupportTable {
    pub axes: Vec<SupportAxis>,
    /// How many times the variance of independent rows a cell's gap has, since rows share a split key.
    pub inflation: f64,
    /// How many rows of equal weight each cell's rows are worth.
    pub rows: Vec<u64>,
    /// Each cell's events as predicted, less those observed, in tenths.
    pub surplus: Vec<i64>,
}

/// One column of a table of the support, and how its codes are joined into classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SupportAxis {
    pub column: usize,
    pub classes: usize,
    /// Each class's first code. Without them a code is its own class, and the last class takes all later codes.
    pub starts: Vec<Code>,
}

impl SupportAxis {
    /// The view's classes must be runs of codes.
    fn of(view: &View) -> Self {
        let start = |class: usize| view.class_of.partition_point(|&own| usize::from(own) < class) as Code;
        let starts: Vec<Code> = (0..view.classes).map(start).collect();
        let is_plain = starts.iter().copied().eq(0..view.classes as Code);
        Self { column: view.column, classes: view.classes, starts: if is_plain { Vec::new() } else { starts } }
    }

    /// The class that a code falls in.
    pub fn class_of(&self, code: Code) -> usize {
        match self.starts[..] {
            [] => usize::from(code).min(self.classes - 1),
            _ => self.starts[1..].partition_point(|&start| start <= code),
        }
    }
}

impl SupportTable {
    /// Predicted minus observed; 0 for a cell without rows.
    pub fn gap(&self, cell: usize) -> f64 {
        self.surplus[cell] as f64 / 10.0 / self.rows[cell].max(1) as f64
    }

    fn is_sound(&self, columns: &[Column]) -> bool {
        let fits = |axis: &SupportAxis| {
            axis.column <= columns.len() && axis.classes > 0 && [0, axis.classes].contains(&axis.starts.len())
        };
        let cells = self.axes.iter().map(|axis| axis.classes).fold(1, usize::saturating_mul);
        self.axes.len() <= 2
            && self.axes.iter().all(fits)
            && self.inflation >= 1.0
            && [self.rows.len(), self.surplus.len()] == [cells; 2]
    }
}

impl Support {
    /// Each cell has its effective rows and its gap. Figures are rounded, to keep the file small.
    pub fn add_table(&mut self, views: &[&View], inflation: f64, cells: impl Iterator<Item = (f64, f64)>) {
        let rounded = |(rows, gap): (f64, f64)| {
            let rows = if rows > 0.0 { rows.round().max(1.0) } else { 0.0 };
            (rows as u64, (gap * rows * 10.0).round() as i64)
        };
        let (rows, surplus) = cells.map(rounded).unzip();
        let axes = views.iter().map(|view| SupportAxis::of(view)).collect();
        self.tables.push(SupportTable { axes, inflation: (inflation.max(1.0) * 100.0).round() / 100.0, rows, surplus });
    }

    /// Whether its tables agree with these columns.
    pub fn is_sound(&self, columns: &[Column]) -> bool {
        self.bands.len() < usize::from(Code::MAX)
            && self.tables.first().is_some_and(|all| all.axes.is_empty())
            && self.tables.iter().all(|table| table.is_sound(columns))
    }
}
