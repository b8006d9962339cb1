//! Takes a pass's batches in input order, hands their rows to the sinks, and commits. Chunks commit together where all
//! goes well, and otherwise one by one, so that what is committed, counted and skipped never depends on how frames
//! were cut or chunks were grouped.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    held::Held,
    transaction::{Extent, Setback, Transactor},
    workers::Workshop,
};
use crate::{
    domain::{Error, ErrorKind, Result},
    item::{Batch, frame::Bookmark, processor::Checkpoints},
};

/// A slow input's chunks don't wait longer than this for company.
const MAX_GROUP_TIME: Duration = Duration::from_millis(200);
const MAX_HELD_BYTES: usize = 16 << 20;

pub(super) struct Committer<'p, 'a> {
    pub transactor: Transactor<'p, 'a>,
    pub held: Held,
    /// Whole chunks are gathered until they are this large.
    group_bytes: usize,
    /// A chunk that grows past this goes to the sinks in portions, and can't be tried again from memory.
    most_held_bytes: usize,
    last_write: Instant,
    /// The refusals among the held rows.
    held_skips: u64,
    pub workshop: Option<Arc<Workshop>>,
}

impl<'p, 'a> Committer<'p, 'a> {
    pub fn new(transactor: Transactor<'p, 'a>, size: usize, group_bytes: usize, memory: usize) -> Self {
        let most_held_bytes = MAX_HELD_BYTES.min(memory / 4);
        Self {
            transactor,
            held: Held::new(size),
            group_bytes: group_bytes.min(most_held_bytes),
            most_held_bytes,
            last_write: Instant::now(),
            held_skips: 0,
            workshop: None,
        }
    }

    /// Holds a batch's rows. An error is that of the first of them that fails the step, or of the one after them.
    pub fn hold(&mut self, mut batch: Batch) -> Result<()> {
        let (first_row, failure) = (self.held.rows.end, batch.failure.take());
        self.transactor.ledger.activity.time += batch.time;
        self.held.push(batch);
        let portion = self.held.portion(first_row..self.held.rows.end);
        self.held_skips += self.transactor.check_skips(&portion, self.held_skips)?;
        failure.map_or(Ok(()), Err)
    }

    pub fn has_whole_chunk(&self) -> bool {
        !self.held.chunk_ends.is_empty()
    }

    /// Writes what is held if its time has come. `processors` is their state after the last whole chunk.
    pub fn write_if_due(&mut self, processors: Option<&Checkpoints>) -> Result<(), Setback> {
        if self.held.bytes >= self.group_bytes || self.last_write.elapsed() > MAX_GROUP_TIME {
            self.write_chunks(self.held.chunk_ends.len(), processors)?;
        }
        if self.held.bytes > self.most_held_bytes {
            self.commit_staged()?;
            self.write(Extent::until(self.held.rows.end))?;
        }
        Ok(())
    }

    /// The chunks before one that fails are written first.
    fn write_chunks(&mut self, count: usize, processors: Option<&Checkpoints>) -> Result<(), Setback> {
        if count == 0 {
            return Ok(());
        }
        let end = self.held.chunk_ends[count - 1];
        let bookmark = self.held.bookmark(end).ok_or_else(|| Error::fatal("the reader didn't say where a chunk ends"));
        let bookmark = Some(bookmark.map_err(Setback::Clean)?);
        match self.write(Extent { chunks: count as u64, bookmark, processors, ..Extent::until(end.row) }) {
            Err(Setback::Clean(error)) if count > 1 && may_lie_in_one_chunk(&error) => {
                (0..count).try_for_each(|_| self.write_chunks(1, processors))
            }
            written => written,
        }
    }

    fn write(&mut self, extent: Extent) -> Result<(), Setback> {
        self.transactor.write(&mut self.held.portion(self.held.rows.start..extent.end), &extent)?;
        let workshop = &self.workshop;
        self.held.release(extent.end, |rows| {
            workshop.iter().zip([rows]).for_each(|(workshop, rows)| workshop.recycle(rows))
        });
        self.held_skips = self.held.portion(self.held.rows.clone()).refusals().count() as u64;
        self.last_write = Instant::now();
        Ok(())
    }

    /// Commits the chunks that were staged to be committed later, if nothing has been staged after them.
    fn commit_staged(&mut self) -> Result<(), Setback> {
        match self.transactor.has_chunks_to_commit() {
            true => self.write(Extent { must_commit: true, ..Extent::until(self.held.rows.start) }),
            false => Ok(()),
        }
    }

    /// Writes all that is held, with the chunk that meets the end of the input.
    pub fn end_input(&mut self, bookmark: &Bookmark, processors: &Checkpoints) -> Result<(), Setback> {
        let (count, end) = (self.held.chunk_ends.len(), self.held.rows.end);
        let last = |chunks: usize| Extent {
            chunks: chunks as u64,
            bookmark: Some(bookmark.clone()),
            processors: Some(processors),
            is_last: true,
            must_commit: true,
            ..Extent::until(end)
        };
        match self.write(last(count + 1)) {
            Err(Setback::Clean(error)) if count > 0 && may_lie_in_one_chunk(&error) => {
                (0..count).try_for_each(|_| self.write_chunks(1, None))?;
                self.write(last(1))
            }
            written => written,
        }
    }

    /// Commits the records that are finished, though their chunk isn't.
    pub fn commit_finished_records(&mut self, processors: &Checkpoints) -> Result<(), Setback> {
        let Some((end, bookmark)) = self.held.last_boundary().and_then(|end| Some((end, self.held.bookmark(end)?)))
        else {
            return Ok(());
        };
        self.write(Extent {
            bookmark: Some(bookmark),
            processors: Some(processors),
            must_commit: true,
            ..Extent::until(end.row)
        })
    }

    /// Commits the whole chunks before a failure, and gives the error that comes first in the input.
    pub fn give_up(&mut self, setback: Setback) -> Setback {
        let setback = match setback {
            Setback::NotHandedOver(error) => self.write_chunks_before_failure().err().unwrap_or(Setback::Clean(error)),
            other => other,
        };
        if let Setback::Clean(_) = &setback
            && let Err(further) = self.commit_staged()
        {
            self.transactor.ledger.context.log(further.error());
        }
        setback
    }

    fn write_chunks_before_failure(&mut self) -> Result<(), Setback> {
        self.write_chunks(self.held.chunk_ends.len(), None)?;
        // The sinks may have refused rows of those chunks, which leaves fewer skips for the rest.
        self.transactor.check_skips(&self.held.portion(self.held.rows.clone()), 0).map(drop).map_err(Setback::Clean)
    }
}

fn may_lie_in_one_chunk(error: &Error) -> bool {
    !matches!(error.kind(), ErrorKind::Transient | ErrorKind::Interrupted)
}
