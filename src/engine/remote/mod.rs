//! Partitions that run elsewhere. A launcher starts `batch-tui worker`, which runs the same engine
//! and sends what it would record to the coordinator, as JSON lines.

mod coordinator;
mod launcher;
mod protocol;
mod worker;

pub(super) use coordinator::delegate;
pub(crate) use worker::serve;
