//! An execution as the rows of a tree.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::domain::{Decision, Metrics, Status, StepExecution};

/// Why an element has no record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Absence {
    Pending,
    /// The execution ended before it got there.
    NotReached,
    NotTaken,
}

#[derive(Clone, Debug)]
pub(super) enum RowState {
    /// The first row, which stands for the execution.
    Job(Status),
    Ran(Arc<StepExecution>),
    /// It completed in an earlier execution of the instance.
    Kept(Arc<StepExecution>),
    /// With where its outcome led.
    Decided(Decision, String),
    /// A flow or a split of which some step has a record.
    Group(Status),
    Absent(Absence),
}

#[derive(Clone, Debug)]
pub(super) struct Row {
    /// The recorded name, which keeps the selection while rows arrive. Empty for the job.
    pub key: String,
    pub label: String,
    /// `chunk`, `run`, `split`, `decision`, ...
    pub kind: String,
    pub state: RowState,
    pub parent: Option<usize>,
    /// The position after its last descendant.
    pub end: usize,
    pub starts_folded: bool,
    /// When it began and ended.
    pub span: Option<(DateTime<Utc>, Option<DateTime<Utc>>)>,
    /// How many partitions have completed, and how many there are.
    pub partitions: Option<(u64, u64)>,
    pub fraction: Option<f64>,
}

impl Row {
    pub fn step(&self) -> Option<&StepExecution> {
        if let RowState::Ran(step) | RowState::Kept(step) = &self.state { Some(step) } else { None }
    }

    pub fn status(&self) -> Option<Status> {
        match &self.state {
            RowState::Job(status) | RowState::Group(status) => Some(*status),
            RowState::Ran(step) | RowState::Kept(step) => Some(step.status),
            RowState::Decided(..) | RowState::Absent(_) => None,
        }
    }

    /// The name that its skips and logs are recorded under; None for those of the whole job.
    pub fn recorded_name(&self) -> Option<&str> {
        (!matches!(&*self.kind, "job file" | "flow" | "split")).then_some(&self.key)
    }
}

/// Parents come before their children.
#[derive(Default)]
pub(super) struct Tree {
    pub rows: Vec<Row>,
    /// Of all the steps of this execution.
    pub metrics: Metrics,
    /// The largest of each count, which sizes its column.
    pub largest: [u64; 4],
}

impl Tree {
    pub fn has_children(&self, at: usize) -> bool {
        self.rows[at].end > at + 1
    }

    pub fn ancestors(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.rows[at].parent, |&at| self.rows[at].parent)
    }

    /// The steps with this status that have no such step inside them: the causes, not what they passed up to.
    pub fn innermost(&self, is_wanted: impl Fn(Status) -> bool + Copy) -> impl Iterator<Item = usize> {
        let is_match = move |row: &Row| matches!(&row.state, RowState::Ran(step) if is_wanted(step.status));
        (0..self.rows.len())
            .filter(move |&at| is_match(&self.rows[at]) && !self.rows[at + 1..self.rows[at].end].iter().any(is_match))
    }
}

/// The counts that have a column.
pub(super) fn counts(metrics: &Metrics) -> [u64; 4] {
    [metrics.read_count, metrics.write_count, metrics.filter_count, metrics.skip_count()]
}
