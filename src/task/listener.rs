use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    domain::{At, JobExecution, Metrics, Result, Skip, Status, StepExecution, Stop},
    item::StepContext,
    process::{Command, Running},
};

/// Hears about every job that the program runs. An error from a `before_` method fails its job, step or chunk;
/// any other is logged and changes nothing. Splits and partitions call it from several threads.
pub trait Listener: Send + Sync {
    /// Before an execution's first step.
    fn before_job(&self, _job: &JobExecution) -> Result<()> {
        Ok(())
    }

    /// After an execution's last step, with its final status.
    fn after_job(&self, _job: &JobExecution) -> Result<()> {
        Ok(())
    }

    /// Before a step's work; once for a partitioned step.
    fn before_step(&self, _step: &StepContext) -> Result<()> {
        Ok(())
    }

    /// After a step has ended, however it did.
    fn after_step(&self, _step: &StepExecution) -> Result<()> {
        Ok(())
    }

    /// Before a chunk is processed.
    fn before_chunk(&self, _step: &StepContext) -> Result<()> {
        Ok(())
    }

    /// After a chunk has committed, with the step's totals.
    fn after_chunk(&self, _step: &StepContext, _totals: &Metrics) -> Result<()> {
        Ok(())
    }

    /// For each skipped record, after its chunk has committed.
    fn on_skip(&self, _step: &StepContext, _skip: &Skip) -> Result<()> {
        Ok(())
    }
}

/// Commands to run around a job or a step.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Listeners {
    /// If it fails, so does its job or step.
    before: Option<Command>,
    on_failure: Option<Command>,
    /// Always, and last.
    after: Option<Command>,
    /// Of a job with a schedule: once for each slot that is late.
    pub on_late: Option<Command>,
}

#[derive(Clone, Copy)]
pub(crate) enum Moment {
    Before,
    OnFailure,
    After,
}

impl Listeners {
    pub fn is_empty(&self) -> bool {
        self.before.is_none() && self.on_failure.is_none() && self.after.is_none() && self.on_late.is_none()
    }

    /// Calls those that follow the end. Their failures are logged, and change nothing.
    pub fn call_after(&self, status: Status, context: &StepContext, env: &[(String, String)], stop: &Stop) {
        for moment in (status == Status::Failed).then_some(Moment::OnFailure).into_iter().chain([Moment::After]) {
            self.call(moment, context, env, stop)
                .unwrap_or_else(|error| context.shell.log.listener_failed(&error.to_string()));
        }
    }

    pub fn call(&self, moment: Moment, context: &StepContext, env: &[(String, String)], stop: &Stop) -> Result<()> {
        let (key, command) = match moment {
            Moment::Before => ("before", &self.before),
            Moment::OnFailure => ("on_failure", &self.on_failure),
            Moment::After => ("after", &self.after),
        };
        let run = |command: &Command| {
            let shell = context.shell.with_env(env.iter().cloned());
            Running::start(&shell, &command.arguments(context.scope())?)?.wait(stop)?.check()
        };
        command.as_ref().map_or(Ok(()), run).at(format_args!("the `{key}` listener"))
    }
}
