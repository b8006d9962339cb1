//! Finds a few kinds of byte in a text, 64 bytes at a time, so that no branch depends on the distance between them.

pub(super) struct Marks<'a, const N: usize> {
    bytes: &'a [u8],
    wanted: [u8; N],
    /// Where the current 64 bytes start, and one bit for each that is wanted and not yet given.
    base: usize,
    bits: u64,
}

impl<'a, const N: usize> Marks<'a, N> {
    pub fn new(bytes: &'a [u8], wanted: [u8; N]) -> Self {
        Self { bytes, wanted, base: 0, bits: bits_at(bytes, 0, wanted) }
    }

    /// The place of the next wanted byte, or else the length of the text.
    #[inline(always)]
    pub fn next(&mut self) -> usize {
        while self.bits == 0 {
            if self.base + 64 >= self.bytes.len() {
                return self.bytes.len();
            }
            self.base += 64;
            self.bits = bits_at(self.bytes, self.base, self.wanted);
        }
        let place = self.base + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        place
    }

    /// Passes over all before the place, which lies after the last one given.
    #[inline(always)]
    pub fn skip_to(&mut self, place: usize) {
        if place < self.base + 64 {
            self.bits &= u64::MAX << place.saturating_sub(self.base);
        } else {
            (self.base, self.bits) = (place, bits_at(self.bytes, place, self.wanted));
        }
    }
}

#[inline]
fn bits_at<const N: usize>(bytes: &[u8], start: usize, wanted: [u8; N]) -> u64 {
    let rest = bytes.get(start..).unwrap_or_default();
    let Some(block) = rest.first_chunk::<64>() else {
        return rest.iter().rev().fold(0, |bits, byte| bits << 1 | u64::from(wanted.contains(byte)));
    };
    // The compiler turns the comparisons into vector instructions, and each product gathers eight flags into a byte.
    let mut flags = [0u8; 64];
    for (flag, byte) in flags.iter_mut().zip(block) {
        *flag = u8::from(wanted.iter().fold(false, |found, wanted| found | (wanted == byte)));
    }
    let gathered = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().enumerate().fold(0, |bits, (at, eight)| bits | gathered(eight) << (8 * at))
}
