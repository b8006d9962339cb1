//! Rounding, and numbers as they are laid out in text.

use rust_decimal::Decimal;

use super::arguments::{Arguments, MAX_TEXT, too_long, whole_number, wrong_type};
use crate::{
    domain::{Error, Result, Type, Value, Zone, formatting::NumberMarks, round_to, text::counted},
    expr::operators::{cast, overflow},
};

const MAX_PLACES: i64 = 28;

pub(super) fn round<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let places = a.optional(1, Arguments::int)?.unwrap_or(0);
    let Some(kind) = a.values[0].kind().filter(|kind| kind.is_number()) else { return Err(a.wrong(0, "a number")) };
    rounded(&a.values[0], kind, places.clamp(-MAX_PLACES, MAX_PLACES))
}

fn rounded(value: &Value, kind: Type, places: i64) -> Result<Value<'static>> {
    let number = match *value {
        Value::Int(number) if places >= 0 => return Ok(number.into()),
        Value::Float(number) if number.abs() >= 1e16 && places >= 0 => return Ok(number.into()),
        Value::Float(number) if number.abs() < 1e-9 => format!("{number:.28}").parse().map_err(|_| overflow())?,
        _ => cast(value.borrowed(), &Type::Decimal.into(), Zone::utc())?.as_decimal().unwrap_or_default(),
    };
    let rounded = match u32::try_from(places) {
        Ok(places) => round_to(number, places).ok(),
        Err(_) => {
            let unit = Decimal::from_i128_with_scale(10i128.pow(places.unsigned_abs() as u32), 0);
            number.checked_div(unit).and_then(|units| round_to(units, 0).ok()?.checked_mul(unit))
        }
    };
    cast(rounded.ok_or_else(overflow)?.into(), &kind.into(), Zone::utc())
}

fn number_type(function: &str, value: &Value) -> Result<Type> {
    value.kind().filter(|kind| kind.is_number()).ok_or_else(|| wrong_type(function, 0, value, "a number"))
}

/// A second argument that is a width. None if it is null.
fn width(function: &str, value: &Value) -> Result<Option<usize>> {
    match whole_number(value).map(usize::try_from) {
        None if value.is_null() => Ok(None),
        None => Err(wrong_type(function, 1, value, "an int")),
        Some(Err(_)) => Err(Error::invalid("the width is negative")),
        Some(Ok(width)) if width > MAX_TEXT => Err(too_long()),
        Some(Ok(width)) => Ok(Some(width)),
    }
}

/// How many characters the text falls short of the width.
fn room(text: &str, width: usize) -> Result<usize> {
    let length = text.chars().count();
    let too_wide =
        || Error::invalid(format_args!("it takes {}, and the width is {width}", counted(length as u64, "character")));
    width.checked_sub(length).ok_or_else(too_wide)
}

pub(super) fn fixed(arguments: &[Value]) -> Result<Value<'static>> {
    let Some(width) = width("fixed", &arguments[1])? else { return Ok(Value::Null) };
    let text = arguments[0].borrowed().into_text();
    let spaces = " ".repeat(room(&text, width)?);
    Ok(if arguments[0].kind().is_some_and(Type::is_number) { spaces + &text } else { text.into_owned() + &spaces }
        .into())
}

pub(super) fn zeros(arguments: &[Value]) -> Result<Value<'static>> {
    let (number, Some(width)) = (&arguments[0], width("zeros", &arguments[1])?) else { return Ok(Value::Null) };
    if number.is_null() {
        return Err(Error::invalid("the number is null").hint("give a fallback with coalesce"));
    }
    number_type("zeros", number)?;
    let written = finite_text(number)?;
    let (whole, fraction) = written.split_once('.').unwrap_or((&written, ""));
    if fraction.bytes().any(|digit| digit != b'0') {
        return Err(Error::invalid(format_args!("{written} has a fraction")).hint("multiply it, or `round` it"));
    }
    let (sign, digits) = whole.split_at(usize::from(whole.starts_with('-')));
    Ok([sign, &"0".repeat(room(whole, width)?), digits].concat().into())
}

pub(super) fn format_number(arguments: &[Value]) -> Result<Value<'static>> {
    const NAME: &str = "format_number";
    if arguments.iter().any(Value::is_null) {
        return Ok(Value::Null);
    }
    let places = whole_number(&arguments[1]).ok_or_else(|| wrong_type(NAME, 1, &arguments[1], "an int"))?;
    if places > MAX_PLACES {
        return Err(Error::invalid(format_args!("overflow: a number has at most {MAX_PLACES} places")));
    }
    let mark = |at: usize, default| {
        let given = |value| Value::as_str(value).ok_or_else(|| wrong_type(NAME, at, value, "text"));
        arguments.get(at).map_or(Ok(default), given)
    };
    let marks = NumberMarks::new(mark(2, ".")?, mark(3, "")?)?;
    let mut plain = finite_text(&rounded(&arguments[0], number_type(NAME, &arguments[0])?, places.max(-MAX_PLACES))?)?;
    if places > 0 {
        let written_places = plain.split_once('.').map(|(_, fraction)| fraction.len());
        plain.extend(written_places.is_none().then_some('.'));
        plain += &"0".repeat((places as usize).saturating_sub(written_places.unwrap_or(0)));
    }
    Ok(marks.apply(&plain).into())
}

/// A number's digits, with no sign on a zero.
fn finite_text(number: &Value) -> Result<String> {
    match *number {
        Value::Float(float) if !float.is_finite() => Err(overflow()),
        Value::Float(0.0) => Ok("0".into()),
        _ => Ok(number.to_string()),
    }
}
