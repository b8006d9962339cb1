//! `group`: its options, and how an item becomes the entries of its group.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    accumulator::Aggregate,
    argument::Argument,
    blocking::{Blocking, Collector, Intake, Round, Setup},
    entry::{EntryWriter, listed, pack_origin},
    group_items::GroupItems,
    group_table::GroupTable,
    packing::{pack_cell, pack_value},
    spill::{Layout, Spill},
};
use crate::{
    domain::{At, Result},
    expr::{AggregateCall, AggregateFunction as Function, Aggregating, Scope, Templated},
    item::{Checkpoint, Encoder, Fields, Item, ItemReader, StepContext, cell::Span, key},
};

/// Offsets in a table are of 32 bits.
const BEST_TABLE_BYTES: usize = 1 << 30;
const MAX_AGGREGATES: usize = 10_000;

/// One item for each key, in the order of the keys: the `by` fields, and then those of `set`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Group {
    /// The key fields. Without them there is exactly one item.
    #[serde(default)]
    by: Vec<Templated<String>>,
    /// New fields, from aggregates, the `by` fields and earlier entries.
    #[serde(default)]
    set: IndexMap<String, Aggregating>,
}

impl Group {
    /// Each aggregate once. The first counts the group's items.
    fn calls(&self) -> Vec<AggregateCall> {
        let items =
            AggregateCall { function: Function::Count, source: "count(*)".into(), argument: None, separator: None };
        let mut calls = IndexMap::from([(items.source.clone(), items)]);
        calls.extend(self.set.values().flat_map(Aggregating::calls).map(|call| (call.source.clone(), call)));
        calls.into_values().collect()
    }

    fn aggregates(&self, scope: &dyn Scope) -> Result<Arc<[Aggregate]>> {
        self.calls().iter().map(|call| Aggregate::of(call, scope)).collect()
    }

    fn compile(&self, fields: &Fields, setup: &Setup) -> Result<Intake> {
        let (scope, calls) = (setup.step.scope(), self.calls());
        let by = listed(&self.by, "`by`", scope, fields)?;
        let arguments: Vec<_> =
            calls.iter().map(|call| Argument::compile(call, scope, fields)).collect::<Result<_>>()?;
        let compared = calls.iter().zip(&arguments).filter(|(_, argument)| argument.is_compared());
        let results =
            calls.iter().zip(&arguments).map(|(call, argument)| (call.source.clone(), argument.result_type()));
        let layout = Layout {
            keys: by
                .iter()
                .map(|field| field.name.clone())
                .chain(compared.map(|(call, _)| call.source.clone()))
                .collect(),
            fields: by.iter().map(|field| (field.name.clone(), field.kind)).chain(results).collect(),
        };
        // A mistake in `set` should show before the input is read, not after.
        GroupItems::compile(&layout.fields, by.len(), &self.set, scope)?;
        let aggregates = self.aggregates(scope)?;
        let entries = GroupEntries {
            by: by.iter().map(|field| field.slot).collect(),
            arguments,
            classes: layout.keys.len(),
            keeps_preamble: setup.keeps_preamble,
        };
        Ok(Intake {
            encoder: Arc::new(entries),
            layout,
            collector: Box::new(move || Box::new(GroupTable::new(aggregates.clone())) as Box<dyn Collector>),
            best_bytes: BEST_TABLE_BYTES,
            is_numbered: false,
        })
    }
}

impl Blocking for Group {
    fn check(&self) -> Result<(), &'static str> {
        if self.by.is_empty() && self.set.is_empty() {
            return Err("`group` needs `by`, `set` or both");
        }
        if self.calls().len() > MAX_AGGREGATES { Err("a `group` takes at most 10,000 aggregates") } else { Ok(()) }
    }

    fn intake(&self, fields: &Fields, _: Option<&Spill>, setup: &Setup) -> Result<Intake> {
        self.compile(fields, setup).at("group")
    }

    fn merge(
        &self,
        _: Round,
        spills: &[Spill],
        checkpoint: &Checkpoint,
        step: &StepContext,
    ) -> Result<Box<dyn ItemReader>> {
        let (spill, scope) = (&spills[0], step.scope());
        let mut stored = spill.stored().to_vec();
        if stored.is_empty() {
            // An input without items may not know its fields.
            let names =
                self.by.iter().map(|name| name.get(scope)).chain(self.calls().into_iter().map(|call| Ok(call.source)));
            stored = names.map(|name| Ok((name?, None))).collect::<Result<_>>()?;
        }
        let items = GroupItems::compile(&stored, self.by.len(), &self.set, scope).at("group")?;
        items.read(spill, self.aggregates(scope)?, checkpoint)
    }
}

/// An item gives one entry under its group's key, and one for each `count(distinct)`, under that key followed by the
/// aggregate's number and the value. Those are sorted with all else, so they need no memory of their own.
struct GroupEntries {
    by: Vec<usize>,
    arguments: Vec<Argument>,
    classes: usize,
    keeps_preamble: bool,
}

impl Encoder for GroupEntries {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        let (row, mut entry, mut distinct) = (&item.row, EntryWriter::new(out, self.classes), Vec::new());
        entry.begin_key();
        for slot in &self.by {
            let value = row.value(*slot);
            entry.note_class(&value);
            key::encode(&value, false, entry.out);
        }
        let group_key = entry.begin_payload();
        for (number, argument) in self.arguments.iter().enumerate() {
            if let Some(cell) = argument.evaluate_quickly(row) {
                pack_cell(cell, row.texts(), Span::default(), entry.out);
                continue;
            }
            let mut value = argument.evaluate(row)?;
            if argument.is_compared() {
                entry.note_class(&value);
            }
            if argument.function == Function::CountDistinct && !value.is_null() {
                distinct.push((number, std::mem::take(&mut value)));
            }
            pack_value(&value, entry.out);
        }
        pack_origin(row, self.keeps_preamble, entry.out);
        self.by.iter().for_each(|slot| pack_cell(row.cell(*slot), row.texts(), Span::default(), entry.out));
        entry.end_entry();

        for (number, value) in distinct {
            entry.begin_key();
            entry.out.extend_from_within(group_key.clone());
            entry.out.extend_from_slice(&GroupItems::mark_of_aggregate(number));
            key::encode(&value, false, entry.out);
            entry.begin_payload();
            entry.end_entry();
        }
        Ok(())
    }
}
