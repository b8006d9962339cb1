//! `test`: runs the tests of job files.

use std::path::{Path, PathBuf};

use super::{
    CommandResult, Session,
    launching::stop_on_signals,
    output::{complaint, note, paint, print, print_json},
};
use crate::{
    definition::is_meant_as_job,
    domain::{
        At, Status, Stop,
        text::{counted, printable, printable_lines},
    },
    job_test,
    schedule::Listing,
    store::{real_path, shown},
};

pub(super) fn run(session: &Session, paths: &[PathBuf]) -> CommandResult {
    let stop = Stop::default();
    stop_on_signals(&stop, Default::default(), true).at("can't handle signals")?;
    let (mut results, mut failed, mut is_any_broken) = (Vec::new(), 0, false);
    for path in paths {
        for file in job_files(path)? {
            let loaded = session.load(&file).inspect_err(|error| note(complaint(error) + "\n"));
            is_any_broken |= loaded.is_err();
            for (job, test) in loaded.iter().flat_map(|job| job.tests.iter().map(move |test| (job, test))) {
                let faults = job_test::run(job, test, &session.registry, &stop);
                if stop.is_requested() {
                    return Ok(3);
                }
                let (job, name) = (&job.outline.name, &test.name.value);
                failed += usize::from(!faults.is_empty());
                if !session.json {
                    print(&verdict(job, name, &faults))?;
                }
                let message = (!faults.is_empty()).then(|| faults.join("\n"));
                results.push(
                    serde_json::json!({"job": job, "name": name, "passed": faults.is_empty(), "message": message}),
                );
            }
        }
    }
    match results.len() {
        _ if session.json => print_json(&results)?,
        0 if is_any_broken => {}
        0 => note("there are no tests; a job file lists them under `tests`"),
        all => print(&format!("{}: {} passed, {failed} failed\n", counted(all as u64, "test"), all - failed))?,
    }
    Ok(if is_any_broken { 2 } else { u8::from(failed > 0) })
}

fn job_files(path: &Path) -> CommandResult<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let Listing { mut files, unreadable, .. } = Listing::of(&real_path(path), usize::MAX);
    if let Some((folder, cause)) = unreadable.first() {
        return Err(crate::domain::Error::fatal(cause).at(folder.display()).into());
    }
    files.retain(|file| is_meant_as_job(file));
    files.sort();
    let here = std::env::current_dir().unwrap_or_default();
    Ok(files.iter().map(|file| shown(&here, file).into()).collect())
}

fn verdict(job: &str, name: &str, faults: &[String]) -> String {
    let glyph = if faults.is_empty() { Status::Completed } else { Status::Failed }.glyph();
    let details = faults.iter().flat_map(|fault| fault.lines()).map(|line| format!("    {}\n", printable_lines(line)));
    format!("{} {}: {}\n{}", paint(glyph), printable(job), printable(name), details.collect::<String>())
}
