//! Views of one item, for expressions, processors and writers.

use super::{
    Fields,
    cell::{Cell, Span, Texts},
    records::{Origin, Records},
};
use crate::{
    domain::{Result, ShortNumber, Value},
    expr::{Compiled, Shortcut, Slots, SourceProperty},
};

/// An item's cells, without their names. A slot past the last is null.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub(super) records: &'a Records,
    /// The record that it comes from.
    pub(super) record: usize,
    pub(super) made: &'a str,
    pub(super) cells: &'a [Cell],
}

impl<'a> Row<'a> {
    /// A record as it was read.
    pub fn of_record(records: &'a Records, record: usize) -> Self {
        Self { records, record, made: "", cells: records.cells(records.get(record)) }
    }

    /// Its record, as that was before any processor.
    pub fn as_read(&self) -> Self {
        Self::of_record(self.records, self.record)
    }

    #[inline(always)]
    pub fn cell(&self, slot: usize) -> Cell {
        self.cells.get(slot).copied().unwrap_or(Cell::Null)
    }

    #[inline(always)]
    pub fn cells(&self) -> &'a [Cell] {
        self.cells
    }

    #[inline(always)]
    pub fn texts(&self) -> Texts<'a> {
        Texts { read: self.records.text(), made: self.made }
    }

    #[inline(always)]
    pub fn value(&self, slot: usize) -> Value<'a> {
        self.cell(slot).load(self.texts())
    }

    pub fn to_values(self) -> Vec<Value<'static>> {
        (0..self.cells.len()).map(|slot| self.value(slot).into_owned()).collect()
    }

    #[inline]
    pub fn origin(&self) -> &'a Origin {
        self.records.origin(self.record)
    }

    #[inline]
    pub fn line(&self) -> u64 {
        self.records.get(self.record).line
    }

    #[inline]
    pub fn raw_span(&self) -> Span {
        self.records.get(self.record).raw
    }

    /// Its record as it was written; where the reader has no text, as JSON.
    pub fn raw(&self, read_fields: &Fields) -> String {
        match self.records.get(self.record) {
            record if record.raw.is_empty() && !record.cells.is_empty() => self.as_read().named(read_fields).to_json(),
            record => self.records.text()[record.raw.range()].into(),
        }
    }

    #[inline(always)]
    pub fn named(self, fields: &'a Fields) -> Item<'a> {
        Item { row: self, fields }
    }
}

impl Slots for Row<'_> {
    #[inline(always)]
    fn slot(&self, at: usize) -> Value<'_> {
        self.value(at)
    }

    #[inline(always)]
    fn short_number(&self, at: usize) -> Option<ShortNumber> {
        match *self.cells.get(at)? {
            Cell::Int(number) => Some(ShortNumber::int(number)),
            Cell::Decimal { digits, scale } => Some(ShortNumber::decimal(digits, scale)),
            _ => None,
        }
    }

    #[inline(always)]
    fn text(&self, at: usize) -> Option<&[u8]> {
        let Cell::Text(span) = self.cells.get(at)? else { return None };
        let (whole, part) = self.texts().locate(*span);
        whole.as_bytes().get(part)
    }

    fn source(&self, property: SourceProperty) -> Value<'_> {
        match property {
            SourceProperty::File => Value::from(&*self.origin().name),
            SourceProperty::Line => Value::Int(self.line() as i64),
            SourceProperty::Preamble => self.origin().preamble.as_deref().into(),
        }
    }
}

/// The row that is being processed: the last in its batch, so that it can grow.
pub(crate) struct RowMut<'a> {
    pub(super) records: &'a Records,
    pub(super) record: usize,
    pub(super) made: &'a mut String,
    pub(super) cells: &'a mut Vec<Cell>,
    pub(super) start: usize,
    /// For any stage to use during one call.
    pub scratch: &'a mut Vec<u8>,
}

impl RowMut<'_> {
    #[inline(always)]
    pub fn row(&self) -> Row<'_> {
        Row { records: self.records, record: self.record, made: self.made, cells: &self.cells[self.start..] }
    }

    #[inline(always)]
    pub fn set(&mut self, slot: usize, value: &Value) {
        let cell = Cell::store(value, self.made, self.records.text().len());
        self.set_cell(slot, cell);
    }

    /// Sets the slot to the expression's result if its shortcut works for this item, and tells whether it did.
    #[inline(always)]
    pub fn set_quickly(&mut self, slot: usize, expression: &Compiled, shortcut: Shortcut) -> bool {
        let cell = match shortcut {
            Shortcut::Field(from) => Some(self.row().cell(from)),
            Shortcut::Recase(from, change) => self.recased(from, change),
            Shortcut::Arithmetic => expression.short_number(&self.row()).map(Cell::from),
        };
        cell.map(|cell| self.set_cell(slot, cell)).is_some()
    }

    /// None unless the slot holds ASCII text as it was read.
    #[inline(always)]
    fn recased(&mut self, slot: usize, change: fn(&mut str)) -> Option<Cell> {
        let Cell::Text(span) = self.cells.get(self.start + slot)? else { return None };
        let (read, start) = (self.records.text(), self.made.len());
        self.made.push_str(read.get(span.range()).filter(|text| text.is_ascii())?);
        change(&mut self.made[start..]);
        Some(Cell::Text(Span::of(read.len() + start..read.len() + self.made.len())))
    }

    #[inline(always)]
    fn set_cell(&mut self, slot: usize, cell: Cell) {
        let at = self.start + slot;
        if let Some(known) = self.cells.get_mut(at) {
            *known = cell;
            return;
        }
        while self.cells.len() < at {
            self.cells.push(Cell::Null);
        }
        self.cells.push(cell);
    }

    /// Goes back to the cells that this row had earlier.
    pub fn restore(&mut self, cells: &[Cell]) {
        self.cells.truncate(self.start);
        self.cells.extend_from_slice(cells);
    }

    pub fn set_all(&mut self, values: &[Value]) {
        values.iter().enumerate().for_each(|(slot, value)| self.set(slot, value));
    }
}

/// An item, as a writer sees it.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub(crate) row: Row<'a>,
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
        self.row.value(slot)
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

/// An item, as a processor sees it.
pub struct ItemMut<'a> {
    row: RowMut<'a>,
    fields: &'a Fields,
    emitted: &'a mut Vec<Vec<Value<'static>>>,
}

impl<'a> ItemMut<'a> {
    pub(crate) fn new(row: &'a mut RowMut, fields: &'a Fields, emitted: &'a mut Vec<Vec<Value<'static>>>) -> Self {
        let RowMut { records, record, start, .. } = *row;
        let row = RowMut { records, record, start, made: row.made, cells: row.cells, scratch: row.scratch };
        Self { row, fields, emitted }
    }

    /// A field's value. An unknown name is a fatal error that suggests the nearest one.
    pub fn get(&self, name: &str) -> Result<Value<'_>> {
        self.as_item().get(name)
    }

    /// Sets a field that the item has, or that the processor added when it was opened.
    pub fn set<'v>(&mut self, name: &str, value: impl Into<Value<'v>>) -> Result<()> {
        let slot = self.fields.get(name).map_err(|error| error.at("a processor adds its new fields in `open`"))?.slot;
        self.row.set(slot, &value.into());
        Ok(())
    }

    /// The item as it stands.
    pub fn as_item(&self) -> Item<'_> {
        self.row.row().named(self.fields)
    }

    /// Passes on a copy of the item as it stands, so that one item can become several.
    ///
    /// The copies go on in order, followed by the item itself if the verdict is to keep it. Each item past the first
    /// counts as added. If `process` returns an error, its copies are dropped.
    pub fn emit(&mut self) {
        self.emitted.push(self.row.row().to_values());
    }
}
