//! Numbers as COBOL programs and banks write them: without a decimal point, and some not as text at all.

use rust_decimal::Decimal;

use crate::{
    domain::{
        DeclaredType, Error, Result, Type, Value,
        text::{excerpt, hex},
    },
    expr::FromText,
    item::ebcdic::CodePage,
};

/// What an `i128` holds, whether packed or binary.
pub(super) const MAX_NUMBER_BYTES: usize = 16;

pub(super) const NEEDS_RECORD_LENGTH: &str =
    "the types packed and binary need a `fixed_width` reader with `record_length`, since their bytes aren't text";

/// A type as a reader's `types` spells it.
#[derive(Clone)]
pub(crate) struct FieldType {
    /// Of the values that it gives.
    pub declared: DeclaredType,
    pub notation: Option<Notation>,
}

#[derive(Clone, Copy)]
pub(crate) struct Notation {
    form: Form,
    places: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Implied,
    Zoned,
    Packed,
    Binary,
}

impl FromText for FieldType {
    fn from_text(text: &str) -> Result<Self, String> {
        let (name, rest) = text.split_once('(').unwrap_or((text, ""));
        let form = match name.trim().to_lowercase().as_str() {
            "implied" => Form::Implied,
            "zoned" => Form::Zoned,
            "packed" => Form::Packed,
            "binary" => Form::Binary,
            _ => return Ok(Self { declared: text.parse()?, notation: None }),
        };
        let Some(Ok(places @ 0..=28)) = rest.trim().strip_suffix(')').map(|places| places.trim().parse()) else {
            return Err(format!("`{text}` needs its decimal places, from 0 to 28, as in {}(2)", name.trim()));
        };
        let declared = match places {
            0 => Type::Int.into(),
            _ => DeclaredType { scale: Some(places), ..Type::Decimal.into() },
        };
        Ok(Self { declared, notation: Some(Notation { form, places }) })
    }
}

/// Whether a sign's nibble is a minus. None if it is no sign.
fn is_minus(nibble: u8) -> Option<bool> {
    (nibble >= 0xa).then_some(matches!(nibble, 0xb | 0xd))
}

/// None if one is no digit. It saturates far beyond what any type holds.
fn magnitude(digits: impl IntoIterator<Item = u8>) -> Option<i128> {
    let append = |number: i128, digit: u8| (digit < 10).then(|| number.saturating_mul(10).saturating_add(digit.into()));
    digits.into_iter().try_fold(0, append)
}

fn digits_of(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().map(|byte| byte.wrapping_sub(b'0'))
}

fn signed(magnitude: i128, is_minus: bool) -> i128 {
    if is_minus { -magnitude } else { magnitude }
}

fn implied(text: &str) -> Option<i128> {
    let digits = text.strip_prefix(['-', '+']).or(text.strip_suffix(['-', '+'])).map_or(text, str::trim);
    Some(signed(magnitude(digits_of(digits)).filter(|_| !digits.is_empty())?, text.contains('-')))
}

fn zoned(text: &str, page: Option<&CodePage>) -> Option<i128> {
    let mut characters = text.chars();
    // Outside EBCDIC, the signs are the characters that code page 037 has for those bytes.
    let last = match (page, characters.next_back()?) {
        (Some(page), c) => page.byte(c)?,
        (None, c @ '0'..='9') => 0xf0 + (c as u8 - b'0'),
        (None, '{') => 0xc0,
        (None, c @ 'A'..='I') => 0xc1 + (c as u8 - b'A'),
        (None, '}') => 0xd0,
        (None, c @ 'J'..='R') => 0xd1 + (c as u8 - b'J'),
        (None, _) => return None,
    };
    Some(signed(magnitude(digits_of(characters.as_str()).chain([last & 0xf]))?, is_minus(last >> 4)?))
}

fn packed(bytes: &[u8]) -> Option<i128> {
    let mut nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    let is_minus = is_minus(nibbles.next_back()?)?;
    Some(signed(magnitude(nibbles)?, is_minus))
}

fn binary(bytes: &[u8]) -> Option<i128> {
    let (first, rest) = bytes.split_first()?;
    Some(rest.iter().fold(i128::from(*first as i8), |number, byte| number << 8 | i128::from(*byte)))
}

impl Notation {
    pub fn is_text(self) -> bool {
        matches!(self.form, Form::Implied | Form::Zoned)
    }

    pub fn is_zoned(self) -> bool {
        self.form == Form::Zoned
    }

    /// Blank text is null. `page` is the file's, if that is in EBCDIC.
    pub fn of_text(self, text: &str, page: Option<&CodePage>) -> Result<Value<'static>> {
        let (digits, wanted) = match self.form {
            Form::Packed | Form::Binary => return Err(Error::fatal(NEEDS_RECORD_LENGTH)),
            _ if text.trim().is_empty() => return Ok(Value::Null),
            Form::Implied => (implied(text.trim()), "digits with an optional sign"),
            Form::Zoned => (zoned(text.trim(), page), "a zoned number"),
        };
        let refuse = |fault: &str| Error::parse(format_args!("'{}' {fault}", excerpt(text.trim())));
        let digits = digits.ok_or_else(|| refuse(&format!("is not {wanted}")))?;
        self.value(digits).ok_or_else(|| refuse(self.overflow()))
    }

    /// For one that isn't text, of at most [`MAX_NUMBER_BYTES`].
    pub fn of_bytes(self, bytes: &[u8]) -> Result<Value<'static>> {
        let refuse = |fault: &str| Error::parse(format_args!("\\x{} {fault}", hex(bytes)));
        let digits = if self.form == Form::Packed { packed(bytes) } else { binary(bytes) };
        let digits = digits.ok_or_else(|| refuse("is not a packed number: it has a bad nibble"))?;
        self.value(digits).ok_or_else(|| refuse(self.overflow()))
    }

    fn value(self, digits: i128) -> Option<Value<'static>> {
        match self.places {
            0 => digits.try_into().ok().map(Value::Int),
            places => Decimal::try_from_i128_with_scale(digits, places).ok().map(Value::Decimal),
        }
    }

    fn overflow(self) -> &'static str {
        if self.places == 0 {
            "has more digits than an int can hold"
        } else {
            "has more digits than a decimal can hold"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notation(name: &str) -> Notation {
        FieldType::from_text(name).unwrap().notation.unwrap()
    }

    fn shown(value: Result<Value>) -> String {
        value.map_or("error".into(), |value| value.literal())
    }

    #[test]
    fn text_gives_its_number_or_an_error() {
        let long = "9".repeat(60);
        for (name, text, expected) in [
            ("implied(2)", " 000150", "1.50"),
            ("implied(3)", "-007", "-0.007"),
            ("implied(2)", "150-", "-1.50"),
            ("implied(2)", "-  150", "-1.50"),
            ("implied(2)", "-000", "0.00"),
            ("implied(0)", "-9223372036854775808", "-9223372036854775808"),
            ("implied(0)", "9223372036854775808", "error"),
            ("implied(2)", &long, "error"),
            ("implied(2)", "  ", "NULL"),
            ("implied(2)", "1.50", "error"),
            ("implied(2)", "-", "error"),
            ("implied(2)", "-1-", "error"),
            ("implied(2)", "1 5", "error"),
            ("zoned(2)", "012{", "1.20"),
            ("zoned(2)", "012I", "1.29"),
            ("zoned(2)", "012}", "-1.20"),
            ("zoned(0)", "R", "-9"),
            ("zoned(2)", "0127", "1.27"),
            ("zoned(2)", "12S", "error"),
            ("zoned(2)", "1A2", "error"),
            ("zoned(2)", "-12", "error"),
            ("zoned(2)", "1é", "error"),
        ] {
            assert_eq!(shown(notation(name).of_text(text, None)), expected, "{name} {text}");
        }
    }

    #[test]
    fn bytes_give_their_number_or_an_error() {
        let cases: [(&str, &[u8], &str); 11] = [
            ("packed(2)", b"\x12\x3c", "1.23"),
            ("packed(0)", b"\x12\x3f", "123"),
            ("packed(0)", b"\x1d", "-1"),
            ("packed(0)", b"\x1b", "-1"),
            ("packed(0)", b"\x1a", "1"),
            ("packed(0)", b"\x12\x34", "error"),
            ("packed(0)", b"\x1a\x3c", "error"),
            ("packed(2)", b"\x99\x99\x99\x99\x99\x99\x99\x99\x99\x99\x99\x99\x99\x99\x99\x9c", "error"),
            ("binary(2)", b"\xff\x85", "-1.23"),
            ("binary(0)", b"\x80\0\0\0\0\0\0\0", "-9223372036854775808"),
            ("binary(1)", &[0x80; 16], "error"),
        ];
        for (name, bytes, expected) in cases {
            assert_eq!(shown(notation(name).of_bytes(bytes)), expected, "{name} {bytes:x?}");
        }
    }
}
