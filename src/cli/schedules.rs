//! `schedules`, `pause` and `resume`.

use std::path::Path;

use serde_json::json;

use super::{
    CommandResult, Session,
    arguments::JOBS_FOLDER,
    output::{note, print, print_json, table},
};
use crate::{
    domain::{
        in_profile, now,
        schedule::Time,
        stamp,
        text::{grouped, printable},
    },
    schedule::{self, Folder, Overview, Standing},
};

pub(super) fn list(session: &Session, path: &Path, pretended: Option<Time>) -> CommandResult<()> {
    let roster = Folder::open(path, session.registry.clone(), session.profile.name())?.roster;
    let overview = session.operator()?.repository.read(|tables| Overview::of(tables, &roster, pretended))?;
    roster.faults().iter().for_each(note);
    if session.json {
        return print_json(&overview.jobs.iter().map(to_json).collect::<Vec<_>>());
    }
    if overview.jobs.is_empty() {
        note(format!("no job in {} has a `schedule`", path.display()));
        return Ok(());
    }
    let header = ["JOB", "SCHEDULE", "LAST", "", "NEXT", ""];
    print(&table(&header, &overview.jobs.iter().map(row).collect::<Vec<_>>(), |_| false))?;
    print(
        &overview.jobs.iter().flat_map(remarks).map(|remark| format!("{}\n", printable(&remark))).collect::<String>(),
    )?;
    if overview.jobs.iter().any(|job| job.is_neglected(now())) {
        note("warning: no `due` or `scheduler` has looked at these schedules lately, and only those run them");
    }
    Ok(())
}

fn row(job: &Standing) -> Vec<String> {
    let (timetable, last) = (&job.schedule.timetable, job.recent.last());
    let counts = [(job.waiting.len() as u64, "waiting"), (job.late_count, "late"), (job.missed_count, "missed")];
    let counts =
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{} {word}", grouped(count)));
    let states = [(job.fault.is_some(), "broken"), (job.is_paused, "paused")];
    let states = states.into_iter().filter(|(holds, _)| *holds).map(|(_, word)| word.to_string());
    vec![
        in_profile(&job.job, job.profile.as_deref()),
        timetable.cron.in_words(),
        last.map(|slot| timetable.zone.label(slot.time)).unwrap_or_default(),
        last.map(|slot| format!("{} {}", slot.status.glyph(), slot.status.as_str())).unwrap_or_default(),
        job.next.map(|slot| timetable.zone.label(slot)).unwrap_or_default(),
        states.chain(counts).collect::<Vec<_>>().join(", "),
    ]
}

/// What the oldest waiting slot waits for, and what went wrong outside any execution.
fn remarks(job: &Standing) -> Vec<String> {
    let about =
        |slot: Time, remark: &str| format!("{} for {}: {remark}", job.job, job.schedule.timetable.zone.label(slot));
    let mut remarks =
        Vec::from_iter(job.waiting.first_key_value().map(|(slot, wait)| about(*slot, &format!("it {wait}"))));
    remarks.extend(
        job.recent
            .iter()
            .rev()
            .find_map(|slot| Some(about(slot.time, &format!("it can't start: {}", slot.refusal()?)))),
    );
    remarks.extend(job.failed_call().map(|(slot, error)| about(slot, error)));
    remarks
}

fn to_json(job: &Standing) -> serde_json::Value {
    let (timetable, last) = (&job.schedule.timetable, job.recent.last());
    let waiting = job.waiting.iter().map(|(slot, reason)| json!({"slot": stamp(*slot), "reason": reason}));
    json!({
        "job": job.job,
        "profile": job.profile,
        "file": job.file.to_string_lossy(),
        "cron": timetable.cron.source(),
        "timezone": timetable.zone.name(),
        "schedule": timetable.cron.in_words(),
        "paused": job.is_paused,
        "last": last.map(|slot| stamp(slot.time)),
        "last_status": last.map(|slot| slot.status.as_str()),
        "last_execution_id": last.and_then(|slot| slot.execution_id),
        "next": job.next.map(stamp),
        "waiting": waiting.collect::<Vec<_>>(),
        "late": job.late_count,
        "missed": job.missed_count,
        "error": job.fault,
        "looked_at": job.looked_at.map(stamp),
    })
}

pub(super) fn set_paused(session: &Session, job: &str, is_paused: bool) -> CommandResult<()> {
    let (track, has_changed) = schedule::set_paused(&session.operator()?, job, Path::new(JOBS_FOLDER), is_paused)?;
    if session.json {
        return print_json(&json!({"job": track.job, "profile": track.profile, "paused": is_paused}));
    }
    let state = match (is_paused, has_changed) {
        (true, true) => "is paused; its slots are missed until `resume`",
        (true, false) => "was paused already",
        (false, true) => "is resumed",
        (false, false) => "was not paused",
    };
    print(&format!("{} {state}\n", printable(&in_profile(&track.job, track.profile.as_deref()))))
}
