//! What every step does around its body: the restart rules, its timeout, its listeners and `promote`.

use std::sync::atomic::Ordering;

use super::{
    attempt::{Attempt, tidy_after_crash},
    chunk,
    finish::Finish,
    flow, job_step, partition,
    place::Place,
    rehearsal,
    retry::lend_to_stores,
    sealed_by_name, tasklet, workbook,
};
use crate::{
    definition::{Body, Step},
    domain::{
        At, Context, Error, Metrics, Progress, Result, Status, StepExecution, Stop, guard,
        outline::{Element, Kind},
        planner::{Action, action_for},
        text::{shorten, suggest},
    },
    expr::{Scope, Templated},
    item::StepContext,
    task::Moment,
};

pub(super) fn definition<'a>(place: &'a Place, element: &Element) -> Result<&'a Step> {
    place.run.job.steps.get(&element.id).ok_or_else(|| Error::fatal(format_args!("step {} is not defined", element.id)))
}

pub(super) fn new_record(name: String, step: &Step, status: Status) -> StepExecution {
    let progress =
        Progress { counts_items: matches!(step.body, Body::Chunk(_) | Body::Workbook(_)), ..Progress::default() };
    StepExecution { name, status, progress, ..StepExecution::default() }
}

/// Gives the step's record, and a restart position that a rule inside it named.
/// An error means that it never started, which no rule can catch.
pub(super) fn run(place: &Place, element: &Element, stop: &Stop) -> Result<(StepExecution, Option<String>)> {
    let (step, name) = (definition(place, element)?, place.name_of(&element.id));
    let latest = place.run.latest(&name);
    let again = Templated::optional(&step.allow_start_if_complete, place).at(&name)?.unwrap_or(false);
    let (prior, superseded) = match (action_for(again, latest.as_ref()), latest) {
        (Action::Keep, Some(completed)) => {
            tidy_after_crash(place, step, &completed);
            return Ok((completed, None));
        }
        (Action::Run, Some(_)) => (None, records_inside(place, element, &name)),
        (_, latest) => (latest, Vec::new()),
    };
    let starts = place.run.state.lock().starts.get(&name).copied().unwrap_or(0);
    if let Some(limit) =
        Templated::optional(&step.start_limit, place).at(&name)?.filter(|limit| starts >= limit.get() as u64)
    {
        let reached = format!("step {name} has reached its start_limit of {limit}");
        return Err(Error::start_over(reached, Some("raise it")));
    }
    let attempt = Attempt::begin(place, new_record(name, step, Status::Started), prior, superseded)?;
    let timeout = Templated::optional(&step.timeout, place).at("`timeout`");
    let stop = stop.child(timeout.clone().unwrap_or_default());
    // A partitioned step's own listeners get those entries of `env` that need no partition.
    let (_, mut context) = attempt.context(env_entries(step, place).flatten().collect(), &stop);
    lend_to_stores(&step.retry, &mut context);
    let listeners = place.run.command_listeners(&step.listeners);
    let done = guard(|| {
        timeout?;
        place.run.facts.lost_passwords.check(&element.id)?;
        place.run.listeners.iter().try_for_each(|listener| listener.before_step(&context)).at("a listener")?;
        if let Some(listeners) = listeners {
            listeners.call(Moment::Before, &context, &step_env(&attempt.record()), &stop)?;
        }
        let finish = match (place.run.rehearsal().and_then(|test| test.mock(&element.id)), &step.partition) {
            (Some(mock), _) => {
                Finish::completed(rehearsal::play(mock, &context).inspect(|_| attempt.commit_context())?)
            }
            (None, Some(partitioning)) => partition::run(&attempt, element, partitioning, &context)?,
            (None, None) => run_body(&attempt, element, &stop)?,
        };
        let promoted = if finish.status == Status::Completed { promoted(step, &context)? } else { Context::default() };
        Ok((finish, promoted))
    });
    let (finish, promoted) = done.unwrap_or_else(|error| (Finish::after_error(&error, &stop), Context::default()));
    let finish = if finish.status != Status::Completed && stop.timed_out().is_some() {
        Finish::interrupted(&stop)
    } else {
        finish
    };
    let record = attempt.end(&finish, promoted);
    if let Some(listeners) = listeners.filter(|_| place.run.facts.lost_passwords.check(&element.id).is_ok()) {
        listeners.call_after(record.status, &context, &step_env(&record), &place.run.abort);
    }
    place.run.notify(&context, |listener| listener.after_step(&record));
    Ok((record, finish.restart))
}

/// The partitions and inner steps of a step, which start from scratch when it does.
fn records_inside(place: &Place, element: &Element, own_name: &str) -> Vec<String> {
    let ids: std::collections::HashSet<&str> = element.descendants().iter().map(|inner| inner.id.as_str()).collect();
    let state = place.run.state.lock();
    let inside = state
        .history
        .values()
        .filter(|step| ids.contains(step.element()) && step.name != own_name && place.holds(&step.name));
    inside.map(|step| step.name.clone()).collect()
}

fn env_entries(step: &Step, scope: &dyn Scope) -> impl Iterator<Item = Result<(String, String)>> {
    step.env.iter().map(move |(name, value)| Ok((name.clone(), value.get(scope).at(format_args!("env {name}"))?)))
}

/// The work of a step, or of one of its partitions.
pub(super) fn run_body(attempt: &Attempt, element: &Element, stop: &Stop) -> Result<Finish> {
    let step = definition(&attempt.place, element)?;
    let (place, mut context) = attempt.context(env_entries(step, &attempt.place).collect::<Result<_>>()?, stop);
    let retries = lend_to_stores(&step.retry, &mut context);
    let finish = run_in(attempt, element, &place, &context);
    attempt.count(Metrics { retry_count: retries.load(Ordering::Relaxed), ..Metrics::default() });
    finish
}

fn run_in(attempt: &Attempt, element: &Element, place: &Place, context: &StepContext) -> Result<Finish> {
    let (step, stop) = (definition(place, element)?, &context.stop);
    match (&step.body, &element.kind) {
        (Body::Chunk(options), _) => {
            sealed_by_name::check_chunk(attempt, options, context)?;
            chunk::run(attempt, step, options, context).map(|()| Finish::completed(None))
        }
        (Body::Workbook(report), _) => workbook::run(attempt, step, report, context).map(|()| Finish::completed(None)),
        (Body::Job(child), _) => job_step::run(attempt, child, place, context),
        (Body::FlowStep(_), Kind::Step(outline)) => Ok(flow::run_flow_step(place, &outline.inner, stop)),
        _ => tasklet::run(attempt, step, context).map(Finish::completed),
    }
}

pub(super) fn promoted(step: &Step, context: &StepContext) -> Result<Context> {
    let keys: Vec<String> = step.promote.iter().map(|key| key.get(context.scope())).collect::<Result<_>>()?;
    let values = context.values.lock();
    let missing = |key: &str| {
        let hint = suggest(key, values.iter().map(|(key, _)| key));
        Error::fatal(format_args!("`promote` names `{key}`, which is missing among the step context's keys")).hint(hint)
    };
    keys.iter().map(|key| Ok((key, values.get(key).ok_or_else(|| missing(key))?.clone()))).collect()
}

/// An environment can hold neither a NUL nor a very long value.
pub(super) fn listener_env(status: Status, exit_status: &str, message: Option<&str>) -> Vec<(String, String)> {
    let values = [
        ("BATCH_STATUS", status.as_str()),
        ("BATCH_EXIT_STATUS", exit_status),
        ("BATCH_MESSAGE", message.unwrap_or_default()),
    ];
    values.map(|(name, value)| (name.into(), shorten(value, 8000).replace('\0', "␀"))).into()
}

fn step_env(step: &StepExecution) -> Vec<(String, String)> {
    let totals =
        step.totals.named().map(|(metric, count)| (format!("BATCH_{}", metric.to_uppercase()), count.to_string()));
    listener_env(step.status, &step.exit_status, step.exit_message.as_deref()).into_iter().chain(totals).collect()
}
