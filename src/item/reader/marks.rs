//! Finds a few kinds of byte in a text, 64 bytes at a time, so that no branch depends on the distance between them.

use crate::item::byte_set::{BLOCK, ByteSet};

#[derive(Clone)]
pub(super) struct Marks<'a, const N: usize> {
    bytes: &'a [u8],
    wanted: ByteSet<N>,
    /// Where the current 64 bytes start, and one bit for each that is wanted and not yet given.
    base: usize,
    bits: u64,
}

impl<'a, const N: usize> Marks<'a, N> {
    pub fn new(bytes: &'a [u8], wanted: [u8; N]) -> Self {
        let wanted = ByteSet::new(wanted);
        Self { bytes, wanted, base: 0, bits: bits_at(bytes, 0, &wanted) }
    }

    /// The place of the next wanted byte, or else the length of the text.
    #[inline(always)]
    pub fn next(&mut self) -> usize {
        while self.bits == 0 {
            if self.base + 64 >= self.bytes.len() {
                return self.bytes.len();
            }
            self.base += 64;
            self.bits = bits_at(self.bytes, self.base, &self.wanted);
        }
        let place = self.base + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        place
    }

    /// The same, but only if the byte there is this one. Otherwise the place is still to be given.
    #[inline(always)]
    pub fn next_if(&mut self, byte: u8) -> Option<usize> {
        let place = self.next();
        if *self.bytes.get(place)? == byte {
            return Some(place);
        }
        self.bits |= 1 << (place - self.base);
        None
    }

    /// Passes over all before the place, which lies after the last one given.
    #[inline(always)]
    pub fn skip_to(&mut self, place: usize) {
        if place < self.base + 64 {
            self.bits &= u64::MAX << place.saturating_sub(self.base);
        } else {
            (self.base, self.bits) = (place, bits_at(self.bytes, place, &self.wanted));
        }
    }
}

#[inline(never)]
fn bits_at<const N: usize>(bytes: &[u8], start: usize, wanted: &ByteSet<N>) -> u64 {
    let bits_in = |sixty_four: &[u8; 64]| {
        let blocks = sixty_four.as_chunks().0.iter().enumerate();
        blocks.fold(0, |bits, (at, block)| bits | u64::from(wanted.find_in(block)) << (BLOCK * at))
    };
    let rest = bytes.get(start..).unwrap_or_default();
    rest.first_chunk().map(bits_in).unwrap_or_else(|| {
        let mut padded = [0; 64];
        padded[..rest.len()].copy_from_slice(rest);
        bits_in(&padded) & !(u64::MAX << rest.len())
    })
}
