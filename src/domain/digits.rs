//! Reads and writes numbers of the usual length and spelling, which is most of what a job does with numbers.

pub(crate) const NUMBER_ROOM: usize = 32;

/// A sign, up to 18 digits and one decimal mark. Gives the digits and the scale.
#[inline(always)]
pub(crate) fn short_number(text: &[u8], mark: char) -> Option<(i64, u32)> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if digits.len() > 18 {
        return None;
    }
    let (number, scale) = match leading_digits(0, digits) {
        (_, []) if digits.is_empty() => return None,
        (whole, []) => (whole, 0),
        (whole, [byte, places @ ..]) if byte.is_ascii() && char::from(*byte) == mark && !places.is_empty() => {
            let (number, []) = leading_digits(whole, places) else { return None };
            (number, places.len() as u32)
        }
        _ => return None,
    };
    Some((if digits.len() < text.len() { -number } else { number }, scale))
}

/// Appends to the number the digits that start the text, and gives the rest.
#[inline(always)]
fn leading_digits(mut number: i64, mut text: &[u8]) -> (i64, &[u8]) {
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        (number, text) = (number * 10 + i64::from(digit - b'0'), rest);
    }
    (number, text)
}

/// Writes `digits` with a point before the last `scale` of them, of which there are at most 28.
#[inline]
pub(crate) fn write_scaled(digits: i64, scale: u32, out: &mut Vec<u8>) {
    let mut room = [0; NUMBER_ROOM];
    match put_scaled(digits, scale, &mut room) {
        Some(length) => out.extend_from_slice(&room[..length]),
        None => {
            out.extend((digits < 0).then_some(b'-'));
            write_digit_by_digit(digits.unsigned_abs(), scale as usize, out);
        }
    }
}

/// The same for up to eight digits, at the start of `room`, whose rest is spoilt. Gives the length.
#[inline(always)]
pub(crate) fn put_scaled(digits: i64, scale: u32, room: &mut [u8; NUMBER_ROOM]) -> Option<usize> {
    let (magnitude, scale) = (digits.unsigned_abs(), scale as usize);
    if let (0..100, 0) = (digits, scale) {
        let (tens, ones) = (b'0' + magnitude as u8 / 10, b'0' + magnitude as u8 % 10);
        (room[0], room[1]) = (if digits < 10 { ones } else { tens }, ones);
        return Some(1 + usize::from(digits >= 10));
    }
    if magnitude >= 100_000_000 || scale >= 8 {
        return None;
    }
    let (eight, sign) = (eight_digits(magnitude), usize::from(digits < 0));
    let leading_zeros = ((eight | 1 << (8 * (7 - scale))).trailing_zeros() / 8) as usize;
    let text = eight | u64::from_le_bytes([b'0'; 8]);
    room[0] = b'-';
    room[sign..][..8].copy_from_slice(&(text >> (8 * leading_zeros)).to_le_bytes());
    let point = sign + 8 - scale - leading_zeros;
    if scale == 0 {
        return Some(point);
    }
    room[point..][..8].copy_from_slice(&((text >> (8 * (8 - scale))) << 8 | u64::from(b'.')).to_le_bytes());
    Some(point + 1 + scale)
}

/// One digit in each byte, the first in the lowest. Each step halves the groups, dividing all of them at once.
#[inline(always)]
fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let twos = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((twos - 10 * tens) << 8)
}

fn write_digit_by_digit(mut rest: u64, scale: usize, out: &mut Vec<u8>) {
    let (start, count) = (out.len(), (rest.checked_ilog10().unwrap_or(0) as usize).max(scale) + 1);
    out.resize(start + count + usize::from(scale > 0), b'.');
    for (place, byte) in out[start..].iter_mut().rev().enumerate() {
        if place != scale || scale == 0 {
            (*byte, rest) = (b'0' + (rest % 10) as u8, rest / 10);
        }
    }
}

#[cfg(test)]
mod tests {
    use rust_decimal::Decimal;

    use super::*;

    #[test]
    fn numbers_are_written_and_read_as_the_library_does() {
        let powers = (0..18).flat_map(|power| [10i64.pow(power) - 1, -(10i64.pow(power))]);
        for (digits, scale) in
            (0..10_000).map(|four| four * 10_001).chain(powers).chain(-1100..1100).zip((0..11).cycle())
        {
            let mut out = Vec::new();
            write_scaled(digits, scale, &mut out);
            assert_eq!(str::from_utf8(&out).unwrap(), Decimal::new(digits, scale).to_string());
            assert!(out.len() > 18 || short_number(&out, '.') == Some((digits, scale)), "{digits}, {scale}");
        }
        for text in ["", "-", ".", "1.", "1.2.3", "--1", "1-", "1,5", "1e3", " 1", "1234567890123456789"] {
            assert_eq!(short_number(text.as_bytes(), '.'), None, "{text}");
        }
    }
}
