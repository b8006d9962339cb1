//! When an execution may be restarted, rerun, stopped or abandoned, and why not.
//! The outer result is the repository's; the inner one is the answer.

use super::operator_error::{Operated, OperatorError, OperatorErrorKind, WayOn};
use crate::{
    domain::{JobExecution, Result, Status},
    repository::{Instance, Tables},
};

fn running(execution: &JobExecution) -> OperatorError {
    let JobExecution { id, job, .. } = execution;
    OperatorError::new(OperatorErrorKind::AlreadyRunning, format_args!("{job} is already running, as #{id}"))
        .with_way_on(WayOn::WaitOrStop)
}

fn check_latest(tables: &Tables, execution: &JobExecution) -> Result<Operated<()>> {
    Ok(match tables.latest_of_instance(execution.instance_id)? {
        Some(latest) if latest.status.is_running() => Err(running(&latest)),
        Some(latest) if latest.id != execution.id => Err(OperatorError::refused(format_args!(
            "#{} is not the latest execution of its instance; #{} is",
            execution.id, latest.id
        ))),
        _ => Ok(()),
    })
}

pub(crate) fn check_restart(tables: &Tables, execution: &JobExecution, restartable: bool) -> Result<Operated<()>> {
    let JobExecution { id, job, .. } = execution;
    Ok(check_latest(tables, execution)?.and_then(|()| match execution.status {
        Status::Completed => {
            Err(OperatorError::new(OperatorErrorKind::AlreadyComplete, format_args!("#{id} is already complete"))
                .with_way_on(WayOn::RunAgain))
        }
        Status::Abandoned => {
            Err(OperatorError::refused(format_args!("#{id} was abandoned")).with_way_on(WayOn::NewInstance))
        }
        status if status.is_running() => Err(running(execution)),
        _ if !restartable => {
            Err(OperatorError::refused(format_args!("{job} is not restartable")).with_way_on(WayOn::NewInstance))
        }
        _ => Ok(()),
    }))
}

pub(crate) fn check_overlap(tables: &Tables, job: &str) -> Result<Operated<()>> {
    Ok(tables
        .running()?
        .iter()
        .find(|execution| execution.job == job)
        .map_or(Ok(()), |execution| Err(running(execution))))
}

pub(crate) fn check_stop(execution: &JobExecution) -> Operated<()> {
    match execution.status {
        status if status.is_running() => Ok(()),
        status => Err(OperatorError::refused(format_args!("#{} is not running: it is {status}", execution.id))),
    }
}

pub(crate) fn check_abandon(tables: &Tables, execution: &JobExecution) -> Result<Operated<()>> {
    let id = execution.id;
    match execution.status {
        Status::Completed => {
            Ok(Err(OperatorError::new(OperatorErrorKind::AlreadyComplete, format_args!("#{id} is already complete"))))
        }
        Status::Abandoned => Ok(Err(OperatorError::refused(format_args!("#{id} is already abandoned")))),
        status if status.is_running() => Ok(Err(running(execution))),
        _ => check_latest(tables, execution),
    }
}

/// What `run` does about an instance with the same identifying values: it restarts a FAILED one, and nothing else.
pub(super) fn check_same_instance(
    tables: &Tables,
    instance: &Instance,
    values: &str,
) -> Result<Operated<JobExecution>> {
    let latest = tables.latest_of_instance(instance.id)?;

    let which = latest.as_ref().map_or("its history is purged".into(), |latest| format!("#{}", latest.id));
    Ok(match (latest.as_ref().map(|latest| latest.status).or(instance.purged_status), latest) {
        (Some(Status::Failed), Some(latest)) => Ok(latest),
        (Some(Status::Completed), _) => Err(OperatorError::new(
            OperatorErrorKind::AlreadyComplete,
            format_args!("the instance with {values} is already complete ({which})"),
        )
        .with_way_on(WayOn::ForcedRerun)),
        (Some(status), Some(latest)) if status.is_running() => Err(running(&latest)),
        (Some(Status::Stopped), _) => {
            Err(OperatorError::refused(format_args!("the instance with {values} was stopped on purpose ({which})"))
                .with_way_on(WayOn::Restart))
        }
        _ => Err(OperatorError::refused(format_args!("the instance with {values} was abandoned ({which})"))
            .with_way_on(WayOn::ForcedRerun)),
    })
}
