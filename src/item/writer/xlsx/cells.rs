//! Values as Excel's cells, and the spool in which rows wait to become them.

use std::{
    fs::File,
    io::{BufRead, BufReader},
};

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Timelike, Utc};

use super::{package::Cell, parts::NumberFormat};
use crate::{
    domain::{Error, Result, Value, Zone},
    item::{Fields, Item},
};

/// Excel's limits. The header takes a row.
pub(super) const MAX_ITEMS: u64 = 1_048_575;
const MAX_COLUMNS: usize = 16_384;
const MAX_CELL_CHARACTERS: usize = 32_767;
const MAX_DIGITS: usize = 15;

/// No byte of the spool becomes more than this many of XML.
pub(super) const MAX_GROWTH: u64 = 6;

fn spool(values: &[Value], out: &mut Vec<u8>) -> Result<()> {
    serde_json::to_writer(&mut *out, values)?;
    out.push(b'\n');
    Ok(())
}

pub(super) fn spool_header(fields: &Fields, out: &mut Vec<u8>) -> Result<()> {
    if fields.iter().len() > MAX_COLUMNS {
        return Err(Error::fatal("an Excel sheet holds at most 16,384 columns"));
    }
    if fields.names().any(|name| name.encode_utf16().count() > MAX_CELL_CHARACTERS) {
        return Err(Error::fatal("a field's name is too wide: an Excel cell holds 32,767 characters"));
    }
    spool(&fields.names().map(Value::from).collect::<Vec<_>>(), out)
}

pub(super) fn spool_item(item: &Item, out: &mut Vec<u8>) -> Result<()> {
    let is_too_long = |value: &Value| matches!(value, Value::Text(text) | Value::Json(text) if text.encode_utf16().count() > MAX_CELL_CHARACTERS);
    if let Some((name, _)) = item.iter().find(|(_, value)| is_too_long(value)) {
        return Err(Error::invalid(format_args!("field `{name}` is too wide: an Excel cell holds 32,767 characters")));
    }
    spool(&item.iter().map(|(_, value)| value).collect::<Vec<_>>(), out)
}

/// The header first.
pub(super) fn spooled_rows(spool: &File) -> impl Iterator<Item = Result<Vec<Value<'static>>>> {
    BufReader::new(spool).lines().map(|line| Ok(serde_json::from_str(&line?)?))
}

/// What Excel can't hold exactly, such as a 16-digit number or a day before March 1900, is written as text.
pub(super) fn cell(value: Value, zone: Zone) -> Cell {
    let exact = match &value {
        Value::Null => Some(Cell::Blank),
        Value::Bool(truth) => Some(Cell::Bool(*truth)),
        Value::Int(_) | Value::Decimal(_) => number_cell(&value),
        Value::Float(number) => {
            (number.is_normal() || *number == 0.0).then_some(Cell::Number(*number, NumberFormat::General))
        }
        Value::Date(day) => serial_day(*day).map(|serial| Cell::Number(serial, NumberFormat::Date)),
        Value::Timestamp(instant) => clock_cell(*instant, zone),
        _ => None,
    };
    exact.unwrap_or_else(|| Cell::Text(value.into_text()))
}

/// A cell holds milliseconds and no offset, so it can't tell apart the two passes of an hour that is repeated.
fn clock_cell(instant: DateTime<Utc>, zone: Zone) -> Option<Cell<'static>> {
    let clock = zone.clock(instant).naive_local();
    zone.instant(clock).ok()?;
    let format = match clock.nanosecond() {
        0 => NumberFormat::Seconds,
        part @ ..1_000_000_000 if part % 1_000_000 == 0 => NumberFormat::Milliseconds,
        _ => return None,
    };
    let part_of_day = (clock.time() - NaiveTime::MIN).num_milliseconds() as f64 / 86_400_000.0;
    Some(Cell::Number(serial_day(clock.date())? + part_of_day, format))
}

fn number_cell(value: &Value) -> Option<Cell<'static>> {
    let number = value.as_decimal()?;
    let digits = number.mantissa().unsigned_abs().to_string().trim_end_matches('0').len();
    let nearest = value.to_string().parse().ok().filter(|_| digits <= MAX_DIGITS)?;
    Some(Cell::Number(nearest, NumberFormat::Places(number.scale())))
}

/// Excel's number for a day. It takes 1900 for a leap year, so earlier days have none that all programs agree on.
fn serial_day(day: NaiveDate) -> Option<f64> {
    let serial = (day - NaiveDate::from_ymd_opt(1899, 12, 30)?).num_days();
    (serial > 60 && day.year() <= 9999).then_some(serial as f64)
}
