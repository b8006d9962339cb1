use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    one_by_one::{ItemReader, OneByOne},
    source::{ReaderOptions, Source, Touched},
};
use crate::{
    domain::{Result, Type},
    expr::Templated,
    item::{Checkpoint, Fields, NewItem, StepContext},
};

/// Whole numbers, as the field `n`. Both ends are included.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "RangeReader")]
pub(crate) struct Options {
    from: Templated<i64>,
    to: Templated<i64>,
}

pub(super) struct RangeReader {
    from: i64,
    to: i64,
    done: u64,
}

impl ReaderOptions for Options {
    fn source(&self, step: &StepContext) -> Result<Box<dyn Source>> {
        Ok(Box::new(OneByOne::new(self.build(step)?, step, "range")))
    }

    fn touches(&self) -> Touched<'_> {
        Touched::Nothing
    }
}

impl Options {
    fn build(&self, step: &StepContext) -> Result<RangeReader> {
        Ok(RangeReader { from: self.from.get(step.scope())?, to: self.to.get(step.scope())?, done: 0 })
    }
}

impl ItemReader for RangeReader {
    fn open(&mut self, _: &StepContext, checkpoint: &Checkpoint) -> Result<Fields> {
        self.done = checkpoint.get()?.unwrap_or(0);
        let mut fields = Fields::default();
        fields.add("n", Type::Int);
        Ok(fields)
    }

    fn read(&mut self, item: &mut NewItem<'_>) -> Result<bool> {
        let Some(n) = self.from.checked_add_unsigned(self.done).filter(|n| *n <= self.to) else { return Ok(false) };
        item.push(n);
        self.done += 1;
        Ok(true)
    }

    fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint::of(self.done))
    }

    fn progress(&self) -> Option<f64> {
        Some(self.done as f64 / (self.to.abs_diff(self.from) as f64 + 1.0))
    }
}
