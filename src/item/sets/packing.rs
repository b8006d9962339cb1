//! Values as compact bytes. Spilled runs hold them, so the tags and layouts are fixed.

use std::borrow::Cow;

use chrono::{DateTime, Datelike, NaiveDate};
use rust_decimal::Decimal;

use crate::{
    domain::{Error, Result, ShortNumber, Value},
    item::cell::{Cell, Span, Texts},
};

const NULL: u8 = 0;
/// A part of the record's text.
const PART: u8 = 1;
const TEXT: u8 = 2;
const JSON: u8 = 3;
const INT: u8 = 4;
const DECIMAL: u8 = 5;
const LONG_DECIMAL: u8 = 6;
const FLOAT: u8 = 7;
const FALSE: u8 = 8;
const TRUE: u8 = 9;
const DATE: u8 = 10;
const TIMESTAMP: u8 = 11;

/// Seven bits a byte, the lowest first.
#[inline(always)]
pub(super) fn pack_count(mut count: u64, out: &mut Vec<u8>) {
    while count >= 0x80 {
        out.push(count as u8 | 0x80);
        count >>= 7;
    }
    out.push(count as u8);
}

#[inline(always)]
fn pack_signed(number: i64, out: &mut Vec<u8>) {
    pack_count(((number << 1) ^ (number >> 63)) as u64, out);
}

#[inline(always)]
pub(crate) fn pack_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    pack_count(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// Text that lies within `record` is stored as its place there.
#[inline(always)]
pub(super) fn pack_cell(cell: Cell, texts: Texts, record: Span, out: &mut Vec<u8>) {
    match cell {
        Cell::Text(span) if record.start <= span.start && span.end <= record.end => {
            out.push(PART);
            pack_count((span.start - record.start).into(), out);
            pack_count((span.end - span.start).into(), out);
        }
        Cell::Int(number) => {
            out.push(INT);
            pack_signed(number, out);
        }
        Cell::Decimal { digits, scale } => {
            out.extend_from_slice(&[DECIMAL, scale]);
            pack_signed(digits, out);
        }
        Cell::Text(span) => {
            out.push(TEXT);
            pack_bytes(texts.get(span).as_bytes(), out);
        }
        Cell::Bool(truth) => out.push(if truth { TRUE } else { FALSE }),
        other => pack_value(&other.load(texts), out),
    }
}

#[inline]
pub(crate) fn pack_value(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(NULL),
        Value::Text(text) | Value::Json(text) => {
            out.push(if matches!(value, Value::Text(_)) { TEXT } else { JSON });
            pack_bytes(text.as_bytes(), out);
        }
        Value::Int(number) => {
            out.push(INT);
            pack_signed(*number, out);
        }
        Value::Decimal(number) => match i64::try_from(number.mantissa()) {
            Ok(digits) => {
                out.extend_from_slice(&[DECIMAL, number.scale() as u8]);
                pack_signed(digits, out);
            }
            Err(_) => out.extend([LONG_DECIMAL].into_iter().chain(number.serialize())),
        },
        Value::Float(number) => out.extend([FLOAT].into_iter().chain(number.to_le_bytes())),
        Value::Bool(truth) => out.push(if *truth { TRUE } else { FALSE }),
        Value::Date(day) => {
            out.push(DATE);
            pack_signed(day.num_days_from_ce().into(), out);
        }
        Value::Timestamp(instant) => {
            out.push(TIMESTAMP);
            pack_signed(instant.timestamp(), out);
            pack_count(instant.timestamp_subsec_nanos().into(), out);
        }
    }
}

/// Blocks have checksums, so this would be a fault of the program.
#[cold]
pub(super) fn unreadable() -> Error {
    Error::start_over("a spilled item can't be read", None)
}

pub(crate) fn or_unreadable<T>(unpacked: Option<T>) -> Result<T> {
    unpacked.ok_or_else(unreadable)
}

/// Takes from the front of packed bytes. None if they aren't what is asked for.
#[derive(Clone, Copy)]
pub(crate) struct Unpacker<'a>(pub &'a [u8]);

impl<'a> Unpacker<'a> {
    #[inline(always)]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline(always)]
    pub fn count(&mut self) -> Option<u64> {
        let mut byte = self.byte()?;
        let (mut count, mut shift) = (u64::from(byte & 0x7f), 7);
        while byte >= 0x80 {
            byte = self.byte()?;
            count |= u64::from(byte & 0x7f).wrapping_shl(shift);
            shift += 7;
        }
        Some(count)
    }

    #[inline(always)]
    fn signed(&mut self) -> Option<i64> {
        self.count().map(|folded| (folded >> 1) as i64 ^ -((folded & 1) as i64))
    }

    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    #[inline(always)]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.count()?;
        self.take(length as usize)
    }

    #[inline(always)]
    pub fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    /// The next value as a cell, if it needs no text of its own. `record` is where the record's text now lies.
    #[inline(always)]
    pub fn plain_cell(&mut self, record: Span) -> Option<Cell> {
        let mut ahead = *self;
        let cell = match ahead.byte()? {
            PART => {
                let start = record.start + ahead.count()? as u32;
                Cell::Text(Span { start, end: start + ahead.count()? as u32 })
            }
            INT => Cell::Int(ahead.signed()?),
            DECIMAL => Cell::Decimal { scale: ahead.byte()?, digits: ahead.signed()? },
            _ => return None,
        };
        *self = ahead;
        Some(cell)
    }

    /// Takes the next value only if it is one.
    #[inline(always)]
    pub fn short_number(&mut self) -> Option<ShortNumber> {
        let mut ahead = *self;
        let number = match ahead.byte()? {
            INT => ShortNumber::int(ahead.signed()?),
            DECIMAL => ShortNumber { scale: ahead.byte()?, digits: ahead.signed()?, is_int: false },
            _ => return None,
        };
        *self = ahead;
        Some(number)
    }

    /// Takes the next value only if it is true.
    #[inline(always)]
    pub fn take_true(&mut self) -> bool {
        self.0.strip_prefix(&[TRUE]).map(|rest| self.0 = rest).is_some()
    }

    #[inline]
    pub fn value(&mut self, record: &'a str) -> Option<Value<'a>> {
        if let Some(cell) = self.plain_cell(Span::default()) {
            return Some(cell.load(Texts { read: record, made: "" }));
        }
        Some(match self.byte()? {
            NULL => Value::Null,
            TEXT => Value::Text(Cow::Borrowed(self.text()?)),
            JSON => Value::Json(Cow::Borrowed(self.text()?)),
            LONG_DECIMAL => Value::Decimal(Decimal::deserialize(self.array()?)),
            FLOAT => Value::Float(f64::from_le_bytes(self.array()?)),
            FALSE => Value::Bool(false),
            TRUE => Value::Bool(true),
            DATE => Value::Date(NaiveDate::from_num_days_from_ce_opt(self.signed()?.try_into().ok()?)?),
            TIMESTAMP => Value::Timestamp(DateTime::from_timestamp(self.signed()?, self.count()?.try_into().ok()?)?),
            _ => return None,
        })
    }
}
