//! Where in a job something runs, which decides what names mean and how steps are recorded.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use super::{log::StepLog, run::Run};
use crate::{
    domain::{Context, Error, PROFILE_VARIABLE, Result, StepPath, Stop, Value, Zone, text::suggest},
    expr::{Name, Scope, StepProperty},
    item::StepContext,
    process::Shell,
    store::Stores,
    task::Partition,
};

#[derive(Clone)]
pub(super) struct Place {
    pub run: Arc<Run>,
    /// From the outermost in.
    pub partitions: Vec<Partition>,
    /// What each of them is recorded as.
    pub partition_names: Vec<String>,
    /// The `env` of the steps around this place.
    pub env: Vec<(String, String)>,
    /// The running step's name and its context, which is newer than its record's.
    live: Option<(String, Arc<Mutex<Context>>)>,
}

impl Place {
    pub fn top(run: &Arc<Run>, env: Vec<(String, String)>) -> Self {
        Self { run: run.clone(), partitions: Vec::new(), partition_names: Vec::new(), env, live: None }
    }

    pub fn inside(&self, partition: &Partition) -> Self {
        self.inside_as(partition, partition.name())
    }

    pub fn inside_as(&self, partition: &Partition, recorded_name: String) -> Self {
        let mut place = self.clone();
        place.partition_names.push(recorded_name);
        place.partitions.push(partition.clone());
        place
    }

    /// The name under which an element is recorded here.
    pub fn name_of(&self, id: &str) -> String {
        self.name_at_depth(id, self.partitions.len())
    }

    fn name_at_depth(&self, id: &str, depth: usize) -> String {
        self.partition_names[..depth].iter().fold(id.to_string(), |path, name| StepPath(&path).partition(name))
    }

    /// Whether a recorded name belongs here, or to a partition further in.
    pub fn holds(&self, name: &str) -> bool {
        StepPath(name).is_within(StepPath(&self.name_of(StepPath(name).id())))
    }

    /// Whether a recorded name belongs here, or to a place further out.
    pub fn lies_in(&self, name: &str) -> bool {
        StepPath(&self.name_of(StepPath(name).id())).is_within(StepPath(name))
    }

    /// What a step, a decision or the job's listeners (with an empty name) work with.
    pub fn context(&self, name: &str, log: Arc<StepLog>, stop: &Stop, values: Arc<Mutex<Context>>) -> StepContext {
        let run = &self.run;
        let own = [
            ("BATCH_JOB", run.facts.job_name.clone()),
            ("BATCH_EXECUTION_ID", run.facts.execution_id.to_string()),
            ("BATCH_STEP", name.into()),
        ];
        // Only a `run` step has an output file; the others mustn't inherit an outer job's.
        let output = ("BATCH_OUTPUT".to_string(), "/dev/null".to_string());
        // A command that runs batch-tui must get the instance's profile, whatever a restart's environment says.
        let profile = run.facts.profile.clone().map(|profile| (PROFILE_VARIABLE.to_string(), profile));
        let env = profile.into_iter().chain(self.env.iter().cloned());
        let env: Vec<_> = env.chain(own.map(|(name, value)| (name.into(), value))).chain([output]).collect();
        let confinement = run.rehearsal().map(|test| test.confinement(StepPath(name).id())).unwrap_or_default();
        StepContext {
            name: name.into(),
            stores: Stores::new(run.job.folder(), &env, &run.connections).confined(&confinement),
            shell: Arc::new(Shell {
                folder: run.job.folder().into(),
                env,
                supervisor: run.supervisor.clone(),
                log,
                confinement,
            }),
            scope: Arc::new(Self { live: Some((name.into(), values.clone())), ..self.clone() }),
            components: run.job.components.clone(),
            stop: stop.clone(),
            targets: Arc::default(),
            values,
        }
    }

    fn step_value(&self, id: &str, property: &StepProperty) -> Value<'static> {
        let state = self.run.state.lock();
        let latest =
            (0..=self.partitions.len()).rev().find_map(|depth| state.history.get(&self.name_at_depth(id, depth)));
        let Some(step) = latest else { return Value::Null };
        match (property, &self.live) {
            (StepProperty::Status, _) => step.status.to_string().into(),
            (StepProperty::ExitStatus, _) => step.exit_status.clone().into(),
            (StepProperty::ExitMessage, _) => step.exit_message.clone().into(),
            (StepProperty::ErrorKind, _) => step.error_kind().map(|kind| kind.as_str()).into(),
            (StepProperty::Metric(metric), _) => step.totals.get(metric).map(|count| count as i64).into(),
            (StepProperty::Context(key), Some((name, values))) if *name == step.name => values.lock().get_or_null(key),
            (StepProperty::Context(key), _) => step.context.get_or_null(key),
        }
    }

    fn partition_value(&self, key: &str) -> Result<Value<'static>> {
        self.partitions.iter().rev().find_map(|partition| partition.values().get(key)).cloned().ok_or_else(|| {
            let keys = self.partitions.iter().flat_map(|partition| partition.values().iter().map(|(key, _)| key));
            Error::fatal(format_args!("the partition has no value `{key}`")).hint(suggest(key, keys))
        })
    }
}

impl Scope for Place {
    fn value(&self, name: &Name) -> Result<Value<'static>> {
        match name {
            Name::Step(id, property) => Ok(self.step_value(id, property)),
            Name::Context(key) => Ok(self.run.state.lock().context.get_or_null(key)),
            Name::Partition(key) => self.partition_value(key),
            other => self.run.facts.value(other),
        }
    }

    fn zone(&self) -> Zone {
        self.run.facts.zone()
    }

    fn launched_at(&self) -> DateTime<Utc> {
        self.run.facts.launched_at
    }
}
