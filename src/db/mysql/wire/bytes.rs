//! The protocol's numbers and strings.

use crate::domain::{Error, Result};

pub(super) fn malformed() -> Error {
    Error::fatal("the answer is not in MySQL's protocol").hint("check the URL's host and port")
}

/// What is left of a packet.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(malformed)
    }

    /// An unsigned number of so many bytes, the least first.
    pub fn number(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// A number whose first byte tells its width.
    pub fn count(&mut self) -> Result<u64> {
        match self.number(1)? {
            0xfc => self.number(2),
            0xfd => self.number(3),
            0xfe => self.number(8),
            0xfb | 0xff => Err(malformed()),
            small => Ok(small),
        }
    }

    /// Bytes that follow their count.
    pub fn counted(&mut self) -> Result<&'a [u8]> {
        let length = usize::try_from(self.count()?)?;
        self.take(length)
    }

    /// Bytes up to a zero, or to the end.
    pub fn terminated(&mut self) -> &'a [u8] {
        let (text, rest) = self.0.split_at(memchr::memchr(0, self.0).unwrap_or(self.0.len()));
        self.0 = rest.get(1..).unwrap_or_default();
        text
    }
}

#[inline]
pub(super) fn put_counted(bytes: &[u8], out: &mut Vec<u8>) {
    let length = (bytes.len() as u64).to_le_bytes();
    let (mark, width) = match bytes.len() {
        0..0xfb => (None, 1),
        0xfb..0x1_0000 => (Some(0xfc), 2),
        0x1_0000..0x100_0000 => (Some(0xfd), 3),
        _ => (Some(0xfe), 8),
    };
    out.extend(mark);
    out.extend_from_slice(&length[..width]);
    out.extend_from_slice(bytes);
}

pub(super) fn put_terminated(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(bytes);
    out.push(0);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counted_bytes_come_back_at_each_width_and_a_short_packet_is_refused() {
        for length in [0, 250, 251, 0xffff, 0x1_0000, 0xff_ffff, 0x100_0000] {
            let mut packet = Vec::new();
            put_counted(&vec![7; length], &mut packet);
            assert_eq!(Fields(&packet).counted().unwrap().len(), length);
            assert!(Fields(&packet[..packet.len() - 1]).counted().is_err());
        }
    }
}
