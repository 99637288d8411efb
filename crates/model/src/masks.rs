//! Patches with many conditions, as bits: each code has a mask of the patches that it allows, and a row gets those that
//! all its codes allow. The idea is that of Lucchese et al., "QuickScorer", 2015.

use std::collections::BTreeSet;

use crate::{Code, Level, round::Resolved, simd::Wide};

/// A mask fills one cache line.
const WORDS: usize = 8;
type Mask = [u64; WORDS];

pub(crate) struct Masks(Vec<Batch>);

struct Batch {
    by_band: Vec<Mask>,
    /// For the columns that its patches name.
    by_code: Vec<(usize, Vec<Mask>)>,
    shifts: Box<[[Level; 64]; WORDS]>,
}

impl Masks {
    pub fn new(patches: &[Resolved], code_counts: &[usize], band_count: usize) -> Self {
        let batch = |patches: &[Resolved]| {
            let named: BTreeSet<usize> = patches.iter().flat_map(|patch| patch.codes.keys().copied()).collect();
            let of_column = |at: usize| (at, masks(code_counts[at], patches.iter().map(|patch| patch.codes.get(&at))));
            let mut shifts = Box::new([[0; 64]; WORDS]);
            shifts.as_flattened_mut().iter_mut().zip(patches).for_each(|(shift, patch)| *shift = patch.shift);
            Batch {
                by_band: masks(band_count, patches.iter().map(|patch| Some(&patch.bands))),
                by_code: named.into_iter().map(of_column).collect(),
                shifts,
            }
        };
        Self(patches.chunks(64 * WORDS).map(batch).collect())
    }

    pub fn add_shifts(&self, codes: &[Vec<Code>], bands: &[Code], shifts: &mut [Level]) {
        for batch in &self.0 {
            let columns: Vec<_> =
                batch.by_code.iter().map(|(column, masks)| (&codes[*column][..], &masks[..])).collect();
            shifts.iter_mut().zip(bands).enumerate().for_each_wide(
                #[inline(always)]
                |(row, (total, &band))| {
                    let allowed = columns.iter().fold(batch.by_band[usize::from(band)], |allowed, (codes, masks)| {
                        let mask = &masks[usize::from(codes[row])];
                        std::array::from_fn(|word| allowed[word] & mask[word])
                    });
                    for (mut bits, shifts) in allowed.into_iter().zip(batch.shifts.iter()) {
                        while bits != 0 {
                            *total = total.wrapping_add(shifts[bits.trailing_zeros() as usize]);
                            bits &= bits - 1;
                        }
                    }
                },
            );
        }
    }
}

/// `covered` has each patch's codes, or none where it covers all.
fn masks<'a>(code_count: usize, covered: impl Iterator<Item = Option<&'a Vec<Code>>>) -> Vec<Mask> {
    let (mut masks, mut everywhere) = (vec![[0; WORDS]; code_count], [0; WORDS]);
    for (patch, codes) in covered.enumerate() {
        let (word, bit) = (patch / 64, 1 << (patch % 64));
        match codes {
            Some(codes) => codes.iter().for_each(|&code| masks[usize::from(code)][word] |= bit),
            None => everywhere[word] |= bit,
        }
    }
    masks.into_iter().map(|mask| std::array::from_fn(|word| mask[word] | everywhere[word])).collect()
}
