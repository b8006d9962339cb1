//! The rows that have been processed but not yet handed to the sinks, and where their chunks end.
//! Rows are numbered through a whole pass.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use crate::{
    domain::{Error, Metrics, Phase},
    item::{Batch, Frame, Refusal, Rows, frame::Bookmark},
};

/// Tells where chunks end among the records. One that couldn't be read takes no place in a chunk.
pub(super) struct ChunkCounter {
    size: usize,
    /// The items of the open chunk.
    filled: usize,
}

impl ChunkCounter {
    /// After how many of the frame's records the open chunk ends, if it goes on at `from`. It may lie past the last.
    pub fn end_of_open_chunk(&self, frame: &Frame, from: usize) -> usize {
        let mut end = from.saturating_add(self.size - self.filled);
        for (record, refusal) in frame.records.refusals(from..frame.records.len()) {
            if *record >= end {
                break;
            }
            end = end.saturating_add(usize::from(refusal.phase == Phase::Read));
        }
        end
    }

    /// Goes over some records, and tells after which of them chunks end.
    fn count(&mut self, frame: &Frame, mut records: Range<usize>, mut at_end: impl FnMut(usize)) {
        loop {
            let end = self.end_of_open_chunk(frame, records.start);
            if end > records.end {
                let unread =
                    frame.records.refusals(records.clone()).iter().filter(|(_, refusal)| refusal.phase == Phase::Read);
                self.filled += records.len() - unread.count();
                return;
            }
            at_end(end);
            (records.start, self.filled) = (end, 0);
        }
    }
}

/// A place between two records, where a commit may come.
#[derive(Clone, Copy)]
pub(super) struct Boundary {
    /// The first row after it.
    pub row: usize,
    /// The batch that finished the record before it, and how many of its frame's records lie before it.
    batch: usize,
    records: usize,
}

struct HeldBatch {
    first_row: usize,
    batch: Batch,
}

pub(super) struct Held {
    batches: VecDeque<HeldBatch>,
    /// The number of the first of them.
    first_batch: usize,
    pub rows: Range<usize>,
    pub chunk_ends: VecDeque<Boundary>,
    pub counter: ChunkCounter,
    pub bytes: usize,
}

impl Held {
    pub fn new(size: usize) -> Self {
        let counter = ChunkCounter { size, filled: 0 };
        Self { batches: VecDeque::new(), first_batch: 0, rows: 0..0, chunk_ends: VecDeque::new(), counter, bytes: 0 }
    }

    pub fn push(&mut self, batch: Batch) {
        let (number, first_row) = (self.first_batch + self.batches.len(), self.rows.end);
        self.counter.count(&batch.frame, batch.finished.clone(), |records| {
            self.chunk_ends.push_back(Boundary { row: first_row + batch.rows_before(records), batch: number, records });
        });
        self.rows.end += batch.len();
        self.bytes += batch.bytes();
        self.batches.push_back(HeldBatch { first_row, batch });
    }

    /// After the last record that is finished, if that is still held.
    pub fn last_boundary(&self) -> Option<Boundary> {
        let (at, HeldBatch { first_row, batch }) =
            self.batches.iter().enumerate().rfind(|(_, held)| !held.batch.finished.is_empty())?;
        let records = batch.finished.end;
        let boundary = Boundary { row: first_row + batch.rows_before(records), batch: self.first_batch + at, records };
        (boundary.row > self.rows.start).then_some(boundary)
    }

    pub fn bookmark(&self, boundary: Boundary) -> Option<Bookmark> {
        let frame: &Arc<Frame> = &self.batches[boundary.batch - self.first_batch].batch.frame;
        frame.bookmark_after(boundary.records)
    }

    pub fn portion(&mut self, rows: Range<usize>) -> Portion<'_> {
        Portion { batches: self.batches.make_contiguous(), rows }
    }

    /// Lets go of the rows before this one, and gives back the memory of the batches that are done.
    pub fn release(&mut self, row: usize, mut recycle: impl FnMut(Rows)) {
        self.rows.start = row;
        while self.chunk_ends.pop_front_if(|end| end.row <= row).is_some() {}
        while let Some(done) = self.batches.pop_front_if(|held| held.first_row + held.batch.len() <= row) {
            self.first_batch += 1;
            recycle(done.batch.rows);
        }
        self.bytes = self.batches.iter().map(|held| held.batch.bytes()).sum();
    }
}

/// Rows that go to the sinks together.
pub(super) struct Portion<'h> {
    batches: &'h mut [HeldBatch],
    pub rows: Range<usize>,
}

/// The part of a portion that lies in one batch.
pub(super) struct Slice<'h> {
    pub batch: &'h Batch,
    /// As the batch numbers them.
    pub rows: Range<usize>,
    /// What the pass's numbers are ahead of those.
    pub offset: usize,
}

impl Portion<'_> {
    pub fn slices(&self) -> impl DoubleEndedIterator<Item = Slice<'_>> {
        self.slices_within(self.rows.clone())
    }

    pub fn slices_within(&self, rows: Range<usize>) -> impl DoubleEndedIterator<Item = Slice<'_>> {
        let first = self.batches.partition_point(|held| held.first_row + held.batch.len() <= rows.start);
        let end = self.batches.partition_point(|held| held.first_row < rows.end).max(first);
        let slices = self.batches[first..end].iter().map(move |HeldBatch { first_row, batch }| Slice {
            batch,
            rows: rows.start.saturating_sub(*first_row)..batch.len().min(rows.end - first_row),
            offset: *first_row,
        });
        slices.filter(|slice| !slice.rows.is_empty())
    }

    /// The rows within the range that a writer takes and that are still kept, each with its number in the pass.
    pub fn taken_by(&self, writer: usize, rows: Range<usize>) -> impl Iterator<Item = (&Batch, usize, usize)> {
        self.slices_within(rows).flat_map(move |Slice { batch, rows, offset }| {
            let share = batch.rows.routed.share(writer);
            let taken = share.find(rows).map(|place| share.row(place));
            taken.filter(|row| batch.is_kept(*row)).map(move |row| (batch, row, offset + row))
        })
    }

    pub fn refusals(&self) -> impl Iterator<Item = (&Batch, usize, &Refusal)> {
        self.slices()
            .flat_map(|Slice { batch, rows, .. }| batch.refusals(rows).map(move |(row, refusal)| (batch, row, refusal)))
    }

    pub fn refuse(&mut self, row: usize, error: Error) {
        let held = self.batches.partition_point(|held| held.first_row + held.batch.len() <= row);
        let HeldBatch { first_row, batch } = &mut self.batches[held];
        batch.refuse(row - *first_row, error);
    }

    pub fn count(&self) -> Metrics {
        self.slices().fold(Metrics::default(), |counts, slice| counts + slice.batch.count(slice.rows))
    }
}
