//! The values that a layout's templates see, and their slots: the numbers of an item and its file, then what it takes
//! from the item, and then the aggregates of a header or footer.

use std::collections::BTreeMap;

use super::plan::{Level, Plan};
use crate::{
    domain::{Result, Type, Value, text::name_key},
    expr::{Expression, FieldNames, FileProperty, Name, Slots, SourceProperty},
    item::{
        Fields, Row,
        sets::{RunningAggregates, packing::Unpacker},
        writer::{FileScope, entries::damaged},
    },
};

const NUMBERS: [Name; 4] =
    [Name::ItemNumber, Name::GroupNumber, Name::File(FileProperty::Key), Name::File(FileProperty::Number)];

/// What the templates take from an item.
pub(super) struct Inputs {
    /// Each with a spelling that is the same for all that mean it.
    names: Vec<(String, Name)>,
    /// How many of them, from the first, are spooled, because they are needed after the item has been encoded.
    pub spooled: usize,
}

/// Where an item has an input.
pub(super) enum Origin {
    Slot(usize),
    Source(SourceProperty),
}

/// One item's inputs, and what goes with them.
pub(super) struct Filling<'a>(pub Vec<Value<'a>>);

fn spelling(name: &Name) -> Option<String> {
    match name {
        Name::Bare(field) => Some(name_key(field)),
        Name::Source(property) => Some(format!("SOURCE.{property:?}")),
        _ => None,
    }
}

fn inputs_of<'e>(expressions: impl Iterator<Item = &'e Expression>) -> BTreeMap<String, Name> {
    expressions.flat_map(Expression::names).filter_map(|(name, _)| Some((spelling(name)?, name.clone()))).collect()
}

impl Inputs {
    pub fn of(plan: &Plan) -> Self {
        let of_numbered_item = plan.item.expressions.iter().take(if plan.is_numbered() { usize::MAX } else { 0 });
        let spooled = inputs_of(plan.levels.iter().flat_map(Level::expressions).chain(of_numbered_item));
        let mut others = inputs_of(plan.item.expressions.iter());
        others.retain(|spelling, _| !spooled.contains_key(spelling));
        Self { spooled: spooled.len(), names: spooled.into_iter().chain(others).collect() }
    }

    pub fn spooled_names(&self) -> Vec<String> {
        self.names[..self.spooled].iter().map(|(spelling, _)| spelling.clone()).collect()
    }

    pub fn origins(&self, fields: &Fields) -> Result<Vec<Origin>> {
        let origin = |(_, name): &(String, Name)| match name {
            Name::Source(property) => Ok(Origin::Source(*property)),
            Name::Bare(field) => Ok(Origin::Slot(fields.locate(field).transpose()?.unwrap_or_default().0)),
            other => Err(other.unavailable()),
        };
        self.names.iter().map(origin).collect()
    }

    pub fn with<'a>(&'a self, aggregates: Option<&'a RunningAggregates>) -> Names<'a> {
        Names { inputs: self, aggregates }
    }

    /// `numbers` are the item's and its group's. Without `packed` there is no item, and the inputs are null.
    pub fn unpack<'a>(
        &self,
        mut packed: Option<&mut Unpacker<'a>>,
        numbers: [u64; 2],
        file: &FileScope<'a>,
    ) -> Result<Filling<'a>> {
        let mut values = Vec::with_capacity(NUMBERS.len() + self.names.len());
        values.extend(numbers.map(|number| Value::Int(number as i64)));
        values.extend([file.key.borrowed(), Value::Int(file.number as i64)]);
        for _ in 0..self.spooled {
            values.push(packed.as_mut().map_or(Some(Value::Null), |packed| packed.value("")).ok_or_else(damaged)?);
        }
        values.resize(NUMBERS.len() + self.names.len(), Value::Null);
        Ok(Filling(values))
    }
}

impl<'a> Filling<'a> {
    /// Its numbers aren't known yet.
    pub fn of_row(row: &'a Row, origins: &[Origin]) -> Self {
        let inputs = origins.iter().map(|origin| match origin {
            Origin::Slot(slot) => row.value(*slot),
            Origin::Source(property) => row.source(*property),
        });
        Self(std::iter::repeat_n(Value::Null, NUMBERS.len()).chain(inputs).collect())
    }

    pub fn inputs(&self) -> &[Value<'a>] {
        &self.0[NUMBERS.len()..]
    }
}

impl Slots for Filling<'_> {
    fn slot(&self, at: usize) -> Value<'_> {
        self.0[at].borrowed()
    }

    fn source(&self, _: SourceProperty) -> Value<'_> {
        Value::Null
    }
}

pub(super) struct Names<'a> {
    inputs: &'a Inputs,
    aggregates: Option<&'a RunningAggregates>,
}

impl FieldNames for Names<'_> {
    fn locate(&self, _: &str) -> Option<Result<(usize, Option<Type>)>> {
        None
    }

    fn locate_name(&self, name: &Name) -> Option<usize> {
        let input = |wanted| self.inputs.names.iter().position(|(spelling, _)| *spelling == wanted);
        NUMBERS.iter().position(|number| number == name).or_else(|| Some(NUMBERS.len() + input(spelling(name)?)?))
    }

    fn locate_aggregate(&self, source: &str) -> Option<(usize, Option<Type>)> {
        Some((NUMBERS.len() + self.inputs.names.len() + self.aggregates?.position(source)?, None))
    }
}
