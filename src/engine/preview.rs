//! Reads and processes a chunk step's first items. It writes and records nothing.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{
    facts::{Facts, Given},
    journal::{Journal, Request},
    operator_error::{Operated, OperatorError},
    place::Place,
    run::{InstanceState, Run},
    sample::{Preview, sample},
};
use crate::{
    definition::{Body, Job, Sources},
    domain::{
        Context, Error, Failure, JobExecution, Result, StepPath, Stop, Track, guard, mask_sealed, now, text::suggest,
    },
    item::StepContext,
    repository::{Instance, Repository, Tables},
};

/// Keeps nothing but the warnings, which become notes.
#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl Journal for Warnings {
    fn record(&self, request: &Request) -> Result<i64> {
        if let Request::Warn { text, .. } = request {
            self.0.lock().push(text.clone());
        }
        Ok(0)
    }
}

pub(crate) struct PreviewRequest {
    /// A chunk step's id, or the recorded name of one of its partitions.
    pub step: String,
    pub given: Given,
    pub limit: usize,
    /// Lets `run` and `use` processors be called.
    pub calls: bool,
    /// An execution whose parameters, date and contexts the step is to see. Otherwise it sees those of a new one.
    pub as_in: Option<JobExecution>,
    pub stop: Stop,
}

/// What a preview takes from the repository. Its secrets are masked.
#[derive(Default)]
struct Past {
    instance: Instance,
    kept_params: Context,
    latest_params: Context,
    state: InstanceState,
}

impl Past {
    fn read(tables: &Tables, track: &Track, execution: Option<&JobExecution>) -> Result<Self> {
        let name = tables.track_name(track)?;
        let latest_params = tables.latest_params(&name)?;
        let Some(execution) = execution else {
            let instance = Instance { launched_at: now(), previous: tables.watermarks(&name)?, ..Instance::default() };
            return Ok(Self { instance, latest_params, ..Self::default() });
        };
        let instance = tables.instance(execution.instance_id)?;
        let history = tables.history(instance.id, execution.id + 1, false)?;
        Ok(Self {
            instance: Instance { previous: mask_sealed(&instance.previous), ..instance },
            kept_params: execution.params.clone(),
            latest_params,
            state: InstanceState { history, context: execution.context.clone(), ..InstanceState::default() },
        })
    }
}

/// The repository, if there is one, gives `previous`.
pub(crate) fn preview(job: Job, request: &PreviewRequest, repository: Option<&Repository>) -> Operated<Preview> {
    let (job, given) = (Arc::new(job), &request.given);
    let id = if request.as_in.is_some() { StepPath(&request.step).id() } else { &request.step };
    let chunk_of = |id: &str| {
        job.steps.get(id).and_then(|step| if let Body::Chunk(chunk) = &step.body { Some(&**chunk) } else { None })
    };
    let Some(chunk) = chunk_of(id) else {
        let chunks = job.outline.all_elements().map(|element| element.id.as_str()).filter(|id| chunk_of(id).is_some());
        return Err(OperatorError::invalid(format_args!(
            "`{id}` is not one of the job's chunk steps; {}",
            suggest(id, chunks)
        )));
    };
    let own_profile =
        |execution: &JobExecution| execution.profile.clone().or(job.profiles.names().next().map(String::from));
    let profile = request.as_in.as_ref().map_or(given.profile.name().map(String::from), own_profile);
    let track = job.track(profile.as_deref()).map_err(OperatorError::invalid)?;
    let read = |tables: &Tables| Past::read(tables, &track, request.as_in.as_ref());
    let past = repository.map(|repository| repository.read(read)).transpose()?.unwrap_or_else(|| Past {
        instance: Instance { launched_at: now(), ..Instance::default() },
        ..Past::default()
    });
    let mut facts = Facts::gather(&job, &Instance { profile: track.profile, ..past.instance })?;
    let sources = Sources {
        given: (&given.values, &given.folder),
        kept: &past.kept_params,
        latest: &past.latest_params,
        secrets: &facts.secrets,
    };
    facts.set_params(&job, job.params.resolve(&sources, job.folder(), &facts).map_err(OperatorError::invalid)?);
    let warnings = Arc::new(Warnings::default());
    let run = unrecorded_run(job.clone(), facts, past.state, warnings.clone());
    let (mut preview, secrets) = (Preview::default(), &run.facts.secrets);
    let read = guard(|| {
        sample(chunk, &step_context(&run, request, &mut preview)?, request.limit, request.calls, &mut preview)
    });
    let error = read.err().map(|error| {
        let line = secrets.mask_failure(&Failure::of(&error)).line.map(|line| *line);
        line.into_iter().fold(Error::fatal(secrets.mask(&error.to_string())), Error::with_line)
    });
    preview.notes.append(&mut warnings.0.lock());
    let (items, notes) = (
        preview.items.iter().map(|item| secrets.mask_context(item)),
        preview.notes.iter().map(|note| secrets.mask(note)),
    );
    Ok(Preview { items: items.collect(), notes: notes.collect(), error })
}

/// What the components of a job without parameters or partitions work with, outside any execution.
pub(crate) fn lone_context(job: Arc<Job>) -> Result<StepContext> {
    let facts = Facts::gather(&job, &Instance { launched_at: now(), ..Instance::default() })?;
    let run = unrecorded_run(job, facts, InstanceState::default(), Arc::default());
    Ok(Place::top(&run, Vec::new()).context("", run.open_log(None), &Stop::default(), Arc::default()))
}

fn unrecorded_run(job: Arc<Job>, facts: Facts, state: InstanceState, warnings: Arc<Warnings>) -> Arc<Run> {
    Arc::new(Run {
        job,
        facts,
        state: state.into(),
        journal: warnings,
        supervisor: Arc::default(),
        connections: Arc::default(),
        listeners: Vec::new(),
        logs: Default::default(),
        waits: Default::default(),
        attempt: 0,
        abort: Stop::default(),
        host: None,
    })
}

/// The context of the step, inside the named partition, or else the first, of each partitioned step around it.
fn step_context(run: &Arc<Run>, request: &PreviewRequest, preview: &mut Preview) -> Result<StepContext> {
    let (mut place, wanted) = (Place::top(run, Vec::new()), StepPath(&request.step));
    let id = wanted.id();
    let context = |place: &Place| place.context(&place.name_of(id), run.open_log(None), &request.stop, Arc::default());
    let around =
        run.job.outline.all_elements().filter(|element| element.descendants().iter().any(|inner| inner.id == id));
    for step in around.filter_map(|element| run.job.steps.get(&element.id)) {
        if let Some(partitioning) = &step.partition {
            let (plan, why) = partitioning.plan.make(&context(&place))?;
            let named = plan.iter().position(|one| wanted.is_within(StepPath(&place.inside(one).name_of(id))));
            let chosen = plan.get(named.unwrap_or(0)).ok_or_else(|| Error::fatal(why))?;
            let which = if named.unwrap_or(0) == 0 { "the first" } else { "one" };
            preview.notes.push(format!("this is the partition {}, {which} of {}", chosen.name(), plan.len()));
            place = place.inside(chosen);
        }
        let env: Vec<_> =
            step.env.iter().filter_map(|(name, value)| Some((name.clone(), value.get(&place).ok()?))).collect();
        place.env.extend(env);
    }
    Ok(context(&place))
}
