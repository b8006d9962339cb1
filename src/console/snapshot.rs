//! What the screen asks of the watcher, and what it gets back.

use std::{collections::HashMap, sync::Arc};

use chrono::{DateTime, Utc};

use super::{
    advice::Advice,
    backfill::{BackfillDraft, Foresight},
    catalog::JobRow,
    tree::Tree,
    usual::Usual,
};
use crate::{
    definition::Brief,
    domain::{JobExecution, Skip, StepExecution, Warning},
    repository::{Definition, Unfinished},
    schedule::Overview,
};

/// Which execution to show. The screen replaces any other pick with the id that it resolves to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Pick {
    #[default]
    Newest,
    Oldest,
    Id(i64),
    /// The next of any job that awaits a restart. Past the oldest it starts again at the newest.
    UnfinishedBefore(i64),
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
        with_causes: bool,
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
    /// Of the definition's elements, by id.
    pub briefs: Arc<HashMap<String, Brief>>,
    /// By the keys of the tree's rows.
    pub usual: Arc<HashMap<String, Usual>>,
    pub advice: Option<Advice>,
    /// The sources of the lines that failed its steps, as far as an editor can open them.
    pub text_sources: Vec<String>,
    pub tree: Arc<Tree>,
    pub skips: Vec<Skip>,
    /// One for each skip, while they are grouped.
    pub skip_causes: Vec<String>,
    pub warnings: Vec<Warning>,
    pub log: Arc<Log>,
    /// The steps of the executions near the selected one, by execution.
    pub grid: HashMap<i64, Vec<StepExecution>>,
    pub overview: Arc<Overview>,
    pub slot_cause: Option<String>,
    pub slot_advice: Option<Advice>,
    /// What the backfill that is being typed would do, or why it can't be done.
    pub foresight: Option<Result<Foresight, String>>,
}

impl Snapshot {
    /// Of all jobs.
    pub fn unfinished(&self) -> Unfinished {
        let sum = |count: fn(&JobRow) -> u64| self.jobs.iter().map(count).sum();
        Unfinished { failed: sum(|job| job.unfinished.failed), stopped: sum(|job| job.unfinished.stopped) }
    }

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

impl Log {
    const MOST_LINES: usize = 200_000;
    const MOST_BYTES: usize = 32 << 20;

    pub fn keep_end(&mut self) {
        let mut bytes = 0;
        let fits = |line: &&Arc<LogLine>| {
            bytes += line.text.len();
            bytes <= Self::MOST_BYTES
        };
        let excess = self.lines.len() - self.lines.iter().rev().take(Self::MOST_LINES).take_while(fits).count();
        self.lines.drain(..excess);
        self.dropped += excess;
    }
}

pub(super) struct LogLine {
    pub time: DateTime<Utc>,
    pub step: Option<Arc<str>>,
    pub text: String,
}
