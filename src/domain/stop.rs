use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU8, Ordering},
    },
    time::{Duration, Instant},
};

use chrono::{SubsecRound, Utc};

use super::{Error, Result, Wait, Waiting, Waits};

const PATIENCE: Duration = Duration::from_secs(5);
const RUN: u8 = 0;
const FINISH_CHUNK: u8 = 1;
const AT_ONCE: u8 = 2;

/// Tells work to end early. A request reaches every token that was derived from this one.
/// Work that waits has to look at its token anyway, so it also says through it what it waits for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stop(Arc<Token>, Option<Waits>);

#[derive(Debug, Default)]
struct Token {
    level: AtomicU8,
    parent: Option<Stop>,
    /// When the timeout passes, and how long it was.
    deadline: Option<(Instant, Duration)>,
    /// The timeout that passed in another process.
    reported_timeout: OnceLock<Duration>,
    patient: bool,
    hurried: bool,
}

impl Stop {
    /// How long waiting work may go without looking at its token.
    pub const POLL: Duration = Duration::from_millis(20);

    /// A token that also ends its work, at once, when the timeout passes.
    pub fn child(&self, timeout: Option<Duration>) -> Self {
        let deadline = timeout.and_then(|timeout| Some((Instant::now().checked_add(timeout)?, timeout)));
        Self(Arc::new(Token { parent: Some(self.clone()), deadline, ..Token::default() }), self.1.clone())
    }

    /// A token for work that outlasts an ordinary stop: the current chunk, and listeners.
    pub fn patient(&self) -> Self {
        Self(Arc::new(Token { parent: Some(self.clone()), patient: true, ..Token::default() }), self.1.clone())
    }

    /// A token under which [`Self::sleep_for`] takes no time, for a job's tests.
    pub fn hurried(&self) -> Self {
        Self(Arc::new(Token { parent: Some(self.clone()), hurried: true, ..Token::default() }), self.1.clone())
    }

    pub fn is_hurried(&self) -> bool {
        self.0.hurried || self.0.parent.as_ref().is_some_and(Self::is_hurried)
    }

    /// The same token, for the work of one step.
    pub fn telling(&self, waits: &Waits) -> Self {
        Self(self.0.clone(), Some(waits.clone()))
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

    /// Says that the step waits, until the result is dropped. `what` follows the words "waits for".
    pub fn waiting_for(&self, what: &str) -> Option<Waiting> {
        self.begin_wait(what, None)
    }

    /// Sleeps, and says what for.
    pub fn sleep_for(&self, what: &str, time: Duration) -> Result<()> {
        if self.is_hurried() {
            return self.check();
        }
        // The end of each of many short sleeps is not worth storing.
        let _waiting = (!time.is_zero()).then(|| self.begin_wait(what, Some(time).filter(|time| time.as_secs() > 0)));
        self.sleep(time)
    }

    fn begin_wait(&self, what: &str, length: Option<Duration>) -> Option<Waiting> {
        let (waits, since) = (self.1.as_ref()?, Utc::now().trunc_subsecs(3));
        let after = |time: Duration| since.checked_add_signed(chrono::TimeDelta::from_std(time).ok()?);
        let tokens = std::iter::successors(Some(self), |token| token.0.parent.as_ref());
        let deadline = tokens.filter_map(|token| token.0.deadline).map(|(deadline, _)| deadline).min();
        let times_out = deadline.and_then(|deadline| after(deadline.saturating_duration_since(Instant::now())));
        Some(waits.begin(Wait { what: what.into(), since, until: length.and_then(after), times_out }))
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
