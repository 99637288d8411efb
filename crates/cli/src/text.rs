//! Pieces of the closing texts for people.

use comfy_table::{CellAlignment, Table, presets};
use indicatif::HumanCount;
use levelset::{Example, RowCounts};
use levelset_report::words;
pub use levelset_report::words::{counted, rounded};
use levelset_store::Location;

pub fn rows_read(rows: &RowCounts, files: usize) -> String {
    let reasons = [
        (rows.missing, "with a missing value"),
        (rows.zero_weight, "of zero weight"),
        (rows.invalid, "with an invalid value"),
    ];
    let skipped = reasons
        .iter()
        .filter(|(rows, _)| *rows > 0)
        .map(|(rows, why)| format!("; skipped {} {why}", HumanCount(*rows)));
    format!(
        "Read {} from {}{}",
        counted(rows.read as usize, "row", "rows"),
        counted(files, "file", "files"),
        skipped.collect::<String>()
    )
}

/// A line for each cell of an embedding among these groups, with some of its rows. None if there is none.
pub fn examples<'a>(groups: impl Iterator<Item = (&'a String, &'a [Example])>) -> Option<String> {
    let mut lines: Vec<String> = Vec::new();
    for (name, rows) in groups.filter(|(_, rows)| !rows.is_empty()) {
        let own = name.split(" and ").find(|condition| condition.starts_with("cell(")).unwrap_or(name);
        let line = format!("Typical rows of {}: {}.", cell(own), printable(&words::examples(rows)));
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// A URL as messages spell it.
pub fn place(url: &str) -> String {
    url.parse::<Location>().map(|location| location.to_string()).unwrap_or_default()
}

pub fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table
}

pub fn percent(share: f64) -> String {
    format!("{}%", rounded(100.0 * share, 3))
}

pub fn signed(gap: Option<f64>) -> String {
    gap.map_or("-".to_owned(), words::signed)
}

/// Users' text must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars().flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] }).collect()
}

/// Users' text, short enough for a table.
pub fn cell(text: &str) -> String {
    words::clipped(&printable(text), 80)
}
