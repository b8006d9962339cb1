//! The functions of the expression language.

use std::{
    borrow::Cow,
    cmp::Ordering,
    collections::HashMap,
    fmt::Write,
    ops::RangeInclusive,
    sync::{Arc, OnceLock},
};

use chrono::{
    Datelike, Months, NaiveDate, NaiveTime,
    format::{Fixed, Item, Numeric, Pad, StrftimeItems},
};
use deunicode::AsciiChars;
use parking_lot::Mutex;
use regex::Regex;
use rust_decimal::Decimal;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::operators::{cast, overflow, within_calendar};
use crate::domain::{Error, ErrorKind, Result, Type, Value, Zone, parse_date_as, parse_timestamp_as, round_to, text};

/// No function builds a text longer than a record may be.
const MAX_TEXT: usize = 16 << 20;

#[derive(Debug)]
pub(super) struct Function {
    pub name: &'static str,
    arity: RangeInclusive<usize>,
    pub returns: Returns,
    pub body: Body,
}

#[derive(Debug)]
pub(super) enum Returns {
    Always(Type),
    LikeFirst,
    LikeAny,
    Unknown,
}

type Call = for<'a> fn(&mut Arguments<'a>) -> Result<Value<'a>>;

#[derive(Debug)]
pub(super) enum Body {
    /// Gives null for any null argument, without being called.
    Strict(Call),
    Coalesce,
    NullIf,
    Extreme(Ordering),
}

const TEXT: Returns = Returns::Always(Type::Text);
const INT: Returns = Returns::Always(Type::Int);
const BOOL: Returns = Returns::Always(Type::Bool);
const DATE: Returns = Returns::Always(Type::Date);

const fn strict(name: &'static str, arity: RangeInclusive<usize>, returns: Returns, call: Call) -> Function {
    Function { name, arity, returns, body: Body::Strict(call) }
}

static FUNCTIONS: [Function; 35] = [
    strict("upper", 1..=1, TEXT, |a| {
        a.text(0).map(|text| if text.is_ascii() { text.to_ascii_uppercase() } else { text.to_uppercase() }.into())
    }),
    strict("lower", 1..=1, TEXT, |a| {
        a.text(0).map(|text| if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_lowercase() }.into())
    }),
    strict("trim", 1..=2, TEXT, |a| trim(a, true, true)),
    strict("ltrim", 1..=2, TEXT, |a| trim(a, true, false)),
    strict("rtrim", 1..=2, TEXT, |a| trim(a, false, true)),
    strict("unaccent", 1..=1, TEXT, unaccent),
    strict("length", 1..=1, INT, |a| Ok(Value::Int(a.text(0)?.chars().count() as i64))),
    strict("substr", 2..=3, TEXT, substr),
    strict("replace", 3..=3, TEXT, replace),
    strict("split_part", 3..=3, TEXT, split_part),
    strict("lpad", 2..=3, TEXT, |a| pad(a, true)),
    strict("rpad", 2..=3, TEXT, |a| pad(a, false)),
    strict("starts_with", 2..=2, BOOL, |a| Ok(a.text(0)?.starts_with(a.text(1)?).into())),
    strict("ends_with", 2..=2, BOOL, |a| Ok(a.text(0)?.ends_with(a.text(1)?).into())),
    strict("contains", 2..=2, BOOL, |a| Ok(a.text(0)?.contains(a.text(1)?).into())),
    strict("regexp_like", 2..=2, BOOL, |a| a.search(|regex, text| regex.is_match(text).into())),
    strict("regexp_replace", 3..=3, TEXT, regexp_replace),
    strict("regexp_extract", 2..=3, TEXT, regexp_extract),
    Function { name: "coalesce", arity: 1..=usize::MAX, returns: Returns::LikeAny, body: Body::Coalesce },
    Function { name: "nullif", arity: 2..=2, returns: Returns::LikeFirst, body: Body::NullIf },
    Function {
        name: "greatest",
        arity: 1..=usize::MAX,
        returns: Returns::LikeAny,
        body: Body::Extreme(Ordering::Greater),
    },
    Function { name: "least", arity: 1..=usize::MAX, returns: Returns::LikeAny, body: Body::Extreme(Ordering::Less) },
    strict("abs", 1..=1, Returns::LikeFirst, |a| a.number(i64::checked_abs, |number| number.abs(), f64::abs)),
    strict("round", 1..=2, Returns::LikeFirst, round),
    strict("floor", 1..=1, Returns::LikeFirst, |a| a.number(Some, |number| number.floor(), f64::floor)),
    strict("ceil", 1..=1, Returns::LikeFirst, |a| a.number(Some, |number| number.ceil(), f64::ceil)),
    strict("year", 1..=1, INT, |a| Ok(Value::Int(a.day(0)?.year().into()))),
    strict("month", 1..=1, INT, |a| Ok(Value::Int(a.day(0)?.month().into()))),
    strict("day", 1..=1, INT, |a| Ok(Value::Int(a.day(0)?.day().into()))),
    strict("add_months", 2..=2, Returns::LikeFirst, add_months),
    strict("to_date", 2..=2, DATE, |a| as_item_fault(parse_date_as(a.text(0)?.trim(), a.text(1)?))),
    strict("to_timestamp", 2..=2, Returns::Always(Type::Timestamp), |a| {
        as_item_fault(parse_timestamp_as(a.text(0)?.trim(), a.text(1)?, a.zone))
    }),
    strict("to_char", 2..=2, TEXT, to_char),
    strict("sha256", 1..=1, TEXT, |a| {
        Ok(Sha256::digest(a.text(0)?)
            .iter()
            .flat_map(|byte| [byte >> 4, byte & 15])
            .filter_map(|half| char::from_digit(half.into(), 16))
            .collect::<String>()
            .into())
    }),
    strict("json_get", 2..=2, Returns::Unknown, json_get),
];

pub(super) fn find(name: &str) -> Result<&'static Function, String> {
    let all = || FUNCTIONS.iter();
    all()
        .find(|function| function.name.eq_ignore_ascii_case(name))
        .ok_or_else(|| format!("unknown function `{name}`; {}", text::suggest(name, all().map(|known| known.name))))
}

impl Function {
    pub fn check_arity(&self, given: usize) -> Result<(), String> {
        let wanted = match (*self.arity.start(), *self.arity.end()) {
            _ if self.arity.contains(&given) => return Ok(()),
            (least, usize::MAX) => format!("at least {}", text::counted(least as u64, "argument")),
            (least, most) if least == most => text::counted(least as u64, "argument"),
            (least, most) => format!("{least} or {most} arguments"),
        };
        Err(format!("`{}` takes {wanted}, not {given}", self.name))
    }
}

/// Keeps patterns compiled. The first is nearly always the only one, and takes no lock.
#[derive(Default)]
pub(super) struct PatternCache {
    first: OnceLock<(String, Regex)>,
    last: Mutex<Option<Arc<(String, Regex)>>>,
}

impl PatternCache {
    pub fn with<T>(&self, key: &str, source: impl FnOnce() -> String, work: impl FnOnce(&Regex) -> T) -> Result<T> {
        if let Some((_, regex)) = self.first.get().filter(|(known, _)| known == key) {
            return Ok(work(regex));
        }
        let known = self.last.lock().clone().filter(|last| last.0 == key);
        let compiled = known.map_or_else(|| Regex::new(&source()).map(|regex| Arc::new((key.into(), regex))), Ok)?;
        self.first.get_or_init(|| (*compiled).clone());
        *self.last.lock() = Some(compiled.clone());
        Ok(work(&compiled.1))
    }
}

/// An optional argument that wasn't given is null.
pub(super) struct Arguments<'a> {
    pub name: &'static str,
    pub values: [Value<'a>; 3],
    pub zone: Zone,
    pub patterns: &'a PatternCache,
}

impl<'a> Arguments<'a> {
    #[cold]
    fn wrong(&self, at: usize, wanted: &str) -> Error {
        let (name, found) = (self.name, self.values[at].type_name());
        Error::fatal(format_args!("argument {} of {name} must be {wanted}, not {found}", at + 1))
            .hint("use CAST, or the reader's `types`")
    }

    #[inline]
    fn text(&self, at: usize) -> Result<&str> {
        match &self.values[at] {
            Value::Text(text) | Value::Json(text) => Ok(text),
            _ => Err(self.wrong(at, "text")),
        }
    }

    fn int(&self, at: usize) -> Result<i64> {
        let whole = || self.values[at].as_decimal().filter(|n| n.fract().is_zero()).and_then(|n| n.try_into().ok());
        self.values[at].as_int().or_else(whole).ok_or_else(|| self.wrong(at, "an int"))
    }

    fn optional<'s, T>(&'s self, at: usize, read: fn(&'s Self, usize) -> Result<T>) -> Result<Option<T>> {
        (!self.values[at].is_null()).then(|| read(self, at)).transpose()
    }

    fn day(&self, at: usize) -> Result<NaiveDate> {
        match &self.values[at] {
            Value::Date(day) => Ok(*day),
            Value::Timestamp(instant) => Ok(self.zone.clock(*instant).date_naive()),
            _ => Err(self.wrong(at, "a date or a timestamp")),
        }
    }

    fn number(
        &self,
        int: fn(i64) -> Option<i64>,
        exact: fn(Decimal) -> Decimal,
        float: fn(f64) -> f64,
    ) -> Result<Value<'a>> {
        match self.values[0] {
            Value::Int(number) => int(number).map(Value::Int).ok_or_else(overflow),
            Value::Decimal(number) => Ok(exact(number).into()),
            Value::Float(number) => Ok(float(number).into()),
            _ => Err(self.wrong(0, "a number")),
        }
    }

    fn search<T>(&self, work: impl FnOnce(&Regex, &str) -> T) -> Result<T> {
        let (text, pattern) = (self.text(0)?, self.text(1)?);
        self.patterns.with(pattern, || pattern.into(), |regex| work(regex, text))
    }
}

fn as_item_fault<'a>(parsed: Result<impl Into<Value<'a>>>) -> Result<Value<'a>> {
    parsed.map(Into::into).map_err(|error| error.with_kind(ErrorKind::Invalid))
}

fn too_long() -> Error {
    Error::invalid("overflow: the text would be longer than 16 MiB")
}

fn trim<'a>(a: &mut Arguments<'a>, start: bool, end: bool) -> Result<Value<'a>> {
    let set = a.optional(1, Arguments::text)?;
    let unwanted = |c: char| set.map_or(c.is_whitespace(), |set| set.contains(c));
    let text = if start { a.text(0)?.trim_start_matches(unwanted) } else { a.text(0)? };
    Ok(if end { text.trim_end_matches(unwanted) } else { text }.to_string().into())
}

/// A character that has no likeness in ASCII stays, so that nothing vanishes.
fn unaccent<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let (text, mut plain) = (a.text(0)?, String::new());
    for (c, likeness) in text.chars().zip(text.ascii_chars()) {
        match likeness.filter(|_| !c.is_ascii()) {
            Some(likeness) => plain.push_str(likeness),
            None => plain.push(c),
        }
        if plain.len() > MAX_TEXT.max(text.len()) {
            return Err(too_long());
        }
    }
    Ok(plain.into())
}

fn substr<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let (start, length) = (a.int(1)?, a.optional(2, Arguments::int)?);
    if length.is_some_and(i64::is_negative) {
        return Err(Error::invalid("substr's length is negative"));
    }
    let end = length.map_or(i64::MAX, |length| start.saturating_add(length));
    let (skipped, taken) = (start.max(1) - 1, end.saturating_sub(start.max(1)).max(0));
    Ok(a.text(0)?.chars().skip(skipped as usize).take(taken as usize).collect::<String>().into())
}

fn replace<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    match (a.text(0)?, a.text(1)?, a.text(2)?) {
        (text, "", _) => Ok(text.to_string().into()),
        (text, old, new) if text.len() * new.len() > MAX_TEXT && text.matches(old).count() * new.len() > MAX_TEXT => {
            Err(too_long())
        }
        (text, old, new) => Ok(text.replace(old, new).into()),
    }
}

fn split_part<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let (text, separator, position) = (a.text(0)?, a.text(1)?, a.int(2)?);
    let skipped = position.unsigned_abs().checked_sub(1).ok_or_else(|| Error::invalid("positions count from 1"))?;
    let part = match position {
        _ if separator.is_empty() => (skipped == 0).then_some(text),
        1.. => text.split(separator).nth(skipped as usize),
        _ => text.rsplit(separator).nth(skipped as usize),
    };
    Ok(part.unwrap_or_default().to_string().into())
}

/// As in SQL, a longer text is cut to the width.
fn pad<'a>(a: &mut Arguments<'a>, left: bool) -> Result<Value<'a>> {
    let (text, width) = (a.text(0)?, a.int(1)?.max(0) as usize);
    if width > MAX_TEXT {
        return Err(too_long());
    }
    let missing = width.saturating_sub(text.chars().count());
    let padding = a.optional(2, Arguments::text)?.unwrap_or(" ").chars().cycle().take(missing);
    if missing > MAX_TEXT / 4 && padding.clone().map(char::len_utf8).sum::<usize>() > MAX_TEXT {
        return Err(too_long());
    }
    let kept = text.chars().take(width);
    Ok(if left { padding.chain(kept).collect::<String>() } else { kept.chain(padding).collect() }.into())
}

/// A stretch of a replacement.
enum Piece<'t> {
    Literal(&'t str),
    Group(usize),
}

/// A group is `\1`, as in SQL; `$` is an ordinary character.
fn pieces_of(mut replacement: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = replacement.split_once('\\') {
        let (piece, taken) = match after.as_bytes() {
            [digit @ b'0'..=b'9', ..] => (Piece::Group(usize::from(digit - b'0')), 1),
            rest => (Piece::Literal("\\"), usize::from(rest.starts_with(b"\\"))),
        };
        pieces.extend([Piece::Literal(before), piece]);
        replacement = &after[taken..];
    }
    pieces.push(Piece::Literal(replacement));
    pieces
}

fn regexp_replace<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let pieces = pieces_of(a.text(2)?);
    a.search(|regex, text| {
        let (mut replaced, mut copied, mut inserted) = (String::new(), 0, 0);
        for found in regex.captures_iter(text) {
            replaced += &text[copied..found.get_match().start()];
            copied = found.get_match().end();
            for piece in &pieces {
                let part = match piece {
                    Piece::Literal(literal) => literal,
                    Piece::Group(group) => found.get(*group).map_or("", |part| part.as_str()),
                };
                inserted += part.len();
                if inserted > MAX_TEXT {
                    return Err(too_long());
                }
                replaced += part;
            }
        }
        Ok((replaced + &text[copied..]).into())
    })?
}

/// The numbered group; by default the first, or the whole match if the pattern has none. Null without a match.
fn regexp_extract<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let group = a.optional(2, Arguments::int)?;
    a.search(|regex, text| {
        let group = group.map_or(usize::from(regex.captures_len() > 1), |group| group.clamp(0, 9999) as usize);
        regex.captures(text).and_then(|found| found.get(group)).map(|part| part.as_str().to_string()).into()
    })
}

fn round<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let places = a.optional(1, Arguments::int)?.unwrap_or(0).clamp(-28, 28);
    let Some(kind) = a.values[0].kind().filter(|kind| kind.is_number()) else { return Err(a.wrong(0, "a number")) };
    let number = match a.values[0] {
        Value::Int(number) if places >= 0 => return Ok(number.into()),
        Value::Float(number) if number.abs() >= 1e16 && places >= 0 => return Ok(number.into()),
        Value::Float(number) if number.abs() < 1e-9 => format!("{number:.28}").parse().map_err(|_| overflow())?,
        _ => cast(a.values[0].clone(), &Type::Decimal.into(), a.zone)?.as_decimal().unwrap_or_default(),
    };
    let rounded = match u32::try_from(places) {
        Ok(places) => round_to(number, places).ok(),
        Err(_) => {
            let unit = Decimal::from_i128_with_scale(10i128.pow(places.unsigned_abs() as u32), 0);
            number.checked_div(unit).and_then(|units| round_to(units, 0).ok()?.checked_mul(unit))
        }
    };
    cast(rounded.ok_or_else(overflow)?.into(), &kind.into(), a.zone)
}

fn add_months<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let (day, months) = (a.day(0)?, a.int(1)?);
    let span = Months::new(u32::try_from(months.unsigned_abs()).map_err(|_| overflow())?);
    let moved = within_calendar(if months < 0 { day.checked_sub_months(span) } else { day.checked_add_months(span) })?;
    match (&a.values[0], moved) {
        (Value::Timestamp(instant), Value::Date(day)) => {
            as_item_fault(a.zone.instant(day.and_time(a.zone.clock(*instant).time())))
        }
        (_, moved) => Ok(moved),
    }
}

/// A timestamp is shown in the job's time zone.
fn to_char<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let (format, mut text) = (a.text(1)?, String::new());
    let (clock, abbreviation) = match &a.values[0] {
        Value::Timestamp(instant) => (Some(a.zone.clock(*instant)), a.zone.abbreviation(*instant)),
        _ => (None, ""),
    };
    let midnight = a.day(0)?.and_time(NaiveTime::MIN);
    for item in StrftimeItems::new(format) {
        let item = match item {
            Item::Fixed(Fixed::TimezoneName) if !abbreviation.is_empty() => Item::Literal(abbreviation),
            // Without its leading zeros it would be another fraction.
            Item::Numeric(Numeric::Nanosecond, _) => Item::Numeric(Numeric::Nanosecond, Pad::Zero),
            item => item,
        };
        let written = match clock {
            Some(clock) => write!(text, "{}", clock.format_with_items([item].iter())),
            None => write!(text, "{}", midnight.format_with_items([item].iter())),
        };
        written.map_err(|_| Error::fatal(format_args!("`{}` is not a strftime format", text::excerpt(format))))?;
        if text.len() > MAX_TEXT {
            return Err(too_long());
        }
    }
    Ok(text.into())
}

/// A path's parts are keys, or positions in an array from 0. Null where there is nothing.
fn json_get<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let text: Cow<str> = a.values[0].borrowed().into_text();
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    let not_json = |error| Error::invalid(format_args!("not JSON: {error}"));
    let mut found: Option<&RawValue> = Some(serde_json::from_str(&text).map_err(not_json)?);
    for part in a.text(1)?.split('.') {
        found = found.and_then(|json| match serde_json::from_str::<HashMap<String, &RawValue>>(json.get()) {
            Ok(object) => object.get(part).copied(),
            Err(_) => {
                serde_json::from_str::<Vec<&RawValue>>(json.get()).ok()?.get(part.parse::<usize>().ok()?).copied()
            }
        });
    }
    found.map_or(Ok(Value::Null), |json| Value::from_json(json).map(Value::into_owned).map_err(not_json))
}
