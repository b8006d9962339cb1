//! A chunk step's checkpoint. It is stored as JSON, so its fields may be added to but never changed.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{feed::Failure, staged::FileState};
use crate::{
    domain::{Context, Error, ErrorKind, Metrics, Result},
    engine::{
        attempt::Attempt,
        journal::KeyedSkip,
        publication::{Publication, Scratch},
    },
    item::{Checkpoint, Chunk, StepContext, processor::Checkpoints},
};

/// What the repository holds.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Saved {
    pub token: String,
    pub scratch: Scratch,
    /// The last commit. Where there is a target database, this only mirrors the copy there.
    pub state: Option<State>,
    /// Set when all that is left is to rename these files.
    pub publishing: Option<Vec<Publication>>,
}

impl Saved {
    pub fn new(token: String) -> Self {
        Self { token, scratch: Scratch::default(), state: None, publishing: None }
    }
}

/// Everything that one commit fixes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    /// Counts the commits, from 1.
    pub sequence: i64,
    pub fingerprints: Fingerprints,
    pub reader: Checkpoint,
    pub processors: Checkpoints,
    /// Those of the custom writers, in written order.
    pub writers: Vec<Checkpoint>,
    /// Each writer's fields, once they are known and the headers are written.
    pub fields: Option<Vec<Vec<String>>>,
    pub files: Vec<FileState>,
    pub rejects: Option<FileState>,
    pub totals: Metrics,
    pub context: Context,
    /// This commit's skips, which the repository may not have got.
    pub skips: Vec<KeyedSkip>,
    pub wrote_database: bool,
    pub input_ended: bool,
    pub position: Option<String>,
    pub fraction: Option<f64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Fingerprints {
    reader: u64,
    writers: Vec<u64>,
    sums: u64,
}

pub(super) fn changed(what: &str) -> Error {
    Error::fatal(format_args!(
        "{what} changed since the step was half done; change it back, or start the step again with --from"
    ))
}

impl Fingerprints {
    pub fn of(options: &Chunk, context: &StepContext) -> Result<Self> {
        let sums: std::collections::BTreeMap<_, _> =
            options.sums.iter().map(|(name, sum)| (name, sum.source())).collect();
        Ok(Self {
            reader: options.read.fingerprint(context.scope())?,
            writers: options
                .write
                .iter()
                .map(|route| route.writer.fingerprint(context.scope()))
                .collect::<Result<_>>()?,
            sums: xxh3_64(&serde_json::to_vec(&sums)?),
        })
    }

    pub fn require(&self, now: &Self) -> Result<()> {
        match () {
            () if self.reader != now.reader => Err(changed("the reader has")),
            () if self.writers != now.writers => Err(changed("the targets have")),
            () if self.sums != now.sums => Err(changed("`sums` has")),
            () => Ok(()),
        }
    }
}

impl State {
    /// The state to go on from, with the step context set to match it.
    pub fn resume(last: Option<Self>, fingerprints: Fingerprints, attempt: &Attempt, options: &Chunk) -> Result<Self> {
        let mut state = match last {
            Some(state) => state.fingerprints.require(&fingerprints).map(|()| state)?,
            None => {
                let mut context = attempt.values.lock().clone();
                options.sums.keys().for_each(|name| context.set(name, 0));
                Self { fingerprints, context, ..Self::default() }
            }
        };
        state.keep_setbacks(&attempt.update(|record| record.totals));
        state.skips.clear();
        attempt.values.lock().merge(&state.context);
        Ok(state)
    }

    /// Rollbacks and retries are counted between commits, so another copy of the totals may know of more.
    pub fn keep_setbacks(&mut self, other: &Metrics) {
        self.totals.rollback_count = self.totals.rollback_count.max(other.rollback_count);
        self.totals.retry_count = self.totals.retry_count.max(other.retry_count);
    }

    pub fn count_retries(&mut self, retries: u64) {
        self.totals.retry_count += retries;
        self.totals.rollback_count += retries;
    }

    pub fn count_rollback(&mut self, error: Error) -> Error {
        self.totals.rollback_count += u64::from(error.kind() != ErrorKind::Interrupted);
        error
    }

    pub fn count_failure(&mut self, failure: Failure, in_chunk: bool) -> Error {
        self.count_retries(failure.retries);
        if in_chunk { self.count_rollback(failure.error) } else { failure.error }
    }

    /// Brings the step's record, and what expressions see of it, up to this state.
    pub fn count_in(&self, attempt: &Attempt) {
        attempt.update(|record| {
            record.metrics = self.totals.since(record.totals.since(record.metrics));
            record.totals = self.totals;
            record.context.clone_from(&self.context);
            record.progress.position.clone_from(&self.position);
            record.progress.fraction = self.fraction;
        });
        if let Some(seen) = attempt.place.run.state.lock().history.get_mut(&attempt.name) {
            seen.totals = self.totals;
        }
    }
}
