use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU8, Ordering},
    },
    time::{Duration, Instant},
};

use super::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(5);
const RUN: u8 = 0;
const FINISH_CHUNK: u8 = 1;
const AT_ONCE: u8 = 2;

/// Tells work to end early. A request reaches every token that was derived from this one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stop(Arc<Token>);

#[derive(Debug, Default)]
struct Token {
    level: AtomicU8,
    parent: Option<Stop>,
    /// When the timeout passes, and how long it was.
    deadline: Option<(Instant, Duration)>,
    /// The timeout that passed in another process.
    reported_timeout: OnceLock<Duration>,
    patient: bool,
}

impl Stop {
    /// How long waiting work may go without looking at its token.
    pub const POLL: Duration = Duration::from_millis(20);

    /// A token that also ends its work, at once, when the timeout passes.
    pub fn child(&self, timeout: Option<Duration>) -> Self {
        let deadline = timeout.and_then(|timeout| Some((Instant::now().checked_add(timeout)?, timeout)));
        Self(Arc::new(Token { parent: Some(self.clone()), deadline, ..Token::default() }))
    }

    /// A token for work that outlasts an ordinary stop: the current chunk, and listeners.
    pub fn patient(&self) -> Self {
        Self(Arc::new(Token { parent: Some(self.clone()), patient: true, ..Token::default() }))
    }

    pub fn request(&self) {
        self.0.level.fetch_max(FINISH_CHUNK, Ordering::Relaxed);
    }

    pub fn request_at_once(&self) {
        self.0.level.store(AT_ONCE, Ordering::Relaxed);
    }

    pub fn time_out(&self, timeout: Duration) {
        self.0.reported_timeout.get_or_init(|| timeout);
    }

    pub fn is_requested(&self) -> bool {
        self.level() != RUN
    }

    pub fn is_urgent(&self) -> bool {
        self.level() == AT_ONCE
    }

    /// The timeout that has passed, this token's or an outer one's.
    pub fn timed_out(&self) -> Option<Duration> {
        self.own_timeout().or_else(|| self.0.parent.as_ref()?.timed_out())
    }

    fn own_timeout(&self) -> Option<Duration> {
        let passed = self.0.deadline.filter(|(deadline, _)| Instant::now() >= *deadline);
        passed.map(|(_, timeout)| timeout).or(self.0.reported_timeout.get().copied())
    }

    fn level(&self) -> u8 {
        let inherited = self.0.parent.as_ref().map_or(RUN, Self::level);
        let inherited = if self.0.patient && inherited == FINISH_CHUNK { RUN } else { inherited };
        if self.own_timeout().is_some() { AT_ONCE } else { inherited.max(self.0.level.load(Ordering::Relaxed)) }
    }

    pub fn check(&self) -> Result<()> {
        if self.is_requested() { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// For a wait on a program or a database: even a patient token gives up on one that seems stuck.
    pub fn check_waiting_since(&self, start: Instant) -> Result<()> {
        match &self.0.parent {
            Some(parent) if start.elapsed() > PATIENCE => parent.check().and(self.check()),
            _ => self.check(),
        }
    }

    pub fn sleep(&self, time: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = time.checked_sub(start.elapsed()).filter(|left| !left.is_zero()) {
            self.check()?;
            std::thread::sleep(left.min(Self::POLL));
        }
        Ok(())
    }
}
