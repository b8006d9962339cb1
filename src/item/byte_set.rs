//! Looks for a few kinds of byte in sixteen at once.

use wide::u8x16;

pub(super) const BLOCK: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct ByteSet<const N: usize>([u8x16; N]);

impl<const N: usize> ByteSet<N> {
    pub fn new(bytes: [u8; N]) -> Self {
        Self(bytes.map(u8x16::splat))
    }

    /// One bit for each of the block's bytes that is in the set, the first lowest.
    #[inline(always)]
    pub fn find_in(&self, block: &[u8; BLOCK]) -> u32 {
        let block = u8x16::from_array(*block);
        self.0.iter().fold(u8x16::splat(0), |found, byte| found | block.simd_eq(*byte)).to_bitmask()
    }
}
