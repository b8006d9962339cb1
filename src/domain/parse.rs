//! Turns text into typed values. Nothing is guessed: what could mean two things is an error.

use std::{borrow::Cow, str::FromStr};

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Utc, format::StrftimeItems};
use rust_decimal::{Decimal, RoundingStrategy};

use super::{Error, Result, Type, Value, Zone, text::excerpt};

const DATE_FORMATS: [&str; 7] = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"];

/// A type as `types` and `CAST` spell it: `int`, `decimal(2)`, `date(%d/%m/%Y)`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DeclaredType {
    pub kind: Type,
    pub scale: Option<u32>,
    pub format: Option<String>,
}

impl From<Type> for DeclaredType {
    fn from(kind: Type) -> Self {
        Self { kind, scale: None, format: None }
    }
}

impl FromStr for DeclaredType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, argument) = match text.trim().strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            Some((name, argument)) => (name, Some(argument)),
            None => (text, None),
        };
        let kinds = [Type::Text, Type::Int, Type::Decimal, Type::Float, Type::Bool, Type::Date, Type::Timestamp];
        let Some(kind) = kinds.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name.trim())) else {
            return Err(format!(
                "unknown type `{text}`; use text, int, decimal, decimal(2), float, bool, date, date(FORMAT) or timestamp"
            ));
        };
        let mut declared = Self::from(kind);
        match (kind, argument) {
            (_, None) => {}
            (Type::Decimal, Some(scale)) => match scale.trim().parse() {
                Ok(scale @ 0..=28) => declared.scale = Some(scale),
                _ => return Err(format!("`{text}` needs one number, the decimal places, from 0 to 28")),
            },
            (Type::Date | Type::Timestamp, Some(format)) if !format.contains('%') => {
                return Err(format!("`{format}` is not a strftime format; write one such as %d/%m/%Y or %Y%m%d %H:%M"));
            }
            (Type::Date | Type::Timestamp, Some(format)) => {
                StrftimeItems::new(format).parse().map_err(|_| format!("`{format}` is not a strftime format"))?;
                declared.format = Some(format.into());
            }
            _ => return Err(format!("the type {} takes nothing in brackets", kind.name())),
        }
        Ok(declared)
    }
}

/// How one source spells numbers and clock times.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Conventions {
    pub decimal: char,
    pub thousands: Option<char>,
    pub zone: Zone,
}

impl Conventions {
    pub fn plain(zone: Zone) -> Self {
        Self { decimal: '.', thousands: None, zone }
    }

    /// Blank text is null, unless the type is text.
    #[inline]
    pub fn parse<'a>(&self, text: &'a str, declared: &DeclaredType) -> Result<Value<'a>> {
        let trimmed = text.trim();
        Ok(match declared.kind {
            Type::Text => Value::from(text),
            _ if trimmed.is_empty() => Value::Null,
            Type::Int => Value::Int(trimmed.parse().or_else(|_| self.spelt_int(trimmed))?),
            Type::Decimal => {
                let short =
                    short_number(trimmed.as_bytes(), self.decimal).map(|(digits, scale)| Decimal::new(digits, scale));
                let number = short.map_or_else(|| self.spelt_decimal(trimmed, "a decimal"), Ok)?;
                Value::Decimal(declared.scale.map_or(Ok(number), |scale| round_to(number, scale))?)
            }
            Type::Float => {
                let number = self.plain_number(trimmed).and_then(|plain| plain.parse::<f64>().ok());
                Value::Float(number.filter(|n| n.is_finite()).ok_or_else(|| self.not_a_number(trimmed, "a float"))?)
            }
            Type::Bool => Value::Bool(parse_bool(trimmed)?),
            Type::Date => Value::Date(match &declared.format {
                Some(format) => parse_date_as(trimmed, format)?,
                None => parse_date(trimmed)?,
            }),
            Type::Timestamp => Value::from(match &declared.format {
                Some(format) => parse_timestamp_as(trimmed, format, self.zone)?,
                None => parse_timestamp(trimmed, self.zone)?,
            }),
            Type::Json => Value::from_json(serde_json::from_str(text).map_err(Error::parse)?).map_err(Error::parse)?,
        })
    }

    /// Accepts `1,200` under `thousands`, and a spreadsheet's `12.0`; `1.000` could be a thousand.
    fn spelt_int(&self, text: &str) -> Result<i64> {
        let number = self.spelt_decimal(text, "an int")?;
        let whole = number.fract().is_zero() && number.scale() != 3 && !text.contains(['e', 'E']);
        i64::try_from(number).ok().filter(|_| whole).ok_or_else(|| match number.scale() {
            3 => Error::parse(format_args!("'{text}' is not an int; if its digits are grouped, set `thousands`")),
            _ => Error::parse(format_args!("'{}' is not an int", excerpt(text))),
        })
    }

    fn spelt_decimal(&self, text: &str, wanted: &str) -> Result<Decimal> {
        let plain = self.plain_number(text).ok_or_else(|| self.not_a_number(text, wanted))?;
        exact_decimal(&plain).ok_or_else(|| match plain.parse::<f64>() {
            Ok(_) => Error::parse(format_args!("'{}' has more digits than {wanted} can hold", excerpt(text))),
            Err(_) => self.not_a_number(text, wanted),
        })
    }

    /// The number without grouping and with a point, if its groups are where groups belong.
    fn plain_number(&self, text: &str) -> Option<String> {
        let text = text.replace('−', "-").replace(['\u{a0}', '\u{202f}'], " ").replace('’', "'");
        let (whole, fraction) = text.split_once(self.decimal).unwrap_or((&text, ""));
        let whole: Cow<str> = match self.thousands.filter(|mark| whole.contains(*mark)) {
            Some(mark) => {
                let groups: Vec<&str> = whole.trim_start_matches(['-', '+']).split(mark).collect();
                let grouped = matches!(groups[0].len(), 1..=3)
                    && !groups[0].starts_with('0')
                    && groups[1..].iter().all(|group| matches!(group.len(), 2 | 3))
                    && groups[groups.len() - 1].len() == 3;
                grouped.then(|| whole.replace(mark, ""))?.into()
            }
            None => whole.into(),
        };
        let plain = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || b"+-eE".contains(&byte));
        let point = if fraction.is_empty() { "" } else { "." };
        (plain(&whole) && plain(fraction)).then(|| format!("{whole}{point}{fraction}"))
    }

    fn not_a_number(&self, text: &str, wanted: &str) -> Error {
        let marked = text.contains([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']);
        let hint = match self.thousands {
            _ if !marked || text.contains(char::is_alphabetic) => String::new(),
            Some(mark) => format!(" where `decimal` is '{}' and `thousands` is '{mark}'", self.decimal),
            None => "; say what its separators mean with the reader's `decimal` and `thousands`".into(),
        };
        Error::parse(format_args!("'{}' is not {wanted}{hint}", excerpt(text)))
    }
}

/// The common case, in one pass: a sign, up to 18 digits and one decimal mark. Gives the digits and the scale.
#[inline(always)]
pub(crate) fn short_number(text: &[u8], mark: char) -> Option<(i64, u32)> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if digits.len() > 18 || !digits.last()?.is_ascii_digit() {
        return None;
    }
    let (mut mantissa, mut scale) = (0i64, 0);
    for (at, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => mantissa = mantissa * 10 + i64::from(byte - b'0'),
            _ if scale == 0 && byte.is_ascii() && char::from(byte) == mark => scale = digits.len() - at - 1,
            _ => return None,
        }
    }
    Some((if digits.len() < text.len() { -mantissa } else { mantissa }, scale as u32))
}

/// None if a digit would be lost.
pub(crate) fn exact_decimal(text: &str) -> Option<Decimal> {
    let Some((digits, exponent)) = text.split_once(['e', 'E']) else { return Decimal::from_str_exact(text).ok() };
    let digits = Decimal::from_str_exact(digits).ok()?;
    let scale = i64::from(digits.scale()) - i64::from(exponent.parse::<i32>().ok()?);
    let mantissa = digits.mantissa().checked_mul(10i128.checked_pow(u32::try_from((-scale).max(0)).ok()?)?)?;
    Decimal::try_from_i128_with_scale(mantissa, u32::try_from(scale.max(0)).ok()?).ok()
}

/// Rounds half away from zero, or pads, to exactly `scale` places.
pub(crate) fn round_to(number: Decimal, scale: u32) -> Result<Decimal> {
    let mut rounded = number.round_dp_with_strategy(scale, RoundingStrategy::MidpointAwayFromZero);
    rounded.rescale(scale.min(Decimal::MAX_SCALE));
    if rounded.scale() != scale {
        return Err(Error::parse(format_args!("overflow: {number} with {scale} places has more than 28 digits")));
    }
    Ok(rounded)
}

fn parse_bool(text: &str) -> Result<bool> {
    let among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match (among(["true", "yes", "y", "1"]), among(["false", "no", "n", "0"])) {
        (false, false) => {
            Err(Error::parse(format_args!("'{}' is not a bool (true/false, yes/no, y/n, 1/0)", excerpt(text))))
        }
        (truth, _) => Ok(truth),
    }
}

/// The date that starts the text, and the rest. `%Y` would read `26` as the year 26, so it needs four digits.
fn leading_date(text: &str) -> Option<(NaiveDate, &str)> {
    DATE_FORMATS.iter().find_map(|format| {
        NaiveDate::parse_and_remainder(text, format).ok().filter(|(day, _)| has_full_year(*day, text))
    })
}

fn has_full_year(day: NaiveDate, text: &str) -> bool {
    (1000..=9999).contains(&day.year()) || (day.year() > 0 && text.contains(&format!("{:04}", day.year())))
}

/// The time of day after a date, and what follows it.
fn leading_time(rest: &str) -> Option<(NaiveTime, &str)> {
    if rest.is_empty() {
        return Some((NaiveTime::MIN, rest));
    }
    let rest = rest.strip_prefix(['T', 't', ' '])?;
    let formats = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
    formats.iter().find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok())
}

fn parse_date(text: &str) -> Result<NaiveDate> {
    let (day, rest) = leading_date(text).ok_or_else(|| unknown_spelling(text, "date", "%d/%m/%Y"))?;
    match leading_time(rest) {
        Some((NaiveTime::MIN, "" | "Z")) => Ok(day),
        Some(_) => Err(Error::parse(format_args!(
            "'{}' has a time of day or an offset, which a date would lose; use the type timestamp",
            excerpt(text)
        ))),
        None => Err(unknown_spelling(text, "date", "%d/%m/%Y")),
    }
}

fn parse_timestamp(text: &str, zone: Zone) -> Result<DateTime<Utc>> {
    let unknown = || unknown_spelling(text, "timestamp", "%d/%m/%Y %H:%M");
    let (day, rest) = leading_date(text).ok_or_else(unknown)?;
    let (time, offset) = leading_time(rest).ok_or_else(unknown)?;
    let clock = day.and_time(time);
    match offset.trim() {
        "" => zone.instant(clock),
        "Z" | "z" | "UTC" | "GMT" => Ok(clock.and_utc()),
        offset => DateTime::parse_from_str(&format!("{clock} {offset}"), "%Y-%m-%d %H:%M:%S%.f %#z")
            .map(|instant| instant.to_utc())
            .map_err(|_| unknown()),
    }
}

fn unknown_spelling(text: &str, kind: &str, example: &str) -> Error {
    Error::parse(format_args!(
        "'{}' is not a {kind}, or is spelt ambiguously; give the type a format, such as {kind}({example})",
        excerpt(text)
    ))
}

pub(crate) fn parse_date_as(text: &str, format: &str) -> Result<NaiveDate> {
    let day = NaiveDate::parse_and_remainder(text, format).ok();
    day.filter(|(day, rest)| has_full_year(*day, text) && leading_time(rest) == Some((NaiveTime::MIN, "")))
        .map(|(day, _)| day)
        .ok_or_else(|| Error::parse(format_args!("'{}' is not a date in the format {format}", excerpt(text))))
}

pub(crate) fn parse_timestamp_as(text: &str, format: &str, zone: Zone) -> Result<DateTime<Utc>> {
    let mut parsed = chrono::format::Parsed::new();
    let read = chrono::format::parse(&mut parsed, text, StrftimeItems::new(format));
    if let (Ok(()), Ok(instant)) = (read, parsed.to_datetime())
        && has_full_year(instant.date_naive(), text)
    {
        return Ok(instant.to_utc());
    }
    if parsed.hour_mod_12().is_none() {
        let _ = parsed.set_hour(0);
    }
    if parsed.minute().is_none() {
        let _ = parsed.set_minute(0);
    }
    let clock: Option<NaiveDateTime> = read.and_then(|()| parsed.to_naive_datetime_with_offset(0)).ok();
    match (clock.filter(|clock| has_full_year(clock.date(), text)), parsed.to_datetime()) {
        (Some(_), Ok(instant)) => Ok(instant.to_utc()),
        (Some(clock), Err(_)) => zone.instant(clock),
        _ => Err(Error::parse(format_args!("'{}' is not a timestamp in the format {format}", excerpt(text)))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(marks: (char, Option<char>), declared: &str, text: &str) -> Result<String> {
        let conventions =
            Conventions { decimal: marks.0, thousands: marks.1, zone: Zone::named("Europe/Berlin").unwrap() };
        conventions.parse(text, &declared.parse().unwrap()).map(|value| value.to_string())
    }

    #[test]
    fn ordinary_spellings_give_the_clean_value() {
        for (declared, text, value) in [
            ("int", " +007 ", "7"),
            ("int", "12.0", "12"),
            ("decimal", "-.50", "-0.50"),
            ("decimal", "1.5E-05", "0.000015"),
            ("decimal(2)", "2.345", "2.35"),
            ("decimal(2)", "7", "7.00"),
            ("bool", "YES", "true"),
            ("date", "2026/1/5", "2026-01-05"),
            ("date", "5.1.2026 00:00", "2026-01-05"),
            ("date", "25-Dec-2026", "2026-12-25"),
            ("date", "December 25, 2026", "2026-12-25"),
            ("date", "2026-12-25T00:00:00", "2026-12-25"),
            ("date(%d/%m/%y)", "03/04/26", "2026-04-03"),
            ("timestamp", "2026-12-25 10:00", "2026-12-25T09:00:00Z"),
            ("timestamp", "2026-12-25 10:00:00.1234567+02", "2026-12-25T08:00:00.123456Z"),
            ("timestamp(%d/%m/%Y)", "25/12/2026", "2026-12-24T23:00:00Z"),
            ("timestamp(%s)", "86400", "1970-01-02T00:00:00Z"),
        ] {
            assert_eq!(read(('.', None), declared, text).as_deref(), Ok(value), "{text}");
        }
        assert_eq!(read((',', Some('.')), "decimal", "-1.234.567,50").as_deref(), Ok("-1234567.50"));
    }

    #[test]
    fn what_could_be_misread_names_its_option() {
        for (marks, declared, text, word) in [
            (('.', None), "decimal", "1,5", "`decimal`"),
            (('.', None), "int", "1.000", "`thousands`"),
            (('.', None), "int", "1.2E+11", "not an int"),
            (('.', Some(',')), "decimal", "1,5", "`decimal`"),
            (('.', Some(',')), "decimal", "0,500", "`decimal`"),
            ((',', None), "decimal", "1.500", "`thousands`"),
            (('.', None), "decimal", "1_000", "not a decimal"),
            (('.', None), "decimal", "0.12345678901234567890123456789", "more digits"),
            (('.', None), "float", "NaN", "not a float"),
            (('.', None), "date", "03/04/2026", "format"),
            (('.', None), "date", "25.12.26", "format"),
            (('.', None), "date", "03/04/05", "format"),
            (('.', None), "date", "2026-12-25 10:00", "timestamp"),
            (('.', None), "date(%d/%m/%Y)", "03/04/26", "format"),
            (('.', None), "timestamp", "2026-10-25 02:30", "twice"),
        ] {
            let error = read(marks, declared, text).unwrap_err().to_string();
            assert!(error.contains(word), "{text}: {error}");
        }
    }
}
