//! The columns and rows of a result.

use std::borrow::Cow;

use super::bytes::{Fields, malformed};
use crate::domain::{Error, Result};

pub(super) mod type_code {
    pub const OLD_DECIMAL: u8 = 0;
    pub const TINYINT: u8 = 1;
    pub const SMALLINT: u8 = 2;
    pub const INT: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const DOUBLE: u8 = 5;
    pub const NULL: u8 = 6;
    pub const TIMESTAMP: u8 = 7;
    pub const BIGINT: u8 = 8;
    pub const MEDIUMINT: u8 = 9;
    pub const DATE: u8 = 10;
    pub const TIME: u8 = 11;
    pub const DATETIME: u8 = 12;
    pub const YEAR: u8 = 13;
    pub const BIT: u8 = 16;
    pub const JSON: u8 = 245;
    pub const DECIMAL: u8 = 246;
    pub const BLOB: u8 = 252;
    pub const VARCHAR: u8 = 253;
}

const UNSIGNED: u64 = 1 << 5;
const BINARY: u64 = 1 << 7;
const ENUM_OR_SET: u64 = 1 << 8 | 1 << 11;
const BINARY_CHARACTER_SET: u64 = 63;

/// What a column holds.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::db::mysql) enum Class {
    Null,
    Integer,
    Year,
    Bits,
    Decimal,
    Float,
    Date,
    Time,
    DateTime,
    Timestamp,
    Json,
    /// An ENUM or a SET.
    Choice,
    Text,
    Bytes,
}

#[derive(Clone)]
pub(in crate::db::mysql) struct Definition {
    pub name: String,
    pub class: Class,
    /// TINYINT(1), which is what BOOLEAN means, or BIT(1).
    pub is_boolean: bool,
    /// Its digits after the point.
    scale: usize,
    width: u64,
    code: u8,
    is_unsigned: bool,
    /// For a BIT: it comes from an expression, and not straight from a table.
    is_computed: bool,
}

/// Rows are text, unless their statement was prepared.
#[derive(Clone, Copy)]
pub(in crate::db::mysql) enum Encoding {
    Text,
    Binary,
}

pub(in crate::db::mysql) enum Cell<'a> {
    Null,
    Int(i64),
    Single(f32),
    Double(f64),
    /// As the server would spell it. A BIT is its number.
    Spelt(Cow<'a, [u8]>),
}

impl Definition {
    pub(super) fn read(packet: &[u8], has_extended_types: bool) -> Result<Self> {
        let mut fields = Fields(packet);
        let (_catalogue, _database, _alias, table) =
            (fields.counted()?, fields.counted()?, fields.counted()?, fields.counted()?);
        let (name, _stored_name) = (String::from_utf8_lossy(fields.counted()?).into(), fields.counted()?);
        let (mut extended, mut is_json) = (Fields(if has_extended_types { fields.counted()? } else { &[] }), false);
        while !extended.0.is_empty() {
            const FORMAT: u64 = 1;
            is_json |= (extended.number(1)?, extended.counted()?) == (FORMAT, b"json");
        }
        let (_length_of_rest, character_set, width) = (fields.count()?, fields.number(2)?, fields.number(4)?);
        let (code, flags, scale) = (fields.number(1)? as u8, fields.number(2)?, fields.number(1)? as usize);
        let class = match code {
            type_code::NULL => Class::Null,
            type_code::TINYINT | type_code::SMALLINT | type_code::MEDIUMINT | type_code::INT | type_code::BIGINT => {
                Class::Integer
            }
            type_code::YEAR => Class::Year,
            type_code::BIT => Class::Bits,
            type_code::DECIMAL | type_code::OLD_DECIMAL => Class::Decimal,
            type_code::FLOAT | type_code::DOUBLE => Class::Float,
            type_code::DATE => Class::Date,
            type_code::TIME => Class::Time,
            type_code::DATETIME => Class::DateTime,
            type_code::TIMESTAMP => Class::Timestamp,
            _ if is_json || code == type_code::JSON => Class::Json,
            _ if flags & ENUM_OR_SET != 0 => Class::Choice,
            _ if character_set == BINARY_CHARACTER_SET => Class::Bytes,
            _ => Class::Text,
        };
        let is_boolean = width == 1 && matches!(code, type_code::TINYINT | type_code::BIT);
        let is_computed = if has_extended_types { flags & BINARY != 0 } else { table.is_empty() };
        Ok(Self { name, class, is_boolean, scale, width, code, is_unsigned: flags & UNSIGNED != 0, is_computed })
    }

    fn spelt_cell<'a>(&self, bytes: &'a [u8]) -> Result<Cell<'a>> {
        if self.class != Class::Bits {
            return Ok(Cell::Spelt(bytes.into()));
        }
        // A BIT comes as bytes, but from some expressions as digits, and the server doesn't say which.
        let number = bytes.iter().fold(0, |number: u64, byte| number << 8 | u64::from(*byte));
        let may_be_bytes =
            bytes.len() as u64 == self.width.div_ceil(8) && u64::from(64 - number.leading_zeros()) <= self.width;
        match self.is_computed && bytes.iter().all(u8::is_ascii_digit) {
            true if may_be_bytes => {
                Err(Error::fatal(format_args!("the server's BIT value for `{}` could mean two numbers", self.name))
                    .hint("select it with `+ 0`"))
            }
            true => Ok(Cell::Spelt(bytes.into())),
            false => Ok(Cell::Spelt(number.to_string().into_bytes().into())),
        }
    }

    fn binary_cell<'a>(&self, fields: &mut Fields<'a>) -> Result<Cell<'a>> {
        let spelt = |text: String| Cell::Spelt(text.into_bytes().into());
        let width = match self.code {
            type_code::TINYINT => 1,
            type_code::SMALLINT | type_code::YEAR => 2,
            type_code::MEDIUMINT | type_code::INT => 4,
            type_code::BIGINT => 8,
            type_code::FLOAT => return Ok(Cell::Single(f32::from_bits(fields.number(4)? as u32))),
            type_code::DOUBLE => return Ok(Cell::Double(f64::from_bits(fields.number(8)?))),
            type_code::DATE | type_code::DATETIME | type_code::TIMESTAMP => {
                return self.clock(fields.counted()?).map(spelt);
            }
            type_code::TIME => return self.duration(fields.counted()?).map(spelt),
            _ => return self.spelt_cell(fields.counted()?),
        };
        let (number, unused_bits) = (fields.number(width)?, 64 - 8 * width);
        Ok(match self.is_unsigned {
            true => i64::try_from(number).map_or_else(|_| spelt(number.to_string()), Cell::Int),
            false => Cell::Int((number << unused_bits).cast_signed() >> unused_bits),
        })
    }

    fn clock(&self, bytes: &[u8]) -> Result<String> {
        let whole = with_zeros(bytes)?;
        let mut fields = Fields(&whole);
        let day = format!("{:04}-{:02}-{:02}", fields.number(2)?, fields.number(1)?, fields.number(1)?);
        if self.class == Class::Date { Ok(day) } else { Ok(format!("{day} {}", self.time_of_day(0, &mut fields)?)) }
    }

    fn duration(&self, bytes: &[u8]) -> Result<String> {
        let whole = with_zeros(bytes)?;
        let mut fields = Fields(&whole);
        let (sign, days) = (if fields.number(1)? == 1 { "-" } else { "" }, fields.number(4)?);
        Ok(format!("{sign}{}", self.time_of_day(days, &mut fields)?))
    }

    fn time_of_day(&self, days: u64, fields: &mut Fields) -> Result<String> {
        let time = format!("{:02}:{:02}:{:02}", days * 24 + fields.number(1)?, fields.number(1)?, fields.number(1)?);
        let fraction = format!("{:06}", fields.number(4)?);
        Ok(match self.scale.min(6).max(fraction.trim_end_matches('0').len()) {
            0 => time,
            digits => format!("{time}.{}", &fraction[..digits]),
        })
    }
}

/// The server leaves out the last parts of a time if they are zero.
fn with_zeros(bytes: &[u8]) -> Result<[u8; 12]> {
    let mut whole = [0; 12];
    whole.get_mut(..bytes.len()).ok_or_else(malformed)?.copy_from_slice(bytes);
    Ok(whole)
}

pub(super) fn cells<'a>(packet: &'a [u8], columns: &[Definition], encoding: Encoding) -> Result<Vec<Cell<'a>>> {
    /// The bits that tell the nulls start after a byte and two bits.
    const FIRST_BIT: usize = 10;
    const TEXT_NULL: u8 = 0xfb;
    let mut fields = Fields(packet);
    match encoding {
        Encoding::Text => {
            let cell = |column: &Definition| match fields.0 {
                [TEXT_NULL, ..] => fields.take(1).map(|_| Cell::Null),
                _ => column.spelt_cell(fields.counted()?),
            };
            columns.iter().map(cell).collect()
        }
        Encoding::Binary => {
            let nulls = fields.take((FIRST_BIT + columns.len()).div_ceil(8))?;
            let cell = |(bit, column): (usize, &Definition)| match nulls[bit / 8] >> (bit % 8) & 1 {
                1 => Ok(Cell::Null),
                _ => column.binary_cell(&mut fields),
            };
            (FIRST_BIT..).zip(columns).map(cell).collect()
        }
    }
}
