//! What must hold in the simulation, judged by what has really happened.

use std::collections::BTreeSet;

use super::{Truth, World};
use crate::{
    domain::{
        Status,
        schedule::{SlotStatus, Time},
    },
    engine::SlotClaim,
    schedule::decide::JobPlan,
};

impl World {
    pub(super) fn check_launch(&self, name: &str, time: Time, claim: SlotClaim) {
        let (job, truth, history) = (&self.roster.jobs[name], &self.truths[name], &self.history[name]);
        let statuses = || history.slots.keys().filter_map(|slot| Some((*slot, *truth.statuses.get(slot)?)));
        assert!(time <= self.now && !history.is_paused() && !truth.missed.contains(&time));
        assert!(job.is_concurrent || statuses().all(|(_, status)| !status.is_running()));
        let is_over = |status| matches!(status, Status::Completed | Status::Abandoned);
        assert!(!job.schedule.in_order || statuses().all(|(slot, status)| slot >= time || is_over(status)));
        if claim != SlotClaim::Due {
            let restart = job.schedule.restart.unwrap();
            assert_eq!(truth.statuses[&time], Status::Failed);
            assert!(*truth.restarts.get(&time).unwrap_or(&0) < restart.limit);
            return assert!(history.slots[&time].ended_at.unwrap() + restart.after <= self.now);
        }
        assert!(!history.pauses.iter().any(|pause| pause.covers(time)));
        assert!(self.others_have_completed(name, time), "{name} ran {time} too soon");
    }

    fn others_have_completed(&self, name: &str, time: Time) -> bool {
        self.roster.jobs[name].schedule.after.iter().map(|other| &self.truths[other]).all(|other| {
            let needed = other.oracle.slots.range(..=time).next_back();
            needed.is_none_or(|slot| other.statuses.get(slot) == Some(&Status::Completed))
        })
    }

    /// Not all have completed, and none has failed or been missed.
    fn others_are_under_way(&self, name: &str, time: Time) -> bool {
        let is_hopeful = |other: &Truth| {
            other.oracle.slots.range(..=time).next_back().is_none_or(|slot| match other.statuses.get(slot) {
                Some(status) => *status == Status::Completed || status.is_running(),
                None => !other.missed.contains(slot),
            })
        };
        !self.others_have_completed(name, time)
            && self.roster.jobs[name].schedule.after.iter().all(|other| is_hopeful(&self.truths[other]))
    }

    pub(super) fn check_look(&self, name: &str, plan: &JobPlan) {
        let (schedule, truth, history) = (&self.roster.jobs[name].schedule, &self.truths[name], &self.history[name]);
        let is_wanted = |time: Time| match schedule.catch_up {
            _ if history.pauses.iter().any(|pause| pause.covers(time)) => false,
            Some(catch_up) => self.now <= time + catch_up,
            None => truth.oracle.slots.range(..=self.now).next_back() <= Some(&time),
        };
        assert!(!plan.missed.iter().any(|time| is_wanted(*time)), "{name} missed a slot for no reason");
        for time in &plan.late {
            assert!(*time + schedule.deadline.unwrap() <= self.now && !truth.missed.contains(time));
            assert_ne!(truth.statuses.get(time), Some(&Status::Completed));
        }
        for slot in history.slots.values().filter(|slot| slot.status == SlotStatus::Waiting && slot.time <= self.now) {
            assert!(is_wanted(slot.time), "{name} should have missed {}", slot.time);
            let is_overdue = schedule.deadline.is_some_and(|deadline| slot.time + deadline <= self.now);
            assert!(!is_overdue || slot.late_call.is_some(), "{name} should be late for {}", slot.time);
            let is_first = history
                .slots
                .range(..slot.time)
                .all(|(_, earlier)| earlier.status != SlotStatus::Waiting && !earlier.status.is_unfinished());
            let would_overtake = history
                .slots
                .range(..slot.time)
                .any(|(time, earlier)| earlier.status == SlotStatus::Waiting && self.others_are_under_way(name, *time));
            let is_free =
                !history.is_running && !history.is_paused() && (is_first || !schedule.in_order) && !would_overtake;
            let is_ready = plan.queue.ready.contains(&(slot.time, SlotClaim::Due));
            assert!(
                is_ready || !is_free || !self.others_have_completed(name, slot.time),
                "{name} holds {} back",
                slot.time
            );
            assert_ne!(is_ready, plan.queue.waiting.contains_key(&slot.time));
        }
    }

    pub(super) fn check_end(&self) {
        for (name, truth) in &self.truths {
            let slots = &self.history[name].slots;
            let recorded: BTreeSet<Time> = slots.keys().chain(&truth.put_away).copied().collect();
            assert_eq!(recorded.symmetric_difference(&truth.oracle.slots).next(), None, "{name}");
            for time in &truth.oracle.slots {
                let still_waits = slots.get(time).is_some_and(|slot| slot.status == SlotStatus::Waiting);
                let fates = [truth.run.contains(time), truth.missed.contains(time), still_waits];
                assert_eq!(fates.iter().filter(|fate| **fate).count(), 1, "{name} at {time}: {fates:?}");
            }
        }
        let total = |count: fn(&Truth) -> usize| self.truths.values().map(count).sum::<usize>();
        let totals =
            [total(|t| t.run.len()), total(|t| t.missed.len()), total(|t| t.restarts.len()), total(|t| t.told.len())];
        assert!(totals.iter().all(|total| *total > 0), "nothing was put to the test: {totals:?}");
    }
}
