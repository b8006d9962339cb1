//! Begins an execution. Recovery, the guards and the new rows share one transaction, so racing launches run once.

use std::{collections::BTreeMap, sync::Arc};

use xxhash_rust::xxh3::xxh3_128;

use super::{
    attempt::discard_staged,
    execution::Launched,
    facts::{Facts, Given},
    guards,
    operator::Operator,
    operator_error::{Operated, OperatorError, OperatorErrorKind},
    run::Lineage,
};
use crate::{
    definition::Job,
    domain::{
        At, Context, JobExecution, Result, Secrets, Status, StepExecution, Value, crash_point, now, planner::History,
        schedule::InstanceSlot, without_postgres_passwords,
    },
    repository::{Durability, Instance, NewExecution, Tables},
};

/// How [`Operator::restart_with`] departs from a plain restart.
#[derive(Clone, Debug, Default)]
pub struct RestartOptions {
    pub(crate) from: Option<String>,
    pub(crate) force: bool,
}

impl RestartOptions {
    /// Those of a plain restart.
    pub fn new() -> Self {
        Self::default()
    }

    /// Begins at this top-level element. It and all that can follow it start from scratch.
    #[must_use]
    pub fn from(self, id: impl Into<String>) -> Self {
        Self { from: Some(id.into()), ..self }
    }

    /// Lets a step start from scratch although it has committed rows to a database.
    #[must_use]
    pub fn force(self) -> Self {
        Self { force: true, ..self }
    }
}

/// The job step that launches a child.
pub(crate) struct Parent<'a> {
    pub(super) step: &'a StepExecution,
    pub(super) lineage: Lineage,
}

/// Returns a refusal from inside a transaction, which still commits what recovery did.
macro_rules! allowed {
    ($answer:expr) => {
        match $answer {
            Ok(value) => value,
            Err(refusal) => return Ok(Err(refusal)),
        }
    };
}
pub(super) use allowed;

/// What came of launching a child job.
pub(super) enum ChildLaunch {
    Launched(Box<Launched>),
    /// The instance with its identifying values had completed.
    Complete(Instance),
}

impl Operator {
    pub(crate) fn launch(&self, job: Job, given: &Given, parent: Option<Parent>) -> Operated<Launched> {
        self.launching(job, given, parent, |launch| {
            let (instance, facts) =
                allowed!(launch.new_instance(&Context::default(), launch.inherited_slot(), given.profile.name())?);
            launch.begin_or_restart(instance, facts)
        })
    }

    /// Like `launch`, but an instance that has completed is no reason to refuse.
    pub(super) fn launch_or_reuse(&self, job: Job, given: &Given, parent: Option<Parent>) -> Operated<ChildLaunch> {
        let child = self.in_launch(Durability::Buffered, &Arc::new(job), given, parent, |launch| {
            let (instance, facts) =
                allowed!(launch.new_instance(&Context::default(), launch.inherited_slot(), given.profile.name())?);
            if let Some(same) = launch.same_instance(&facts)?
                && launch.tables.status_of_instance(&same)? == Some(Status::Completed)
            {
                return Ok(Ok(ChildLaunch::Complete(same)));
            }
            Ok(launch.begin_or_restart(instance, facts)?.map(|launched| ChildLaunch::Launched(Box::new(launched))))
        })?;
        if let ChildLaunch::Launched(launched) = &child {
            launched.settle_in();
        }
        Ok(child)
    }

    pub(super) fn launching(
        &self,
        job: Job,
        given: &Given,
        parent: Option<Parent>,
        work: impl FnOnce(&Launch) -> Result<Operated<Launched>>,
    ) -> Operated<Launched> {
        self.in_launch(Durability::Buffered, &Arc::new(job), given, parent, work).inspect(Launched::settle_in)
    }

    pub(super) fn in_launch<T>(
        &self,
        durability: Durability,
        job: &Arc<Job>,
        given: &Given,
        parent: Option<Parent>,
        work: impl FnOnce(&Launch) -> Result<Operated<T>>,
    ) -> Operated<T> {
        self.repository.write(durability, |tables| {
            tables.recover()?;
            work(&Launch { operator: self, tables, job, given, parent })
        })?
    }
}

impl Launched {
    /// What follows once the launch is committed.
    pub(super) fn settle_in(&self) {
        crash_point("launched");
        self.superseded.iter().for_each(|step| discard_staged(step, &self.facts.secrets));
    }
}

pub(super) struct Launch<'a> {
    operator: &'a Operator,
    pub tables: &'a Tables<'a>,
    pub job: &'a Arc<Job>,
    pub given: &'a Given,
    parent: Option<Parent<'a>>,
}

impl Launch<'_> {
    pub(super) fn facts(&self, instance: &Instance, kept: &Context) -> Result<Operated<Facts>> {
        let secrets = match &self.parent {
            Some(parent) => parent.lineage.secrets.clone(),
            None => Secrets::new(self.tables.durable_sealing_key()?),
        };
        let facts = Facts::gather_onto(secrets, self.job, instance)
            .and_then(|mut facts| facts.resolve_params(self.tables, self.job, self.given, kept).map(|()| facts));
        Ok(facts.map_err(|error| OperatorError::caused_by(OperatorErrorKind::Invalid, error)))
    }

    fn inherited_slot(&self) -> Option<InstanceSlot> {
        self.parent.as_ref()?.lineage.slot
    }

    pub(super) fn new_instance(
        &self,
        kept: &Context,
        slot: Option<InstanceSlot>,
        profile: Option<&str>,
    ) -> Result<Operated<(Instance, Facts)>> {
        let track = allowed!(self.job.track(profile).map_err(OperatorError::invalid));
        self.tables.open_track(&track)?;
        let child_profile = profile.filter(|_| track.profile.is_none()).map(String::from);
        let mut instance = Instance { child_profile, ..Instance::new(self.tables, &track, slot)? };
        instance.launched_at =
            self.operator.rehearsal.as_ref().and_then(|test| test.now).unwrap_or(instance.launched_at);
        Ok(self.facts(&instance, kept)?.map(|facts| (instance, facts)))
    }

    /// The newest with these identifying values.
    pub(super) fn same_instance(&self, facts: &Facts) -> Result<Option<Instance>> {
        self.tables.instance_with_key(&self.job.outline.name, &facts.track, &instance_key(self.job, facts))
    }

    fn begin_or_restart(&self, instance: Instance, facts: Facts) -> Result<Operated<Launched>> {
        match self.same_instance(&facts)? {
            Some(same) => {
                let failed = allowed!(guards::check_same_instance(self.tables, &same, &self.identity(&facts))?);
                self.restart(&failed, &RestartOptions::default())
            }
            None => self.begin(instance, facts, JobExecution::default(), Vec::new()),
        }
    }

    /// "month=may, region=eu"
    pub(super) fn identity(&self, facts: &Facts) -> String {
        let mut names: Vec<&str> = self.job.params.identifying().collect();
        names.sort_unstable();
        let shown = |name| facts.secrets.mask(&canonical(&facts.params.get_or_null(name)));
        let pairs = names.iter().map(|name| format!("{name}={}", shown(name).escape_debug()));
        pairs.collect::<Vec<_>>().join(", ")
    }

    pub(super) fn check_overlap(&self) -> Result<Operated<()>> {
        match self.job.outline.concurrent || self.parent.is_some() {
            true => Ok(Ok(())),
            false => guards::check_overlap(self.tables, &self.job.outline.name),
        }
    }

    /// Creates the instance too if it has no id yet.
    pub(super) fn begin(
        &self,
        mut instance: Instance,
        mut facts: Facts,
        continued: JobExecution,
        superseded: Vec<StepExecution>,
    ) -> Result<Operated<Launched>> {
        allowed!(self.check_overlap()?);
        let (tables, job, params) = (self.tables, self.job, facts.secrets.mask_context(&facts.params));
        if instance.id == 0 {
            tables.create_instance(&job.outline.name, &instance_key(job, &facts), &mut instance, &params, &job.file)?;
        }
        if instance.choice().is_some() {
            tables.save_profile(&instance)?;
        }
        tables.supersede(instance.id, &superseded.iter().map(|step| step.name.clone()).collect::<Vec<_>>())?;
        let mut history: History = tables.history(instance.id, i64::MAX, true)?;
        facts.secrets.hide_earlier_values(&continued.context)?;
        allowed!(open_history(&mut history, &mut facts.secrets).map_err(OperatorError::invalid));
        let mut execution = JobExecution {
            instance_id: instance.id,
            job: job.outline.name.clone(),
            status: Status::Started,
            exit_status: Status::Started.to_string(),
            params,
            profile: instance.profile.clone(),
            slot: instance.slot.map(|slot| slot.time),
            started_at: now(),
            parent_id: self.parent.as_ref().map(|parent| parent.step.execution_id),
            file: job.file.clone(),
            ..continued
        };
        let declare = |name: &str| {
            job.params.0.get(name).map_or(("text", false), |param| (param.kind().name(), param.identifying))
        };
        let ownership = tables.create_execution(
            &mut execution,
            &NewExecution { source: &job.source, outline: &job.outline, declare: &declare },
        )?;
        self.parent.iter().try_for_each(|parent| tables.link_child(parent.step, execution.id))?;
        (facts.instance_id, facts.execution_id) = (instance.id, execution.id);
        let lineage =
            self.parent.as_ref().map_or_else(|| Lineage::root(&self.operator.stop), |parent| parent.lineage.clone());
        let (operator, starts) = (self.operator.clone(), tables.start_counts(instance.id)?);
        Ok(Ok(Launched {
            operator,
            job: job.clone(),
            execution,
            ownership,
            facts,
            history,
            starts,
            superseded,
            lineage,
        }))
    }
}

/// Checkpoints stay sealed until their steps read them.
fn open_history(history: &mut History, secrets: &mut Secrets) -> Result<()> {
    for step in history.values_mut() {
        secrets.hide_earlier_values(&(&step.context, &step.checkpoint, &step.sealed_exit_status))?;
        step.context = secrets.unseal_context(&step.context);
        if let Some(sealed) = step.sealed_exit_status.take() {
            step.exit_status = secrets.open_text(&sealed).at(format_args!("the exit status of {}", step.name))?;
        }
    }
    Ok(())
}

/// Stored, so its recipe is fixed. Empty for a job without identifying parameters.
pub(super) fn instance_key(job: &Job, facts: &Facts) -> String {
    let pairs: BTreeMap<_, _> =
        job.params.identifying().map(|name| (name, canonical(&facts.params.get_or_null(name)))).collect();
    if pairs.is_empty() {
        String::new()
    } else {
        format!("{:032x}", xxh3_128(serde_json::json!(pairs).to_string().as_bytes()))
    }
}

/// Equal values give equal text. A PostgreSQL password is no part of an identity.
pub(super) fn canonical(value: &Value) -> String {
    let text = if let Value::Decimal(number) = value { number.normalize().to_string() } else { value.to_string() };
    without_postgres_passwords(&text).into_owned()
}
