//! What a column's stored numbers and bytes stand for.

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, TimeDelta, Utc};
use num_bigint::BigInt;
use parquet::{
    basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical},
    schema::types::ColumnDescriptor,
};
use rust_decimal::Decimal;

use crate::domain::{Error, Result, Type, Value, Zone, text::hex};

const MAX_DECIMAL_BYTES: usize = 128;

/// A value as it is stored.
#[derive(Clone, Copy)]
pub(super) enum Stored<'a> {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    Bool,
    Int,
    Unsigned32,
    Unsigned64,
    Float16,
    Float32,
    Float,
    Decimal { scale: u32 },
    Date,
    Time { units_in_second: i64 },
    Timestamp { units_in_second: i64, is_utc: bool },
    Text,
    Json,
    Uuid,
    Bytes,
    AlwaysNull,
}

fn in_second(unit: &TimeUnit) -> i64 {
    match unit {
        TimeUnit::MILLIS => 1_000,
        TimeUnit::MICROS => 1_000_000,
        TimeUnit::NANOS => 1_000_000_000,
    }
}

impl Meaning {
    /// The logical type says more, where there is one. Older files have only the converted type.
    pub fn of(column: &ColumnDescriptor) -> Result<Self> {
        let utc = |unit| Self::Timestamp { units_in_second: in_second(&unit), is_utc: true };
        Ok(match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
            (Some(LogicalType::Timestamp(kind)), ..) => {
                Self::Timestamp { units_in_second: in_second(&kind.unit), is_utc: kind.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Time(kind)), ..) => Self::Time { units_in_second: in_second(&kind.unit) },
            (Some(LogicalType::Uuid), ..) => Self::Uuid,
            (Some(LogicalType::Float16), ..) => Self::Float16,
            (Some(LogicalType::Unknown), ..) => Self::AlwaysNull,
            (_, ConvertedType::INTERVAL, _) => {
                return Err(Error::fatal("there is no type for its intervals").hint("list the others in `columns`"));
            }
            (_, ConvertedType::UTF8 | ConvertedType::ENUM, _) => Self::Text,
            (_, ConvertedType::JSON, _) => Self::Json,
            (_, ConvertedType::DECIMAL, _) => Self::Decimal { scale: column.type_scale().try_into()? },
            (_, ConvertedType::DATE, _) => Self::Date,
            (_, ConvertedType::TIME_MILLIS, _) => Self::Time { units_in_second: in_second(&TimeUnit::MILLIS) },
            (_, ConvertedType::TIME_MICROS, _) => Self::Time { units_in_second: in_second(&TimeUnit::MICROS) },
            (_, ConvertedType::TIMESTAMP_MILLIS, _) => utc(TimeUnit::MILLIS),
            (_, ConvertedType::TIMESTAMP_MICROS, _) | (_, _, Physical::INT96) => utc(TimeUnit::MICROS),
            (_, ConvertedType::UINT_32, _) => Self::Unsigned32,
            (_, ConvertedType::UINT_64, _) => Self::Unsigned64,
            (_, _, Physical::BOOLEAN) => Self::Bool,
            (_, _, Physical::INT32 | Physical::INT64) => Self::Int,
            (_, _, Physical::FLOAT) => Self::Float32,
            (_, _, Physical::DOUBLE) => Self::Float,
            (_, _, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => Self::Bytes,
        })
    }

    /// None where the values have types of their own.
    pub fn kind(self) -> Option<Type> {
        Some(match self {
            Self::Bool => Type::Bool,
            Self::Int | Self::Unsigned32 => Type::Int,
            Self::Unsigned64 | Self::Decimal { .. } => Type::Decimal,
            Self::Float16 | Self::Float32 | Self::Float => Type::Float,
            Self::Date => Type::Date,
            Self::Timestamp { .. } => Type::Timestamp,
            Self::Time { .. } | Self::Text | Self::Uuid | Self::Bytes => Type::Text,
            Self::Json | Self::AlwaysNull => return None,
        })
    }

    /// A clock time is one in `zone`.
    #[inline]
    pub fn value(self, stored: Stored<'_>, zone: Zone) -> Result<Value<'_>> {
        Ok(match (self, stored) {
            (Self::Unsigned32, Stored::Int(number)) => Value::Int((number as u32).into()),
            (Self::Unsigned64, Stored::Int(number)) => Value::Decimal((number as u64).into()),
            (Self::Decimal { scale }, Stored::Int(digits)) => Value::Decimal(decimal(digits.into(), scale)?),
            (Self::Decimal { scale }, Stored::Bytes(bytes)) => Value::Decimal(decimal_of_bytes(bytes, scale)?),
            (Self::Date, Stored::Int(days)) => {
                let day = NaiveDate::from_epoch_days(days as i32).filter(is_in_calendar);
                Value::Date(day.ok_or_else(out_of_range)?)
            }
            (Self::Time { units_in_second }, Stored::Int(units)) => time_of_day(units, units_in_second)?.into(),
            (Self::Timestamp { units_in_second, is_utc }, Stored::Int(units)) => {
                let (seconds, nanoseconds) = split_seconds(units, units_in_second);
                let fits = |at: &DateTime<Utc>| is_in_calendar(at) || (is_utc && is_in_calendar_somewhere(*at));
                let instant = DateTime::from_timestamp(seconds, nanoseconds).filter(fits);
                let instant = instant.ok_or_else(out_of_range)?;
                Value::from(if is_utc { instant } else { zone.instant(instant.naive_utc())? })
            }
            // By its shortest spelling, so that 0.1 doesn't become 0.10000000149.
            (Self::Float32, Stored::Float(number)) => Value::Float((number as f32).to_string().parse()?),
            (Self::Float16, Stored::Bytes(&[low, high])) => Value::Float(half(u16::from_le_bytes([low, high]))),
            (Self::Text, Stored::Bytes(bytes)) => text(bytes)?.into(),
            (Self::Json, Stored::Bytes(bytes)) => {
                serde_json::from_str(text(bytes)?).and_then(Value::from_json).map_err(Error::parse)?
            }
            (Self::Uuid, Stored::Bytes(bytes)) => uuid::Uuid::from_slice(bytes)?.to_string().into(),
            (_, Stored::Bytes(bytes)) => format!("\\x{}", hex(bytes)).into(),
            (_, Stored::Text(text)) => text.into(),
            (_, Stored::Bool(truth)) => Value::Bool(truth),
            (_, Stored::Int(number)) => Value::Int(number),
            (_, Stored::Float(number)) => Value::Float(number),
        })
    }
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::parse("the bytes aren't UTF-8"))
}

fn is_in_calendar(day: &impl Datelike) -> bool {
    (1..=9999).contains(&day.year())
}

/// The first and last hours of the calendar, which stand for "no start" and "no end", may lie outside it in UTC.
fn is_in_calendar_somewhere(instant: DateTime<Utc>) -> bool {
    let mut clocks = [-16, 16].into_iter().filter_map(|hours| instant.checked_add_signed(TimeDelta::hours(hours)));
    clocks.any(|clock| is_in_calendar(&clock))
}

#[cold]
fn out_of_range() -> Error {
    Error::parse("the day is not in the years 1 to 9999")
}

#[inline]
fn split_seconds(units: i64, units_in_second: i64) -> (i64, u32) {
    (units.div_euclid(units_in_second), (units.rem_euclid(units_in_second) * (1_000_000_000 / units_in_second)) as u32)
}

fn time_of_day(units: i64, units_in_second: i64) -> Result<String> {
    match split_seconds(units, units_in_second) {
        (86_400, 0) => Ok("24:00:00".into()),
        (seconds, nanoseconds) => u32::try_from(seconds)
            .ok()
            .and_then(|seconds| NaiveTime::from_num_seconds_from_midnight_opt(seconds, nanoseconds))
            .map(|time| time.to_string())
            .ok_or_else(|| Error::parse(format_args!("{seconds} seconds are no time of day"))),
    }
}

fn half(bits: u16) -> f64 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 0x1f), f64::from(bits & 0x3ff));
    let magnitude = match exponent {
        0 => fraction * 2_f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (1024.0 + fraction) * 2_f64.powi(exponent - 25),
    };
    if bits >> 15 == 1 { -magnitude } else { magnitude }
}

#[inline]
fn decimal(digits: i128, scale: u32) -> Result<Decimal> {
    Decimal::try_from_i128_with_scale(digits, scale).or_else(|_| without_spare_zeros(digits.into(), scale))
}

/// Big-endian, in two's complement.
fn decimal_of_bytes(bytes: &[u8], scale: u32) -> Result<Decimal> {
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { -1 } else { 0 };
    match bytes.len() {
        ..=16 => decimal(bytes.iter().fold(sign, |digits, byte| digits << 8 | i128::from(*byte)), scale),
        17..=MAX_DECIMAL_BYTES => without_spare_zeros(BigInt::from_signed_bytes_be(bytes), scale),
        _ => Err(Error::parse("the number has more digits than a decimal can hold")),
    }
}

/// A column gives all its numbers the same places, so a long one may fit once the zeros that end it are dropped.
#[cold]
fn without_spare_zeros(mut digits: BigInt, mut scale: u32) -> Result<Decimal> {
    if digits == BigInt::ZERO {
        return Ok(Decimal::new(0, scale.min(Decimal::MAX_SCALE)));
    }
    loop {
        let fitting = i128::try_from(&digits).ok().map(|digits| Decimal::try_from_i128_with_scale(digits, scale));
        match fitting {
            Some(Ok(number)) => return Ok(number),
            _ if scale > 0 && &digits % 10 == BigInt::ZERO => (digits, scale) = (digits / 10, scale - 1),
            _ => return Err(Error::parse(format_args!("{digits}e-{scale} has more digits than a decimal can hold"))),
        }
    }
}
