//! How an execution that failed or was stopped can go on. A restart is advised only if nothing is known to stop it.

use super::{catalog::JobFile, records::Records};
use crate::{
    domain::{Decision, JobExecution, Remedy, Result, Status, planner},
    engine::{OperatorError, WayOn, guards},
    repository::{Definition, Tables},
};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Advice {
    /// With what it would do.
    Restart(String),
    /// A restart would fail in the same way, so a step has to start from scratch.
    StartOver,
    MendJobFile,
    /// The reason recommends a key, or for a read-only console a command.
    Impossible {
        with_keys: String,
        with_commands: String,
    },
}

/// A refusal that recommends the console's keys, and not commands.
pub(crate) fn refusal_text(refusal: &OperatorError) -> String {
    refusal.worded(|way_on| match way_on {
        WayOn::WaitOrStop => "wait for it, or press s on it",
        WayOn::Restart => "r resumes it",
        WayOn::RunAgain => "R runs it again",
        WayOn::NewInstance => "R starts a new instance",
        WayOn::ForcedRerun => "to do it again, press R on it",
    })
}

pub(super) struct Situation<'a> {
    pub execution: &'a JobExecution,
    pub stored: &'a Definition,
    /// As it is now. None if it is gone.
    pub file: Option<&'a JobFile>,
    pub records: &'a Records,
    pub decisions: &'a [Decision],
}

impl Situation<'_> {
    pub fn file_has_changed(&self) -> bool {
        self.file
            .is_some_and(|file| !file.checked.as_ref().is_ok_and(|job| job.definition.source == self.stored.source))
    }

    pub fn advice(&self, tables: &Tables) -> Result<Option<Advice>> {
        let execution = self.execution;
        if !matches!(execution.status, Status::Failed | Status::Stopped) {
            return Ok(None);
        }
        let outline = self.file.and_then(JobFile::outline).unwrap_or(&self.stored.outline);
        let mut allowed = guards::check_restart(tables, execution, outline.restartable)?;
        if allowed.is_ok() && self.file.is_some_and(|file| file.checked.is_err()) {
            return Ok(Some(Advice::MendJobFile));
        }
        allowed = allowed.and(guards::check_same_name(execution, outline));
        if allowed.is_ok() && !outline.concurrent {
            allowed = guards::check_overlap(tables, &execution.job)?;
        }
        if allowed.is_ok() && self.file_has_changed() {
            allowed = guards::check_renamed(tables, execution, outline)?;
        }
        let position = execution.restart_position.as_deref();
        Ok(Some(match allowed {
            Err(refusal) => {
                Advice::Impossible { with_keys: refusal_text(&refusal), with_commands: refusal.to_string() }
            }
            Ok(()) if self.must_start_over() || position.is_some_and(|id| outline.position(id).is_none()) => {
                Advice::StartOver
            }
            Ok(()) => {
                let history = self.records.history();
                let plan = planner::plan(outline, position, &history, self.decisions).describe(&history);
                Advice::Restart(plan + if self.file_has_changed() { "; the job file has changed" } else { "" })
            }
        }))
    }

    /// Of the flows of a split that have failed, the execution's own failure names only one.
    fn must_start_over(&self) -> bool {
        let of_steps =
            self.records.steps.values().filter(|step| step.execution_id == self.execution.id).map(|step| &step.failure);
        of_steps.chain([&self.execution.failure]).flatten().any(|failure| failure.remedy == Some(Remedy::StartOver))
    }
}
