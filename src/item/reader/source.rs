//! What the engine reads frames from.

use std::io::Write;

use super::{glance::Glance, wanted::Wanted};
use crate::{
    domain::{Context, Error, Result},
    expr::{Scope, Templated},
    item::{Checkpoint, Fields, Frame, StepContext, frame::Ending, records::Records},
};

/// A frame of this size, with all that is made of it, stays in a core's cache.
pub(crate) const FRAME_BYTES: usize = 128 << 10;

/// What a reader reads, so that no output can replace it.
pub(crate) enum Touched<'a> {
    /// A path or a glob.
    Files(&'a Templated<String>),
    Database(&'a Templated<String>),
    Nothing,
    /// Foreign code decides.
    Unknown,
}

/// A kind of reader, as a job file sets it up.
pub(crate) trait ReaderOptions: Send + Sync {
    fn source(&self, step: &StepContext) -> Result<Box<dyn Source>>;

    fn touches(&self) -> Touched<'_>;

    /// What `new` needs to find the items in the first file, where the format leaves that open.
    fn glance(&self, _step: &StepContext) -> Result<Glance> {
        Ok(Glance::default())
    }

    /// Whether it lacks what it takes to resume. That does no harm where it is always read whole.
    fn lacks_key(&self) -> bool {
        false
    }

    /// The fields that tell its records apart, where they may not be the same ones after a restart.
    fn key(&self, _: &dyn Scope) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// What is wrong with a combination of options.
    fn check(&self) -> Result<(), &'static str> {
        Ok(())
    }
}

pub(super) fn changed(source: &str) -> Error {
    Error::start_over(
        format_args!("{source} has changed in the part that was already read"),
        Some("put it back as it was"),
    )
}

/// Where commits may fall, for a source that must know it while it reads.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// The items in a chunk.
    pub size: usize,
    /// Whether a frame holds no more than one chunk, so that none waits for the next.
    pub is_chunk_by_chunk: bool,
    /// Whether a commit may follow any record.
    pub marks_each_record: bool,
    /// How many bad records can be skipped at most: there is no use in reading past the next.
    pub skips: u64,
    /// The records that earlier executions read.
    pub records_before: u64,
}

impl Pace {
    /// For reading that is never resumed.
    pub fn unchecked() -> Self {
        Self { size: 1000, is_chunk_by_chunk: false, marks_each_record: false, skips: u64::MAX, records_before: 0 }
    }
}

/// What is known when a source has been opened.
pub(crate) struct Opened {
    pub fields: Fields,
    /// For the step context. It is the same whatever the checkpoint.
    pub context: Context,
}

pub(crate) trait Source: Send {
    /// Gets ready to read what follows the checkpoint.
    fn open(&mut self, checkpoint: &Checkpoint, pace: Pace) -> Result<Opened>;

    /// Puts about so many bytes into the frame, and at the end of the input its ending. What it holds after an error
    /// is good, and after a transient one it may be filled further.
    fn fill(&mut self, frame: &mut Frame, bytes: usize) -> Result<()>;

    /// How many requests have succeeded. Each has its own tries.
    fn requests_done(&self) -> u64 {
        0
    }

    /// Called once all frames have been parsed.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// In place of being opened: copies its input with only the wanted records, and takes those out of `wanted`.
    fn excerpt(&mut self, _wanted: &mut Wanted, _: &StepContext, _out: &mut dyn Write) -> Result<()> {
        Err(Error::fatal("this reader's records can't be copied"))
    }

    /// Called once after `open` has succeeded.
    fn close(&mut self) -> Result<()>;
}

/// Reads an open source to its end on this thread.
pub(crate) fn for_each_frame(source: &mut dyn Source, mut take: impl FnMut(&Records) -> Result<()>) -> Result<()> {
    let mut frame = Frame::default();
    loop {
        let filled = source.fill(&mut frame, FRAME_BYTES);
        frame.parse();
        take(&frame.records)?;
        match frame.ending.take() {
            Some(Ending::EndOfInput(..)) => return filled,
            Some(Ending::Failure(error)) => return Err(error),
            None => filled?,
        }
        frame.clear();
    }
}
