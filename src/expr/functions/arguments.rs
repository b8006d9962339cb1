//! What a function is called with.

use std::sync::{Arc, OnceLock};

use chrono::NaiveDate;
use parking_lot::Mutex;
use regex::Regex;
use rust_decimal::Decimal;

use crate::{
    domain::{Error, ErrorKind, Result, Value, Zone, formatting::not_a_time_format},
    expr::operators::overflow,
};

/// No function builds a text longer than a record may be.
pub(super) const MAX_TEXT: usize = 16 << 20;

/// Keeps patterns compiled. The first is nearly always the only one, and takes no lock.
#[derive(Default)]
pub(in crate::expr) struct PatternCache {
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
pub(in crate::expr) struct Arguments<'a> {
    pub name: &'static str,
    pub values: [Value<'a>; 3],
    pub zone: Zone,
    pub patterns: &'a PatternCache,
}

impl<'a> Arguments<'a> {
    #[cold]
    pub(super) fn wrong(&self, at: usize, wanted: &str) -> Error {
        wrong_type(self.name, at, &self.values[at], wanted)
    }

    #[inline]
    pub(super) fn text(&self, at: usize) -> Result<&str> {
        match &self.values[at] {
            Value::Text(text) | Value::Json(text) => Ok(text),
            _ => Err(self.wrong(at, "text")),
        }
    }

    pub(super) fn int(&self, at: usize) -> Result<i64> {
        whole_number(&self.values[at]).ok_or_else(|| self.wrong(at, "an int"))
    }

    pub(super) fn optional<'s, T>(&'s self, at: usize, read: fn(&'s Self, usize) -> Result<T>) -> Result<Option<T>> {
        (!self.values[at].is_null()).then(|| read(self, at)).transpose()
    }

    pub(super) fn day(&self, at: usize) -> Result<NaiveDate> {
        match &self.values[at] {
            Value::Date(day) => Ok(*day),
            Value::Timestamp(instant) => Ok(self.zone.clock(*instant).date_naive()),
            _ => Err(self.wrong(at, "a date or a timestamp")),
        }
    }

    /// SQL's `YYYY-MM-DD` would be taken for plain text.
    pub(super) fn time_format(&self, at: usize) -> Result<&str> {
        let format = self.text(at)?;
        if format.contains('%') { Ok(format) } else { Err(not_a_time_format(format)) }
    }

    pub(super) fn number(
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

    pub(super) fn search<T>(&self, work: impl FnOnce(&Regex, &str) -> T) -> Result<T> {
        let (text, pattern) = (self.text(0)?, self.text(1)?);
        self.patterns.with(pattern, || pattern.into(), |regex| work(regex, text))
    }
}

pub(super) fn as_item_fault<'a>(parsed: Result<impl Into<Value<'a>>>) -> Result<Value<'a>> {
    parsed.map(Into::into).map_err(|error| error.with_kind(ErrorKind::Invalid))
}

pub(super) fn too_long() -> Error {
    Error::invalid("overflow: the text would be longer than 16 MiB")
}

#[cold]
pub(super) fn wrong_type(function: &str, at: usize, found: &Value, wanted: &str) -> Error {
    Error::fatal(format_args!("argument {} of {function} must be {wanted}, not {}", at + 1, found.type_name()))
        .hint("use CAST, or the reader's `types`")
}

pub(super) fn whole_number(value: &Value) -> Option<i64> {
    value.as_int().or_else(|| value.as_decimal().filter(|number| number.fract().is_zero())?.try_into().ok())
}
