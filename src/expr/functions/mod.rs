//! The functions of the expression language.

mod arguments;
mod dates;
mod numbers;
mod patterns;
mod texts;

use std::{cmp::Ordering, ops::RangeInclusive};

use arguments::as_item_fault;
pub(super) use arguments::{Arguments, PatternCache};
use chrono::Datelike;
pub(super) use texts::concatenate;

use crate::domain::{Result, Type, Value, parse_date_as, parse_timestamp_as, text};

#[derive(Debug)]
pub(super) struct Function {
    pub name: &'static str,
    arity: RangeInclusive<usize>,
    pub returns: Returns,
    pub body: Body,
}

#[derive(Debug)]
pub(super) enum Returns {
    Always(Type),
    LikeFirst,
    LikeAny,
    Unknown,
}

type Call = for<'a> fn(&mut Arguments<'a>) -> Result<Value<'a>>;
type LenientCall = fn(&[Value]) -> Result<Value<'static>>;

#[derive(Debug)]
pub(super) enum Body {
    /// Gives null for any null argument, without being called.
    Strict(Call),
    /// Gets all its arguments, null or not.
    Lenient(LenientCall),
    Coalesce,
    NullIf,
    Extreme(Ordering),
}

const TEXT: Returns = Returns::Always(Type::Text);
const INT: Returns = Returns::Always(Type::Int);
const BOOL: Returns = Returns::Always(Type::Bool);
const DATE: Returns = Returns::Always(Type::Date);

const fn strict(name: &'static str, arity: RangeInclusive<usize>, returns: Returns, call: Call) -> Function {
    Function { name, arity, returns, body: Body::Strict(call) }
}

const fn lenient(name: &'static str, arity: RangeInclusive<usize>, returns: Returns, call: LenientCall) -> Function {
    Function { name, arity, returns, body: Body::Lenient(call) }
}

static FUNCTIONS: &[Function] = &[
    strict("upper", 1..=1, TEXT, |a| {
        a.text(0).map(|text| if text.is_ascii() { text.to_ascii_uppercase() } else { text.to_uppercase() }.into())
    }),
    strict("lower", 1..=1, TEXT, |a| {
        a.text(0).map(|text| if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_lowercase() }.into())
    }),
    strict("trim", 1..=2, TEXT, |a| texts::trim(a, true, true)),
    strict("ltrim", 1..=2, TEXT, |a| texts::trim(a, true, false)),
    strict("rtrim", 1..=2, TEXT, |a| texts::trim(a, false, true)),
    strict("unaccent", 1..=1, TEXT, texts::unaccent),
    strict("length", 1..=1, INT, |a| Ok(Value::Int(a.text(0)?.chars().count() as i64))),
    strict("substr", 2..=3, TEXT, texts::substr),
    strict("replace", 3..=3, TEXT, texts::replace),
    strict("split_part", 3..=3, TEXT, texts::split_part),
    strict("lpad", 2..=3, TEXT, |a| texts::pad(a, true)),
    strict("rpad", 2..=3, TEXT, |a| texts::pad(a, false)),
    strict("starts_with", 2..=2, BOOL, |a| Ok(a.text(0)?.starts_with(a.text(1)?).into())),
    strict("ends_with", 2..=2, BOOL, |a| Ok(a.text(0)?.ends_with(a.text(1)?).into())),
    strict("contains", 2..=2, BOOL, |a| Ok(a.text(0)?.contains(a.text(1)?).into())),
    strict("regexp_like", 2..=2, BOOL, |a| a.search(|regex, text| regex.is_match(text).into())),
    strict("regexp_replace", 3..=3, TEXT, patterns::regexp_replace),
    strict("regexp_extract", 2..=3, TEXT, patterns::regexp_extract),
    Function { name: "coalesce", arity: 1..=usize::MAX, returns: Returns::LikeAny, body: Body::Coalesce },
    Function { name: "nullif", arity: 2..=2, returns: Returns::LikeFirst, body: Body::NullIf },
    Function {
        name: "greatest",
        arity: 1..=usize::MAX,
        returns: Returns::LikeAny,
        body: Body::Extreme(Ordering::Greater),
    },
    Function { name: "least", arity: 1..=usize::MAX, returns: Returns::LikeAny, body: Body::Extreme(Ordering::Less) },
    strict("abs", 1..=1, Returns::LikeFirst, |a| a.number(i64::checked_abs, |number| number.abs(), f64::abs)),
    strict("round", 1..=2, Returns::LikeFirst, numbers::round),
    strict("floor", 1..=1, Returns::LikeFirst, |a| a.number(Some, |number| number.floor(), f64::floor)),
    strict("ceil", 1..=1, Returns::LikeFirst, |a| a.number(Some, |number| number.ceil(), f64::ceil)),
    lenient("fixed", 2..=2, TEXT, numbers::fixed),
    lenient("zeros", 2..=2, TEXT, numbers::zeros),
    lenient("format_number", 2..=4, TEXT, numbers::format_number),
    strict("year", 1..=1, INT, |a| Ok(Value::Int(a.day(0)?.year().into()))),
    strict("month", 1..=1, INT, |a| Ok(Value::Int(a.day(0)?.month().into()))),
    strict("day", 1..=1, INT, |a| Ok(Value::Int(a.day(0)?.day().into()))),
    strict("weekday", 1..=1, INT, |a| Ok(Value::Int(a.day(0)?.weekday().number_from_monday().into()))),
    strict("last_day", 1..=1, DATE, dates::last_day),
    strict("add_months", 2..=2, Returns::LikeFirst, dates::add_months),
    strict("to_date", 2..=2, DATE, |a| as_item_fault(parse_date_as(a.text(0)?.trim(), a.time_format(1)?))),
    strict("to_timestamp", 2..=2, Returns::Always(Type::Timestamp), |a| {
        as_item_fault(parse_timestamp_as(a.text(0)?.trim(), a.time_format(1)?, a.zone))
    }),
    strict("to_char", 2..=3, TEXT, dates::to_char),
    strict("sha256", 1..=1, TEXT, texts::sha256),
    strict("json_get", 2..=2, Returns::Unknown, texts::json_get),
];

pub(super) fn find(name: &str) -> Result<&'static Function, String> {
    let all = || FUNCTIONS.iter();
    all().find(|function| function.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let nearest = || text::suggest(name, all().map(|known| known.name));
        format!("unknown function `{name}`; {}", in_place_of(name).map_or_else(nearest, |ours| format!("use {ours}")))
    })
}

/// What does the work of a function that other dialects of SQL have.
fn in_place_of(name: &str) -> Option<&'static str> {
    Some(match name.to_ascii_lowercase().as_str() {
        "concat" | "concat_ws" => "a || b",
        "ifnull" | "isnull" | "nvl" => "coalesce(a, b)",
        "if" | "iif" => "CASE WHEN c THEN x ELSE y END",
        "now" | "getdate" | "today" => "current_timestamp or current_date, without brackets",
        "left" => "substr(text, 1, n)",
        "right" => "substr(text, length(text) - n + 1)",
        "extract" | "date_part" => "year(x), month(x), day(x) or to_char(x, format)",
        _ => return None,
    })
}

impl Function {
    pub fn check_arity(&self, given: usize) -> Result<(), String> {
        let wanted = match (*self.arity.start(), *self.arity.end()) {
            _ if self.arity.contains(&given) => return Ok(()),
            (least, usize::MAX) => format!("at least {}", text::counted(least as u64, "argument")),
            (least, most) if least == most => text::counted(least as u64, "argument"),
            (least, most) if least + 1 == most => format!("{least} or {most} arguments"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        Err(format!("`{}` takes {wanted}, not {given}", self.name))
    }
}
