use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    domain::{Failure, StepExecution},
    engine::{facts::Facts, journal::Request, run::InstanceState},
    task::Partition,
};

/// Both sides must have the same. `Hello` keeps its shape in every version, so that they can tell.
/// The number after the plus goes up whenever the messages change.
pub(super) const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+3");

pub(super) const PING_EVERY: Duration = Duration::from_secs(1);
/// A worker that hears nothing for this long exits: a launcher can die without closing its input.
pub(super) const WORKER_PATIENCE: Duration = Duration::from_secs(10);
/// Longer than the worker's, so that one that is cut off has exited by the time it is given up.
pub(super) const COORDINATOR_PATIENCE: Duration = Duration::from_secs(15);

/// The reply to half a line; both sides skip empty lines. Slurm forwards 1 KiB at a time over TCP, which holds back
/// the rest for 40 ms unless something travels the other way.
pub(super) const NUDGE: &[u8] = b"\n";

/// What the journal gave, or its error's message and advice.
pub(super) type Answer = Result<i64, (String, Failure)>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ToWorker {
    Hello {
        version: String,
    },
    Assign(Box<Assignment>),
    /// To the oldest request that needs one.
    Answer(Answer),
    Stop {
        at_once: bool,
        timeout: Option<Duration>,
    },
    Ping,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FromWorker<R = Box<Request>> {
    Hello {
        version: String,
        node: String,
        slurm_step: Option<(String, String)>,
    },
    Record(R),
    /// The worker can't begin, or has done all it will.
    Bye(Option<String>),
    Ping,
}

/// It holds the job's secrets, and so travels on standard input, never on a command line.
#[derive(Serialize, Deserialize)]
pub(super) struct Assignment {
    pub source: String,
    pub file: PathBuf,
    pub facts: Facts,
    pub state: InstanceState,
    pub attempt: i64,
    /// Each with the name that it is recorded under.
    pub partitions: Vec<(Partition, String)>,
    pub env: Vec<(String, String)>,
    pub record: StepExecution,
    pub prior: Option<StepExecution>,
}

/// It starts with a line break too, in case a component has printed half a line.
pub(super) fn line(message: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    Ok(format!("\n{}\n", serde_json::to_string(message)?).into_bytes())
}
