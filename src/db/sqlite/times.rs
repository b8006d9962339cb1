//! SQLite keeps a time as text, which has many spellings for one instant.

use chrono::{DateTime, Datelike, SecondsFormat, TimeDelta, Utc};

use crate::{
    db::iso_time::IsoTime,
    domain::{Value, Zone},
};

/// The length of a time in the sortable spelling.
pub(super) const SORTABLE_LENGTH: usize = 27;

/// How batch-tui writes the times of a column.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Spelling {
    /// As in a file, with no, three or six digits after the seconds.
    #[default]
    Short,
    /// Always with six, so that the order of the texts is that of the times.
    Sortable,
}

impl Spelling {
    pub fn write(self, instant: DateTime<Utc>) -> String {
        match self {
            Self::Sortable if instant.year() <= 9999 => instant.to_rfc3339_opts(SecondsFormat::Micros, true),
            _ => Value::Timestamp(instant).to_string(),
        }
    }

    /// Whether `write` would give this text, which must be an ISO time.
    pub fn matches(self, text: &str) -> bool {
        let has_length = match self {
            Self::Short => text.len() == 20 || (matches!(text.len(), 24 | SORTABLE_LENGTH) && !text.ends_with("000Z")),
            Self::Sortable => text.len() == SORTABLE_LENGTH,
        };
        has_length && text.ends_with('Z') && text.as_bytes()[10] == b'T' && !text.contains(',')
    }
}

/// The instant of text that has an offset, and so means the same everywhere.
pub(super) fn explicit_instant(text: &str) -> Option<DateTime<Utc>> {
    IsoTime::parse(text)?.instant()
}

/// Text counts too: that is what a query's `max` gives for a watermark.
pub(super) fn is_time(value: &Value) -> bool {
    match value {
        Value::Text(text) => explicit_instant(text).is_some(),
        other => matches!(other, Value::Timestamp(_)),
    }
}

/// A time without an offset is a clock time in the job's zone. For one that a change of the clocks repeats or
/// leaves out, the offset from before the change holds.
pub(super) fn instant(text: &str, zone: Zone) -> Option<DateTime<Utc>> {
    let (time, day) = (IsoTime::parse(text)?, TimeDelta::days(1));
    let by_the_day_before = || zone.instant(time.clock.checked_sub_signed(day)?).ok()?.checked_add_signed(day);
    time.instant().or_else(|| zone.instant(time.clock).ok()).or_else(by_the_day_before)
}

/// The date some days away, as text that sorts rightly against ISO times.
pub(super) fn shifted_date(instant: DateTime<Utc>, days: i64) -> Option<String> {
    let date = instant.checked_add_signed(TimeDelta::try_days(days)?)?.date_naive();
    Some(if date.year() > 9999 { "9999-12-32".into() } else { date.to_string() })
}

/// What two times have in common if they are spelt alike.
pub(super) fn shape(text: &str) -> Option<(usize, [Option<&u8>; 2], &str)> {
    let marks = [10, 19].map(|at| text.as_bytes().get(at));
    Some((text.len(), marks, IsoTime::parse(text)?.suffix))
}

/// The instant, spelt like the example. None if that spelling can't tell it from another.
pub(super) fn spell_like(instant: DateTime<Utc>, example: &str, zone: Zone) -> Option<String> {
    let like = IsoTime::parse(example)?;
    let clock = match like.offset {
        Some(offset) => instant.naive_utc().checked_add_signed(offset)?,
        None => zone.clock(instant).naive_local(),
    };
    let mut digits = clock.format("%Y%m%d%H%M%S%6f").to_string().into_bytes().into_iter();
    let spell = |c: char| if c.is_ascii_digit() { digits.next().map_or('0', char::from) } else { c };
    let spelt = example.strip_suffix(like.suffix)?.chars().map(spell).collect::<String>() + like.suffix;
    (self::instant(&spelt, zone) == Some(instant)).then_some(spelt)
}
