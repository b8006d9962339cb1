//! What a step is waiting for. Work says so through its `Stop`, and the engine stores it for whoever watches.

use std::{
    fmt::Write,
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::text::elapsed;

/// Waits for the same thing count as one if they follow each other within this time. A shorter one isn't shown.
const MOMENT: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wait {
    /// The words that follow "waits for".
    pub what: String,
    pub since: DateTime<Utc>,
    /// When it will be over, if that is known.
    pub until: Option<DateTime<Utc>>,
    /// When the step's `timeout` passes.
    pub times_out: Option<DateTime<Utc>>,
}

impl Wait {
    /// "waits for a lock on shop.db · 3.2s so far · times out in 0:26"
    pub fn describe(&self, now: DateTime<Utc>) -> String {
        let between = |start: DateTime<Utc>, end: DateTime<Utc>| elapsed((end - start).to_std().unwrap_or_default());
        let mut text = format!("waits for {} · {} so far", self.what, between(self.since, now));
        if let Some(until) = self.until {
            let _ = write!(text, " · {} left", between(now, until));
        }
        if let Some(timeout) = self.times_out.filter(|timeout| self.until.is_none_or(|until| *timeout < until)) {
            let _ = write!(text, " · times out in {}", between(now, timeout));
        }
        text
    }
}

/// The waits of one step, which its threads share.
#[derive(Clone, Debug, Default)]
pub(crate) struct Waits(Arc<Mutex<Vec<Entry>>>);

#[derive(Debug)]
struct Entry {
    wait: Wait,
    began: Instant,
    waiters: usize,
    last_left: Instant,
}

impl Entry {
    fn is_live(&self) -> bool {
        self.waiters > 0 || self.last_left.elapsed() < MOMENT
    }

    fn length(&self) -> Duration {
        if self.waiters > 0 { self.began.elapsed() } else { self.last_left - self.began }
    }
}

/// The wait lasts until this is dropped.
#[must_use]
pub(crate) struct Waiting {
    waits: Waits,
    began: Instant,
}

impl Waits {
    pub(super) fn begin(&self, wait: Wait) -> Waiting {
        let (mut entries, now) = (self.0.lock(), Instant::now());
        entries.retain(Entry::is_live);
        let began = match entries.iter_mut().find(|entry| entry.wait.what == wait.what) {
            Some(entry) => {
                (entry.waiters, entry.wait.until) = (entry.waiters + 1, wait.until);
                entry.began
            }
            None => {
                entries.push(Entry { wait, began: now, waiters: 1, last_left: now });
                now
            }
        };
        Waiting { waits: self.clone(), began }
    }

    /// Of those that have lasted, the one that began last.
    pub fn current(&self) -> Option<Wait> {
        let entries = self.0.lock();
        entries.iter().rfind(|entry| entry.is_live() && entry.length() >= MOMENT).map(|entry| entry.wait.clone())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let mut entries = self.waits.0.lock();
        if let Some(entry) = entries.iter_mut().find(|entry| entry.began == self.began && entry.waiters > 0) {
            (entry.waiters, entry.last_left) = (entry.waiters - 1, Instant::now());
        }
    }
}
