use std::{borrow::Cow, fmt, io::Write};

use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, SecondsFormat, SubsecRound, Utc};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::digits::write_scaled;

/// The type of a [`Value`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Type {
    /// Unicode text.
    #[default]
    Text,
    /// A 64-bit integer.
    Int,
    /// An exact number of up to 28 digits.
    Decimal,
    /// A binary floating-point number.
    Float,
    /// True or false.
    Bool,
    /// A calendar day.
    Date,
    /// An instant, in microseconds.
    Timestamp,
    /// A nested JSON value.
    Json,
}

impl Type {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Int => "int",
            Self::Decimal => "decimal",
            Self::Float => "float",
            Self::Bool => "bool",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Json => "json",
        }
    }

    pub(crate) fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Decimal | Self::Float)
    }

    /// A type that holds the values of both.
    pub(crate) fn widen(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Int, Self::Decimal) | (Self::Decimal, Self::Int) => Self::Decimal,
            (Self::Date, Self::Timestamp) | (Self::Timestamp, Self::Date) => Self::Timestamp,
            _ if self.is_number() && other.is_number() => Self::Float,
            _ => Self::Text,
        }
    }
}

/// The value of a field, a parameter or a context key. It displays as it is written to a text file.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// No value.
    #[default]
    Null,
    /// Unicode text.
    Text(Cow<'a, str>),
    /// A 64-bit integer.
    Int(i64),
    /// An exact number, which keeps its scale.
    Decimal(Decimal),
    /// A binary floating-point number.
    Float(f64),
    /// True or false.
    Bool(bool),
    /// A calendar day.
    Date(NaiveDate),
    /// An instant.
    Timestamp(DateTime<Utc>),
    /// A JSON array or object, as its text on one line.
    Json(Cow<'a, str>),
}

impl<'a> Value<'a> {
    /// Whether there is no value.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The text, if this is text.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The number, if this is an int.
    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(number) = self { Some(*number) } else { None }
    }

    /// The number, if this is an int or a decimal.
    #[inline]
    pub fn as_decimal(&self) -> Option<Decimal> {
        match self {
            Self::Int(number) => Some(Decimal::from(*number)),
            Self::Decimal(number) => Some(*number),
            _ => None,
        }
    }

    /// A copy that borrows nothing.
    #[inline]
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Int(number) => Value::Int(number),
            Self::Decimal(number) => Value::Decimal(number),
            Self::Float(number) => Value::Float(number),
            Self::Bool(truth) => Value::Bool(truth),
            Self::Date(day) => Value::Date(day),
            Self::Timestamp(instant) => Value::Timestamp(instant),
            Self::Json(text) => Value::Json(text.into_owned().into()),
        }
    }

    #[inline(always)]
    pub(crate) fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Json(text) => Value::Json(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }

    pub(crate) fn kind(&self) -> Option<Type> {
        Some(match self {
            Self::Null => return None,
            Self::Text(_) => Type::Text,
            Self::Int(_) => Type::Int,
            Self::Decimal(_) => Type::Decimal,
            Self::Float(_) => Type::Float,
            Self::Bool(_) => Type::Bool,
            Self::Date(_) => Type::Date,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Json(_) => Type::Json,
        })
    }

    pub(crate) fn type_name(&self) -> &'static str {
        self.kind().map_or("null", Type::name)
    }

    pub(crate) fn into_text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) | Self::Json(text) => text,
            other => other.to_string().into(),
        }
    }

    /// The value as an expression would spell it, shortened for a message.
    pub(crate) fn literal(&self) -> String {
        match self {
            Self::Null => "NULL".into(),
            Self::Text(text) => format!("'{}'", super::text::excerpt(text)),
            other => super::text::excerpt(&other.to_string()).into_owned(),
        }
    }

    /// Appends what `Display` gives, without its cost for the common types.
    #[inline(always)]
    pub(crate) fn write_text(&self, out: &mut Vec<u8>) {
        match self {
            Self::Text(text) | Self::Json(text) => out.extend_from_slice(text.as_bytes()),
            Self::Int(number) => write_scaled(*number, 0, out),
            Self::Decimal(number) => match i64::try_from(number.mantissa()) {
                Ok(digits) => write_scaled(digits, number.scale(), out),
                Err(_) => drop(write!(out, "{number}")),
            },
            Self::Date(day) if (0..=9999).contains(&day.year()) => write_date(*day, out),
            // Writing to a vector can't fail.
            other => drop(write!(out, "{other}")),
        }
    }

    pub(crate) fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.extend_from_slice(b"null"),
            Self::Float(number) if !number.is_finite() => drop(write!(out, "\"{self}\"")),
            Self::Text(text) => drop(serde_json::to_writer(out, text)),
            Self::Date(_) | Self::Timestamp(_) => drop(write!(out, "\"{self}\"")),
            other => other.write_text(out),
        }
    }

    pub(crate) fn to_json(&self) -> Box<RawValue> {
        let mut out = Vec::new();
        self.write_json(&mut out);
        serde_json::from_slice(&out).unwrap_or_default()
    }

    /// Numbers stay exact: one that no decimal can hold passes through as JSON text.
    pub(crate) fn from_json(raw: &'a RawValue) -> serde_json::Result<Self> {
        let text = raw.get();
        Ok(match text.as_bytes().first() {
            Some(b'n') | None => Self::Null,
            Some(b't') => Self::Bool(true),
            Some(b'f') => Self::Bool(false),
            Some(b'"') if text.contains('\\') => Self::Text(serde_json::from_str::<String>(text)?.into()),
            Some(b'"') => Self::Text(text[1..text.len() - 1].into()),
            Some(b'[' | b'{') => Self::Json(compact(text)),
            Some(_) => match text.parse() {
                Ok(number) => Self::Int(number),
                Err(_) => super::parse::exact_decimal(text).map_or(Self::Json(text.into()), Self::Decimal),
            },
        })
    }

    /// The inverse of `Display`, for a value whose type is known.
    pub(crate) fn restore(kind: Type, text: String) -> Option<Value<'static>> {
        Some(match kind {
            Type::Text => Value::Text(text.into()),
            Type::Json => Value::Json(text.into()),
            Type::Int => Value::Int(text.parse().ok()?),
            Type::Decimal => Value::Decimal(Decimal::from_str_exact(&text).ok()?),
            Type::Float => Value::Float(text.parse().ok()?),
            Type::Bool => Value::Bool(text.parse().ok()?),
            Type::Date => Value::Date(text.parse().ok()?),
            Type::Timestamp => Value::Timestamp(text.parse().ok()?),
        })
    }
}

/// Drops the white space between a JSON value's tokens.
fn compact(json: &str) -> Cow<'_, str> {
    if !json.contains([' ', '\n', '\r', '\t']) {
        return json.into();
    }
    let (mut in_string, mut escaped) = (false, false);
    let kept = json.chars().filter(|&c| {
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        in_string || !c.is_ascii_whitespace()
    });
    Cow::Owned(kept.collect())
}

fn write_date(day: NaiveDate, out: &mut Vec<u8>) {
    let digits = |number: u32| [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8];
    let year = day.year().unsigned_abs();
    let [[c, d], [y, z], [m, n], [e, f]] = [year / 100, year % 100, day.month(), day.day()].map(digits);
    out.extend_from_slice(&[c, d, y, z, b'-', m, n, b'-', e, f]);
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Text(text) | Self::Json(text) => f.write_str(text),
            Self::Int(number) => write!(f, "{number}"),
            Self::Decimal(number) if number.is_zero() => write!(f, "{}", number.abs()),
            Self::Decimal(number) => write!(f, "{number}"),
            Self::Float(number) => write!(f, "{number}"),
            Self::Bool(truth) => write!(f, "{truth}"),
            Self::Date(day) => write!(f, "{day}"),
            Self::Timestamp(instant) => f.write_str(&timestamp_text(*instant)),
        }
    }
}

/// In UTC, unless that gives a year of five digits, which nothing reads: west of Greenwich, the last hours of 9999 do.
fn timestamp_text(instant: DateTime<Utc>) -> String {
    if instant.year() > 9999
        && let Some(clock) = (1..24)
            .filter_map(|hours| Some(instant.with_timezone(&FixedOffset::west_opt(hours * 3600)?)))
            .find(|clock| clock.year() == 9999)
    {
        return clock.to_rfc3339_opts(SecondsFormat::AutoSi, false);
    }
    instant.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

/// Stored as `[type, text]`, or null, so that a date is still a date after a restart.
impl Serialize for Value<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.kind().map(|kind| (kind, self.borrowed().into_text())).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Value<'_> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Some((kind, text)) = Option::<(Type, String)>::deserialize(deserializer)? else { return Ok(Self::Null) };
        Value::restore(kind, text).ok_or_else(|| serde::de::Error::custom(format_args!("not a {}", kind.name())))
    }
}

macro_rules! values_from {
    ($($source:ty => $convert:expr),* $(,)?) => {$(
        impl<'a> From<$source> for Value<'a> {
            fn from(value: $source) -> Self {
                $convert(value)
            }
        }
    )*};
}

values_from! {
    &'a str => |text| Self::Text(Cow::Borrowed(text)),
    String => |text| Self::Text(Cow::Owned(text)),
    i64 => Self::Int,
    Decimal => Self::Decimal,
    f64 => Self::Float,
    bool => Self::Bool,
    NaiveDate => Self::Date,
    DateTime<Utc> => |instant: DateTime<Utc>| Self::Timestamp(instant.trunc_subsecs(6)),
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_decimal_writer_agrees_with_display() {
        for text in [
            "0",
            "0.00",
            "-0.05",
            "3.30",
            "1000",
            "-79228162514264337593543950335",
            "0.0000000001",
            "99999999",
            "100000000",
            "0.9999999",
            "0.00000001",
            "-1234567.8",
        ] {
            let mut out = Vec::new();
            Value::Decimal(text.parse().unwrap()).write_text(&mut out);
            assert_eq!(String::from_utf8(out).unwrap(), text);
        }
    }

    #[test]
    fn json_numbers_and_nesting_survive() {
        for (json, written) in [
            ("1.10", "1.10"),
            ("1e3", "1000"),
            ("123456789012345678901234567890123", "123456789012345678901234567890123"),
            ("{ \"a b\":\n [1, \"\\\" \\\\\" ] }", "{\"a b\":[1,\"\\\" \\\\\"]}"),
        ] {
            let raw: &RawValue = serde_json::from_str(json).unwrap();
            assert_eq!(Value::from_json(raw).unwrap().to_json().get(), written);
        }
    }
}
