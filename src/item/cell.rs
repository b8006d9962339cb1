//! A value in 16 bytes, with its text kept elsewhere.

use std::{borrow::Cow, ops::Range};

use chrono::{DateTime, NaiveDate, Utc};
use rust_decimal::Decimal;

use crate::domain::{ShortNumber, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline(always)]
    pub fn of(range: Range<usize>) -> Self {
        assert!(range.end <= u32::MAX as usize, "one item holds over 4 GiB");
        Self { start: range.start as u32, end: range.end as u32 }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Cell {
    Null,
    Text(Span),
    Json(Span),
    Int(i64),
    Decimal {
        digits: i64,
        scale: u8,
    },
    /// A decimal of over 18 digits, as its text.
    LongDecimal(Span),
    Float(f64),
    Bool(bool),
    Date(NaiveDate),
    Timestamp(DateTime<Utc>),
}

/// Where cells' text lies. Spans count through `read`, and then on through `made`.
#[derive(Clone, Copy)]
pub(crate) struct Texts<'a> {
    pub read: &'a str,
    pub made: &'a str,
}

impl<'a> Texts<'a> {
    /// The text that holds the span, and the span's place in it.
    #[inline(always)]
    pub fn locate(self, span: Span) -> (&'a str, Range<usize>) {
        let (range, read) = (span.range(), self.read.len());
        if range.start < read { (self.read, range) } else { (self.made, range.start - read..range.end - read) }
    }

    #[inline(always)]
    pub fn get(self, span: Span) -> &'a str {
        let (text, range) = self.locate(span);
        &text[range]
    }
}

impl Cell {
    /// Appends any text to `made`, which follows `read_length` bytes.
    #[inline(always)]
    pub fn store(value: &Value, made: &mut String, read_length: usize) -> Self {
        let mut keep = |text: &str| {
            let start = read_length + made.len();
            made.push_str(text);
            Span::of(start..start + text.len())
        };
        match value {
            Value::Null => Self::Null,
            Value::Text(text) => Self::Text(keep(text)),
            Value::Json(text) => Self::Json(keep(text)),
            Value::Int(number) => Self::Int(*number),
            Value::Decimal(number) => match i64::try_from(number.mantissa()) {
                Ok(digits) => Self::Decimal { digits, scale: number.scale() as u8 },
                Err(_) => Self::LongDecimal(keep(&number.to_string())),
            },
            Value::Float(number) => Self::Float(*number),
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Date(day) => Self::Date(*day),
            Value::Timestamp(instant) => Self::Timestamp(*instant),
        }
    }

    #[inline(always)]
    pub fn load(self, texts: Texts<'_>) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Text(span) => Value::Text(Cow::Borrowed(texts.get(span))),
            Self::Json(span) => Value::Json(Cow::Borrowed(texts.get(span))),
            Self::Int(number) => Value::Int(number),
            Self::Decimal { digits, scale } => ShortNumber::decimal(digits, scale).value(),
            Self::LongDecimal(span) => Value::Decimal(long_decimal(texts.get(span))),
            Self::Float(number) => Value::Float(number),
            Self::Bool(truth) => Value::Bool(truth),
            Self::Date(day) => Value::Date(day),
            Self::Timestamp(instant) => Value::Timestamp(instant),
        }
    }
}

impl From<ShortNumber> for Cell {
    #[inline(always)]
    fn from(ShortNumber { digits, scale, is_int }: ShortNumber) -> Self {
        if is_int { Self::Int(digits) } else { Self::Decimal { digits, scale } }
    }
}

#[cold]
#[expect(clippy::expect_used, reason = "the text was written from a decimal")]
fn long_decimal(text: &str) -> Decimal {
    Decimal::from_str_exact(text).expect("a stored decimal reads back")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_and_shortest_decimals_come_back() {
        assert_eq!(size_of::<Cell>(), 16);
        for text in ["-9223372036854775808", "79228162514264337593543950335", "-7.9228162514264337593543950335", "0.00"]
        {
            let (value, mut made) = (Value::Decimal(text.parse().unwrap()), String::new());
            let cell = Cell::store(&value, &mut made, 3);
            assert_eq!(cell.load(Texts { read: "abc", made: &made }).to_string(), text);
        }
    }
}
