//! `changes`: sorts the items and their earlier version by the key, and gives what differs.

use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    blocking::{Blocking, Intake, Round, Setup},
    entry::{ItemEntries, KeyPart, Packed, listed},
    merge::{Merge, MergePlace, first_of, fraction},
    spill::Spill,
};
use crate::{
    domain::{At, Error, Result, Type, Value, text::listing},
    expr::{Scope, Templated},
    item::{
        Checkpoint, Fields, ItemReader, NewItem, StepContext,
        fields::Field,
        key::{self, Class},
        reader::Reader,
        records::Lineage,
        take::their_field,
    },
};

/// The items that were added, changed or removed since an earlier version, in the order of their keys.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Changes {
    /// Reads the earlier version, which must have all of the item's fields.
    since: Reader,
    /// The fields that say which item it is.
    key: Vec<Templated<String>>,
    /// The new field that says `added`, `changed` or `removed`. Default: change.
    #[serde(rename = "as")]
    field: Option<Templated<String>>,
}

impl Changes {
    fn with_change_field(&self, mut fields: Fields, scope: &dyn Scope) -> Result<Fields> {
        let name = Templated::optional(&self.field, scope)?.unwrap_or_else(|| "change".into());
        let clash =
            |_| Error::fatal(format_args!("the item already has a field `{name}`")).hint("name another in `as`");
        fields.append(&name, Some(Type::Text)).map_err(clash).map(|_| fields)
    }

    fn input_entries(&self, fields: &Fields, setup: &Setup) -> Result<ItemEntries> {
        self.with_change_field(fields.clone(), setup.step.scope())?;
        let key = listed(&self.key, "`key`", setup.step.scope(), fields)?;
        let key = key.iter().map(|field| KeyPart::slot(&field.name, field.slot)).collect();
        Ok(ItemEntries::new(key, fields.iter().cloned().collect(), setup))
    }

    fn earlier_entries(&self, theirs: &Fields, input: &Spill, setup: &Setup) -> Result<ItemEntries> {
        let part = |name: &Templated<String>| {
            let name = name.get(setup.step.scope())?;
            Ok(KeyPart::slot(&name, their_field(theirs, &name)?.slot))
        };
        let like_ours = |(name, _): &(String, _)| Ok(Field { name: name.clone(), ..their_field(theirs, name)? });
        let stored = match input.stored() {
            // An input without items may not know its fields.
            [] => theirs.iter().cloned().collect(),
            ours => ours.iter().map(like_ours).collect::<Result<_>>().at("`since`")?,
        };
        Ok(ItemEntries::new(self.key.iter().map(part).collect::<Result<_>>().at("`since`")?, stored, setup))
    }
}

impl Blocking for Changes {
    fn check(&self) -> Result<(), &'static str> {
        if self.key.is_empty() { Err("`changes.key` is empty; name a field") } else { Ok(()) }
    }

    fn other_side(&self) -> Option<&Reader> {
        Some(&self.since)
    }

    fn needs_every_item(&self) -> bool {
        true
    }

    fn intake(&self, fields: &Fields, first: Option<&Spill>, setup: &Setup) -> Result<Intake> {
        let entries = match first {
            None => self.input_entries(fields, setup),
            Some(input) => self.earlier_entries(fields, input, setup),
        };
        entries.map(ItemEntries::into_intake).at("changes")
    }

    fn merge(
        &self,
        _: Round,
        spills: &[Spill],
        checkpoint: &Checkpoint,
        step: &StepContext,
    ) -> Result<Box<dyn ItemReader>> {
        let (input, earlier) = (&spills[0], &spills[1]);
        let fields = if input.stored().is_empty() { earlier.fields()? } else { input.fields()? };
        let classes = |spill: &Spill, at: usize| spill.stored().get(at).and_then(|field| field.1).map(Class::of_type);
        let column = |field: &Field| Compared {
            name: field.name.clone(),
            classes: (classes(input, field.slot), classes(earlier, field.slot)),
        };
        let (input_place, earlier_place) = checkpoint.get::<(MergePlace, MergePlace)>()?.unzip();
        Ok(Box::new(Differences {
            input: Merge::open(input, input_place)?,
            earlier: Merge::open(earlier, earlier_place)?,
            columns: fields.iter().map(column).collect(),
            key_names: self.key.iter().map(|name| name.get(step.scope())).collect::<Result<_>>()?,
            fields: self.with_change_field(fields, step.scope()).at("changes")?,
            key: Vec::new(),
        }))
    }
}

struct Compared {
    name: String,
    /// By its type in the input, and in the earlier version.
    classes: (Option<Class>, Option<Class>),
}

impl Compared {
    fn is_same(&self, now: &Value, then: &Value) -> Result<bool> {
        match (now, then) {
            // SQLite has no other way to store nested JSON than as text.
            (Value::Text(now) | Value::Json(now), Value::Text(then) | Value::Json(then)) => return Ok(now == then),
            _ if now == then => return Ok(true),
            _ => {}
        }
        match (Class::of(now), Class::of(then)) {
            (ours, theirs) if ours == theirs => {
                let (mut ours, mut theirs) = (Vec::new(), Vec::new());
                key::encode(now, false, &mut ours);
                key::encode(then, false, &mut theirs);
                Ok(ours == theirs)
            }
            // If the sides were read with different types, every item would seem to have changed.
            (Some(ours), Some(theirs)) if (Some(ours), Some(theirs)) == self.classes => {
                let fault = format!("`{}` is {} in the item, but {} in `since`", self.name, ours.name(), theirs.name());
                Err(Error::fatal(fault).hint("give both the same type"))
            }
            _ => Ok(false),
        }
    }
}

struct Differences {
    input: Merge,
    earlier: Merge,
    columns: Vec<Compared>,
    key_names: Vec<String>,
    fields: Fields,
    key: Vec<u8>,
}

impl Differences {
    fn are_same(&self, now: &Packed, then: &Packed) -> Result<bool> {
        let pairs = now.values(self.columns.len())?.zip(then.values(self.columns.len())?);
        let mut are_same = true;
        for (column, (now, then)) in self.columns.iter().zip(pairs) {
            are_same &= column.is_same(&now?, &then?)?;
        }
        Ok(are_same)
    }

    #[cold]
    fn repeated_key(&self, merge: &Merge, side: &str) -> Error {
        let repeat = Packed(merge.entry().map_or(&[], |(_, payload)| payload));
        let values: Vec<Value> = repeat.values(self.columns.len()).into_iter().flatten().flatten().collect();
        let value_of = |name: &String| Some(values.get(self.fields.find(name)?.slot)?.literal());
        let shown = self.key_names.iter().filter_map(value_of).collect::<Vec<_>>().join(", ");
        let names = listing(self.key_names.iter().map(String::as_str));
        Error::fatal(format_args!("changes: the key {names} is repeated in {side}: an earlier record has {shown} too"))
            .hint("the key must be unique on both sides")
            .at_line(repeat.place())
    }
}

impl ItemReader for Differences {
    fn open(&mut self, _: &StepContext, _: &Checkpoint) -> Result<Fields> {
        Ok(self.fields.clone())
    }

    fn read(&mut self, item: &mut NewItem<'_>) -> Result<bool> {
        let Some((order, now, then)) = first_of(&self.input, &self.earlier) else { return Ok(false) };
        let (now, then) = (Packed(now), Packed(then));
        let shown = if order == Ordering::Greater { &then } else { &now };
        shown.unpack(self.columns.len(), item)?;
        match order {
            Ordering::Less => item.push("added"),
            Ordering::Equal
                if self.are_same(&now, &then).map_err(|error| error.at("changes").at_line(now.place()))? =>
            {
                item.filter()
            }
            Ordering::Equal => item.push("changed"),
            Ordering::Greater => {
                item.push("removed");
                item.set_lineage(Lineage::Added);
            }
        }
        if order.is_le() && self.input.advance_past(&mut self.key)? {
            return Err(self.repeated_key(&self.input, "the input"));
        }
        if order.is_ge() && self.earlier.advance_past(&mut self.key)? {
            return Err(self.repeated_key(&self.earlier, "`since`"));
        }
        Ok(true)
    }

    fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint::of((self.input.place(), self.earlier.place())))
    }

    fn progress(&self) -> Option<f64> {
        fraction([&self.input, &self.earlier])
    }
}
