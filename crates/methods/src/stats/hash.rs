//! Hashes in place of random numbers, so that a result does not depend on who computes it.

/// A well-mixed hash of two words: Steele, Lea and Flood's SplitMix64 constants.
#[inline(always)]
pub fn mix(state: u64, word: u64) -> u64 {
    let scramble = |bits: u64, shift: u32, odd: u64| (bits ^ (bits >> shift)).wrapping_mul(odd);
    let start = state.wrapping_add(word.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    scramble(scramble(scramble(start, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb), 31, 1)
}

/// A number strictly between 0 and 1.
#[inline(always)]
pub(crate) fn uniform(hash: u64) -> f64 {
    ((hash >> 11) as i64 as f64 + 0.5) / (1u64 << 53) as f64
}
