//! Runs jobs by their schedules. Any number of processes may do so at once, and they meet only in the repository.
//!
//! A `Roster` has the schedules of a folder. A `look` reads their history, has `decide` say what is missed, late and
//! ready, and records that. The `Dispatcher` looks again and again, and hands each launch to a process of its own as a
//! `Task`. Deciding reserves nothing: the launch itself takes the slot, or finds that another has.

mod backfill;
mod clock;
mod decide;
mod dispatch;
mod dry_run;
mod files;
mod history;
mod look;
mod overview;
mod pause;
mod report;
mod roster;
#[cfg(test)]
mod simulation;
mod survey;
mod task;
mod tasks;
mod waits;

pub(crate) use backfill::Backfill;
pub(crate) use dispatch::{Dispatcher, Mode};
pub(crate) use dry_run::dry_run;
pub(crate) use files::{JobFiles, ListedFile, Listing};
pub(crate) use overview::{Overview, Standing};
pub(crate) use pause::set_paused;
pub(crate) use report::{Action, Entry, News};
pub(crate) use roster::{Folder, Refused, Roster};
pub(crate) use task::Task;

/// The most slots of one job that a look or a backfill takes on. More come only from a mistyped year.
const MAX_SLOTS: usize = 1_000_000;
