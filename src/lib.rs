//! Restartable batch jobs from YAML files: the job model of Spring Batch and Jakarta Batch, with a terminal console.
//!
//! Most jobs need only the `batch-tui` binary. This library is for those that need code of their own: a program
//! registers its components by name and hands over to [`main`], and so has every command, the console and the
//! remote workers. Its jobs say `use: {name: ..., with: ...}`.
//!
//! ```no_run
//! use batch_tui::{ItemMut, ItemProcessor, Registry, Result, Verdict};
//!
//! #[derive(serde::Deserialize)]
//! struct Shout {
//!     field: String,
//! }
//!
//! impl ItemProcessor for Shout {
//!     fn process(&mut self, item: &mut ItemMut) -> Result<Verdict> {
//!         let loud = item.get(&self.field)?.to_string().to_uppercase();
//!         item.set(&self.field, loud).map(|()| Verdict::Keep)
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     batch_tui::main(Registry::new().processor("shout", |shout: Shout| shout))
//! }
//! ```
//!
//! To run jobs from a program without the command line, use an [`Operator`].
//! A panic in a component fails its step, not the process.

mod cli;
mod console;
mod db;
mod definition;
mod domain;
mod draft;
mod engine;
mod expr;
#[cfg(feature = "network")]
mod http;
mod item;
mod job_test;
mod process;
mod repository;
mod schedule;
mod store;
mod task;

/// The crate whose dates and times a [`Value`] holds.
pub use chrono;
pub use cli::main;
pub use definition::Registry;
pub use domain::{
    Context, Decision, Error, ErrorKind, JobExecution, Metrics, Result, Skip, Status, StepExecution, Type, Value,
};
pub use engine::{Operator, OperatorError, OperatorErrorKind, RestartOptions};
pub use item::{
    Checkpoint, Fields, Item, ItemMut, ItemProcessor, ItemReader, ItemWriter, NewItem, StepContext, Verdict,
};
/// The exact number that a [`Value`] holds.
pub use rust_decimal::Decimal;
pub use task::{Decider, Listener, Outcome, Partition, Partitioner, Tasklet};
