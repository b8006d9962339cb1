//! `sort`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    blocking::{Blocking, Intake, Round, Setup},
    entry::{ItemEntries, KeyPart, Packed},
    merge::{Merge, fraction},
    spill::Spill,
};
use crate::{
    domain::{At, Result},
    expr::SortKey,
    item::{Checkpoint, Fields, ItemReader, NewItem, StepContext},
};

/// Orders the items by these keys. Equal ones keep their order, and nulls come last.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Sort(Vec<SortKey>);

impl Blocking for Sort {
    fn check(&self) -> Result<(), &'static str> {
        if self.0.is_empty() { Err("`sort` needs at least one key") } else { Ok(()) }
    }

    fn intake(&self, fields: &Fields, _: Option<&Spill>, setup: &Setup) -> Result<Intake> {
        let part = |SortKey { expression, is_descending }: &SortKey| {
            if !expression.uses_item() {
                setup.step.warn(format_args!("the sort key `{expression}` orders nothing, as it names no field"));
            }
            let mut part = KeyPart::computed(expression.source(), expression, setup.step.scope(), fields)?;
            part.is_descending = *is_descending;
            Ok(part)
        };
        let key = self.0.iter().map(part).collect::<Result<_>>().at("sort")?;
        Ok(ItemEntries::new(key, fields.iter().cloned().collect(), setup).into_intake())
    }

    fn merge(
        &self,
        _: Round,
        spills: &[Spill],
        checkpoint: &Checkpoint,
        _: &StepContext,
    ) -> Result<Box<dyn ItemReader>> {
        Sorted::open(&spills[0], checkpoint)
    }
}

/// Gives a spill's items as they are.
pub(super) struct Sorted {
    merge: Merge,
    fields: Fields,
}

impl Sorted {
    pub fn open(spill: &Spill, checkpoint: &Checkpoint) -> Result<Box<dyn ItemReader>> {
        Ok(Box::new(Self { merge: Merge::open(spill, checkpoint.get()?)?, fields: spill.fields()? }))
    }
}

impl ItemReader for Sorted {
    fn open(&mut self, _: &StepContext, _: &Checkpoint) -> Result<Fields> {
        Ok(self.fields.clone())
    }

    fn read(&mut self, item: &mut NewItem<'_>) -> Result<bool> {
        let Some((_, payload)) = self.merge.entry() else { return Ok(false) };
        Packed(payload).unpack(self.fields.width(), item)?;
        self.merge.advance().map(|()| true)
    }

    fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint::of(self.merge.place()))
    }

    fn progress(&self) -> Option<f64> {
        fraction([&self.merge])
    }
}
