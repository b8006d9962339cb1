//! Tells whether the server's kinds of number hold a value exactly.

use rust_decimal::{Decimal, RoundingStrategy};

use crate::domain::{Value, parse::exact_decimal};

/// The text of a value that is a finite number. A bool is 0 or 1.
pub(super) fn digits(value: &Value) -> Option<String> {
    match value.borrowed().into_text().trim() {
        "true" => Some("1".into()),
        "false" => Some("0".into()),
        text => text.parse::<f64>().is_ok_and(f64::is_finite).then(|| text.into()),
    }
}

pub(super) fn whole_number(value: &Value) -> Option<i128> {
    let as_decimal = || exact_decimal(&digits(value)?).filter(Decimal::is_integer)?.try_into().ok();
    value.as_str().and_then(|text| text.parse().ok()).or_else(as_decimal)
}

/// The number, if the column would give it back.
pub(super) fn float(value: &Value, is_single: bool, places: Option<u32>) -> Option<f64> {
    if let (Value::Float(number), false) = (value, is_single) {
        return Some(*number).filter(|number| number.is_finite());
    }
    let text = digits(value)?;
    let round = |exact: Decimal| {
        places.map_or(exact, |places| exact.round_dp_with_strategy(places, RoundingStrategy::MidpointAwayFromZero))
    };
    let exact = exact_decimal(&text).map(round);
    let number: f64 = exact.map_or(text, |exact| exact.to_string()).parse().ok()?;
    let back = if is_single { (number as f32).to_string() } else { number.to_string() };
    // Text may spell a float with all of its 17 digits.
    let is_float = matches!(value, Value::Text(_)) && !is_single && exact.is_some_and(|exact| !exact.is_integer());
    let is_kept = match exact {
        Some(exact) if is_float && exact.normalize().mantissa().abs() < 10_i128.pow(17) => true,
        Some(exact) => exact_decimal(&back) == Some(exact),
        None => back.parse() == Ok(number),
    };
    is_kept.then_some(number)
}

/// `12:30` or `-100:00:00.5`. The server would take `1230` for 12 minutes and 30 seconds.
pub(super) fn is_duration(text: &str, places: u32) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let parts = whole.split(':').count();
    (parts == 3 || (parts == 2 && !text.contains('.')))
        && whole.split(':').chain([fraction]).all(is_digits)
        && fraction.trim_end_matches('0').len() <= places as usize
}

/// Whether MySQL's binary JSON keeps all the numbers in the text.
pub(super) fn json_numbers_fit(json: &str) -> bool {
    let (mut in_string, mut escaped) = (false, false);
    let is_no_digit = move |c: char| {
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        in_string || !(c.is_ascii_digit() || "+-.eE".contains(c))
    };
    json.split(is_no_digit).filter(|part| part.contains(|c: char| c.is_ascii_digit())).all(fits_json)
}

/// Whether it is a 64-bit integer, or has no more digits than a float gives back.
fn fits_json(number: &str) -> bool {
    let significant = |text: &str| {
        text.split(['e', 'E']).next().unwrap_or_default().replace(['-', '.'], "").trim_matches('0').to_string()
    };
    number.parse::<i64>().is_ok()
        || number.parse::<u64>().is_ok()
        || number.parse::<f64>().is_ok_and(|float| significant(&float.to_string()) == significant(number))
}
