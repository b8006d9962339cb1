//! A batch is what has become of some of a frame's records: a row for each item, processed and routed.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use super::{
    Fields, Frame, Item,
    cell::{Cell, Span},
    records::{Fate, Lineage, Refusal, within},
    router::Routed,
    view::Row,
};
use crate::domain::{Error, Metrics, Phase, SourceLine, TimeSpent};

/// The memory of a batch, which can be used again.
#[derive(Default)]
pub(crate) struct Rows {
    /// The text that processors made.
    pub(super) made: String,
    pub(super) cells: Vec<Cell>,
    /// Each row's record, and its cells if a writer will ask for them.
    pub(super) list: Vec<(u32, Span)>,
    pub(super) fates: Vec<Fate>,
    pub(super) refusals: BTreeMap<usize, Refusal>,
    /// The rows that aren't the first of their record.
    pub(super) further: Vec<(usize, ())>,
    pub routed: Routed,
}

impl Rows {
    pub fn clear(&mut self) {
        self.made.clear();
        self.cells.clear();
        self.list.clear();
        self.fates.clear();
        self.refusals.clear();
        self.further.clear();
        self.routed.clear();
    }

    /// Notes why the row that is being made is left out.
    #[cold]
    pub(super) fn refuse_next(&mut self, refusal: Refusal) -> Fate {
        self.refusals.insert(self.list.len(), refusal);
        Fate::Refused
    }

    /// About how much memory they take.
    #[inline]
    pub fn bytes(&self) -> usize {
        const ROW_BYTES: usize = 24;
        const REFUSAL_BYTES: usize = 400;
        let lists = self.cells.len() * size_of::<Cell>() + self.list.len() * ROW_BYTES;
        self.made.len() + lists + self.refusals.len() * REFUSAL_BYTES + self.routed.bytes()
    }
}

pub(crate) struct Batch {
    pub frame: Arc<Frame>,
    pub rows: Rows,
    /// The records whose last row is here.
    pub finished: Range<usize>,
    /// What went wrong with the item after the last row, and can't be skipped.
    pub failure: Option<Error>,
    pub time: TimeSpent,
}

impl Batch {
    #[inline]
    pub fn len(&self) -> usize {
        self.rows.list.len()
    }

    /// With its share of the frame, which it keeps alive.
    pub fn bytes(&self) -> usize {
        self.rows.bytes() + self.frame.bytes() * self.finished.len() / self.frame.records.len().max(1)
    }

    #[inline]
    pub fn record_of(&self, row: usize) -> usize {
        self.rows.list[row].0 as usize
    }

    /// Whether the row is the first of its record.
    pub fn begins_record(&self, row: usize) -> bool {
        within(&self.rows.further, row..row + 1).is_empty()
    }

    /// How many of the rows come from records before this one.
    pub fn rows_before(&self, record: usize) -> usize {
        self.rows.list.partition_point(|row| (row.0 as usize) < record)
    }

    #[inline]
    pub fn is_kept(&self, row: usize) -> bool {
        self.rows.fates[row] == Fate::Kept
    }

    /// Its cells are there only if it was kept, and a writer needs them.
    #[inline]
    pub fn row(&self, row: usize) -> Row<'_> {
        let (record, cells) = self.rows.list[row];
        let (made, cells) = (&self.rows.made, &self.rows.cells[cells.range()]);
        Row { records: &self.frame.records, record: record as usize, made, cells }
    }

    #[inline]
    pub fn item<'a>(&'a self, row: usize, fields: &'a Fields) -> Item<'a> {
        self.row(row).named(fields)
    }

    pub fn place(&self, row: usize) -> SourceLine {
        self.frame.records.place(self.record_of(row))
    }

    /// Takes a row back from all the writers that it was routed to.
    pub fn refuse(&mut self, row: usize, error: Error) {
        self.rows.fates[row] = Fate::Refused;
        self.rows.refusals.insert(row, Refusal { phase: Phase::Write, error });
    }

    pub fn refusals(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, &Refusal)> {
        self.rows.refusals.range(rows).map(|(row, refusal)| (*row, refusal))
    }

    /// What the rows add to the totals, if their records count as read and those that are kept as written.
    pub fn count(&self, rows: Range<usize>) -> Metrics {
        let mut counts = Metrics::default();
        if rows.is_empty() {
            return counts;
        }
        for (_, refusal) in self.refusals(rows.clone()) {
            match refusal.phase {
                Phase::Read => counts.read_skip_count += 1,
                Phase::Process => counts.process_skip_count += 1,
                Phase::Write => counts.write_skip_count += 1,
            }
        }
        let (all, further) = (rows.len() as u64, within(&self.rows.further, rows.clone()));
        counts.filter_count =
            self.rows.fates[rows.clone()].iter().filter(|fate| **fate == Fate::Filtered).count() as u64;
        counts.write_count = all - counts.filter_count - counts.skip_count();
        counts.add_count = further.len() as u64;
        counts.read_count = all - counts.add_count - counts.read_skip_count;

        let began_earlier = further.first().is_some_and(|(row, ())| *row == rows.start);
        let begun = self.record_of(rows.start) + usize::from(began_earlier)..self.record_of(rows.end - 1) + 1;
        for (_, lineage) in self.frame.records.lineages(begun) {
            match lineage {
                Lineage::Added => counts.add_count += 1,
                Lineage::Merged(others) => counts.merge_count += others,
            }
        }
        counts
    }
}
