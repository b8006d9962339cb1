//! Exact arithmetic on numbers that fit 64 bits. Whatever doesn't fit gives None, and is left to the decimal library.

use std::cmp::Ordering;

use rust_decimal::Decimal;

use super::Value;

/// An int, or a decimal: `digits` with a point before the last `scale` of them.
#[derive(Clone, Copy)]
pub(crate) struct ShortNumber {
    pub digits: i64,
    pub scale: u8,
    pub is_int: bool,
}

impl ShortNumber {
    #[inline(always)]
    pub fn int(digits: i64) -> Self {
        Self { digits, scale: 0, is_int: true }
    }

    #[inline(always)]
    pub fn decimal(digits: i64, scale: u8) -> Self {
        Self { digits, scale, is_int: false }
    }

    #[inline(always)]
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Int(number) => Some(Self::int(*number)),
            Value::Decimal(number) => Some(Self::decimal(number.mantissa().try_into().ok()?, number.scale() as u8)),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn value(self) -> Value<'static> {
        if self.is_int {
            return Value::Int(self.digits);
        }
        let magnitude = self.digits.unsigned_abs();
        let (low, high) = (magnitude as u32, (magnitude >> 32) as u32);
        Value::Decimal(Decimal::from_parts(low, high, 0, self.digits < 0, self.scale.into()))
    }

    /// The digits of both with as many places as either has, and that scale.
    #[inline(always)]
    fn aligned(self, other: Self) -> Option<(i64, i64, u8)> {
        if self.scale == other.scale {
            return Some((self.digits, other.digits, self.scale));
        }
        let scale = self.scale.max(other.scale);
        let widen = |number: Self| number.digits.checked_mul(10i64.checked_pow((scale - number.scale).into())?);
        Some((widen(self)?, widen(other)?, scale))
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Option<Self> {
        let (ours, theirs, scale) = self.aligned(other)?;
        Some(Self { digits: ours.checked_add(theirs)?, scale, is_int: self.is_int && other.is_int })
    }

    #[inline(always)]
    pub fn minus(self, other: Self) -> Option<Self> {
        self.plus(Self { digits: other.digits.checked_neg()?, ..other })
    }

    #[inline(always)]
    pub fn times(self, other: Self) -> Option<Self> {
        let scale = Some(self.scale + other.scale).filter(|scale| u32::from(*scale) <= Decimal::MAX_SCALE)?;
        Some(Self { digits: self.digits.checked_mul(other.digits)?, scale, is_int: self.is_int && other.is_int })
    }

    #[inline(always)]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        self.aligned(other).map(|(ours, theirs, _)| ours.cmp(&theirs))
    }
}
