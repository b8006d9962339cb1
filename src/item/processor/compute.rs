//! `filter`, `set` and `validate`: the processors that are only expressions.

use indexmap::IndexMap;

use super::{ItemProcessor, Verdict};
use crate::{
    domain::{At, Error, Result},
    expr::{Compiled, Expression, Scope},
    item::{Fields, ItemMut},
};

pub(super) struct Filter(pub Compiled);

impl ItemProcessor for Filter {
    fn process(&mut self, item: &mut ItemMut<'_>) -> Result<Verdict> {
        Ok(if self.0.holds(&item.as_item())? { Verdict::Keep } else { Verdict::Filter })
    }
}

pub(super) struct Set(Vec<(String, usize, Compiled)>);

impl Set {
    pub fn new(entries: &IndexMap<String, Expression>, scope: &dyn Scope, fields: &mut Fields) -> Result<Self> {
        let compile = |(name, expression): (&String, &Expression)| {
            let compiled = expression.compile(scope, fields)?;
            Ok((name.clone(), fields.put(name, compiled.kind()), compiled))
        };
        entries.iter().map(compile).collect::<Result<_>>().map(Self)
    }
}

impl ItemProcessor for Set {
    fn process(&mut self, item: &mut ItemMut<'_>) -> Result<Verdict> {
        for (name, slot, expression) in &self.0 {
            let value = expression.evaluate(&item.as_item()).at(format_args!("field `{name}`"))?.into_owned();
            item.set_slot(*slot, &value);
        }
        Ok(Verdict::Keep)
    }
}

pub(super) struct Validate(Vec<(String, Compiled)>);

impl Validate {
    pub fn new(rules: &IndexMap<String, Expression>, scope: &dyn Scope, fields: &Fields) -> Result<Self> {
        let compiled =
            rules.iter().map(|(message, condition)| Ok((message.clone(), condition.compile(scope, fields)?)));
        compiled.collect::<Result<_>>().map(Self)
    }
}

impl ItemProcessor for Validate {
    fn process(&mut self, item: &mut ItemMut<'_>) -> Result<Verdict> {
        let item = item.as_item();
        for (message, condition) in &self.0 {
            if !condition.holds(&item)? {
                return Err(Error::invalid(format_args!("{message}: {} is not true", condition.explain(&item))));
            }
        }
        Ok(Verdict::Keep)
    }
}
