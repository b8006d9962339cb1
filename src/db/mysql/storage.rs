//! What a column can keep. Strict mode refuses much, but still rounds, cuts and guesses; that is refused here.

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, Timelike};

use super::{
    clocks::Clocks,
    numbers::{digits, float, is_duration, json_numbers_fit, whole_number},
    syntax::DIALECT,
    wire::Arguments,
};
use crate::{
    db::bytes::bytes_of,
    domain::{Error, ErrorKind, Result, Type, Value, text::excerpt},
};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Storage {
    /// CHAR and VARCHAR, with their length.
    Characters(usize),
    /// The TEXT types, with their length in bytes.
    Text(usize),
    /// An ENUM, or a SET, which `takes_many`.
    Choice {
        members: Vec<String>,
        takes_many: bool,
    },
    /// MySQL keeps the numbers in it as floats; MariaDB keeps its text.
    Json {
        keeps_text: bool,
    },
    Boolean,
    /// The server checks narrower bounds.
    Integer {
        least: i128,
        greatest: i128,
    },
    Decimal,
    Float {
        is_single: bool,
        places: Option<u32>,
    },
    Date,
    /// These three have their number of digits after the seconds.
    DateTime(u32),
    Timestamp(u32),
    Time(u32),
    /// With its length, if it pads what is shorter.
    Bytes(Option<usize>),
    /// A type that takes text and checks it, such as UUID.
    Other,
}

/// Why a value isn't stored.
pub(super) enum Unfit {
    /// The server would change it. With advice.
    Changed(&'static str),
    Refused(Error),
}

impl From<Error> for Unfit {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

const NO_ADVICE: Unfit = Unfit::Changed("");

impl Storage {
    /// From a type as SHOW COLUMNS spells it, such as `datetime(3)` or `int(10) unsigned`.
    pub fn of(spelt: &str) -> Self {
        let (name, rest) = spelt.split_at(spelt.find(['(', ' ']).unwrap_or(spelt.len()));
        let in_brackets = rest.strip_prefix('(').and_then(|rest| rest.split(')').next()).unwrap_or_default();
        let sizes: Vec<u32> = in_brackets.split(',').filter_map(|size| size.parse().ok()).collect();
        let size = sizes.first().copied().unwrap_or(0);
        match name.to_lowercase().as_str() {
            "char" | "varchar" => Self::Characters(size as usize),
            "tinytext" => Self::Text(0xff),
            "text" => Self::Text(0xffff),
            "mediumtext" => Self::Text(0xff_ffff),
            "longtext" => Self::Text(usize::MAX),
            kind @ ("enum" | "set") => Self::Choice { members: members(rest), takes_many: kind == "set" },
            "json" => Self::Json { keeps_text: false },
            "tinyint" | "bit" if size == 1 => Self::Boolean,
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => {
                Self::Integer { least: i64::MIN.into(), greatest: u64::MAX.into() }
            }
            "bit" => Self::Integer { least: 0, greatest: u64::MAX.into() },
            "year" => Self::Integer { least: 1901, greatest: 2155 },
            "decimal" => Self::Decimal,
            kind @ ("float" | "double") => Self::Float { is_single: kind == "float", places: sizes.get(1).copied() },
            "date" => Self::Date,
            "datetime" => Self::DateTime(size),
            "timestamp" => Self::Timestamp(size),
            "time" => Self::Time(size),
            "binary" => Self::Bytes(Some(size as usize)),
            "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Self::Bytes(None),
            shape if ["geom", "point", "linestring", "polygon", "vector"].iter().any(|part| shape.contains(part)) => {
                Self::Bytes(None)
            }
            _ => Self::Other,
        }
    }

    pub fn kind(&self) -> Option<Type> {
        Some(match self {
            Self::Bytes(_) => return None,
            Self::Characters(_) | Self::Text(_) | Self::Choice { .. } | Self::Time(_) | Self::Other => Type::Text,
            Self::Json { .. } => Type::Json,
            Self::Boolean => Type::Bool,
            Self::Integer { .. } => Type::Int,
            Self::Decimal => Type::Decimal,
            Self::Float { .. } => Type::Float,
            Self::Date => Type::Date,
            Self::DateTime(_) | Self::Timestamp(_) => Type::Timestamp,
        })
    }

    /// As in a CSV file, empty text is null where the type isn't text.
    #[inline]
    pub fn takes_for_null(&self, value: &Value) -> bool {
        match (value, self) {
            (Value::Null, _) => true,
            (Value::Text(text), _) if !text.is_empty() => false,
            (Value::Text(_), Self::Characters(_) | Self::Text(_)) => false,
            (Value::Text(_), Self::Choice { members, takes_many }) => !takes_many && !members.contains(&String::new()),
            (other, _) => matches!(other, Value::Text(_)),
        }
    }

    /// Adds a value that isn't null to the arguments, in the form that the column keeps.
    #[inline]
    pub fn put(&self, value: &Value, clocks: &Clocks, out: &mut Arguments) -> Result<(), Unfit> {
        match (self, value) {
            (Self::Characters(length) | Self::Text(length), Value::Text(text)) if text.len() <= *length => {
                out.text(text)
            }
            (Self::Integer { least: ..0, .. }, Value::Int(number)) => out.int(*number),
            (Self::Decimal, Value::Decimal(_) | Value::Int(_)) => out.decimal(|digits| value.write_text(digits)),
            (Self::Date, Value::Date(day)) => out.date(within_years(*day)?),
            _ => return self.convert(value, clocks, out),
        }
        Ok(())
    }

    fn convert(&self, value: &Value, clocks: &Clocks, out: &mut Arguments) -> Result<(), Unfit> {
        let text = || value.borrowed().into_text();
        match self {
            Self::Boolean => out.int(whole_number(value).and_then(|number| number.try_into().ok()).ok_or(NO_ADVICE)?),
            Self::Integer { least, greatest } => {
                let number =
                    whole_number(value).filter(|number| (least..=greatest).contains(&number)).ok_or(NO_ADVICE)?;
                match i64::try_from(number) {
                    Ok(signed) => out.int(signed),
                    Err(_) => out.unsigned(number as u64),
                }
            }
            Self::Decimal => out.text(&digits(value).ok_or(NO_ADVICE)?),
            Self::Float { is_single, places } => {
                let advice = if digits(value).is_some() { "round it, or use a DECIMAL column" } else { "" };
                out.double(float(value, *is_single, *places).ok_or(Unfit::Changed(advice))?);
            }
            Self::Date | Self::DateTime(_) | Self::Timestamp(_) => match value {
                Value::Text(text) => self.put_time(&clocks.parse(text)?, clocks, out)?,
                other => self.put_time(other, clocks, out)?,
            },
            Self::Bytes(length) => {
                let bytes = bytes_of(&text());
                length.is_none_or(|length| length == bytes.len()).then(|| out.binary(&bytes)).ok_or(NO_ADVICE)?;
            }
            _ => Some(text()).filter(|text| self.keeps(text)).map(|text| out.text(&text)).ok_or(NO_ADVICE)?,
        }
        Ok(())
    }

    fn keeps(&self, text: &str) -> bool {
        match self {
            // The server would drop spaces at the end that don't fit.
            Self::Characters(length) => text.chars().count() <= *length,
            Self::Text(length) => text.len() <= *length || !text.ends_with(char::is_whitespace),
            // It would take a number for a position, and `A` for `a`. It shows an emoji in a member as `?`.
            Self::Choice { members, takes_many } => {
                let shown = text.replace(|c: char| c.len_utf8() == 4, "?");
                let is_member = |part: &str| members.iter().any(|member| member == part);
                if *takes_many { text.is_empty() || shown.split(',').all(is_member) } else { is_member(&shown) }
            }
            Self::Json { keeps_text } => *keeps_text || json_numbers_fit(text),
            Self::Time(places) => is_duration(text, *places),
            _ => true,
        }
    }

    fn put_time(&self, value: &Value, clocks: &Clocks, out: &mut Arguments) -> Result<(), Unfit> {
        let clock = match (self, value) {
            (Self::Timestamp(_), Value::Date(day)) => clocks.session_clock(clocks.zone.start_of(*day)),
            (Self::Timestamp(_), Value::Timestamp(instant)) => clocks.session_clock(*instant),
            (_, Value::Date(day)) => day.and_time(NaiveTime::MIN),
            (_, Value::Timestamp(instant)) => clocks.job_clock(*instant),
            _ => return Err(NO_ADVICE),
        };
        within_years(clock.date())?;
        match self {
            Self::DateTime(places) | Self::Timestamp(places) => {
                if !clock.nanosecond().is_multiple_of(10_u32.pow(9 - places.min(&9))) {
                    return Err(Unfit::Changed(
                        "drop the fraction with to_char(…, '%F %T'), or use a column such as DATETIME(6)",
                    ));
                }
                if matches!(self, Self::DateTime(_)) {
                    clocks.job_instant(clock)?;
                }
                out.clock(clock);
            }
            _ if clock.time() == NaiveTime::MIN => out.date(clock.date()),
            _ => return Err(Unfit::Changed("cast it to a date")),
        }
        Ok(())
    }
}

impl Unfit {
    pub fn into_error(self, value: &Value, spelt_type: &str) -> Error {
        let advice = match self {
            Self::Refused(error) => return error,
            Self::Changed(advice) => Some(advice).filter(|advice| !advice.is_empty()),
        };
        let spelt_type = excerpt(spelt_type);
        let fault = format!("{spelt_type} can't keep the {} {}", value.type_name(), value.literal());
        advice.into_iter().fold(Error::new(ErrorKind::Constraint, fault), Error::hint)
    }
}

/// The quoted texts in `('a','it''s')`.
fn members(list: &str) -> Vec<String> {
    let unquoted = |quoted: &str| {
        let inner = quoted.get(1..quoted.len() - 1).unwrap_or_default().replace("''", "'");
        let parts = inner.split("\\\\").map(|part| part.replace("\\n", "\n").replace("\\r", "\r").replace("\\0", "\0"));
        parts.collect::<Vec<_>>().join("\\").replace(|c: char| c.len_utf8() == 4, "?")
    };
    DIALECT.tokens(list).filter(|token| token.text.starts_with('\'')).map(|token| unquoted(token.text)).collect()
}

#[inline]
fn within_years(day: NaiveDate) -> Result<NaiveDate, Unfit> {
    if (0..=9999).contains(&day.year()) { Ok(day) } else { Err(NO_ADVICE) }
}

/// For a parameter that no column takes.
pub(super) fn sendable(clock: NaiveDateTime, value: &Value) -> Result<NaiveDateTime> {
    within_years(clock.date()).map(|_| clock).map_err(|unfit| unfit.into_error(value, "datetime"))
}
