//! `create` types some columns by the first items. A later value that such a column would change is refused.

use chrono::NaiveTime;

use super::{
    iso_time::IsoTime,
    load::{LoadField, TableLoad},
};
use crate::domain::{Error, Result, Type, Value};

/// For each field, the type of its column if that may be such a guess.
pub(super) struct Guesses(Vec<Option<Type>>);

impl Guesses {
    /// `columns` gives the type of each field's column.
    pub fn of(load: &TableLoad, columns: impl Iterator<Item = Option<Type>>) -> Self {
        let guess = |(field, column): (&LoadField, Option<Type>)| {
            let is_like =
                |kind: &Type| field.kind.is_none_or(|own| own == *kind || (own == Type::Text && kind.is_number()));
            column.filter(|kind| load.creates && *kind != Type::Text && is_like(kind))
        };
        Self(load.fields.iter().zip(columns).map(guess).collect())
    }

    pub fn fields(&self) -> Vec<usize> {
        (0..self.0.len()).filter(|at| self.0[*at].is_some()).collect()
    }

    pub fn check(&self, field: usize, value: &Value) -> Result<()> {
        self.0[field].map_or(Ok(()), |kind| check_unchanged(value, kind))
    }
}

/// Refuses a value that a column of this type would take, and give back as another.
fn check_unchanged(value: &Value, column: Type) -> Result<()> {
    let is_kept = match (value, column) {
        (Value::Null, _) => true,
        (Value::Text(text), _) if text.is_empty() => true,
        (Value::Text(text), Type::Json) => text.starts_with(['[', '{']),
        (_, Type::Json | Type::Text) => true,
        (Value::Text(text), Type::Bool) => matches!(&**text, "true" | "false"),
        (other, Type::Bool) => matches!(other, Value::Bool(_)),
        (Value::Text(text), Type::Date) => IsoTime::parse(text).is_none_or(|time| time.clock.time() == NaiveTime::MIN),
        (other, Type::Date) => matches!(other, Value::Date(_)),
        (Value::Text(text), _) if column.is_number() => !is_odd_number(text),
        _ => true,
    };
    if is_kept { Ok(()) } else { Err(changed_by_column(value, column.name())) }
}

/// Whether the text reads as a number, but isn't how that number is written: `007`, `+7`, `7e0` or ` 7`.
pub(super) fn is_odd_number(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_plain = is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0'));
    !is_plain && text.trim().parse::<f64>().is_ok_and(f64::is_finite)
}

pub(super) fn changed_by_column(value: &Value, column: &str) -> Error {
    Error::invalid(format_args!("its {column} column would change the {} {}", value.type_name(), value.literal()))
        .hint("give the field a type, or store it in a TEXT column")
}
