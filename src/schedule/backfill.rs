//! The slots of some past days, and what running them would do.

use chrono::NaiveDate;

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
    engine::{Given, is_beyond_restart, matching_status},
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
        let mut slots = Vec::new();
        for slot in timetable.between(from, to) {
            if slot > now {
                let fault = format!("the slot {} is in the future", job.zone.label(slot));
                return Err(Error::fatal(fault).hint("end the backfill on a day before it"));
            }
            if slots.len() == MAX_SLOTS {
                let fault = format!("those days have over {} slots", grouped(MAX_SLOTS as u64));
                return Err(Error::fatal(fault).hint("take fewer at a time"));
            }
            slots.push(slot);
        }
        Ok(Self { job, slots })
    }

    pub fn entry(&self, slot: Time, action: Action) -> Entry {
        Entry::new(&self.job.outline.name, self.job.zone, slot, action)
    }

    /// What would be done about one of the slots.
    pub fn foresee(&self, tables: &Tables, time: Time, given: &Given, rerun: bool) -> Result<Entry> {
        let slot = tables.slot(&self.job.outline.name, time)?.unwrap_or_default();
        let status = match slot.status.of_execution() {
            None => matching_status(tables, self.job, InstanceSlot { time, is_backfill: true }, given)?,
            status => status,
        };
        Ok(match status {
            None => self.entry(time, Action::Run),
            Some(status) if rerun && is_beyond_restart(self.job, status) => self.entry(time, Action::Run),
            Some(Status::Failed) if self.job.outline.restartable => self.entry(time, Action::Restart),
            Some(status) => self.entry(time, Action::Done).found(slot.execution_id, status),
        })
    }
}
