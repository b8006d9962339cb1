//! Gives a session the job's zone, in which the server reads dates and clock times.

use chrono::{DateTime, TimeDelta, Utc};
use tokio_postgres::error::SqlState;

use super::{errors::has_code, session::Session};
use crate::{db::standard_sql::joined, domain::Result};

/// A zone whose clocks agree with `$2` at the instants `$1`.
const ZONE_THAT_AGREES: &str = "SELECT name FROM pg_timezone_names WHERE name LIKE '%/%' AND NOT EXISTS (
    SELECT FROM unnest($1::timestamptz[], $2::timestamp[]) AS sample (instant, clock)
    WHERE instant AT TIME ZONE name <> clock) ORDER BY name LIMIT 1";

pub(super) fn set_time_zone(session: &Session) -> Result<()> {
    let set = |name: &str| session.ask("SELECT set_config('timezone', $1::text, false)", &[name.into()]).map(drop);
    match session.zone.name().map(set) {
        Some(Err(error)) if has_code(&error, &SqlState::INVALID_PARAMETER_VALUE) => set(&stand_in(session)?),
        Some(done) => done,
        None => set(&stand_in(session)?),
    }
}

/// For a zone whose name we or the server don't know: one that has its offsets in the two years around today.
fn stand_in(session: &Session) -> Result<String> {
    let (zone, now) = (session.zone, Utc::now());
    let instants: Vec<DateTime<Utc>> = (-120..120).map(|step| now + TimeDelta::days(3 * step)).collect();
    let offset = |instant| zone.clock(instant).offset().local_minus_utc();
    if instants.iter().any(|instant| offset(*instant) != offset(now)) {
        let array =
            |spell: &dyn Fn(&DateTime<Utc>) -> String| format!("{{{}}}", joined(instants.iter().map(spell), ","));
        let samples = [array(&|at| at.to_rfc3339()).into(), array(&|at| zone.clock(*at).to_rfc3339()).into()];
        if let Some(name) = session.ask(ZONE_THAT_AGREES, &samples)?.pop() {
            return Ok(name.to_string());
        }
    }
    // The server takes a plain number for hours east of Greenwich.
    Ok((f64::from(offset(now)) / 3600.0).to_string())
}
