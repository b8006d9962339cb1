//! Stores the latest commit in the repository a few times a second, after syncing the files that it counts.
//! Doing so for every chunk would cost several times the work itself.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    path::PathBuf,
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use parking_lot::Mutex;

use super::commit::{Commit, StepCheckpoint};
use crate::{
    domain::{At, Error, Pass, Result, TimeSpent, crash_point},
    engine::{
        attempt::Attempt,
        journal::{KeyedSkip, Urgency},
        publication::{Publication, parts_folder},
        scratch::Scratch,
    },
    store::{sync_files_in, sync_folder_of},
};

const SAVE_EVERY: Duration = Duration::from_millis(200);

/// What a watcher sees of the step between commits.
#[derive(Clone, Default)]
pub(super) struct Activity {
    pub pass: Option<Pass>,
    pub fraction: Option<f64>,
    pub time: TimeSpent,
}

pub(super) struct Saver<'a> {
    attempt: &'a Attempt,
    pub token: String,
    pub scratch: Scratch,
    /// Held for a whole save, so that saves stay in order.
    stored: Mutex<StepCheckpoint>,
    /// The length of each file that is known to be durable, along with its name.
    synced: Mutex<HashMap<PathBuf, u64>>,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    commit: Option<Commit>,
    skips: Vec<KeyedSkip>,
    activity: Option<Activity>,
    /// After a failed sync nobody knows what is on the disk, so nothing newer is ever stored.
    failure: Option<Error>,
}

impl<'a> Saver<'a> {
    pub fn new(attempt: &'a Attempt, stored: StepCheckpoint) -> Self {
        let (token, scratch) = (stored.token.clone(), stored.scratch.clone());
        Self {
            attempt,
            token,
            scratch,
            stored: Mutex::new(stored),
            synced: Mutex::default(),
            pending: Mutex::default(),
        }
    }

    pub fn while_running<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (running, ended) = mpsc::channel::<()>();
        let save = move || {
            while ended.recv_timeout(SAVE_EVERY) == Err(RecvTimeoutError::Timeout)
                && self.save(Urgency::Progress).is_ok()
            {}
        };
        std::thread::scope(|threads| {
            std::thread::Builder::new().name("saver".into()).spawn_scoped(threads, save)?;
            let _running = running;
            work()
        })
    }

    /// Hands over a commit, and tells if an earlier one could not be stored.
    pub fn offer(&self, mut commit: Commit) -> Result<()> {
        let mut pending = self.pending.lock();
        pending.skips.append(&mut commit.skips);
        pending.commit = Some(commit);
        pending.failure.clone().map_or(Ok(()), Err)
    }

    pub fn report(&self, activity: &Activity) {
        self.pending.lock().activity = Some(activity.clone());
    }

    /// Makes the files durable as far as the commit counts them.
    pub fn sync(&self, commit: &Commit) -> Result<()> {
        let mut synced = self.synced.lock();
        for (path, length) in commit.counted_files() {
            let known = synced.get(path).copied();
            if known.is_none_or(|known| known < length) {
                let sync = || {
                    File::open(path)?.sync_data()?;
                    if commit.files.iter().any(|file| file.is_index && file.path == path) {
                        sync_files_in(&parts_folder(path))?;
                    }
                    if known.is_none() { sync_folder_of(path) } else { Ok(()) }
                };
                sync().at(format_args!("can't sync {}", path.display()))?;
                synced.insert(path.into(), length);
            }
        }
        Ok(())
    }

    /// The bytes that were synced for a commit that failed will be written over.
    pub fn distrust_syncs(&self) {
        self.synced.lock().values_mut().for_each(|length| *length = 0);
    }

    pub fn save(&self, urgency: Urgency) -> Result<()> {
        let mut stored = self.stored.lock();
        let (commit, skips, activity) = self.take_pending()?;
        if commit.is_none() && activity.is_none() && urgency == Urgency::Progress {
            return Ok(());
        }
        let saved = commit.iter().try_for_each(|commit| self.sync(commit)).and_then(|()| {
            if let Some(commit) = commit {
                crash_point("files-synced");
                self.set_commit(&mut stored, commit)?;
            }
            self.store(activity, skips, urgency)
        });
        saved.inspect_err(|error| self.pending.lock().failure = Some(error.clone()))
    }

    fn take_pending(&self) -> Result<(Option<Commit>, Vec<KeyedSkip>, Option<Activity>)> {
        let mut pending = self.pending.lock();
        pending.failure.clone().map_or(Ok(()), Err)?;
        Ok((pending.commit.take(), std::mem::take(&mut pending.skips), pending.activity.take()))
    }

    fn set_commit(&self, stored: &mut StepCheckpoint, commit: Commit) -> Result<()> {
        enter_in_record(&commit, self.attempt);
        stored.commit = commit.has_begun().then_some(commit);
        self.attempt.set_checkpoint(stored)
    }

    fn store(&self, activity: Option<Activity>, skips: Vec<KeyedSkip>, urgency: Urgency) -> Result<()> {
        if let Some(Activity { pass, fraction, time }) = activity {
            self.attempt.update(|record| {
                (record.progress.pass, record.progress.fraction, record.progress.time) = (pass, fraction, Some(time));
            });
        }
        self.attempt.save(urgency, skips)?;
        crash_point("checkpoint-saved");
        Ok(())
    }

    /// Records that the files are whole. From here on a restart only renames them, and needs neither the spills nor
    /// the checkpoint row.
    pub fn record_publishing(&self, commit: Commit, files: &[Publication]) -> Result<()> {
        let mut stored = self.stored.lock();
        let (_, skips, activity) = self.take_pending()?;
        let mut folders = BTreeSet::new();
        let mut one_in_each_folder = files.iter().filter(|file| folders.insert(file.staged.parent()));
        one_in_each_folder.try_for_each(|file| sync_folder_of(&file.staged))?;
        crash_point("files-finished");
        let is_relied_on =
            !files.is_empty() || !commit.spills.is_empty() || stored.has_journal || self.attempt.has_checkpoint_row();
        stored.publishing = Some(files.to_vec());
        self.set_commit(&mut stored, commit)?;
        self.store(activity, skips, if is_relied_on { Urgency::Durable } else { Urgency::Confirmed })
    }
}

/// Brings the step's record up to a commit.
pub(super) fn enter_in_record(commit: &Commit, attempt: &Attempt) {
    attempt.update(|record| {
        let of_earlier_executions = record.totals.since(record.metrics);
        record.metrics = commit.totals.since(of_earlier_executions);
        record.totals = commit.totals;
        record.context.clone_from(&commit.context);
        record.progress.position.clone_from(&commit.position);
    });
}
