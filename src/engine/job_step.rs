//! Runs another job as a child, in this process.

use std::sync::Arc;

use super::{
    attempt::Attempt,
    facts::Given,
    finish::Finish,
    launch::{ChildLaunch, Parent, RestartOptions},
    operator::Operator,
    place::Place,
    run::Lineage,
};
use crate::{
    definition::{ChildJob, Job},
    domain::{At, Error, Failure, JobExecution, Result, Status, crash_point},
    expr::Templated,
    item::StepContext,
    repository::Instance,
    store::local_path,
};

const MAX_GENERATIONS: usize = 32;

pub(super) fn run(attempt: &Attempt, child: &ChildJob, place: &Place, context: &StepContext) -> Result<Finish> {
    let run = &place.run;
    let host = run.host.as_ref().ok_or_else(|| Error::fatal("a `job` step can't be remote"))?;
    let record = attempt.record();
    let rehearsal = run.rehearsal().map(|test| Arc::new(test.for_child_of(record.element())));
    let operator = &Operator { rehearsal, ..host.operator.clone() };
    let values = child.params.iter().map(|(name, value)| Ok((name.clone(), value.get(context.scope())?)));
    let given = Given {
        values: values.collect::<Result<_>>()?,
        folder: context.folder().into(),
        ..Given::only(run.facts.profile.as_deref())
    };
    let ancestors: Vec<_> = host.ancestors.iter().chain([&run.job.file]).cloned().collect();
    let lineage = Lineage {
        stop: context.stop.clone(),
        ancestors: ancestors.clone(),
        env: place.env.clone(),
        secrets: run.facts.secrets.clone(),
        slot: run.facts.slot,
    };
    let parent = Some(Parent { step: &record, lineage });

    let earlier = operator.repository.read(|tables| {
        let instance_id = record.child_id.map(|id| tables.instance_of(id)).transpose()?.flatten();
        Ok(instance_id.map(|id| tables.latest_of_instance(id)).transpose()?.flatten())
    })?;
    let launched = match earlier {
        Some(completed) if completed.status == Status::Completed => return outcome(attempt, operator, &completed),
        Some(abandoned) if abandoned.status == Status::Abandoned => {
            let fault = format!("the child job {} (#{}) was abandoned", abandoned.job, abandoned.id);
            return Err(Error::start_over(fault, None));
        }
        Some(unfinished) => operator.launch_restart(unfinished.id, &given, &RestartOptions::default(), parent),
        None => {
            let job = load(child, operator, context)?;
            if ancestors.contains(&job.file) {
                return Err(Error::fatal(format_args!(
                    "a cycle of job files: {} is already running above this step",
                    job.file.display()
                )));
            }
            if ancestors.len() >= MAX_GENERATIONS {
                return Err(Error::fatal(format_args!("child jobs nest more than {MAX_GENERATIONS} deep")));
            }
            match Templated::optional(&child.reuse, context.scope())? {
                Some(true) => match operator.launch_or_reuse(job, &given, parent) {
                    Ok(ChildLaunch::Complete(instance)) => return reused(attempt, operator, &instance, context),
                    Ok(ChildLaunch::Launched(launched)) => Ok(*launched),
                    Err(refusal) => Err(refusal),
                },
                _ => operator.launch(job, &given, parent),
            }
        }
    };
    let launched = launched.at("the child job can't start")?;
    attempt.update(|record| record.child_id = Some(launched.execution.id));
    let ended = launched.execute()?;
    crash_point("child-ended");
    outcome(attempt, operator, &ended)
}

fn load(child: &ChildJob, operator: &Operator, context: &StepContext) -> Result<Job> {
    let file = local_path(context.folder(), &child.file.value.get(context.scope())?)?;
    match &operator.rehearsal {
        Some(test) => test.load(&file, &operator.registry),
        None => Ok(Job::load(&file, &operator.registry)?),
    }
}

fn reused(attempt: &Attempt, operator: &Operator, instance: &Instance, context: &StepContext) -> Result<Finish> {
    match (operator.repository.read(|tables| tables.latest_of_instance(instance.id))?, &instance.purged_exit_status) {
        (Some(completed), _) => {
            context.log(format_args!("takes the result of #{}", completed.id));
            outcome(attempt, operator, &completed)
        }
        (None, Some(exit_status)) => {
            context.log("takes the result of an instance whose history is purged");
            Ok(Finish::completed(Some(exit_status.clone())))
        }
        (None, None) => Err(Error::fatal("the child job is already complete, but its exit status has been purged")),
    }
}

fn outcome(attempt: &Attempt, operator: &Operator, child: &JobExecution) -> Result<Finish> {
    attempt.update(|record| record.child_id = Some(child.id));
    let cause = child.exit_message.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
    let message = (child.status != Status::Completed)
        .then(|| format!("the child job {} (#{}) is {}{cause}", child.job, child.id, child.status));
    let exit_status = Some(operator.unmasked_exit_status(child)?);
    let failure = child.failure.clone().map(|failure| Failure { step: None, ..failure });
    Ok(Finish { exit_status, ..Finish::passed_up(child.status, message, &failure) })
}
