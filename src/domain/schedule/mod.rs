//! When a job is to run, and what is recorded of each of those times.

mod cron;
mod slot;
#[cfg(test)]
mod tests;
mod timetable;
mod words;

use std::time::Duration;

pub(crate) use cron::Cron;
pub(crate) use slot::{InstanceSlot, LateCall, Pause, Slot, SlotStatus, Time};
pub(crate) use timetable::{Timetable, parse_day};

/// A job file's `schedule`.
#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    pub timetable: Timetable,
    /// No slot is due before this moment. A backfill ignores it.
    pub start: Option<Time>,
    pub catch_up: Option<Duration>,
    pub in_order: bool,
    pub after: Vec<String>,
    pub restart: Option<AutoRestart>,
    pub deadline: Option<Duration>,
}

impl Schedule {
    pub fn next_after(&self, moment: Time) -> Option<Time> {
        let before_start = self.start.map(|start| start - chrono::TimeDelta::milliseconds(1));
        self.timetable.next_after(before_start.map_or(moment, |before| before.max(moment)))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AutoRestart {
    pub limit: u32,
    pub after: Duration,
}
