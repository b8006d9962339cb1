use std::time::{Duration, Instant};

use super::stage::{Effect, OrderedStage};
use crate::{
    domain::{Result, Stop},
    expr::FromText,
    item::{Checkpoint, Fields, RowMut, StepContext},
};

/// How far items may catch up after a pause. Sleeps overshoot, so without it high rates would fall short.
const SLACK: Duration = Duration::from_millis(10);

/// Items a second.
pub(crate) struct Rate(pub f64);

impl FromText for Rate {
    fn from_text(text: &str) -> Result<Self, String> {
        let rate = text.parse::<f64>().ok().filter(|rate| *rate >= 1e-6 && rate.is_finite());
        rate.map(Self).ok_or_else(|| format!("`{text}` is not a number of items a second, above 0"))
    }
}

pub(super) struct Throttle {
    gap: Duration,
    due: Instant,
    stop: Stop,
    /// What the step is said to wait for.
    limit: String,
}

impl Throttle {
    pub fn new(rate: Rate, step: &StepContext) -> Self {
        let limit = format!("a rate limit, its `throttle` of {} a second", rate.0);
        Self { gap: Duration::from_secs_f64(rate.0.recip()), due: Instant::now(), stop: step.stop.patient(), limit }
    }
}

impl OrderedStage for Throttle {
    fn apply(&mut self, _: &mut RowMut, _: &mut Fields) -> Result<Effect> {
        let now = Instant::now();
        self.stop.sleep_for(&self.limit, self.due.saturating_duration_since(now))?;
        self.due = self.due.max(now.checked_sub(SLACK).unwrap_or(now)) + self.gap;
        Ok(Effect::Keep)
    }

    fn checkpoint(&mut self) -> Result<Option<Checkpoint>> {
        Ok(None)
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
