//! What an operator does to jobs: it runs, restarts, stops and abandons them.

use std::path::Path;

use super::{
    attempt::discard_staged,
    facts::Given,
    guards,
    launch::RestartOptions,
    operator::Operator,
    operator_error::{Operated, OperatorError},
};
use crate::{
    definition::Job,
    domain::{JobExecution, Status, Stop},
    repository::{Durability, Tables},
};

impl Operator {
    /// Runs a job file to its end, like the command `run`. Parameters are given as text.
    pub fn run(&self, job_file: impl AsRef<Path>, params: &[(&str, &str)]) -> Result<JobExecution, OperatorError> {
        let job = Job::load(job_file.as_ref(), &self.registry)?;
        Ok(self.launch(job, &Given::here(params.iter().copied(), &self.profile), None)?.execute()?)
    }

    /// Continues a FAILED or STOPPED execution's instance, to its end.
    pub fn restart(&self, execution_id: i64, params: &[(&str, &str)]) -> Result<JobExecution, OperatorError> {
        self.restart_with(execution_id, params, &RestartOptions::new())
    }

    /// Like [`restart`](Self::restart), with what the command's `--from` and `--force` say.
    pub fn restart_with(
        &self,
        execution_id: i64,
        params: &[(&str, &str)],
        options: &RestartOptions,
    ) -> Result<JobExecution, OperatorError> {
        Ok(self
            .launch_restart(execution_id, &Given::here(params.iter().copied(), &self.profile), options, None)?
            .execute()?)
    }

    /// Runs a new instance with an execution's parameters, to its end. Repeating identifying values is refused.
    pub fn rerun(&self, execution_id: i64, params: &[(&str, &str)]) -> Result<JobExecution, OperatorError> {
        Ok(self.launch_rerun(execution_id, &Given::here(params.iter().copied(), &self.profile), false)?.execute()?)
    }

    /// Like [`rerun`](Self::rerun), and it may repeat identifying values.
    pub fn force_rerun(&self, execution_id: i64, params: &[(&str, &str)]) -> Result<JobExecution, OperatorError> {
        Ok(self.launch_rerun(execution_id, &Given::here(params.iter().copied(), &self.profile), true)?.execute()?)
    }

    /// Asks a running execution to stop, in whichever process it runs, and waits until it has ended.
    pub fn stop(&self, execution_id: i64) -> Result<JobExecution, OperatorError> {
        self.change_status(execution_id, Status::Stopping, |_, execution| Ok(guards::check_stop(execution)))?;
        while self.summary(execution_id)?.status.is_running() {
            std::thread::sleep(Stop::POLL);
        }
        self.execution(execution_id)
    }

    /// Gives a FAILED or STOPPED execution up for good, with its unfinished children, and removes its half-written files.
    pub fn abandon(&self, execution_id: i64) -> Result<JobExecution, OperatorError> {
        let execution = self.change_status(execution_id, Status::Abandoned, guards::check_abandon)?;
        let history = self.repository.read(|tables| tables.history(execution.instance_id, i64::MAX, true))?;
        let secrets = self.sealed_secrets()?;
        history.values().for_each(|step| discard_staged(step, &secrets));
        // A child that has completed, is running or was restarted on its own refuses, and stays as it is.
        history.values().filter_map(|step| step.child_id).for_each(|child| drop(self.abandon(child)));
        self.execution(execution_id)
    }

    fn change_status(
        &self,
        execution_id: i64,
        status: Status,
        guard: impl FnOnce(&Tables, &JobExecution) -> crate::domain::Result<Operated<()>>,
    ) -> Operated<JobExecution> {
        let seen = self.summary(execution_id)?;
        self.repository.write(Durability::Synced, |tables| {
            let execution = tables.execution(execution_id)?.unwrap_or(seen);
            let allowed = guard(tables, &execution)?;
            if allowed.is_ok() {
                tables.set_status(execution_id, status)?;
            }
            Ok(allowed.map(|()| execution))
        })?
    }
}
