//! The chunk step. One thread cuts the input into frames, workers parse, process and encode them, the step's own thread
//! commits them in input order, and another syncs files and stores checkpoints.

mod commit;
mod committer;
mod course;
mod database;
mod feed;
mod guards;
mod held;
mod ledger;
mod opening;
mod pass;
mod saver;
mod send_journal;
mod sink;
mod skipping;
mod split;
mod staged;
mod start;
mod tally;
mod transaction;
mod workers;

pub(super) use guards::Needs;
pub(super) use staged::packed;
pub(super) use start::{claim, fixed_targets, release_claims, run};
pub(super) use tally::add_to_sum;
