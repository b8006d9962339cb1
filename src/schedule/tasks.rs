//! The tasks of one dispatcher: which may start, and what has come of them.

use std::{
    collections::HashMap,
    sync::mpsc::Sender,
    time::{Duration, Instant},
};

use super::{
    decide::Plan,
    report::{Action, Entry, News},
    roster::Roster,
    task::{Answer, Progress, Spawner, Task},
};
use crate::{
    domain::{
        Result, Status, Track, Zone,
        schedule::{Slot, SlotStatus, Time},
    },
    engine::SlotClaim,
    repository::{Durability, Repository},
};

/// Calls of `on_late` don't count as runs, since it is when the runs hang that they are needed.
const MAX_CALLS: usize = 16;
/// For a scheduler. `due` tries a refused task only once.
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(50);

pub(super) struct Tasks<'a> {
    repository: &'a Repository,
    spawner: Spawner,
    max_runs: usize,
    is_for_ever: bool,
    tell: &'a dyn Fn(News),
    /// From the last look, in the order in which they get room. Each job has one launch and one call at most.
    queue: Vec<Task>,
    under_way: Vec<UnderWay>,
    refused_launches: HashMap<(String, Time), Instant>,
    refused_calls: HashMap<(String, Time), Instant>,
    have_all_completed: bool,
}

struct UnderWay {
    task: Task,
    track: Track,
    zone: Zone,
    is_concurrent: bool,
    /// Once its run has begun.
    run: Option<Entry>,
}

impl<'a> Tasks<'a> {
    pub fn new(
        repository: &'a Repository,
        progress: Sender<Progress>,
        max_runs: usize,
        is_for_ever: bool,
        tell: &'a dyn Fn(News),
    ) -> Result<Self> {
        Ok(Self {
            spawner: Spawner::new(repository.path(), progress)?,
            repository,
            max_runs,
            is_for_ever,
            tell,
            queue: Vec::new(),
            under_way: Vec::new(),
            refused_launches: HashMap::new(),
            refused_calls: HashMap::new(),
            have_all_completed: true,
        })
    }

    pub fn is_idle(&self) -> bool {
        self.under_way.is_empty()
    }

    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn have_all_completed(&self) -> bool {
        self.have_all_completed
    }

    pub fn deferred_launches(&mut self) -> Vec<(String, Time)> {
        for refused in [&mut self.refused_launches, &mut self.refused_calls] {
            refused.retain(|_, since| !self.is_for_ever || since.elapsed() < TRY_AGAIN_AFTER);
        }
        self.refused_launches.keys().cloned().collect()
    }

    pub fn follow(&mut self, plan: &Plan) {
        let mut queue = Vec::new();
        for (job, plan) in plan {
            let call = plan.calls.iter().find(|slot| !self.refused_calls.contains_key(&(job.clone(), **slot)));
            queue.extend(call.map(|slot| Task { job: job.clone(), slot: *slot, claim: None }));
            let launch = plan.queue.ready.first();
            queue.extend(launch.map(|(slot, claim)| Task { job: job.clone(), slot: *slot, claim: Some(*claim) }));
        }
        // Until a launch has begun its run, the look can't know of it. A job's calls are made one by one.
        queue.retain(|task| self.like(task).all(|other| other.task.job != task.job || other.run.is_some()));
        queue.sort_by_cached_key(|task| {
            (task.claim.is_some(), self.like(task).filter(|other| other.task.job == task.job).count(), task.slot)
        });
        self.queue = queue;
    }

    /// The launches under way, or the calls.
    fn like(&self, task: &Task) -> impl Iterator<Item = &UnderWay> {
        self.under_way.iter().filter(|other| other.task.claim.is_some() == task.claim.is_some())
    }

    pub fn start_ready(&mut self, roster: &Roster) {
        for task in std::mem::take(&mut self.queue) {
            let Some(scheduled) = roster.jobs.get(&task.job) else { continue };
            if !self.has_room_for(&task, roster) {
                self.queue.push(task);
                continue;
            }
            self.spawner.spawn(task.clone(), &scheduled.file, roster.profile.as_deref());
            let (zone, is_concurrent) = (scheduled.schedule.timetable.zone, scheduled.is_concurrent);
            self.under_way.push(UnderWay { task, track: scheduled.track.clone(), zone, is_concurrent, run: None });
        }
    }

    /// A scheduler's last place is not for a job that has a run already, so that one whose runs hang can't take all.
    fn has_room_for(&self, task: &Task, roster: &Roster) -> bool {
        let is_greedy =
            self.is_for_ever && roster.jobs.len() > 1 && self.like(task).any(|other| other.task.job == task.job);
        let places = if task.claim.is_some() { self.max_runs } else { MAX_CALLS };
        self.like(task).count() + usize::from(is_greedy) < places
    }

    /// Tells whether a look might now find more to start.
    pub fn on_progress(&mut self, progress: Progress) -> bool {
        let (Progress::Answered(task, _) | Progress::Ended(task)) = &progress;
        let Some(at) = self.under_way.iter().position(|one| one.task == *task) else { return true };
        let outcome = match progress {
            Progress::Answered(_, answer) => self.on_answer(at, answer),
            Progress::Ended(_) => self.under_way.remove(at).run.map_or(Ok(()), |run| self.on_end(run)).map(|()| true),
        };
        outcome.unwrap_or_else(|error| {
            self.have_all_completed = false;
            (self.tell)(News::Fault(format!("error: {error}")));
            true
        })
    }

    fn on_answer(&mut self, at: usize, answer: Answer) -> Result<bool> {
        let UnderWay { task, track, zone, is_concurrent, run } = &mut self.under_way[at];
        let entry = Entry::new(&task.job, *zone, task.slot, Action::Run);
        match answer {
            Answer::Launched { execution_id, is_restart } => {
                let action = if is_restart { Action::Restart } else { Action::Run };
                let entry = Entry { action, ..entry.with_execution(Some(execution_id), Some(Status::Started)) };
                (self.tell)(News::Began(run.insert(entry).clone()));
                return Ok(*is_concurrent);
            }
            Answer::Found { execution_id, status } => {
                self.have_all_completed &= status == Status::Completed || status.is_running();
                (self.tell)(News::Entries(vec![entry.found(execution_id, status)]));
            }
            Answer::NothingLeft => {}
            Answer::Refused(why) => {
                let (track, claim) = (self.repository.read(|tables| tables.track_name(track))?, task.claim);
                self.on_refusal(entry, &track, claim, why)?;
            }
        }
        Ok(false)
    }

    fn on_refusal(
        &mut self,
        Entry { job, slot, zone, .. }: Entry,
        track: &str,
        claim: Option<SlotClaim>,
        why: String,
    ) -> Result<()> {
        let fault = if claim.is_some() { " can't start" } else { "" };
        (self.tell)(News::Fault(format!("error: {job} for {}{fault}: {why}", zone.label(slot))));
        let refused = if claim.is_some() { &mut self.refused_launches } else { &mut self.refused_calls };
        refused.insert((job, slot), Instant::now());
        let Some(claim) = claim else { return Ok(()) };
        self.have_all_completed = false;
        self.repository.write(Durability::Buffered, |tables| match (claim, tables.slot(track, slot)?) {
            (SlotClaim::Due, Some(slot)) if slot.status == SlotStatus::Waiting => {
                tables.save_slot(track, &Slot { reason: Some(why), ..slot })
            }
            // It counts, so that a restart which will always be refused comes to an end.
            (SlotClaim::Restart(failed), Some(slot)) if slot.execution_id == Some(failed) => {
                tables.save_slot(track, &Slot { reason: Some(why), restart_count: slot.restart_count + 1, ..slot })
            }
            _ => Ok(()),
        })
    }

    fn on_end(&mut self, run: Entry) -> Result<()> {
        self.repository.recover()?;
        let ended = self.repository.read(|tables| tables.execution(run.execution_id.unwrap_or_default()))?;
        // Only what is over can have been purged in the meantime.
        let (status, reason) = ended.map_or((Status::Completed, None), |ended| (ended.status, ended.exit_message));
        self.have_all_completed &= status == Status::Completed;
        (self.tell)(News::Entries(vec![Entry { status: Some(status), reason, ..run }]));
        Ok(())
    }
}
