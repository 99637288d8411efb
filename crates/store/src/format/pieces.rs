//! A large delimited file, cut at line breaks into pieces that threads and workers take side by side.
//!
//! A line break may lie within quotes, which shows only from the file's start. But the piece before such a cut then
//! ends in an open quote. If any piece finds that, or anything else amiss, the file is surveyed whole instead, and so
//! errors and odd quoting are dealt with in one place.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Cursor,
    ops::Range,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    batches::{Batches, Wanted, batches},
    contents::{Contents, Piece},
    delimited::{self, Rows, Selected, Tally},
    dialect::{Dialect, sniff},
    plain_lines,
    text::TextFacts,
    text_stream::is_stored_as_read,
};
use crate::{
    error::Result,
    object::{connections::Connections, location::Entry},
};

/// A file has about this many pieces, if they are then within these sizes.
const WANTED_PIECES: u64 = 16;
const PIECE_BYTES: (u64, u64) = (1 << 20, 8 << 20);

/// A piece's last line may run this share of a piece past its end. The first piece is as short, since it has the header
/// and so is never plain.
const MARGIN_SHARE: u64 = 16;

/// How a file is cut up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pieces {
    dialect: Dialect,
    file_bytes: u64,
    piece_bytes: u64,
}

/// What some of a file's pieces hold. Tallies merge in any order.
#[derive(Serialize, Deserialize)]
pub struct PieceTally {
    /// By number, each with its rows.
    pieces: BTreeMap<usize, (Piece, u64)>,
    /// For each column, with the piece that its example is from.
    facts: Vec<(TextFacts, usize)>,
    differing: BTreeSet<usize>,
}

impl Pieces {
    /// None for a file that is small, or cannot be read from the middle.
    pub(crate) fn of(entry: &Entry) -> Result<Option<Self>> {
        let piece_bytes = (entry.size / WANTED_PIECES).clamp(PIECE_BYTES.0, PIECE_BYTES.1);
        if entry.size <= piece_bytes || !is_stored_as_read(entry)? {
            return Ok(None);
        }
        Ok(Some(Self { dialect: sniff(entry)?, file_bytes: entry.size, piece_bytes }))
    }

    /// The size of each piece, before it is moved to whole lines.
    pub fn sizes(&self) -> impl Iterator<Item = u64> {
        (0..).map(|piece| self.cut(piece + 1) - self.cut(piece)).take_while(|&size| size > 0)
    }

    /// A piece has the lines that start from its cut up to the next.
    fn cut(&self, piece: usize) -> u64 {
        let start = |earlier: usize| self.piece_bytes / MARGIN_SHARE + earlier as u64 * self.piece_bytes;
        piece.checked_sub(1).map_or(0, start).min(self.file_bytes)
    }

    /// Reads one piece. None means that the file must be surveyed whole.
    pub fn tally(&self, entry: &Entry, piece: usize) -> Result<Option<PieceTally>> {
        let (from, to) = (self.cut(piece), self.cut(piece + 1));
        let read = from.saturating_sub(1)..(to + self.piece_bytes / MARGIN_SHARE).min(self.file_bytes);
        let text = entry.read_range(read.clone())?;
        let line_start = |cut: u64| {
            let Some(before) = cut.checked_sub(1) else { return Some(0) };
            let further = text.get((before - read.start) as usize..)?.iter().position(|&byte| byte == b'\n');
            further.map(|further| cut + further as u64).or((read.end == self.file_bytes).then_some(read.end))
        };
        let Some((start, end)) = line_start(from).zip(line_start(to)) else { return Ok(None) };
        let lines = text.slice((start - read.start) as usize..(end - read.start) as usize);
        Ok(self.tally_lines(lines, start..end, piece))
    }

    fn tally_lines(&self, lines: Bytes, bytes: Range<u64>, number: usize) -> Option<PieceTally> {
        let plain = (bytes.start > 0).then(|| plain_lines::tally(&lines, &self.dialect)).flatten();
        let piece = Piece { bytes, is_plain: plain.is_some() };
        let Tally { rows, facts, differing, .. } = plain.or_else(|| {
            // The CSV reader would drop a byte order mark, which in the middle of a file is text.
            let is_marked = piece.bytes.start > 0 && lines.starts_with("\u{feff}".as_bytes());
            let mut rows = rows_of(lines, &piece, &self.dialect);
            delimited::tally(&mut rows)
                .ok()
                .filter(|found| found.stray_quotes == 0 && rows.were_regular() && !is_marked)
        })?;
        let facts = facts.into_iter().map(|facts| (facts, number)).collect();
        Some(PieceTally { pieces: [(number, (piece, rows))].into(), facts, differing })
    }

    /// `tally` must be of all the pieces.
    pub(crate) fn conclude(self, PieceTally { pieces, facts, differing }: PieceTally) -> (Dialect, Contents) {
        let (pieces, group_rows) = pieces.into_values().unzip();
        let facts = facts.into_iter().map(|(facts, _)| facts).collect();
        let tally = Tally { facts, differing, ..Tally::default() };
        let (dialect, contents) = delimited::conclude(self.dialect, tally, BTreeMap::new());
        (dialect, Contents { pieces, group_rows, ..contents })
    }
}

impl PieceTally {
    /// Adds other pieces of the same file.
    pub fn merge(&mut self, other: Self) {
        self.pieces.extend(other.pieces);
        self.differing.extend(other.differing);
        for ((facts, piece), (other, other_piece)) in self.facts.iter_mut().zip(other.facts) {
            let (rank, other_rank) = (facts.example_rank(), other.example_rank());
            let has_better_example = other_rank > rank || (other_rank == rank && other_piece < *piece);
            *piece = if has_better_example { other_piece } else { *piece };
            facts.merge(other, has_better_example);
        }
    }
}

fn rows_of(lines: Bytes, piece: &Piece, dialect: &Dialect) -> Rows {
    Rows::of(Cursor::new(lines), dialect, if piece.bytes.start == 0 { dialect.skipped } else { 0 })
}

/// The rows of these pieces, in order.
pub fn read(entry: &Entry, dialect: &Dialect, pieces: &[Piece], wanted: &[Wanted]) -> Batches {
    let (entry, dialect, selected) = (entry.clone(), dialect.clone(), Selected::new(dialect, wanted));
    let (connections, mut pieces) = (Connections::current(), Vec::from(pieces).into_iter());
    let mut current: Batches = Box::new(std::iter::empty());
    batches(move || {
        loop {
            if let Some(batch) = current.next() {
                return batch.map(Some);
            }
            let Some(piece) = pieces.next() else { return Ok(None) };
            let _entered = connections.enter();
            let lines = entry.read_range(piece.bytes.clone())?;
            current = match piece.is_plain {
                true => plain_lines::read(lines, &dialect, selected.clone()),
                false => delimited::read_rows(rows_of(lines, &piece, &dialect), selected.clone()),
            };
        }
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;
    use proptest::{prelude::*, sample::select};

    use super::*;
    use crate::object::location::Location;

    #[rustfmt::skip]
    const USUAL: &[&str] = &[
        "", "0", "7", "-12", "007", "-0", "+5", "-", "123456789012345678", "9223372036854775808", "0.5", "-3.25", "1.500",
        "-12.345", "0.125", "1234.567", "5.", ".5", "1e-3", "1.2.3", "0.12345678901234567890123456789012x", "12%", "$5",
        "111111111111111111111111111111111x", "a", "c5", "t", "tv", "True", "false", "NA", "n/a", "None", "nan", "inf",
        "Infinity", "ios", "na ", " 4", "é", "2024-01-31", "2024-01-31 10:00:00", "2024-01-", "a\\", "\"q\"", "\"\"",
        "\"1.250\"", "x", "y", "z", " ",
    ];
    const ODD: &[&str] =
        &["\"a,b\"", "\"1,5\"", "\"a\nb,c,d\n\"", "\"a\"\"b\"", "a\"b", "\"", "\r", "\n", "\u{feff}", ","];

    fn cells(batches: Batches) -> Vec<Vec<Option<String>>> {
        let mut rows = Vec::new();
        for batch in batches.map(Result::unwrap) {
            let cell =
                |row| batch.columns().iter().map(move |column| column.as_string::<i32>().iter().nth(row).unwrap());
            rows.extend((0..batch.num_rows()).map(|row| cell(row).map(|text| text.map(str::to_owned)).collect()));
        }
        rows
    }

    /// How many pieces were plain, or None if the file must be surveyed whole. Otherwise both ways must agree.
    fn compare(lines: &[[&str; 3]], line_end: &str) -> Option<usize> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines: String = lines.iter().map(|fields| fields.join(",") + line_end).collect();
        std::fs::write(&file, format!("x,y,z{line_end}{}{lines}", format!("1,2,3{line_end}").repeat(100))).unwrap();
        let entry = Location::Local(file.path().into()).stat().unwrap().unwrap();
        let cut = Pieces { dialect: sniff(&entry).unwrap(), file_bytes: entry.size, piece_bytes: 2048 };
        let tallies = (0..cut.sizes().count()).rev().map(|piece| cut.tally(&entry, piece).unwrap());
        let tally = tallies.collect::<Option<Vec<_>>>()?.into_iter().reduce(|mut all, other| {
            all.merge(other);
            all
        });
        let ((dialect, found), (whole_dialect, whole)) = (cut.conclude(tally?), delimited::survey(&entry).unwrap());
        assert_eq!((&found.text_facts, &found.schema.0), (&whole.text_facts, &whole.schema.0));
        let wanted = ["z", "x", "y"].map(|name| Wanted { name: name.into(), keep_dictionary: false });
        let rows = cells(read(&entry, &dialect, &found.pieces, &wanted));
        assert_eq!(rows, cells(delimited::read(&entry, &whole_dialect, &wanted).unwrap()));
        assert_eq!(rows.len() as u64, found.group_rows.iter().sum::<u64>());
        Some(found.pieces.iter().filter(|piece| piece.is_plain).count())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn pieces_give_what_the_whole_file_does(
            mut lines in prop::collection::vec([select(USUAL), select(USUAL), select(USUAL)], 400),
            oddities in prop::collection::vec((0..400usize, 0..3usize, select(ODD)), 0..3),
            line_end in select(&["\n", "\r\n"][..]),
        ) {
            oddities.into_iter().for_each(|(line, column, field)| lines[line][column] = field);
            compare(&lines, line_end);
        }
    }

    #[test]
    fn usual_values_are_read_the_quick_way() {
        let lines: Vec<_> =
            USUAL.iter().flat_map(|&first| USUAL[..10].iter().map(move |&last| [first, "1", last])).collect();
        for line_end in ["\n", "\r\n"] {
            assert!(compare(&lines, line_end).unwrap() >= 4);
        }
    }

    #[test]
    fn blank_lines_and_repeated_headers_are_no_rows() {
        let lines = [&[["4", "5", "6"]; 400][..], &[["x", "\"y\"", "z"]], &[["4", "5", "6"]; 400], &[["", " ", ""]]];
        assert_eq!(compare(&lines.concat(), "\n"), Some(1));
    }

    #[test]
    fn a_cut_within_quotes_leaves_the_file_whole() {
        let field = format!("\"{}\"", "4,5,6\n".repeat(1000));
        assert_eq!(compare(&[["1", &field, "3"]], "\n"), None);
    }
}
