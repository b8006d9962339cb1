//! Runs jobs. It never prints: whatever there is to see, it records in the repository.

mod attempt;
mod chunk;
mod control;
mod execution;
mod facts;
mod finish;
mod flow;
pub(crate) mod guards;
mod inbox;
mod job_step;
mod journal;
mod late_call;
mod launch;
mod log;
mod operator;
mod operator_error;
mod partition;
mod partition_names;
mod place;
mod preview;
mod profile;
mod publication;
mod relaunch;
mod remote;
mod retry;
mod run;
mod sample;
mod sealed_by_name;
mod slots;
mod step;
mod tasklet;
#[cfg(test)]
mod tests;
mod threads;
mod waits;
mod workbook;

pub(crate) use execution::Launched;
pub(crate) use facts::Given;
pub use launch::RestartOptions;
pub use operator::Operator;
pub(crate) use operator_error::WayOn;
pub use operator_error::{OperatorError, OperatorErrorKind};
pub(crate) use preview::{PreviewRequest, lone_context, preview};
pub(crate) use remote::serve;
pub(crate) use sample::Preview;
pub(crate) use slots::{Match, SlotClaim, SlotLaunch, find_match, is_beyond_restart};
