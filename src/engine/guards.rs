//! When an execution may be restarted, rerun, stopped or abandoned, and why not.
//! The outer result is the repository's; the inner one is the answer.

use std::collections::{HashMap, HashSet};

use super::operator_error::{Operated, OperatorError, OperatorErrorKind, WayOn};
use crate::{
    domain::{
        JobExecution, Result, Status, StepPath,
        outline::{Element, Kind, Outline, StepOutline},
    },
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

/// `outline` is that of the job file as it is now.
pub(crate) fn check_same_name(execution: &JobExecution, outline: &Outline) -> Operated<()> {
    let (file, now, then) = (execution.file.display(), &outline.name, &execution.job);
    match now == then {
        true => Ok(()),
        false => Err(OperatorError::invalid(format_args!(
            "{file} now holds the job `{now}`, not `{then}`; change its name back, or run it anew"
        ))),
    }
}

/// A step whose work would be recorded under a new name starts from scratch, and writes its rows again.
pub(crate) fn check_renamed(tables: &Tables, earlier: &JobExecution, outline: &Outline) -> Result<Operated<()>> {
    let before = tables.definition(earlier.definition_id)?.outline;
    let old_ids: HashSet<&str> = before.all_elements().map(|element| element.id.as_str()).collect();
    let has_new_step =
        outline.all_elements().any(|element| matches!(element.kind, Kind::Step(_)) && !old_ids.contains(&*element.id));
    let writers = tables.database_writers(earlier.instance_id)?;
    if writers.is_empty() {
        return Ok(Ok(()));
    }
    let history = tables.history(earlier.instance_id, i64::MAX, true)?;
    let (then, now) = (placed_steps(&before.elements), placed_steps(&outline.elements));
    let is_unfinished = |name: &str| history.get(name).is_some_and(|step| step.status != Status::Completed);
    let refusal = writers.iter().find_map(|name| {
        let id = StepPath(name).id();
        let (step, partitioned_around) = then.get(id)?;
        let change = match now.get(id) {
            None if has_new_step => "its id has changed or is gone",
            Some((_, around)) if around != partitioned_around => "`partition` has come or gone around it",
            Some((new, _)) if changes_unnoticed(step, new) && is_unfinished(name) => "its body has changed",
            _ => return None,
        };
        Some(OperatorError::refused(format_args!(
            "`{id}` has committed to a database or sent requests, and {change}; it would start from scratch and \
             repeat them, so change that back, or add --force"
        )))
    });
    Ok(refusal.map_or(Ok(()), Err))
}

/// Each step by its id, with the number of partitioned steps around it.
fn placed_steps(list: &[Element]) -> HashMap<&str, (&StepOutline, usize)> {
    let mut steps = HashMap::new();
    for element in list {
        let own = if let Kind::Step(step) = &element.kind { Some(step) } else { None };
        steps.extend(own.map(|step| (element.id.as_str(), (step, 0))));
        let further = usize::from(own.is_some_and(|step| step.partitioned));
        let inner = element.lists().into_iter().flat_map(placed_steps);
        steps.extend(inner.map(|(id, (step, around))| (id, (step, around + further))));
    }
    steps
}

/// A body that holds other steps has no checkpoint of its own, by which the step would notice the change.
fn changes_unnoticed(old: &StepOutline, new: &StepOutline) -> bool {
    old.body != new.body && [old, new].iter().any(|step| matches!(step.body.as_str(), "flow_step" | "job"))
}

/// The recorded names of the steps with these ids whose rows a start from scratch could repeat.
pub(crate) fn database_writers_among(tables: &Tables, instance_id: i64, ids: &HashSet<String>) -> Result<Vec<String>> {
    let mut writers = tables.database_writers(instance_id)?;
    writers.retain(|name| ids.contains(StepPath(name).id()));
    Ok(writers)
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
