//! The heat map of two columns.

use askama::Template;
use levelset_methods::audit::{HeatCell, HeatMap};

use crate::words;

const LABEL_CHARS: usize = 24;

#[derive(Template)]
#[template(path = "heat.html")]
pub(crate) struct Heat {
    /// Of the rows, then of the columns.
    pub names: [String; 2],
    heads: Vec<String>,
    rows: Vec<(String, Vec<Option<Cell>>)>,
    /// The gap of the deepest colour.
    reach: String,
    is_partial: bool,
    /// Too little coverage then has the colour of alarm.
    is_of_coverage: bool,
}

struct Cell {
    is_red: bool,
    depth: f64,
    fails: bool,
    tip: String,
}

impl Heat {
    /// The column with more values runs across, since a page is wider than a figure is tall.
    pub fn new(map: &HeatMap, is_of_coverage: bool) -> Self {
        let (down, across) = if map.labels[0].len() > map.labels[1].len() { (1, 0) } else { (0, 1) };
        let all = || map.cells.iter().flatten().flatten();
        // Small groups have large gaps by chance, so those that fail set the scale.
        let largest =
            |fails: bool| all().filter(|cell| cell.fails == fails).map(|cell| cell.gap.abs()).reduce(f64::max);
        let reach = largest(true).or(largest(false)).unwrap_or(0.0);
        let label = |axis: usize, index: usize| {
            let (label, column) = (&map.labels[axis][index], &map.columns[axis]);
            let short = match label.split_once(&format!(" <= {column} < ")) {
                Some((from, below)) if from.parse::<f64>().is_ok() => format!("{from}–{below}"),
                _ => label
                    .strip_prefix(column.as_str())
                    .map_or(label.as_str(), |rest| rest.strip_prefix(" = ").unwrap_or(rest))
                    .to_owned(),
            };
            words::clipped(&short, LABEL_CHARS)
        };
        let cell = |row: usize, column: usize| {
            let &HeatCell { rows, gap, fails } =
                if down == 0 { &map.cells[row][column] } else { &map.cells[column][row] }.as_ref()?;
            let tip = format!(
                "{}, {}: gap {} in {} rows",
                label(down, row),
                label(across, column),
                words::signed(gap),
                words::count(rows)
            );
            Some(Cell { is_red: (gap > 0.0) != is_of_coverage, depth: (gap.abs() / reach).min(1.0), fails, tip })
        };
        let columns = || 0..map.labels[across].len();
        Self {
            names: [down, across].map(|axis| words::clipped(&map.columns[axis], 2 * LABEL_CHARS)),
            heads: columns().map(|column| label(across, column)).collect(),
            rows: (0..map.labels[down].len())
                .map(|row| (label(down, row), columns().map(|column| cell(row, column)).collect()))
                .collect(),
            reach: words::brief(reach, 2),
            is_partial: map.is_partial,
            is_of_coverage,
        }
    }
}
