//! `distinct`: sorts by the key to find each key's item, and then sorts those back into input order.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    blocking::{Blocking, Intake, Round, Setup},
    entry::{ItemEntries, KeyPart, Packed, listed},
    merge::{Merge, MergePlace, fraction},
    packing::or_unreadable,
    sort::Sorted,
    spill::Spill,
};
use crate::{
    domain::Result,
    expr::{FromText, Templated},
    item::{Checkpoint, Fields, ItemReader, NewItem, StepContext},
};

/// Keeps one item for each key, in input order, and filters the others.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Distinct {
    /// The key fields. Default: all.
    by: Option<Vec<Templated<String>>>,
    /// Which of a key's items: first (default) or last.
    keep: Option<Templated<Keep>>,
}

#[derive(Clone, Copy)]
enum Keep {
    First,
    Last,
}

impl FromText for Keep {
    fn from_text(text: &str) -> Result<Self, String> {
        match text {
            "first" => Ok(Self::First),
            "last" => Ok(Self::Last),
            _ => Err(format!("`keep` can't be `{text}`; choose first or last")),
        }
    }
}

impl Blocking for Distinct {
    fn check(&self) -> Result<(), &'static str> {
        match &self.by {
            Some(by) if by.is_empty() => Err("`distinct.by` is empty; name fields, or leave it out to compare all"),
            _ => Ok(()),
        }
    }

    fn sorts_twice(&self) -> bool {
        true
    }

    fn intake(&self, fields: &Fields, first: Option<&Spill>, setup: &Setup) -> Result<Intake> {
        let all: Vec<_> = fields.iter().cloned().collect();
        if first.is_some() {
            let place_in_input = KeyPart::slot("the place in the input", fields.width() - 1);
            return Ok(ItemEntries::new(vec![place_in_input], all, setup).into_intake());
        }
        let by = self.by.as_ref().map_or(Ok(all.clone()), |by| listed(by, "distinct", setup.step.scope(), fields))?;
        let key = by.iter().map(|field| KeyPart::slot(&field.name, field.slot)).collect();
        Ok(Intake { is_numbered: true, ..ItemEntries::new(key, all, setup).into_intake() })
    }

    fn merge(
        &self,
        round: Round,
        spills: &[Spill],
        checkpoint: &Checkpoint,
        step: &StepContext,
    ) -> Result<Box<dyn ItemReader>> {
        if round == Round::Second {
            return Sorted::open(&spills[0], checkpoint);
        }
        let (place, is_repeat) = checkpoint.get::<(MergePlace, bool)>()?.unzip();
        Ok(Box::new(OnePerKey {
            merge: Merge::open(&spills[0], place)?,
            fields: spills[0].fields()?,
            keep: Templated::optional(&self.keep, step.scope())?.unwrap_or(Keep::First),
            is_repeat: is_repeat.unwrap_or(false),
            key: Vec::new(),
        }))
    }
}

/// Each item that it keeps has its place in the input as a further, nameless value.
struct OnePerKey {
    merge: Merge,
    fields: Fields,
    keep: Keep,
    /// Whether the next entry has the key of the one before.
    is_repeat: bool,
    key: Vec<u8>,
}

impl ItemReader for OnePerKey {
    fn open(&mut self, _: &StepContext, _: &Checkpoint) -> Result<Fields> {
        let mut numbered = self.fields.clone();
        numbered.reserve_slot();
        Ok(numbered)
    }

    fn read(&mut self, item: &mut NewItem<'_>) -> Result<bool> {
        let Some((_, payload)) = self.merge.entry() else { return Ok(false) };
        let mut rest = Packed(payload).unpack(self.fields.width(), item)?;
        item.push(i64::from_le_bytes(or_unreadable(rest.array())?));
        let follows_its_like = self.is_repeat;
        self.is_repeat = self.merge.advance_past(&mut self.key)?;
        match self.keep {
            Keep::First if follows_its_like => item.filter(),
            Keep::Last if self.is_repeat => item.filter(),
            Keep::First | Keep::Last => {}
        }
        Ok(true)
    }

    fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint::of((self.merge.place(), self.is_repeat)))
    }

    fn progress(&self) -> Option<f64> {
        fraction([&self.merge])
    }
}
