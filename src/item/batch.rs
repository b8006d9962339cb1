//! The recycled buffer that carries whole chunks from the reading thread to the writing one, and views of its items.

use std::{borrow::Cow, ops::Range, sync::Arc};

use chrono::{DateTime, NaiveDate, Utc};
use rust_decimal::Decimal;

use super::{Checkpoint, Fields};
use crate::{
    domain::{Error, Phase, Result, Value},
    expr::Slots,
};

/// A value whose text, if it has any, lies in the batch's one string.
#[derive(Clone, Copy)]
enum Cell {
    Null,
    Text(usize, usize),
    Json(usize, usize),
    Int(i64),
    Decimal(Decimal),
    Float(f64),
    Bool(bool),
    Date(NaiveDate),
    Timestamp(DateTime<Utc>),
}

impl Cell {
    #[inline(always)]
    fn store(value: &Value, text: &mut String) -> Self {
        let start = text.len();
        match value {
            Value::Null => Self::Null,
            Value::Text(content) => {
                text.push_str(content);
                Self::Text(start, text.len())
            }
            Value::Json(content) => {
                text.push_str(content);
                Self::Json(start, text.len())
            }
            Value::Int(number) => Self::Int(*number),
            Value::Decimal(number) => Self::Decimal(*number),
            Value::Float(number) => Self::Float(*number),
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Date(day) => Self::Date(*day),
            Value::Timestamp(instant) => Self::Timestamp(*instant),
        }
    }

    #[inline(always)]
    fn load<'a>(cell: Option<&Self>, text: &'a str) -> Value<'a> {
        match cell.copied().unwrap_or(Self::Null) {
            Self::Null => Value::Null,
            Self::Text(start, end) => Value::Text(Cow::Borrowed(&text[start..end])),
            Self::Json(start, end) => Value::Json(Cow::Borrowed(&text[start..end])),
            Self::Int(number) => Value::Int(number),
            Self::Decimal(number) => Value::Decimal(number),
            Self::Float(number) => Value::Float(number),
            Self::Bool(truth) => Value::Bool(truth),
            Self::Date(day) => Value::Date(day),
            Self::Timestamp(instant) => Value::Timestamp(instant),
        }
    }
}

/// What has become of a record so far.
pub(crate) enum Fate {
    Kept,
    Filtered,
    Refused(Phase, Error),
}

pub(crate) struct Record {
    read: Range<usize>,
    processed: Range<usize>,
    /// Empty where the reader has no text to show for it.
    raw: Range<usize>,
    source: u32,
    pub line: u64,
    pub fate: Fate,
}

/// Where a chunk ends in its batch, and where the reader then stood.
pub(crate) struct ChunkEnd {
    pub records: usize,
    pub reader: Checkpoint,
    pub fraction: Option<f64>,
    /// False for a piece of a chunk, cut off so that a flood of skipped records can't fill the memory.
    pub is_whole: bool,
    pub is_last: bool,
    pub retries: u64,
}

#[derive(Default)]
pub(crate) struct Batch {
    text: String,
    read: Vec<Cell>,
    processed: Vec<Cell>,
    sources: Vec<Arc<str>>,
    pub records: Vec<Record>,
    pub chunks: Vec<ChunkEnd>,
    /// How many records the reading thread has already processed.
    pub processed_ahead: usize,
}

impl Batch {
    /// Keeps the memory.
    pub fn clear(&mut self) {
        self.text.clear();
        self.read.clear();
        self.processed.clear();
        self.sources.clear();
        self.records.clear();
        self.chunks.clear();
        self.processed_ahead = 0;
    }

    /// About how much memory the records take before they are processed.
    pub fn bytes(&self) -> usize {
        self.text.len() + self.read.len() * size_of::<Cell>() + self.records.len() * size_of::<Record>()
    }

    /// Adds the reader's next record, a bad one too. False at the end of the input.
    /// `origin` stands in for a reader that doesn't say where its records come from.
    #[inline]
    pub fn read_from(
        &mut self,
        reader: &mut dyn super::ItemReader,
        width: usize,
        origin: (&Arc<str>, u64),
    ) -> Result<bool> {
        let start = self.read.len();
        let mut item = NewItem { batch: self, raw: 0..0, line: origin.1, has_source: false };
        let result = reader.read(&mut item);
        if !item.has_source {
            item.set_source(origin.0);
        }
        let (raw, line) = (item.raw, item.line);
        let fate = match result {
            Ok(true) if self.read.len() - start == width => Fate::Kept,
            Ok(true) => {
                let given = self.read.len() - start;
                return Err(Error::fatal(format_args!("the reader gave {given} values for its {width} fields")));
            }
            Err(error) if error.is_skippable() => Fate::Refused(Phase::Read, error),
            ended => {
                self.read.truncate(start);
                return ended;
            }
        };
        let source = self.sources.len() as u32 - 1;
        self.records.push(Record { read: start..self.read.len(), processed: 0..0, raw, source, line, fate });
        Ok(true)
    }

    /// Starts processing a record, on a copy of its cells. Records are processed one after another.
    #[inline]
    pub fn begin_processing(&mut self, record: usize) {
        let (record, start) = (&mut self.records[record], self.processed.len());
        self.processed.extend_from_slice(&self.read[record.read.clone()]);
        record.processed = start..start;
    }

    #[inline]
    pub fn item_mut<'a>(&'a mut self, record: usize, fields: &'a mut Fields) -> ItemMut<'a> {
        ItemMut {
            start: self.records[record].processed.start,
            text: &mut self.text,
            cells: &mut self.processed,
            fields,
        }
    }

    #[inline]
    pub fn end_processing(&mut self, record: usize) {
        self.records[record].processed.end = self.processed.len();
    }

    /// A record as its processors left it.
    #[inline]
    pub fn item<'a>(&'a self, record: usize, fields: &'a Fields) -> Item<'a> {
        Item { text: &self.text, cells: &self.processed[self.records[record].processed.clone()], fields }
    }

    /// A record as it was read.
    pub fn item_as_read<'a>(&'a self, record: usize, fields: &'a Fields) -> Item<'a> {
        Item { text: &self.text, cells: &self.read[self.records[record].read.clone()], fields }
    }

    pub fn source(&self, record: usize) -> &str {
        &self.sources[self.records[record].source as usize]
    }

    /// The input as it was read; for a reader without text, the item as JSON.
    pub fn raw(&self, record: usize, fields: &Fields) -> String {
        match &self.records[record] {
            found if found.raw.is_empty() && !found.read.is_empty() => self.item_as_read(record, fields).to_json(),
            found => self.text[found.raw.clone()].into(),
        }
    }

    /// "orders.csv, line 26"
    pub fn place(&self, record: usize) -> String {
        format!("{}, line {}", self.source(record), self.records[record].line)
    }
}

/// The item that a reader is filling.
pub struct NewItem<'a> {
    batch: &'a mut Batch,
    raw: Range<usize>,
    line: u64,
    has_source: bool,
}

impl NewItem<'_> {
    /// Gives the next field its value. Every field needs one, in the order of the reader's [`Fields`].
    #[inline(always)]
    pub fn push<'v>(&mut self, value: impl Into<Value<'v>>) {
        self.batch.read.push(Cell::store(&value.into(), &mut self.batch.text));
    }

    /// Says where the record comes from and how it was written, for error messages and the rejects file.
    pub fn set_origin(&mut self, source: &str, line: u64, record: &str) {
        let known = self.batch.sources.last().filter(|known| ***known == *source).cloned();
        self.set_record(&known.unwrap_or_else(|| source.into()), line, record);
    }

    #[inline]
    pub(crate) fn set_record(&mut self, source: &Arc<str>, line: u64, record: &str) {
        self.set_source(source);
        self.line = line;
        self.raw = self.batch.text.len()..self.batch.text.len() + record.len();
        self.batch.text.push_str(record);
    }

    #[inline]
    fn set_source(&mut self, source: &Arc<str>) {
        if !self.batch.sources.last().is_some_and(|known| Arc::ptr_eq(known, source)) {
            self.batch.sources.push(source.clone());
        }
        self.has_source = true;
    }

    /// Gives the next field a part of the record's text, without copying it.
    #[inline(always)]
    pub(crate) fn push_part(&mut self, part: Range<usize>) {
        self.batch.read.push(Cell::Text(self.raw.start + part.start, self.raw.start + part.end));
    }
}

/// An item, as a writer sees it.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    text: &'a str,
    cells: &'a [Cell],
    fields: &'a Fields,
}

impl<'a> Item<'a> {
    /// A field's value. An unknown name is a fatal error that suggests the nearest one.
    pub fn get(&self, name: &str) -> Result<Value<'a>> {
        Ok(self.value(self.fields.get(name)?.slot))
    }

    /// Every field's name and value, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let item = *self;
        self.fields.iter().map(move |field| (field.name.as_str(), item.value(field.slot)))
    }

    /// The item as a JSON object, on one line.
    pub fn to_json(&self) -> String {
        let mut out = Vec::new();
        self.write_json(&mut out);
        String::from_utf8(out).unwrap_or_default()
    }

    #[inline(always)]
    pub(crate) fn value(&self, slot: usize) -> Value<'a> {
        Cell::load(self.cells.get(slot), self.text)
    }

    /// Appends a value as a text file has it.
    #[inline(always)]
    pub(crate) fn write_text(&self, slot: usize, out: &mut Vec<u8>) {
        match self.cells.get(slot) {
            Some(&Cell::Text(start, end)) => match self.text.as_bytes()[start..].first_chunk::<32>() {
                // A copy of fixed size needs no call, and most fields are short.
                Some(block) if end - start <= block.len() => {
                    let length = out.len() + end - start;
                    out.extend_from_slice(block);
                    out.truncate(length);
                }
                _ => out.extend_from_slice(&self.text.as_bytes()[start..end]),
            },
            Some(&Cell::Int(number)) => Value::Int(number).write_text(out),
            Some(&Cell::Decimal(number)) => Value::Decimal(number).write_text(out),
            _ => self.value(slot).write_text(out),
        }
    }

    /// The same cells under the fields that an earlier processor gave them.
    pub(crate) fn seen_as(self, fields: &'a Fields) -> Self {
        Self { fields, ..self }
    }

    pub(crate) fn write_json(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        for (at, (name, value)) in self.iter().enumerate() {
            out.extend((at > 0).then_some(b','));
            Value::from(name).write_json(out);
            out.push(b':');
            value.write_json(out);
        }
        out.push(b'}');
    }
}

impl Slots for Item<'_> {
    #[inline(always)]
    fn slot(&self, at: usize) -> Value<'_> {
        self.value(at)
    }
}

/// An item, as a processor sees it.
pub struct ItemMut<'a> {
    text: &'a mut String,
    cells: &'a mut Vec<Cell>,
    start: usize,
    pub(crate) fields: &'a mut Fields,
}

impl ItemMut<'_> {
    /// A field's value. An unknown name is a fatal error that suggests the nearest one.
    pub fn get(&self, name: &str) -> Result<Value<'_>> {
        self.as_item().get(name)
    }

    /// Sets a field that the item has, or that the processor added when it was opened.
    pub fn set<'v>(&mut self, name: &str, value: impl Into<Value<'v>>) -> Result<()> {
        let slot = self.fields.get(name).map_err(|error| error.at("a processor adds its new fields in `open`"))?.slot;
        self.set_slot(slot, &value.into());
        Ok(())
    }

    /// The item as it stands.
    #[inline]
    pub fn as_item(&self) -> Item<'_> {
        Item { text: self.text, cells: &self.cells[self.start..], fields: self.fields }
    }

    #[inline(always)]
    pub(crate) fn set_slot(&mut self, slot: usize, value: &Value) {
        let at = self.start + slot;
        if self.cells.len() <= at {
            self.cells.resize(at + 1, Cell::Null);
        }
        self.cells[at] = Cell::store(value, self.text);
    }
}
