//! The reading thread, which fills batches of whole chunks ahead of the step.

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender, TrySendError},
    },
    time::{Duration, Instant},
};

use crate::{
    domain::{Error, ErrorKind, Result, Stop, guard},
    engine::retry::Tries,
    item::{Batch, Checkpoint, ChunkEnd, Fate, Fields, ItemReader, StepContext, processor::Pipeline, reader::Reader},
};

/// A slow reader's chunks don't wait longer than this for company.
const MAX_BATCH_TIME: Duration = Duration::from_millis(100);
/// Skipped records take no place in a chunk, so a chunk with this much of them is cut into pieces.
const MAX_SKIPPED_BYTES: usize = 2 << 20;
/// A reader that is stuck in a call is left behind after this long.
const CLOSE_WITHIN: Duration = Duration::from_secs(2);

pub(super) struct Pace {
    pub size: usize,
    /// Chunks are added to a batch until it is this large.
    pub batch_bytes: usize,
    /// How many bad records can be skipped at most: there is no use in reading past the next.
    pub skips: u64,
    pub tries: Tries,
    pub records_before: u64,
}

pub(super) struct Failure {
    pub error: Error,
    pub retries: u64,
}

enum Message {
    Opened(Fields),
    Batch(Batch),
    /// The reader is closed.
    Ended(Result<(), Failure>),
}

pub(super) struct Feed {
    messages: Receiver<Message>,
    used: Sender<Batch>,
    assistance: Sender<Pipeline<'static>>,
    stop: Stop,
    /// Whether the input's last chunk has been handed over, after which a stop changes nothing.
    is_drained: bool,
}

impl Feed {
    pub fn start(reader: &Reader, context: &StepContext, checkpoint: Checkpoint, pace: Pace) -> Result<Self> {
        let context = StepContext { stop: context.stop.child(None), ..context.clone() };
        let ((sender, messages), (used, spare)) =
            (mpsc::sync_channel(if pace.batch_bytes > 1 << 20 { 1 } else { 4 }), mpsc::channel());
        let (stop, label, reader) = (context.stop.clone(), reader.label().into(), reader.build(&context)?);
        let (assistance, offered) = mpsc::channel();
        let reading = Reading {
            assistance: offered,
            pipeline: None,
            reader,
            context,
            label,
            sender,
            spare,
            tries: pace.tries,
            count: pace.records_before,
            pace,
            items: 0,
            width: 0,
        };
        std::thread::Builder::new().name("reader".into()).spawn(move || reading.run(&checkpoint))?;
        Ok(Self { messages, used, assistance, stop, is_drained: false })
    }

    fn receive(&self) -> Result<Message, Failure> {
        let fail = |error| Failure { error, retries: 0 };
        loop {
            if !self.is_drained || self.stop.is_urgent() {
                self.stop.check().map_err(fail)?;
            }
            match self.messages.recv_timeout(Stop::POLL) {
                Ok(Message::Ended(Err(failure))) => return Err(failure),
                Ok(message) => return Ok(message),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(fail(Error::fatal("the reader ended without a word")));
                }
            }
        }
    }

    pub fn opened(&mut self) -> Result<Fields, Failure> {
        match self.receive()? {
            Message::Opened(fields) => Ok(fields),
            _ => Err(Failure { error: Error::fatal("the reader did not open"), retries: 0 }),
        }
    }

    /// None when the input has ended and the reader is closed.
    pub fn next(&mut self) -> Result<Option<Batch>, Failure> {
        match self.receive()? {
            Message::Batch(batch) => {
                self.is_drained = batch.chunks.last().is_some_and(|chunk| chunk.is_last);
                Ok(Some(batch))
            }
            _ if self.is_drained => Ok(None),
            _ => Err(Failure { error: Error::fatal("the reader ended early"), retries: 0 }),
        }
    }

    /// Has the reading thread process batches too, whenever it would otherwise wait for the step.
    pub fn share(&self, stateless: Pipeline<'static>) {
        let _ = self.assistance.send(stateless);
    }

    pub fn recycle(&self, mut batch: Batch) {
        batch.clear();
        let _ = self.used.send(batch);
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.stop.request_at_once();
        let deadline = Instant::now() + CLOSE_WITHIN;
        while self.messages.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
    }
}

struct Reading {
    reader: Box<dyn ItemReader>,
    context: StepContext,
    label: Arc<str>,
    sender: SyncSender<Message>,
    spare: Receiver<Batch>,
    /// Where a copy of the step's processors may arrive.
    assistance: Receiver<Pipeline<'static>>,
    pipeline: Option<Pipeline<'static>>,
    pace: Pace,
    /// Of the current chunk.
    tries: Tries,
    items: usize,
    /// The records read since the step began from scratch.
    count: u64,
    width: usize,
}

impl Reading {
    fn run(mut self, checkpoint: &Checkpoint) {
        let opened = guard(|| self.tries.persist(&self.context, || self.reader.open(&self.context, checkpoint)));
        let result = opened.and_then(|fields| {
            self.width = fields.width();
            let _ = self.sender.send(Message::Opened(fields));
            self.feed().and(guard(|| self.reader.close()))
        });
        let Self { reader, sender, tries, .. } = self;
        drop(reader);
        let _ = sender.send(Message::Ended(result.map_err(|error| Failure { error, retries: tries.used })));
    }

    /// The whole chunks before an error are still sent.
    fn feed(&mut self) -> Result<()> {
        loop {
            let (mut batch, start) = (self.spare.try_recv().unwrap_or_default(), Instant::now());
            let goes_on = guard(|| {
                while self.read_chunk(&mut batch)? {
                    if batch.bytes() >= self.pace.batch_bytes || start.elapsed() > MAX_BATCH_TIME {
                        return Ok(true);
                    }
                }
                Ok(false)
            });
            let is_unwanted = !batch.chunks.is_empty() && !self.hand_over(batch);
            if !goes_on? || is_unwanted {
                return Ok(());
            }
        }
    }

    /// False if the step has ended.
    fn hand_over(&mut self, batch: Batch) -> bool {
        let mut batch = match self.sender.try_send(Message::Batch(batch)) {
            Err(TrySendError::Full(Message::Batch(batch))) => batch,
            sent => return sent.is_ok(),
        };
        self.pipeline = self.pipeline.take().or_else(|| self.assistance.try_recv().ok());
        if let Some(pipeline) = &mut self.pipeline {
            // A fatal error is left for the step to meet again, in its turn.
            let whole = batch.chunks.last().map_or(0, |chunk| chunk.records);
            let is_settled = |record: &usize| {
                !matches!(batch.records[*record].fate, Fate::Kept)
                    || pipeline.process(&mut batch, *record, &mut Err).is_ok()
            };
            batch.processed_ahead = (0..whole).take_while(is_settled).count();
        }
        self.sender.send(Message::Batch(batch)).is_ok()
    }

    /// False if there is nothing more to read.
    fn read_chunk(&mut self, batch: &mut Batch) -> Result<bool> {
        let (mut is_last, mut is_doomed, mut skipped_bytes) = (false, false, 0);
        while self.items < self.pace.size && !is_last && !is_doomed && skipped_bytes < MAX_SKIPPED_BYTES {
            if self.count.is_multiple_of(1024) || self.pace.batch_bytes == 0 {
                self.context.stop.check()?;
            }
            let before = batch.bytes();
            match batch.read_from(&mut *self.reader, self.width, (&self.label, self.count + 1)) {
                Ok(false) => is_last = true,
                Ok(true) => {
                    self.count += 1;
                    if matches!(batch.records.last().map(|record| &record.fate), Some(Fate::Kept)) {
                        self.items += 1;
                    } else {
                        skipped_bytes += batch.bytes() - before + 200;
                        is_doomed = self.pace.skips == 0;
                        self.pace.skips = self.pace.skips.saturating_sub(1);
                    }
                }
                Err(error) if error.kind() == ErrorKind::Transient => self.tries.wait(error, &self.context)?,
                Err(error) => return Err(error),
            }
        }
        let is_whole = is_last || self.items == self.pace.size;
        let (reader, fraction) = (self.reader.checkpoint()?, if is_last { Some(1.0) } else { self.reader.progress() });
        let retries = std::mem::replace(&mut self.tries, self.pace.tries).used;
        batch.chunks.push(ChunkEnd {
            records: batch.records.len(),
            reader,
            fraction: fraction.filter(|part| part.is_finite()),
            is_whole,
            is_last,
            retries,
        });
        self.items = if is_whole { 0 } else { self.items };
        Ok(!is_last && !is_doomed)
    }
}
