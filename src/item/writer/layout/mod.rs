//! Files that templates lay out, in groups with headers and footers: `text`, and `xml` in its templated form.
//!
//! A header may hold the totals of the items after it, so items are spooled and the file is built in the end. An item's
//! entry has the key of each of its groups, the values that are needed later, and its own lines. If those depend on its
//! number, which only the sink knows, they are made from the values instead.

mod building;
mod inputs;
mod pattern;
mod plan;
mod spool;

use std::{fs::File, path::Path};

use inputs::{Filling, Inputs, Origin};
use pattern::Form;
pub(super) use pattern::{Block, Pattern, Piece, Style, Values};
pub(super) use plan::{Group, Level, Plan};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    destination::{FileFormat, GroupCount, Numbered},
    entries::{append_entry, content_of, damaged},
    file_scope::FileScope,
};
use crate::{
    domain::{At, Result},
    expr::Scope,
    item::{
        Encoder, Fields, Item,
        key::{self, Class},
        sets::{
            RunningAggregates,
            packing::{Unpacker, pack_bytes, pack_value},
        },
    },
};

pub(super) struct Layout {
    plan: Plan,
    style: Style,
    inputs: Inputs,
    item: Form,
    /// Those of each level.
    aggregates: Vec<RunningAggregates>,
    /// The fields of each group's `by`.
    by: Vec<Vec<String>>,
    is_numbered: bool,
    /// These two are known once the fields are.
    origins: Vec<Origin>,
    by_slots: Vec<Vec<usize>>,
}

impl Layout {
    pub fn new(plan: Plan, style: Style, scope: &dyn Scope) -> Result<Self> {
        let (inputs, scope) = (Inputs::of(&plan), &FileScope::only_file(scope, 0));
        let aggregates = |level: &Level| RunningAggregates::compile(&level.calls(), scope, &inputs.with(None));
        let by = |level: &Level| level.by.iter().map(|name| name.get(scope)).collect::<Result<_>>();
        let layout = Self {
            item: plan.item.compile(scope, &inputs.with(None)).at("`item`")?,
            aggregates: plan.levels.iter().map(aggregates).collect::<Result<_>>()?,
            by: plan.levels[1..].iter().map(by).collect::<Result<_>>()?,
            is_numbered: plan.is_numbered(),
            origins: Vec::new(),
            by_slots: Vec::new(),
            plan,
            style,
            inputs,
        };
        // A mistake in a header should show before the input is read, not after.
        building::compile_levels(&layout, scope).map(|_| layout)
    }

    /// Tells what the entries hold. A header or footer may be changed in a half-done step as long as this stays.
    fn description(&self) -> Vec<String> {
        self.inputs.spooled_names().into_iter().chain(self.is_numbered.then(|| "item_number()".into())).collect()
    }

    /// Appends an item's lines, unless something about it would spoil a total.
    fn write_item(&self, item: &Filling, out: &mut Vec<u8>) -> Result<()> {
        self.aggregates.iter().try_for_each(|aggregates| aggregates.check(item))?;
        self.item.write(item, &self.style, out)
    }

    /// Takes an entry apart, into the keys of all its groups and the rest.
    fn open<'e>(&self, entry: &'e [u8]) -> Result<(&'e [u8], Unpacker<'e>)> {
        let (content, mut rest) = (content_of(entry), Unpacker(content_of(entry)));
        self.by.iter().try_for_each(|_| rest.bytes().map(drop)).ok_or_else(damaged)?;
        Ok((&content[..content.len() - rest.0.len()], rest))
    }
}

impl Encoder for Layout {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        append_entry(out, |out| {
            for slots in &self.by_slots {
                let mut group_key = Vec::new();
                for value in slots.iter().map(|slot| item.value(*slot)) {
                    group_key.push(Class::code(Class::of(&value)));
                    key::encode(&value, false, &mut group_key);
                }
                pack_bytes(&group_key, out);
            }
            let filling = Filling::of_row(&item.row, &self.origins);
            filling.inputs()[..self.inputs.spooled].iter().for_each(|value| pack_value(value, out));
            if self.is_numbered { Ok(()) } else { self.write_item(&filling, out) }
        })
    }
}

impl Numbered for Layout {
    fn admit(&self, entry: &[u8], groups: GroupCount, file: &FileScope) -> Result<GroupCount> {
        let (keys, mut rest) = self.open(entry)?;
        let last = xxh3_64(keys);
        let count = groups.count + u64::from(groups.is_zero() || groups.last != last);
        self.write_item(&self.inputs.unpack(Some(&mut rest), [file.count + 1, count], file)?, &mut Vec::new())?;
        Ok(GroupCount { count, last })
    }
}

impl FileFormat for Layout {
    fn begin(&mut self, fields: &Fields, out: &mut Vec<u8>) -> Result<Vec<String>> {
        let slots = |names: &Vec<String>| names.iter().map(|name| Ok(fields.get(name)?.slot)).collect::<Result<_>>();
        self.by_slots = self.by.iter().map(slots).collect::<Result<_>>().at("`groups`")?;
        self.origins = self.inputs.origins(fields).at("in a template")?;
        append_entry(out, |out| Ok(serde_json::to_writer(out, &self.description())?))?;
        Ok(self.description())
    }

    fn numbered(&self) -> Option<&dyn Numbered> {
        self.is_numbered.then_some(self)
    }

    fn is_spooled(&self) -> bool {
        true
    }

    fn package(&self, spool: &File, built: &Path, file: &FileScope) -> Result<()> {
        building::build(self, spool, built, file)
    }
}
