//! Runs a job's `tests`, each in a scratch folder with a repository of its own.

mod difference;
mod expectations;
mod files;

use std::{path::Path, sync::Arc};

use crate::{
    definition::{Job, JobTest, Registry},
    domain::{At, Result, Stop},
    engine::{Given, Operator, Rehearsal},
};

/// What went otherwise than the test expects; nothing if it has passed.
pub(crate) fn run(job: &Job, test: &Arc<JobTest>, registry: &Registry, stop: &Stop) -> Vec<String> {
    let scratch = match tempfile::TempDir::with_prefix("batch-tui-test-") {
        Ok(scratch) => scratch,
        Err(error) => return vec![format!("can't make a scratch folder: {error}")],
    };
    let root = crate::store::real_path(scratch.path());
    let mut faults = rehearse(job, test, registry, stop, &root).unwrap_or_else(|error| vec![error.to_string()]);
    let mirror = format!("{}{}", root.join(FILES).display(), job.folder().display());
    faults.iter_mut().for_each(|fault| *fault = fault.replace(&mirror, "(the scratch folder)"));
    faults
}

/// The job can't reach the repository, which lies beside this folder.
const FILES: &str = "files";

fn rehearse(job: &Job, test: &Arc<JobTest>, registry: &Registry, stop: &Stop, root: &Path) -> Result<Vec<String>> {
    let rehearsal = Arc::new(Rehearsal::new(job, test, &root.join(FILES))?);
    let moved = rehearsal.load(&job.file, registry)?;
    let folders = files::Folders { real: job.folder(), scratch: moved.folder().into(), bounds: root.join(FILES) };
    test.files
        .iter()
        .try_for_each(|(path, file)| folders.put(path, file, job.zone).at(format_args!("the file {path}")))?;

    let mut registry = registry.clone();
    registry.listeners.clear();
    let operator = Operator {
        stop: stop.hurried(),
        is_local: true,
        rehearsal: Some(rehearsal.clone()),
        ..Operator::open(root.join("repository.db"), registry)?
    };
    let profile = test.profile.as_deref().or(job.profiles.names().next());
    let values = test.params.clone().into_iter().collect();
    let given = Given { values, folder: folders.scratch.clone(), ..Given::only(profile) };
    let (execution, context) = operator.launch(moved, &given, None).at("the job can't start")?.execute_to_inspect()?;
    stop.check()?;

    let mut faults: Vec<String> = rehearsal.breaches().iter().map(ToString::to_string).collect();
    faults.dedup();
    if faults.is_empty() {
        faults = expectations::unmet(test, &execution, &context, &folders);
    }
    Ok(faults.iter().map(|fault| context.shell.log.mask(fault)).collect())
}
