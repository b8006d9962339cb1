use std::time::{Duration, Instant};

use super::stage::{Effect, OrderedStage};
use crate::{
    domain::{Result, Stop},
    expr::FromText,
    item::{Checkpoint, Fields, RowMut, StepContext},
};

/// How far items may catch up after a pause. Sleeps overshoot, so without it high rates would fall short.
const SLACK: Duration = Duration::from_millis(10);

/// The time between two items.
pub(crate) struct Rate(Duration);

impl FromText for Rate {
    fn from_text(text: &str) -> Result<Self, String> {
        let rate = text.parse::<f64>().ok().filter(|rate| *rate >= 1e-6 && rate.is_finite());
        rate.map(|rate| Self(Duration::from_secs_f64(rate.recip())))
            .ok_or_else(|| format!("`{text}` is not a number of items a second, above 0"))
    }
}

pub(super) struct Throttle {
    gap: Duration,
    due: Instant,
    stop: Stop,
}

impl Throttle {
    pub fn new(rate: Rate, step: &StepContext) -> Self {
        Self { gap: rate.0, due: Instant::now(), stop: step.stop.patient() }
    }
}

impl OrderedStage for Throttle {
    fn apply(&mut self, _: &mut RowMut, _: &mut Fields) -> Result<Effect> {
        let now = Instant::now();
        self.stop.sleep(self.due.saturating_duration_since(now))?;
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
