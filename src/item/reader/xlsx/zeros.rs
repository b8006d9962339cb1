//! The zeros that a cell's number format shows and its number lacks, as in the postal code 00501.

use rust_decimal::Decimal;

/// A format that is a row of digits, such as `00000`, `000\-0000` or `0.00`.
#[derive(Default)]
struct Mask {
    /// For each digit before the point, the text between it and the one before.
    separators: Vec<String>,
    least_digits: usize,
    least_places: usize,
}

/// Whether the format adds zeros to any number.
pub(super) fn adds_zeros(format: &str) -> bool {
    format.split(';').any(|section| Mask::of(section).is_some())
}

/// The number with the format's zeros, and the separators between its digits. It is never rounded.
pub(super) fn with_zeros(number: Decimal, format: &str) -> Option<String> {
    let mask = Mask::of(format.split(';').find(|section| applies(section, number))?)?;
    let digits = number.abs().to_string();
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let whole = format!("{whole:0>0$}", mask.least_digits);
    let mut text = String::from(if number < Decimal::ZERO { "-" } else { "" });
    for (at, digit) in whole.char_indices() {
        let separator = mask.separators.len().checked_sub(whole.len() - at).filter(|_| at > 0);
        text += separator.map_or("", |place| &mask.separators[place]);
        text.push(digit);
    }
    // The text before the first digit is left out, but for a bracket that a separator closes.
    if text.contains(')') && !text.contains('(') {
        text.insert(0, '(');
    }
    Some(match fraction.len().max(mask.least_places) {
        0 => text,
        places => format!("{text}.{fraction:0<places$}"),
    })
}

/// A section may start with a condition, such as `[<=99999]`.
fn applies(section: &str, number: Decimal) -> bool {
    let Some((condition, _)) = section.strip_prefix('[').and_then(|rest| rest.split_once(']')) else { return true };
    let bound = condition.trim_start_matches(['<', '=', '>']);
    let operator = &condition[..condition.len() - bound.len()];
    match bound.parse::<Decimal>() {
        Ok(bound) if number < bound => operator.contains('<'),
        Ok(bound) if number > bound => operator.contains('>'),
        Ok(_) => operator.contains('='),
        Err(_) => true,
    }
}

impl Mask {
    /// None if it adds no zeros, or does more than that: grouping, a percentage, an exponent or a fraction.
    fn of(section: &str) -> Option<Self> {
        let (mut mask, mut separator, mut is_past_point) = (Self::default(), String::new(), false);
        let mut characters = section.chars();
        while let Some(c) = characters.next() {
            match c {
                '0' | '#' if is_past_point => mask.least_places += usize::from(c == '0'),
                '0' | '#' => {
                    mask.least_digits += usize::from(c == '0' || mask.least_digits > 0);
                    mask.separators.push(std::mem::take(&mut separator));
                }
                '.' => is_past_point = true,
                '\\' => separator.extend(characters.next()),
                '"' => separator.extend(characters.by_ref().take_while(|c| *c != '"')),
                '[' => drop(characters.find(|c| *c == ']')),
                '_' | '*' => drop(characters.next()),
                '-' | ' ' | '(' | ')' | '+' => separator.push(c),
                _ => return None,
            }
        }
        if let Some(prefix) = mask.separators.first_mut() {
            prefix.clear();
        }
        (mask.least_digits > 1 || mask.least_places > 0).then_some(mask)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_gives_its_zeros_and_takes_no_digit_away() {
        for (number, format, expected) in [
            ("501", "00000", Some("00501")),
            ("1234567", "00000", Some("1234567")),
            ("-7", "[Red]000;(000)", Some("-007")),
            ("5011234", r"00000\-0000", Some("00501-1234")),
            ("501", r"[<=99999]00000;00000\-0000", Some("00501")),
            ("5011234", r"[<=99999]00000;00000\-0000", Some("00501-1234")),
            ("612345678", r"0#\ ##\ ##\ ##\ ##", Some("06 12 34 56 78")),
            ("12.5", r#"0.00" kg""#, Some("12.50")),
            ("12.345", "000.0", Some("012.345")),
            ("7", "0", None),
            ("7", "General", None),
            ("0.5", "0.00%", None),
            ("1200", "#,##0.00", None),
            ("1200", "0.00E+00", None),
        ] {
            assert_eq!(with_zeros(number.parse().unwrap(), format).as_deref(), expected, "{format}");
            assert_eq!(adds_zeros(format), expected.is_some(), "{format}");
        }
    }
}
