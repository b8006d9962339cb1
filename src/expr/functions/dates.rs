//! Functions of dates and timestamps.

use chrono::{Datelike, Months};

use super::arguments::{Arguments, as_item_fault};
use crate::{
    domain::{Error, Result, Value, Zone, formatting::write_time, text::excerpt},
    expr::operators::{overflow, within_calendar},
};

pub(super) fn add_months<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let (day, months) = (a.day(0)?, a.int(1)?);
    let span = Months::new(u32::try_from(months.unsigned_abs()).map_err(|_| overflow())?);
    let moved = within_calendar(if months < 0 { day.checked_sub_months(span) } else { day.checked_add_months(span) })?;
    match (&a.values[0], moved) {
        (Value::Timestamp(instant), Value::Date(day)) => {
            as_item_fault(a.zone.instant(day.and_time(a.zone.clock(*instant).time())))
        }
        (_, moved) => Ok(moved),
    }
}

pub(super) fn last_day<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let day = a.day(0)?;
    within_calendar(day.with_day(day.num_days_in_month().into()))
}

/// A timestamp is shown in the job's time zone, unless another is named.
pub(super) fn to_char<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let named = |name| {
        Zone::named(name).ok_or_else(|| {
            Error::invalid(format_args!("unknown time zone `{}`", excerpt(name)))
                .hint("use an IANA name such as Europe/Berlin or UTC")
        })
    };
    let (zone, mut text) = (a.optional(2, Arguments::text)?.map_or(Ok(a.zone), named)?, String::new());
    a.day(0)?;
    write_time(&a.values[0], a.time_format(1)?, zone, &mut text)?;
    Ok(text.into())
}
