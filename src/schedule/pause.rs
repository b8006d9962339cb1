//! `pause` and `resume`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::roster::Folder;
use crate::{
    definition::Job,
    domain::{Result, Track, now, text::suggest},
    engine::{Operator, OperatorError},
    repository::{Durability, Tables},
};

/// `job` is a name or a job file. Gives the job in its profile, and whether anything has changed.
pub(crate) fn set_paused(
    operator: &Operator,
    job: &str,
    default_folder: &Path,
    is_paused: bool,
) -> Result<(Track, bool), OperatorError> {
    let track = scheduled_track(operator, job, default_folder)?;
    let set = |tables: &Tables| tables.set_paused(&tables.open_track(&track)?, is_paused, now());
    let has_changed = operator.repository.write(Durability::Synced, set)?;
    Ok((track, has_changed))
}

/// The track of that job and profile, if a look has seen it or it is paused.
fn known_track(tables: &Tables, job: &str, profile: Option<&str>) -> Result<Option<Track>> {
    let track = tables.recorded_track(job, profile)?;
    let name = tables.track_name(&track)?;
    let is_known = tables.is_paused(&name)? || tables.seen_schedules()?.contains_key(&name);
    Ok(is_known.then_some(track))
}

/// A schedule can be paused before any look has seen it, so the files count too.
fn scheduled_track(operator: &Operator, job: &str, default_folder: &Path) -> Result<Track, OperatorError> {
    let profile = operator.profile.name();
    let (seen, known, launched) = operator
        .repository
        .read(|tables| Ok((tables.seen_files()?, known_track(tables, job, profile)?, tables.jobs()?)))?;
    let folder = Folder::open(default_folder, operator.registry.clone(), profile).ok();
    let listed = folder.as_ref().and_then(|folder| folder.file_of(job));
    let file_among =
        |files: &[(String, PathBuf)]| files.iter().find(|(name, _)| name == job).map(|(_, file)| file.clone());
    let file = file_among(&seen).or(listed).or_else(|| file_among(&launched)).unwrap_or(job.into());
    let loaded = file.is_file().then(|| Job::load(&file, &operator.registry));
    match (loaded, known) {
        (Some(Ok(loaded)), known) if loaded.schedule.is_some() && (known.is_none() || loaded.outline.name == job) => {
            loaded.track(profile).map_err(OperatorError::invalid)
        }
        (_, Some(known)) => Ok(known),
        (Some(Err(invalid)), None) => Err(invalid.into()),
        (Some(Ok(_)), None) => Err(OperatorError::invalid(format_args!("`{job}` has no schedule to pause or resume"))),
        (None, None) => {
            let in_folder = folder.iter().flat_map(|folder| folder.roster.jobs.keys());
            let known: BTreeSet<&str> =
                seen.iter().map(|(name, _)| name).chain(in_folder).map(String::as_str).collect();
            let hint = if known.is_empty() { "give its job file".into() } else { suggest(job, known) };
            Err(OperatorError::invalid(format_args!("no job `{job}` is known to have a schedule; {hint}")))
        }
    }
}
