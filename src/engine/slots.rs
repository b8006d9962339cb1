//! Launches a job for a slot. The slot is checked and taken in the launch's own transaction, so it runs once.

use std::sync::Arc;

use super::{
    execution::Launched,
    facts::Facts,
    facts::Given,
    launch::{Launch, RestartOptions, allowed, instance_key},
    operator::Operator,
    operator_error::{Operated, OperatorError, WayOn},
};
use crate::{
    definition::Job,
    domain::{
        Context, JobExecution, Result, Secrets, Status,
        schedule::{InstanceSlot, Slot, SlotStatus, Time},
    },
    repository::{Durability, Instance, Tables},
};

/// Why a slot is to be launched.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum SlotClaim {
    /// A look found it waiting.
    Due,
    /// A look found that this execution of it has failed.
    Restart(i64),
    Backfill {
        rerun: bool,
    },
}

pub(crate) enum SlotLaunch {
    Launched(Box<Launched>),
    /// Nothing was launched, because the slot has an instance, or one with its identifying values exists.
    Found(Slot),
    /// It is no longer as the look found it.
    Overtaken,
}

impl Operator {
    pub(crate) fn launch_slot(
        &self,
        job: &Arc<Job>,
        time: Time,
        claim: SlotClaim,
        given: &Given,
    ) -> Operated<SlotLaunch> {
        // Synced, so that not even a power cut lets a slot begin twice.
        let launch = self.in_launch(Durability::Synced, job, given, None, |launch| launch.claim_slot(time, claim))?;
        if let SlotLaunch::Launched(launched) = &launch {
            launched.settle_in();
        }
        Ok(launch)
    }
}

/// The instance that has a slot's identifying values.
#[derive(Clone, Copy)]
pub(crate) struct Match {
    pub instance_id: i64,
    pub status: Status,
    /// None once it is purged.
    pub execution_id: Option<i64>,
}

/// It records nothing.
pub(crate) fn find_match(tables: &Tables, job: &Job, slot: InstanceSlot, given: &Given) -> Result<Option<Match>> {
    let instance = Instance::new(tables, &job.track(given.profile.name())?, Some(slot))?;
    let mut facts = Facts::gather_onto(Secrets::new(tables.sealing_key()?), job, &instance)?;
    facts.resolve_params(tables, job, given, &Context::default())?;
    let Some(same) = tables.instance_with_key(&job.outline.name, &facts.track, &instance_key(job, &facts))? else {
        return Ok(None);
    };
    let latest = tables.latest_of_instance(same.id)?;
    let status = latest.as_ref().map(|latest| latest.status).or(same.purged_status);
    Ok(status.map(|status| Match { instance_id: same.id, status, execution_id: latest.map(|latest| latest.id) }))
}

/// Whether only a new instance can do the work of one that stands so.
pub(crate) fn is_beyond_restart(job: &Job, status: Status) -> bool {
    matches!(status, Status::Completed | Status::Abandoned) || (!status.is_running() && !job.outline.restartable)
}

impl Launch<'_> {
    fn claim_slot(&self, time: Time, claim: SlotClaim) -> Result<Operated<SlotLaunch>> {
        let name = &self
            .tables
            .open_track(&allowed!(self.job.track(self.given.profile.name()).map_err(OperatorError::invalid)))?;
        let slot = self.tables.slot(name, time)?;
        match (claim, slot) {
            (SlotClaim::Backfill { rerun }, slot) => self.backfill(time, slot, rerun),
            _ if self.tables.is_paused(name)? => Ok(Ok(SlotLaunch::Overtaken)),
            (SlotClaim::Due, Some(slot)) if slot.status == SlotStatus::Waiting => {
                self.first_run(InstanceSlot { time, is_backfill: false }, false)
            }
            (SlotClaim::Restart(id), Some(slot)) if slot.may_restart && slot.execution_id == Some(id) => {
                let launched = allowed!(self.restart_slot(time, id)?);
                let restarted = self.tables.slot(name, time)?.unwrap_or_default();
                self.tables.save_slot(name, &Slot { restart_count: slot.restart_count + 1, ..restarted })?;
                Ok(Ok(launched))
            }
            _ => Ok(Ok(SlotLaunch::Overtaken)),
        }
    }

    fn backfill(&self, time: Time, slot: Option<Slot>, rerun: bool) -> Result<Operated<SlotLaunch>> {
        let looking_back = InstanceSlot { time, is_backfill: true };
        let Some((status, slot)) = slot.and_then(|slot| Some((slot.status.of_execution()?, slot))) else {
            return self.first_run(looking_back, rerun);
        };
        match slot.execution_id {
            _ if rerun && is_beyond_restart(self.job, status) => self.first_run(looking_back, true),
            Some(id) if status == Status::Failed && self.job.outline.restartable => self.restart_slot(time, id),
            _ => Ok(Ok(SlotLaunch::Found(slot))),
        }
    }

    /// As `run` would: an instance with the same identifying values is restarted if it has failed, and else left alone.
    fn first_run(&self, slot: InstanceSlot, rerun: bool) -> Result<Operated<SlotLaunch>> {
        let (instance, facts) =
            allowed!(self.new_instance(&Context::default(), Some(slot), self.given.profile.name())?);
        if let Some(same) = self.same_instance(&facts)? {
            match self.tables.latest_of_instance(same.id)? {
                latest if rerun && latest.as_ref().is_none_or(|latest| is_beyond_restart(self.job, latest.status)) => {}
                Some(failed) if failed.status == Status::Failed && self.job.outline.restartable => {
                    return self.restart_slot(slot.time, failed.id);
                }
                _ => return Ok(Ok(SlotLaunch::Found(self.tables.link_slot(&facts.track, slot.time, same.id)?))),
            }
        }
        let launched = allowed!(self.begin(instance, facts, JobExecution::default(), Vec::new())?);
        self.take_slot(slot.time, launched)
    }

    fn restart_slot(&self, time: Time, failed_id: i64) -> Result<Operated<SlotLaunch>> {
        let Some(failed) = self.tables.execution(failed_id)? else {
            return Ok(Err(
                OperatorError::refused(format_args!("#{failed_id} is gone")).with_way_on(WayOn::NewInstance)
            ));
        };
        let launched = allowed!(self.restart(&failed, &RestartOptions::default())?);
        self.take_slot(time, launched)
    }

    fn take_slot(&self, time: Time, launched: Launched) -> Result<Operated<SlotLaunch>> {
        self.tables.link_slot(&launched.facts.track, time, launched.execution.instance_id)?;
        Ok(Ok(SlotLaunch::Launched(Box::new(launched))))
    }

    /// The slots of the execution that was rerun now stand as the new instance does.
    pub(super) fn pass_slots_on(&self, track: &str, earlier: &JobExecution, rerun: &JobExecution) -> Result<()> {
        let mut times = self.tables.slots_of_instance(earlier.instance_id)?;
        if let Some(time) = earlier.slot {
            times.extend(self.tables.slot(track, time)?.map(|slot| slot.time));
        }
        times.into_iter().try_for_each(|time| self.tables.link_slot(track, time, rerun.instance_id).map(drop))
    }
}
