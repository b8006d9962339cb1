use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// Where a job or step execution stands. Only the engine sets it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Status {
    /// Recorded, but not yet at work: a remote partition that waits in a queue, for instance.
    #[default]
    Starting,
    /// At work.
    Started,
    /// Asked to stop, and still at work.
    Stopping,
    /// Stopped on purpose. It can be restarted.
    Stopped,
    /// Ended by an error or a crash. It can be restarted.
    Failed,
    /// Done.
    Completed,
    /// Given up for good.
    Abandoned,
}

impl Status {
    const ALL: [Self; 7] =
        [Self::Starting, Self::Started, Self::Stopping, Self::Stopped, Self::Failed, Self::Completed, Self::Abandoned];

    /// The word that the repository, the JSON and the screen use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Starting => "STARTING",
            Self::Started => "STARTED",
            Self::Stopping => "STOPPING",
            Self::Stopped => "STOPPED",
            Self::Failed => "FAILED",
            Self::Completed => "COMPLETED",
            Self::Abandoned => "ABANDONED",
        }
    }

    /// Whether the execution has yet to end.
    pub fn is_running(self) -> bool {
        matches!(self, Self::Starting | Self::Started | Self::Stopping)
    }

    /// Orders the outcomes of flows and partitions: the highest decides for all.
    pub(crate) fn severity(self) -> u8 {
        match self {
            Self::Completed => 0,
            Self::Stopped => 1,
            _ => 2,
        }
    }

    pub(crate) fn glyph(self) -> &'static str {
        match self {
            Self::Starting => "○",
            Self::Started => "●",
            Self::Stopping => "◐",
            Self::Stopped => "■",
            Self::Failed => "✗",
            Self::Completed => "✓",
            Self::Abandoned => "⊘",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Status {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|status| status.as_str().eq_ignore_ascii_case(word));
        found.ok_or_else(|| format!("`{word}` is not a status; use {}", Self::ALL.map(Self::as_str).join(", ")))
    }
}
