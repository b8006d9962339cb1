//! The part of the repository that deciding needs. Its size doesn't grow with the number of slots that are over.

use std::collections::{BTreeMap, BTreeSet};

use super::roster::Roster;
use crate::{
    domain::{
        Result,
        schedule::{Pause, Slot, SlotStatus, Time},
    },
    repository::{SeenSchedule, Tables},
};

/// By job.
pub(super) type History = BTreeMap<String, JobHistory>;

#[derive(Default)]
pub(super) struct JobHistory {
    /// The name that it is kept under.
    pub track: String,
    /// Every slot up to this time is recorded. None before the first look.
    pub seen_until: Option<Time>,
    pub pauses: Vec<Pause>,
    /// At least those that are open, the first that is unfinished if order matters, and all that a slot which has yet
    /// to be launched, of this job or of one after it, can depend on.
    pub slots: BTreeMap<Time, Slot>,
    /// Whether any execution of the job is, with a slot or without.
    pub is_running: bool,
    /// Slots whose launch has just been refused, and is not to be tried again yet.
    pub deferred: BTreeSet<Time>,
    /// How many of `slots` were late when they were read.
    pub late_when_read: u64,
}

impl JobHistory {
    pub fn is_paused(&self) -> bool {
        self.pauses.iter().any(|pause| pause.until.is_none())
    }

    pub fn late_count(&self) -> u64 {
        self.slots.values().filter(|slot| slot.is_late).count() as u64
    }

    /// No slot before this can still be launched for the first time.
    fn settled_until(&self) -> Time {
        let waiting = self.slots.values().find(|slot| slot.status == SlotStatus::Waiting).map(|slot| slot.time);
        waiting.or(self.seen_until).unwrap_or_default()
    }

    fn add(&mut self, slots: impl IntoIterator<Item = Slot>) {
        self.slots.extend(slots.into_iter().map(|slot| (slot.time, slot)));
    }
}

pub(super) fn read(tables: &Tables, roster: &Roster, seen: &BTreeMap<String, SeenSchedule>) -> Result<History> {
    let (mut history, mut jobs_by_track) = (History::new(), BTreeMap::new());
    for (name, scheduled) in &roster.jobs {
        let track = tables.track_name(&scheduled.track)?;
        jobs_by_track.insert(track.clone(), name);
        let seen_until = seen.get(&track).map(|seen| seen.seen_until);
        history.insert(name.clone(), JobHistory { track, seen_until, ..Default::default() });
    }
    for (track, pause) in tables.pauses()? {
        if let Some(job) = jobs_by_track.get(&track).and_then(|name| history.get_mut(*name)) {
            job.pauses.push(pause);
        }
    }
    for name in tables.running_jobs()? {
        history.entry(name).and_modify(|job| job.is_running = true);
    }
    for (track, slot) in tables.open_slots()? {
        if let Some(job) = jobs_by_track.get(&track).and_then(|name| history.get_mut(*name)) {
            job.add([slot]);
        }
    }
    for (name, from) in needed_from(roster, &history) {
        let (Some(job), Some(scheduled)) = (history.get_mut(name), roster.jobs.get(name)) else { continue };
        job.add(tables.slots_from(&job.track, from)?);
        if scheduled.schedule.in_order {
            job.add(tables.first_unfinished_slot(&job.track)?);
        }
    }
    history.values_mut().for_each(|job| job.late_when_read = job.late_count());
    Ok(history)
}

/// For each job, the time from which on it, or a job that runs after it, has slots to decide on.
pub(super) fn needed_from<'a>(roster: &'a Roster, history: &History) -> BTreeMap<&'a str, Time> {
    let mut needed = BTreeMap::<&str, Time>::new();
    for ((name, scheduled), job) in roster.jobs.iter().zip(history.values()) {
        let from = job.settled_until();
        for name in scheduled.schedule.after.iter().chain([name]) {
            needed.entry(name).and_modify(|earliest| *earliest = from.min(*earliest)).or_insert(from);
        }
    }
    needed
}
