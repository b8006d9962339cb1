//! Which of a job's slots may be launched, and what the others wait for.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::{
    clock::Clock,
    history::{History, JobHistory},
    roster::{Roster, Scheduled},
};
use crate::{
    domain::schedule::{Schedule, Slot, SlotStatus, Time},
    engine::SlotClaim,
};

#[derive(Default)]
pub(super) struct Queue {
    /// The first may be launched now, and each of the others once the one before it has completed.
    pub ready: Vec<(Time, SlotClaim)>,
    /// The slots that have not begun and can't, each with the words that follow "it".
    pub waiting: BTreeMap<Time, String>,
    /// How soon the next automatic restart is due.
    pub restart_in: Option<TimeDelta>,
}

pub(super) fn has_restart_left(schedule: &Schedule, slot: &Slot) -> bool {
    slot.status == SlotStatus::FAILED && schedule.restart.is_some_and(|restart| slot.restart_count < restart.limit)
}

/// By the real clock. None if the slot won't be restarted.
pub(super) fn restart_time(schedule: &Schedule, slot: &Slot) -> Option<Time> {
    let restart = schedule.restart.filter(|_| slot.may_restart && has_restart_left(schedule, slot))?;
    Some(slot.ended_at? + restart.after)
}

impl Queue {
    pub fn of(name: &str, roster: &Roster, history: &History, clock: Clock) -> Self {
        let mut queue = Self::default();
        let (Some(scheduled), Some(job)) = (roster.jobs.get(name), history.get(name)) else { return queue };
        let mut holding_up: Option<&Slot> = None;
        // Slots run oldest first, so none overtakes one that waits only for work that is under way.
        let mut coming: Option<&Slot> = None;
        for slot in job.slots.range(..=clock.now).map(|(_, slot)| slot) {
            let Some(claim) = queue.claim_for(&scheduled.schedule, slot, clock) else {
                holding_up = holding_up.or(slot.status.is_unfinished().then_some(slot));
                continue;
            };
            let earlier = holding_up.filter(|_| scheduled.schedule.in_order).or(coming);
            let wait = wait_of_job(scheduled, job, slot)
                .or_else(|| {
                    (claim == SlotClaim::Due).then(|| wait_for_others(scheduled, slot, roster, history)).flatten()
                })
                .or_else(|| Some(format!("waits for its slot {}", described(scheduled, earlier?))))
                .or_else(|| {
                    (job.is_running && !scheduled.is_concurrent).then(|| "waits for the job's run to end".into())
                });
            match wait {
                None => queue.ready.push((slot.time, claim)),
                Some(wait) => {
                    holding_up = holding_up.or(Some(slot));
                    coming = coming.or_else(|| is_coming(scheduled, slot, roster, history).then_some(slot));
                    queue.waiting.extend((claim == SlotClaim::Due).then_some((slot.time, wait)));
                }
            }
        }
        queue
    }

    fn claim_for(&mut self, schedule: &Schedule, slot: &Slot, clock: Clock) -> Option<SlotClaim> {
        if slot.status == SlotStatus::Waiting {
            return Some(SlotClaim::Due);
        }
        let left = restart_time(schedule, slot)? - clock.real;
        if left <= TimeDelta::zero() {
            return slot.execution_id.map(SlotClaim::Restart);
        }
        self.restart_in = Some(self.restart_in.map_or(left, |soon| soon.min(left)));
        None
    }
}

fn wait_of_job(scheduled: &Scheduled, job: &JobHistory, slot: &Slot) -> Option<String> {
    match &scheduled.fault {
        Some(fault) => Some(format!("can't start: {fault}")),
        None if job.is_paused() => Some("waits for `resume`".into()),
        None if job.deferred.contains(&slot.time) => {
            Some(format!("can't start: {}", slot.reason.as_deref().unwrap_or("it was refused")))
        }
        None => None,
    }
}

fn wait_for_others(scheduled: &Scheduled, slot: &Slot, roster: &Roster, history: &History) -> Option<String> {
    scheduled.schedule.after.iter().find_map(|name| {
        let other = history.get(name).filter(|other| other.seen_until >= Some(slot.time));
        let Some((other, others_schedule)) = other.zip(roster.jobs.get(name)) else {
            return Some(format!("waits for `{name}`, whose slots are not known"));
        };
        let (_, needed) = other.slots.range(..=slot.time).next_back()?;
        (needed.status != SlotStatus::COMPLETED)
            .then(|| format!("waits for `{name}` of {}", described(others_schedule, needed)))
    })
}

/// Whether all that a slot waits for in other jobs is running, or free to run.
fn is_coming(scheduled: &Scheduled, slot: &Slot, roster: &Roster, history: &History) -> bool {
    let will_complete = |name: &String| {
        let Some((other, job)) = roster.jobs.get(name).zip(history.get(name)) else { return false };
        let mut up_to_it = job.slots.range(..=slot.time).rev().map(|(_, slot)| slot);
        up_to_it.next().is_none_or(|needed| match needed.status {
            SlotStatus::Waiting => {
                let has_failed = |earlier: &Slot| earlier.status.is_unfinished() && !earlier.status.is_running();
                let is_held_up = other.schedule.in_order && up_to_it.any(has_failed);
                !is_held_up
                    && wait_of_job(other, job, needed)
                        .or_else(|| wait_for_others(other, needed, roster, history))
                        .is_none()
            }
            status => status == SlotStatus::COMPLETED || status.is_running(),
        })
    };
    slot.status == SlotStatus::Waiting
        && scheduled.schedule.after.iter().all(will_complete)
        && wait_for_others(scheduled, slot, roster, history).is_some()
}

/// "2026-03-01 02:00 CET, which has failed"
fn described(scheduled: &Scheduled, slot: &Slot) -> String {
    let state = match slot.status {
        SlotStatus::Waiting => "has not begun".into(),
        SlotStatus::Missed => "was missed, and needs a backfill".into(),
        SlotStatus::FAILED => "has failed".into(),
        status if status.is_running() => "is running".into(),
        status => format!("was {}", status.as_str().to_lowercase()),
    };
    format!("{}, which {state}", scheduled.schedule.timetable.zone.label(slot.time))
}
