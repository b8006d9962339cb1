//! Turns a frame's records into batches, of a bounded size however much the processors make of each record.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Batch, Frame,
    batch::Rows,
    cell::Span,
    records::{Fate, Refusal},
    router::Router,
    view::{Row, RowMut},
};
use crate::domain::{Error, Phase, Result, TimeSpent, guard};

/// A batch ends with the row that takes it past this size.
pub(crate) const BATCH_BYTES: usize = 1 << 20;
/// Processing and encoding alternate, so one row in this many is timed to tell their shares.
const TIMED_ROWS: usize = 128;

/// The items that one item has become. There is at least one.
pub(crate) trait Offspring: Send {
    /// Fills an empty row with the next, and tells whether more follow.
    fn next(&mut self, row: &mut RowMut) -> bool;
}

/// What the processors made of an item.
pub(crate) enum Processed {
    Kept,
    Filtered,
    Refused(Error),
    /// With the stage that takes them next.
    Several(Box<dyn Offspring>, usize),
}

/// What is done to each item. An error fails the step.
pub(crate) trait Work {
    /// Whether a batch ends at each refused item, so that nothing is done past one that can't be skipped.
    const ENDS_AT_REFUSAL: bool;

    fn process(&mut self, first_stage: usize, row: &mut RowMut) -> Result<Processed>;

    /// Asked for only once an item has been kept.
    fn router(&mut self) -> Result<&Router>;
}

/// How far a frame is processed.
pub(crate) struct Cursor {
    pub frame: Arc<Frame>,
    /// The first record that isn't finished.
    pub record: usize,
    /// That record's items which are yet to be processed, innermost last.
    waiting: Vec<(Box<dyn Offspring>, usize)>,
    scratch: Vec<u8>,
}

#[derive(Default)]
struct Sample {
    processing: Duration,
    encoding: Duration,
}

impl Cursor {
    pub fn new(frame: Arc<Frame>) -> Self {
        Self { frame, record: 0, waiting: Vec::new(), scratch: Vec::new() }
    }

    pub fn is_at_end(&self) -> bool {
        self.record == self.frame.records.len()
    }

    /// Processes records up to `end`, or as many as fill a batch. `rows` is empty, and lends its memory.
    pub fn next_batch<W: Work>(&mut self, end: usize, mut rows: Rows, work: &mut W) -> Batch {
        let (first, start, mut sample) = (self.record, Instant::now(), Sample::default());
        let failure = guard(|| {
            while self.record < end && rows.bytes() < BATCH_BYTES {
                let added = match rows.list.len() % TIMED_ROWS {
                    0 => self.add_timed_row(&mut rows, work, &mut sample),
                    _ => self.add_row(&mut rows, work, || {}),
                };
                let fate = added.map_err(|error| error.at_line(self.frame.records.place(self.record)))?;
                self.record += usize::from(self.waiting.is_empty());
                if W::ENDS_AT_REFUSAL && fate == Fate::Refused {
                    break;
                }
            }
            Ok(())
        })
        .err();
        let time = sample.divide(start.elapsed());
        Batch { frame: self.frame.clone(), rows, finished: first..self.record, failure, time }
    }

    #[inline(never)]
    fn add_timed_row(&mut self, rows: &mut Rows, work: &mut impl Work, sample: &mut Sample) -> Result<Fate> {
        let began = Instant::now();
        let mut processed = began;
        let fate = self.add_row(rows, work, || processed = Instant::now())?;
        sample.processing += processed - began;
        sample.encoding += processed.elapsed();
        Ok(fate)
    }

    #[inline(always)]
    fn add_row(&mut self, rows: &mut Rows, work: &mut impl Work, before_encoding: impl FnOnce()) -> Result<Fate> {
        let (number, is_further) = (rows.list.len(), !self.waiting.is_empty());
        let (start, made) = (rows.cells.len(), rows.made.len());
        let mut fate = self.process(rows, work)?;
        before_encoding();

        let mut keeps_cells = false;
        if fate == Fate::Kept {
            let router = work.router()?;
            let (records, record) = (&self.frame.records, self.record);
            let row = Row { records, record, made: &rows.made, cells: &rows.cells[start..] };
            match router.route(row, number, &mut rows.routed) {
                Ok(()) => keeps_cells = router.needs_cells,
                Err(error) if error.is_skippable() => fate = rows.refuse_next(Refusal { phase: router.phase, error }),
                Err(error) => return Err(error),
            }
        }

        if !keeps_cells {
            rows.cells.truncate(start);
            rows.made.truncate(made);
        }
        rows.list.push((self.record as u32, Span::of(start..rows.cells.len())));
        rows.fates.push(fate);
        if is_further {
            rows.further.push((number, ()));
        }
        Ok(fate)
    }

    /// Appends the next item's cells, and takes them through the processors.
    #[inline(always)]
    fn process(&mut self, rows: &mut Rows, work: &mut impl Work) -> Result<Fate> {
        let (records, record, start) = (&self.frame.records, self.record, rows.cells.len());
        if self.waiting.is_empty() {
            let read = records.get(record);
            if read.fate != Fate::Kept {
                let refusal = records.refusals(record..record + 1).first();
                return Ok(refusal.map_or(read.fate, |(_, refusal)| rows.refuse_next(refusal.clone())));
            }
            rows.cells.extend_from_slice(records.cells(read));
        }
        let (made, cells, scratch) = (&mut rows.made, &mut rows.cells, &mut self.scratch);
        let mut row = RowMut { records, record, made, cells, start, scratch };
        loop {
            let mut first_stage = 0;
            if let Some((offspring, stage)) = self.waiting.last_mut() {
                first_stage = *stage;
                row.cells.truncate(start);
                if !offspring.next(&mut row) {
                    self.waiting.pop();
                }
            }
            match work.process(first_stage, &mut row)? {
                Processed::Kept => return Ok(Fate::Kept),
                Processed::Filtered => return Ok(Fate::Filtered),
                Processed::Refused(error) => return Ok(rows.refuse_next(Refusal { phase: Phase::Process, error })),
                Processed::Several(offspring, stage) => self.waiting.push((offspring, stage)),
            }
        }
    }
}

impl Sample {
    fn divide(&self, whole: Duration) -> TimeSpent {
        let sampled = (self.processing + self.encoding).max(Duration::from_nanos(1));
        let writing = whole.mul_f64(self.encoding.div_duration_f64(sampled));
        TimeSpent { processing: whole.saturating_sub(writing), writing, ..TimeSpent::default() }
    }
}
