//! Takes one portion through the sinks, and commits it: the protocol that docs/architecture.md lists.

use std::{ops::Range, time::Instant};

use super::{
    commit::Commit,
    held::Portion,
    ledger::Ledger,
    sink::{Sink, Staging},
    skipping::Skipping,
    tally,
};
use crate::{
    domain::{Error, ErrorKind, Result, Skip, crash_point},
    engine::{journal::Urgency, retry::Tries},
    item::{Fields, frame::Bookmark, processor::Checkpoints},
};

/// Why a pass ends early, by what that has done to the rows that were staged.
pub(super) enum Setback {
    /// Reading or processing failed, and whole chunks before that may still be held.
    NotHandedOver(Error),
    /// A portion failed, and the sinks are as they were before it.
    Clean(Error),
    /// All since the last commit is lost.
    Lost(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::NotHandedOver(error)
    }
}

impl Setback {
    pub fn error(&self) -> &Error {
        let (Self::NotHandedOver(error) | Self::Clean(error) | Self::Lost(error)) = self;
        error
    }

    pub fn map(self, change: impl FnOnce(Error) -> Error) -> Self {
        match self {
            Self::NotHandedOver(error) => Self::NotHandedOver(change(error)),
            Self::Clean(error) => Self::Clean(change(error)),
            Self::Lost(error) => Self::Lost(change(error)),
        }
    }
}

/// How far a portion reaches.
pub(super) struct Extent<'e> {
    /// The first row after it.
    pub end: usize,
    /// How many chunks end in it.
    pub chunks: u64,
    /// Where the source stands after it. Without one it ends inside a chunk, or holds nothing.
    pub bookmark: Option<Bookmark>,
    pub processors: Option<&'e Checkpoints>,
    pub is_last: bool,
    /// Even if a sink would rather wait.
    pub must_commit: bool,
}

impl Extent<'_> {
    pub fn until(end: usize) -> Self {
        Self { end, chunks: 0, bookmark: None, processors: None, is_last: false, must_commit: false }
    }
}

/// What a pass is to the counts and the checkpoint.
#[derive(Clone)]
pub(super) struct PassRole {
    pub reads: bool,
    pub writes: bool,
    /// The passes whose spills it merges.
    pub merges: Range<usize>,
    pub commits: Commits,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Commits {
    AsItGoes,
    AtItsEnd,
    Never,
}

pub(super) struct Transactor<'p, 'a> {
    pub ledger: &'p mut Ledger<'a>,
    pub sinks: Vec<&'p mut dyn Sink>,
    pub role: PassRole,
    pub skipping: Skipping,
    pub tries: Tries,
    pub read_fields: &'p Fields,
    pub sums: Vec<String>,
    /// Each writer's fields, once they are known.
    pub written_fields: Option<Vec<Vec<String>>>,
    pub uncommitted: Uncommitted,
}

/// What has been staged since the last commit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Uncommitted {
    Nothing,
    WholeChunks,
    PartOfAChunk,
}

impl Transactor<'_, '_> {
    pub fn has_chunks_to_commit(&self) -> bool {
        self.uncommitted == Uncommitted::WholeChunks && self.role.commits == Commits::AsItGoes
    }

    /// Fails at the first refusal that may not be skipped, after so many that aren't staged yet. Gives their number.
    pub fn check_skips(&self, portion: &Portion, unstaged: u64) -> Result<u64> {
        let before = self.ledger.staged.totals.skip_count() + unstaged;
        portion.refusals().try_fold(0, |count, (batch, row, refusal)| {
            self.skipping.allow(&refusal.error, before + count, || batch.place(row)).map(|()| count + 1)
        })
    }

    pub fn write(&mut self, portion: &mut Portion, extent: &Extent) -> Result<(), Setback> {
        let is_between_chunks = extent.bookmark.is_some() || portion.rows.is_empty();
        let commits = match self.role.commits {
            Commits::AsItGoes => {
                is_between_chunks && (extent.must_commit || self.sinks.iter().all(|sink| sink.wants_commit()))
            }
            Commits::AtItsEnd => extent.is_last,
            Commits::Never => false,
        };
        let next = self.persist(portion, extent, commits)?;
        self.sinks.iter_mut().for_each(|sink| sink.keep());
        self.uncommitted = match (commits, is_between_chunks) {
            (true, _) => Uncommitted::Nothing,
            (false, true) => Uncommitted::WholeChunks,
            (false, false) => Uncommitted::PartOfAChunk,
        };
        self.sums
            .iter()
            .filter(|_| commits)
            .for_each(|name| self.ledger.context.set(name, next.context.get_or_null(name)));
        self.ledger.stage(next);
        if commits {
            crash_point("chunk-committed");
            self.record_commit().map_err(Setback::Lost)?;
        }
        self.notify(portion, extent);
        Ok(())
    }

    /// Tries again after transient errors. Gives what is then staged, or committed.
    fn persist(&mut self, portion: &mut Portion, extent: &Extent, commits: bool) -> Result<Commit, Setback> {
        // What was last sent to be committed, in case that took place unseen.
        let (mut tries, mut sent) = (self.tries, None);
        loop {
            let error = match self.try_once(portion, extent, commits, &mut sent) {
                Ok(next) => return Ok(next),
                Err(error) => error,
            };
            self.ledger.saver.distrust_syncs();
            if !self.roll_back(Some(&error)) {
                return Err(Setback::Lost(error));
            }
            if error.kind() != ErrorKind::Transient {
                return Err(Setback::Clean(error));
            }
            let start = Instant::now();
            tries.wait(error, self.ledger.context).map_err(Setback::Clean)?;
            self.ledger.activity.time.waiting += start.elapsed();
            self.ledger.count_retries(1);
        }
    }

    fn roll_back(&mut self, cause: Option<&Error>) -> bool {
        self.sinks.iter_mut().fold(true, |is_clean, sink| sink.roll_back(cause) & is_clean)
    }

    fn try_once(
        &mut self,
        portion: &mut Portion,
        extent: &Extent,
        commits: bool,
        sent: &mut Option<Commit>,
    ) -> Result<Commit> {
        let start = Instant::now();
        for sink in &mut self.sinks {
            if let (true, Some(committed)) = (sink.recover(&self.ledger.committed)?, &sent) {
                return Ok(committed.clone());
            }
        }
        let mut staging = Staging {
            next: self.ledger.staged.clone(),
            read_fields: self.read_fields,
            is_single_chunk: extent.chunks <= 1,
            is_last: extent.is_last,
            needs_headers: self.written_fields.is_some() && self.ledger.staged.fields.is_none(),
            skips_left: self.skipping.left_after(self.ledger.staged.totals.skip_count()),
            tries: self.tries,
            retries: 0,
            was_searched: false,
        };
        let staged = self.stage(portion, extent, commits, &mut staging);
        self.ledger.count_retries(staging.tries.used + staging.retries);
        staged?;
        if staging.was_searched {
            self.ledger.count_rollback();
        }
        let mut next = staging.next;
        if extent.is_last && !self.role.writes {
            next.begin_next_pass(self.role.merges.clone());
        }
        self.ledger.activity.time.writing += start.elapsed();
        crash_point("files-written");
        if commits {
            next.sequence += i64::from(self.role.writes);
            next.totals = self.ledger.with_setbacks(next.totals);
            self.commit(&next, sent)?;
        }
        Ok(next)
    }

    fn stage(&mut self, portion: &mut Portion, extent: &Extent, commits: bool, staging: &mut Staging) -> Result<()> {
        let (mut refusals, mut at) = (self.check_skips(portion, 0)?, 0);
        while let Some(sink) = self.sinks.get_mut(at) {
            sink.stage(portion, staging)?;
            let before = std::mem::replace(&mut refusals, portion.refusals().count() as u64);
            at += 1;
            if refusals > before {
                self.check_skips(portion, 0)?;
            }
            // The sinks before this one have rows that it has now refused.
            if refusals > before && at > 1 {
                if !self.roll_back(None) {
                    return Err(Error::fatal("the transaction could not be taken back to before a refused item"));
                }
                (staging.next, at) = (self.ledger.staged.clone(), 0);
            }
        }
        self.advance(portion, extent, &mut staging.next)?;
        if commits || extent.is_last {
            self.sinks.iter_mut().try_for_each(|sink| sink.flush(staging))?;
        }
        Ok(())
    }

    /// Takes the counts, the sums and the positions past the portion.
    fn advance(&self, portion: &Portion, extent: &Extent, next: &mut Commit) -> Result<()> {
        let (ledger, mut counts) = (&*self.ledger, portion.count());
        // A restart that finds the end of the input once more has nothing to commit.
        let is_repeat = next.input_ended && portion.rows.is_empty();
        counts.commit_count = if is_repeat { 0 } else { extent.chunks };
        counts.read_count *= u64::from(self.role.reads);
        counts.write_count *= u64::from(self.role.writes);
        tally::note_skips(portion, self.read_fields, &ledger.saver.token, ledger.attempt, next);
        next.totals += counts;

        let sums = tally::add_up(portion, &self.sums, &next.context)?;
        next.context = ledger.context.values.lock().clone();
        next.context.merge(&sums);
        if self.written_fields.is_some() {
            next.fields.clone_from(&self.written_fields);
        }
        if let Some(processors) = extent.processors {
            next.processors.clone_from(processors);
        }
        if let Some(Bookmark { checkpoint, fraction }) = &extent.bookmark {
            (next.reader, next.fraction) = (checkpoint.clone(), *fraction);
            next.position = tally::position(portion, self.role.reads, next.pass).or(next.position.take());
            next.input_ended = extent.is_last && self.role.writes;
        }
        Ok(())
    }

    fn commit(&mut self, next: &Commit, sent: &mut Option<Commit>) -> Result<()> {
        let start = Instant::now();
        if self.sinks.iter().any(|sink| sink.stores_checkpoint()) {
            self.ledger.saver.sync(next)?;
            *sent = Some(next.clone());
        }
        self.sinks.iter_mut().try_for_each(|sink| sink.commit(next))?;
        self.ledger.activity.time.waiting += start.elapsed();
        Ok(())
    }

    fn record_commit(&mut self) -> Result<()> {
        let has_skips = !self.ledger.staged.skips.is_empty();
        self.ledger.commit()?;
        // The next commit replaces the database's copy of these skips, so the repository must have them by then.
        if has_skips && self.sinks.iter().any(|sink| sink.stores_checkpoint()) {
            self.ledger.saver.save(Urgency::Durable)?;
        }
        Ok(())
    }

    fn notify(&self, portion: &Portion, extent: &Extent) {
        let Ledger { attempt, context, staged, .. } = &*self.ledger;
        let run = &attempt.place.run;
        if run.listeners.is_empty() {
            return;
        }
        let skips = portion
            .refusals()
            .map(|(batch, row, refusal)| tally::skip(&batch.row(row), refusal, self.read_fields, attempt));
        skips.for_each(|skip: Skip| run.notify(context, |listener| listener.on_skip(context, &skip)));
        if extent.chunks > 0 {
            run.notify(context, |listener| listener.after_chunk(context, &self.ledger.with_setbacks(staged.totals)));
        }
    }
}
