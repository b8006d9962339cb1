//! A layout's staged file: entries, each after its length. The first describes the others, which are the items.
//! Half-done steps keep such files, so the layout is fixed.

use std::{fs::File, os::unix::fs::FileExt};

use crate::{
    domain::Result,
    item::writer::entries::{LENGTH_BYTES, damaged},
};

const READ_BYTES: u64 = 256 << 10;

/// Several may read one file, each at its own place.
pub(super) struct SpoolReader<'f> {
    file: &'f File,
    /// Where the bytes after the buffer's begin, and where the spool ends.
    unread: std::ops::Range<u64>,
    buffer: Vec<u8>,
    taken: usize,
}

impl<'f> SpoolReader<'f> {
    pub fn new(file: &'f File, length: u64) -> Self {
        Self { file, unread: 0..length, buffer: Vec::new(), taken: 0 }
    }

    /// The next entry, with its length in front. It is not taken yet.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.load_entry()?.map(|length| &self.buffer[self.taken..self.taken + length]))
    }

    #[inline]
    pub fn take(&mut self) -> Result<Option<&[u8]>> {
        let Some(length) = self.load_entry()? else { return Ok(None) };
        self.taken += length;
        Ok(Some(&self.buffer[self.taken - length..self.taken]))
    }

    #[inline]
    fn load_entry(&mut self) -> Result<Option<usize>> {
        loop {
            let held = &self.buffer[self.taken..];
            let needed = LENGTH_BYTES + held.first_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize);
            match held.len() {
                enough if enough >= needed => return Ok(Some(needed)),
                0 if self.unread.is_empty() => return Ok(None),
                some => self.read_more((needed - some) as u64)?,
            }
        }
    }

    #[cold]
    fn read_more(&mut self, missing: u64) -> Result<()> {
        let (left, held) = (self.unread.end - self.unread.start, self.buffer.len() - self.taken);
        if missing > left {
            return Err(damaged());
        }
        let count = missing.max(READ_BYTES).min(left);
        self.buffer.copy_within(std::mem::take(&mut self.taken).., 0);
        self.buffer.resize(held + count as usize, 0);
        self.file.read_exact_at(&mut self.buffer[held..], self.unread.start)?;
        self.unread.start += count;
        Ok(())
    }
}
