//! `set`, `assert` and `sleep`.

use std::time::Duration;

use indexmap::IndexMap;

use super::{Outcome, Tasklet};
use crate::{
    domain::{At, Error, Result},
    expr::Expression,
    item::StepContext,
};

pub(crate) struct Set<'a>(pub &'a IndexMap<String, Expression>);

impl Tasklet for Set<'_> {
    fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
        for (key, expression) in self.0 {
            step.set(key, expression.evaluate(step.scope()).at(format_args!("`{key}`"))?);
        }
        Ok(Outcome::Done)
    }
}

pub(crate) struct Assert<'a>(pub &'a Expression);

impl Tasklet for Assert<'_> {
    fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
        match self.0.holds(step.scope())? {
            true => Ok(Outcome::Done),
            false => Err(Error::fatal(format_args!("assertion failed: {}", self.0.explain(step.scope())))),
        }
    }
}

pub(crate) struct Sleep(pub Duration);

impl Tasklet for Sleep {
    fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
        step.stop.sleep_for("the end of its `sleep`", self.0).map(|()| Outcome::Done)
    }
}
