//! What is recorded of one time that a schedule names.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::domain::Status;

pub(crate) type Time = DateTime<Utc>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum SlotStatus {
    /// Due, and not yet launched.
    #[default]
    Waiting,
    /// Only a backfill will run it.
    Missed,
    /// With the status of its latest execution.
    Launched(Status),
}

impl SlotStatus {
    pub const COMPLETED: Self = Self::Launched(Status::Completed);
    pub const FAILED: Self = Self::Launched(Status::Failed);

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "WAITING",
            Self::Missed => "MISSED",
            Self::Launched(status) => status.as_str(),
        }
    }

    pub fn of_execution(self) -> Option<Status> {
        if let Self::Launched(status) = self { Some(status) } else { None }
    }

    pub fn is_running(self) -> bool {
        self.of_execution().is_some_and(Status::is_running)
    }

    /// Started, and neither completed nor abandoned.
    pub fn is_unfinished(self) -> bool {
        self.of_execution().is_some_and(|status| !matches!(status, Status::Completed | Status::Abandoned))
    }

    pub fn glyph(self) -> &'static str {
        match self {
            Self::Waiting => "◌",
            Self::Missed => "–",
            Self::Launched(status) => status.glyph(),
        }
    }
}

impl std::str::FromStr for SlotStatus {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let own = [Self::Waiting, Self::Missed].into_iter().find(|status| status.as_str() == word);
        own.map_or_else(|| word.parse().map(Self::Launched), Ok)
    }
}

/// The one call of `on_late` that a slot can get.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LateCall {
    Due,
    /// It was begun, or the job has no such listener.
    Made,
    Failed(String),
}

/// It outlasts `purge`, so that no slot runs twice.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Slot {
    pub time: Time,
    pub status: SlotStatus,
    /// Why it was missed, or why the last try to launch it was refused.
    pub reason: Option<String>,
    /// The latest, unless it has been purged.
    pub execution_id: Option<i64>,
    pub ended_at: Option<Time>,
    /// Only the automatic ones count.
    pub restart_count: u32,
    /// Whether it has failed, and has not yet been found to have no restart left.
    pub may_restart: bool,
    /// Whether a deadline can still make it late.
    pub is_watched: bool,
    /// Until it completes, is abandoned or is missed.
    pub is_late: bool,
    /// What `on_late` is told.
    pub late_reason: Option<String>,
    pub late_call: Option<LateCall>,
}

impl Slot {
    /// Why the last try to launch or restart it came to nothing.
    pub fn refusal(&self) -> Option<&str> {
        self.reason.as_deref().filter(|_| self.status != SlotStatus::Missed)
    }
}

/// The slot that an instance runs for. Its child jobs have the same.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct InstanceSlot {
    pub time: Time,
    /// True of a slot's rerun too. Its watermarks are those from before the slot.
    pub is_backfill: bool,
}

/// By the real clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pause {
    pub from: Time,
    /// None while it lasts.
    pub until: Option<Time>,
}

impl Pause {
    pub fn covers(&self, slot: Time) -> bool {
        self.from <= slot && self.until.is_none_or(|until| slot < until)
    }
}
