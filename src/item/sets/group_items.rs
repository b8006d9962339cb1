//! Makes one item of each group's entries.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{
    accumulator::{Accumulator, Aggregate},
    entry::unpack_origin,
    merge::{Merge, MergePlace, fraction},
    packing::{Unpacker, or_unreadable},
    spill::Spill,
};
use crate::{
    domain::{At, Error, Result, Type, Value, text::suggest},
    expr::{Aggregating, Compiled, FieldNames, Scope, Slots, SourceProperty},
    item::{
        Checkpoint, Fields, ItemReader, NewItem, StepContext,
        records::{Lineage, Origin},
    },
};

/// What `set` makes of a group. The values of a group are its aggregates, and then its item's fields.
pub(super) struct GroupItems {
    /// Each aggregate's source and type.
    aggregates: Vec<(String, Option<Type>)>,
    by: usize,
    fields: Fields,
    set: Vec<(String, usize, Compiled)>,
}

impl FieldNames for GroupItems {
    fn locate(&self, name: &str) -> Option<Result<(usize, Option<Type>)>> {
        let found = self.fields.find(name).map(|field| (self.aggregates.len() + field.slot, field.kind));
        Some(found.ok_or_else(|| {
            Error::fatal(format_args!("`{name}` is neither in `by` nor set before, so a group has no one value for it"))
                .hint(format_args!(
                    "put it inside an aggregate, such as first({name}), or {}",
                    suggest(name, self.fields.names())
                ))
        }))
    }

    fn locate_aggregate(&self, source: &str) -> Option<(usize, Option<Type>)> {
        self.aggregates.iter().position(|(known, _)| known == source).map(|slot| (slot, self.aggregates[slot].1))
    }
}

impl GroupItems {
    /// What follows the group's key in the entries of a `count(distinct)`. It never starts with a zero.
    pub fn mark_of_aggregate(number: usize) -> [u8; 2] {
        (number as u16 + 0x100).to_be_bytes()
    }

    /// `stored` are so many `by` fields, and then the aggregates.
    pub fn compile(
        stored: &[(String, Option<Type>)],
        by: usize,
        set: &IndexMap<String, Aggregating>,
        scope: &dyn Scope,
    ) -> Result<Self> {
        let mut items = Self { aggregates: stored[by..].to_vec(), by, fields: Fields::default(), set: Vec::new() };
        stored[..by].iter().try_for_each(|(name, kind)| items.fields.append(name, *kind).map(drop)).at("`by`")?;
        for (name, Aggregating(expression)) in set {
            let compiled = expression.compile(scope, &items)?;
            let slot = items.aggregates.len() + items.fields.put(name, compiled.kind());
            items.set.push((name.clone(), slot, compiled));
        }
        Ok(items)
    }

    pub fn read(
        self,
        spill: &Spill,
        aggregates: Arc<[Aggregate]>,
        checkpoint: &Checkpoint,
    ) -> Result<Box<dyn ItemReader>> {
        let (place, owed) = checkpoint.get::<(MergePlace, bool)>()?.unzip();
        let owes_empty_group = owed.unwrap_or(self.by == 0 && spill.runs.is_empty());
        let (merge, (accumulators, values, key)) = (Merge::open(spill, place)?, Default::default());
        Ok(Box::new(Groups { items: self, aggregates, merge, owes_empty_group, accumulators, values, key }))
    }
}

struct GroupValues<'a> {
    values: &'a [Value<'static>],
    /// Where the group's first item was read.
    origin: Option<&'a Origin>,
    line: u64,
}

impl Slots for GroupValues<'_> {
    fn slot(&self, at: usize) -> Value<'_> {
        self.values[at].borrowed()
    }

    fn source(&self, property: SourceProperty) -> Value<'_> {
        match property {
            SourceProperty::File => self.origin.map(|origin| &*origin.name).into(),
            SourceProperty::Line => Value::Int(self.line as i64),
            SourceProperty::Preamble => self.origin.and_then(|origin| origin.preamble.as_deref()).into(),
        }
    }
}

struct Groups {
    items: GroupItems,
    aggregates: Arc<[Aggregate]>,
    merge: Merge,
    /// Without `by` there is one item even for no input.
    owes_empty_group: bool,
    accumulators: Vec<Accumulator>,
    values: Vec<Value<'static>>,
    key: Vec<u8>,
}

impl Groups {
    /// Takes in the next group's entries. Gives the line of its first item.
    fn gather(&mut self, item: &mut NewItem) -> Result<u64> {
        let mut line = None;
        while let Some((_, payload)) = self.merge.entry() {
            let mut packed = Unpacker(payload);
            for (aggregate, accumulator) in self.aggregates.iter().zip(&mut self.accumulators) {
                aggregate.merge(accumulator, &mut packed)?;
            }
            if line.is_none() {
                line = Some(or_unreadable(unpack_origin(&mut packed, item))?);
                for value in &mut self.values[self.aggregates.len()..][..self.items.by] {
                    *value = or_unreadable(packed.value(""))?.into_owned();
                }
            }
            if !self.merge.advance_past(&mut self.key)? {
                break;
            }
        }
        self.count_distinct().map(|()| line.unwrap_or(0))
    }

    /// Goes through the entries without a payload that follow those of the group whose key was passed last.
    fn count_distinct(&mut self) -> Result<()> {
        let group_key = self.key.len();
        while let Some((key, [])) = self.merge.entry() {
            let mark = &key[group_key..group_key + 2];
            let number = (0..self.aggregates.len()).position(|number| GroupItems::mark_of_aggregate(number) == mark);
            if let Some(Accumulator::Count(count)) = number.map(|number| &mut self.accumulators[number]) {
                *count += 1;
            }
            while self.merge.advance_past(&mut self.key)? {}
        }
        Ok(())
    }

    fn evaluate(&mut self, origin: Option<&Origin>, line: u64) -> Result<()> {
        for (slot, (aggregate, accumulator)) in self.aggregates.iter().zip(self.accumulators.drain(..)).enumerate() {
            self.values[slot] =
                aggregate.result(accumulator).at(format_args!("in `{}`", self.items.aggregates[slot].0))?;
        }
        for (name, slot, expression) in &self.items.set {
            let group = GroupValues { values: &self.values, origin, line };
            self.values[*slot] = expression.evaluate(&group).at(format_args!("field `{name}`"))?.into_owned();
        }
        Ok(())
    }
}

impl ItemReader for Groups {
    fn open(&mut self, _: &StepContext, _: &Checkpoint) -> Result<Fields> {
        Ok(self.items.fields.clone())
    }

    fn read(&mut self, item: &mut NewItem<'_>) -> Result<bool> {
        if self.merge.key().is_none() && !std::mem::take(&mut self.owes_empty_group) {
            return Ok(false);
        }
        self.values.clear();
        self.values.resize(self.aggregates.len() + self.items.fields.width(), Value::Null);
        self.accumulators.clear();
        self.accumulators.extend(self.aggregates.iter().map(Aggregate::start));
        let line = self.gather(item)?;
        item.set_text(line.max(1), "");
        match self.accumulators[0] {
            Accumulator::Count(items @ 1..) => item.set_lineage(Lineage::Merged(items - 1)),
            _ => item.set_lineage(Lineage::Added),
        }
        let origin = item.records().last_origin_mut().map(|origin| &*origin);
        let place = || format!("the group of {}, line {line}", origin.map_or("", |origin| &origin.name));
        let evaluated =
            self.evaluate(origin, line).map_err(|error| if error.is_skippable() { error } else { error.at(place()) });
        // An item that is skipped here shows as much of itself as there is.
        self.values[self.aggregates.len()..].iter().for_each(|value| item.push(value.borrowed()));
        evaluated.map(|()| true)
    }

    fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint::of((self.merge.place(), self.owes_empty_group)))
    }

    fn progress(&self) -> Option<f64> {
        fraction([&self.merge])
    }
}
