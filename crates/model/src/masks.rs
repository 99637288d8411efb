//! Patches with many conditions, as bits: each code has a mask of the patches that it allows, and a row gets those that
//! all its codes allow. The idea is that of Lucchese et al., "QuickScorer", 2015.

use std::collections::BTreeSet;

use crate::{Code, Level, round::Resolved, simd::Wide};

/// A mask fills one cache line.
const WORDS: usize = 16;
const BITS: usize = u32::BITS as usize;
type Mask = [u32; WORDS];

pub(crate) struct Masks {
    batches: Vec<Batch>,
    /// Whether no row meets two patches of one word, as when each word has the leaves of one tree. A row's shifts are
    /// then found without a branch.
    are_words_exclusive: bool,
}

struct Batch {
    by_band: Vec<Mask>,
    /// For the columns that its patches name.
    by_code: Vec<(usize, Vec<Mask>)>,
    /// By word and bit. The one after the last bit is zero, for a word in which no bit is set.
    shifts: Box<[[Level; BITS + 1]; WORDS]>,
}

impl Masks {
    pub fn new(patches: &[Resolved], code_counts: &[usize], band_count: usize) -> Self {
        let batch = |words: &[&[Resolved]]| {
            let named: BTreeSet<usize> =
                words.iter().copied().flatten().flat_map(|patch| patch.codes.keys().copied()).collect();
            let of_column = |at: usize| (at, masks(code_counts[at], words, |patch| patch.codes.get(&at)));
            let mut shifts = Box::new([[0; BITS + 1]; WORDS]);
            for (shifts, patches) in shifts.iter_mut().zip(words) {
                shifts.iter_mut().zip(*patches).for_each(|(shift, patch)| *shift = patch.shift);
            }
            Batch {
                by_band: masks(band_count, words, |patch| Some(&patch.bands)),
                by_code: named.into_iter().map(of_column).collect(),
                shifts,
            }
        };
        // Words that are mostly empty would cost more than the branches do.
        let exclusive =
            Some(exclusive_runs(patches)).filter(|runs| runs.len() <= (4 * patches.len() / BITS).max(2 * WORDS));
        let are_words_exclusive = exclusive.is_some();
        let words = exclusive.unwrap_or_else(|| patches.chunks(BITS).collect());
        Self { batches: words.chunks(WORDS).map(batch).collect(), are_words_exclusive }
    }

    pub fn add_shifts(&self, codes: &[Vec<Code>], bands: &[Code], shifts: &mut [Level]) {
        for batch in &self.batches {
            match self.are_words_exclusive {
                true => batch.add_shifts::<true>(codes, bands, shifts),
                false => batch.add_shifts::<false>(codes, bands, shifts),
            }
        }
    }
}

impl Batch {
    fn add_shifts<const IS_EXCLUSIVE: bool>(&self, codes: &[Vec<Code>], bands: &[Code], shifts: &mut [Level]) {
        let columns: Vec<_> = self.by_code.iter().map(|(column, masks)| (&codes[*column][..], &masks[..])).collect();
        shifts.iter_mut().zip(bands).enumerate().for_each_wide(
            #[inline(always)]
            |(row, (total, &band))| {
                let mut allowed = self.by_band[usize::from(band)];
                for (codes, masks) in &columns {
                    let mask = &masks[usize::from(codes[row])];
                    allowed = std::array::from_fn(|word| allowed[word] & mask[word]);
                }
                let mut sum = *total;
                for (mut bits, shifts) in allowed.into_iter().zip(self.shifts.iter()) {
                    if IS_EXCLUSIVE {
                        sum = sum.wrapping_add(shifts[bits.trailing_zeros() as usize]);
                        continue;
                    }
                    while bits != 0 {
                        sum = sum.wrapping_add(shifts[bits.trailing_zeros() as usize]);
                        bits &= bits - 1;
                    }
                }
                *total = sum;
            },
        );
    }
}

/// The patches in runs that fit a word, and of which no row can meet two.
fn exclusive_runs(mut patches: &[Resolved]) -> Vec<&[Resolved]> {
    let are_apart = |a: &[Code], b: &[Code]| b.is_sorted() && a.iter().all(|code| b.binary_search(code).is_err());
    let excludes = |a: &Resolved, b: &Resolved| {
        are_apart(&a.bands, &b.bands)
            || a.codes.iter().any(|(column, own)| b.codes.get(column).is_some_and(|other| are_apart(own, other)))
    };
    let mut runs = Vec::new();
    while !patches.is_empty() {
        let most = patches.len().min(BITS);
        let overlaps = |&next: &usize| !patches[..next].iter().all(|earlier| excludes(earlier, &patches[next]));
        let (run, rest) = patches.split_at((1..most).find(overlaps).unwrap_or(most));
        runs.push(run);
        patches = rest;
    }
    runs
}

/// `covered` gives a patch's codes, or none where it covers all.
fn masks(code_count: usize, words: &[&[Resolved]], covered: impl Fn(&Resolved) -> Option<&Vec<Code>>) -> Vec<Mask> {
    let (mut masks, mut everywhere) = (vec![[0; WORDS]; code_count], [0; WORDS]);
    for (word, patches) in words.iter().enumerate() {
        for (bit, patch) in patches.iter().enumerate() {
            match covered(patch) {
                Some(codes) => codes.iter().for_each(|&code| masks[usize::from(code)][word] |= 1 << bit),
                None => everywhere[word] |= 1 << bit,
            }
        }
    }
    masks.into_iter().map(|mask| std::array::from_fn(|word| mask[word] | everywhere[word])).collect()
}
