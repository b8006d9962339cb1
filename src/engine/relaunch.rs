//! Launches that start from an earlier execution: restarts and reruns.

use super::{
    execution::Launched,
    facts::{Facts, Given},
    guards,
    launch::{Launch, Parent, RestartOptions, allowed, canonical, instance_key},
    operator::Operator,
    operator_error::{Operated, OperatorError},
};
use crate::{
    definition::Job,
    domain::{
        JobExecution, Result, mask_passwords,
        outline::Kind,
        schedule::InstanceSlot,
        text::{listing, suggest},
    },
};

impl Operator {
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
            let repeated = launch.tables.instance(earlier.instance_id)?;
            let profile = launch.profile_for_rerun(&repeated)?;
            let track = allowed!(launch.job.track(profile.as_deref()).map_err(OperatorError::invalid));
            let is_elsewhere = launch.tables.track_name(&track)? != repeated.track;
            let left_behind = if is_elsewhere { launch.job.params.defaulted_by_profile() } else { Vec::new() };
            let kept = earlier.params.iter().filter(|(name, _)| !moves_on(name) && !left_behind.contains(name));
            let kept = kept.map(|(name, value)| (name, value.clone()));
            let slot = earlier.slot.map(|time| InstanceSlot { time, is_backfill: true });
            let (instance, facts) = allowed!(launch.new_instance(&kept.collect(), slot, profile.as_deref())?);
            allowed!(launch.check_overlap()?);
            if !force && launch.same_instance(&facts)?.is_some() {
                let values = launch.identity(&facts);
                return Ok(Err(OperatorError::refused(format_args!(
                    "an instance with {values} exists; repeating its work needs --force"
                ))));
            }
            let is_other_work =
                launch.job.params.identifying().any(|name| !moves_on(name) && differs(&earlier, &facts, name));
            let launched = allowed!(launch.begin(instance, facts, JobExecution::default(), Vec::new())?);
            if !is_other_work && !is_elsewhere {
                launch.pass_slots_on(&repeated.track, &earlier, &launched.execution)?;
            }
            Ok(Ok(launched))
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
        guards::check_same_name(execution, &job.outline).map(|()| job)
    }
}

impl Launch<'_> {
    pub(super) fn restart(&self, earlier: &JobExecution, restart: &RestartOptions) -> Result<Operated<Launched>> {
        allowed!(guards::check_restart(self.tables, earlier, self.job.outline.restartable)?);
        let mut instance = self.tables.instance(earlier.instance_id)?;
        allowed!(self.keep_profile(&mut instance, earlier.id)?);
        let mut facts = allowed!(self.facts(&instance, &earlier.params)?);
        facts.follows_crash = earlier.was_killed;
        allowed!(self.check_same_identity(earlier, &facts)?);
        if !restart.force {
            allowed!(guards::check_renamed(self.tables, earlier, &self.job.outline)?);
        }
        let began_at = restart.from.clone().or(earlier.restart_position.clone());
        let start = allowed!(began_at.as_deref().map(|id| self.position(id)).transpose());
        let mut superseded = Vec::new();
        if let Some(start) = start.filter(|_| restart.from.is_some()) {
            let ids = self.job.outline.ids_reachable_from(start);
            let writers = guards::database_writers_among(self.tables, instance.id, &ids)?;
            if !writers.is_empty() && !restart.force {
                let steps = listing(writers.iter().map(String::as_str));
                let advice = "starting from scratch removes no rows, so clear them if need be, and add --force";
                return Ok(Err(OperatorError::refused(format_args!(
                    "{steps} has committed to a database or sent requests; {advice}"
                ))));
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
        if self.tables.key_of_instance(earlier.instance_id)? == instance_key(self.job, facts) {
            return Ok(Ok(()));
        }
        let Some(name) = self.job.params.identifying().find(|name| differs(earlier, facts, name)) else {
            return Ok(Ok(()));
        };
        Ok(Err(OperatorError::invalid(format_args!(
            "the identifying parameter `{name}` can't change in a restart; `run` starts another instance"
        ))))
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
}

/// Whether a parameter has another value than it had, as far as their masked forms tell.
fn differs(earlier: &JobExecution, facts: &Facts, name: &str) -> bool {
    let (stored, shown) =
        (facts.secrets.mask_context(&facts.params), |value| mask_passwords(&canonical(value)).into_owned());
    earlier.params.get(name).is_some_and(|old| Some(shown(old)) != stored.get(name).map(shown))
}
