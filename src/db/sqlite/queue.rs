//! SQLite's busy timeout starves some of many writers, so those of one process take turns at each file.

use std::{
    collections::{HashMap, VecDeque},
    path::{Path, PathBuf},
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::{Condvar, Mutex};

use crate::domain::{Result, Stop};

static QUEUES: LazyLock<Mutex<HashMap<PathBuf, VecDeque<u64>>>> = LazyLock::new(Mutex::default);
static MOVED: Condvar = Condvar::new();
static TICKETS: AtomicU64 = AtomicU64::new(0);

/// What a step is said to wait for.
pub(super) fn lock_on(file: &Path) -> String {
    format!("the lock on {}", file.file_name().unwrap_or_default().display())
}

/// The right to use a file, until it is dropped.
pub(super) struct Turn {
    file: PathBuf,
    ticket: u64,
}

impl Turn {
    pub fn wait(file: &Path, stop: &Stop) -> Result<Self> {
        let turn = Self { file: file.into(), ticket: TICKETS.fetch_add(1, Ordering::Relaxed) };
        let (start, mut queues) = (std::time::Instant::now(), QUEUES.lock());
        queues.entry(file.into()).or_default().push_back(turn.ticket);
        let mut waiting = None;
        while queues.get(file).and_then(VecDeque::front) != Some(&turn.ticket) {
            if let Err(stopped) = stop.check_waiting_since(start) {
                drop(queues);
                return Err(stopped);
            }
            waiting.get_or_insert_with(|| stop.waiting_for(&format!("{}, which another step holds", lock_on(file))));
            MOVED.wait_for(&mut queues, Stop::POLL);
        }
        drop(queues);
        Ok(turn)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut queues = QUEUES.lock();
        if let Some(queue) = queues.get_mut(&self.file) {
            queue.retain(|ticket| *ticket != self.ticket);
            if queue.is_empty() {
                queues.remove(&self.file);
            }
        }
        MOVED.notify_all();
    }
}
