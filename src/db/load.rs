//! What a writer tells a driver about the rows that it will load.

use std::ops::Range;

use super::bytes::spells_bytes;
use crate::domain::{Error, Type, Value, text::listing};

/// Rows on their way into a database, without a copy.
pub(crate) trait Rows {
    fn count(&self) -> usize;
    fn value(&self, row: usize, field: usize) -> Value<'_>;
    /// Appends all the values of some rows. Fetched together, they wait for memory once and not one by one.
    fn gather<'a>(&'a self, rows: Range<usize>, values: &mut Vec<Value<'a>>);
}

/// One of the values of each row.
#[derive(Clone, Debug)]
pub(crate) struct LoadField {
    /// The name of its column, or of its parameter.
    pub name: String,
    /// What its values are expected to be. A reader that has only seen the first items may be wrong.
    pub kind: Option<Type>,
}

/// Rows for a table that exists.
pub(crate) struct TableLoad<'a> {
    pub table: &'a str,
    pub fields: &'a [LoadField],
    /// The positions of the key's fields. The last row of a key wins.
    pub upsert: &'a [usize],
    /// Whether `create` may have made the table, in this run or an earlier one, and guessed its types.
    pub creates: bool,
    /// Whether an earlier execution of the step has committed rows.
    pub has_committed: bool,
}

impl TableLoad<'_> {
    /// For a database that knows no unique key on the `upsert` fields.
    pub(super) fn missing_key(&self) -> Error {
        let key = listing(self.upsert.iter().map(|at| self.fields[*at].name.as_str()));
        Error::fatal(format_args!("it has no unique key on {key}, which `upsert` needs")).hint("create a unique index")
    }
}

/// A column for `create` to make.
pub(crate) struct NewColumn {
    pub(super) name: String,
    pub(super) kind: Option<Type>,
    pub(super) holds_bytes: bool,
}

impl NewColumn {
    /// The first items' values type a column for which the field doesn't.
    pub fn new<'a>(field: &LoadField, sample: impl Iterator<Item = Value<'a>> + Clone) -> Self {
        let kind = field.kind.or_else(|| sample.clone().filter_map(|value| value.kind()).reduce(Type::widen));
        let is_bytes = |value: Value| value.is_null() || value.as_str().is_some_and(spells_bytes);
        let holds_bytes = field.kind.is_none() && kind.is_some() && sample.into_iter().all(is_bytes);
        Self { name: field.name.clone(), kind, holds_bytes }
    }
}

/// How many of the rows go in the next INSERT. Rounding down to a power of two keeps the prepared statements few.
pub(super) fn insert_size(rows: usize, most: usize) -> usize {
    if rows >= most { most } else { 1 << rows.max(1).ilog2() }
}
