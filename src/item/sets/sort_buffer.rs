//! Holds entries as they come, and sorts them by their keys.

use std::cmp::Ordering;

use super::{blocking::Collector, run_file::RunWriter};
use crate::{
    domain::Result,
    item::{
        cell::Span,
        key::{PREFIX_BYTES, prefix},
    },
};

/// Where an entry's key and payload lie, one after the other, with enough of the key to order most entries.
#[derive(Clone, Copy)]
pub(super) struct Indexed {
    prefix: u128,
    start: u32,
    key_end: u32,
    end: u32,
    /// How many came before it.
    pub number: u32,
}

impl Indexed {
    #[inline(always)]
    pub fn append(key: &[u8], payload: &[u8], number: usize, bytes: &mut Vec<u8>) -> Self {
        let Span { start, end } = Span::of(bytes.len()..bytes.len() + key.len() + payload.len());
        bytes.extend_from_slice(key);
        bytes.extend_from_slice(payload);
        Self { prefix: prefix(key), start, key_end: start + key.len() as u32, end, number: number as u32 }
    }

    #[inline(always)]
    pub fn key<'b>(&self, bytes: &'b [u8]) -> &'b [u8] {
        &bytes[self.start as usize..self.key_end as usize]
    }

    #[inline(always)]
    pub fn payload<'b>(&self, bytes: &'b [u8]) -> &'b [u8] {
        &bytes[self.key_end as usize..self.end as usize]
    }

    #[inline(always)]
    fn key_length(&self) -> usize {
        (self.key_end - self.start) as usize
    }

    #[inline(always)]
    pub fn has_key(&self, key: &[u8], bytes: &[u8]) -> bool {
        let has_start = self.prefix == prefix(key) && self.key_length() == key.len();
        has_start && (key.len() <= PREFIX_BYTES || self.key(bytes) == key)
    }
}

/// By key, and then in the order of their coming.
pub(super) fn sort(index: &mut [Indexed], bytes: &[u8]) {
    index.sort_unstable_by_key(|entry| entry.prefix);
    for alike in index.chunk_by_mut(|a, b| a.prefix == b.prefix).filter(|alike| alike.len() > 1) {
        let are_equal = alike.iter().all(|entry| entry.key_length() <= PREFIX_BYTES);
        let by_key =
            |a: &Indexed, b: &Indexed| if are_equal { Ordering::Equal } else { a.key(bytes).cmp(b.key(bytes)) };
        alike.sort_unstable_by(|a, b| by_key(a, b).then(a.number.cmp(&b.number)));
    }
}

#[derive(Default)]
pub(super) struct SortBuffer {
    bytes: Vec<u8>,
    index: Vec<Indexed>,
}

impl Collector for SortBuffer {
    #[inline]
    fn add(&mut self, key: &[u8], payload: &[u8]) -> Result<()> {
        self.index.push(Indexed::append(key, payload, self.index.len(), &mut self.bytes));
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.bytes.len() + self.index.len() * size_of::<Indexed>()
    }

    fn write_sorted(&mut self, run: &mut RunWriter) -> Result<()> {
        sort(&mut self.index, &self.bytes);
        self.index.iter().try_for_each(|entry| run.push(entry.key(&self.bytes), entry.payload(&self.bytes)))?;
        self.index.clear();
        self.bytes.clear();
        Ok(())
    }
}
