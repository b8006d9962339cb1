//! The handle through which programs, and the commands, launch and control jobs.

use std::{path::Path, sync::Arc};

use super::{
    attempt::discard_staged,
    guards,
    launch::{Given, Restart},
};
use crate::{
    definition::{Invalid, Job, Registry},
    domain::{Error, JobExecution, Secrets, Skip, Status, Stop, mask_passwords, text::suggest},
    repository::{Durability, Filter, Repository},
};

/// Why an [`Operator`] did nothing. A job that runs and fails is no error: its execution says so.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct OperatorError {
    kind: OperatorErrorKind,
    message: String,
}

/// The kinds of [`OperatorError`]. Each has its own exit code on the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OperatorErrorKind {
    /// The repository, or something else that was needed, can't be used.
    Failed,
    /// A bad job file or parameter, or no such execution.
    Invalid,
    /// The instance has completed.
    AlreadyComplete,
    /// The job or the execution is running.
    AlreadyRunning,
    /// The execution's state doesn't allow it.
    Refused,
}

impl OperatorError {
    pub(crate) fn new(kind: OperatorErrorKind, message: impl std::fmt::Display) -> Self {
        Self { kind, message: mask_passwords(&message.to_string()).into_owned() }
    }

    pub(crate) fn invalid(message: impl std::fmt::Display) -> Self {
        Self::new(OperatorErrorKind::Invalid, message)
    }

    pub(crate) fn refused(message: impl std::fmt::Display) -> Self {
        Self::new(OperatorErrorKind::Refused, message)
    }

    /// What kind of refusal or failure it is.
    pub fn kind(&self) -> OperatorErrorKind {
        self.kind
    }
}

impl From<Error> for OperatorError {
    fn from(error: Error) -> Self {
        Self::new(OperatorErrorKind::Failed, error)
    }
}

impl From<Invalid> for OperatorError {
    fn from(error: Invalid) -> Self {
        Self::invalid(error)
    }
}

pub(super) type Operated<T> = Result<T, OperatorError>;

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
}

impl Operator {
    /// Opens the repository, and creates it on first use.
    pub fn open(repository: impl AsRef<Path>, registry: Registry) -> Result<Self, OperatorError> {
        let repository = Arc::new(Repository::open(repository.as_ref())?);
        Ok(Self { repository, registry, stop: Stop::default(), is_local: false })
    }

    /// Runs a job file to its end, like the command `run`. Parameters are given as text.
    pub fn run(&self, job_file: impl AsRef<Path>, params: &[(&str, &str)]) -> Result<JobExecution, OperatorError> {
        let job = Job::load(job_file.as_ref(), &self.registry)?;
        Ok(self.launch(job, &Given::here(params.iter().copied()), None)?.execute()?)
    }

    /// Continues a FAILED or STOPPED execution's instance, to its end.
    pub fn restart(&self, execution_id: i64, params: &[(&str, &str)]) -> Result<JobExecution, OperatorError> {
        Ok(self
            .launch_restart(execution_id, &Given::here(params.iter().copied()), &Restart::default(), None)?
            .execute()?)
    }

    /// Runs a new instance with an execution's parameters, to its end. Repeating identifying values is refused.
    pub fn rerun(&self, execution_id: i64, params: &[(&str, &str)]) -> Result<JobExecution, OperatorError> {
        Ok(self.launch_rerun(execution_id, &Given::here(params.iter().copied()), false)?.execute()?)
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
    fn sealed_secrets(&self) -> crate::domain::Result<Secrets> {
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

    fn change_status(
        &self,
        execution_id: i64,
        status: Status,
        guard: impl FnOnce(&crate::repository::Tables, &JobExecution) -> crate::domain::Result<Operated<()>>,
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
