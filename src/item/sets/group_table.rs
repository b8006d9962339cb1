//! Folds the entries of each key into one while they are in memory, so that a run has one entry for each group.

use std::{hint::black_box, sync::Arc};

use xxhash_rust::xxh3::xxh3_64;

use super::{
    accumulator::{Accumulator, Aggregate},
    blocking::{Collector, EXPECTED_KEYS},
    packing::{Unpacker, or_unreadable},
    run_file::RunWriter,
    sort_buffer::{self, Indexed},
};
use crate::domain::Result;

const FIRST_SLOTS: usize = 1 << 10;

/// An item's payload is an argument for each aggregate, and then what the group keeps of its first item. A run's
/// payload has accumulators in place of the arguments. An empty payload only notes that its key occurred.
pub(super) struct GroupTable {
    aggregates: Arc<[Aggregate]>,
    /// Open addressing, at most half full. A slot holds the high half of a key's hash, and its group's number from 1.
    slots: Vec<u64>,
    groups: Vec<Indexed>,
    /// Each group's key, and its first item.
    bytes: Vec<u8>,
    /// Group after group.
    accumulators: Vec<Accumulator>,
    text_bytes: usize,
}

impl GroupTable {
    pub fn new(aggregates: Arc<[Aggregate]>) -> Self {
        let (groups, bytes, accumulators) = Default::default();
        Self { aggregates, slots: vec![0; FIRST_SLOTS], groups, bytes, accumulators, text_bytes: 0 }
    }

    /// The group of a key, or else the free slot for it.
    #[inline(always)]
    fn find(&self, key: &[u8], hash: u32) -> Result<usize, usize> {
        let mut at = hash as usize & (self.slots.len() - 1);
        loop {
            let (their_hash, number) = ((self.slots[at] >> 32) as u32, self.slots[at] as u32 as usize);
            match number.checked_sub(1) {
                None => return Err(at),
                Some(group) if their_hash == hash && self.groups[group].has_key(key, &self.bytes) => return Ok(group),
                Some(_) => at = (at + 1) & (self.slots.len() - 1),
            }
        }
    }

    fn insert(&mut self, key: &[u8], payload: &[u8], hash: u32, slot: usize) -> Result<usize> {
        let (group, mut first_item) = (self.groups.len(), Unpacker(payload));
        if !payload.is_empty() {
            self.aggregates.iter().try_for_each(|_| or_unreadable(first_item.value("")).map(drop))?;
        }
        self.groups.push(Indexed::append(key, first_item.0, group, &mut self.bytes));
        self.accumulators.extend(self.aggregates.iter().map(Aggregate::start));
        self.slots[slot] = u64::from(hash) << 32 | (group as u64 + 1);
        if 2 * self.groups.len() > self.slots.len() {
            self.grow();
        }
        Ok(group)
    }

    fn grow(&mut self) {
        let mut slots = vec![0; 2 * self.slots.len()];
        for slot in self.slots.iter().filter(|slot| **slot != 0) {
            let mut at = (slot >> 32) as usize & (slots.len() - 1);
            while slots[at] != 0 {
                at = (at + 1) & (slots.len() - 1);
            }
            slots[at] = *slot;
        }
        self.slots = slots;
    }
}

#[inline(always)]
fn hash(key: &[u8]) -> u32 {
    (xxh3_64(key) >> 32) as u32
}

impl Collector for GroupTable {
    /// Each lookup misses the processor's cache three times in a row. In short loops over many keys the misses overlap.
    fn expect(&self, keys: &[&[u8]]) {
        let mut found = [0; EXPECTED_KEYS];
        for (found, key) in found.iter_mut().zip(keys) {
            *found = hash(key) as usize & (self.slots.len() - 1);
        }
        found.iter_mut().for_each(|found| *found = self.slots[*found] as u32 as usize);
        let width = self.aggregates.len();
        for group in found.iter().filter_map(|number| number.checked_sub(1)) {
            black_box(self.groups[group]);
            self.accumulators[group * width..][..width].iter().for_each(Accumulator::touch);
        }
    }

    #[inline]
    fn add(&mut self, key: &[u8], payload: &[u8]) -> Result<()> {
        let hash = hash(key);
        let group = self.find(key, hash).or_else(|slot| self.insert(key, payload, hash, slot))?;
        if payload.is_empty() {
            return Ok(());
        }
        let mut arguments = Unpacker(payload);
        for (aggregate, accumulator) in
            self.aggregates.iter().zip(&mut self.accumulators[group * self.aggregates.len()..])
        {
            if Aggregate::add_quickly(accumulator, &mut arguments)? {
                continue;
            }
            self.text_bytes -= accumulator.text_bytes();
            aggregate.add(accumulator, or_unreadable(arguments.value(""))?)?;
            self.text_bytes += accumulator.text_bytes();
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        // A group has up to four slots.
        let each = size_of::<Indexed>() + 4 * size_of::<u64>() + self.aggregates.len() * size_of::<Accumulator>();
        self.groups.len() * each + self.bytes.len() + self.text_bytes
    }

    fn write_sorted(&mut self, run: &mut RunWriter) -> Result<()> {
        sort_buffer::sort(&mut self.groups, &self.bytes);
        let mut payload = Vec::new();
        for group in &self.groups {
            let first_item = group.payload(&self.bytes);
            payload.clear();
            if !first_item.is_empty() {
                let accumulators = &self.accumulators[group.number as usize * self.aggregates.len()..];
                accumulators[..self.aggregates.len()].iter().for_each(|accumulator| accumulator.pack(&mut payload));
                payload.extend_from_slice(first_item);
            }
            run.push(group.key(&self.bytes), &payload)?;
        }
        self.slots.fill(0);
        self.groups.clear();
        self.bytes.clear();
        self.accumulators.clear();
        self.text_bytes = 0;
        Ok(())
    }
}
