//! The reading thread, which fills frames ahead of the commits and hands them to the workers. They come back in order.

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender},
    },
    time::{Duration, Instant},
};

use rayon::ThreadPool;

use super::workers::{self, Worked, Workshop};
use crate::{
    domain::{Error, ErrorKind, Result, Stop, guard},
    engine::retry::Tries,
    item::{
        Checkpoint, Frame, StepContext,
        frame::Ending,
        reader::{Opened, Pace, Source},
    },
};

/// A reader that is stuck in a call is left behind after this long.
const CLOSE_WITHIN: Duration = Duration::from_secs(2);
/// A large frame takes one place in the queue for each so many bytes.
const BYTES_IN_A_PLACE: usize = 512 << 10;

pub(super) struct FeedOptions {
    pub checkpoint: Checkpoint,
    pub pace: Pace,
    pub tries: Tries,
    /// With 1, the committer does the workers' part.
    pub threads: usize,
    /// How many frames may be read ahead.
    pub places: usize,
}

enum Message {
    /// With the retries that it took.
    Opened(Result<Opened>, u64),
    Filled(Frame),
    AtWork(Receiver<Worked>),
    /// Holds a further place for the frame before it.
    Filler,
    Closed(Result<Vec<String>>),
}

pub(super) struct Feed {
    messages: Receiver<Message>,
    /// Reading begins when the workshop is sent, and the source is closed when this is dropped.
    go: Option<Sender<Arc<Workshop>>>,
    stop: Stop,
}

/// Waits for a message, but not past a stop.
fn receive<T>(messages: &Receiver<T>, stop: &Stop) -> Result<T> {
    loop {
        match messages.recv_timeout(Stop::POLL) {
            Ok(message) => return Ok(message),
            Err(RecvTimeoutError::Timeout) => stop.check()?,
            Err(RecvTimeoutError::Disconnected) => return Err(out_of_turn()),
        }
    }
}

fn out_of_turn() -> Error {
    Error::fatal("the reader ended without a word")
}

impl Feed {
    /// The source works with `context`, whose stop is its own.
    pub fn start(source: Box<dyn Source>, context: StepContext, options: FeedOptions) -> Result<Self> {
        let ((sender, messages), (go, awaited)) = (mpsc::sync_channel(options.places), mpsc::channel());
        let stop = context.stop.clone();
        let reader = ReadingThread { source, context, options, sender, pool: None };
        std::thread::Builder::new().name("reader".into()).spawn(move || reader.run(&awaited))?;
        Ok(Self { messages, go: Some(go), stop })
    }

    /// Also gives the retries that it took.
    pub fn opened(&self) -> (Result<Opened>, u64) {
        match receive(&self.messages, &self.stop) {
            Ok(Message::Opened(opened, retries)) => (opened, retries),
            other => (other.and(Err(out_of_turn())), 0),
        }
    }

    pub fn begin(&self, workshop: &Arc<Workshop>) {
        self.go.iter().for_each(|go| drop(go.send(workshop.clone())));
    }

    /// The last frame has an ending.
    pub fn next(&self, workshop: &Workshop, stop: &Stop) -> Result<Worked> {
        stop.check()?;
        loop {
            match receive(&self.messages, stop)? {
                Message::Filled(frame) => return Ok(workshop.work_on(frame)),
                Message::AtWork(worked) => return receive(&worked, stop),
                Message::Filler => {}
                Message::Opened(..) | Message::Closed(_) => return Err(out_of_turn()),
            }
        }
    }

    /// After the last frame, when a stop changes nothing any more. Gives the source's warnings.
    pub fn close(&mut self) -> Result<Vec<String>> {
        self.go = None;
        loop {
            if let Message::Closed(closed) = receive(&self.messages, &self.stop.patient())? {
                return closed;
            }
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.stop.request_at_once();
        self.go = None;
        let deadline = Instant::now() + CLOSE_WITHIN;
        while self.messages.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
    }
}

struct ReadingThread {
    source: Box<dyn Source>,
    context: StepContext,
    options: FeedOptions,
    sender: SyncSender<Message>,
    /// Started by the first frame that isn't the whole input.
    pool: Option<Arc<ThreadPool>>,
}

impl ReadingThread {
    fn run(mut self, go: &Receiver<Arc<Workshop>>) {
        let mut retries = 0;
        let opened = guard(|| self.open(&mut retries));
        let is_open = opened.is_ok();
        let _ = self.sender.send(Message::Opened(opened, retries));
        if !is_open {
            return;
        }
        for workshop in go {
            while self.send_frame(&workshop) {}
        }
        let Self { mut source, sender, .. } = self;
        let closed = guard(|| source.close()).map(|()| source.warnings());
        drop(source);
        let _ = sender.send(Message::Closed(closed));
    }

    /// False after the last.
    fn send_frame(&mut self, workshop: &Arc<Workshop>) -> bool {
        let (mut frame, start) = (workshop.empty_frame(), Instant::now());
        let filled = guard(|| {
            self.context.stop.patient().check()?;
            self.fill(&mut frame, workshop.frame_bytes())?;
            if self.pool.is_none() && self.options.threads > 1 && frame.ending.is_none() {
                self.pool = Some(workers::pool(self.options.threads)?);
            }
            Ok(())
        });
        if let Err(error) = filled {
            frame.ending = Some(Ending::Failure(error));
        }
        frame.time = start.elapsed();
        let (is_last, fillers) = (frame.ending.is_some(), frame.bytes() / BYTES_IN_A_PLACE);
        let message = match &self.pool {
            Some(pool) if frame.block.is_some() || workshop.plan.is_some() => {
                let ((done, worked), workshop) = (mpsc::sync_channel(1), workshop.clone());
                pool.spawn_fifo(move || drop(done.send(workshop.work_on(frame))));
                Message::AtWork(worked)
            }
            _ => Message::Filled(frame),
        };
        let mut messages = std::iter::once(message).chain(std::iter::repeat_with(|| Message::Filler).take(fillers));
        messages.all(|message| self.sender.send(message).is_ok()) && !is_last
    }

    /// Each request has its own tries.
    fn open(&mut self, retries: &mut u64) -> Result<Opened> {
        let (mut tries, mut requests) = (self.options.tries, 0);
        loop {
            match self.source.open(&self.options.checkpoint, self.options.pace) {
                Err(error) if error.kind() == ErrorKind::Transient => {
                    if std::mem::replace(&mut requests, self.source.requests_done()) < requests {
                        tries = self.options.tries;
                    }
                    tries.wait(error, &self.context)?;
                    *retries += 1;
                }
                opened => return opened,
            }
        }
    }

    /// Each chunk, and each request, has its own tries.
    fn fill(&mut self, frame: &mut Frame, bytes: usize) -> Result<()> {
        let (mut tries, mut done) = (self.options.tries, 0);
        loop {
            match self.source.fill(frame, bytes) {
                Err(error) if error.kind() == ErrorKind::Transient => {
                    if std::mem::replace(&mut done, frame.bookmarks.len() as u64 + self.source.requests_done()) < done {
                        tries = self.options.tries;
                    }
                    tries.wait(error, &self.context)?;
                    frame.retries += 1;
                }
                filled => return filled,
            }
        }
    }
}
