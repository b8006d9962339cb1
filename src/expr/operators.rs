//! Arithmetic, comparison and casts on values, with SQL's rules for null.
//! A fault of one item's values is `invalid`; a fault of types would recur on every item, and is fatal.

use std::cmp::Ordering;

use chrono::{Datelike, NaiveDate, NaiveTime, TimeDelta};
use rust_decimal::Decimal;

use crate::domain::{Conventions, DeclaredType, Error, ErrorKind, Result, Type, Value, Zone, round_to};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    #[inline]
    pub fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

pub(super) fn overflow() -> Error {
    Error::invalid("overflow")
}

pub(crate) fn add(left: &Value, right: &Value) -> Result<Value<'static>> {
    Arithmetic::Add.apply(left, right)
}

pub(crate) fn divide(left: &Value, right: &Value) -> Result<Value<'static>> {
    Arithmetic::Divide.apply(left, right)
}

/// Whether it has the many places of a division that didn't come out even, and so is inexact already.
pub(crate) fn is_quotient(number: Decimal) -> bool {
    number.scale() > 9 && number.mantissa().abs() >= 10i128.pow(18)
}

impl Arithmetic {
    #[inline]
    pub fn apply(self, left: &Value, right: &Value) -> Result<Value<'static>> {
        match (left, right) {
            (Value::Null, _) | (_, Value::Null) => Ok(Value::Null),
            (Value::Int(a), Value::Int(b)) if self != Self::Divide => self.on_ints(*a, *b).map(Value::Int),
            _ => match (left.as_decimal(), right.as_decimal()) {
                (Some(a), Some(b)) => self.on_decimals(a, b).map(Value::Decimal),
                _ => self.on_others(left, right),
            },
        }
    }

    fn on_ints(self, a: i64, b: i64) -> Result<i64> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            _ if b == 0 => return Err(Error::invalid("division by zero")),
            _ => Some(a.wrapping_rem(b)),
        }
        .ok_or_else(overflow)
    }

    #[inline]
    fn on_decimals(self, a: Decimal, b: Decimal) -> Result<Decimal> {
        let small =
            |number: Decimal| i32::try_from(number.mantissa()).ok().map(i64::from).filter(|_| number.scale() < 10);
        match (self, small(a), small(b)) {
            (Self::Multiply, Some(x), Some(y)) => Ok(Decimal::new(x * y, a.scale() + b.scale())),
            _ => self.on_any_decimals(a, b),
        }
    }

    fn on_any_decimals(self, a: Decimal, b: Decimal) -> Result<Decimal> {
        let (result, scale) = match self {
            Self::Add => (a.checked_add(b), a.scale().max(b.scale())),
            Self::Subtract => (a.checked_sub(b), a.scale().max(b.scale())),
            Self::Multiply => (a.checked_mul(b), a.scale() + b.scale()),
            _ if b.is_zero() => return Err(Error::invalid("division by zero")),
            Self::Divide => return a.checked_div(b).map(within_28_digits).ok_or_else(overflow),
            Self::Remainder => (a.checked_rem(b), a.scale().max(b.scale())),
        };
        let mut result = result.ok_or_else(overflow)?;
        if result.scale() < scale {
            // The library forgets the scale when an operand is zero, and rounds when it runs out of digits.
            // Rounding is tolerated only in the far places of a quotient, which was inexact already.
            result.rescale(scale.min(Decimal::MAX_SCALE));
            if result.scale() < scale && !is_quotient(a) && !is_quotient(b) {
                return self.without_trailing_zeros(a, b);
            }
        }
        Ok(result)
    }

    #[cold]
    fn without_trailing_zeros(self, a: Decimal, b: Decimal) -> Result<Decimal> {
        let (short_a, short_b) = (a.normalize(), b.normalize());
        if (short_a.scale(), short_b.scale()) == (a.scale(), b.scale()) {
            return Err(Error::invalid("overflow: the exact result has more than 28 digits; round first"));
        }
        self.on_decimals(short_a, short_b)
    }

    fn on_others(self, left: &Value, right: &Value) -> Result<Value<'static>> {
        let moved = |day: &NaiveDate, days: Option<i64>| {
            within_calendar(days.and_then(TimeDelta::try_days).and_then(|days| day.checked_add_signed(days)))
        };
        match (self, left, right, as_float(left).zip(as_float(right))) {
            (Self::Add, Value::Date(day), Value::Int(days), _) | (Self::Add, Value::Int(days), Value::Date(day), _) => {
                moved(day, Some(*days))
            }
            (Self::Subtract, Value::Date(day), Value::Int(days), _) => moved(day, days.checked_neg()),
            (Self::Subtract, Value::Date(a), Value::Date(b), _) => Ok(Value::Int((*a - *b).num_days())),
            (Self::Divide | Self::Remainder, _, _, Some((_, 0.0))) => Err(Error::invalid("division by zero")),
            (_, _, _, Some((a, b))) => {
                let result = match self {
                    Self::Add => a + b,
                    Self::Subtract => a - b,
                    Self::Multiply => a * b,
                    Self::Divide => a / b,
                    Self::Remainder => a % b,
                };
                if result.is_finite() { Ok(Value::Float(result)) } else { Err(overflow()) }
            }
            (_, Value::Timestamp(_), ..) | (_, _, Value::Timestamp(_), _) => {
                Err(mismatch("calculate with", left, "and", right).hint("to count in days, cast it with ::date"))
            }
            _ => Err(mismatch("calculate with", left, "and", right)),
        }
    }

    pub fn result_type(self, left: Type, right: Type) -> Type {
        match (left, right) {
            (Type::Date, Type::Date) => Type::Int,
            (Type::Date, _) | (_, Type::Date) => Type::Date,
            (Type::Int, Type::Int) if self == Self::Divide => Type::Decimal,
            _ => left.widen(right),
        }
    }
}

fn within_28_digits(quotient: Decimal) -> Decimal {
    let has_29 = quotient.mantissa().abs() >= 10i128.pow(28) && quotient.scale() > 0;
    if has_29 { round_to(quotient, quotient.scale() - 1).unwrap_or(quotient) } else { quotient }.normalize()
}

pub(super) fn within_calendar(day: Option<NaiveDate>) -> Result<Value<'static>> {
    day.filter(|day| (1..=9999).contains(&day.year())).map(Value::Date).ok_or_else(overflow)
}

pub(super) fn as_float(value: &Value) -> Option<f64> {
    match value {
        Value::Float(number) => Some(*number),
        Value::Int(number) => Some(*number as f64),
        Value::Decimal(number) => number.to_string().parse().ok(),
        _ => None,
    }
}

/// None if either is null.
#[inline]
pub(super) fn compare(left: &Value, right: &Value, zone: Zone) -> Result<Option<Ordering>> {
    Ok(Some(match (left, right) {
        (Value::Null, _) | (_, Value::Null) => return Ok(None),
        (Value::Text(a), Value::Text(b)) | (Value::Json(a), Value::Json(b)) => a.cmp(b),
        (Value::Int(a), Value::Int(b)) => a.cmp(b),
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::Date(a), Value::Date(b)) => a.cmp(b),
        (Value::Timestamp(a), Value::Timestamp(b)) => a.cmp(b),
        (Value::Date(a), Value::Timestamp(b)) => a.and_time(NaiveTime::MIN).cmp(&zone.clock(*b).naive_local()),
        (Value::Timestamp(a), Value::Date(b)) => zone.clock(*a).naive_local().cmp(&b.and_time(NaiveTime::MIN)),
        _ => match (left.as_decimal(), right.as_decimal()) {
            (Some(a), Some(b)) => a.cmp(&b),
            _ => match as_float(left).zip(as_float(right)) {
                Some((a, b)) => return Ok(a.partial_cmp(&b)),
                None => return Err(mismatch("compare", left, "with", right)),
            },
        },
    }))
}

#[cold]
fn mismatch(verb: &str, left: &Value, joint: &str, right: &Value) -> Error {
    let hint = match (left, right) {
        (Value::Text(_), Value::Date(_)) | (Value::Date(_), Value::Text(_)) => {
            "; write DATE '2026-12-25', or declare the field in the reader's `types`"
        }
        (Value::Text(_), Value::Text(_)) => "; join text with ||, or declare the fields in the reader's `types`",
        (Value::Text(_), _) | (_, Value::Text(_)) => "; use CAST, or for a field the reader's `types`",
        _ => "",
    };
    Error::fatal(format_args!("can't {verb} {} {joint} {}{hint}", left.type_name(), right.type_name()))
}

/// Converts without loss, except to a stated scale or from a timestamp to its day.
pub(crate) fn cast<'a>(value: Value<'a>, to: &DeclaredType, zone: Zone) -> Result<Value<'a>> {
    let plain = Conventions::plain(zone);
    let converted = match (to.kind, &value) {
        (_, Value::Null) => return Ok(value),
        (Type::Text, _) => return Ok(Value::Text(value.into_text())),
        (Type::Decimal, Value::Int(_) | Value::Decimal(_)) => {
            let number = value.as_decimal().unwrap_or_default();
            to.scale.map_or(Ok(number), |scale| round_to(number, scale)).map(Value::Decimal)
        }
        (kind, _) if value.kind() == Some(kind) => return Ok(value),
        (Type::Int, Value::Decimal(number)) => plain.parse(&number.normalize().to_string(), to).map(Value::into_owned),
        (Type::Int, Value::Bool(truth)) => Ok(Value::Int(i64::from(*truth))),
        (Type::Date, Value::Timestamp(instant)) => Ok(Value::Date(zone.clock(*instant).date_naive())),
        (Type::Timestamp, Value::Date(day)) => zone.instant(day.and_time(NaiveTime::MIN)).map(Value::from),
        (Type::Decimal, Value::Float(number)) if number.abs() < 1e-9 && to.scale.is_some() => {
            plain.parse(&format!("{number:.28}"), to).map(Value::into_owned)
        }
        _ => plain.parse(&value.borrowed().into_text(), to).map(Value::into_owned),
    };
    converted.map_err(|error| error.with_kind(ErrorKind::Invalid))
}
