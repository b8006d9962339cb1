//! Finds for each field the Parquet type that holds all its values exactly, and stores them in it.

use bytes::Bytes;
use num_bigint::BigInt;
use parquet::{
    basic::{LogicalType, Repetition, TimeUnit, Type as Physical},
    column::writer::{ColumnWriter, ColumnWriterImpl},
    data_type::{ByteArray, DataType},
    schema::types::Type as Schema,
};
use rust_decimal::Decimal;

use super::spool::{Group, take_value};
use crate::{
    domain::{Result, Type, Value},
    item::writer::entries::damaged,
};

const BATCH_ROWS: usize = 1024;
/// A number of so many digits is the same after a trip through a float.
const FLOAT_DIGITS: u32 = 15;

/// What a field's values have been.
#[derive(Clone, Default)]
pub(super) struct Seen {
    kind: Option<Type>,
    /// Of the ints and decimals: for each number of places, the largest digits with it, plus one.
    largest: [u128; Decimal::MAX_SCALE as usize + 1],
}

impl Seen {
    #[inline(always)]
    pub fn add(&mut self, value: &Value) {
        if value.kind() != self.kind {
            self.add_kind(value.kind());
        }
        let (digits, scale) = match value {
            Value::Int(number) => (number.unsigned_abs().into(), 0),
            Value::Decimal(number) => (number.mantissa().unsigned_abs(), number.scale() as usize),
            _ => return,
        };
        self.largest[scale] = self.largest[scale].max(digits + 1);
    }

    fn add_kind(&mut self, kind: Option<Type>) {
        let widen = |one: Type, other: Type| match one == other || (one.is_number() && other.is_number()) {
            true => one.widen(other),
            false => Type::Text,
        };
        self.kind = self.kind.into_iter().chain(kind).reduce(widen);
    }

    pub fn merge(&mut self, other: &Self) {
        self.add_kind(other.kind);
        self.largest.iter_mut().zip(other.largest).for_each(|(own, theirs)| *own = theirs.max(*own));
    }

    /// For each number of places that occurs, the most digits with it.
    fn sizes(&self) -> impl Iterator<Item = (u32, u32)> {
        let occurring = (0..).zip(self.largest).filter(|(_, largest)| *largest > 0);
        occurring.map(|(scale, largest)| (scale, (largest - 1).checked_ilog10().map_or(0, |log| log + 1)))
    }

    /// `declared` keeps a column's type from depending on which items a night brings.
    pub fn column(mut self, declared: Option<Type>) -> Column {
        if self.kind.is_none_or(|kind| kind.is_number() && declared.is_some_and(Type::is_number)) {
            self.add_kind(declared);
        }
        let kind = match self.kind.unwrap_or(Type::Text) {
            Type::Float if self.sizes().any(|(_, digits)| digits > FLOAT_DIGITS) => Type::Text,
            kind => kind,
        };
        let scale = self.sizes().map(|(scale, _)| scale).max().unwrap_or(0);
        let whole_digits = self.sizes().map(|(scale, digits)| digits.saturating_sub(scale)).max().unwrap_or(0);
        let (precision, bytes) = match whole_digits + scale {
            ..=18 => (18, 8),
            19..=38 => (38, 16),
            _ => (76, 32),
        };
        Column { kind, scale, precision, bytes }
    }
}

pub(super) struct Column {
    kind: Type,
    /// Of a decimal.
    scale: u32,
    precision: i32,
    bytes: usize,
}

impl Column {
    pub fn schema(&self, name: &str) -> Result<Schema> {
        let decimal = LogicalType::decimal(self.scale as i32, self.precision);
        let (physical, logical) = match self.kind {
            Type::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Type::Json => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
            Type::Int => (Physical::INT64, None),
            Type::Decimal if self.bytes == 8 => (Physical::INT64, Some(decimal)),
            Type::Decimal => (Physical::FIXED_LEN_BYTE_ARRAY, Some(decimal)),
            Type::Float => (Physical::DOUBLE, None),
            Type::Bool => (Physical::BOOLEAN, None),
            Type::Date => (Physical::INT32, Some(LogicalType::Date)),
            Type::Timestamp => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
        };
        let mut schema = Schema::primitive_type_builder(name, physical);
        if self.kind == Type::Decimal {
            schema = schema.with_precision(self.precision).with_scale(self.scale as i32);
        }
        if physical == Physical::FIXED_LEN_BYTE_ARRAY {
            schema = schema.with_length(self.bytes as i32);
        }
        Ok(schema.with_repetition(Repetition::OPTIONAL).with_logical_type(logical).build()?)
    }

    /// Writes the next value of each of the group's rows.
    pub fn write(&self, group: &mut Group, writer: &mut ColumnWriter) -> Result<()> {
        use ColumnWriter::*;
        match writer {
            ByteArrayColumnWriter(writer) => write_values(group, writer, |value, bytes| match value {
                Value::Text(text) | Value::Json(text) => Some(bytes.slice_ref(text.as_bytes()).into()),
                other => Some(other.to_string().into_bytes().into()),
            }),
            Int64ColumnWriter(writer) if self.kind == Type::Decimal => {
                write_values(group, writer, |value, _| self.digits(value.as_decimal()?)?.try_into().ok())
            }
            Int64ColumnWriter(writer) => write_values(group, writer, |value, _| match value {
                Value::Timestamp(instant) => Some(instant.timestamp_micros()),
                other => other.as_int(),
            }),
            FixedLenByteArrayColumnWriter(writer) => {
                write_values(group, writer, |value, _| Some(ByteArray::from(self.wide(value.as_decimal()?)).into()))
            }
            DoubleColumnWriter(writer) => write_values(group, writer, |value, _| match value {
                Value::Float(number) => Some(number),
                exact => exact.to_string().parse().ok(),
            }),
            BoolColumnWriter(writer) => write_values(group, writer, |value, _| Some(value == Value::Bool(true))),
            Int32ColumnWriter(writer) => write_values(group, writer, |value, _| match value {
                Value::Date(day) => Some(day.to_epoch_days()),
                _ => None,
            }),
            Int96ColumnWriter(_) | FloatColumnWriter(_) => Err(damaged()),
        }
    }

    /// The number's digits with the column's places.
    #[inline]
    fn digits(&self, number: Decimal) -> Option<i128> {
        match self.scale.checked_sub(number.scale())? {
            0 => Some(number.mantissa()),
            missing => number.mantissa().checked_mul(10_i128.pow(missing)),
        }
    }

    /// Big-endian, in two's complement.
    fn wide(&self, number: Decimal) -> Vec<u8> {
        let short = match self.digits(number) {
            Some(digits) => digits.to_be_bytes().to_vec(),
            None => (number.mantissa() * BigInt::from(10).pow(self.scale - number.scale())).to_signed_bytes_be(),
        };
        let mut bytes = vec![if number.mantissa() < 0 { 0xff } else { 0 }; self.bytes - short.len()];
        bytes.extend(short);
        bytes
    }
}

fn write_values<T: DataType>(
    group: &mut Group,
    writer: &mut ColumnWriterImpl<T>,
    store: impl Fn(Value, &Bytes) -> Option<T::T>,
) -> Result<()> {
    let (mut values, mut definitions) = (Vec::new(), Vec::new());
    for places in group.places.chunks_mut(BATCH_ROWS) {
        values.clear();
        definitions.clear();
        for place in places {
            let value = take_value(&group.bytes, place)?;
            definitions.push(i16::from(!value.is_null()));
            if !value.is_null() {
                values.push(store(value, &group.bytes).ok_or_else(damaged)?);
            }
        }
        writer.write_batch(&values, Some(&definitions), None)?;
    }
    Ok(())
}
