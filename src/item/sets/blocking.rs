//! What a blocking processor is to the engine.

use std::sync::Arc;

use super::{
    run_file::RunWriter,
    spill::{Layout, Spill},
};
use crate::{
    domain::Result,
    item::{Checkpoint, Encoder, Fields, ItemReader, StepContext, reader::Reader},
};

/// Which of a processor's passes it is. Some need two before they can give their items.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Round {
    First,
    Second,
}

pub(crate) struct Setup<'a> {
    pub step: &'a StepContext,
    /// Those of the pass's records as they were read.
    pub read_fields: &'a Fields,
    /// Whether a later expression asks for `source.preamble`.
    pub keeps_preamble: bool,
}

/// A collector is told of up to so many keys before it gets their entries.
pub(super) const EXPECTED_KEYS: usize = 64;

/// Holds entries in memory until they are written as one sorted run.
pub(crate) trait Collector: Send {
    /// May get ready for entries with these keys.
    fn expect(&self, _keys: &[&[u8]]) {}

    fn add(&mut self, key: &[u8], payload: &[u8]) -> Result<()>;

    /// About how much memory it holds; 0 only if it is empty.
    fn bytes(&self) -> usize;

    /// Writes the entries in the order of their keys, and of their coming. It is then empty.
    fn write_sorted(&mut self, run: &mut RunWriter) -> Result<()>;
}

/// How a pass's items become entries, and those runs.
pub(crate) struct Intake {
    /// Writes each item's entries as [`EntryWriter`](super::entry::EntryWriter) lays them out.
    pub encoder: Arc<dyn Encoder>,
    pub layout: Layout,
    pub collector: Box<dyn Fn() -> Box<dyn Collector>>,
    /// The most that one collector should hold, whatever `memory` allows.
    pub best_bytes: usize,
    /// Whether each entry's place in the input is appended to it.
    pub is_numbered: bool,
}

pub(crate) trait Blocking: Send + Sync {
    /// What is wrong with a combination of options.
    fn check(&self) -> Result<(), &'static str> {
        Ok(())
    }

    /// What it reads in a second round, to compare the items with.
    fn other_side(&self) -> Option<&Reader> {
        None
    }

    /// Whether it takes its own first merge in again, in a second round.
    fn sorts_twice(&self) -> bool {
        false
    }

    /// Whether an item that was skipped before it would make its result wrong.
    fn needs_every_item(&self) -> bool {
        false
    }

    /// `fields` are those of the round's items. In the second round, `first` is what the first one spilled.
    fn intake(&self, fields: &Fields, first: Option<&Spill>, setup: &Setup) -> Result<Intake>;

    /// Reads on from the checkpoint in what was spilled up to that round: one spill, or with another side, both.
    fn merge(
        &self,
        round: Round,
        spills: &[Spill],
        checkpoint: &Checkpoint,
        step: &StepContext,
    ) -> Result<Box<dyn ItemReader>>;
}
