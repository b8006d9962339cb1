use chrono::{DateTime, Local, LocalResult, NaiveDateTime, TimeZone, Utc};
use chrono_tz::Tz;

use super::{Error, Result};

/// The job's time zone: the one it names, or else the machine's.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Zone(Option<Tz>);

impl Zone {
    pub fn utc() -> Self {
        Self(Some(chrono_tz::UTC))
    }

    /// None if there is no zone of that IANA name.
    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok().map(|zone| Self(Some(zone)))
    }

    /// The IANA name, where it is known.
    pub fn name(self) -> Option<&'static str> {
        self.0.map(Tz::name)
    }

    /// A clock time that a change to or from summer time repeats or leaves out is an error, never a guess.
    pub fn instant(self, clock: NaiveDateTime) -> Result<DateTime<Utc>> {
        let found = match self.0 {
            Some(zone) => zone.from_local_datetime(&clock).map(|at| at.to_utc()),
            None => Local.from_local_datetime(&clock).map(|at| at.to_utc()),
        };
        let fault = match found {
            LocalResult::Single(instant) => return Ok(instant),
            LocalResult::Ambiguous(..) => "happens twice",
            LocalResult::None => "does not exist",
        };
        Err(Error::parse(format_args!(
            "{clock} {fault} in the job's time zone; write an offset, or set the job's `timezone`"
        )))
    }

    pub fn clock(self, instant: DateTime<Utc>) -> DateTime<chrono::FixedOffset> {
        match self.0 {
            Some(zone) => instant.with_timezone(&zone).fixed_offset(),
            None => instant.with_timezone(&Local).fixed_offset(),
        }
    }
}
