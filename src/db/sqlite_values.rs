//! How values go into SQLite's five storage classes and come back.

use rusqlite::{
    Statement,
    functions::{Aggregate, Context},
    types::{Value as Stored, ValueRef},
};
use rust_decimal::Decimal;

use super::Column;
use crate::{
    domain::{Error, Result, Type, Value},
    expr::add,
};

/// The decimal digits that survive in a REAL.
const DIGITS: u32 = 15;

fn fits_real(number: Decimal) -> bool {
    let mut digits = number.mantissa().unsigned_abs();
    while digits >= 10u128.pow(DIGITS) && digits.is_multiple_of(10) {
        digits /= 10;
    }
    digits < 10u128.pow(DIGITS)
}

pub(crate) fn check_digits(value: &Value) -> Result<()> {
    match value {
        Value::Decimal(number) if !fits_real(*number) => Err(Error::invalid(format_args!(
            "{number} has more than the {DIGITS} digits that SQLite keeps; round it, or store it in a TEXT column"
        ))),
        _ => Ok(()),
    }
}

/// The nearest REAL. One division of two exact floats is correctly rounded.
fn to_real(number: Decimal) -> f64 {
    match i64::try_from(number.mantissa()) {
        Ok(digits) if digits.unsigned_abs() < 1 << 53 && number.scale() <= 18 => {
            digits as f64 / 10i64.pow(number.scale()) as f64
        }
        _ => number.to_string().parse().unwrap_or(f64::NAN),
    }
}

/// `index` counts from 1.
#[inline]
pub(super) fn bind(statement: &mut Statement, index: usize, value: &Value, as_text: bool) -> rusqlite::Result<()> {
    match value {
        Value::Null => statement.raw_bind_parameter(index, rusqlite::types::Null),
        Value::Text(text) | Value::Json(text) => statement.raw_bind_parameter(index, &**text),
        Value::Int(number) => statement.raw_bind_parameter(index, number),
        Value::Decimal(number) if !as_text => statement.raw_bind_parameter(index, to_real(*number)),
        Value::Float(number) if !as_text => statement.raw_bind_parameter(index, number),
        Value::Bool(truth) => statement.raw_bind_parameter(index, truth),
        other => statement.raw_bind_parameter(index, other.to_string()),
    }
}

/// Follows SQLite's rules for a column's affinity, and knows the type names that `create` uses.
pub(super) fn column(name: &str, declared: Option<&str>) -> Column {
    let declared = declared.unwrap_or_default().to_uppercase();
    let kinds: [(&[&str], Type); 7] = [
        (&["INT"], Type::Int),
        (&["CHAR", "CLOB", "TEXT"], Type::Text),
        (&["REAL", "FLOA", "DOUB"], Type::Float),
        (&["BOOL"], Type::Bool),
        (&["TIMESTAMP", "DATETIME"], Type::Timestamp),
        (&["DATE"], Type::Date),
        (&["NUM", "DEC"], Type::Decimal),
    ];
    let kind = kinds.iter().find(|(words, _)| words.iter().any(|word| declared.contains(word))).map(|found| found.1);
    Column { name: name.into(), kind, holds_text: kind == Some(Type::Text) }
}

/// A value takes its column's declared type only if it is spelt as batch-tui would write it.
pub(super) fn read(stored: ValueRef, column: Option<&Column>) -> Result<Value<'static>> {
    Ok(match (stored, column.map(|column| column.kind)) {
        (ValueRef::Null, _) => Value::Null,
        (ValueRef::Integer(truth @ (0 | 1)), Some(Some(Type::Bool))) => Value::Bool(truth == 1),
        (ValueRef::Integer(number), Some(Some(Type::Decimal))) => Value::Decimal(number.into()),
        (ValueRef::Integer(number), _) => Value::Int(number),
        (ValueRef::Real(number), None | Some(Some(Type::Float))) => Value::Float(number),
        (ValueRef::Real(number), _) => {
            real_as_decimal(number).filter(|exact| fits_real(*exact)).map_or(Value::Float(number), Value::Decimal)
        }
        (ValueRef::Text(bytes), kind) => {
            let name = column.map_or("key", |column| &column.name);
            let text = str::from_utf8(bytes).map_err(|_| Error::parse(format_args!("field `{name}` isn't UTF-8")))?;
            let dated = kind.flatten().filter(|kind| matches!(kind, Type::Date | Type::Timestamp));
            let typed =
                dated.and_then(|kind| Value::restore(kind, text.into())).filter(|value| value.to_string() == text);
            typed.unwrap_or_else(|| text.to_string().into())
        }
        (ValueRef::Blob(_), None) => return Err(Error::fatal("a key can't be a blob; select its hex() as the key")),
        (ValueRef::Blob(bytes), _) => {
            bytes.iter().fold("\\x".to_string(), |hex, byte| hex + &format!("{byte:02x}")).into()
        }
    })
}

fn real_as_decimal(number: f64) -> Option<Decimal> {
    Decimal::from_str_exact(&number.to_string()).ok()
}

/// `decimal_sum(x)`: a number if the exact total fits one, and otherwise its text.
pub(super) struct DecimalSum;

impl Aggregate<Option<Decimal>, Stored> for DecimalSum {
    fn init(&self, _: &mut Context<'_>) -> rusqlite::Result<Option<Decimal>> {
        Ok(None)
    }

    fn step(&self, context: &mut Context<'_>, total: &mut Option<Decimal>) -> rusqlite::Result<()> {
        let term = match context.get_raw(0) {
            ValueRef::Null => return Ok(()),
            ValueRef::Integer(number) => Some(number.into()),
            // Digits past the fifteenth are noise from SQLite's own arithmetic, as in 3 * 1.1.
            ValueRef::Real(number) => format!("{number:.14e}").parse().ok().and_then(real_as_decimal),
            other => other.as_str().ok().and_then(|text| Decimal::from_str_exact(text.trim()).ok()),
        };
        let sum = term.and_then(|term| add(&total.unwrap_or_default().into(), &term.into()).ok()?.as_decimal());
        let fault =
            || rusqlite::Error::UserFunctionError("decimal_sum: a value is not a number, or the sum overflows".into());
        *total = Some(sum.ok_or_else(fault)?);
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, total: Option<Option<Decimal>>) -> rusqlite::Result<Stored> {
        Ok(match total.flatten() {
            None => Stored::Null,
            Some(total) if fits_real(total) => Stored::Real(to_real(total)),
            Some(total) => Stored::Text(total.to_string()),
        })
    }
}
