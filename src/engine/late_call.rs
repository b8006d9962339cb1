//! Calls `on_late` for a slot. The call is recorded before it is made, so that nobody is paged twice.

use std::{sync::Arc, time::Duration};

use super::{facts::Facts, facts::Given, operator::Operator, step::listener_env};
use crate::{
    definition::Job,
    domain::{
        At, Context, Error, Result, Secrets, Status, Track, crash_point,
        schedule::{InstanceSlot, LateCall, Slot, Time},
        stamp,
    },
    process::{Log, Running, Shell},
    repository::{Durability, Instance, Tables},
};

/// A command that hangs must not keep the job's later slots from being reported.
const TIMEOUT: Duration = Duration::from_secs(60);

impl Operator {
    /// Does nothing if another process has made the call. A failure is also recorded with the slot.
    pub(crate) fn call_on_late(&self, job: &Job, time: Time) -> Result<()> {
        let track = job.track(self.profile.name())?;
        let name = &self.repository.read(|tables| tables.track_name(&track))?;
        let set_call = |tables: &Tables, slot: &Slot, call| {
            tables.save_slot(name, &Slot { late_call: Some(call), ..slot.clone() })
        };
        let claimed = self.repository.write(Durability::Synced, |tables| {
            let due = tables.slot(name, time)?.filter(|slot| slot.late_call == Some(LateCall::Due));
            due.map(|slot| set_call(tables, &slot, LateCall::Made).map(|()| slot)).transpose()
        })?;
        let Some(slot) = claimed else { return Ok(()) };
        crash_point("late-call-claimed");
        let Err(error) = self.run_listener(job, &track, &slot).at("the `on_late` listener") else { return Ok(()) };
        self.repository.write(Durability::Buffered, |tables| {
            set_call(tables, &tables.slot(name, time)?.unwrap_or(slot), LateCall::Failed(error.to_string()))
        })?;
        Err(error)
    }

    fn run_listener(&self, job: &Job, track: &Track, slot: &Slot) -> Result<()> {
        let Some(command) = &job.listeners.on_late else { return Ok(()) };
        let (facts, env) =
            self.repository.read(|tables| Ok((facts(tables, job, track, slot)?, env(tables, job, slot)?)))?;
        let log = Arc::new(Unlogged(facts.secrets.clone()));
        let shell = Shell {
            folder: job.folder().into(),
            env,
            supervisor: Arc::default(),
            log,
            confinement: Default::default(),
        };
        let stop = self.stop.child(Some(TIMEOUT));
        let ended = command.arguments(&facts).and_then(|words| Running::start(&shell, &words)?.wait(&stop)?.check());
        ended.map_err(|error| match stop.timed_out() {
            Some(timeout) => Error::fatal(format_args!("timed out after {}", humantime::format_duration(timeout))),
            None => Error::fatal(facts.secrets.mask(&error.to_string())),
        })
    }
}

/// A missing secret or a bad parameter may be why the slot is late, so it fails only a command that uses it.
fn facts(tables: &Tables, job: &Job, track: &Track, slot: &Slot) -> Result<Facts> {
    let instance = Instance::new(tables, track, Some(InstanceSlot { time: slot.time, is_backfill: false }))?;
    let mut facts = Facts::gather_available(Secrets::new(tables.sealing_key()?), job, &instance);
    let _ = facts.resolve_params(tables, job, &Given::default(), &Context::default());
    Ok(facts)
}

fn env(tables: &Tables, job: &Job, slot: &Slot) -> Result<Vec<(String, String)>> {
    let execution = slot.execution_id.map(|id| tables.execution(id)).transpose()?.flatten();
    let cause = execution.as_ref().and_then(|execution| execution.exit_message.as_ref());
    let reason = slot.late_reason.as_deref().unwrap_or_default();
    let message = format!("{} for {} {reason}", job.outline.name, job.zone.label(slot.time));
    let message = cause.map_or_else(|| message.clone(), |cause| format!("{message}: {cause}"));
    let own = [
        ("BATCH_JOB", job.outline.name.clone()),
        ("BATCH_SLOT", stamp(slot.time)),
        ("BATCH_STATUS", slot.status.as_str().into()),
        ("BATCH_EXECUTION_ID", slot.execution_id.map(|id| id.to_string()).unwrap_or_default()),
    ];
    let exit_status = execution.as_ref().map_or("", |execution| &execution.exit_status);
    let usual = listener_env(Status::default(), exit_status, Some(&message));
    Ok(usual.into_iter().chain(own.map(|(name, value)| (name.into(), value))).collect())
}

/// There is no execution to log to. The last words of a command that fails are in its error.
struct Unlogged(Secrets);

impl Log for Unlogged {
    fn write(&self, _: &[u8]) {}

    fn mask(&self, text: &str) -> String {
        self.0.mask(text)
    }
}
