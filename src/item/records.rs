//! Records as a reader gave them, the bad ones too.

use std::{ops::Range, sync::Arc};

use super::cell::{Cell, Span};
use crate::domain::{Error, Phase, Result, SourceLine, Value};

/// The file, or other source, that records come from.
#[derive(Clone)]
pub(crate) struct Origin {
    pub name: Arc<str>,
    /// The text above its header.
    pub preamble: Option<Arc<str>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    Kept,
    Filtered,
    Refused,
}

/// Why an item is left out, if the step may skip it.
#[derive(Clone)]
pub(crate) struct Refusal {
    pub phase: Phase,
    pub error: Error,
}

#[derive(Clone, Copy)]
pub(crate) struct Record {
    pub cells: Span,
    /// As it was written. Empty where the reader has no text to show for it.
    pub raw: Span,
    pub line: u64,
    origin: u32,
    pub fate: Fate,
}

/// How a record that a blocking processor gives stands to the items that it took.
#[derive(Clone, Copy)]
pub(crate) enum Lineage {
    /// It is one more.
    Added,
    /// So many others were folded into it.
    Merged(u64),
}

#[derive(Default)]
pub(crate) struct Records {
    text: String,
    /// While a block is parsed, its length: spans count through the block, and then through `text`.
    block_length: usize,
    cells: Vec<Cell>,
    list: Vec<Record>,
    origins: Vec<Origin>,
    origin_bytes: usize,
    /// Both in the order of their records.
    refusals: Vec<(usize, Refusal)>,
    lineages: Vec<(usize, Lineage)>,
}

impl Records {
    /// Keeps the memory.
    pub fn clear(&mut self) {
        self.text.clear();
        self.cells.clear();
        self.list.clear();
        self.origins.clear();
        self.origin_bytes = 0;
        self.refusals.clear();
        self.lineages.clear();
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// About how much memory they take.
    #[inline]
    pub fn bytes(&self) -> usize {
        const REFUSAL_BYTES: usize = 400;
        let lists = self.cells.len() * size_of::<Cell>() + self.list.len() * size_of::<Record>();
        self.text.len() + lists + self.origin_bytes + self.refusals.len() * REFUSAL_BYTES
    }

    #[inline(always)]
    pub fn get(&self, record: usize) -> &Record {
        &self.list[record]
    }

    #[inline(always)]
    pub fn cells(&self, record: &Record) -> &[Cell] {
        &self.cells[record.cells.range()]
    }

    #[inline(always)]
    pub fn text(&self) -> &str {
        &self.text
    }

    #[inline]
    pub fn origin(&self, record: usize) -> &Origin {
        &self.origins[self.list[record].origin as usize]
    }

    pub fn place(&self, record: usize) -> SourceLine {
        SourceLine::new(&self.origin(record).name, self.list[record].line)
    }

    pub fn refusals(&self, records: Range<usize>) -> &[(usize, Refusal)] {
        within(&self.refusals, records)
    }

    pub fn lineages(&self, records: Range<usize>) -> &[(usize, Lineage)] {
        within(&self.lineages, records)
    }

    /// Says where the following records come from.
    pub fn set_origin(&mut self, origin: Origin) {
        const ORIGIN_BYTES: usize = 64;
        self.origin_bytes += ORIGIN_BYTES + origin.name.len() + origin.preamble.as_deref().map_or(0, str::len);
        self.origins.push(origin);
    }

    pub fn last_origin_mut(&mut self) -> Option<&mut Origin> {
        self.origins.last_mut()
    }

    /// Lets `parse` add records that lie in the block, which then becomes their text without being copied.
    pub fn parse_block<T>(&mut self, block: &mut String, parse: impl FnOnce(&str, &mut Self) -> T) -> T {
        self.block_length = block.len();
        let parsed = parse(block, self);
        block.push_str(&self.text);
        std::mem::swap(block, &mut self.text);
        self.block_length = 0;
        parsed
    }

    /// Adds the record that `read` fills; with a skippable error, as refused in `phase`. False if there is none.
    #[inline(always)]
    pub fn add(
        &mut self,
        raw: Range<usize>,
        line: u64,
        phase: Phase,
        read: impl FnOnce(&mut NewItem) -> Result<bool>,
    ) -> Result<bool> {
        let start = self.cells.len();
        let mut item = NewItem { records: self, raw: Span::of(raw), line, fate: Fate::Kept };
        let result = read(&mut item);
        let NewItem { raw, line, mut fate, .. } = item;
        match result {
            Ok(true) => {}
            Err(error) if error.is_skippable() => {
                self.refusals.push((self.list.len(), Refusal { phase, error }));
                fate = Fate::Refused;
            }
            none => {
                self.cells.truncate(start);
                return none;
            }
        }
        let origin = self.origins.len() as u32 - 1;
        self.list.push(Record { cells: Span::of(start..self.cells.len()), raw, line, origin, fate });
        Ok(true)
    }
}

/// The entries of a sorted list whose numbers lie in the range.
pub(super) fn within<T>(list: &[(usize, T)], range: Range<usize>) -> &[(usize, T)] {
    &list[list.partition_point(|entry| entry.0 < range.start)..list.partition_point(|entry| entry.0 < range.end)]
}

/// The item that a reader is filling.
pub struct NewItem<'a> {
    records: &'a mut Records,
    raw: Span,
    line: u64,
    fate: Fate,
}

impl NewItem<'_> {
    /// Gives the next field its value. Every field needs one, in the order of the reader's [`Fields`](crate::Fields).
    #[inline(always)]
    pub fn push<'v>(&mut self, value: impl Into<Value<'v>>) {
        let cell = Cell::store(&value.into(), &mut self.records.text, self.records.block_length);
        self.records.cells.push(cell);
    }

    /// Says where the record comes from and how it was written, for error messages and the rejects file.
    pub fn set_origin(&mut self, source: &str, line: u64, record: &str) {
        if self.records.origins.last().is_none_or(|known| *known.name != *source) {
            self.records.set_origin(Origin { name: source.into(), preamble: None });
        }
        self.set_text(line, record);
    }

    /// Gives where the record's text now lies.
    #[inline]
    pub(crate) fn set_text(&mut self, line: u64, record: &str) -> Span {
        let start = self.records.text.len();
        self.records.text.push_str(record);
        (self.line, self.raw) = (line, Span::of(start..start + record.len()));
        self.raw
    }

    /// Says where in the block the record lies.
    #[inline(always)]
    pub(crate) fn set_raw(&mut self, raw: Range<usize>) {
        self.raw = Span::of(raw);
    }

    #[inline(always)]
    pub(crate) fn push_cell(&mut self, cell: Cell) {
        self.records.cells.push(cell);
    }

    /// Gives the next field the text that `write` appends.
    #[inline]
    pub(crate) fn push_text(&mut self, write: impl FnOnce(&mut String)) {
        let Records { text, block_length, cells, .. } = self.records;
        let start = *block_length + text.len();
        write(text);
        cells.push(Cell::Text(Span::of(start..*block_length + text.len())));
    }

    /// Gives the next field a part of the record's text, without copying it.
    #[inline(always)]
    pub(crate) fn push_part(&mut self, part: Range<usize>) {
        let start = self.raw.start;
        self.push_cell(Cell::Text(Span { start: start + part.start as u32, end: start + part.end as u32 }));
    }

    #[inline]
    pub(crate) fn records(&mut self) -> &mut Records {
        self.records
    }

    /// Counts the record as filtered. It needs no values.
    pub(crate) fn filter(&mut self) {
        self.fate = Fate::Filtered;
    }

    pub(crate) fn is_filtered(&self) -> bool {
        self.fate == Fate::Filtered
    }

    pub(crate) fn set_lineage(&mut self, lineage: Lineage) {
        self.records.lineages.push((self.records.list.len(), lineage));
    }

    /// How many cells there are so far, for [`Self::take_back`].
    #[inline]
    pub(crate) fn mark(&self) -> usize {
        self.records.cells.len()
    }

    pub(crate) fn take_back(&mut self, mark: usize) {
        self.records.cells.truncate(mark);
    }
}
