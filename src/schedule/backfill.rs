//! The slots of some past days, and what running them would do.

use chrono::{Days, NaiveDate, TimeDelta};

use super::{
    MAX_SLOTS,
    report::{Action, Entry},
};
use crate::{
    definition::Job,
    domain::{
        Error, Result, Status,
        schedule::{InstanceSlot, Time, Timetable},
        text::grouped,
    },
    engine::{Given, find_match, is_beyond_restart},
    repository::Tables,
};

pub(crate) struct Backfill<'a> {
    job: &'a Job,
    /// Oldest first.
    pub slots: Vec<Time>,
}

impl<'a> Backfill<'a> {
    pub fn new(job: &'a Job, from: NaiveDate, to: NaiveDate, now: Time) -> Result<Self> {
        if from > to {
            return Err(Error::fatal(format_args!("the first day, {from}, is after the last, {to}")).hint("swap them"));
        }
        let timetable = match &job.schedule {
            Some(schedule) => schedule.timetable.clone(),
            None => {
                Timetable { cron: "@daily".parse().map_err(Error::fatal)?, zone: job.zone, except: Default::default() }
            }
        };
        let (start, end) = (job.zone.start_of(from), job.zone.start_of(to + Days::new(1)));
        let before_start = start - TimeDelta::milliseconds(1);
        if let Some(slot) = timetable.next_after(now.max(before_start)).filter(|slot| *slot < end) {
            let fault = format!("the slot {} is in the future", job.zone.label(slot));
            return Err(Error::fatal(fault).hint("end the backfill on a day before it"));
        }
        if timetable.has_more_than(MAX_SLOTS, start, end) {
            let fault = format!("those days have over {} slots", grouped(MAX_SLOTS as u64));
            return Err(Error::fatal(fault).hint("take fewer at a time"));
        }
        let slots = timetable.after(before_start).take_while(|slot| *slot < end).collect();
        Ok(Self { job, slots })
    }

    /// Given the value that tells slots apart, one instance would stand for them all, and their work stay undone.
    pub fn check_given(&self, given: &Given) -> Result<()> {
        self.job.params.check_names(&given.values)?;
        match self.job.params.pinned_by(&given.values).filter(|_| self.slots.len() > 1) {
            Some(name) => Err(Error::fatal(format_args!(
                "with `{name}` given, all {} slots have the same identifying values",
                grouped(self.slots.len() as u64)
            ))
            .hint("leave it out, and each slot has its own")),
            None => Ok(()),
        }
    }

    pub fn entry(&self, slot: Time, action: Action) -> Entry {
        Entry::new(&self.job.outline.name, self.job.zone, slot, action)
    }

    /// What would be done about one of the slots.
    pub fn foresee(&self, tables: &Tables, time: Time, given: &Given, rerun: bool) -> Result<Entry> {
        self.check_given(given)?;
        let track = tables.track_name(&self.job.track(given.profile.name())?)?;
        let slot = tables.slot(&track, time)?.unwrap_or_default();
        let (status, execution_id) = match slot.status.of_execution() {
            None => find_match(tables, self.job, InstanceSlot { time, is_backfill: true }, given)?
                .map_or((None, None), |found| (Some(found.status), found.execution_id)),
            status => (status, slot.execution_id),
        };
        Ok(match status {
            None => self.entry(time, Action::Run),
            Some(status) if rerun && is_beyond_restart(self.job, status) => self.entry(time, Action::Run),
            Some(Status::Failed) if self.job.outline.restartable => self.entry(time, Action::Restart),
            Some(status) => self.entry(time, Action::Done).found(execution_id, status),
        })
    }
}
