//! `join`: sorts both sides by the key, and goes through them side by side.

use std::cmp::Ordering;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    blocking::{Blocking, Intake, Round, Setup},
    entry::{ItemEntries, KeyPart, Packed},
    merge::{Merge, MergePlace, first_of, fraction},
    spill::Spill,
};
use crate::{
    domain::{At, Result, Value},
    expr::{Expression, FromText, Templated},
    item::{
        Checkpoint, Fields, ItemReader, NewItem, StepContext,
        reader::Reader,
        records::Lineage,
        take::{self, Take, their_field},
    },
};

/// A key with a null matches nothing, and the input's come first.
const NULL_IN_INPUT: u8 = 1;
const NULL_ON_OTHER_SIDE: u8 = 2;

/// One item for each pair of an item and a record of the other side with equal keys, in the order of the keys.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Join {
    read: Reader,
    /// Each key field of the other side, with the expression on the item that it must equal.
    #[serde(rename = "match")]
    key: IndexMap<String, Expression>,
    /// The other side's fields to append: a list, or a map from new names to them.
    #[serde(default)]
    take: Take,
    /// inner filters items without a match, left keeps them, and full also adds the other side's unmatched records.
    kind: Templated<JoinKind>,
}

#[derive(Clone, Copy, PartialEq)]
enum JoinKind {
    Inner,
    Left,
    Full,
}

impl FromText for JoinKind {
    fn from_text(text: &str) -> Result<Self, String> {
        match text {
            "inner" => Ok(Self::Inner),
            "left" => Ok(Self::Left),
            "full" => Ok(Self::Full),
            _ => Err(format!("`kind` can't be `{text}`; choose from inner, left and full")),
        }
    }
}

impl Join {
    fn input_entries(&self, fields: &Fields, setup: &Setup) -> Result<ItemEntries> {
        let scope = setup.step.scope();
        // A clash of names should show before the input is read, not after.
        let mut joined = fields.clone();
        for field in self.take.fields(&Fields::default(), scope)? {
            take::append(&mut joined, &field.name, None)?;
        }
        let key = self.key.iter().map(|(name, expression)| KeyPart::computed(name, expression, scope, fields));
        let entries = ItemEntries::new(key.collect::<Result<_>>()?, fields.iter().cloned().collect(), setup);
        Ok(entries.with_null_mark(NULL_IN_INPUT))
    }

    fn other_entries(&self, theirs: &Fields, setup: &Setup) -> Result<ItemEntries> {
        let key = self.key.keys().map(|name| Ok(KeyPart::slot(name, their_field(theirs, name)?.slot)));
        let entries =
            ItemEntries::new(key.collect::<Result<_>>()?, self.take.fields(theirs, setup.step.scope())?, setup);
        Ok(entries.with_null_mark(NULL_ON_OTHER_SIDE))
    }
}

impl Blocking for Join {
    fn check(&self) -> Result<(), &'static str> {
        if self.key.is_empty() { Err("the join's `match` is empty; name a key field") } else { Ok(()) }
    }

    fn other_side(&self) -> Option<&Reader> {
        Some(&self.read)
    }

    fn intake(&self, fields: &Fields, first: Option<&Spill>, setup: &Setup) -> Result<Intake> {
        let entries =
            if first.is_none() { self.input_entries(fields, setup) } else { self.other_entries(fields, setup) };
        entries.map(ItemEntries::into_intake).at("join")
    }

    fn merge(
        &self,
        _: Round,
        spills: &[Spill],
        checkpoint: &Checkpoint,
        step: &StepContext,
    ) -> Result<Box<dyn ItemReader>> {
        let (input, other) = (&spills[0], &spills[1]);
        let (mut fields, kind) = (input.fields()?, self.kind.get(step.scope())?);
        other
            .stored()
            .iter()
            .try_for_each(|(name, kind)| take::append(&mut fields, name, *kind).map(drop))
            .at("join")?;
        // An input without items may not know its fields; then only the other side can give items.
        fields.provisional &= kind != JoinKind::Full || other.entries == 0;
        let place: Option<JoinPlace> = checkpoint.get()?;
        let mut pairs = Pairs {
            input: Merge::open(input, place.as_ref().map(|place| place.input.clone()))?,
            other: Merge::open(other, place.as_ref().map(|place| place.other.clone()))?,
            widths: (input.stored().len(), other.stored().len()),
            fields,
            kind,
            matched: place.map_or(0, |place| place.matched),
            key: Vec::new(),
        };
        if pairs.matched > 0 {
            pairs.other.mark();
            (0..pairs.matched).try_for_each(|_| pairs.other.advance())?;
        }
        Ok(Box::new(pairs))
    }
}

#[derive(Serialize, Deserialize)]
struct JoinPlace {
    input: MergePlace,
    /// At the first match of the input's next item, if that has had any.
    other: MergePlace,
    matched: u64,
}

struct Pairs {
    input: Merge,
    other: Merge,
    /// How many values each side has.
    widths: (usize, usize),
    fields: Fields,
    kind: JoinKind,
    /// How many matches of the input's next item have been given.
    matched: u64,
    key: Vec<u8>,
}

fn push_nulls(count: usize, item: &mut NewItem) {
    (0..count).for_each(|_| item.push(Value::Null));
}

impl Pairs {
    /// Moves on after a pair. The other side's records of a key are read again for each item of that key, so
    /// none has to be held.
    fn advance_pair(&mut self) -> Result<()> {
        if self.matched == 0 {
            self.other.mark();
        }
        self.matched += 1;
        if self.other.advance_past(&mut self.key)? {
            return Ok(());
        }
        self.matched = 0;
        self.input.advance()?;
        if self.input.key() == Some(&self.key) {
            self.other.rewind()?;
        }
        self.other.forget_mark();
        Ok(())
    }
}

impl ItemReader for Pairs {
    fn open(&mut self, _: &StepContext, _: &Checkpoint) -> Result<Fields> {
        Ok(self.fields.clone())
    }

    fn read(&mut self, item: &mut NewItem<'_>) -> Result<bool> {
        while let Some((order, ours, theirs)) = first_of(&self.input, &self.other) {
            match order {
                Ordering::Less if self.kind == JoinKind::Inner => {
                    Packed(ours).unpack_record(item)?;
                    item.filter();
                    self.input.advance()?;
                }
                Ordering::Less => {
                    Packed(ours).unpack(self.widths.0, item)?;
                    push_nulls(self.widths.1, item);
                    self.input.advance()?;
                }
                Ordering::Equal => {
                    Packed(ours).unpack(self.widths.0, item)?;
                    Packed(theirs).values(self.widths.1)?.try_for_each(|value| value.map(|value| item.push(value)))?;
                    if self.matched > 0 {
                        item.set_lineage(Lineage::Added);
                    }
                    self.advance_pair()?;
                }
                Ordering::Greater if self.kind == JoinKind::Full => {
                    push_nulls(self.widths.0, item);
                    Packed(theirs).unpack(self.widths.1, item)?;
                    item.set_lineage(Lineage::Added);
                    self.other.advance()?;
                }
                Ordering::Greater if self.input.key().is_none() => break,
                Ordering::Greater => {
                    self.other.advance()?;
                    continue;
                }
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn checkpoint(&mut self) -> Result<Checkpoint> {
        let (input, other) = (self.input.place(), self.other.place_of_mark());
        Ok(Checkpoint::of(JoinPlace { input, other, matched: self.matched }))
    }

    fn progress(&self) -> Option<f64> {
        fraction([&self.input, &self.other])
    }
}
