//! Exact numbers in a database that has only integers and floats.

use rust_decimal::Decimal;

use crate::domain::{Error, Result, Value};

/// The decimal digits that survive in a REAL.
const DIGITS: u32 = 15;
/// A REAL holds every whole number below this.
pub(super) const WHOLE_REALS: u64 = 1 << 53;

pub(super) fn fits_real(number: Decimal) -> bool {
    let mut digits = number.mantissa().unsigned_abs();
    while digits >= 10u128.pow(DIGITS) && digits.is_multiple_of(10) {
        digits /= 10;
    }
    digits < 10u128.pow(DIGITS)
}

/// Refuses a decimal that a float can't hold.
#[inline]
pub(super) fn check_digits(value: &Value) -> Result<()> {
    match value {
        Value::Decimal(number) if !fits_real(*number) => Err(too_many_digits(value)),
        _ => Ok(()),
    }
}

pub(super) fn too_many_digits(value: &Value) -> Error {
    Error::invalid(format_args!("{} has more than the {DIGITS} digits that SQLite keeps", value.literal()))
        .hint("round it, or store it in a TEXT column")
}

/// The nearest REAL. One division of two exact floats is correctly rounded.
#[inline]
pub(super) fn to_real(number: Decimal) -> f64 {
    match i64::try_from(number.mantissa()) {
        Ok(digits) if digits.unsigned_abs() < WHOLE_REALS && number.scale() <= 18 => {
            digits as f64 / 10i64.pow(number.scale()) as f64
        }
        _ => number.to_string().parse().unwrap_or(f64::NAN),
    }
}

pub(super) fn real_as_decimal(number: f64) -> Option<Decimal> {
    Decimal::from_str_exact(&number.to_string()).ok()
}

/// Text that a column of numbers converts.
pub(super) struct NumberText<'a> {
    text: &'a str,
    real: f64,
}

impl<'a> NumberText<'a> {
    pub fn of(text: &'a str) -> Option<Self> {
        let text = text.trim_matches(|c: char| c.is_ascii_whitespace() || c == '\x0b');
        let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
        Some(Self { text, real: is_plain.then(|| text.parse().ok())?? })
    }

    /// Whether a column that has integers for whole numbers, and REALs for the others, keeps the value.
    pub fn fits_integer_or_real(&self) -> bool {
        let becomes_rounded_integer = (WHOLE_REALS as f64..i64::MAX as f64).contains(&self.real.abs());
        self.text.parse::<i64>().is_ok() || (!becomes_rounded_integer && self.fits_real())
    }

    /// Whether the nearest REAL has the same digits, as it does if a program printed the text from one.
    pub fn fits_real(&self) -> bool {
        if self.text.len() <= DIGITS as usize && self.real.is_normal() {
            return true;
        }
        let digits = significant_digits(self.text);
        let printed = format!("{:.*e}", digits.len().clamp(1, 17) - 1, self.real);
        digits == significant_digits(&printed) && (self.real.is_finite() || digits.is_empty())
    }
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['+', '-', '.'], "").trim_matches('0').into()
}
