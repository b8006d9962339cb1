//! How fast the running steps read. The repository keeps only counts, so the console samples them.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use chrono::{DateTime, TimeDelta, Utc};

use super::tree::{Row, RowState, Tree};
use crate::domain::StepExecution;

const SAMPLES: usize = 41;
/// The rate is the mean over this many samples, which evens out the chunks.
const SMOOTHING: usize = 5;

/// Read counts about a second apart.
type Samples = VecDeque<(DateTime<Utc>, u64)>;

/// By step execution.
#[derive(Default)]
pub(super) struct Rates(HashMap<i64, Samples>);

fn between(earlier: &(DateTime<Utc>, u64), later: &(DateTime<Utc>, u64)) -> f64 {
    later.1.saturating_sub(earlier.1) as f64 / (later.0 - earlier.0).as_seconds_f64().max(0.001)
}

impl Rates {
    pub fn sample(&mut self, tree: &Tree, now: DateTime<Utc>) {
        let mut known = std::mem::take(&mut self.0);
        for step in tree.rows.iter().filter_map(Row::step).filter(|step| step.status.is_running()) {
            let mut samples = known.remove(&step.id).unwrap_or_default();
            if samples.back().is_none_or(|last| now - last.0 >= TimeDelta::seconds(1)) {
                samples.push_back((now, step.metrics.read_count));
                samples.drain(..samples.len().saturating_sub(SAMPLES));
            }
            self.0.insert(step.id, samples);
        }
    }

    fn samples(&self, step: &StepExecution) -> Option<&Samples> {
        self.0.get(&step.id).filter(|_| step.status.is_running())
    }

    /// Items a second, oldest first.
    pub fn trend(&self, step: &StepExecution) -> Vec<f64> {
        let pairs = self.samples(step).into_iter().flat_map(|samples| samples.iter().zip(samples.iter().skip(1)));
        pairs.map(|(earlier, later)| between(earlier, later)).collect()
    }

    /// Items a second: lately if that is known, and otherwise since the step began.
    pub fn rate(&self, step: &StepExecution, now: DateTime<Utc>) -> f64 {
        let samples = self.samples(step).filter(|samples| samples.len() > 2);
        let lately = samples.and_then(|all| Some(between(&all[all.len().saturating_sub(SMOOTHING + 1)], all.back()?)));
        let overall = between(&(step.started_at, 0), &(step.ended_at.unwrap_or(now), step.metrics.read_count));
        lately.filter(|rate| *rate > 0.0).unwrap_or(overall)
    }

    pub fn time_left(&self, row: &Row, now: DateTime<Utc>) -> Option<Duration> {
        let RowState::Ran(step) = &row.state else { return None };
        let done = row.fraction.filter(|done| step.status.is_running() && *done > 0.0 && *done < 1.0)?;
        let per_second = match step.progress.partitions {
            Some((before, all)) => (done - before as f64 / all as f64) / step.duration(now).as_secs_f64(),
            // The read count says nothing about the pace of a later pass.
            None if step.progress.pass.is_some() => return None,
            None => self.rate(step, now) * done / step.totals.read_count as f64,
        };
        Duration::try_from_secs_f64((1.0 - done) / per_second).ok()
    }
}
