//! The rows of the Schedule view, and the slot that is selected among them.

use chrono::TimeDelta;

use super::{
    commands::Motion,
    state::{App, SchedulePlace, Subject, mentions},
};
use crate::{
    domain::{
        Status,
        schedule::{Slot, SlotStatus, Time},
    },
    schedule::{Refused, Standing},
};

pub(super) const COMING_SLOTS: usize = 2;

/// How a job stands, in the order in which rows are shown: what needs someone comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    Broken,
    Late,
    Failed,
    Stopped,
    Unreported,
    Missed,
    Waiting,
    Running,
    Paused,
    Fine,
    New,
}

impl Health {
    fn of(job: &Standing, now: Time) -> Self {
        let has = |status: SlotStatus| job.recent.iter().any(|slot| slot.status == status);
        let is_refused = |slot: &Slot| slot.status == SlotStatus::Waiting && slot.refusal().is_some();
        let last = job.recent.last().map(|slot| slot.status);
        let is_missed_lately = |slot: &Slot| slot.status == SlotStatus::Missed && now - slot.time < TimeDelta::days(1);
        let signs = [
            (Self::Broken, job.fault.is_some() || job.recent.iter().any(is_refused)),
            (Self::Late, job.late_count > 0),
            (Self::Failed, has(SlotStatus::FAILED)),
            (Self::Stopped, has(SlotStatus::Launched(Status::Stopped))),
            (Self::Unreported, job.failed_call().is_some()),
            (Self::Running, job.recent.iter().any(|slot| slot.status.is_running())),
            (Self::Paused, job.is_paused),
            (Self::Missed, last == Some(SlotStatus::Missed) || job.recent.iter().any(is_missed_lately)),
            (Self::Waiting, has(SlotStatus::Waiting)),
            (Self::New, last.is_none()),
        ];
        signs.into_iter().find(|(_, holds)| *holds).map_or(Self::Fine, |(health, _)| health)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Broken => "broken",
            Self::Late => "late",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::Unreported => "no alert",
            Self::Missed => "missed",
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Fine => "fine",
            Self::New => "new",
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum ScheduleRow<'a> {
    Job(&'a Standing, Health),
    Refused(&'a Refused),
}

impl<'a> ScheduleRow<'a> {
    pub fn health(self) -> Health {
        if let Self::Job(_, health) = self { health } else { Health::Broken }
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Job(job, _) => &job.job,
            Self::Refused(refused) => refused.path.file_name().and_then(|name| name.to_str()).unwrap_or_default(),
        }
    }

    pub fn file(self) -> &'a std::path::Path {
        match self {
            Self::Job(job, _) => &job.file,
            Self::Refused(refused) => &refused.path,
        }
    }
}

/// The recent slots, and then the coming ones, which have no record.
pub(super) fn strip(job: &Standing) -> Vec<(Time, Option<&Slot>)> {
    let last = job.recent.last().map(|slot| slot.time);
    let coming = std::iter::successors(job.next, |slot| job.schedule.next_after(*slot));
    let coming = coming.filter(|time| Some(*time) > last).take(COMING_SLOTS).map(|time| (time, None));
    job.recent.iter().map(|slot| (slot.time, Some(slot))).chain(coming).collect()
}

impl App {
    pub fn schedule_rows(&self) -> Vec<ScheduleRow<'_>> {
        let (overview, wanted) = (&self.snapshot.overview, self.filter(Subject::Schedules));
        let jobs = overview.jobs.iter().map(|job| ScheduleRow::Job(job, Health::of(job, self.now)));
        let mut rows: Vec<_> = jobs.chain(overview.refused.iter().map(ScheduleRow::Refused)).collect();
        rows.retain(|row| mentions(row.name(), wanted) || mentions(row.health().word(), wanted));
        rows.sort_by_key(|row| row.health());
        rows
    }

    pub fn schedule_cursor(&self, rows: &[ScheduleRow]) -> usize {
        let selected = self.schedule_place.file.as_ref().map(|file| file.as_os_str());
        rows.iter().position(|row| Some(row.file().as_os_str()) == selected).unwrap_or(0)
    }

    pub fn schedule_row(&self) -> Option<ScheduleRow<'_>> {
        let rows = self.schedule_rows();
        rows.get(self.schedule_cursor(&rows)).copied()
    }

    /// The selected slot's place in the job's strip.
    pub fn slot_cursor(&self, job: &Standing) -> usize {
        let chosen = strip(job).iter().position(|(time, _)| Some(*time) == self.schedule_place.slot);
        chosen.unwrap_or(job.recent.len().saturating_sub(1))
    }

    pub fn selected_slot(&self) -> Option<(&Standing, Time, Option<&Slot>)> {
        let ScheduleRow::Job(job, _) = self.schedule_row()? else { return None };
        strip(job).get(self.slot_cursor(job)).map(|(time, slot)| (job, *time, *slot))
    }

    pub fn move_schedule_row(&mut self, motion: Motion) {
        let rows = self.schedule_rows();
        let to = self.viewports.schedules.moved(self.schedule_cursor(&rows), rows.len(), motion);
        let file = rows.get(to).map(|row| row.file().to_path_buf());
        if file != self.schedule_place.file {
            self.schedule_place = SchedulePlace { file, slot: None };
        }
    }

    pub fn move_slot(&mut self, motion: Motion) {
        let Some(ScheduleRow::Job(job, _)) = self.schedule_row() else { return self.refuse("there is no slot here") };
        let strip = strip(job);
        let to = motion.apply(self.slot_cursor(job), strip.len().saturating_sub(1), 1);
        self.schedule_place.slot = strip.get(to).map(|(time, _)| *time);
    }
}

/// What is to be said of a slot beyond its status, as the words that follow "it".
pub(super) fn slot_story(job: &Standing, slot: Option<&Slot>) -> Option<String> {
    let Some(slot) = slot else {
        return Some(if job.is_paused { "will be missed, unless the job is resumed" } else { "is yet to come" }.into());
    };
    match (slot.status, job.waiting.get(&slot.time), &slot.reason) {
        (SlotStatus::Waiting, Some(wait), _) => Some(wait.clone()),
        (SlotStatus::Waiting, None, Some(refusal)) => Some(format!("can't start: {refusal}")),
        (SlotStatus::Waiting, None, None) => Some("is due, and waits for `due` or `scheduler` to start it".into()),
        (SlotStatus::Missed, _, reason) => Some(format!("was missed: {}", reason.as_deref().unwrap_or_default())),
        (_, _, Some(refusal)) => Some(format!("could not be restarted: {refusal}")),
        _ => slot.execution_id.is_none().then(|| "has had its history purged".into()),
    }
}
