//! `lookup.between`: the rows of one key, each good for a range of values.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    domain::{Error, Result, Value},
    expr::{Expression, Templated},
    item::key,
};

/// Picks the row whose range holds a value. A null end is open.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Between {
    /// An expression on the item.
    pub value: Expression,
    /// The table's field with the first value of each range.
    pub from: Templated<String>,
    /// The table's field with the last value.
    pub to: Option<Templated<String>>,
    /// In place of `to`: the field with the first value that is no longer in the range.
    pub before: Option<Templated<String>>,
}

pub(super) struct ValueRange {
    /// As keys. The first is in the range, and the second is not.
    start: Box<[u8]>,
    end: Box<[u8]>,
    pub row: usize,
    /// For messages.
    shown: Box<str>,
    is_text: bool,
}

impl ValueRange {
    /// None for a range that holds nothing.
    pub fn new(from: &Value, until: &Value, includes_end: bool, row: usize, place: &str) -> Result<Option<Self>> {
        let (mut start, mut end) = (Vec::new(), Vec::new());
        if !from.is_null() {
            key::encode(from, false, &mut start);
        }
        key::encode(until, false, &mut end);
        let word = if includes_end { "to" } else { "before" };
        let shown = format!("{} {word} {} ({place})", from.literal(), until.literal());
        let is_text = from.as_str().or(until.as_str()).is_some();
        if end < start {
            let error = Error::fatal(format_args!("the range {shown} ends before it begins"));
            return Err(advise_types(error, is_text));
        }
        // No other value's key lies between a key and that key with a further byte.
        end.extend(includes_end.then_some(0));
        Ok((start < end).then(|| Self { start: start.into(), end: end.into(), row, shown: shown.into(), is_text }))
    }
}

/// Numbers and dates that are left as text fall in another order than was meant.
fn advise_types(error: Error, is_text: bool) -> Error {
    if is_text { error.hint("declare its fields in the reader's `types`") } else { error }
}

/// Puts them in order, and refuses any that overlap.
pub(super) fn arrange(ranges: &mut [ValueRange]) -> Result<()> {
    ranges.sort_by(|a, b| a.start.cmp(&b.start));
    match ranges.windows(2).find(|pair| pair[1].start < pair[0].end) {
        Some(pair) => {
            let error = Error::fatal(format_args!("the ranges {} and {} overlap", pair[0].shown, pair[1].shown));
            Err(advise_types(error, pair[0].is_text))
        }
        None => Ok(()),
    }
}

/// The same ranges as numbers, where all their ends are numerals that were left as text. Codes are meant as text and
/// amounts as numbers, so an item for which the two readings differ is refused.
#[derive(Default)]
pub(super) struct AsNumbers {
    /// By the place of their key.
    by_key: Vec<Vec<ValueRange>>,
}

fn numeral(value: &Value) -> Option<Value<'static>> {
    if value.is_null() { Some(Value::Null) } else { Some(Value::Decimal(value.as_str()?.trim().parse().ok()?)) }
}

impl AsNumbers {
    /// None if this range can't be read so.
    pub fn with(mut self, key: usize, from: &Value, until: &Value, includes_end: bool, row: usize) -> Option<Self> {
        let range = ValueRange::new(&numeral(from)?, &numeral(until)?, includes_end, row, "").ok()?;
        self.by_key.resize_with(self.by_key.len().max(key + 1), Vec::new);
        self.by_key[key].extend(range);
        Some(self)
    }

    /// None if they overlap, and so can only be meant as text.
    pub fn arranged(mut self) -> Option<Self> {
        self.by_key.iter_mut().try_for_each(|ranges| arrange(ranges)).is_ok().then_some(self)
    }

    /// `as_text` is the row that the value has as text.
    pub fn check(&self, key: usize, value: &Value, as_text: Option<usize>) -> Result<()> {
        let (Some(number), mut encoded) = (numeral(value), Vec::new()) else { return Ok(()) };
        key::encode(&number, false, &mut encoded);
        if find(&self.by_key[key], &encoded).map(|range| range.row) == as_text {
            return Ok(());
        }
        Err(Error::fatal(format_args!(
            "the look-up gives one result for {} as text, and another as a number",
            value.literal()
        ))
        .hint("declare it and the ranges' fields in `types`; if they are codes, give all of them one length"))
    }
}

/// `value` is a key, and not null.
pub(super) fn find<'r>(arranged: &'r [ValueRange], value: &[u8]) -> Option<&'r ValueRange> {
    arranged[..arranged.partition_point(|range| *range.start <= *value)].last().filter(|range| *value < *range.end)
}
