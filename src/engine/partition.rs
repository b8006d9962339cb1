//! Runs a step once for each part of a stored plan, and adds up the results.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicUsize, Ordering},
};

use serde::{Deserialize, Serialize};

use super::{
    attempt::{Attempt, tidy_after_crash},
    chunk,
    finish::Finish,
    inbox::{Inbox, REJECTED},
    journal::Urgency,
    partition_names::{self, RecordedNames},
    place::Place,
    remote,
    retry::Tries,
    sealed_by_name, step,
    threads::{on_threads, thread_count},
};
use crate::{
    definition::{Body, Partitioning},
    domain::{
        Context, Error, FailureKind, Metrics, Result, Status, StepExecution, Stop, TimeSpent, Value, crash_point,
        guard, outline::Element, text::counted,
    },
    expr::Templated,
    item::StepContext,
    store,
    task::{Partition, Plan},
};

#[derive(Serialize, Deserialize)]
struct StoredPlan {
    plan: Vec<Partition>,
    /// None until they are chosen.
    #[serde(default)]
    recorded_names: Option<RecordedNames>,
}

impl StoredPlan {
    fn places(&mut self, element: &Element, around: &Place) -> Vec<Place> {
        let names = self.recorded_names.get_or_insert_with(|| partition_names::choose(&self.plan, element, around));
        let place = |(at, partition): (usize, &Partition)| {
            around.inside_as(partition, names.get(&at).cloned().unwrap_or_else(|| partition.name()))
        };
        self.plan.iter().enumerate().map(place).collect()
    }
}

pub(super) fn run(whole: &Attempt, element: &Element, options: &Partitioning, context: &StepContext) -> Result<Finish> {
    let (scope, stop) = (context.scope(), &context.stop);
    let threads = thread_count(&options.threads, scope)?;
    sealed_by_name::check_plan(whole, &element.id, &options.plan, context)?;
    let inbox = match &options.plan {
        Plan::Inbox(inbox) => Some(Inbox::new(inbox, whole, element, context)?),
        _ => None,
    };
    let new_plan = || match &inbox {
        Some(inbox) => inbox.plan().map(|plan| (plan, String::new())),
        None => Tries::new(&step::definition(&whole.place, element)?.retry, context)?
            .persist(context, || options.plan.make(context)),
    };
    let mut stored = match whole.checkpoint()? {
        Some(stored) => stored,
        None => match new_plan()? {
            (plan, _) if !plan.is_empty() => StoredPlan { plan, recorded_names: None },
            _ if inbox.is_some() || Templated::optional(&options.allow_empty, scope)? == Some(true) => {
                add_up(whole, element, &[])?;
                return Ok(Finish::completed(Some("NO_DATA".into())));
            }
            (_, why) => {
                return Err(Error::fatal(format_args!("the partition plan is empty: {why}"))
                    .hint("set `allow_empty: true` if that may be"));
            }
        },
    };
    let places = stored.places(element, &whole.place);
    refuse_shared_targets(&places, element)?;
    let records =
        || places.iter().filter_map(|place| place.run.latest(&place.name_of(&element.id))).collect::<Vec<_>>();
    let mut waiting = Vec::new();
    for place in &places {
        match place.run.latest(&place.name_of(&element.id)) {
            Some(done) if done.status == Status::Completed => {
                tidy_after_crash(place, step::definition(place, element)?, &done)
            }
            _ => waiting.push(place),
        }
    }
    add_up(whole, element, &records())?;
    whole.update(|record| {
        record.progress.partitions = Some(((places.len() - waiting.len()) as u64, places.len() as u64))
    });
    whole.set_checkpoint(&stored)?;
    whole.save(Urgency::Confirmed, Vec::new())?;
    crash_point("plan-stored");

    let lines = match &inbox {
        Some(inbox) => {
            places.iter().try_for_each(|place| inbox.put_away(place)).and_then(|()| inbox.lines(&waiting))?
        }
        None => waiting.iter().map(|place| vec![*place]).collect(),
    };
    let (next, whole_id) = (AtomicUsize::new(0), whole.update(|record| record.id));
    let work = |_| {
        let own = std::iter::from_fn(|| lines.get(next.fetch_add(1, Ordering::Relaxed))).flatten();
        own.take_while(|_| !stop.is_requested())
            .try_for_each(|place| run_one(place, element, options, inbox.as_ref(), whole_id, stop))
    };
    let worked = on_threads(threads.min(lines.len()).max(1), work)
        .and_then(|results| results.into_iter().collect::<Result<()>>());
    let records = records();
    add_up(whole, element, &records).and(worked)?;
    let mut finish = outcome(&records, whole.place.run.facts.execution_id, places.len(), stop);
    if inbox.is_some() && finish.status == Status::Completed && records.iter().any(|it| it.exit_status == REJECTED) {
        finish.exit_status = Some(REJECTED.into());
    }
    Ok(finish)
}

fn run_one(
    place: &Place,
    element: &Element,
    options: &Partitioning,
    inbox: Option<&Inbox>,
    whole_id: i64,
    stop: &Stop,
) -> Result<()> {
    let (step, name) = (step::definition(place, element)?, place.name_of(&element.id));
    let remote =
        options.remote.as_ref().filter(|_| !place.run.host.as_ref().is_some_and(|host| host.operator.is_local));
    let (prior, status) = (place.run.latest(&name), if remote.is_some() { Status::Starting } else { Status::Started });
    let record = StepExecution { partition_of: Some(whole_id), ..step::new_record(name, step, status) };
    let begin = || Attempt::begin(place, record.clone(), prior.clone(), Vec::new());
    let work = |attempt: &Attempt| match remote {
        Some(remote) => remote::delegate(attempt, element, remote, stop),
        None => drop(work_on(attempt, element, stop)),
    };
    match inbox {
        Some(inbox) => inbox.take(place, &begin, &work),
        None => begin().map(|attempt| work(&attempt)),
    }
}

/// Does one partition's work and records its end, here or in a worker.
pub(super) fn work_on(attempt: &Attempt, element: &Element, stop: &Stop) -> StepExecution {
    let finish =
        guard(|| step::run_body(attempt, element, stop)).unwrap_or_else(|error| Finish::after_error(&error, stop));
    attempt.end(&finish, Context::default())
}

/// A path that can't be worked out yet is guarded, like any other, when its step claims it.
fn refuse_shared_targets(places: &[Place], element: &Element) -> Result<()> {
    let mut writers = HashMap::new();
    for (number, place) in places.iter().enumerate() {
        let steps = element.descendants().into_iter().filter_map(|inner| place.run.job.steps.get(&inner.id));
        for target in steps.flat_map(|step| chunk::fixed_targets(step, place)) {
            if let Some(other) = writers.insert(target.clone(), number).filter(|other| *other != number) {
                let (one, other) = (places[other].name_of(&element.id), place.name_of(&element.id));
                let file = store::shown(place.run.job.folder(), &target);
                return Err(Error::fatal(format_args!("{one} and {other} would both write {file}"))
                    .hint("put ${{ partition.name }} in its path"));
            }
        }
    }
    Ok(())
}

fn add_up(whole: &Attempt, element: &Element, partitions: &[StepExecution]) -> Result<()> {
    if let Body::Chunk(chunk) = &step::definition(&whole.place, element)?.body {
        for key in chunk.totalled_keys() {
            let sum = partitions
                .iter()
                .filter_map(|step| step.context.get(key))
                .try_fold(Value::Int(0), |sum, term| chunk::add_to_sum(&sum, term));
            whole.values.lock().set(key, sum.map_err(|error| error.at(format_args!("the sum `{key}`")))?);
        }
    }
    whole.commit_context();
    whole.update(|record| {
        let ours = partitions.iter().filter(|step| step.execution_id == record.execution_id);
        record.progress.time = TimeSpent::of_all(ours.clone().filter_map(|step| step.progress.time));
        record.metrics = ours.fold(Metrics::default(), |sum, step| sum + step.metrics);
        record.totals = partitions.iter().fold(Metrics::default(), |sum, step| sum + step.totals);
    });
    Ok(())
}

fn outcome(partitions: &[StepExecution], execution_id: i64, planned: usize, stop: &Stop) -> Finish {
    let is_unfinished = |step: &&StepExecution| {
        step.execution_id == execution_id && !matches!(step.status, Status::Completed | Status::Stopped)
    };
    let failed: Vec<&StepExecution> = partitions.iter().filter(is_unfinished).collect();
    // Bad data in one partition must not hide a broken system in another.
    match failed.iter().min_by_key(|step| step.error_kind().is_some_and(FailureKind::is_bad_data)) {
        Some(first) => {
            let cause = first.exit_message.as_deref().unwrap_or("its end could not be recorded");
            let all = counted(planned as u64, "partition");
            let message = format!("{} of {all} failed; {}: {cause}", failed.len(), first.name);
            Finish::passed_up(Status::Failed, Some(message), &first.failure)
        }
        None if partitions.iter().filter(|step| step.status == Status::Completed).count() < planned => {
            Finish::interrupted(stop)
        }
        None => Finish::completed(None),
    }
}
