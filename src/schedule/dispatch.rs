//! The loop of `due` and `scheduler`: it looks when there may be something to see, and starts what is ready.

use std::{
    collections::HashSet,
    sync::mpsc::{self, Receiver},
    time::{Duration, Instant},
};

use super::{
    clock::{Clock, minute_of},
    decide::Plan,
    look::look,
    report::{self, Entry, News},
    roster::Folder,
    task::Progress,
    tasks::Tasks,
};
use crate::{
    domain::{Result, now, schedule::Time},
    repository::Repository,
};

const TICK: Duration = Duration::from_millis(200);
/// While a plan is this fresh and has slots left to start, no look is needed to start them.
const PLAN_KEEPS: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(crate) enum Mode {
    /// Until all that was due at the start, or at this pretended time, has ended.
    Once(Option<Time>),
    ForEver,
}

pub(crate) struct Dispatcher<'a> {
    repository: &'a Repository,
    folder: Folder,
    mode: Mode,
    tasks: Tasks<'a>,
    progress: Receiver<Progress>,
    tell: &'a dyn Fn(News),
    began_at: Time,
    scanned: Instant,
    last_look: Option<LastLook>,
    /// Whether something has happened that the last look didn't see.
    is_stale: bool,
    /// Those that have been told, and still hold.
    faults: Vec<String>,
    has_met_fault: bool,
    waiting: Vec<Entry>,
}

struct LastLook {
    when: Instant,
    minute: Time,
    changes_at: Option<Time>,
    data_version: i64,
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        repository: &'a Repository,
        folder: Folder,
        mode: Mode,
        max_runs: usize,
        tell: &'a dyn Fn(News),
    ) -> Result<Self> {
        let (sender, progress) = mpsc::channel();
        Ok(Self {
            tasks: Tasks::new(repository, sender, max_runs, matches!(mode, Mode::ForEver), tell)?,
            repository,
            folder,
            mode,
            progress,
            tell,
            began_at: now(),
            scanned: Instant::now(),
            last_look: None,
            is_stale: true,
            faults: Vec::new(),
            has_met_fault: false,
            waiting: Vec::new(),
        })
    }

    /// Tells whether every job file was sound, and every run completed. Only `Mode::Once` returns.
    pub fn run(mut self) -> Result<bool> {
        loop {
            match (self.look_if_needed(), self.mode) {
                (Err(error), Mode::Once(_)) => return Err(error),
                (Err(error), Mode::ForEver) => self.tell_faults(vec![format!("error: {error}")]),
                (Ok(()), _) => self.tasks.start_ready(&self.folder.roster),
            }
            if matches!(self.mode, Mode::Once(_)) && self.tasks.is_idle() && !self.is_stale {
                (self.tell)(News::Entries(self.waiting));
                return Ok(!self.has_met_fault && self.tasks.have_all_completed());
            }
            let first = self.progress.recv_timeout(TICK).ok();
            for progress in first.into_iter().chain(self.progress.try_iter()) {
                self.is_stale |= self.tasks.on_progress(progress);
            }
        }
    }

    fn look_if_needed(&mut self) -> Result<()> {
        let real = now();
        let is_new_minute = self.last_look.as_ref().is_some_and(|last| last.minute != minute_of(real));
        // The files are read before new slots are, so that an edit holds from the next slot on.
        if is_new_minute || self.scanned.elapsed() >= self.folder.rest() {
            self.is_stale |= self.folder.scan();
            self.scanned = Instant::now();
        }
        self.is_stale |= self.repository.recover()?;
        let Some(last) = &self.last_look else { return self.look() };
        let is_time = is_new_minute || last.changes_at.is_some_and(|time| time <= real);
        let has_work = self.tasks.has_queue() && last.when.elapsed() < PLAN_KEEPS;
        // Every run writes several times a second, so a long roster is looked at less often for that reason alone.
        let has_rested = last.when.elapsed() >= Duration::from_micros(500) * self.folder.roster.jobs.len() as u32;
        let has_news = has_rested && self.repository.data_version()? != last.data_version;
        if is_time || ((self.is_stale || has_news) && !has_work) { self.look() } else { Ok(()) }
    }

    fn look(&mut self) -> Result<()> {
        let clock = match self.mode {
            Mode::Once(None) => Clock { horizon: self.began_at, ..Clock::at(None) },
            Mode::Once(pretended) => Clock::at(pretended),
            Mode::ForEver => Clock::at(None),
        };
        let data_version = self.repository.data_version()?;
        let survey = look(self.repository, &self.folder, clock, &self.tasks.deferred_launches())?;
        let plan = &survey.plan;
        let changes_at = plan.values().filter_map(|plan| plan.changes_in).min().map(|left| clock.real + left);
        self.last_look =
            Some(LastLook { when: Instant::now(), minute: minute_of(clock.real), changes_at, data_version });
        self.is_stale = false;
        self.tell_faults(report::faults(&self.folder.roster, plan));
        (self.tell)(News::Entries(report::done_by_hand(&self.folder.roster, &survey)));
        (self.tell)(News::Entries(report::findings(&self.folder.roster, &survey.history, plan)));
        self.note_waiting(plan);
        self.tasks.follow(plan);
        Ok(())
    }

    /// `due` tells of them once, at its end, and `scheduler` when they begin to wait.
    fn note_waiting(&mut self, plan: &Plan) {
        let before = std::mem::replace(&mut self.waiting, report::waiting(&self.folder.roster, plan));
        if matches!(self.mode, Mode::ForEver) {
            let told: HashSet<_> = before.iter().map(|entry| (&entry.job, entry.slot)).collect();
            let is_new = |entry: &&Entry| !told.contains(&(&entry.job, entry.slot));
            (self.tell)(News::Entries(self.waiting.iter().filter(is_new).cloned().collect()));
        }
    }

    fn tell_faults(&mut self, faults: Vec<String>) {
        faults
            .iter()
            .filter(|fault| !self.faults.contains(fault))
            .for_each(|fault| (self.tell)(News::Fault(fault.clone())));
        self.has_met_fault |= !faults.is_empty();
        self.faults = faults;
    }
}
