//! The ways in which a file may spell its numbers.

use crate::domain::{Conventions, Type, Value, Zone};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Marks {
    pub decimal: char,
    pub thousands: Option<char>,
}

/// The plainest first.
pub(super) const ALL_MARKS: [Marks; 7] = [
    Marks { decimal: '.', thousands: None },
    Marks { decimal: ',', thousands: None },
    Marks { decimal: '.', thousands: Some(',') },
    Marks { decimal: ',', thousands: Some('.') },
    Marks { decimal: ',', thousands: Some(' ') },
    Marks { decimal: '.', thousands: Some(' ') },
    Marks { decimal: '.', thousands: Some('\'') },
];

/// What the texts of a column come to under some marks, as long as each is a number.
#[derive(Clone, Copy, Default)]
pub(super) struct Numbers {
    pub has_fraction: bool,
    pub is_beyond_int: bool,
    /// The most significant digits in any.
    pub digits: usize,
}

impl Marks {
    /// None if the text is no number, or is likelier a code.
    pub fn add(self, numbers: Numbers, text: &str, zone: Zone) -> Option<Numbers> {
        let has_fraction = text.contains(self.decimal);
        // Phone numbers, part numbers and addresses can all be read as numbers.
        let is_plainly_signed = text.trim_start_matches(['-', '−']).chars().all(|c| !"+-()eE".contains(c));
        if !(is_plainly_signed || has_fraction)
            || text.ends_with(self.decimal)
            || text.parse::<std::net::Ipv4Addr>().is_ok()
        {
            return None;
        }
        let conventions = Conventions { decimal: self.decimal, thousands: self.thousands, currency: None, zone };
        let Ok(Value::Decimal(number)) = conventions.parse(text, &Type::Decimal.into()) else { return None };
        let digits = number.normalize().mantissa().unsigned_abs().checked_ilog10().map_or(1, |log| log as usize + 1);
        Some(Numbers {
            has_fraction: numbers.has_fraction || has_fraction,
            is_beyond_int: numbers.is_beyond_int || i64::try_from(number).is_err(),
            digits: numbers.digits.max(digits),
        })
    }
}

/// As in `007`, and unlike `0.7`.
pub(super) fn has_leading_zero(text: &str) -> bool {
    matches!(text.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..])
}
