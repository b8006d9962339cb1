//! What is missed, late and ready, from the schedules, the history and the time alone. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;

use super::{
    MAX_SLOTS,
    clock::{Clock, minute_of},
    history::{History, JobHistory},
    roster::{Roster, Scheduled},
    waits::{Queue, has_restart_left},
};
use crate::domain::{
    Status,
    schedule::{LateCall, Schedule, Slot, SlotStatus, Time},
    text::grouped,
};

const INSTANT: TimeDelta = TimeDelta::milliseconds(1);
/// A look is never quite on time, so even the shortest `catch_up` allows this much.
const ON_TIME: TimeDelta = TimeDelta::minutes(1);

/// By job.
pub(super) type Plan = BTreeMap<String, JobPlan>;

#[derive(Default)]
pub(super) struct JobPlan {
    /// The slots that are to be saved.
    pub changed: BTreeSet<Time>,
    /// Those that this look found to be so.
    pub missed: Vec<Time>,
    pub late: Vec<Time>,
    pub queue: Queue,
    /// The slots for which `on_late` is to be called.
    pub calls: Vec<Time>,
    /// How soon time alone changes something, other than by bringing a new slot.
    pub changes_in: Option<TimeDelta>,
    pub fault: Option<String>,
}

/// Brings the history up to the clock, and says what follows.
pub(super) fn decide(roster: &Roster, history: &mut History, clock: Clock) -> Plan {
    let mut plan = Plan::new();
    // Every job gets its new slots first, since another's may have to wait for them.
    for (name, scheduled) in &roster.jobs {
        let (job, plan) = (history.entry(name.clone()).or_default(), plan.entry(name.clone()).or_default());
        Judge { scheduled, job, plan, clock }.take_in_slots();
    }
    for ((name, scheduled), plan) in roster.jobs.iter().zip(plan.values_mut()) {
        plan.queue = Queue::of(name, roster, history, clock);
        plan.changes_in = plan.queue.restart_in;
        let Some(job) = history.get_mut(name) else { continue };
        Judge { scheduled, job, plan, clock }.judge_open_slots();
    }
    plan
}

struct Judge<'a> {
    scheduled: &'a Scheduled,
    job: &'a mut JobHistory,
    plan: &'a mut JobPlan,
    clock: Clock,
}

impl Judge<'_> {
    fn take_in_slots(&mut self) {
        let waited: Vec<Time> =
            self.job.slots.values().filter(|slot| slot.status == SlotStatus::Waiting).map(|slot| slot.time).collect();
        let new = self.advance();
        let recorded = self.job.slots.range(..=self.clock.now).next_back().map(|(time, _)| *time);
        let latest = recorded.max(new.last().copied());
        for time in waited {
            if let Some(miss) = self.miss_of(time, latest) {
                self.miss(time, miss, miss != Miss::Paused);
            }
        }
        for time in new {
            match (self.miss_of(time, latest), self.job.slots.get_mut(&time)) {
                (Some(miss), None) => self.miss(time, miss, false),
                // A backfill came first.
                (Some(_), Some(_)) => continue,
                (None, Some(slot)) => slot.is_watched = slot.status != SlotStatus::COMPLETED,
                (None, None) => drop(self.job.slots.insert(time, Slot { time, is_watched: true, ..Slot::default() })),
            }
            self.plan.changed.insert(time);
        }
    }

    /// The slots since the last look. Time that has been seen is never seen again, whatever the clock or an edit does.
    fn advance(&mut self) -> Vec<Time> {
        let Schedule { timetable, start, .. } = &self.scheduled.schedule;
        let (horizon, before_start) = (minute_of(self.clock.horizon), start.map(|start| start - INSTANT));
        let from = self.job.seen_until.max(before_start).unwrap_or(self.clock.horizon - INSTANT);
        if timetable.has_more_than(MAX_SLOTS, from, horizon) {
            let (limit, from) = (grouped(MAX_SLOTS as u64), timetable.zone.label(from + INSTANT));
            self.plan.fault = Some(format!("it has had over {limit} slots since {from}; give it a later `start`"));
            return Vec::new();
        }
        let first_seen = self.job.seen_until.unwrap_or(self.clock.horizon - INSTANT);
        self.job.seen_until = Some(first_seen.max(horizon));
        if from < horizon { timetable.after(from).take_while(|slot| *slot <= horizon).collect() } else { Vec::new() }
    }

    fn miss_of(&self, time: Time, latest: Option<Time>) -> Option<Miss> {
        let age = self.clock.now - time;
        match self.scheduled.schedule.catch_up {
            _ if self.job.pauses.iter().any(|pause| pause.covers(time)) => Some(Miss::Paused),
            Some(catch_up) => (age >= ON_TIME && time + catch_up < self.clock.now).then_some(Miss::TooOld),
            None => (Some(time) < latest).then_some(Miss::Overtaken),
        }
    }

    fn miss(&mut self, time: Time, miss: Miss, has_waited: bool) {
        let slot = self.job.slots.entry(time).or_insert_with(|| Slot { time, ..Slot::default() });
        (slot.status, slot.is_watched, slot.is_late) = (SlotStatus::Missed, false, false);
        slot.reason = Some(miss.reason().into());
        if has_waited && slot.late_call.is_none() {
            tell(slot, self.scheduled, format!("has waited too long, and is missed: {}", miss.reason()));
        }
        self.plan.missed.push(time);
        self.plan.changed.insert(time);
    }

    fn judge_open_slots(&mut self) {
        let (schedule, plan) = (&self.scheduled.schedule, &mut *self.plan);
        for slot in self.job.slots.values_mut() {
            let before = (slot.may_restart, slot.is_watched);
            // What is over stays over, so that adding `restart` or `deadline` to a job stirs up nothing old.
            slot.may_restart &= has_restart_left(schedule, slot);
            match schedule.deadline.filter(|_| slot.is_watched).map(|deadline| slot.time + deadline - self.clock.now) {
                None => {
                    slot.is_watched &=
                        slot.status == SlotStatus::Waiting || slot.status.is_running() || slot.may_restart
                }
                Some(left) if left > TimeDelta::zero() => {
                    plan.changes_in = Some(plan.changes_in.map_or(left, |soon| soon.min(left)))
                }
                Some(_) => {
                    (slot.is_watched, slot.is_late) = (false, slot.status != SlotStatus::Launched(Status::Abandoned));
                    tell(slot, self.scheduled, format!("is late: {}", state_in_words(slot, &plan.queue)));
                    plan.late.push(slot.time);
                }
            }
            plan.changed.extend((before != (slot.may_restart, slot.is_watched)).then_some(slot.time));
            plan.calls.extend((slot.late_call == Some(LateCall::Due)).then_some(slot.time));
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Miss {
    Paused,
    TooOld,
    Overtaken,
}

impl Miss {
    fn reason(self) -> &'static str {
        match self {
            Self::Paused => "the schedule was paused",
            Self::TooOld => "`catch_up` had run out",
            Self::Overtaken => "a later slot was due, and there is no `catch_up`",
        }
    }
}

fn tell(slot: &mut Slot, scheduled: &Scheduled, reason: String) {
    slot.late_reason = Some(reason);
    slot.late_call = Some(if scheduled.has_on_late { LateCall::Due } else { LateCall::Made });
}

fn state_in_words(slot: &Slot, queue: &Queue) -> String {
    let execution = slot.execution_id.map_or_else(|| "its run".into(), |id| format!("#{id}"));
    match slot.status.of_execution() {
        None => match (queue.waiting.get(&slot.time), &slot.reason) {
            (Some(wait), _) => format!("it {wait}"),
            (None, Some(refusal)) => format!("it can't start: {refusal}"),
            (None, None) => "it has not begun".into(),
        },
        Some(status) if status.is_running() => format!("{execution} is still running"),
        Some(Status::Failed) => format!("{execution} failed"),
        Some(status) => format!("{execution} was {}", status.as_str().to_lowercase()),
    }
}
