//! The times that a look goes by.

use chrono::TimeDelta;

use crate::domain::{now, schedule::Time};

#[derive(Clone, Copy)]
pub(super) struct Clock {
    /// What slots are missed and late by. `--now` replaces it.
    pub now: Time,
    /// Later slots are left for another look. `due` keeps it where it began, so that it comes to an end.
    pub horizon: Time,
    /// What `restart.after` goes by.
    pub real: Time,
}

impl Clock {
    pub fn at(pretended: Option<Time>) -> Self {
        let real = now();
        let now = pretended.unwrap_or(real);
        Self { now, horizon: now, real }
    }
}

/// Slots fall on whole minutes, so two looks within one see the same.
pub(super) fn minute_of(time: Time) -> Time {
    time - TimeDelta::milliseconds(time.timestamp_millis().rem_euclid(60_000))
}
