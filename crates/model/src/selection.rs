//! From a byte per row to a list of rows.

use crate::simd::Wide;

/// The positions of the ones among zeros, found eight at a time.
pub fn positions(mut flags: Vec<u8>) -> Vec<u32> {
    flags.resize(flags.len().next_multiple_of(64), 0);
    let mut positions = Vec::with_capacity(flags.iter().fold_wide(0, |ones, &flag| ones + u32::from(flag)) as usize);
    for (block, bytes) in flags.as_chunks::<64>().0.iter().enumerate() {
        let mut bits = bits_of(bytes);
        positions.extend((0..bits.count_ones()).map(|_| {
            let position = block as u32 * 64 + bits.trailing_zeros();
            bits &= bits - 1;
            position
        }));
    }
    positions
}

/// A bit for each of up to 64 zeros and ones, whose number is a multiple of eight.
#[inline(always)]
pub fn bits_of<const N: usize>(flags: &[u8; N]) -> u64 {
    let mut bits = 0;
    for (at, bytes) in flags.as_chunks::<8>().0.iter().enumerate() {
        // The product gathers the low bit of each byte into the top one.
        bits |= (u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * at);
    }
    bits
}

/// The values at these positions.
pub fn gather<T: Copy>(values: &[T], positions: &[u32]) -> Vec<T> {
    positions.iter().map(|&position| values[position as usize]).collect()
}
