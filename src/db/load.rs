//! What a writer tells a driver about the rows that it will load.

use std::ops::Range;

use chrono::NaiveTime;

use super::iso_time::IsoTime;
use crate::domain::{Error, Result, Type, Value, text::listing};

/// Rows on their way into a database, without a copy.
pub(crate) trait Rows {
    fn count(&self) -> usize;
    fn value(&self, row: usize, field: usize) -> Value<'_>;
    /// Appends all the values of some rows. Fetched together, they wait for memory once and not one by one.
    fn gather<'a>(&'a self, rows: Range<usize>, values: &mut Vec<Value<'a>>);
}

/// One of the values of each row.
#[derive(Clone, Debug)]
pub(crate) struct LoadField {
    /// The name of its column, or of its parameter.
    pub name: String,
    /// What its values are expected to be. A reader that has only seen the first items may be wrong.
    pub kind: Option<Type>,
}

/// Rows for a table that exists.
pub(crate) struct TableLoad<'a> {
    pub table: &'a str,
    pub fields: &'a [LoadField],
    /// The positions of the key's fields. The last row of a key wins.
    pub upsert: &'a [usize],
    /// Whether `create` may have made the table, in this run or an earlier one, and guessed its types.
    pub creates: bool,
    /// Whether an earlier execution of the step has committed rows.
    pub has_committed: bool,
}

impl TableLoad<'_> {
    /// The type of a field's column, if `create` may have chosen it by the first items.
    pub(super) fn guess(&self, field: &LoadField, column: Option<Type>) -> Option<Type> {
        let is_like =
            |kind: &Type| field.kind.is_none_or(|own| own == *kind || (own == Type::Text && kind.is_number()));
        column.filter(|kind| self.creates && *kind != Type::Text && is_like(kind))
    }

    /// For a database that knows no unique key on the `upsert` fields.
    pub(super) fn missing_key(&self) -> Error {
        let key = listing(self.upsert.iter().map(|at| self.fields[*at].name.as_str()));
        Error::fatal(format_args!("it has no unique key on {key}, which `upsert` needs")).hint("create a unique index")
    }
}

/// A column for `create` to make.
pub(crate) struct NewColumn {
    pub(super) name: String,
    pub(super) kind: Option<Type>,
    pub(super) holds_bytes: bool,
}

impl NewColumn {
    /// The first items' values type a column for which the field doesn't.
    pub fn new<'a>(field: &LoadField, sample: impl Iterator<Item = Value<'a>> + Clone) -> Self {
        let kind = field.kind.or_else(|| sample.clone().filter_map(|value| value.kind()).reduce(Type::widen));
        let is_bytes = |value: Value| value.is_null() || value.as_str().is_some_and(spells_bytes);
        let holds_bytes = field.kind.is_none() && kind.is_some() && sample.into_iter().all(is_bytes);
        Self { name: field.name.clone(), kind, holds_bytes }
    }
}

/// Bytes travel as text: `\x` and two lower-case hex digits for each.
pub(super) fn spells_bytes(text: &str) -> bool {
    let is_hex = |hex: &str| hex.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    text.len().is_multiple_of(2) && text.strip_prefix("\\x").is_some_and(is_hex)
}

/// Refuses a value that a column of this type would take, and give back as another.
pub(super) fn check_unchanged(value: &Value, column: Type) -> Result<()> {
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
