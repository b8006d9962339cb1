//! What a test changes about a run.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use chrono::{DateTime, Utc};

use crate::{
    definition::{Job, JobTest, Mock, Registry},
    domain::{Error, Result, outline::Element},
    item::StepContext,
    store::{Breaches, Confinement, real_path},
};

#[derive(Clone)]
pub(crate) struct Rehearsal {
    /// A real path. Below it, each job's folder has the path that it really has, so that `..` leads inside too.
    scratch: PathBuf,
    pub(super) now: Option<DateTime<Utc>>,
    breaches: Breaches,
    cast: Cast,
}

/// Which elements are mocked, real or confined.
#[derive(Clone)]
enum Cast {
    /// The job under test, with the ids of its real elements and of all inside them.
    Tested(Arc<JobTest>, HashSet<String>),
    /// A job that this step of the tested one runs, however far down.
    Child { step: String, is_real: bool },
}

impl Rehearsal {
    pub fn new(job: &Job, test: &Arc<JobTest>, scratch: &Path) -> Result<Self> {
        let named = job.outline.all_elements().filter(|element| test.real.iter().any(|id| id.value == element.id));
        let real = named.flat_map(Element::descendants).map(|element| element.id.clone()).collect();
        let (now, cast) = (test.now(job.zone)?, Cast::Tested(test.clone(), real));
        Ok(Self { scratch: real_path(scratch), now, breaches: Breaches::default(), cast })
    }

    /// Loads a job from where it really is, and puts it in the scratch folder.
    pub fn load(&self, file: &Path, registry: &Registry) -> Result<Job> {
        let real = file.strip_prefix(&self.scratch).map_or_else(|_| file.into(), |inside| Path::new("/").join(inside));
        let mut job = Job::load(&real, registry)?;
        job.file = self.scratch.join(job.file.strip_prefix("/")?);
        std::fs::create_dir_all(job.folder())?;
        Ok(job)
    }

    pub fn breaches(&self) -> Vec<Error> {
        self.breaches.lock().clone()
    }

    pub(super) fn mock(&self, id: &str) -> Option<&Mock> {
        let Cast::Tested(test, _) = &self.cast else { return None };
        test.mock.get(id).map(|mock| &mock.value)
    }

    pub(super) fn confinement(&self, id: &str) -> Confinement {
        let (element, is_real) = self.standing_of(id);
        if is_real { Confinement::default() } else { Confinement::new(&self.scratch, element, &self.breaches) }
    }

    pub(super) fn for_child_of(&self, id: &str) -> Self {
        let (step, is_real) = self.standing_of(id);
        Self { cast: Cast::Child { step: step.into(), is_real }, ..self.clone() }
    }

    /// The id that the test knows an element by, and whether that is real.
    fn standing_of<'a>(&'a self, id: &'a str) -> (&'a str, bool) {
        match &self.cast {
            Cast::Tested(_, real) => (id, real.contains(id)),
            Cast::Child { step, is_real } => (step, *is_real),
        }
    }
}

/// Does what a mock stands for, and gives its exit status.
pub(super) fn play(mock: &Mock, context: &StepContext) -> Result<Option<String>> {
    for (key, value) in &mock.context {
        context.set(key, value.value(context.scope())?);
    }
    outcome(mock)
}

pub(super) fn outcome(mock: &Mock) -> Result<Option<String>> {
    mock.fail.as_ref().map_or_else(|| Ok(mock.exit_status.clone()), |message| Err(Error::fatal(message)))
}
