//! What all the threads of one execution share.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    facts::Facts,
    journal::{Journal, Request},
    log::{Logs, StepLog},
    operator::Operator,
    rehearsal::Rehearsal,
    waits::WatchedWaits,
};
use crate::{
    definition::Job,
    domain::{Context, Result, Secrets, StepExecution, Stop, guard, planner::History, schedule::InstanceSlot},
    item::StepContext,
    process::Supervisor,
    store::Connections,
    task::{Listener, Listeners},
};

/// What a child job gets from the step that runs it.
#[derive(Clone)]
pub(super) struct Lineage {
    pub stop: Stop,
    /// The files of the jobs above it.
    pub ancestors: Vec<PathBuf>,
    pub env: Vec<(String, String)>,
    pub secrets: Secrets,
    pub slot: Option<InstanceSlot>,
}

impl Lineage {
    pub fn root(stop: &Stop) -> Self {
        Self { stop: stop.clone(), ancestors: Vec::new(), env: Vec::new(), secrets: Secrets::default(), slot: None }
    }
}

/// What only the process that has the repository can do.
pub(super) struct Host {
    pub operator: Operator,
    pub ancestors: Vec<PathBuf>,
}

/// The instance as far as it has got. It mirrors the repository.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct InstanceState {
    pub history: History,
    pub starts: HashMap<String, u64>,
    pub context: Context,
    /// The result of the last decision that sets the job's exit status.
    pub exit_status: Option<String>,
}

pub(super) struct Run {
    pub job: Arc<Job>,
    pub facts: Facts,
    pub state: Mutex<InstanceState>,
    pub journal: Arc<dyn Journal>,
    pub supervisor: Arc<Supervisor>,
    pub connections: Arc<Connections>,
    pub listeners: Vec<Arc<dyn Listener>>,
    pub logs: Logs,
    pub waits: WatchedWaits,
    /// Greater for every later try at the same work, so that it can fence the earlier ones.
    pub attempt: i64,
    /// For listeners, which outlast a stop and a timeout: set only by a second signal.
    pub abort: Stop,
    /// None in a remote worker.
    pub host: Option<Host>,
}

impl Run {
    pub fn attempt_number(execution_id: i64, retries: u64) -> i64 {
        execution_id * 1_000_000 + retries.min(999_999) as i64
    }

    pub fn is_remote(&self) -> bool {
        self.host.is_none()
    }

    pub fn rehearsal(&self) -> Option<&Rehearsal> {
        self.host.as_ref()?.operator.rehearsal.as_deref()
    }

    /// A test calls none.
    pub fn command_listeners<'l>(&self, listeners: &'l Listeners) -> Option<&'l Listeners> {
        Some(listeners).filter(|listeners| !listeners.is_empty() && self.rehearsal().is_none())
    }

    pub fn latest(&self, step_name: &str) -> Option<StepExecution> {
        self.state.lock().history.get(step_name).cloned()
    }

    /// Records something in the journal, and then in the state. Gives a new step's id.
    pub fn record(&self, request: &Request) -> Result<i64> {
        let id = self.journal.record(request)?;
        let mut state = self.state.lock();
        match request {
            Request::Begin { step, superseded } => {
                for name in superseded {
                    state.history.remove(name);
                    state.starts.remove(name);
                }
                *state.starts.entry(step.name.clone()).or_default() += 1;
                state.history.insert(step.name.clone(), StepExecution { id, ..step.clone() });
            }
            Request::Save { step, promoted, .. } => {
                state.context.merge(promoted);
                state.history.insert(step.name.clone(), step.clone());
            }
            _ => {}
        }
        Ok(id)
    }

    /// `None` is the job's own log.
    pub fn open_log(&self, step: Option<&str>) -> Arc<StepLog> {
        self.logs.open(step, &self.journal, &self.facts.secrets)
    }

    /// Stores the latest log lines, and what the steps wait for.
    pub fn store_news(&self) {
        self.logs.flush();
        self.waits.store_changes(&*self.journal);
    }

    /// Calls each registered listener. Its errors are logged, and change nothing.
    pub fn notify(&self, context: &StepContext, call: impl Fn(&dyn Listener) -> Result<()>) {
        for listener in &self.listeners {
            guard(|| call(&**listener))
                .unwrap_or_else(|error| context.shell.log.listener_failed(&error.at("a listener").to_string()));
        }
    }
}
