//! What an aggregate remembers of a group's items so far.

use super::{
    packing::{Unpacker, or_unreadable, pack_count, pack_value},
    total::Total,
};
use crate::{
    domain::{At, Error, Result, Value},
    expr::{AggregateCall, AggregateFunction as Function, Scope, divide},
    item::key,
};

/// No function builds a text longer than a record may be.
const MAX_TEXT: usize = 16 << 20;

#[derive(Clone)]
pub(super) struct Aggregate {
    pub function: Function,
    pub separator: String,
}

#[derive(Clone)]
pub(super) enum Accumulator {
    Count(u64),
    Total(Total),
    /// Null until there is one. A joined text stops growing once it is too long.
    Chosen(Value<'static>),
}

impl Accumulator {
    /// The memory that it holds beyond its own size.
    #[inline(always)]
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Chosen(Value::Text(text) | Value::Json(text)) => 2 * text.len() + 16,
            _ => 0,
        }
    }

    /// Brings it into the processor's cache.
    #[inline(always)]
    pub fn touch(&self) {
        // The tag and the count lie at its two ends.
        std::hint::black_box(if let Self::Total(total) = self { total.terms } else { 0 });
    }

    pub fn pack(&self, out: &mut Vec<u8>) {
        match self {
            Self::Count(count) => pack_count(*count, out),
            Self::Total(total) => total.pack(out),
            Self::Chosen(value) => pack_value(value, out),
        }
    }
}

/// Both are of one class, and neither is null.
fn is_less(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Text(one), Value::Text(other)) => one < other,
        (Value::Int(one), Value::Int(other)) => one < other,
        (Value::Decimal(one), Value::Decimal(other)) => one < other,
        (Value::Date(one), Value::Date(other)) => one < other,
        (Value::Timestamp(one), Value::Timestamp(other)) => one < other,
        _ => {
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            key::encode(one, false, &mut ours);
            key::encode(other, false, &mut theirs);
            ours < theirs
        }
    }
}

impl Aggregate {
    pub fn of(call: &AggregateCall, scope: &dyn Scope) -> Result<Self> {
        let separator = call.separator.as_ref().map(|separator| separator.evaluate(scope)).transpose();
        let separator = separator.at("the separator of `string_agg`, which is the same for all items")?;
        Ok(Self { function: call.function, separator: separator.unwrap_or_default().to_string() })
    }

    pub fn start(&self) -> Accumulator {
        match self.function {
            Function::Count | Function::CountDistinct => Accumulator::Count(0),
            Function::Sum | Function::Average => Accumulator::Total(Total::default()),
            Function::Min | Function::Max | Function::First | Function::Last | Function::StringAgg => {
                Accumulator::Chosen(Value::Null)
            }
        }
    }

    /// Takes in the argument of the group's next item.
    #[inline(always)]
    pub fn add(&self, accumulator: &mut Accumulator, value: Value) -> Result<()> {
        match accumulator {
            _ if value.is_null() => {}
            Accumulator::Count(count) => *count += 1,
            Accumulator::Total(total) => total.add(&value)?,
            Accumulator::Chosen(chosen) => self.choose(chosen, value),
        }
        Ok(())
    }

    /// The same for an argument that is packed, if it is counted or a short term. Tells whether it was.
    #[inline(always)]
    pub fn add_quickly(accumulator: &mut Accumulator, packed: &mut Unpacker) -> Result<bool> {
        match accumulator {
            Accumulator::Count(count) if packed.take_true() => *count += 1,
            Accumulator::Total(total) if let Some(term) = packed.short_number() => total.add_short(term)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn choose(&self, chosen: &mut Value<'static>, value: Value) {
        let replaces = match (self.function, &mut *chosen) {
            (_, Value::Null) | (Function::Last, _) => true,
            (Function::Min, least) => is_less(&value, least),
            (Function::Max, greatest) => is_less(greatest, &value),
            (Function::StringAgg, Value::Text(joined)) if joined.len() <= MAX_TEXT => {
                joined.to_mut().extend([&*self.separator, &value.borrowed().into_text()]);
                false
            }
            _ => false,
        };
        if replaces {
            *chosen = value.into_owned();
        }
    }

    /// Takes in what [`Accumulator::pack`] wrote for later items of the group.
    #[inline]
    pub fn merge(&self, accumulator: &mut Accumulator, packed: &mut Unpacker) -> Result<()> {
        match accumulator {
            Accumulator::Count(count) => *count += or_unreadable(packed.count())?,
            Accumulator::Total(total) => total.merge(&or_unreadable(Total::unpack(packed))?),
            Accumulator::Chosen(_) => self.add(accumulator, or_unreadable(packed.value(""))?)?,
        }
        Ok(())
    }

    pub fn result(&self, accumulator: Accumulator) -> Result<Value<'static>> {
        match (self.function, accumulator) {
            (_, Accumulator::Count(count)) => Ok(Value::Int(count as i64)),
            (Function::Average, Accumulator::Total(total)) => divide(&total.value()?, &Value::Int(total.terms as i64)),
            (_, Accumulator::Total(total)) => total.value(),
            (Function::StringAgg, Accumulator::Chosen(Value::Text(joined))) if joined.len() > MAX_TEXT => {
                Err(Error::invalid("overflow: the text would be longer than 16 MiB"))
            }
            (_, Accumulator::Chosen(value)) => Ok(value),
        }
    }
}
