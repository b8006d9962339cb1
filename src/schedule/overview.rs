//! How every schedule stands, as a look would leave it now. Nothing is recorded.

use std::{collections::BTreeMap, path::PathBuf};

use chrono::TimeDelta;

use super::{
    clock::Clock,
    history::JobHistory,
    roster::{Refused, Roster},
    survey::Survey,
    waits::restart_time,
};
use crate::{
    domain::{
        Result,
        schedule::{LateCall, Schedule, Slot, Time},
    },
    repository::Tables,
};

const RECENT_SLOTS: usize = 20;
/// Long enough for a `due` that cron calls four times an hour.
const LATELY: TimeDelta = TimeDelta::minutes(16);

#[derive(Default)]
pub(crate) struct Overview {
    /// By name.
    pub jobs: Vec<Standing>,
    pub refused: Vec<Refused>,
}

pub(crate) struct Standing {
    pub job: String,
    pub profile: Option<String>,
    pub file: PathBuf,
    pub schedule: Schedule,
    pub is_paused: bool,
    /// Oldest first.
    pub recent: Vec<Slot>,
    pub next: Option<Time>,
    /// Each with the words that follow "it".
    pub waiting: BTreeMap<Time, String>,
    pub late_count: u64,
    pub missed_count: u64,
    /// Why the job doesn't run.
    pub fault: Option<String>,
    pub looked_at: Option<Time>,
}

impl Overview {
    /// `now` stands in for the clock.
    pub fn of(tables: &Tables, roster: &Roster, now: Option<Time>) -> Result<Self> {
        let (clock, late, missed) = (Clock::at(now), tables.late_slot_counts()?, tables.missed_slot_counts()?);
        let Survey { seen, history, plan, .. } = Survey::take(tables, roster, clock, &[])?;
        let mut jobs = Vec::new();
        for (((name, scheduled), plan), job) in roster.jobs.iter().zip(plan.into_values()).zip(history.values()) {
            jobs.push(Standing {
                job: name.clone(),
                profile: scheduled.track.profile.clone(),
                file: scheduled.file.clone(),
                is_paused: job.is_paused(),
                recent: recent(tables, job)?,
                next: scheduled.schedule.next_after(job.seen_until.unwrap_or(clock.now)),
                waiting: plan.queue.waiting,
                late_count: late.get(&job.track).unwrap_or(&0) + job.late_count() - job.late_when_read,
                missed_count: missed.get(&job.track).unwrap_or(&0) + plan.missed.len() as u64,
                fault: scheduled.fault.clone().or(plan.fault),
                looked_at: seen.get(&job.track).map(|seen| seen.looked_at),
                schedule: scheduled.schedule.clone(),
            });
        }
        Ok(Self { jobs, refused: roster.refused.clone() })
    }

    pub fn late_count(&self) -> u64 {
        self.jobs.iter().map(|job| job.late_count).sum()
    }
}

impl Standing {
    /// Whether no `due` or `scheduler` has looked at it lately.
    pub fn is_neglected(&self, now: Time) -> bool {
        self.looked_at.is_none_or(|then| now - then > LATELY)
    }

    /// The latest call of `on_late`, if it failed.
    pub fn failed_call(&self) -> Option<(Time, &str)> {
        match self.recent.iter().rev().find_map(|slot| Some((slot.time, slot.late_call.as_ref()?)))? {
            (time, LateCall::Failed(error)) => Some((time, error)),
            _ => None,
        }
    }

    /// None if the slot won't be restarted.
    pub fn restart_time(&self, slot: &Slot) -> Option<Time> {
        restart_time(&self.schedule, slot)
    }
}

fn recent(tables: &Tables, job: &JobHistory) -> Result<Vec<Slot>> {
    let stored = tables.recent_slots(&job.track, RECENT_SLOTS)?.into_iter();
    let decided = job.slots.values().rev().take(RECENT_SLOTS).cloned();
    let mut all = BTreeMap::new();
    all.extend(stored.chain(decided).map(|slot| (slot.time, slot)));
    let older = all.len().saturating_sub(RECENT_SLOTS);
    Ok(all.into_values().skip(older).collect())
}
