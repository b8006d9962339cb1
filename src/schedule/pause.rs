//! `pause` and `resume`.

use std::path::Path;

use super::roster::Folder;
use crate::{
    definition::Job,
    domain::{now, text::suggest},
    engine::{Operator, OperatorError},
    repository::Durability,
};

/// `job` is a name or a job file. Gives the name, and whether anything has changed.
pub(crate) fn set_paused(
    operator: &Operator,
    job: &str,
    default_folder: &Path,
    is_paused: bool,
) -> Result<(String, bool), OperatorError> {
    let name = scheduled_name(operator, job, default_folder)?;
    let has_changed =
        operator.repository.write(Durability::Synced, |tables| tables.set_paused(&name, is_paused, now()))?;
    Ok((name, has_changed))
}

/// A schedule can be paused before any look has seen it, so the files count too.
fn scheduled_name(operator: &Operator, job: &str, default_folder: &Path) -> Result<String, OperatorError> {
    let (seen, is_paused, launched) =
        operator.repository.read(|tables| Ok((tables.seen_schedules()?, tables.is_paused(job)?, tables.jobs()?)))?;
    if is_paused || seen.contains_key(job) {
        return Ok(job.into());
    }
    let roster =
        Folder::open(default_folder, operator.registry.clone()).map(|folder| folder.roster).unwrap_or_default();
    if roster.jobs.contains_key(job) {
        return Ok(job.into());
    }
    let last_file = launched.iter().find(|(name, _)| name == job).map(|(_, file)| file.as_path());
    let loaded = match last_file.unwrap_or(Path::new(job)) {
        file if file.is_file() => Some(Job::load(file, &operator.registry)?),
        _ => None,
    };
    match loaded {
        Some(loaded) if loaded.schedule.is_some() => Ok(loaded.outline.name),
        _ if loaded.is_some() || roster.unscheduled.contains(job) => {
            Err(OperatorError::invalid(format_args!("`{job}` has no schedule to pause or resume")))
        }
        _ => {
            let known: std::collections::BTreeSet<&str> =
                seen.keys().chain(roster.jobs.keys()).map(String::as_str).collect();
            let hint = if known.is_empty() { "give its job file".into() } else { suggest(job, known) };
            Err(OperatorError::invalid(format_args!("no job `{job}` is known to have a schedule; {hint}")))
        }
    }
}
