//! Decides when a wait on the network has gone on long enough.

use std::{
    fmt,
    sync::OnceLock,
    time::{Duration, Instant},
};

use crate::domain::{Error, Result, Stop};

/// How long a client waits for a server.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    /// For each sign of life. A large body may take any time, as long as it moves.
    Silence(Duration),
    /// For a whole request, from connecting to the last byte of the answer.
    Whole(Duration),
}

#[derive(Debug)]
pub(super) struct Watch {
    stop: Stop,
    limit: Limit,
    /// How long an answer is still awaited after an ordinary stop.
    grace: Duration,
    stop_noticed: OnceLock<Instant>,
}

impl Watch {
    pub fn new(stop: Stop, limit: Limit, grace: Duration) -> Self {
        Self { stop, limit, grace, stop_noticed: OnceLock::new() }
    }

    /// Begins a wait. `left` is what remains of the time for the whole request.
    pub fn wait(&self, left: Duration) -> Wait<'_> {
        let allowed = match self.limit {
            Limit::Silence(limit) => limit,
            Limit::Whole(_) => left,
        };
        Wait { watch: self, start: Instant::now(), allowed }
    }

    pub fn timeout(&self) -> Error {
        let (Limit::Silence(limit) | Limit::Whole(limit)) = self.limit;
        Error::transient(format_args!("timed out after {}", humantime::format_duration(limit)))
    }
}

pub(super) struct Wait<'a> {
    watch: &'a Watch,
    start: Instant,
    allowed: Duration,
}

impl Wait<'_> {
    /// For as long as nothing of the request has gone out.
    pub fn check(&self) -> Result<()> {
        self.watch.stop.check_waiting_since(self.start)?;
        self.check_time()
    }

    /// For a request that is on its way, whose answer is worth a little patience.
    pub fn check_with_grace(&self) -> Result<()> {
        let Watch { stop, grace, stop_noticed, .. } = self.watch;
        if let Err(stopped) = stop.check_waiting_since(self.start)
            && (stop.is_urgent() || stop_noticed.get_or_init(Instant::now).elapsed() >= *grace)
        {
            return Err(stopped);
        }
        self.check_time()
    }

    fn check_time(&self) -> Result<()> {
        if self.start.elapsed() >= self.allowed { Err(self.watch.timeout()) } else { Ok(()) }
    }
}

/// Takes one of our errors through ureq with its kind.
#[derive(Debug)]
pub(super) struct Carried {
    pub error: Error,
    pub may_have_arrived: bool,
}

impl Carried {
    pub fn unsent(error: Error) -> ureq::Error {
        ureq::Error::Other(Box::new(Self { error, may_have_arrived: false }))
    }

    pub fn sent(error: Error) -> ureq::Error {
        ureq::Error::Other(Box::new(Self { error, may_have_arrived: true }))
    }

    /// What isn't known to have stayed here counts as sent.
    pub fn unwrap(error: ureq::Error, watch: &Watch) -> Self {
        let error = match error {
            ureq::Error::Other(other) => match other.downcast::<Self>() {
                Ok(carried) => return *carried,
                Err(other) => Error::fatal(other),
            },
            ureq::Error::Timeout(_) => watch.timeout(),
            ureq::Error::Io(error) if error.kind() != std::io::ErrorKind::UnexpectedEof => Error::fatal(error),
            ureq::Error::Io(_) | ureq::Error::BodyStalled => {
                Error::transient("the connection was closed before the answer was complete")
            }
            other => Error::transient(format_args!("the answer is not valid HTTP: {other}")),
        };
        Self { error, may_have_arrived: true }
    }
}

impl fmt::Display for Carried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Carried {}
