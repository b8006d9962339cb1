//! Turns instants into the clock times that the protocol carries, and back.
//!
//! A session has a fixed offset, since under a zone's name the server would spell two TIMESTAMPs alike. It is the
//! job's offset at the time, so that NOW() is the job's clock.

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};

use crate::{
    db::iso_time::IsoTime,
    domain::{Conventions, Error, ErrorKind, Result, Type, Value, Zone},
};

#[derive(Clone, Copy)]
pub(super) struct Clocks {
    /// That of a DATETIME.
    pub zone: Zone,
    /// That of a TIMESTAMP.
    pub session_offset: TimeDelta,
}

impl Clocks {
    pub fn job_clock(&self, instant: DateTime<Utc>) -> NaiveDateTime {
        self.zone.clock(instant).naive_local()
    }

    pub fn session_clock(&self, instant: DateTime<Utc>) -> NaiveDateTime {
        instant.naive_utc() + self.session_offset
    }

    pub fn session_instant(&self, clock: NaiveDateTime) -> DateTime<Utc> {
        (clock - self.session_offset).and_utc()
    }

    pub fn job_instant(&self, clock: NaiveDateTime) -> Result<DateTime<Utc>> {
        self.zone.instant(clock).map_err(|fault| {
            Error::invalid(fault.message()).hint("use a TIMESTAMP column, or set the job's `timezone` to UTC")
        })
    }

    /// The date or the timestamp that a text spells. The server would guess where this refuses.
    pub fn parse(&self, text: &str) -> Result<Value<'static>> {
        let parse = |kind: Type| Conventions::plain(self.zone).parse(text, &kind.into()).map(Value::into_owned);
        match IsoTime::parse(text) {
            Some(time) if time.offset.is_none() && !text.contains(':') => Ok(time.clock.date().into()),
            Some(time) => time.instant().map_or_else(|| self.job_instant(time.clock), Ok).map(Value::from),
            None => parse(Type::Date).or_else(|_| parse(Type::Timestamp)).map_err(|_| {
                let fault = format!("{} is not a date or a time", Value::from(text).literal());
                Error::new(ErrorKind::Constraint, fault).hint("give the field a type, such as date(%d/%m/%Y)")
            }),
        }
    }
}
