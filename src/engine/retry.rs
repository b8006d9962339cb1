use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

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
            _ if error.kind() == ErrorKind::Interrupted || error.is_given_up() || step.is_stopping() => {
                return Err(error);
            }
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

    /// Gives each call of a processor all these tries, and counts in `retries` those that are used.
    pub fn for_each_call(self, step: &StepContext, retries: &mut u64) -> impl FnMut(Error, u64) -> Result<()> {
        let mut tries = self;
        move |error, earlier_tries| {
            if earlier_tries == 0 {
                tries = self;
            }
            tries.wait(error, step).map(|()| *retries += 1)
        }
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

/// Lets the step's stores try each request again, and gives the count of their retries. A `retry` that can't be worked
/// out is reported by the step's body.
pub(super) fn lend_to_stores(retry: &Option<Retry>, step: &mut StepContext) -> Arc<AtomicU64> {
    let count = Arc::new(AtomicU64::new(0));
    if let Some(all) = Tries::new(retry, step).ok().filter(Tries::are_allowed) {
        let (context, count) = (step.clone(), count.clone());
        step.stores = step.stores.clone().with_retry(Arc::new(move |error, used| {
            let backoff = all.backoff.saturating_mul(2_u32.saturating_pow(used.try_into().unwrap_or(u32::MAX)));
            Tries { used, backoff, ..all }.wait(error, &context)?;
            count.fetch_add(1, Ordering::Relaxed);
            Ok(())
        }));
    }
    count
}
