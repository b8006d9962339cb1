//! One look at the schedules: it reads, decides and records in one transaction.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::{
    clock::{Clock, minute_of},
    history::History,
    roster::{Folder, Scheduled},
    survey::Survey,
};
use crate::{
    domain::{Result, crash_point, schedule::Time},
    repository::{Durability, Repository, SeenSchedule, Tables},
};

/// A look that finds nothing new writes nothing, so that schedulers don't keep waking each other.
const NOTE_LOOK_EVERY: TimeDelta = TimeDelta::seconds(5);

pub(super) fn look(
    repository: &Repository,
    folder: &Folder,
    clock: Clock,
    deferred: &[(String, Time)],
) -> Result<Survey> {
    let looked = repository.write(Durability::Buffered, |tables| {
        tables.recover()?;
        folder.roster.jobs.values().try_for_each(|job| tables.open_track(&job.track).map(drop))?;
        let survey = Survey::take(tables, &folder.roster, clock, deferred)?;
        let Survey { seen, history, plan, done_by_hand } = &survey;
        for (plan, job) in plan.values().zip(history.values()) {
            plan.changed
                .iter()
                .filter_map(|time| job.slots.get(time))
                .try_for_each(|slot| tables.save_slot(&job.track, slot))?;
        }
        for (name, time, found) in done_by_hand {
            tables.link_slot(&history[name].track, *time, found.instance_id)?;
        }
        note_schedules(tables, folder, history, seen, clock)?;
        retire_schedules(tables, folder, seen, clock)?;
        crash_point("looking");
        Ok(survey)
    })?;
    crash_point("looked");
    Ok(looked)
}

fn note_schedules(
    tables: &Tables,
    folder: &Folder,
    history: &History,
    seen: &BTreeMap<String, SeenSchedule>,
    clock: Clock,
) -> Result<()> {
    for (scheduled, job) in folder.roster.jobs.values().zip(history.values()) {
        let Some(seen_until) = job.seen_until else { continue };
        let (file, next_slot) = (Some(scheduled.file.clone()), scheduled.schedule.next_after(seen_until));
        let now = SeenSchedule { file, seen_until, next_slot, looked_at: clock.real };
        let is_noted = |before: &SeenSchedule| {
            (clock.real - before.looked_at).abs() < NOTE_LOOK_EVERY
                && now == SeenSchedule { looked_at: clock.real, ..before.clone() }
        };
        if !seen.get(&job.track).is_some_and(is_noted) {
            tables.save_seen_schedule(&job.track, &now)?;
        }
    }
    Ok(())
}

/// Removing a job's `schedule` is an edit, and no slots fall in the time that follows. A file that is broken or gone
/// may be back in a moment, so its slots are caught up, or recorded as missed, when it is.
fn retire_schedules(
    tables: &Tables,
    folder: &Folder,
    seen: &BTreeMap<String, SeenSchedule>,
    clock: Clock,
) -> Result<()> {
    let (roster, tracks) = (&folder.roster, tables.tracks()?);
    for (track, before) in seen {
        let (name, profile) = tracks.get(track).map_or((track, None), |track| (&track.job, track.profile.as_ref()));
        let is_in_use = |job: &Scheduled| match profile {
            Some(profile) if !job.profiles.is_empty() => job.profiles.contains(profile),
            _ => name == track,
        };
        if roster.jobs.get(name).is_some_and(is_in_use) {
            continue;
        }
        let is_ours = |file: &std::path::PathBuf| {
            file.starts_with(&folder.path) && !roster.refused.iter().any(|refused| file.starts_with(&refused.path))
        };
        let seen_until = match roster.unscheduled.contains(name) {
            true => before.seen_until.max(minute_of(clock.horizon)),
            false => before.seen_until,
        };
        let now = SeenSchedule { file: None, seen_until, next_slot: None, looked_at: before.looked_at };
        if before.file.as_ref().is_none_or(is_ours) && now != *before {
            tables.save_seen_schedule(track, &now)?;
        }
    }
    Ok(())
}
