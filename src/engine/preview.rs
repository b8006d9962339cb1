//! Reads and processes a chunk step's first items. It writes and records nothing.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{
    facts::Given,
    journal::{Journal, Request},
    operator::{Operated, OperatorError},
    place::Place,
    run::{Facts, Run},
    sample::{Preview, sample},
};
use crate::{
    definition::{Body, Job, Sources},
    domain::{Context, Error, Result, Stop, guard, now, text::suggest},
    item::StepContext,
    repository::{Instance, Repository},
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

/// `calls` lets `run` and `use` processors be called. The repository, if there is one, gives `previous`.
pub(crate) fn preview(
    job: Job,
    id: &str,
    given: &Given,
    limit: usize,
    calls: bool,
    repository: Option<&Repository>,
) -> Operated<Preview> {
    let job = Arc::new(job);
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
    let name = &job.outline.name;
    let stored = repository
        .map(|repository| repository.read(|tables| Ok((tables.watermarks(name)?, tables.latest_params(name)?))));
    let (previous, latest) = stored.transpose()?.unwrap_or_default();
    let mut facts = Facts::gather(&job, &Instance { launched_at: now(), previous, ..Instance::default() })?;
    let sources = Sources {
        given: (&given.values, &given.folder),
        kept: &Context::default(),
        latest: &latest,
        secrets: &facts.secrets,
    };
    facts.params = job.params.resolve(&sources, job.folder(), &facts).map_err(OperatorError::invalid)?;
    let warnings = Arc::new(Warnings::default());
    let run = Arc::new(Run {
        job: job.clone(),
        facts,
        state: Default::default(),
        journal: warnings.clone(),
        supervisor: Arc::default(),
        listeners: Vec::new(),
        logs: Default::default(),
        attempt: 0,
        abort: Stop::default(),
        host: None,
    });
    let (mut preview, secrets) = (Preview::default(), &run.facts.secrets);
    let read = guard(|| sample(chunk, &first_partition(&run, id, &mut preview)?, limit, calls, &mut preview));
    read.map_err(|error| Error::fatal(secrets.mask(&error.to_string())))?;
    preview.notes.append(&mut warnings.0.lock());
    let (items, notes) = (
        preview.items.iter().map(|item| secrets.mask_context(item)),
        preview.notes.iter().map(|note| secrets.mask(note)),
    );
    Ok(Preview { items: items.collect(), notes: notes.collect() })
}

/// The context of the step, inside the first partition of each partitioned step around it.
fn first_partition(run: &Arc<Run>, id: &str, preview: &mut Preview) -> Result<StepContext> {
    let mut place = Place::top(run, Vec::new());
    let context =
        |place: &Place| place.context(&place.name_of(id), run.open_log(None), &Stop::default(), Arc::default());
    let around =
        run.job.outline.all_elements().filter(|element| element.descendants().iter().any(|inner| inner.id == id));
    for step in around.filter_map(|element| run.job.steps.get(&element.id)) {
        if let Some(partitioning) = &step.partition {
            let (plan, why) = partitioning.plan.make(&context(&place))?;
            let first = plan.first().ok_or_else(|| Error::fatal(why))?;
            preview.notes.push(format!("this is the partition {}, the first of {}", first.name(), plan.len()));
            place = place.inside(first);
        }
        let env: Vec<_> =
            step.env.iter().filter_map(|(name, value)| Some((name.clone(), value.get(&place).ok()?))).collect();
        place.env.extend(env);
    }
    Ok(context(&place))
}
