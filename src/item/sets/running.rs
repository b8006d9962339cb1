//! Aggregates over items that come in their groups already, and so need no sorting.

use std::collections::HashSet;

use super::{
    accumulator::{Accumulator, Aggregate},
    argument::Argument,
};
use crate::{
    domain::{At, Error, Result, Value, shrink_factor},
    expr::{AggregateCall, AggregateFunction as Function, FieldNames, Scope, Slots},
    item::key::{self, Class},
};

/// What a `count(distinct)` holds before it moves to a temporary file.
const DISTINCT_BYTES: usize = 4 << 20;

/// Some aggregates, ready to be worked out for one group after another.
pub(crate) struct RunningAggregates(Vec<(String, Aggregate, Argument)>);

/// What they remember of a group so far.
pub(crate) struct RunningTotals<'a> {
    aggregates: &'a RunningAggregates,
    states: Vec<(Accumulator, Option<Class>, Seen)>,
}

impl RunningAggregates {
    pub fn compile(calls: &[AggregateCall], scope: &dyn Scope, fields: &dyn FieldNames) -> Result<Self> {
        let compile = |call: &AggregateCall| {
            Ok((call.source.clone(), Aggregate::of(call, scope)?, Argument::compile(call, scope, fields)?))
        };
        calls.iter().map(compile).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Its place among the results.
    pub fn position(&self, source: &str) -> Option<usize> {
        self.0.iter().position(|(known, ..)| known == source)
    }

    /// Fails if an argument can't be worked out for this item.
    pub fn check(&self, item: &impl Slots) -> Result<()> {
        self.0.iter().try_for_each(|(.., argument)| argument.evaluate(item).map(drop))
    }

    pub fn start(&self) -> RunningTotals<'_> {
        let states = self.0.iter().map(|(_, aggregate, _)| (aggregate.start(), None, Seen::default())).collect();
        RunningTotals { aggregates: self, states }
    }
}

impl RunningTotals<'_> {
    pub fn add(&mut self, item: &impl Slots) -> Result<()> {
        for ((source, aggregate, argument), (accumulator, class, seen)) in
            self.aggregates.0.iter().zip(&mut self.states)
        {
            let value = argument.evaluate(item)?;
            let Some(found) = Class::of(&value) else { continue };
            if argument.is_compared() && *class.get_or_insert(found) != found {
                let (before, now) = (class.unwrap_or(found).name(), found.name());
                return Err(Error::fatal(format_args!("`{source}` can't compare {before} with {now}"))
                    .hint("declare the field in the reader's `types`"));
            }
            if aggregate.function != Function::CountDistinct || seen.is_new(&value).at(format_args!("`{source}`"))? {
                aggregate.add(accumulator, value)?;
            }
        }
        Ok(())
    }

    pub fn results(self) -> Result<Vec<Value<'static>>> {
        let both = self.aggregates.0.iter().zip(self.states);
        both.map(|((source, aggregate, _), (total, ..))| aggregate.result(total).at(format_args!("`{source}`")))
            .collect()
    }
}

/// The different values so far: the first ones in memory, and any further ones in a temporary database.
#[derive(Default)]
struct Seen {
    first: HashSet<Vec<u8>>,
    bytes: usize,
    further: Option<Box<rusqlite::Connection>>,
}

impl Seen {
    fn is_new(&mut self, value: &Value) -> Result<bool> {
        let mut encoded = Vec::new();
        key::encode(value, false, &mut encoded);
        if self.first.contains(&encoded) {
            return Ok(false);
        }
        if let Some(further) = &self.further {
            return Ok(further.prepare_cached("INSERT OR IGNORE INTO seen VALUES (?)")?.execute([encoded])? == 1);
        }
        self.bytes += encoded.capacity() + 2 * size_of::<Vec<u8>>();
        self.first.insert(encoded);
        if self.bytes > DISTINCT_BYTES / shrink_factor() as usize {
            // SQLite gives a database without a name a file that vanishes with the process.
            let further = rusqlite::Connection::open("")?;
            further.execute_batch(
                "PRAGMA journal_mode = OFF; PRAGMA cache_size = -8000;
                 CREATE TABLE seen (value BLOB PRIMARY KEY) WITHOUT ROWID; BEGIN",
            )?;
            self.further = Some(Box::new(further));
        }
        Ok(true)
    }
}
