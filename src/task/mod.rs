//! What a step can do besides a chunk, and the other things that a job calls: deciders, partitioners and listeners.

mod decider;
mod files;
mod inbox;
mod listener;
mod plan;
mod run;
mod simple;
mod sql;

pub use decider::Decider;
pub(crate) use decider::Decision;
pub(crate) use files::{Move, WaitFor};
pub(crate) use inbox::{Folders, InboxOptions};
pub use listener::Listener;
pub(crate) use listener::{Listeners, Moment};
pub(crate) use plan::{MAX_PARTITIONS, Plan};
pub use plan::{Partition, Partitioner};
pub(crate) use run::Run;
pub(crate) use simple::{Assert, Set, Sleep};
pub(crate) use sql::{Fence, Script};

use crate::{domain::Result, item::StepContext};

/// What a tasklet says when it returns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The work is done.
    Done,
    /// The work is done, and this is the step's exit status.
    ExitStatus(String),
    /// Store the step context, count a commit, and call again unless the step is asked to stop.
    Again,
}

/// A step's whole work, in one call or several.
///
/// ```
/// use batch_tui::{Outcome, Result, StepContext, Tasklet};
///
/// struct Drain;
///
/// impl Tasklet for Drain {
///     fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
///         let page = step.get("page").as_int().unwrap_or(0) + 1; // survives a restart
///         step.set("page", page);
///         Ok(if page < 10 { Outcome::Again } else { Outcome::Done })
///     }
/// }
/// ```
pub trait Tasklet: Send {
    /// A transient error is retried under `retry`; any other fails the step.
    /// One that leaves off because [`StepContext::is_stopping`] returns [`Outcome::Again`].
    fn execute(&mut self, step: &StepContext) -> Result<Outcome>;
}
