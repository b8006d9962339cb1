//! Stores the latest commit in the repository a few times a second, after syncing the files that it counts.
//! Doing so for every chunk would cost several times the work itself.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    staged::Staged,
    state::{Saved, State},
};
use crate::{
    domain::{Error, Result, crash_point},
    engine::{
        attempt::Attempt,
        journal::{KeyedSkip, Urgency},
        publication::Publication,
    },
    store::sync_folder_of,
};

const SAVE_EVERY: Duration = Duration::from_millis(200);

pub(super) struct Saver<'a> {
    attempt: &'a Attempt,
    pub token: String,
    files: Vec<Staged>,
    /// Held for a whole save, so that saves stay in order.
    saved: Mutex<Saved>,
    /// The length of each file that is known to be durable; None until its name is.
    synced: Mutex<Vec<Option<u64>>>,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    state: Option<State>,
    skips: Vec<KeyedSkip>,
    /// After a failed sync nobody knows what is on the disk, so nothing newer is ever stored.
    failure: Option<Error>,
}

impl<'a> Saver<'a> {
    pub fn new<'f>(attempt: &'a Attempt, saved: Saved, files: impl Iterator<Item = &'f Staged>) -> Self {
        let files: Vec<Staged> = files.cloned().collect();
        Self {
            attempt,
            token: saved.token.clone(),
            synced: Mutex::new(vec![None; files.len()]),
            files,
            saved: Mutex::new(saved),
            pending: Mutex::default(),
        }
    }

    pub fn while_running<T>(&self, work: impl FnOnce() -> T) -> T {
        let (running, ended) = mpsc::channel::<()>();
        std::thread::scope(|threads| {
            threads.spawn(move || {
                while ended.recv_timeout(SAVE_EVERY) == Err(RecvTimeoutError::Timeout)
                    && self.save(Urgency::Progress).is_ok()
                {}
            });
            let _running = running;
            work()
        })
    }

    /// Hands over a commit, and tells if an earlier one could not be stored.
    pub fn offer(&self, state: &State) -> Result<()> {
        let mut pending = self.pending.lock();
        pending.skips.extend_from_slice(&state.skips);
        pending.state = Some(State { skips: Vec::new(), ..state.clone() });
        pending.failure.clone().map_or(Ok(()), Err)
    }

    /// Makes the files durable as far as the state counts them.
    pub fn sync(&self, state: &State) -> Result<()> {
        let mut synced = self.synced.lock();
        for ((file, counted), synced) in
            self.files.iter().zip(state.files.iter().chain(&state.rejects)).zip(synced.iter_mut())
        {
            if synced.is_none_or(|length| length < counted.length) {
                file.sync()?;
                synced.map_or_else(|| sync_folder_of(&file.path), |_| Ok(()))?;
                *synced = Some(counted.length);
            }
        }
        Ok(())
    }

    /// The bytes that were synced for a commit that failed will be written over.
    pub fn distrust_syncs(&self) {
        self.synced.lock().iter_mut().flatten().for_each(|length| *length = 0);
    }

    pub fn save(&self, urgency: Urgency) -> Result<()> {
        let mut saved = self.saved.lock();
        let (state, skips) = {
            let mut pending = self.pending.lock();
            pending.failure.clone().map_or(Ok(()), Err)?;
            (pending.state.take(), std::mem::take(&mut pending.skips))
        };
        let Some(state) = state else {
            return if urgency == Urgency::Progress { Ok(()) } else { self.attempt.save(urgency, skips) };
        };
        let stored = self.sync(&state).and_then(|()| {
            crash_point("files-synced");
            self.store(&mut saved, state, skips, urgency)
        });
        stored.inspect_err(|error| self.pending.lock().failure = Some(error.clone()))
    }

    fn store(&self, saved: &mut Saved, state: State, skips: Vec<KeyedSkip>, urgency: Urgency) -> Result<()> {
        state.count_in(self.attempt);
        saved.state = (state.sequence > 0).then_some(state);
        self.attempt.set_checkpoint(saved)?;
        self.attempt.save(urgency, skips)?;
        crash_point("checkpoint-saved");
        Ok(())
    }

    /// Records that the files are whole. From here on a restart only renames them, and needs no checkpoint row.
    pub fn record_publishing(&self, state: &State, files: &[Publication]) -> Result<Saved> {
        let (mut saved, mut pending) = (self.saved.lock(), self.pending.lock());
        pending.failure.clone().map_or(Ok(()), Err)?;
        let mut folders = std::collections::BTreeSet::new();
        files
            .iter()
            .filter(|file| folders.insert(file.staged.parent()))
            .try_for_each(|file| sync_folder_of(&file.staged))?;
        crash_point("files-finished");
        saved.publishing = Some(files.to_vec());
        let is_relied_on = !files.is_empty() || self.attempt.has_checkpoint_row();
        let urgency = if is_relied_on { Urgency::Durable } else { Urgency::Confirmed };
        self.store(&mut saved, state.clone(), std::mem::take(&mut pending.skips), urgency).map(|()| saved.clone())
    }

    pub fn discard_files(&self) {
        self.saved.lock().scratch.remove_files();
    }
}
