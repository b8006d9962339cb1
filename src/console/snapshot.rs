//! What the screen asks of the watcher, and what it gets back.

use std::{collections::HashMap, sync::Arc};

use chrono::{DateTime, Utc};

use super::{
    backfill::{BackfillDraft, Foresight},
    catalog::JobRow,
    tree::Tree,
};
use crate::{
    domain::{JobExecution, Skip, StepExecution, Warning},
    repository::Definition,
    schedule::Overview,
};

/// Which execution to show. The screen replaces any other pick with the id that it resolves to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Pick {
    #[default]
    Newest,
    Oldest,
    Id(i64),
    /// Of any job; past the oldest failure it starts again at the newest.
    FailureBefore(i64),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Selection {
    /// None for the job that ran last.
    pub job: Option<String>,
    pub pick: Pick,
    /// Narrows the job's executions.
    pub filter: String,
}

/// What is fetched only while it is on the screen. A step's name also selects its partitions; None is the whole job.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Extra {
    #[default]
    Nothing,
    /// The first warnings and skips, and the end of the log.
    Glance {
        step: Option<String>,
    },
    Skips {
        step: Option<String>,
    },
    Log {
        step: Option<String>,
    },
    Grid,
    /// Why the selected slot's execution failed.
    SlotCause(i64),
    Foresight(BackfillDraft),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Query {
    pub selection: Selection,
    pub extra: Extra,
}

/// One consistent state of the repository and the job files.
#[derive(Clone, Default)]
pub(super) struct Snapshot {
    pub query: Query,
    pub jobs: Arc<Vec<JobRow>>,
    pub running: usize,
    /// The job that the selection resolved to.
    pub job: Option<String>,
    pub page: Arc<Page>,
    /// Without its steps, which are in the tree.
    pub execution: Option<JobExecution>,
    /// As it was for the execution; for a job that never ran, as it is.
    pub definition: Arc<Definition>,
    pub file_has_changed: bool,
    /// What `r` would do, or why it can't.
    pub restart: Option<Result<String, String>>,
    pub tree: Arc<Tree>,
    pub skips: Vec<Skip>,
    pub warnings: Vec<Warning>,
    pub log: Arc<Log>,
    /// The steps of the executions near the selected one, by execution.
    pub grid: HashMap<i64, Vec<StepExecution>>,
    pub overview: Arc<Overview>,
    pub slot_cause: Option<String>,
    /// What the backfill that is being typed would do, or why it can't be done.
    pub foresight: Option<Result<Foresight, String>>,
}

impl Snapshot {
    pub fn job_row(&self, name: Option<&str>) -> Option<&JobRow> {
        self.jobs.iter().find(|job| Some(job.name.as_str()) == name)
    }
}

/// A job's executions around the selected one, newest first: a history can be too long to hold.
#[derive(Default)]
pub(super) struct Page {
    pub rows: Vec<JobExecution>,
    pub has_newer: bool,
    pub has_older: bool,
}

impl Page {
    pub fn position(&self, id: i64) -> Option<usize> {
        self.rows.iter().position(|row| row.id == id)
    }
}

#[derive(Clone, Default)]
pub(super) struct Log {
    pub lines: Vec<Arc<LogLine>>,
    /// How many earlier lines were let go to save memory.
    pub dropped: usize,
}

pub(super) struct LogLine {
    pub time: DateTime<Utc>,
    pub step: Option<Arc<str>>,
    pub text: String,
}
