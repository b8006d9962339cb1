//! Begins an execution. Recovery, the guards and the new rows share one transaction, so racing launches run once.

use std::{path::PathBuf, sync::Arc};

use xxhash_rust::xxh3::xxh3_128;

use super::{
    attempt::discard_staged,
    execution::Launched,
    facts::Facts,
    guards,
    operator::Operator,
    operator_error::{Operated, OperatorError, OperatorErrorKind},
    run::Lineage,
};
use crate::{
    definition::{Job, Sources},
    domain::{
        At, Context, JobExecution, Result, Secrets, Status, StepExecution, StepPath, Value, crash_point,
        mask_passwords, now,
        outline::Kind,
        planner::History,
        text::{listing, suggest},
        without_postgres_passwords,
    },
    repository::{Durability, Instance, NewExecution, Tables},
};

/// Parameters as they were typed.
#[derive(Default)]
pub(crate) struct Given {
    pub values: Vec<(String, String)>,
    /// Where a relative path starts.
    pub folder: PathBuf,
}

impl Given {
    pub fn here<S: Into<String>>(values: impl IntoIterator<Item = (S, S)>) -> Self {
        let values = values.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { values, folder: std::env::current_dir().unwrap_or_default() }
    }
}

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

impl Operator {
    pub(crate) fn launch(&self, job: Job, given: &Given, parent: Option<Parent>) -> Operated<Launched> {
        self.launching(job, given, parent, |launch| {
            let (instance, facts) = allowed!(launch.new_instance(&Context::default())?);
            match launch.tables.instance_with_key(&launch.job.outline.name, &launch.key(&facts))? {
                Some(same) => {
                    let failed = allowed!(guards::check_same_instance(launch.tables, &same, &launch.identity(&facts))?);
                    launch.restart(&failed, &RestartOptions::default())
                }
                None => launch.begin(instance, facts, JobExecution::default(), Vec::new()),
            }
        })
    }

    pub(crate) fn launch_restart(
        &self,
        execution_id: i64,
        given: &Given,
        restart: &RestartOptions,
        parent: Option<Parent>,
    ) -> Operated<Launched> {
        let earlier = self.summary(execution_id)?;
        // A refusal matters more than a fault in a file that won't be run anyway.
        self.repository.read(|tables| guards::check_restart(tables, &earlier, true))??;
        self.launching(self.job_of(&earlier)?, given, parent, |launch| {
            launch.restart(&launch.tables.execution(execution_id)?.unwrap_or(earlier), restart)
        })
    }

    pub(crate) fn launch_rerun(&self, execution_id: i64, given: &Given, force: bool) -> Operated<Launched> {
        let earlier = self.summary(execution_id)?;
        self.launching(self.job_of(&earlier)?, given, None, |launch| {
            let moves_on = |name: &str| launch.job.params.0.get(name).is_some_and(|param| param.increment);
            let kept =
                earlier.params.iter().filter(|(name, _)| !moves_on(name)).map(|(name, value)| (name, value.clone()));
            let (instance, facts) = allowed!(launch.new_instance(&kept.collect())?);
            allowed!(launch.check_overlap()?);
            if !force && launch.tables.instance_with_key(&earlier.job, &launch.key(&facts))?.is_some() {
                let values = launch.identity(&facts);
                return Ok(Err(OperatorError::refused(format_args!(
                    "an instance with {values} exists; repeating its work needs --force"
                ))));
            }
            launch.begin(instance, facts, JobExecution::default(), Vec::new())
        })
    }

    /// The job file as it is now, or the stored copy if it is gone.
    fn job_of(&self, execution: &JobExecution) -> Operated<Job> {
        let job = match execution.file.exists() {
            true => Job::load(&execution.file, &self.registry)?,
            false => {
                let stored = self.repository.read(|tables| tables.definition(execution.definition_id))?;
                Job::parse_stored(stored.source, &execution.file, &self.registry)?
            }
        };
        if job.outline.name != execution.job {
            let (file, now, then) = (execution.file.display(), &job.outline.name, &execution.job);
            return Err(OperatorError::invalid(format_args!(
                "{file} now holds the job `{now}`, not `{then}`; change its name back, or run it anew"
            )));
        }
        Ok(job)
    }

    fn launching(
        &self,
        job: Job,
        given: &Given,
        parent: Option<Parent>,
        work: impl FnOnce(&Launch) -> Result<Operated<Launched>>,
    ) -> Operated<Launched> {
        let job = Arc::new(job);
        let launched = self.repository.write(Durability::Buffered, |tables| {
            tables.recover()?;
            work(&Launch { operator: self, tables, job: &job, given, parent })
        })??;
        crash_point("launched");
        launched.superseded.iter().for_each(|step| discard_staged(step, &launched.facts.secrets));
        Ok(launched)
    }
}

struct Launch<'a> {
    operator: &'a Operator,
    tables: &'a Tables<'a>,
    job: &'a Arc<Job>,
    given: &'a Given,
    parent: Option<Parent<'a>>,
}

impl Launch<'_> {
    fn facts(&self, instance: &Instance, kept: &Context) -> Result<Operated<Facts>> {
        let latest = self.tables.latest_params(&self.job.outline.name)?;
        let secrets = match &self.parent {
            Some(parent) => parent.lineage.secrets.clone(),
            None => Secrets::new(self.tables.durable_sealing_key()?),
        };
        let resolve = || {
            let mut facts = Facts::gather_onto(secrets, self.job, instance)?;
            let sources = Sources {
                given: (&self.given.values, &self.given.folder),
                kept,
                latest: &latest,
                secrets: &facts.secrets,
            };
            facts.params = self.job.params.resolve(&sources, self.job.folder(), &facts)?;
            Result::<Facts>::Ok(facts)
        };
        Ok(resolve().map_err(|error| OperatorError::caused_by(OperatorErrorKind::Invalid, error)))
    }

    fn new_instance(&self, kept: &Context) -> Result<Operated<(Instance, Facts)>> {
        let previous = self.tables.sealed_watermarks(&self.job.outline.name)?;
        let instance = Instance { id: 0, launched_at: now(), previous, purged_status: None };
        Ok(self.facts(&instance, kept)?.map(|facts| (instance, facts)))
    }

    /// "month=may, region=eu"
    fn identity(&self, facts: &Facts) -> String {
        let mut names: Vec<&str> = self.job.params.identifying().collect();
        names.sort_unstable();
        let shown = |name| facts.secrets.mask(&canonical(&facts.params.get_or_null(name)));
        let pairs = names.iter().map(|name| format!("{name}={}", shown(name).escape_debug()));
        pairs.collect::<Vec<_>>().join(", ")
    }

    /// Stored, so its recipe is fixed. Empty for a job without identifying parameters.
    fn key(&self, facts: &Facts) -> String {
        let pairs: std::collections::BTreeMap<_, _> =
            self.job.params.identifying().map(|name| (name, canonical(&facts.params.get_or_null(name)))).collect();
        if pairs.is_empty() {
            String::new()
        } else {
            format!("{:032x}", xxh3_128(serde_json::json!(pairs).to_string().as_bytes()))
        }
    }

    fn check_overlap(&self) -> Result<Operated<()>> {
        match self.job.outline.concurrent || self.parent.is_some() {
            true => Ok(Ok(())),
            false => guards::check_overlap(self.tables, &self.job.outline.name),
        }
    }

    fn restart(&self, earlier: &JobExecution, restart: &RestartOptions) -> Result<Operated<Launched>> {
        allowed!(guards::check_restart(self.tables, earlier, self.job.outline.restartable)?);
        let instance = self.tables.instance(earlier.instance_id)?;
        let mut facts = allowed!(self.facts(&instance, &earlier.params)?);
        facts.follows_crash = earlier.was_killed;
        allowed!(self.check_same_identity(earlier, &facts)?);
        if !restart.force {
            allowed!(self.check_renamed(earlier)?);
        }
        let began_at = restart.from.clone().or(earlier.restart_position.clone());
        let start = allowed!(began_at.as_deref().map(|id| self.position(id)).transpose());
        let mut superseded = Vec::new();
        if let Some(start) = start.filter(|_| restart.from.is_some()) {
            let ids = self.job.outline.ids_reachable_from(start);
            let mut writers = self.tables.database_writers(instance.id)?;
            writers.retain(|name| ids.contains(StepPath(name).id()));
            if !writers.is_empty() && !restart.force {
                let steps = listing(writers.iter().map(String::as_str));
                let advice = "starting from scratch removes no rows, so clear them if need be, and add --force";
                return Ok(Err(OperatorError::refused(format_args!("{steps} has committed to a database; {advice}"))));
            }
            superseded.extend(
                self.tables
                    .history(instance.id, i64::MAX, true)?
                    .into_values()
                    .filter(|step| ids.contains(step.element())),
            );
        }
        let continued = JobExecution {
            restart_of: Some(earlier.id),
            began_at,
            context: self.tables.sealed_job_context(earlier.id)?,
            ..JobExecution::default()
        };
        self.begin(instance, facts, continued, superseded)
    }

    fn check_same_identity(&self, earlier: &JobExecution, facts: &Facts) -> Result<Operated<()>> {
        // The key still tells when a secret has changed, and a value is no longer masked as it was.
        if self.tables.key_of_instance(earlier.instance_id)? == self.key(facts) {
            return Ok(Ok(()));
        }
        let (stored, shown) =
            (facts.secrets.mask_context(&facts.params), |value| mask_passwords(&canonical(value)).into_owned());
        let differs =
            |name: &&str| earlier.params.get(name).is_some_and(|old| Some(shown(old)) != stored.get(name).map(shown));
        let Some(name) = self.job.params.identifying().find(differs) else { return Ok(Ok(())) };
        Ok(Err(OperatorError::invalid(format_args!(
            "the identifying parameter `{name}` can't change in a restart; `run` starts another instance"
        ))))
    }

    /// A renamed step would start from scratch, and write its rows again.
    fn check_renamed(&self, earlier: &JobExecution) -> Result<Operated<()>> {
        let before = self.tables.definition(earlier.definition_id)?.outline;
        let old_ids: std::collections::HashSet<&str> =
            before.all_elements().map(|element| element.id.as_str()).collect();
        let is_gone = |id: &&str| old_ids.contains(id) && !self.job.steps.contains_key(*id);
        let writers = self.tables.database_writers(earlier.instance_id)?;
        let gone = writers.iter().map(|name| StepPath(name).id()).find(is_gone);
        Ok(match (gone, self.job.steps.keys().any(|id| !old_ids.contains(id.as_str()))) {
            (Some(id), true) => Err(OperatorError::refused(format_args!(
                "`{id}` has committed to a database, and its id has changed or is gone; under a new id it would start \
                 from scratch and repeat its rows, so change the id back, or add --force"
            ))),
            _ => Ok(()),
        })
    }

    fn position(&self, id: &str) -> Operated<usize> {
        let elements = &self.job.outline.elements;
        let hint = || {
            suggest(
                id,
                elements.iter().filter(|element| element.kind != Kind::Decision).map(|element| element.id.as_str()),
            )
        };
        match self.job.outline.position(id) {
            Some(at) if elements[at].kind != Kind::Decision => Ok(at),
            Some(_) => Err(OperatorError::invalid(format_args!(
                "a restart can't begin at the decision `{id}`; give --from the step before it"
            ))),
            None => Err(OperatorError::invalid(format_args!(
                "`{id}` is not a top-level element, as --from needs; {}",
                hint()
            ))),
        }
    }

    /// Creates the instance too if it has no id yet.
    fn begin(
        &self,
        mut instance: Instance,
        mut facts: Facts,
        continued: JobExecution,
        superseded: Vec<StepExecution>,
    ) -> Result<Operated<Launched>> {
        allowed!(self.check_overlap()?);
        let (tables, job, params) = (self.tables, self.job, facts.secrets.mask_context(&facts.params));
        if instance.id == 0 {
            tables.create_instance(&job.outline.name, &self.key(&facts), &mut instance, &params, &job.file)?;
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

/// Equal values give equal text. A PostgreSQL password is no part of an identity.
fn canonical(value: &Value) -> String {
    let text = if let Value::Decimal(number) = value { number.normalize().to_string() } else { value.to_string() };
    without_postgres_passwords(&text).into_owned()
}
