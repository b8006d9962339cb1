use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ItemProcessor, Verdict};
use crate::{
    domain::{At, Error, Result, Type, Value},
    expr::{Compiled, Expression, FromText, Templated},
    item::{Batch, Checkpoint, Fate, Fields, ItemMut, ItemReader, StepContext, reader::Reader},
};

/// The table is held in memory, at about 150 bytes a row plus its text.
const MAX_ROWS: usize = 20_000_000;

/// Appends fields from a table that is loaded once.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Lookup")]
pub(crate) struct Options {
    read: Reader,
    /// Each key field of the table, with the expression on the item that it must equal.
    #[serde(rename = "match")]
    key: IndexMap<String, Expression>,
    /// The table's fields to append.
    #[serde(default)]
    take: Vec<Templated<String>>,
    /// What to do when nothing matches: error (default), filter or empty.
    missing: Option<Templated<Missing>>,
}

enum Missing {
    Error,
    Filter,
    Empty,
}

impl FromText for Missing {
    fn from_text(text: &str) -> Result<Self, String> {
        match text {
            "error" => Ok(Self::Error),
            "filter" => Ok(Self::Filter),
            "empty" => Ok(Self::Empty),
            _ => Err(format!("`missing` can't be `{text}`; choose from error, filter and empty")),
        }
    }
}

struct KeyPart {
    name: String,
    expression: Compiled,
    /// The type of the table's values, with all numbers as decimals.
    kind: Option<Type>,
}

pub(super) struct Lookup {
    parts: Vec<KeyPart>,
    /// Where each key's row starts in `values`.
    rows: HashMap<Box<[u8]>, usize>,
    values: Vec<Value<'static>>,
    slots: Vec<usize>,
    missing: Missing,
    key: Vec<u8>,
}

impl KeyPart {
    /// Equal values give equal bytes: 1 matches 1.0. False for a null, which matches nothing.
    fn encode(&mut self, value: &Value, key: &mut Vec<u8>) -> Result<bool> {
        let Some(kind) = value.kind().map(|kind| if kind.is_number() { Type::Decimal } else { kind }) else {
            return Ok(false);
        };
        let theirs = *self.kind.get_or_insert(kind);
        if theirs != kind {
            let (name, theirs) = (&self.name, if theirs.is_number() { "a number" } else { theirs.name() });
            return Err(Error::fatal(format_args!(
                "can't match {} {} with the look-up's `{name}`, which is {theirs}; give both the same type",
                value.type_name(),
                value.literal()
            )));
        }
        let start = key.len();
        match value {
            Value::Decimal(number) => Value::Decimal(number.normalize()).write_text(key),
            other => other.write_text(key),
        }
        key.extend_from_slice(&((key.len() - start) as u32).to_le_bytes());
        Ok(true)
    }
}

impl Options {
    pub(super) fn load(&self, step: &StepContext, fields: &mut Fields) -> Result<Lookup> {
        if self.key.is_empty() {
            return Err(Error::fatal("the look-up's `match` is empty; name a key field"));
        }
        let part = |(name, expression): (&String, &Expression)| {
            Ok(KeyPart { name: name.clone(), expression: expression.compile(step.scope(), fields)?, kind: None })
        };
        let mut lookup = Lookup {
            parts: self.key.iter().map(part).collect::<Result<_>>()?,
            rows: HashMap::new(),
            values: Vec::new(),
            slots: Vec::new(),
            missing: Templated::optional(&self.missing, step.scope())?.unwrap_or(Missing::Error),
            key: Vec::new(),
        };
        // The table's preamble and footer must not replace those of the step's own input.
        let apart = StepContext { values: Arc::default(), ..step.clone() };
        let mut reader = self.read.build(&apart).at("look-up")?;
        let theirs = reader.open(&apart, &Checkpoint::default()).at("look-up")?;
        let filled = self.fill(&mut lookup, &mut *reader, &theirs, fields, step);
        filled.and(reader.close()).at("look-up").map(|()| lookup)
    }

    fn fill(
        &self,
        lookup: &mut Lookup,
        reader: &mut dyn ItemReader,
        theirs: &Fields,
        fields: &mut Fields,
        step: &StepContext,
    ) -> Result<()> {
        // An empty table may not know its fields.
        let locate = |name: &str| match theirs.provisional {
            true => Ok((name.to_string(), 0, None)),
            false => theirs.get(name).map(|field| (field.name.clone(), field.slot, field.kind)),
        };
        let key_slots: Vec<usize> = self.key.keys().map(|name| Ok(locate(name)?.1)).collect::<Result<_>>()?;
        let mut taken = Vec::new();
        for name in &self.take {
            let (name, slot, kind) = locate(&name.get(step.scope())?)?;
            let clash =
                |_| Error::fatal(format_args!("the item already has a field `{name}`; rename or drop it first"));
            lookup.slots.push(fields.append(&name, kind).map_err(clash)?);
            taken.push(slot);
        }
        let (mut batch, label, mut count) = (Batch::default(), self.read.label().into(), 0);
        while batch.read_from(reader, theirs.width(), (&label, count + 1))? {
            if let Fate::Refused(_, error) = &batch.records[0].fate {
                return Err(Error::fatal(error).at(batch.place(0)));
            }
            let (item, mut key, mut is_whole) = (batch.item_as_read(0, theirs), Vec::new(), true);
            for (part, slot) in lookup.parts.iter_mut().zip(&key_slots) {
                is_whole &= part.encode(&item.value(*slot), &mut key).map_err(|error| error.at(batch.place(0)))?;
            }
            if is_whole && lookup.rows.insert(key.into(), lookup.values.len()).is_some() {
                let shown = lookup
                    .parts
                    .iter()
                    .zip(&key_slots)
                    .map(|(part, slot)| format!("{} = {}", part.name, item.value(*slot).literal()));
                return Err(Error::fatal(format_args!("the key {} is repeated", shown.collect::<Vec<_>>().join(", ")))
                    .at(batch.place(0)));
            }
            lookup.values.extend(taken.iter().map(|slot| item.value(*slot).into_owned()));
            if lookup.rows.len() > MAX_ROWS {
                return Err(Error::fatal("the table has over 20 million rows; join it in SQL instead"));
            }
            step.stop.check()?;
            batch.clear();
            count += 1;
        }
        Ok(())
    }
}

impl ItemProcessor for Lookup {
    fn process(&mut self, item: &mut ItemMut<'_>) -> Result<Verdict> {
        self.key.clear();
        let mut is_whole = true;
        for part in &mut self.parts {
            let value = part.expression.evaluate(&item.as_item())?.into_owned();
            is_whole &= part.encode(&value, &mut self.key)?;
        }
        match (self.rows.get(self.key.as_slice()).filter(|_| is_whole), &self.missing) {
            (Some(start), _) => {
                self.slots.iter().zip(&self.values[*start..]).for_each(|(slot, value)| item.set_slot(*slot, value))
            }
            (None, Missing::Empty) => {}
            (None, Missing::Filter) => return Ok(Verdict::Filter),
            (None, Missing::Error) => {
                let wanted = self
                    .parts
                    .iter()
                    .map(|part| format!("{} = {}", part.name, part.expression.explain(&item.as_item())));
                return Err(Error::invalid(format_args!(
                    "the look-up has no row with {}",
                    wanted.collect::<Vec<_>>().join(" and ")
                )));
            }
        }
        Ok(Verdict::Keep)
    }
}
