//! The compiled form of an expression, and its evaluation for one item.

use std::borrow::Cow;

use super::{
    functions::{Arguments, Body, PatternCache, concatenate},
    names::SourceProperty,
    operators::{Arithmetic, cast, compare},
    syntax::Operation,
};
use crate::domain::{Error, Result, ShortNumber, Value, Zone};

/// The cells of one item, by position.
pub(crate) trait Slots {
    fn slot(&self, at: usize) -> Value<'_>;

    /// None unless the slot holds one.
    fn short_number(&self, at: usize) -> Option<ShortNumber> {
        ShortNumber::of(&self.slot(at))
    }

    /// None unless the slot holds one.
    fn text(&self, at: usize) -> Option<&[u8]> {
        if let Value::Text(Cow::Borrowed(text)) = self.slot(at) { Some(text.as_bytes()) } else { None }
    }

    /// Where it was read.
    fn source(&self, property: SourceProperty) -> Value<'_>;
}

// A tag of its own is quicker to test than one folded into the value.
#[repr(u8)]
pub(super) enum Node {
    Constant(Value<'static>),
    Slot(usize),
    Source(SourceProperty),
    Apply(Box<Application>),
}

pub(super) struct Application {
    pub operation: Operation,
    pub operands: Vec<Node>,
    pub zone: Zone,
    pub patterns: PatternCache,
}

impl Node {
    #[inline(always)]
    pub fn evaluate<'a, S: Slots>(&'a self, item: &'a S) -> Result<Value<'a>> {
        match self {
            Self::Constant(value) => Ok(value.borrowed()),
            Self::Slot(at) => Ok(item.slot(*at)),
            Self::Source(property) => Ok(item.source(*property)),
            Self::Apply(application) => application.evaluate(item),
        }
    }

    /// None for null.
    #[inline]
    pub fn truth<S: Slots>(&self, item: &S) -> Result<Option<bool>> {
        match self.evaluate(item)? {
            Value::Bool(truth) => Ok(Some(truth)),
            Value::Null => Ok(None),
            other => Err(Error::fatal(format_args!("a condition must be true or false, not {}", other.type_name()))),
        }
    }
}

impl Application {
    fn evaluate<'a, S: Slots>(&'a self, item: &'a S) -> Result<Value<'a>> {
        let (operands, zone) = (self.operands.as_slice(), self.zone);
        let operand = |at: usize| operands[at].evaluate(item);
        Ok(match &self.operation {
            Operation::Arithmetic(operator) => operator.apply(&operand(0)?, &operand(1)?)?,
            Operation::Compare(test) => {
                compare(&operand(0)?, &operand(1)?, zone)?.map(|order| test.accepts(order)).into()
            }
            Operation::Negate => Arithmetic::Subtract.apply(&Value::Int(0), &operand(0)?)?,
            Operation::Concat => match (operand(0)?, operand(1)?) {
                (Value::Null, _) | (_, Value::Null) => Value::Null,
                (left, right) => concatenate(left, right)?,
            },
            Operation::And => connect(false, operands[0].truth(item)?, || operands[1].truth(item))?,
            Operation::Or => connect(true, operands[0].truth(item)?, || operands[1].truth(item))?,
            Operation::Not => operands[0].truth(item)?.map(|truth| !truth).into(),
            Operation::IsNull => operand(0)?.is_null().into(),
            Operation::Cast(declared) => cast(operand(0)?, declared, zone)?,
            Operation::Call(function) => match function.body {
                Body::Strict(call) => {
                    let mut values = [Value::Null, Value::Null, Value::Null];
                    for (value, operand) in values.iter_mut().zip(operands) {
                        *value = operand.evaluate(item)?;
                        if value.is_null() {
                            return Ok(Value::Null);
                        }
                    }
                    call(&mut Arguments { name: function.name, values, zone, patterns: &self.patterns })?
                }
                _ => self.choose(&function.body, item)?,
            },
            _ => self.evaluate_rare(item)?,
        })
    }

    /// Kept apart so that the common operations have a small stack frame.
    #[inline(never)]
    fn evaluate_rare<'a, S: Slots>(&'a self, item: &'a S) -> Result<Value<'a>> {
        let (operands, zone) = (self.operands.as_slice(), self.zone);
        let operand = |at: usize| operands[at].evaluate(item);
        Ok(match &self.operation {
            Operation::IsDistinct => {
                let (left, right) = (operand(0)?, operand(1)?);
                compare(&left, &right, zone)?.map_or(left.is_null() != right.is_null(), |order| order.is_ne()).into()
            }
            Operation::In => {
                let (wanted, mut otherwise) = (operand(0)?, Value::Bool(false));
                for candidate in &operands[1..] {
                    match compare(&wanted, &candidate.evaluate(item)?, zone)? {
                        Some(order) if order.is_eq() => return Ok(true.into()),
                        Some(_) => {}
                        None => otherwise = Value::Null,
                    }
                }
                otherwise
            }
            Operation::Between => {
                let value = operand(0)?;
                let from_low = compare(&value, &operand(1)?, zone)?.map(|order| order.is_ge());
                connect(false, from_low, || Ok(compare(&value, &operand(2)?, zone)?.map(|order| order.is_le())))?
            }
            Operation::Like { ignore_case, escape } => match (operand(0)?, operand(1)?) {
                (Value::Null, _) | (_, Value::Null) => Value::Null,
                (Value::Text(text), Value::Text(pattern)) => {
                    let translate = || like_as_regex(&pattern, *ignore_case, *escape);
                    self.patterns.with(&pattern, translate, |regex| regex.is_match(&text))?.into()
                }
                _ => return Err(Error::fatal("LIKE works on text; use CAST(... AS text)")),
            },
            _ => {
                let subject = matches!(self.operation, Operation::CaseOf).then(|| operand(0)).transpose()?;
                for branch in operands[usize::from(subject.is_some())..].chunks_exact(2) {
                    let taken = match &subject {
                        Some(subject) => compare(subject, &branch[0].evaluate(item)?, zone)?.map(|order| order.is_eq()),
                        None => branch[0].truth(item)?,
                    };
                    if taken == Some(true) {
                        return branch[1].evaluate(item);
                    }
                }
                operand(operands.len() - 1)?
            }
        })
    }

    /// The functions that don't give null for a null argument. Most pick one of them.
    fn choose<'a, S: Slots>(&'a self, body: &Body, item: &'a S) -> Result<Value<'a>> {
        if let Body::Lenient(call) = body {
            return call(&self.operands.iter().map(|operand| operand.evaluate(item)).collect::<Result<Vec<_>>>()?);
        }
        let mut chosen = self.operands[0].evaluate(item)?;
        for operand in &self.operands[1..] {
            if matches!(body, Body::Coalesce) && !chosen.is_null() {
                break;
            }
            let other = operand.evaluate(item)?;
            match (body, compare(&other, &chosen, self.zone)?) {
                (Body::NullIf, Some(order)) if order.is_eq() => chosen = Value::Null,
                (Body::NullIf, _) => {}
                (Body::Extreme(wanted), Some(order)) if order == *wanted => chosen = other,
                _ if chosen.is_null() => chosen = other,
                _ => {}
            }
        }
        Ok(chosen)
    }
}

/// AND and OR: `decisive` settles the result whatever the other side is, null too.
#[inline]
fn connect(decisive: bool, left: Option<bool>, right: impl FnOnce() -> Result<Option<bool>>) -> Result<Value<'static>> {
    if left == Some(decisive) {
        return Ok(decisive.into());
    }
    let right = right()?;
    Ok(if right == Some(decisive) { right } else { left.and(right) }.into())
}

fn like_as_regex(pattern: &str, ignore_case: bool, escape: Option<char>) -> String {
    let mut regex = String::from(if ignore_case { "(?si)^" } else { "(?s)^" });
    let mut characters = pattern.chars();
    while let Some(c) = characters.next() {
        match c {
            _ if Some(c) == escape => regex += &regex::escape(&characters.next().unwrap_or(c).to_string()),
            '%' => regex += ".*",
            '_' => regex += ".",
            _ => regex += &regex::escape(&c.to_string()),
        }
    }
    regex + "$"
}
