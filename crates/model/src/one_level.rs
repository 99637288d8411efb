//! A round of one patch at one level, as `cell` makes them by the thousand. It looks only at that level's rows.

use crate::{Code, Level, Track, round::Resolved, selection::positions, simd::Wide};

pub(crate) struct OneLevel {
    from: Level,
    to: Level,
    /// For each column that the patch names, whether it covers each code.
    covers: Vec<(usize, Vec<bool>)>,
}

impl OneLevel {
    pub fn new(patch: &Resolved, from: Level, code_counts: &[usize], (lowest, highest): (Level, Level)) -> Self {
        let of_column = |(&column, codes): (&usize, &Vec<Code>)| {
            let mut covers = vec![false; code_counts[column]];
            codes.iter().for_each(|&code| covers[usize::from(code)] = true);
            (column, covers)
        };
        let to = from.saturating_add(patch.shift).clamp(lowest, highest);
        Self { from, to, covers: patch.codes.iter().map(of_column).collect() }
    }

    pub fn advance(&self, codes: &[Vec<Code>], track: &mut Track) {
        let (from, rows) = (self.from, track.input_levels.iter().zip(&track.shifts));
        for row in positions(rows.map(move |(level, shift)| u8::from(level + shift == from)).collect_wide()) {
            let row = row as usize;
            if self.covers.iter().all(|(column, covers)| covers[usize::from(codes[*column][row])]) {
                track.shifts[row] = self.to - track.input_levels[row];
            }
        }
    }
}
