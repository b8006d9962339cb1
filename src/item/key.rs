//! Keys as bytes that compare as their values do: `1.0` equals `1`, text goes by code point, and nulls come last.
//! No value's bytes start another's, so the values of a key are simply joined. Spilled runs hold them, so the
//! encoding is fixed.

use chrono::Datelike;
use serde::{Deserialize, Serialize};

use crate::domain::{Type, Value};

/// Every other value starts with a byte from 1 to 254, so this is last in both directions.
const NULL: u8 = 0xff;
const ZERO: u8 = 0x80;
/// Above the exponent of any float.
const EXPONENT_BIAS: i32 = 0x4000;

/// The values that can be compared with each other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Class {
    Text = 1,
    Number,
    Bool,
    Date,
    Timestamp,
    Json,
}

impl Class {
    const ALL: [Self; 6] = [Self::Text, Self::Number, Self::Bool, Self::Date, Self::Timestamp, Self::Json];

    #[inline(always)]
    pub fn of_type(kind: Type) -> Self {
        match kind {
            Type::Text => Self::Text,
            Type::Int | Type::Decimal | Type::Float => Self::Number,
            Type::Bool => Self::Bool,
            Type::Date => Self::Date,
            Type::Timestamp => Self::Timestamp,
            Type::Json => Self::Json,
        }
    }

    #[inline(always)]
    pub fn of(value: &Value) -> Option<Self> {
        value.kind().map(Self::of_type)
    }

    /// 0 stands for null.
    #[inline(always)]
    pub fn code(class: Option<Self>) -> u8 {
        class.map_or(0, |class| class as u8)
    }

    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|class| *class as u8 == code)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Number => "a number",
            Self::Bool => "a bool",
            Self::Date => "a date",
            Self::Timestamp => "a timestamp",
            Self::Json => "nested JSON",
        }
    }
}

#[inline(always)]
pub(crate) fn encode(value: &Value, is_descending: bool, out: &mut Vec<u8>) {
    let start = out.len();
    match value {
        Value::Null => return out.push(NULL),
        Value::Text(text) | Value::Json(text) => {
            // UTF-8 has no byte above 0xf4, which leaves room to move all of them past the end mark.
            out.extend(text.bytes().map(|byte| byte.wrapping_add(2)));
            out.push(1);
        }
        Value::Int(number) => encode_number(*number < 0, number.unsigned_abs().into(), 0, out),
        Value::Decimal(number) => {
            encode_number(number.is_sign_negative(), number.mantissa().unsigned_abs(), -(number.scale() as i32), out)
        }
        Value::Float(number) => encode_float(*number, out),
        Value::Bool(truth) => out.push(1 + u8::from(*truth)),
        Value::Date(day) => out.extend((day.num_days_from_ce() + (1 << 30)).to_be_bytes()),
        Value::Timestamp(instant) => {
            out.extend((instant.timestamp() + (1 << 62)).to_be_bytes());
            out.extend(instant.timestamp_subsec_nanos().to_be_bytes());
        }
    }
    if is_descending {
        invert(&mut out[start..]);
    }
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

/// For `digits` times ten to the `exponent`: where its first digit stands, its first 18 digits, and any further ones.
fn encode_number(is_negative: bool, digits: u128, exponent: i32, out: &mut Vec<u8>) {
    let (count, leading, further) = match u64::try_from(digits) {
        Ok(0) => return out.push(ZERO),
        Ok(short) if short < 10u64.pow(18) => (short.ilog10() + 1, short * 10u64.pow(17 - short.ilog10()), 0),
        _ => {
            let (count, beyond) = (digits.ilog10() + 1, digits.ilog10() + 1 - 18);
            let unit = 10u128.pow(beyond);
            (count, (digits / unit) as u64, (digits % unit) as u64 * 10u64.pow(18 - beyond))
        }
    };
    let start = out.len();
    out.extend(((0x8000 + EXPONENT_BIAS + exponent + count as i32) as u16).to_be_bytes());
    out.extend((leading << 1 | u64::from(further > 0)).to_be_bytes());
    if further > 0 {
        out.extend(further.to_be_bytes());
    }
    if is_negative {
        invert(&mut out[start..]);
    }
}

/// A float stands for the shortest decimal that reads back as it, so 0.1 equals 0.1.
#[cold]
fn encode_float(number: f64, out: &mut Vec<u8>) {
    let spelt = format!("{:e}", number.abs());
    let Some((digits, exponent)) = spelt.split_once('e') else {
        return out.push(if number.is_nan() {
            0xfe
        } else if number > 0.0 {
            0xfd
        } else {
            1
        });
    };
    let places = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
    let digits = digits.replace('.', "").parse().unwrap_or_default();
    encode_number(number < 0.0, digits, exponent.parse::<i32>().unwrap_or_default() - places, out);
}

/// The first bytes of a key, padded with zeros. It orders most keys without a look at the rest.
#[inline(always)]
pub(crate) fn prefix(key: &[u8]) -> u128 {
    match key.first_chunk() {
        Some(first) => u128::from_be_bytes(*first),
        None => {
            let mut padded = [0; PREFIX_BYTES];
            padded[..key.len()].copy_from_slice(key);
            u128::from_be_bytes(padded)
        }
    }
}

pub(crate) const PREFIX_BYTES: usize = 16;

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use rust_decimal::Decimal;

    use super::*;

    fn bytes(value: impl Into<Value<'static>>, is_descending: bool) -> Vec<u8> {
        let mut out = Vec::new();
        encode(&value.into(), is_descending, &mut out);
        out
    }

    fn any_decimal() -> impl Strategy<Value = Decimal> {
        let digits = prop_oneof![-20i128..20, any::<i64>().prop_map(i128::from), -(1i128 << 95)..1 << 95];
        (digits, 0..=28u32).prop_map(|(digits, scale)| Decimal::from_i128_with_scale(digits, scale))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn bytes_compare_as_values_do(a in any_decimal(), b in any_decimal(), x: f64, y: f64, s in "[\0a\u{7f}é😀]{0,3}", t in "[\0a\u{7f}é😀]{0,3}") {
            prop_assert_eq!(bytes(a, false).cmp(&bytes(b, false)), a.cmp(&b));
            prop_assert_eq!(bytes(a, true).cmp(&bytes(b, true)), b.cmp(&a));
            prop_assert_eq!(bytes(a, false), bytes(a.normalize(), false));
            prop_assert_eq!(Some(bytes(x, false).cmp(&bytes(y, false))), x.partial_cmp(&y));
            prop_assert_eq!(bytes(s.clone(), true).cmp(&bytes(t.clone(), true)), t.cmp(&s));
            prop_assert!([bytes(a, true), bytes(x, false), bytes(s, true)].iter().all(|key| *key < bytes(Value::Null, true)));
        }
    }

    #[test]
    fn equal_numbers_of_any_type_are_one_key() {
        assert_eq!(bytes(1200, false), bytes(1200.0, false));
        assert_eq!(bytes(-0.1, false), bytes(Decimal::new(-100, 3), false));
        assert_eq!(bytes(-0.0, false), bytes(0, false));
    }
}
