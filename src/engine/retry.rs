use std::time::Duration;

use crate::{
    definition::Retry,
    domain::{Error, ErrorKind, Result, text::counted},
    expr::Templated,
    item::StepContext,
};

/// A server that asks for a longer pause is not waited for.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// The tries that are left for one piece of work. A copy starts afresh.
#[derive(Clone, Copy, Default)]
pub(super) struct Tries {
    limit: u64,
    backoff: Duration,
    pub used: u64,
}

impl Tries {
    pub fn new(retry: &Option<Retry>, step: &StepContext) -> Result<Self> {
        let Some(Retry { limit, backoff }) = retry else { return Ok(Self::default()) };
        let backoff = Templated::optional(backoff, step.scope())?.unwrap_or(Duration::from_secs(1));
        Ok(Self { limit: limit.get(step.scope())?, backoff, used: 0 })
    }

    pub fn are_allowed(&self) -> bool {
        self.limit > 0
    }

    /// Waits before the next try, or gives the error back if there is none.
    pub fn wait(&mut self, error: Error, step: &StepContext) -> Result<()> {
        let asked = error.retry_after().unwrap_or_default();
        match self.used {
            _ if error.kind() == ErrorKind::Interrupted || step.is_stopping() => return Err(error),
            0 if self.limit == 0 => return Err(error),
            used if used >= self.limit => {
                return Err(error.noting(format_args!("gave up after {}", counted(used + 1, "attempt"))));
            }
            _ if asked > MAX_RETRY_AFTER => {
                let asked = humantime::format_duration(asked);
                return Err(error.noting(format_args!("the server asks for a pause of {asked}, which is over an hour")));
            }
            _ => self.used += 1,
        }
        let pause = self.backoff.max(asked);
        step.log(format_args!(
            "{error}; retry {} of {} in {}",
            self.used,
            self.limit,
            humantime::format_duration(pause)
        ));
        step.stop.sleep_for(&format!("the back-off before retry {} of {}", self.used, self.limit), pause)?;
        self.backoff = self.backoff.saturating_mul(2);
        Ok(())
    }

    /// Does the work again after each transient error.
    pub fn persist<T>(&mut self, step: &StepContext, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match work() {
                Err(error) if error.kind() == ErrorKind::Transient => self.wait(error, step)?,
                done => return done,
            }
        }
    }
}
