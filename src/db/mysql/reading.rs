//! Gives the server's cells their types.

use chrono::Datelike;

use super::{
    clocks::Clocks,
    wire::{Cell, Class, Definition},
};
use crate::{
    db::{
        bytes::bytes_as_text,
        driver::{Column, read_json},
        iso_time::IsoTime,
    },
    domain::{Type, Value, parse::exact_decimal},
};

/// More places than a decimal can have are padding, as in the columns that `create` makes.
const MOST_PLACES: usize = 28;

pub(super) fn columns(definitions: &[Definition]) -> Vec<Column> {
    let column = |definition: &Definition| Column {
        needs_instants: definition.class == Class::DateTime,
        ..Column::new(&definition.name, kind_of(definition))
    };
    definitions.iter().map(column).collect()
}

fn kind_of(definition: &Definition) -> Option<Type> {
    Some(match definition.class {
        _ if definition.is_boolean => Type::Bool,
        Class::Null | Class::Bytes => return None,
        Class::Integer | Class::Year | Class::Bits => Type::Int,
        Class::Decimal => Type::Decimal,
        Class::Float => Type::Float,
        Class::Date => Type::Date,
        Class::DateTime | Class::Timestamp => Type::Timestamp,
        Class::Json => Type::Json,
        Class::Time | Class::Choice | Class::Text => Type::Text,
    })
}

/// `kind` is what the user's query says, which knows more of booleans and JSON than a query around it may.
/// What doesn't fit its type here, such as a 40-digit decimal, passes through as text.
pub(super) fn value(cell: Cell, definition: &Definition, kind: Option<Type>, clocks: &Clocks) -> Value<'static> {
    let value = match cell {
        Cell::Null => Value::Null,
        Cell::Int(number) => Value::Int(number),
        // The shortest spelling is what was stored: 0.1, and not 0.10000000149.
        Cell::Single(number) => Value::Float(number.to_string().parse().unwrap_or(number.into())),
        Cell::Double(number) => Value::Float(number),
        Cell::Spelt(bytes) if definition.class == Class::Bytes => bytes_as_text(&bytes).into(),
        Cell::Spelt(bytes) => {
            let text = String::from_utf8_lossy(&bytes);
            let class = if kind == Some(Type::Json) { Class::Json } else { definition.class };
            typed(&text, class, clocks).unwrap_or(text.as_ref().into()).into_owned()
        }
    };
    match value {
        Value::Int(truth @ (0 | 1)) if kind == Some(Type::Bool) => Value::Bool(truth == 1),
        Value::Int(0) if definition.class == Class::Year => Value::Null,
        other => other,
    }
}

fn typed<'a>(text: &'a str, class: Class, clocks: &Clocks) -> Option<Value<'a>> {
    let clock = || IsoTime::parse(text).map(|time| time.clock);
    match class {
        Class::Integer | Class::Year | Class::Bits => text.parse().ok().map(Value::Int).or_else(|| decimal(text)),
        Class::Decimal => decimal(text),
        Class::Float => text.parse().ok().map(Value::Float),
        Class::Date | Class::DateTime | Class::Timestamp if text.starts_with("0000-00-00") => Some(Value::Null),
        Class::Date => Some(clock()?.date().into()),
        Class::DateTime => {
            clocks.zone.instant(clock()?).ok().filter(|at| (1..=9999).contains(&at.year())).map(Value::from)
        }
        Class::Timestamp => Some(clocks.session_instant(clock()?).into()),
        Class::Json => read_json(text),
        Class::Null | Class::Time | Class::Choice | Class::Text | Class::Bytes => None,
    }
}

fn decimal(text: &str) -> Option<Value<'_>> {
    let Some((_, places)) = text.split_once('.') else { return exact_decimal(text).map(Value::Decimal) };
    let unpadded = text.trim_end_matches('0').trim_end_matches('.');
    let as_stored = (places.len() <= MOST_PLACES).then(|| exact_decimal(text)).flatten();
    Some(as_stored.or_else(|| exact_decimal(unpadded)).map_or(unpadded.into(), Value::Decimal))
}
