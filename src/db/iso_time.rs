//! Times as databases spell them: ISO 8601, with any precision and any offset or none.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use super::dialect::length_of;

#[derive(Clone, Copy, Debug)]
pub(super) struct IsoTime<'a> {
    /// To the microsecond.
    pub clock: NaiveDateTime,
    /// East of UTC.
    pub offset: Option<TimeDelta>,
    /// What follows the date and the time of day, as it was spelt.
    pub suffix: &'a str,
}

impl<'a> IsoTime<'a> {
    /// A date alone is its midnight. The year has four digits or more.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut rest = text;
        let year_digits = length_of(text, |c| c.is_ascii_digit()).clamp(4, 6);
        let year = number(&mut rest, "", year_digits)?;
        let day = NaiveDate::from_ymd_opt(year.cast_signed(), number(&mut rest, "-", 2)?, number(&mut rest, "-", 2)?)?;
        let time = if rest.is_empty() { NaiveTime::MIN } else { time_of_day(&mut rest)? };
        let offset = match rest.trim_start() {
            "" => None,
            "Z" | "z" | "UTC" => Some(TimeDelta::zero()),
            signed => Some(offset(signed)?),
        };
        Some(Self { clock: day.and_time(time), offset, suffix: rest })
    }

    /// None without an offset.
    pub fn instant(&self) -> Option<DateTime<Utc>> {
        Some(self.clock.checked_sub_signed(self.offset?)?.and_utc())
    }
}

/// Takes a prefix and a number of so many digits off the text, if it starts with them.
fn number(rest: &mut &str, prefix: &str, digits: usize) -> Option<u32> {
    let (number, after) = rest.strip_prefix(prefix)?.split_at_checked(digits)?;
    let value = number.chars().try_fold(0, |value, digit| Some(value * 10 + digit.to_digit(10)?))?;
    *rest = after;
    Some(value)
}

fn time_of_day(rest: &mut &str) -> Option<NaiveTime> {
    *rest = rest.strip_prefix(['T', 't', ' '])?;
    let (hour, minute, second) = (number(rest, "", 2)?, number(rest, ":", 2)?, number(rest, ":", 2));
    let mut micros = 0;
    if let Some(fraction) = second.and(rest.strip_prefix(['.', ','])) {
        let (mut digits, after) = fraction.split_at(length_of(fraction, |c| c.is_ascii_digit()));
        let kept = digits.len().min(6);
        micros = number(&mut digits, "", kept)? * 10_u32.pow(6 - kept as u32);
        *rest = after;
    }
    NaiveTime::from_hms_micro_opt(hour, minute, second.unwrap_or(0), micros)
}

/// `+01`, `+0100`, `+01:00` or `+00:09:21`.
fn offset(mut rest: &str) -> Option<TimeDelta> {
    let (prefix, sign) = if rest.starts_with('-') { ("-", -1) } else { ("+", 1) };
    let hours = number(&mut rest, prefix, 2)?;
    let minutes = number(&mut rest, ":", 2).or_else(|| number(&mut rest, "", 2)).unwrap_or(0);
    let seconds = number(&mut rest, ":", 2).unwrap_or(0);
    let total = i64::from(hours * 3600 + minutes * 60 + seconds);
    (rest.is_empty() && hours < 24).then(|| TimeDelta::seconds(sign * total))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_instant_is_that_instant() {
        let instant = |text| IsoTime::parse(text)?.instant();
        for text in [
            "2026-03-01T12:00Z",
            "2026-03-01 12:00:00.0000001 UTC",
            "2026-03-01t13:00:00+01",
            "2026-03-01 06:30:00,000 -0530",
            "2026-03-01 12:09:21+00:09:21",
        ] {
            assert_eq!(instant(text), "2026-03-01T12:00:00Z".parse().ok(), "{text}");
        }
        for text in
            ["2026-03-01", "2026-03-01 12:00", "2026-02-30T12:00Z", "2026-03-01T12:00+1", "26-03-01T12:00Z", "é"]
        {
            assert_eq!(instant(text), None, "{text}");
        }
    }
}
