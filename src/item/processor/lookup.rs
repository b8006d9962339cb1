use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    ranges::{self, AsNumbers, Between, ValueRange},
    stage::{Effect, PureStage},
};
use crate::{
    domain::{At, Blame, Error, ErrorKind, LineOrigin, Result, Value},
    expr::{Compiled, Expression, FromText, Scope, Templated},
    item::{
        Checkpoint, Fields, Row, RowMut, StepContext,
        key::{self, Class},
        reader::{Pace, Reader, for_each_frame},
        records::Records,
        take::{self, Take, their_field},
    },
};

/// The table is held in memory, at about 150 bytes a row plus its text.
const MAX_ROWS: usize = 20_000_000;

/// Appends fields from a table that is loaded once.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Lookup")]
pub(crate) struct Options {
    pub(super) read: Reader,
    /// Each key field of the table, with the expression on the item that it must equal.
    #[serde(default, rename = "match")]
    key: IndexMap<String, Expression>,
    between: Option<Between>,
    /// The table's fields to append: a list, or a map from new names to them.
    #[serde(default)]
    take: Take,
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

/// A field of the table, and what on the item is compared with it.
struct Comparison {
    name: String,
    slot: usize,
    expression: Compiled,
    /// Of the table's values.
    class: Option<Class>,
}

impl Comparison {
    fn new(name: &str, expression: &Expression, sides: (&Fields, &Fields), scope: &dyn Scope) -> Result<Self> {
        let (ours, theirs) = sides;
        let slot = their_field(theirs, name).at("look-up")?.slot;
        Ok(Self { name: name.into(), slot, expression: expression.compile(scope, ours)?, class: None })
    }

    fn check(&self, value: &Value) -> Result<()> {
        match (Class::of(value), self.class) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                let (kind, value, name) = (value.type_name(), value.literal(), &self.name);
                let fault =
                    format!("can't match {kind} {value} with the look-up's `{name}`, which is {}", theirs.name());
                Err(Error::fatal(fault).hint("give both the same type"))
            }
            _ => Ok(()),
        }
    }

    fn learn(&mut self, theirs: &Value) -> Result<()> {
        self.class = self.class.or(Class::of(theirs));
        self.check(theirs)
    }

    /// Appends the item's value as a key. False for a null, which matches nothing.
    #[inline]
    fn encode(&self, row: &Row, key: &mut Vec<u8>) -> Result<bool> {
        let value = self.expression.evaluate(row)?;
        self.check(&value)?;
        key::encode(&value, false, key);
        Ok(!value.is_null())
    }
}

struct Ranges {
    /// With the start of each range.
    comparison: Comparison,
    end_slot: usize,
    includes_end: bool,
    /// By the place of their key.
    by_key: Vec<Vec<ValueRange>>,
    as_numbers: Option<AsNumbers>,
}

impl Ranges {
    fn arrange(&mut self) -> Result<()> {
        self.as_numbers = self.as_numbers.take().and_then(AsNumbers::arranged);
        self.by_key.iter_mut().try_for_each(|of_one_key| ranges::arrange(of_one_key))
    }
}

pub(super) struct Lookup {
    parts: Vec<Comparison>,
    /// Each key with its row.
    keys: IndexMap<Box<[u8]>, usize>,
    ranges: Option<Ranges>,
    /// Each taken field's slot in the table and in the item.
    slots: Vec<(usize, usize)>,
    /// The taken values, row after row.
    values: Vec<Value<'static>>,
    rows: usize,
    missing: Missing,
}

impl Options {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        match &self.between {
            None if self.key.is_empty() => Err("a look-up needs `match`, `between` or both"),
            Some(between) if between.to.is_some() == between.before.is_some() => {
                Err("`between` needs either `to` or `before`")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn load(&self, step: &StepContext, fields: &mut Fields) -> Result<Lookup> {
        self.read_table(step, fields).map_err(|error| error.with_line_from(LineOrigin::LookUp))
    }

    fn read_table(&self, step: &StepContext, fields: &mut Fields) -> Result<Lookup> {
        let of_table = |error: Error| error.blaming(Blame::OtherSide).at("look-up");
        let mut source = self.read.source(&step.apart()).map_err(of_table)?;
        let theirs = source.open(&Checkpoint::default(), Pace::unchecked()).map_err(of_table)?.fields;
        let loaded = self.compile(step.scope(), fields, &theirs).and_then(|mut lookup| {
            let add = |records: &Records| step.stop.check().and_then(|()| lookup.add_rows(records));
            for_each_frame(&mut *source, add).map_err(of_table)?;
            lookup.ranges.iter_mut().try_for_each(Ranges::arrange).map_err(of_table)?;
            source.warnings().into_iter().for_each(|warning| step.warn(format_args!("look-up: {warning}")));
            Ok(lookup)
        });
        let closed = source.close().at("look-up");
        loaded.and_then(|lookup| closed.map(|()| lookup))
    }

    fn compile(&self, scope: &dyn Scope, ours: &mut Fields, theirs: &Fields) -> Result<Lookup> {
        let compare = |name: &str, expression| Comparison::new(name, expression, (ours, theirs), scope);
        let parts = self.key.iter().map(|(name, expression)| compare(name, expression)).collect::<Result<_>>()?;
        let ranges = self.between.as_ref().map(|between| {
            let end = Templated::optional(&between.to.clone().or_else(|| between.before.clone()), scope)?;
            Result::<_>::Ok(Ranges {
                comparison: compare(&between.from.get(scope)?, &between.value)?,
                end_slot: their_field(theirs, &end.unwrap_or_default()).at("look-up")?.slot,
                includes_end: between.to.is_some(),
                by_key: Vec::new(),
                as_numbers: Some(AsNumbers::default()),
            })
        });
        let ranges = ranges.transpose()?;
        let taken = self.take.fields(theirs, scope).at("look-up")?;
        let slots = taken.iter().map(|field| Ok((field.slot, take::append(ours, &field.name, field.kind)?)));
        Ok(Lookup {
            parts,
            keys: IndexMap::new(),
            ranges,
            slots: slots.collect::<Result<_>>().at("look-up")?,
            values: Vec::new(),
            rows: 0,
            missing: Templated::optional(&self.missing, scope)?.unwrap_or(Missing::Error),
        })
    }
}

impl Lookup {
    fn add_rows(&mut self, records: &Records) -> Result<()> {
        for record in 0..records.len() {
            let added = match records.refusals(record..record + 1) {
                [(_, refusal)] => Err(refusal.error.clone()),
                _ => self.add_row(&Row::of_record(records, record), || records.place(record).to_string()),
            };
            added.map_err(|error| error.at_line(records.place(record)))?;
        }
        Ok(())
    }

    fn add_row(&mut self, row: &Row, place: impl Fn() -> String) -> Result<()> {
        let mut key = Vec::new();
        for part in &mut self.parts {
            part.learn(&row.value(part.slot))?;
            key::encode(&row.value(part.slot), false, &mut key);
        }
        if self.parts.iter().any(|part| row.value(part.slot).is_null()) {
            return Ok(());
        }
        let (place_of_key, earlier) = self.keys.insert_full(key.into(), self.rows);
        match &mut self.ranges {
            Some(ranges) => {
                let (from, until) = (row.value(ranges.comparison.slot), row.value(ranges.end_slot));
                ranges.comparison.learn(&from).and_then(|()| ranges.comparison.learn(&until))?;
                ranges.by_key.resize_with(self.keys.len(), Vec::new);
                let range = ValueRange::new(&from, &until, ranges.includes_end, self.rows, &place())?;
                ranges.by_key[place_of_key].extend(range);
                let with_range =
                    |known: AsNumbers| known.with(place_of_key, &from, &until, ranges.includes_end, self.rows);
                ranges.as_numbers = ranges.as_numbers.take().and_then(with_range);
            }
            None if earlier.is_some() => {
                let shown = self.parts.iter().map(|part| format!("{} = {}", part.name, row.value(part.slot).literal()));
                return Err(Error::fatal(format_args!("the key {} is repeated", shown.collect::<Vec<_>>().join(", "))));
            }
            None => {}
        }
        self.values.extend(self.slots.iter().map(|(theirs, _)| row.value(*theirs).into_owned()));
        self.rows += 1;
        match self.rows {
            ..=MAX_ROWS => Ok(()),
            _ => Err(Error::fatal("the table has over 20 million rows").hint("use `join` instead")),
        }
    }

    /// The table's row for an item.
    fn find(&self, row: &Row, key: &mut Vec<u8>) -> Result<Option<usize>> {
        key.clear();
        let mut is_whole = true;
        for part in &self.parts {
            is_whole &= part.encode(row, key)?;
        }
        let found = self.keys.get_full(key.as_slice()).filter(|_| is_whole);
        let Some(ranges) = &self.ranges else { return Ok(found.map(|(_, _, row)| *row)) };
        key.clear();
        let has_value = ranges.comparison.encode(row, key)?;
        let Some((place_of_key, ..)) = found.filter(|_| has_value) else { return Ok(None) };
        let held_by = ranges::find(&ranges.by_key[place_of_key], key).map(|range| range.row);
        if let Some(as_numbers) = &ranges.as_numbers {
            as_numbers.check(place_of_key, &ranges.comparison.expression.evaluate(row)?, held_by)?;
        }
        Ok(held_by)
    }

    #[cold]
    fn no_match(&self, row: &Row) -> Error {
        let equal = self.parts.iter().map(|part| format!("{} = {}", part.name, part.expression.explain(row)));
        let held = self
            .ranges
            .iter()
            .map(|ranges| format!("a range that holds {}", ranges.comparison.expression.explain(row)));
        let wanted = equal.chain(held).collect::<Vec<_>>().join(" and ");
        Error::new(ErrorKind::Invalid, format_args!("the look-up has no row with {wanted}"))
    }
}

impl PureStage for Lookup {
    fn apply(&self, row: &mut RowMut) -> Result<Effect> {
        let mut key = std::mem::take(row.scratch);
        let found = self.find(&row.row(), &mut key);
        *row.scratch = key;
        match (found?, &self.missing) {
            (Some(found), _) => {
                let values = &self.values[found * self.slots.len()..];
                self.slots.iter().zip(values).for_each(|((_, slot), value)| row.set(*slot, value));
            }
            (None, Missing::Empty) => {}
            (None, Missing::Filter) => return Ok(Effect::Filter),
            (None, Missing::Error) => return Err(self.no_match(&row.row())),
        }
        Ok(Effect::Keep)
    }
}
