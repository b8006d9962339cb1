//! What `due`, `scheduler` and `backfill` have to tell.

use serde::{Serialize, Serializer};

use super::{decide::Plan, history::History, roster::Roster, survey::Survey};
use crate::domain::{
    Status, Zone,
    schedule::{Slot, Time},
    stamp,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Run,
    Restart,
    /// It has an instance that is over.
    Done,
    Waiting,
    Missed,
    Late,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Entry {
    pub job: String,
    #[serde(serialize_with = "stamped")]
    pub slot: Time,
    #[serde(skip)]
    pub zone: Zone,
    pub action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execution_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// Why it waits, is missed or late, or has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

fn stamped<S: Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    stamp(*time).serialize(serializer)
}

impl Entry {
    pub fn new(job: &str, zone: Zone, slot: Time, action: Action) -> Self {
        Self { job: job.into(), slot, zone, action, execution_id: None, status: None, reason: None }
    }

    pub fn with_execution(self, execution_id: Option<i64>, status: Option<Status>) -> Self {
        Self { execution_id, status, ..self }
    }

    /// For a slot that turns out to have an instance, and so is not launched.
    pub fn found(self, execution_id: Option<i64>, status: Status) -> Self {
        let reason = match status {
            Status::Stopped => Some("was stopped on purpose; `restart` resumes it"),
            Status::Failed => Some("has failed, and the job is not restartable; `rerun` starts it anew"),
            Status::Abandoned => Some("was abandoned; `backfill --rerun` runs it again"),
            status => status.is_running().then_some("is running already"),
        };
        let action =
            if matches!(status, Status::Completed | Status::Abandoned) { Action::Done } else { Action::Waiting };
        Self { action, reason: reason.map(String::from), ..self.with_execution(execution_id, Some(status)) }
    }
}

pub(crate) enum News {
    /// A run that is now under way. It is among the entries when it has ended.
    Began(Entry),
    Entries(Vec<Entry>),
    /// Rendered, with its heading.
    Fault(String),
}

pub(super) fn done_by_hand(roster: &Roster, survey: &Survey) -> Vec<Entry> {
    let entries = survey.done_by_hand.iter().filter_map(|(name, time, found)| {
        let zone = roster.jobs.get(name)?.schedule.timetable.zone;
        Some(Entry::new(name, zone, *time, Action::Done).found(found.execution_id, found.status))
    });
    entries.collect()
}

/// What a look found to be missed or late.
pub(super) fn findings(roster: &Roster, history: &History, plan: &Plan) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (((name, scheduled), job), plan) in roster.jobs.iter().zip(history.values()).zip(plan.values()) {
        let entry = |action, slot: &Slot, reason: &Option<String>| Entry {
            reason: reason.clone(),
            ..Entry::new(name, scheduled.schedule.timetable.zone, slot.time, action)
                .with_execution(slot.execution_id, slot.status.of_execution())
        };
        let (missed, late) = (plan.missed.iter(), plan.late.iter());
        entries.extend(
            missed.filter_map(|time| job.slots.get(time)).map(|slot| entry(Action::Missed, slot, &slot.reason)),
        );
        entries.extend(
            late.filter_map(|time| job.slots.get(time)).map(|slot| entry(Action::Late, slot, &slot.late_reason)),
        );
    }
    entries
}

pub(super) fn waiting(roster: &Roster, plan: &Plan) -> Vec<Entry> {
    let of_jobs = roster.jobs.iter().zip(plan.values()).flat_map(|((name, scheduled), plan)| {
        plan.queue.waiting.iter().map(|(time, wait)| Entry {
            reason: Some(wait.clone()),
            ..Entry::new(name, scheduled.schedule.timetable.zone, *time, Action::Waiting)
        })
    });
    of_jobs.collect()
}

/// Of the job files, and of what deciding came upon.
pub(super) fn faults(roster: &Roster, plan: &Plan) -> Vec<String> {
    let of_plan =
        plan.iter().filter_map(|(name, plan)| Some(format!("error: `{name}` doesn't run: {}", plan.fault.as_ref()?)));
    roster.faults().into_iter().chain(of_plan).collect()
}
