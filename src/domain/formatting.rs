//! Numbers and times as people write them.

use std::fmt::Write;

use chrono::{
    DateTime, Datelike, NaiveTime, Utc,
    format::{Fixed, Item, Numeric, Pad, StrftimeItems},
};

use super::{Error, Result, Value, Zone, text::excerpt};

/// As long as a record may be.
const MAX_TEXT: usize = 16 << 20;

/// The marks before a number's fraction and between its groups of digits.
#[derive(Clone)]
pub(crate) struct NumberMarks {
    decimal: Option<char>,
    thousands: Option<char>,
}

impl NumberMarks {
    /// Each is one character, or empty for no mark.
    pub fn new(decimal: &str, thousands: &str) -> Result<Self> {
        let is_mark = |mark: &str| mark.chars().count() <= 1 && !mark.contains(|c: char| c.is_numeric() || c == '-');
        if !is_mark(decimal) || !is_mark(thousands) || (decimal == thousands && !decimal.is_empty()) {
            return Err(Error::fatal("`decimal` and `thousands` must be two different marks, such as , and ."));
        }
        Ok(Self { decimal: decimal.chars().next(), thousands: thousands.chars().next() })
    }

    /// `plain` is a number as a value displays it.
    pub fn apply(&self, plain: &str) -> String {
        let (whole, fraction) = plain.split_once('.').map_or((plain, None), |(whole, rest)| (whole, Some(rest)));
        let mut marked = String::with_capacity(plain.len() + 8);
        for (at, c) in whole.char_indices() {
            marked.push(c);
            let digits_after = whole.len() - at - 1;
            marked.extend(self.thousands.filter(|_| c.is_ascii_digit() && digits_after > 0 && digits_after % 3 == 0));
        }
        if let Some(fraction) = fraction {
            marked.extend(self.decimal);
            marked.push_str(fraction);
        }
        marked
    }
}

pub(crate) fn not_a_time_format(format: &str) -> Error {
    Error::fatal(format_args!("`{}` is not a strftime format", excerpt(format))).hint("write it as in %d.%m.%Y %H:%M")
}

/// East of Greenwich, the last second of 9999, which stands for "no end" in many tables, lies in the year 10000.
pub(crate) fn is_within_calendar(instant: DateTime<Utc>, zone: Zone) -> bool {
    (1..=9999).contains(&zone.clock(instant).year())
}

/// Appends a date, or a timestamp's clock time in the zone, in a strftime format.
pub(crate) fn write_time(time: &Value, format: &str, zone: Zone, out: &mut String) -> Result<()> {
    for item in StrftimeItems::new(format) {
        let item = match (item, time) {
            (Item::Fixed(Fixed::TimezoneName), Value::Timestamp(instant))
                if !zone.abbreviation(*instant).is_empty() =>
            {
                Item::Literal(zone.abbreviation(*instant))
            }
            (Item::Numeric(Numeric::Year, _), Value::Timestamp(instant)) if !is_within_calendar(*instant, zone) => {
                return Err(Error::invalid(format_args!("in this time zone, {time} lies outside the years 1 to 9999"))
                    .hint("write it in the zone UTC"));
            }
            (Item::Error, _) => return Err(not_a_time_format(format)),
            // Without its leading zeros it would be another fraction.
            (Item::Numeric(Numeric::Nanosecond, _), _) => Item::Numeric(Numeric::Nanosecond, Pad::Zero),
            (item, _) => item,
        };
        let written = match time {
            Value::Timestamp(instant) => write!(out, "{}", zone.clock(*instant).format_with_items([item].iter())),
            Value::Date(day) => write!(out, "{}", day.and_time(NaiveTime::MIN).format_with_items([item].iter())),
            other => {
                return Err(Error::fatal(format_args!("it is {}, not a date or a timestamp", other.type_name()))
                    .hint("declare it in the reader's `types`"));
            }
        };
        written.map_err(|_| match time {
            Value::Date(_) => {
                Error::fatal(format_args!("a date has no time zone for the format `{}`", excerpt(format)))
            }
            _ => not_a_time_format(format),
        })?;
        if out.len() > MAX_TEXT {
            return Err(Error::invalid("overflow: the text would be longer than 16 MiB"));
        }
    }
    Ok(())
}
