//! `filter`, `set` and `validate`: the processors that are only expressions.

use indexmap::IndexMap;

use super::stage::{Effect, PureStage};
use crate::{
    domain::{At, Error, Result},
    expr::{Compiled, Expression, Scope, Shortcut},
    item::{Fields, RowMut},
};

pub(super) struct Filter(pub Compiled);

impl PureStage for Filter {
    fn apply(&self, row: &mut RowMut) -> Result<Effect> {
        Ok(if self.0.holds(&row.row())? { Effect::Keep } else { Effect::Filter })
    }
}

pub(super) struct Set(Vec<Assignment>);

struct Assignment {
    name: String,
    slot: usize,
    expression: Compiled,
    shortcut: Option<Shortcut>,
}

impl Set {
    pub fn new(entries: &IndexMap<String, Expression>, scope: &dyn Scope, fields: &mut Fields) -> Result<Self> {
        let compile = |(name, expression): (&String, &Expression)| {
            let expression = expression.compile(scope, fields)?;
            let (slot, shortcut) = (fields.put(name, expression.kind()), expression.shortcut());
            Ok(Assignment { name: name.clone(), slot, expression, shortcut })
        };
        entries.iter().map(compile).collect::<Result<_>>().map(Self)
    }
}

impl PureStage for Set {
    fn apply(&self, row: &mut RowMut) -> Result<Effect> {
        for assignment @ Assignment { slot, expression, shortcut, .. } in &self.0 {
            if !shortcut.is_some_and(|shortcut| row.set_quickly(*slot, expression, shortcut)) {
                assignment.apply_in_general(row)?;
            }
        }
        Ok(Effect::Keep)
    }
}

impl Assignment {
    #[inline(never)]
    fn apply_in_general(&self, row: &mut RowMut) -> Result<()> {
        let value = self.expression.evaluate(&row.row()).at(format_args!("field `{}`", self.name))?.into_owned();
        row.set(self.slot, &value);
        Ok(())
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
