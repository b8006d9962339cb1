//! How long a job and its steps usually take, and how much they count.

use std::{collections::HashMap, time::Duration};

use crate::{
    domain::{JobExecution, Metrics, Result, Status, StepExecution, now},
    repository::{Tables, Towards},
};

const LOOKED_AT: usize = 30;
const COMPARED: usize = 10;

#[derive(Clone, Copy)]
pub(super) struct Figures {
    pub time: Duration,
    pub read: u64,
    pub written: u64,
    pub skipped: u64,
}

impl Figures {
    pub fn new(time: Duration, metrics: &Metrics) -> Self {
        Self { time, read: metrics.read_count, written: metrics.write_count, skipped: metrics.skip_count() }
    }

    /// Partitions are left out, since their step has added them up.
    pub fn of_job<'a>(time: Duration, steps: impl Iterator<Item = &'a StepExecution>) -> Self {
        let whole_steps = steps.filter(|step| step.name == step.element());
        Self::new(time, &whole_steps.fold(Metrics::default(), |sum, step| sum + step.metrics))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Usual {
    pub medians: Figures,
    pub run_count: usize,
}

/// By step, with an empty name for the job; of the last executions before this one that did all their work in one go.
pub(super) fn before(tables: &Tables, execution: &JobExecution) -> Result<HashMap<String, Usual>> {
    let earlier = tables.page(&execution.job, "", execution.id, Towards::Older, LOOKED_AT)?;
    let whole = earlier.iter().filter(|run| run.status == Status::Completed && run.restart_of.is_none());
    let mut figures: HashMap<String, Vec<Figures>> = HashMap::new();
    for run in whole.take(COMPARED) {
        let steps = tables.steps_outside_partitions(run.id)?;
        figures.entry(String::new()).or_default().push(Figures::of_job(run.duration(now()), steps.iter()));
        for step in steps.iter().filter(|step| step.status == Status::Completed) {
            figures.entry(step.name.clone()).or_default().push(Figures::new(step.duration(now()), &step.metrics));
        }
    }
    Ok(figures
        .into_iter()
        .map(|(name, runs)| (name, Usual { medians: medians(&runs), run_count: runs.len() }))
        .collect())
}

fn medians(runs: &[Figures]) -> Figures {
    let median = |figure: fn(&Figures) -> u64| {
        let mut values: Vec<u64> = runs.iter().map(figure).collect();
        *values.select_nth_unstable(runs.len() / 2).1
    };
    Figures {
        time: Duration::from_millis(median(|run| run.time.as_millis() as u64)),
        read: median(|run| run.read),
        written: median(|run| run.written),
        skipped: median(|run| run.skipped),
    }
}
