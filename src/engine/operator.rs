//! The handle through which programs, and the commands, launch and control jobs.

use std::{path::Path, sync::Arc};

use super::{
    operator_error::{Operated, OperatorError},
    profile::ProfileChoice,
    rehearsal::Rehearsal,
};
use crate::{
    definition::Registry,
    domain::{JobExecution, Secrets, Skip, Stop, text::suggest},
    repository::{Filter, Repository},
};

/// Runs, restarts, stops and queries jobs from a program, with no console. Clones share one repository.
///
/// ```
/// use batch_tui::{Operator, Registry, Status};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// let file = folder.path().join("gate.yaml");
/// std::fs::write(&file, "name: gate\nparams: {open: {type: bool}}\nsteps: [{id: check, assert: params.open}]")?;
///
/// let operator = Operator::open(folder.path().join("repository.db"), Registry::new())?;
/// let first = operator.run(&file, &[("open", "no")])?;
/// assert_eq!(first.status, Status::Failed);
/// let second = operator.restart(first.id, &[("open", "yes")])?;
/// assert_eq!((second.status, second.instance_id), (Status::Completed, first.instance_id));
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Operator {
    pub(crate) repository: Arc<Repository>,
    pub(crate) registry: Registry,
    /// Reaches every execution that this operator runs.
    pub(crate) stop: Stop,
    /// Whether `remote` is ignored.
    pub(crate) is_local: bool,
    pub(crate) profile: ProfileChoice,
    /// Set for a run by `batch-tui test`.
    pub(crate) rehearsal: Option<Arc<Rehearsal>>,
}

impl Operator {
    /// Opens the repository, and creates it on first use.
    pub fn open(repository: impl AsRef<Path>, registry: Registry) -> Result<Self, OperatorError> {
        let repository = Arc::new(Repository::open(repository.as_ref())?);
        Ok(Self {
            repository,
            registry,
            stop: Stop::default(),
            is_local: false,
            profile: ProfileChoice::or_environment(None),
            rehearsal: None,
        })
    }

    /// One that launches jobs in this profile, as `--profile` does. Otherwise `BATCH_TUI_PROFILE` chooses.
    #[must_use]
    pub fn with_profile(self, name: impl Into<String>) -> Self {
        Self { profile: ProfileChoice::exactly(Some(name.into())), ..self }
    }

    /// One execution, with its steps and decisions.
    pub fn execution(&self, execution_id: i64) -> Result<JobExecution, OperatorError> {
        self.summary(execution_id)?;
        Ok(self.repository.read(|tables| tables.execution_with_steps(execution_id))?)
    }

    /// The newest executions, of one job or of all, without their steps and decisions.
    pub fn executions(&self, job: Option<&str>, limit: usize) -> Result<Vec<JobExecution>, OperatorError> {
        self.repository.recover()?;
        Ok(self.repository.read(|tables| tables.executions(&Filter { job, limit, ..Filter::default() }))?)
    }

    /// The skips that an execution recorded: the first 1,000 of each step.
    pub fn skips(&self, execution_id: i64) -> Result<Vec<Skip>, OperatorError> {
        self.summary(execution_id)?;
        Ok(self.repository.read(|tables| tables.skips(execution_id, None, usize::MAX))?)
    }

    /// What transitions and `exit_code_for` go by.
    pub(crate) fn unmasked_exit_status(&self, execution: &JobExecution) -> crate::domain::Result<String> {
        match &execution.sealed_exit_status {
            Some(sealed) => self.sealed_secrets()?.open_text(sealed),
            None => Ok(execution.exit_status.clone()),
        }
    }

    /// Opens what was sealed, and hides nothing.
    pub(super) fn sealed_secrets(&self) -> crate::domain::Result<Secrets> {
        self.repository.read(|tables| tables.sealing_key()).map(Secrets::new)
    }

    /// An execution without its steps.
    pub(crate) fn summary(&self, execution_id: i64) -> Operated<JobExecution> {
        self.repository.recover()?;
        let found = self.repository.read(|tables| tables.execution(execution_id))?;
        found.ok_or_else(|| {
            OperatorError::invalid(format_args!(
                "there is no execution {execution_id}; `batch-tui list` shows the history"
            ))
        })
    }

    /// An id, or a job's name for its latest execution.
    pub(crate) fn find(&self, execution: &str) -> Operated<JobExecution> {
        if let Ok(id) = execution.trim_start_matches('#').parse() {
            return self.summary(id);
        }
        self.repository.read(|tables| {
            let hint = match (tables.latest_of_job(execution)?, tables.jobs()?) {
                (Some(latest), _) => return Ok(Ok(latest)),
                (None, jobs) if jobs.is_empty() => "nothing has run yet".into(),
                (None, jobs) => suggest(execution, jobs.iter().map(|(name, _)| name.as_str())),
            };
            Ok(Err(OperatorError::invalid(format_args!("there is no execution of a job `{execution}`; {hint}"))))
        })?
    }
}
