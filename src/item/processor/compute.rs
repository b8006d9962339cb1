//! `filter`, `set` and `validate`: the processors that are only expressions.

use indexmap::IndexMap;

use super::stage::{Effect, PureStage};
use crate::{
    domain::{At, Error, Result},
    expr::{Compiled, Expression, Scope},
    item::{Fields, RowMut},
};

pub(super) struct Filter(pub Compiled);

impl PureStage for Filter {
    fn apply(&self, row: &mut RowMut) -> Result<Effect> {
        Ok(if self.0.holds(&row.row())? { Effect::Keep } else { Effect::Filter })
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

impl PureStage for Set {
    fn apply(&self, row: &mut RowMut) -> Result<Effect> {
        for (name, slot, expression) in &self.0 {
            let value = expression.evaluate(&row.row()).at(format_args!("field `{name}`"))?.into_owned();
            row.set(*slot, &value);
        }
        Ok(Effect::Keep)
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

impl PureStage for Validate {
    fn apply(&self, row: &mut RowMut) -> Result<Effect> {
        let item = row.row();
        for (message, condition) in &self.0 {
            if !condition.holds(&item)? {
                return Err(Error::invalid(format_args!("{message}: {} is not true", condition.explain(&item))));
            }
        }
        Ok(Effect::Keep)
    }
}
