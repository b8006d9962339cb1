//! The blocking processors, which take every item before they give the first. Each has its items spilled as sorted
//! runs in one pass, and reads their merge in the next.

mod accumulator;
mod argument;
mod blocking;
mod changes;
mod compaction;
mod distinct;
mod entry;
mod group;
mod group_items;
mod group_table;
mod join;
mod merge;
pub(super) mod packing;
mod run_file;
mod running;
mod sort;
mod sort_buffer;
mod spill;
mod spiller;
mod total;

pub(crate) use blocking::{Blocking, Round, Setup};
pub(crate) use changes::Changes;
pub(crate) use compaction::compact;
pub(crate) use distinct::Distinct;
pub(crate) use group::Group;
pub(crate) use join::Join;
pub(crate) use running::RunningAggregates;
pub(crate) use sort::Sort;
pub(crate) use spill::{Layout, Spill};
pub(crate) use spiller::Spiller;
