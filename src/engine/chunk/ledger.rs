//! What a step has committed, and what it has staged beyond that.

use std::path::Path;

use super::{
    commit::Commit,
    saver::{Activity, Saver},
};
use crate::{
    domain::{Error, ErrorKind, Metrics, Result},
    engine::{attempt::Attempt, journal::Urgency, publication::Publication},
    item::StepContext,
};

pub(super) struct Ledger<'a> {
    pub attempt: &'a Attempt,
    pub context: &'a StepContext,
    pub saver: &'a Saver<'a>,
    pub committed: Commit,
    /// What the next commit will hold at least. The sinks have it, and would lose it in a crash.
    pub staged: Commit,
    /// Whether nothing commits before the step's end.
    pub is_atomic: bool,
    pub activity: Activity,
    /// Whether this execution has met any record.
    pub has_read: bool,
    /// The step's rollbacks and retries. They are counted whatever becomes of the work.
    setbacks: (u64, u64),
}

impl<'a> Ledger<'a> {
    pub fn new(
        attempt: &'a Attempt,
        context: &'a StepContext,
        saver: &'a Saver<'a>,
        start: Commit,
        is_atomic: bool,
    ) -> Self {
        Self {
            attempt,
            context,
            saver,
            setbacks: (start.totals.rollback_count, start.totals.retry_count),
            activity: Activity { fraction: start.fraction, ..Activity::default() },
            staged: start.clone(),
            committed: start,
            is_atomic,
            has_read: false,
        }
    }

    pub fn count_rollback(&mut self) {
        self.setbacks.0 += 1;
    }

    /// Counts the rollback of the chunk that met an error. A stop rolls nothing back.
    pub fn count_failure(&mut self, error: &Error) {
        self.setbacks.0 += u64::from(error.kind() != ErrorKind::Interrupted);
    }

    pub fn count_retries(&mut self, retries: u64) {
        self.setbacks = (self.setbacks.0 + retries, self.setbacks.1 + retries);
    }

    pub fn with_setbacks(&self, totals: Metrics) -> Metrics {
        Metrics { rollback_count: self.setbacks.0, retry_count: self.setbacks.1, ..totals }
    }

    pub fn stage(&mut self, next: Commit) {
        self.activity.fraction = next.fraction;
        self.saver.report(&self.activity);
        self.staged = next;
    }

    /// Takes note that what is staged has been committed.
    pub fn commit(&mut self) -> Result<()> {
        self.staged.totals = self.with_setbacks(self.staged.totals);
        let with_skips = self.staged.clone();
        self.staged.skips.clear();
        self.committed = self.staged.clone();
        self.saver.offer(with_skips)
    }

    /// Goes back to the last commit, which gets the rollbacks and retries since.
    pub fn forget_staged(&mut self) {
        self.committed.totals = self.with_setbacks(self.committed.totals);
        self.context.values.lock().clone_from(&self.committed.context);
        self.expose(&self.committed);
        if self.is_atomic {
            self.activity.pass = None;
        }
        self.stage(self.committed.clone());
    }

    /// After the last commit.
    pub fn record_publishing(mut self, files: &[Publication]) -> Result<()> {
        self.attempt.update(|record| record.wrote_database = self.staged.wrote_database);
        self.staged.totals = self.with_setbacks(self.staged.totals);
        self.saver.report(&self.activity);
        self.saver.record_publishing(self.staged, files)
    }

    /// Lets expressions see a commit's totals and context as the step's own.
    pub fn expose(&self, commit: &Commit) {
        self.context.values.lock().merge(&commit.context);
        if let Some(seen) = self.attempt.place.run.state.lock().history.get_mut(&self.attempt.name) {
            seen.totals = self.with_setbacks(commit.totals);
        }
    }

    /// Removes the spilled files that are no longer counted, once no stored checkpoint can count them either.
    pub fn remove_unused_spills(&self) -> Result<()> {
        let is_counted = |path: &Path| {
            [&self.committed, &self.staged].iter().any(|commit| commit.counted_files().any(|file| file.0 == path))
        };
        let found = self.saver.scratch.folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let unused: Vec<_> = found.map(|entry| entry.path()).filter(|path| !is_counted(path)).collect();
        if !unused.is_empty() && !self.is_atomic {
            self.saver.save(Urgency::Durable)?;
        }
        unused.iter().for_each(|path| drop(std::fs::remove_file(path)));
        Ok(())
    }
}
