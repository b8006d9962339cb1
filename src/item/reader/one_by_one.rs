//! Fills frames from a reader that gives one record at a time.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::source::{Opened, Pace, ReaderOptions, Source, Touched};
use crate::{
    domain::{Context, Error, Phase, Result},
    item::{
        Checkpoint, Fields, Frame, NewItem, StepContext, Use,
        frame::{Bookmark, Ending},
        records::{Fate, Origin, Records},
    },
};

/// A slow reader's chunks don't wait longer than this for company.
const MAX_FRAME_TIME: Duration = Duration::from_millis(100);

/// Gives a chunk step its items. It runs on a thread of its own, and may be a few chunks ahead of the commits,
/// so what it needs after a restart belongs in its checkpoint, not in the step context.
pub trait ItemReader: Send {
    /// Gets ready to read what follows the checkpoint, and names the fields of its items.
    fn open(&mut self, step: &StepContext, checkpoint: &Checkpoint) -> Result<Fields>;

    /// Fills the next item, or returns false at the end of the input.
    ///
    /// After a skippable error the next call must go on to the next record; after a transient one it must try
    /// the same record again.
    fn read(&mut self, item: &mut NewItem<'_>) -> Result<bool>;

    /// The position after the last record that was read. It is asked for at the end of each chunk.
    fn checkpoint(&mut self) -> Result<Checkpoint>;

    /// How much of the input has been read, from 0 to 1, if that is known.
    fn progress(&self) -> Option<f64> {
        None
    }

    /// Called once after `open` has succeeded, however the step ends.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

impl ReaderOptions for Use {
    fn source(&self, step: &StepContext) -> Result<Box<dyn Source>> {
        Ok(Box::new(OneByOne::boxed(step.build(*self)?, step, "reader")))
    }

    fn touches(&self) -> Touched<'_> {
        Touched::Unknown
    }
}

pub(crate) struct OneByOne {
    reader: Box<dyn ItemReader>,
    step: StepContext,
    /// The source of records that name none themselves.
    label: Arc<str>,
    /// In which a bad record is skipped. Only in reading does it take no place in a chunk.
    phase: Phase,
    /// Whether the reader keeps its file's preamble in a step context of its own.
    has_preambles: bool,
    pace: Pace,
    width: usize,
    /// The items of the current chunk, and all the records so far.
    items: usize,
    count: u64,
}

impl OneByOne {
    pub fn new(reader: impl ItemReader + 'static, step: &StepContext, label: &str) -> Self {
        Self::boxed(Box::new(reader), step, label)
    }

    pub fn boxed(reader: Box<dyn ItemReader>, step: &StepContext, label: &str) -> Self {
        Self {
            reader,
            step: step.clone(),
            label: label.into(),
            phase: Phase::Read,
            has_preambles: false,
            pace: Pace::unchecked(),
            width: 0,
            items: 0,
            count: 0,
        }
    }

    pub fn with_preambles(self) -> Self {
        Self { has_preambles: true, ..self }
    }

    pub fn skipped_in(self, phase: Phase) -> Self {
        Self { phase, ..self }
    }

    fn context(&self) -> Context {
        if self.has_preambles { self.step.values.lock().clone() } else { Context::default() }
    }

    fn bookmark(&mut self) -> Result<Bookmark> {
        let fraction = self.reader.progress().filter(|part| part.is_finite());
        Ok(Bookmark { checkpoint: self.reader.checkpoint()?, fraction })
    }

    /// None at the end of the input.
    #[inline]
    fn read(&mut self, records: &mut Records) -> Result<Option<Fate>> {
        let (reader, width) = (&mut self.reader, self.width);
        let has_record = records.add(0..0, self.count + 1, self.phase, |item| {
            let start = item.mark();
            let has_record = reader.read(item)?;
            match item.mark() - start {
                given if has_record && given != width && !item.is_filtered() => {
                    Err(Error::fatal(format_args!("the reader gave {given} values for its {width} fields")))
                }
                _ => Ok(has_record),
            }
        })?;
        if self.has_preambles
            && let Some(origin) = records.last_origin_mut().filter(|origin| origin.preamble.is_none())
        {
            origin.preamble = self.step.get("preamble").as_str().filter(|text| !text.is_empty()).map(Arc::from);
        }
        self.count += u64::from(has_record);
        Ok(has_record.then(|| records.get(records.len() - 1).fate))
    }
}

impl Source for OneByOne {
    fn open(&mut self, checkpoint: &Checkpoint, pace: Pace) -> Result<Opened> {
        let fields = self.reader.open(&self.step, checkpoint)?;
        (self.pace, self.width, self.count) = (pace, fields.width(), pace.records_before);
        Ok(Opened { fields, context: self.context() })
    }

    fn fill(&mut self, frame: &mut Frame, bytes: usize) -> Result<()> {
        let (start, patience) = (Instant::now(), self.step.stop.patient());
        frame.records.set_origin(Origin { name: self.label.clone(), preamble: None });
        loop {
            if self.pace.is_chunk_by_chunk || self.count.is_multiple_of(1024) {
                patience.check()?;
            }
            let Some(fate) = self.read(&mut frame.records)? else {
                let bookmark = Bookmark { fraction: Some(1.0), ..self.bookmark()? };
                frame.ending = Some(Ending::EndOfInput(bookmark, self.context()));
                return Ok(());
            };
            if fate == Fate::Refused && self.phase == Phase::Read {
                let doomed = || Error::fatal("a bad record can't be skipped");
                self.pace.skips = self.pace.skips.checked_sub(1).ok_or_else(doomed)?;
            } else {
                self.items += 1;
            }
            let ends_chunk = self.items == self.pace.size;
            if ends_chunk || self.pace.marks_each_record {
                frame.bookmarks.push((frame.records.len(), self.bookmark()?));
            }
            if ends_chunk {
                self.items = 0;
            }
            let is_due = ends_chunk && (self.pace.is_chunk_by_chunk || start.elapsed() > MAX_FRAME_TIME);
            if is_due || frame.records.bytes() >= 2 * bytes {
                return Ok(());
            }
        }
    }

    fn close(&mut self) -> Result<()> {
        self.reader.close()
    }
}
