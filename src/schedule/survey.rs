//! Reads the history and decides on it, without recording anything.

use std::collections::BTreeMap;

use super::{
    clock::Clock,
    decide::{JobPlan, Plan, decide},
    history::{self, History},
    roster::Roster,
};
use crate::{
    domain::{
        Result, Status,
        schedule::{InstanceSlot, SlotStatus, Time},
    },
    engine::{Given, Match, find_match},
    repository::{SeenSchedule, Tables},
};

/// Nobody has done more than this of a job's missed slots by hand, and each takes a while to check.
const MOST_MISSED_CHECKED: usize = 1000;
/// These are checked at every look. The others get their turn before they are late or missed.
const MOST_WAITING_CHECKED: usize = 10;

pub(super) struct Survey {
    pub seen: BTreeMap<String, SeenSchedule>,
    pub history: History,
    pub plan: Plan,
    /// Slots that would have been missed, late or kept waiting, but whose work an instance has already done.
    pub done_by_hand: Vec<(String, Time, Match)>,
}

impl Survey {
    pub fn take(tables: &Tables, roster: &Roster, clock: Clock, deferred: &[(String, Time)]) -> Result<Self> {
        let seen = tables.seen_schedules()?;
        let decide_with = |done_by_hand: &[(String, Time, Match)]| {
            let mut history = history::read(tables, roster, &seen)?;
            for (name, time) in deferred {
                history.entry(name.clone()).and_modify(|job| job.deferred.extend([time]));
            }
            for (name, time, found) in done_by_hand {
                let slot = history.entry(name.clone()).or_default().slots.entry(*time).or_default();
                (slot.time, slot.status, slot.execution_id) = (*time, SlotStatus::COMPLETED, found.execution_id);
                (slot.reason, slot.is_watched, slot.is_late) = (None, false, false);
            }
            let plan = decide(roster, &mut history, clock);
            Result::<_>::Ok((history, plan))
        };
        let (history, plan) = decide_with(&[])?;
        let done_by_hand = done_by_hand(tables, roster, &history, &plan);
        let (history, plan) = if done_by_hand.is_empty() { (history, plan) } else { decide_with(&done_by_hand)? };
        Ok(Self { seen, history, plan, done_by_hand })
    }
}

/// A slot that is ready needs no check here: its launch finds the instance.
fn done_by_hand(tables: &Tables, roster: &Roster, history: &History, plan: &Plan) -> Vec<(String, Time, Match)> {
    let mut done = Vec::new();
    for (((name, scheduled), history), plan) in roster.jobs.iter().zip(history.values()).zip(plan.values()) {
        let Some(job) = &scheduled.identifying_job else { continue };
        let has_no_instance =
            |time: &Time| history.slots.get(time).is_some_and(|slot| slot.status.of_execution().is_none());
        for time in doubtful_slots(plan).filter(has_no_instance) {
            // Parameters that can't be worked out match nothing, and the launch says why.
            let found = find_match(
                tables,
                job,
                InstanceSlot { time, is_backfill: false },
                &Given::only(roster.profile.as_deref()),
            )
            .ok()
            .flatten();
            done.extend(
                found.filter(|found| found.status == Status::Completed).map(|found| (name.clone(), time, found)),
            );
        }
    }
    done
}

fn doubtful_slots(plan: &JobPlan) -> impl Iterator<Item = Time> {
    let missed = plan.missed.iter().rev().take(MOST_MISSED_CHECKED);
    let all = missed.chain(&plan.late).chain(plan.queue.waiting.keys().take(MOST_WAITING_CHECKED));
    all.copied().collect::<std::collections::BTreeSet<_>>().into_iter()
}
