//! The records of a job's history, and the JSON that commands print for them.

use std::{fmt, path::PathBuf, time::Duration};

use chrono::{DateTime, SecondsFormat, SubsecRound, Utc};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Context, Failure, FailureKind, Metrics, Status, StepPath, Wait, text::elapsed};

/// The time, at the precision that the repository keeps.
pub(crate) fn now() -> DateTime<Utc> {
    Utc::now().trunc_subsecs(3)
}

/// Always the same width, so that stored times sort as text.
pub(crate) fn stamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// One attempt at a job instance.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct JobExecution {
    /// Never reused.
    pub id: i64,
    /// The piece of work that this is an attempt at.
    pub instance_id: i64,
    /// The job's full name.
    pub job: String,
    /// Where it stands.
    pub status: Status,
    /// Free text from a decision or a rule; otherwise the status.
    pub exit_status: String,
    /// For a failure, the step and its cause.
    pub exit_message: Option<String>,
    /// The parameters, defaults included.
    pub params: Context,
    /// The job context.
    pub context: Context,
    /// Its instance's profile, if the job has profiles.
    pub profile: Option<String>,
    /// The time of its schedule that it runs for, or that its parent does.
    pub slot: Option<DateTime<Utc>>,
    /// When it began.
    pub started_at: DateTime<Utc>,
    /// When it ended.
    pub ended_at: Option<DateTime<Utc>>,
    /// In the order they started. Empty in a listing.
    pub steps: Vec<StepExecution>,
    /// In the order they were made. Empty in a listing.
    pub decisions: Vec<Decision>,
    /// The execution that this one restarts.
    pub(crate) restart_of: Option<i64>,
    /// The execution whose job step launched this one.
    pub(crate) parent_id: Option<i64>,
    /// Where the next execution begins.
    pub(crate) restart_position: Option<String>,
    /// Where this execution began, if not at the first element.
    pub(crate) began_at: Option<String>,
    pub(crate) file: PathBuf,
    pub(crate) definition_id: i64,
    /// Set if it failed.
    pub(crate) failure: Option<Failure>,
    /// Whether its process died, so that another had to record the end.
    pub(crate) was_killed: bool,
    /// The exit status itself, where `exit_status` has a secret masked.
    pub(crate) sealed_exit_status: Option<String>,
    /// Whether its instance has a later execution.
    pub(crate) is_restarted: bool,
    /// The names of the identifying parameters.
    pub(crate) identifying: Vec<String>,
    /// The first error of a listener whose failure changes nothing else.
    pub(crate) listener_error: Option<String>,
}

/// One attempt at a step, or at one of its partitions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepExecution {
    /// Never reused.
    pub id: i64,
    /// The step's id, followed by `:NAME` inside a partition.
    pub name: String,
    /// Where it stands.
    pub status: Status,
    /// Free text; by default the status.
    pub exit_status: String,
    /// For a failure, its cause.
    pub exit_message: Option<String>,
    /// When it began.
    pub started_at: DateTime<Utc>,
    /// When it ended.
    pub ended_at: Option<DateTime<Utc>>,
    /// This attempt's committed work.
    pub metrics: Metrics,
    /// The metrics, plus those of the attempts that this one continues.
    pub totals: Metrics,
    /// The step context.
    pub context: Context,
    pub(crate) execution_id: i64,
    /// For a partition, the record of the partitioned step, which adds up its metrics.
    pub(crate) partition_of: Option<i64>,
    pub(crate) progress: Progress,
    /// Whether starting from scratch could repeat rows.
    pub(crate) wrote_database: bool,
    /// The execution that a job step launched or adopted.
    pub(crate) child_id: Option<i64>,
    /// What a restart continues from. Only the engine reads it.
    pub(crate) checkpoint: Option<serde_json::Value>,
    /// Set if it failed.
    pub(crate) failure: Option<Failure>,
    /// The exit status itself, where `exit_status` has a secret masked.
    pub(crate) sealed_exit_status: Option<String>,
    /// Only for a watcher. The engine stores it apart from the rest.
    #[serde(skip)]
    pub(crate) wait: Option<Wait>,
}

/// What a watcher needs beyond the metrics.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Progress {
    /// Whether the step reads items, so that its counts mean something.
    pub counts_items: bool,
    /// The part of the input that is committed, from 0 to 1, where its size is known.
    pub fraction: Option<f64>,
    /// Where a restart would resume: "line 18,000 of orders.csv".
    pub position: Option<String>,
    /// None without `skip`, or when it is unlimited.
    pub skip_limit: Option<u64>,
    /// For a partitioned step: how many partitions had completed before this execution, and how many there are.
    pub partitions: Option<(u64, u64)>,
    /// The host of a remote partition.
    pub node: Option<String>,
    /// For a chunk step that goes over its items more than once. `fraction` is then that of this pass.
    pub pass: Option<Pass>,
    /// For a chunk step, in this execution.
    pub time: Option<TimeSpent>,
    /// The files and tables that it writes, with their templates filled in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
    /// For a chunk step: the last execution that went to its reader's input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_in: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pass {
    /// From 1.
    pub number: usize,
    pub count: usize,
    /// What it does: "read for sort", "sort and write".
    pub work: String,
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pass {} of {}: {}", self.number, self.count, self.work)
    }
}

impl Progress {
    /// The part of the whole step that is done, taking its passes for equally long.
    pub fn overall_fraction(&self) -> Option<f64> {
        let Some(pass) = &self.pass else { return self.fraction };
        Some((pass.number.saturating_sub(1) as f64 + self.fraction.unwrap_or(0.0)) / pass.count.max(1) as f64)
    }
}

/// Where a chunk step's time went, added up over its threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TimeSpent {
    pub reading: Duration,
    pub processing: Duration,
    pub writing: Duration,
    /// For the disk to sync, a database to commit, or the next try.
    pub waiting: Duration,
}

impl TimeSpent {
    fn named(self) -> [(&'static str, Duration); 4] {
        [
            ("reading", self.reading),
            ("processing", self.processing),
            ("writing", self.writing),
            ("waiting", self.waiting),
        ]
    }

    /// Of several partitions. None if none has a time.
    pub fn of_all(times: impl Iterator<Item = Self>) -> Option<Self> {
        times.reduce(|sum, more| Self {
            reading: sum.reading + more.reading,
            processing: sum.processing + more.processing,
            writing: sum.writing + more.writing,
            waiting: sum.waiting + more.waiting,
        })
    }

    fn in_seconds(self) -> IndexMap<&'static str, f64> {
        self.named().map(|(name, time)| (name, time.as_millis() as f64 / 1000.0)).into()
    }
}

impl fmt::Display for TimeSpent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.named().map(|(name, time)| format!("{name} {}", elapsed(time))).join(", "))
    }
}

/// The outcome of a decision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// The decision's id, followed by `:NAME` inside a partition.
    pub name: String,
    /// What it chose.
    pub exit_status: String,
    /// The names of the step executions that it looked at.
    pub inputs: Vec<String>,
    /// The condition that held, with its values.
    pub reason: String,
}

/// A record that was left out, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skip {
    /// The step execution's name.
    pub step: String,
    /// The file or other source of the record.
    pub source: String,
    /// The physical line on which the record starts, or its row number, from 1.
    pub line: u64,
    /// `read`, `process` or `write`.
    pub phase: String,
    /// What was wrong.
    pub error: String,
    /// The input as it was read.
    pub record: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Read,
    Process,
    Write,
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Process => "process",
            Self::Write => "write",
        }
    }
}

/// Whole lines that one step, or a job's listener, logged at about one time.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LogEntry {
    pub id: i64,
    pub step: Option<String>,
    pub time: DateTime<Utc>,
    pub text: String,
}

/// Something doubtful that didn't fail its step.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Warning {
    pub id: i64,
    pub execution_id: i64,
    /// None for the job's own.
    pub step: Option<String>,
    pub text: String,
}

fn time_between(start: DateTime<Utc>, end: Option<DateTime<Utc>>, now: DateTime<Utc>) -> Duration {
    (end.unwrap_or(now) - start).to_std().unwrap_or_default()
}

impl JobExecution {
    pub(crate) fn duration(&self, now: DateTime<Utc>) -> Duration {
        time_between(self.started_at, self.ended_at, now)
    }

    pub(crate) fn awaits_restart(&self) -> bool {
        matches!(self.status, Status::Failed | Status::Stopped) && !self.is_restarted
    }

    /// The object that `--json` prints; a listing leaves out the steps and decisions.
    pub(crate) fn to_json(&self, with_steps: bool) -> impl Serialize {
        #[derive(Serialize)]
        struct Object<'a, S> {
            id: i64,
            instance_id: i64,
            job: &'a str,
            profile: Option<&'a str>,
            slot: Option<String>,
            #[serde(flatten)]
            outcome: Ending<'a>,
            params: IndexMap<&'a str, Box<RawValue>>,
            context: IndexMap<&'a str, Box<RawValue>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            steps: Option<Vec<S>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            decisions: Option<&'a [Decision]>,
        }
        Object {
            id: self.id,
            instance_id: self.instance_id,
            job: &self.job,
            profile: self.profile.as_deref(),
            slot: self.slot.map(stamp),
            outcome: Ending::new(self.status, &self.exit_status, &self.exit_message, self.started_at, self.ended_at),
            params: self.params.to_json(),
            context: self.context.to_json(),
            steps: with_steps.then(|| self.steps.iter().map(StepExecution::to_json).collect()),
            decisions: with_steps.then_some(self.decisions.as_slice()),
        }
    }
}

impl StepExecution {
    /// The id of the element that this is an execution of.
    pub(crate) fn element(&self) -> &str {
        StepPath(&self.name).id()
    }

    pub(crate) fn error_kind(&self) -> Option<FailureKind> {
        self.failure.as_ref().map(|failure| failure.kind)
    }

    /// The pass that is at work.
    pub(crate) fn current_pass(&self) -> Option<&Pass> {
        self.progress.pass.as_ref().filter(|_| self.status.is_running())
    }

    pub(crate) fn duration(&self, now: DateTime<Utc>) -> Duration {
        time_between(self.started_at, self.ended_at, now)
    }

    pub(crate) fn set_status(&mut self, status: Status) {
        self.status = status;
        self.exit_status = status.to_string();
        self.failure = (status == Status::Failed).then(Failure::default);
        self.ended_at = (!status.is_running()).then(now);
    }

    pub(crate) fn to_json(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct Object<'a> {
            id: i64,
            name: &'a str,
            #[serde(flatten)]
            outcome: Ending<'a>,
            error_kind: Option<FailureKind>,
            metrics: Metrics,
            totals: Metrics,
            context: IndexMap<&'a str, Box<RawValue>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            node: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            child_execution_id: Option<i64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            seconds_spent: Option<IndexMap<&'static str, f64>>,
        }
        Object {
            id: self.id,
            name: &self.name,
            outcome: Ending::new(self.status, &self.exit_status, &self.exit_message, self.started_at, self.ended_at),
            error_kind: self.error_kind(),
            metrics: self.metrics,
            totals: self.totals,
            context: self.context.to_json(),
            node: self.progress.node.as_deref(),
            child_execution_id: self.child_id,
            seconds_spent: self.progress.time.map(TimeSpent::in_seconds),
        }
    }
}

#[derive(Serialize)]
struct Ending<'a> {
    status: Status,
    exit_status: &'a str,
    exit_message: Option<&'a str>,
    started_at: String,
    ended_at: Option<String>,
}

impl<'a> Ending<'a> {
    fn new(
        status: Status,
        exit_status: &'a str,
        exit_message: &'a Option<String>,
        start: DateTime<Utc>,
        end: Option<DateTime<Utc>>,
    ) -> Self {
        let exit_message = exit_message.as_deref();
        Self { status, exit_status, exit_message, started_at: stamp(start), ended_at: end.map(stamp) }
    }
}

impl std::ops::AddAssign for TimeSpent {
    fn add_assign(&mut self, other: Self) {
        self.reading += other.reading;
        self.processing += other.processing;
        self.writing += other.writing;
        self.waiting += other.waiting;
    }
}
