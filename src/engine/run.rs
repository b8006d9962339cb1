//! What all the threads of one execution share.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    journal::{Journal, Request},
    log::{Logs, StepLog},
    operator::Operator,
};
use crate::{
    definition::{Job, LostPasswords},
    domain::{At, Context, Error, Result, Secrets, StepExecution, Stop, Value, Zone, guard, planner::History},
    expr::{Name, Scope},
    item::StepContext,
    process::Supervisor,
    repository::Instance,
    task::Listener,
};

/// What is fixed when an execution is launched. A remote worker gets a copy.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Facts {
    pub job_name: String,
    pub instance_id: i64,
    pub execution_id: i64,
    /// Whether the execution that this one restarts was killed.
    pub follows_crash: bool,
    pub launched_at: DateTime<Utc>,
    pub zone: Zone,
    pub params: Context,
    pub previous: Context,
    pub variables: BTreeMap<String, String>,
    pub secrets: Secrets,
    pub lost_passwords: LostPasswords,
}

impl Facts {
    /// For an execution that stores nothing.
    pub fn gather(job: &Job, instance: &Instance) -> Result<Self> {
        Self::gather_onto(Secrets::default(), job, instance)
    }

    /// All but the parameters and the execution's id. `secrets` has the repository's key, and a parent job's secrets.
    pub fn gather_onto(mut secrets: Secrets, job: &Job, instance: &Instance) -> Result<Self> {
        for name in &job.secrets {
            secrets.add(name, read_secret(name)?);
        }
        secrets.hide_earlier_values(&instance.previous)?;
        Ok(Self {
            job_name: job.outline.name.clone(),
            instance_id: instance.id,
            execution_id: 0,
            follows_crash: false,
            launched_at: instance.launched_at,
            zone: job.zone,
            params: Context::default(),
            previous: secrets.unseal_context(&instance.previous),
            variables: job
                .variables
                .iter()
                .filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)))
                .collect(),
            secrets,
            lost_passwords: job.lost_passwords.clone(),
        })
    }
}

fn read_secret(name: &str) -> Result<Option<String>> {
    match (std::env::var(name), std::env::var_os(format!("{name}_FILE"))) {
        (Ok(value), _) => Ok(Some(value)),
        (_, None) => Ok(None),
        (_, Some(file)) => {
            let content = std::fs::read_to_string(&file).at(format_args!("{name}_FILE ({})", file.display()))?;
            Ok(Some(content.trim_end_matches(['\n', '\r']).into()))
        }
    }
}

impl Scope for Facts {
    fn value(&self, name: &Name) -> Result<Value<'static>> {
        Ok(match name {
            Name::Param(param) => self
                .params
                .get(param)
                .cloned()
                .ok_or_else(|| Error::fatal(format_args!("unknown parameter `{param}`")))?,
            Name::Env(variable) => self.variables.get(variable).cloned().into(),
            Name::Secret(secret) => self.secrets.get(secret).map(String::from).into(),
            Name::Job => self.job_name.clone().into(),
            Name::InstanceId => self.instance_id.into(),
            Name::ExecutionId => self.execution_id.into(),
            Name::Previous(key) => self.previous.get_or_null(key),
            other => return Err(other.unavailable()),
        })
    }

    fn zone(&self) -> Zone {
        self.zone
    }

    fn launched_at(&self) -> DateTime<Utc> {
        self.launched_at
    }
}

/// What a child job gets from the step that runs it.
#[derive(Clone)]
pub(super) struct Lineage {
    pub stop: Stop,
    /// The files of the jobs above it.
    pub ancestors: Vec<PathBuf>,
    pub env: Vec<(String, String)>,
    pub secrets: Secrets,
}

impl Lineage {
    pub fn root(stop: &Stop) -> Self {
        Self { stop: stop.clone(), ancestors: Vec::new(), env: Vec::new(), secrets: Secrets::default() }
    }
}

/// What only the process that has the repository can do.
pub(super) struct Host {
    pub operator: Operator,
    pub ancestors: Vec<PathBuf>,
}

/// The instance as far as it has got. It mirrors the repository.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    pub history: History,
    pub starts: HashMap<String, u64>,
    pub context: Context,
    /// The result of the last decision that sets the job's exit status.
    pub exit_status: Option<String>,
}

pub(super) struct Run {
    pub job: Arc<Job>,
    pub facts: Facts,
    pub state: Mutex<State>,
    pub journal: Arc<dyn Journal>,
    pub supervisor: Arc<Supervisor>,
    pub listeners: Vec<Arc<dyn Listener>>,
    pub logs: Logs,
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

    /// Calls each registered listener. Its errors are logged, and change nothing.
    pub fn notify(&self, context: &StepContext, call: impl Fn(&dyn Listener) -> Result<()>) {
        for listener in &self.listeners {
            guard(|| call(&**listener)).unwrap_or_else(|error| context.log(error.at("a listener")));
        }
    }
}
