//! What an aggregate takes from each item.

use super::total::Total;
use crate::{
    domain::{Error, Result, Type, Value},
    expr::{AggregateCall, AggregateFunction as Function, Compiled, FieldNames, Scope, Slots},
    item::{Row, cell::Cell},
};

pub(super) struct Argument {
    pub function: Function,
    /// None in `count(*)`.
    pub value: Option<Compiled>,
}

impl Argument {
    pub fn compile(call: &AggregateCall, scope: &dyn Scope, fields: &dyn FieldNames) -> Result<Self> {
        let value = call.argument.as_ref().map(|argument| argument.compile(scope, fields)).transpose()?;
        Ok(Self { function: call.function, value })
    }

    pub fn is_compared(&self) -> bool {
        matches!(self.function, Function::Min | Function::Max | Function::CountDistinct)
    }

    pub fn result_type(&self) -> Option<Type> {
        match (self.function, self.value.as_ref().and_then(Compiled::kind)) {
            (Function::Count | Function::CountDistinct, _) => Some(Type::Int),
            (Function::StringAgg, _) => Some(Type::Text),
            (Function::Average, Some(Type::Int)) => Some(Type::Decimal),
            (_, kind) => kind,
        }
    }

    /// For `count(*)`, and the usual term of a sum.
    #[inline(always)]
    pub fn evaluate_quickly(&self, row: &Row) -> Option<Cell> {
        match (self.function, &self.value) {
            (_, None) => Some(Cell::Bool(true)),
            (Function::Sum | Function::Average, Some(expression)) => expression.short_number(row).map(Cell::from),
            _ => None,
        }
    }

    /// Whatever could go wrong with the value goes wrong here, where it concerns one item.
    #[inline(never)]
    pub fn evaluate<'a>(&'a self, row: &'a impl Slots) -> Result<Value<'a>> {
        let Some(expression) = &self.value else { return Ok(Value::Bool(true)) };
        match (self.function, expression.evaluate(row)?) {
            (_, Value::Null) => Ok(Value::Null),
            (Function::Count, _) => Ok(Value::Bool(true)),
            (Function::StringAgg, value) => Ok(Value::Text(value.into_text())),
            (Function::Sum | Function::Average, Value::Float(number)) => Total::term_for(number).map(|_| number.into()),
            (Function::Sum | Function::Average, value) if !matches!(value, Value::Int(_) | Value::Decimal(_)) => {
                let fault = format!("can't add up `{}`, which is {}", expression.explain(row), value.type_name());
                Err(Error::fatal(fault).hint("declare it in the reader's `types`"))
            }
            (_, value) => Ok(value),
        }
    }
}
