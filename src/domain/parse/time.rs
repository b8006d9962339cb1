//! Dates and timestamps from text.

use chrono::{
    DateTime, Datelike, NaiveDate, NaiveTime, Utc,
    format::{Fixed, Item, Numeric, Pad, Parsed, StrftimeItems, parse, parse_and_remainder},
};

use crate::domain::{
    error::{Error, Result},
    text::excerpt,
    zone::{Zone, is_in_zone_name},
};

const DATE_FORMATS: [&str; 7] = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"];
const TIME_FORMATS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

pub(super) fn parse_date(text: &str) -> Result<NaiveDate> {
    let (day, rest) = leading_date(text).ok_or_else(|| unknown_spelling(text, "date", "%d/%m/%Y"))?;
    match leading_time(rest) {
        Some((NaiveTime::MIN, "" | "Z")) => Ok(day),
        Some(_) => Err(Error::parse(format_args!(
            "'{}' has a time of day or an offset, which a date would lose",
            excerpt(text)
        ))
        .hint("use the type timestamp")),
        None => Err(unknown_spelling(text, "date", "%d/%m/%Y")),
    }
}

pub(super) fn parse_timestamp(text: &str, zone: Zone) -> Result<DateTime<Utc>> {
    let unknown = || unknown_spelling(text, "timestamp", "%d/%m/%Y %H:%M");
    let (day, rest) = leading_date(text).ok_or_else(unknown)?;
    let (time, rest) = leading_time(rest).ok_or_else(unknown)?;
    let clock = day.and_time(time);
    match rest.trim() {
        "" => zone.instant(clock),
        "Z" => Ok(clock.and_utc()),
        name if name.starts_with(|c: char| c.is_ascii_alphabetic()) => zone_called(name, text)?.instant(clock),
        offset => {
            let mut parsed = Parsed::new();
            let offset = parse(&mut parsed, offset, StrftimeItems::new("%#z")).and_then(|()| parsed.to_fixed_offset());
            offset.ok().and_then(|offset| Some(clock.checked_sub_offset(offset)?.and_utc())).ok_or_else(unknown)
        }
    }
}

pub(crate) fn parse_date_as(text: &str, format: &str) -> Result<NaiveDate> {
    let mut reading = Reading::of(text);
    StrftimeItems::new(format)
        .try_for_each(|item| reading.take(item))
        .and_then(|()| reading.parts.to_naive_date().ok())
        .filter(|day| has_full_year(*day, text) && leading_time(reading.rest) == Some((NaiveTime::MIN, "")))
        .ok_or_else(|| Error::parse(format_args!("'{}' is not a date in the format {format}", excerpt(text))))
}

/// An offset in the text decides; without one, a zone's name in it; without that, `zone`.
pub(crate) fn parse_timestamp_as(text: &str, format: &str, zone: Zone) -> Result<DateTime<Utc>> {
    let unfit = || Error::parse(format_args!("'{}' is not a timestamp in the format {format}", excerpt(text)));
    let (mut parts, zone_name) = read_parts(text, format).ok_or_else(unfit)?;
    if parts.timestamp().is_none() {
        if parts.hour_mod_12().is_none() {
            parts.set_hour(0).map_err(|_| unfit())?;
        }
        if parts.minute().is_none() {
            parts.set_minute(0).map_err(|_| unfit())?;
        }
    }
    if let Ok(instant) = parts.to_datetime() {
        return has_full_year(instant.date_naive(), text).then(|| instant.to_utc()).ok_or_else(unfit);
    }
    let clock = parts.to_naive_datetime_with_offset(0).ok().filter(|_| parts.offset().is_none());
    let clock = clock.filter(|clock| has_full_year(clock.date(), text)).ok_or_else(unfit)?;
    zone_name.map_or(Ok(zone), |name| zone_called(name, text))?.instant(clock)
}

/// A text that is being read by a format.
struct Reading<'t> {
    parts: Parsed,
    rest: &'t str,
    follows_number: bool,
}

impl<'t> Reading<'t> {
    fn of(text: &'t str) -> Self {
        Self { parts: Parsed::new(), rest: text, follows_number: false }
    }

    /// A number that touches another needs all its digits: `2026111` may be in January or November, or be cut short.
    #[inline]
    fn take(&mut self, item: Item) -> Option<()> {
        use Numeric::{Day, Hour, Hour12, Minute, Month, Ordinal, Second, YearMod100};
        let least_length = match item {
            _ if !self.follows_number => 0,
            Item::Numeric(YearMod100 | Month | Day | Hour | Hour12 | Minute | Second, Pad::Zero) => 2,
            Item::Numeric(Ordinal, Pad::Zero) => 3,
            _ => 0,
        };
        let is_number = matches!(item, Item::Numeric(..));
        let rest = parse_and_remainder(&mut self.parts, self.rest, [item].into_iter()).ok()?;
        (self.rest.len() - rest.len() >= least_length).then(|| (self.rest, self.follows_number) = (rest, is_number))
    }

    fn skip_to(&mut self, rest: &'t str) {
        (self.rest, self.follows_number) = (rest, false);
    }
}

/// The text's parts, and the name of its zone. chrono would pass over `%Z`, and take `%f` for a count of nanoseconds.
fn read_parts<'t>(text: &'t str, format: &str) -> Option<(Parsed, Option<&'t str>)> {
    let (mut reading, mut zone_name) = (Reading::of(text), None);
    for item in StrftimeItems::new(format) {
        match item {
            Item::Numeric(Numeric::Nanosecond, _) => {
                let (nanoseconds, rest) = leading_fraction(reading.rest)?;
                reading.parts.set_nanosecond(nanoseconds.into()).ok()?;
                reading.skip_to(rest);
            }
            Item::Fixed(Fixed::TimezoneName) if reading.rest.starts_with(['+', '-']) => {
                StrftimeItems::new("%#z").try_for_each(|item| reading.take(item))?;
            }
            Item::Fixed(Fixed::TimezoneName) => {
                let (name, rest) = leading_zone_name(reading.rest);
                zone_name = Some(name).filter(|name| !name.is_empty());
                reading.skip_to(rest);
            }
            Item::Literal(literal) if reading.parts.hour_mod_12().is_some() && spells_utc(literal) => {
                reading.take(item)?;
                // `GMT +1` is not UTC.
                if !reading.rest.trim_start().starts_with(['+', '-']) {
                    zone_name.get_or_insert("UTC");
                }
            }
            item => reading.take(item)?,
        }
    }
    reading.rest.is_empty().then_some((reading.parts, zone_name))
}

/// Whether a format's own text, such as the `Z` of `%H:%M:%SZ` or of `%S.000Z`, says that the time is in UTC.
fn spells_utc(literal: &str) -> bool {
    let zone = literal.trim_start_matches([':', '.', '0']).trim_matches(['(', ')', '[', ']']);
    matches!(zone, "Z" | "UTC" | "GMT" | "+00:00" | "+0000")
}

/// A sign belongs to the name only after a slash: in `GMT+0100` it starts an offset.
fn leading_zone_name(text: &str) -> (&str, &str) {
    let end = |is_inside: fn(char) -> bool| text.find(|c| !is_inside(c)).unwrap_or(text.len());
    let word = end(|c| c.is_ascii_alphanumeric());
    text.split_at(if text[word..].starts_with('/') { end(is_in_zone_name) } else { word })
}

/// Abbreviations are refused: CST is in America, China and Cuba, and the zone named CET has summer time.
fn zone_called(name: &str, text: &str) -> Result<Zone> {
    if ["Z", "UTC", "GMT"].iter().any(|utc| utc.eq_ignore_ascii_case(name)) {
        return Ok(Zone::utc());
    }
    let is_abbreviation = name.bytes().all(|byte| byte.is_ascii_uppercase());
    (!is_abbreviation).then(|| Zone::named(name)).flatten().ok_or_else(|| {
        let (text, name) = (excerpt(text), excerpt(name));
        Error::parse(format_args!("'{text}' is not a timestamp: `{name}` is not UTC, GMT or an IANA time zone")).hint(
            format_args!("replace it by an offset, or spell out `{name}` in a format and set the job's `timezone`"),
        )
    })
}

/// The date that starts the text, and the rest. `%Y` would read `26` as the year 26, so it needs four digits.
#[inline]
fn leading_date(text: &str) -> Option<(NaiveDate, &str)> {
    leading_iso_date(text).or_else(|| leading_spelt_date(text))
}

#[inline]
fn leading_iso_date(text: &str) -> Option<(NaiveDate, &str)> {
    let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = *text.as_bytes().first_chunk()? else { return None };
    let year = number_of([y1, y2, y3, y4]).filter(|year| *year > 0)?;
    Some((NaiveDate::from_ymd_opt(year as i32, number_of([m1, m2])?, number_of([d1, d2])?)?, &text[10..]))
}

fn leading_spelt_date(text: &str) -> Option<(NaiveDate, &str)> {
    DATE_FORMATS.iter().find_map(|format| {
        NaiveDate::parse_and_remainder(text, format).ok().filter(|(day, _)| has_full_year(*day, text))
    })
}

fn has_full_year(day: NaiveDate, text: &str) -> bool {
    (1000..=9999).contains(&day.year()) || (day.year() > 0 && text.contains(&format!("{:04}", day.year())))
}

/// The time of day after a date, and what follows it.
#[inline]
fn leading_time(rest: &str) -> Option<(NaiveTime, &str)> {
    if rest.is_empty() {
        return Some((NaiveTime::MIN, rest));
    }
    let rest = rest.strip_prefix(['T', 't', ' '])?;
    leading_iso_time(rest).or_else(|| leading_spelt_time(rest))
}

/// None if anything but an offset follows, since that may be `PM`.
fn leading_iso_time(text: &str) -> Option<(NaiveTime, &str)> {
    let [h1, h2, b':', m1, m2, b':', s1, s2] = *text.as_bytes().first_chunk()? else { return None };
    let (hour, minute, second) = (number_of([h1, h2])?, number_of([m1, m2])?, number_of([s1, s2])?);
    let (nanoseconds, rest) = text[8..].strip_prefix('.').map_or(Some((0, &text[8..])), leading_fraction)?;
    let time = NaiveTime::from_hms_nano_opt(hour, minute, second, nanoseconds)?;
    matches!(rest.as_bytes(), [] | [b'Z' | b'+' | b'-', ..]).then_some((time, rest))
}

fn leading_spelt_time(text: &str) -> Option<(NaiveTime, &str)> {
    // `America/Lima` starts like AM.
    let cuts_no_name = |rest: &str| !rest.starts_with(|c: char| c.is_ascii_lowercase() && c != 'z');
    let read = |format| NaiveTime::parse_and_remainder(text, format).ok();
    TIME_FORMATS.into_iter().filter_map(read).find(|(_, rest)| cuts_no_name(rest))
}

/// The digits after a point as nanoseconds, and the rest.
fn leading_fraction(text: &str) -> Option<(u32, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let padded: [u8; 9] = std::array::from_fn(|at| digits.as_bytes().get(at).copied().unwrap_or(b'0'));
    Some((number_of(padded).filter(|_| !digits.is_empty())?, rest))
}

#[inline]
fn number_of<const N: usize>(digits: [u8; N]) -> Option<u32> {
    digits.iter().try_fold(0, |number, byte| byte.is_ascii_digit().then(|| number * 10 + u32::from(byte - b'0')))
}

fn unknown_spelling(text: &str, kind: &str, example: &str) -> Error {
    if lacks_iso_day(text) {
        return Error::parse(format_args!("'{}' is not a {kind}: the calendar has no such day", excerpt(text)));
    }
    Error::parse(format_args!("'{}' is not a {kind}, or is spelt ambiguously", excerpt(text)))
        .hint(format_args!("give the type a format, such as {kind}({example})"))
}

/// Such as `2026-02-30`, where no format would help. `2026-30-01` may only have its day first.
fn lacks_iso_day(text: &str) -> bool {
    let Some(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]) = text.as_bytes().first_chunk() else { return false };
    let has_iso_form = number_of([y1, y2, y3, y4, d1, d2]).is_some() && matches!(number_of([m1, m2]), Some(..=12));
    has_iso_form && leading_iso_date(text).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The text, and every text that differs from it in one character or is a start of it.
    fn neighbours(text: &str) -> Vec<String> {
        let changed =
            |at: usize| "0123569 -:.Zé".chars().map(move |c| format!("{}{c}{}", &text[..at], &text[at + 1..]));
        (0..text.len()).flat_map(|at| changed(at).chain([text[..=at].to_string()])).collect()
    }

    #[test]
    fn the_fast_paths_agree_with_the_formats() {
        let mut taken = 0;
        for text in ["2024-02-29 1", "0001-12-31"].into_iter().flat_map(neighbours) {
            let fast = leading_iso_date(&text).inspect(|_| taken += 1);
            assert!(fast.is_none() || fast == leading_spelt_date(&text), "{text}");
        }
        for text in ["23:59:59.1234567891+01", "01:00:00 PM"].into_iter().flat_map(neighbours) {
            let fast = leading_iso_time(&text).inspect(|_| taken += 1);
            assert!(fast.is_none() || fast == leading_spelt_time(&text), "{text}");
        }
        assert!(taken > 200, "{taken}");
    }
}
