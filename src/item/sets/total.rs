//! A sum that stays exact however large it gets on the way, so that it doesn't depend on how its terms were grouped.

use rust_decimal::Decimal;

use super::packing::{Unpacker, pack_count};
use crate::{
    domain::{Error, Result, ShortNumber, Value},
    expr::is_quotient,
};

const HAS_DECIMALS: u8 = 1;
const HAS_FLOATS: u8 = 2;
/// Some term was rounded already, so the total may be too.
const IS_INEXACT: u8 = 4;
/// No number with so few places is a quotient.
const MAX_EXACT_SCALE: u8 = 9;

/// `whole` plus `digits` with `scale` places. `whole` is used only when `digits` would overflow.
#[derive(Clone, Default)]
pub(super) struct Total {
    digits: i128,
    whole: i128,
    pub terms: u64,
    scale: u8,
    traits: u8,
}

fn unit(scale: u8) -> i128 {
    10i128.pow(scale.into())
}

impl Total {
    /// The number that stands for a float in a sum.
    pub fn term_for(float: f64) -> Result<Decimal> {
        let exact = Decimal::from_str_exact(&float.to_string()).or_else(|_| format!("{float:.28}").parse());
        exact.map_err(|_| Error::invalid(format_args!("overflow: {float:e} is too large to be added exactly")))
    }

    /// The value is a number.
    #[inline(always)]
    pub fn add(&mut self, value: &Value) -> Result<()> {
        let (number, traits) = match value {
            Value::Int(number) => (Decimal::from(*number), 0),
            Value::Decimal(number) => (*number, HAS_DECIMALS | if is_quotient(*number) { IS_INEXACT } else { 0 }),
            Value::Float(number) => (Self::term_for(*number)?, HAS_FLOATS | IS_INEXACT),
            _ => return Ok(()),
        };
        self.merge(&Self { digits: number.mantissa(), whole: 0, terms: 1, scale: number.scale() as u8, traits });
        Ok(())
    }

    #[inline(always)]
    pub fn add_short(&mut self, ShortNumber { digits, scale, is_int }: ShortNumber) -> Result<()> {
        if scale > MAX_EXACT_SCALE {
            return self.add(&ShortNumber::decimal(digits, scale).value());
        }
        let traits = if is_int { 0 } else { HAS_DECIMALS };
        self.merge(&Self { digits: digits.into(), whole: 0, terms: 1, scale, traits });
        Ok(())
    }

    #[inline(always)]
    pub fn merge(&mut self, other: &Self) {
        if self.terms == 0 {
            self.scale = other.scale;
        }
        (self.terms, self.traits) = (self.terms + other.terms, self.traits | other.traits);
        match self.digits.checked_add(other.digits) {
            Some(digits) if self.scale == other.scale && other.whole == 0 => self.digits = digits,
            _ => self.add_in_parts(other),
        }
    }

    fn add_in_parts(&mut self, other: &Self) {
        let scale = self.scale.max(other.scale);
        let fraction = |total: &Self| total.digits % unit(total.scale) * unit(scale - total.scale);
        let whole = self.whole_part().saturating_add(other.whole_part());
        (self.digits, self.whole, self.scale) = (fraction(self) + fraction(other), whole, scale);
    }

    fn whole_part(&self) -> i128 {
        self.whole.saturating_add(self.digits / unit(self.scale))
    }

    /// Null over nothing.
    pub fn value(&self) -> Result<Value<'static>> {
        if self.terms == 0 {
            return Ok(Value::Null);
        }
        let number = self.decimal().ok_or_else(|| Error::invalid("overflow: the exact sum has more than 28 digits"))?;
        Ok(match self.traits {
            0 => i64::try_from(number.mantissa()).map_or(Value::Decimal(number), Value::Int),
            traits if traits & HAS_FLOATS != 0 => Value::Float(number.to_string().parse()?),
            _ => Value::Decimal(number),
        })
    }

    /// With as many of its places as fit. Only zeros may be dropped, unless it is inexact anyway.
    fn decimal(&self) -> Option<Decimal> {
        if let (0, Ok(exact)) = (self.whole, Decimal::try_from_i128_with_scale(self.digits, self.scale.into())) {
            return Some(exact);
        }
        let (mut whole, mut fraction) = (self.whole_part(), self.digits % unit(self.scale));
        // Both parts get one sign, so that rounding doesn't depend on how the sum was split between them.
        if whole.signum() * fraction.signum() < 0 {
            (whole, fraction) = (whole - whole.signum(), fraction + whole.signum() * unit(self.scale));
        }
        (0..=self.scale).rev().find_map(|scale| {
            let dropped = unit(self.scale - scale);
            let rounded = (fraction + fraction.signum() * (dropped / 2)) / dropped;
            let digits = whole.checked_mul(unit(scale))?.checked_add(rounded)?;
            let is_allowed = fraction % dropped == 0 || self.traits & IS_INEXACT != 0;
            Decimal::try_from_i128_with_scale(digits, scale.into()).ok().filter(|_| is_allowed)
        })
    }

    pub fn pack(&self, out: &mut Vec<u8>) {
        for part in [self.digits, self.whole] {
            let folded = ((part << 1) ^ (part >> 127)) as u128;
            pack_count(folded as u64, out);
            pack_count((folded >> 64) as u64, out);
        }
        pack_count(self.terms, out);
        out.extend_from_slice(&[self.scale, self.traits]);
    }

    pub fn unpack(packed: &mut Unpacker) -> Option<Self> {
        let mut part = || {
            let folded = u128::from(packed.count()?) | u128::from(packed.count()?) << 64;
            Some((folded >> 1) as i128 ^ -((folded & 1) as i128))
        };
        let (digits, whole) = (part()?, part()?);
        Some(Self { digits, whole, terms: packed.count()?, scale: packed.byte()?, traits: packed.byte()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(terms: &[&str]) -> Total {
        let mut total = Total::default();
        terms.iter().for_each(|term| total.add(&Value::Decimal(term.parse().unwrap())).unwrap());
        total
    }

    #[test]
    fn a_sum_is_the_same_however_it_is_grouped() {
        let (largest, third) = ("79228162514264337593543950335", "0.3333333333333333333333333333");
        for (terms, sum) in [
            (
                &[largest, largest, "0.001", "-79228162514264337593543950335", "-79228162514264337593543950330"][..],
                Some("5.001"),
            ),
            (&["1.10", "-3", "0.5"], Some("-1.40")),
            (&["1000000000000", third, third], Some("1000000000000.6666666666666667")),
            (&["-1000000000000", third], Some("-999999999999.6666666666666667")),
            (&[largest, "0.00"], Some(largest)),
            (&[largest, "0.5"], None),
        ] {
            for split in 0..terms.len() {
                let (mut first, mut packed) = (total(&terms[..split]), Vec::new());
                total(&terms[split..]).pack(&mut packed);
                first.merge(&Total::unpack(&mut Unpacker(&packed)).unwrap());
                assert_eq!(first.value().ok().map(|sum| sum.to_string()).as_deref(), sum, "{terms:?} at {split}");
            }
        }
    }
}
