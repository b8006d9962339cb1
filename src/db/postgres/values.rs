//! Values travel as text both ways, so the server converts them and every type can be read.

use std::io::Write;

use bytes::BytesMut;
use chrono::{DateTime, Datelike, Utc};
use tokio_postgres::types::{Format, FromSql, IsNull, Kind, ToSql, Type as PgType};

use crate::{
    db::{
        driver::{Column, read_json},
        iso_time::IsoTime,
        load::NewColumn,
    },
    domain::{Conventions, Type, Value, Zone},
};

pub(super) fn column_type(column: &NewColumn) -> &'static str {
    match column.kind {
        _ if column.holds_bytes => "BYTEA",
        Some(Type::Int) => "BIGINT",
        Some(Type::Decimal) => "NUMERIC",
        Some(Type::Float) => "DOUBLE PRECISION",
        Some(Type::Bool) => "BOOLEAN",
        Some(Type::Date) => "DATE",
        Some(Type::Timestamp) => "TIMESTAMPTZ",
        Some(Type::Json) => "JSONB",
        Some(Type::Text) | None => "TEXT",
    }
}

fn base_of(kind: &PgType) -> &PgType {
    if let Kind::Domain(base) = kind.kind() { base_of(base) } else { kind }
}

/// Whether the type stores text as it is given.
pub(super) fn holds_text(kind: &PgType) -> bool {
    let kind = base_of(kind);
    matches!(*kind, PgType::TEXT | PgType::VARCHAR | PgType::BPCHAR | PgType::NAME) || kind.name() == "citext"
}

pub(super) fn kind_of(kind: &PgType) -> Option<Type> {
    Some(match *base_of(kind) {
        PgType::BYTEA => return None,
        PgType::INT2 | PgType::INT4 | PgType::INT8 => Type::Int,
        PgType::NUMERIC => Type::Decimal,
        PgType::FLOAT4 | PgType::FLOAT8 => Type::Float,
        PgType::BOOL => Type::Bool,
        PgType::DATE => Type::Date,
        PgType::TIMESTAMP | PgType::TIMESTAMPTZ => Type::Timestamp,
        PgType::JSON | PgType::JSONB => Type::Json,
        _ => Type::Text,
    })
}

pub(super) fn columns(theirs: &[tokio_postgres::Column]) -> Vec<Column> {
    theirs.iter().map(|column| Column::new(column.name(), kind_of(column.type_()))).collect()
}

/// What doesn't fit its type here, such as `infinity` or a 40-digit numeric, passes through as text.
pub(super) fn read(text: Option<&str>, kind: Option<Type>, zone: Zone) -> Value<'static> {
    let Some(text) = text else { return Value::Null };
    let parse = |kind: Type| Conventions::plain(zone).parse(text, &kind.into()).ok();
    let typed = match kind {
        Some(Type::Bool) => Some(Value::Bool(text == "t")),
        Some(Type::Timestamp) => read_instant(text, zone).map(Value::from),
        Some(Type::Json) => read_json(text),
        Some(kind) => parse(kind),
        None => None,
    };
    typed.unwrap_or(text.into()).into_owned()
}

fn read_instant(text: &str, zone: Zone) -> Option<DateTime<Utc>> {
    // West of Greenwich the first instant of the year 1 is in the year before, which ISO calls 0.
    let year_zero = text.strip_suffix(" BC").and_then(|text| Some(format!("0000{}", text.strip_prefix("0001")?)));
    let time = IsoTime::parse(year_zero.as_deref().unwrap_or(text))?;
    time.instant().or_else(|| zone.instant(time.clock).ok()).filter(|instant| (1..=9999).contains(&instant.year()))
}

/// A parameter is typed as the same literal would be: text takes the type that its place calls for.
pub(super) fn parameter_type(value: &Value) -> PgType {
    match value {
        Value::Int(number) if i32::try_from(*number).is_err() => PgType::INT8,
        other => literal_type(other.kind()),
    }
}

pub(super) fn literal_type(kind: Option<Type>) -> PgType {
    match kind {
        Some(Type::Int) => PgType::INT4,
        Some(Type::Decimal) => PgType::NUMERIC,
        Some(Type::Float) => PgType::FLOAT8,
        Some(Type::Bool) => PgType::BOOL,
        Some(Type::Date) => PgType::DATE,
        _ => PgType::UNKNOWN,
    }
}

#[inline]
pub(super) fn write_text(value: &Value, zone: Zone, out: &mut Vec<u8>) {
    match value {
        Value::Timestamp(instant) => write_instant(*instant, zone, out),
        other => other.write_text(out),
    }
}

/// With the job's offset, so that a column without a zone gets the job's clock time.
fn write_instant(instant: DateTime<Utc>, zone: Zone, out: &mut Vec<u8>) {
    let clock = zone.clock(instant);
    if (1..=9999).contains(&clock.year()) && clock.offset().local_minus_utc() % 60 == 0 {
        return out.extend_from_slice(clock.to_rfc3339().as_bytes());
    }
    // RFC 3339 has no other years, and would round the offsets from before there were time zones.
    let (is_common_era, year) = clock.year_ce();
    let era = if is_common_era { "" } else { " BC" };
    let _ = write!(out, "{year:04}-{}{era}", clock.format("%m-%dT%H:%M:%S%.f%::z"));
}

/// Whether the server's DateStyle has to say which of the text's numbers is the day, as in `01/03/2026`.
pub(super) fn depends_on_date_style(text: &str) -> bool {
    let mut numbers = text.trim_start().split(['/', '-', '.', ' ']);
    let is_short = |number: &str| matches!(number.len(), 1 | 2) && number.bytes().all(|byte| byte.is_ascii_digit());
    numbers.next().is_some_and(is_short) && numbers.next().is_some_and(is_short)
}

#[derive(Debug)]
pub(super) struct AsText<'a>(pub Value<'a>, pub Zone);

type Failure = Box<dyn std::error::Error + Sync + Send>;

impl ToSql for AsText<'_> {
    fn to_sql(&self, _: &PgType, out: &mut BytesMut) -> Result<IsNull, Failure> {
        let mut text = Vec::new();
        write_text(&self.0, self.1, &mut text);
        out.extend_from_slice(&text);
        Ok(if self.0.is_null() { IsNull::Yes } else { IsNull::No })
    }

    fn accepts(_: &PgType) -> bool {
        true
    }

    fn encode_format(&self, _: &PgType) -> Format {
        Format::Text
    }

    tokio_postgres::types::to_sql_checked!();
}

/// A value of any type, as the server sent it.
#[derive(Debug)]
pub(super) struct Binary<'a>(pub &'a [u8]);

impl<'a> FromSql<'a> for Binary<'a> {
    fn from_sql(_: &PgType, bytes: &'a [u8]) -> Result<Self, Failure> {
        Ok(Self(bytes))
    }

    fn accepts(_: &PgType) -> bool {
        true
    }
}

impl ToSql for Binary<'_> {
    fn to_sql(&self, _: &PgType, out: &mut BytesMut) -> Result<IsNull, Failure> {
        out.extend_from_slice(self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &PgType) -> bool {
        true
    }

    tokio_postgres::types::to_sql_checked!();
}
