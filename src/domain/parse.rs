//! Turns text into typed values. Nothing is guessed: what could mean two things is an error.

mod time;

use std::{borrow::Cow, str::FromStr};

use chrono::format::StrftimeItems;
use rust_decimal::{Decimal, RoundingStrategy};
use time::{parse_date, parse_timestamp};
pub(crate) use time::{parse_date_as, parse_timestamp_as};

use super::{Error, Result, Type, Value, Zone, short_number, text::excerpt};

/// A type as `types` and `CAST` spell it: `int`, `decimal(2)`, `date(%d/%m/%Y)`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DeclaredType {
    pub kind: Type,
    pub scale: Option<u32>,
    pub format: Option<String>,
}

impl From<Type> for DeclaredType {
    fn from(kind: Type) -> Self {
        Self { kind, scale: None, format: None }
    }
}

impl FromStr for DeclaredType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, argument) = match text.trim().strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            Some((name, argument)) => (name, Some(argument)),
            None => (text, None),
        };
        let kinds = [Type::Text, Type::Int, Type::Decimal, Type::Float, Type::Bool, Type::Date, Type::Timestamp];
        let Some(kind) = kinds.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name.trim())) else {
            return Err(format!(
                "unknown type `{text}`; use text, int, decimal, decimal(2), float, bool, date, date(FORMAT) or timestamp"
            ));
        };
        let mut declared = Self::from(kind);
        match (kind, argument) {
            (_, None) => {}
            (Type::Decimal, Some(scale)) => match scale.trim().parse() {
                Ok(scale @ 0..=28) => declared.scale = Some(scale),
                _ => return Err(format!("`{text}` needs one number, the decimal places, from 0 to 28")),
            },
            (Type::Date | Type::Timestamp, Some(format)) if !format.contains('%') => {
                return Err(format!("`{format}` is not a strftime format; write one such as %d/%m/%Y or %Y%m%d %H:%M"));
            }
            (Type::Date | Type::Timestamp, Some(format)) => {
                StrftimeItems::new(format).parse().map_err(|_| format!("`{format}` is not a strftime format"))?;
                declared.format = Some(format.into());
            }
            _ => return Err(format!("the type {} takes nothing in brackets", kind.name())),
        }
        Ok(declared)
    }
}

/// How one source spells numbers and clock times.
#[derive(Clone, Debug)]
pub(crate) struct Conventions {
    pub decimal: char,
    pub thousands: Option<char>,
    /// The sign or code that may stand before or after a number.
    pub currency: Option<String>,
    pub zone: Zone,
}

impl Conventions {
    pub fn plain(zone: Zone) -> Self {
        Self { decimal: '.', thousands: None, currency: None, zone }
    }

    /// Blank text is null, unless the type is text.
    #[inline]
    pub fn parse<'a>(&self, text: &'a str, declared: &DeclaredType) -> Result<Value<'a>> {
        let trimmed = text.trim();
        Ok(match declared.kind {
            Type::Text => Value::from(text),
            _ if trimmed.is_empty() => Value::Null,
            Type::Int => Value::Int(trimmed.parse().or_else(|_| self.spelt_int(trimmed))?),
            Type::Decimal => {
                let short =
                    short_number(trimmed.as_bytes(), self.decimal).map(|(digits, scale)| Decimal::new(digits, scale));
                let number = short.map_or_else(|| self.spelt_decimal(trimmed, "a decimal"), Ok)?;
                Value::Decimal(declared.scale.map_or(Ok(number), |scale| round_to(number, scale))?)
            }
            Type::Float => {
                let number = self.plain_number(trimmed).and_then(|plain| plain.parse::<f64>().ok());
                Value::Float(number.filter(|n| n.is_finite()).ok_or_else(|| self.not_a_number(trimmed, "a float"))?)
            }
            Type::Bool => Value::Bool(parse_bool(trimmed)?),
            Type::Date => Value::Date(match &declared.format {
                Some(format) => parse_date_as(trimmed, format)?,
                None => parse_date(trimmed)?,
            }),
            Type::Timestamp => Value::from(match &declared.format {
                Some(format) => parse_timestamp_as(trimmed, format, self.zone)?,
                None => parse_timestamp(trimmed, self.zone)?,
            }),
            Type::Json => Value::from_json(serde_json::from_str(text).map_err(Error::parse)?).map_err(Error::parse)?,
        })
    }

    /// Accepts `1,200` under `thousands`, and a spreadsheet's `12.0`; `1.000` could be a thousand.
    fn spelt_int(&self, text: &str) -> Result<i64> {
        let number = self.spelt_decimal(text, "an int")?;
        let refuse = |fault: &str| Error::parse(format_args!("'{}' {fault}", excerpt(text)));
        match number.scale() {
            _ if text.contains(['e', 'E']) => Err(refuse("is not an int")),
            3 if self.thousands.is_some() => Err(self.not_a_number(text, "an int")),
            3 => Err(refuse("is not an int").hint("if its digits are grouped, set `thousands`")),
            _ if !number.fract().is_zero() => Err(refuse("is not an int")),
            _ => i64::try_from(number).map_err(|_| refuse("has more digits than an int can hold")),
        }
    }

    fn spelt_decimal(&self, text: &str, wanted: &str) -> Result<Decimal> {
        let plain = self.plain_number(text).ok_or_else(|| self.not_a_number(text, wanted))?;
        exact_decimal(&plain).ok_or_else(|| match plain.parse::<f64>() {
            Ok(_) => Error::parse(format_args!("'{}' has more digits than {wanted} can hold", excerpt(text))),
            Err(_) => self.not_a_number(text, wanted),
        })
    }

    /// The number with its sign in front, a point, and no grouping or currency, if its groups are where groups belong.
    fn plain_number(&self, text: &str) -> Option<String> {
        let (sign, text) = self.sign_and_digits(text)?;
        let text = text.replace('−', "-").replace(['\u{a0}', '\u{202f}'], " ").replace('’', "'");
        let (whole, fraction) = text.split_once(self.decimal).unwrap_or((&text, ""));
        let whole: Cow<str> = match self.thousands.filter(|mark| whole.contains(*mark)) {
            Some(mark) => {
                let groups: Vec<&str> = whole.split(mark).collect();
                let grouped = matches!(groups[0].len(), 1..=3)
                    && !groups[0].starts_with('0')
                    && groups[1..].iter().all(|group| matches!(group.len(), 2 | 3))
                    && groups[groups.len() - 1].len() == 3;
                grouped.then(|| whole.replace(mark, ""))?.into()
            }
            None => whole.into(),
        };
        let plain = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || b"+-eE".contains(&byte));
        let point = if fraction.is_empty() { "" } else { "." };
        (plain(&whole) && plain(fraction)).then(|| format!("{sign}{whole}{point}{fraction}"))
    }

    /// Takes off one sign and one currency, whichever is outermost: `-$5`, `$-5`, `($5)`, `5- €`.
    fn sign_and_digits<'t>(&self, text: &'t str) -> Option<(&'static str, &'t str)> {
        let without_currency = |text: &'t str| {
            let currency = self.currency.as_deref()?;
            text.strip_prefix(currency).or_else(|| text.strip_suffix(currency)).map(str::trim)
        };
        let inside = without_currency(text);
        let (sign, rest) = split_sign(inside.unwrap_or(text));
        let digits = if inside.is_some() { rest } else { without_currency(rest).unwrap_or(rest) };
        // A price tag's `12,-` is twelve, not minus twelve.
        let is_price_tag = digits.ends_with(self.decimal) && text.trim_start_matches(SIGNS).contains(SIGNS);
        (!is_price_tag && !digits.starts_with(SIGNS)).then_some((sign, digits))
    }

    fn not_a_number(&self, text: &str, wanted: &str) -> Error {
        let refusal = format!("'{}' is not {wanted}", excerpt(text));
        match (currency_in(text), self.currency.as_deref()) {
            (Some(found), None) => {
                return Error::parse(refusal)
                    .hint(format_args!("if it is an amount in {found}, set the reader's `currency`"));
            }
            (Some(found), Some(declared)) if found != declared.trim_end_matches('.') => {
                return Error::parse(format_args!("{refusal} where `currency` is '{declared}'"));
            }
            _ => {}
        }
        let bare = text.replace(self.currency.as_deref().unwrap_or_default(), "");
        let marked = bare.trim().contains([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']);
        match self.thousands {
            _ if !marked || bare.contains(char::is_alphabetic) => Error::parse(refusal),
            Some(mark) => Error::parse(format_args!(
                "{refusal} where `decimal` is '{}' and `thousands` is '{mark}'",
                self.decimal
            )),
            None => {
                Error::parse(refusal).hint("say what its separators mean with the reader's `decimal` and `thousands`")
            }
        }
    }
}

const SIGNS: [char; 3] = ['-', '−', '+'];

/// A sign may lead or trail, and an accountant's brackets are a minus.
fn split_sign(text: &str) -> (&'static str, &str) {
    let without = |signs: &[char]| text.strip_prefix(signs).or_else(|| text.strip_suffix(signs));
    match text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).or_else(|| without(&['-', '−'])) {
        Some(rest) => ("-", rest.trim()),
        None => ("", without(&['+']).unwrap_or(text).trim()),
    }
}

/// What looks like a currency beside a number. It only words a message.
fn currency_in(text: &str) -> Option<&str> {
    let rest = text.trim_matches(|c: char| c.is_ascii_digit() || c.is_whitespace() || "+-−().,'’".contains(c));
    let is_symbol = |c: char| matches!(c, '$' | '¢'..='¥' | '\u{20a0}'..='\u{20cf}' | '฿' | '￥' | '円' | '元');
    let is_code = rest.len() == 3 && rest.bytes().all(|byte| byte.is_ascii_uppercase());
    let is_currency = is_code || rest.contains(is_symbol) || ["kr", "Fr", "Ft", "zł", "Kč", "lei", "R"].contains(&rest);
    (is_currency && rest.chars().count() <= 4 && text.contains(|c: char| c.is_ascii_digit())).then_some(rest)
}

/// None if a digit would be lost.
pub(crate) fn exact_decimal(text: &str) -> Option<Decimal> {
    let Some((digits, exponent)) = text.split_once(['e', 'E']) else { return Decimal::from_str_exact(text).ok() };
    let digits = Decimal::from_str_exact(digits).ok()?;
    let scale = i64::from(digits.scale()) - i64::from(exponent.parse::<i32>().ok()?);
    let mantissa = digits.mantissa().checked_mul(10i128.checked_pow(u32::try_from((-scale).max(0)).ok()?)?)?;
    Decimal::try_from_i128_with_scale(mantissa, u32::try_from(scale.max(0)).ok()?).ok()
}

/// Rounds half away from zero, or pads, to exactly `scale` places.
pub(crate) fn round_to(number: Decimal, scale: u32) -> Result<Decimal> {
    let mut rounded = number.round_dp_with_strategy(scale, RoundingStrategy::MidpointAwayFromZero);
    rounded.rescale(scale.min(Decimal::MAX_SCALE));
    if rounded.scale() != scale {
        return Err(Error::parse(format_args!("overflow: {number} with {scale} places has more than 28 digits")));
    }
    Ok(rounded)
}

fn parse_bool(text: &str) -> Result<bool> {
    let among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match (among(["true", "yes", "y", "1"]), among(["false", "no", "n", "0"])) {
        (false, false) => {
            Err(Error::parse(format_args!("'{}' is not a bool (true/false, yes/no, y/n, 1/0)", excerpt(text))))
        }
        (truth, _) => Ok(truth),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(marks: (char, Option<char>), declared: &str, text: &str) -> Result<String> {
        let berlin = Conventions::plain(Zone::named("Europe/Berlin").unwrap());
        let conventions = Conventions { decimal: marks.0, thousands: marks.1, ..berlin };
        conventions.parse(text, &declared.parse().unwrap()).map(|value| value.to_string())
    }

    #[test]
    fn ordinary_spellings_give_the_clean_value() {
        for (declared, text, value) in [
            ("int", " +007 ", "7"),
            ("int", "12.0", "12"),
            ("decimal", "-.50", "-0.50"),
            ("decimal", "1.5E-05", "0.000015"),
            ("decimal(2)", "2.345", "2.35"),
            ("decimal(2)", "7", "7.00"),
            ("decimal", "900.23-", "-900.23"),
            ("decimal", "( 900.23 )", "-900.23"),
            ("decimal", "12.50+", "12.50"),
            ("decimal", "-12.", "-12"),
            ("int", "(9223372036854775808)", "-9223372036854775808"),
            ("float", "1.5e-3-", "-0.0015"),
            ("bool", "YES", "true"),
            ("date", "2026/1/5", "2026-01-05"),
            ("date", "5.1.2026 00:00", "2026-01-05"),
            ("date", "25-Dec-2026", "2026-12-25"),
            ("date", "December 25, 2026", "2026-12-25"),
            ("date", "2026-12-25T00:00:00", "2026-12-25"),
            ("date(%d/%m/%y)", "03/04/26", "2026-04-03"),
            ("timestamp", "2026-12-25 10:00", "2026-12-25T09:00:00Z"),
            ("timestamp", "2026-12-25 10:00:00.1234567+02", "2026-12-25T08:00:00.123456Z"),
            ("timestamp(%d/%m/%Y)", "25/12/2026", "2026-12-24T23:00:00Z"),
            ("timestamp(%s)", "86400", "1970-01-02T00:00:00Z"),
            ("timestamp", "2026-12-25T10:00:00.5-03:30", "2026-12-25T13:30:00.500Z"),
            ("timestamp", "2026-12-25 01:00:00 PM", "2026-12-25T12:00:00Z"),
            ("timestamp", "2026-12-25 12:00:00 America/Lima", "2026-12-25T17:00:00Z"),
            ("timestamp(%F %R %Z)", "2026-12-25 10:00 utc", "2026-12-25T10:00:00Z"),
            ("timestamp(%F %R [%Z])", "2026-12-25 10:00 [Etc/GMT+5]", "2026-12-25T15:00:00Z"),
            ("timestamp(%F %R %Z)", "2026-12-25 10:00 +03", "2026-12-25T07:00:00Z"),
            ("timestamp(%F %R %z %Z)", "2026-12-25 10:00 -0800 PST", "2026-12-25T18:00:00Z"),
            ("timestamp(%F %R %Z%z)", "2026-12-25 10:00 GMT+0200", "2026-12-25T08:00:00Z"),
            ("timestamp(%a %b %d %T %Z %Y)", "Fri Dec 25 10:00:00 Japan 2026", "2026-12-25T01:00:00Z"),
            ("timestamp(%F %T,%f)", "2026-12-25 10:00:00,025", "2026-12-25T09:00:00.025Z"),
            ("timestamp(%s.%f)", "86400.5", "1970-01-02T00:00:00.500Z"),
        ] {
            assert_eq!(read(('.', None), declared, text).as_deref(), Ok(value), "{text}");
        }
        assert_eq!(read((',', Some('.')), "decimal", "-1.234.567,50").as_deref(), Ok("-1234567.50"));
    }

    #[test]
    fn what_could_be_misread_names_its_option() {
        for (marks, declared, text, word) in [
            (('.', None), "decimal", "1,5", "`decimal`"),
            (('.', None), "int", "1.000", "`thousands`"),
            (('.', None), "int", "1.2E+11", "not an int"),
            (('.', Some(',')), "decimal", "1,5", "`decimal`"),
            (('.', Some(',')), "decimal", "0,500", "`decimal`"),
            ((',', None), "decimal", "1.500", "`thousands`"),
            (('.', None), "decimal", "1_000", "not a decimal"),
            (('.', None), "decimal", "0.12345678901234567890123456789", "more digits"),
            (('.', None), "float", "NaN", "not a float"),
            (('.', None), "date", "03/04/2026", "format"),
            (('.', None), "date", "25.12.26", "format"),
            (('.', None), "date", "03/04/05", "format"),
            (('.', None), "date", "2026-12-25 10:00", "timestamp"),
            (('.', None), "date(%d/%m/%Y)", "03/04/26", "format"),
            (('.', None), "timestamp", "2026-10-25 02:30", "twice"),
            (('.', None), "timestamp", "2026-12-25 10:00 PST", "`PST`"),
            (('.', None), "timestamp(%F %R %Z)", "2026-07-01 10:00 CET", "`CET`"),
            (('.', None), "timestamp(%F %R %Z)", "2026-07-01 10:00 GMT+1", "format"),
            (('.', None), "timestamp(%F %I:%M)", "2026-07-01 10:00", "format"),
            (('.', None), "decimal", "$1250.50", "`currency`"),
            (('.', None), "float", "12 CHF", "`currency`"),
            ((',', None), "decimal", "12,-", "not a decimal"),
            (('.', None), "decimal", "(-5)", "not a decimal"),
            (('.', None), "decimal", "-5-", "not a decimal"),
            (('.', None), "float", "--5", "not a float"),
            (('.', None), "int", "(5", "not an int"),
            (('.', None), "int", "-", "not an int"),
        ] {
            let error = read(marks, declared, text).unwrap_err().to_string();
            assert!(error.contains(word), "{text}: {error}");
        }
    }
}
