//! The commands that look at a job file without running it.

use std::path::{Path, PathBuf};

use super::{
    CommandResult, Session,
    output::{complaint, note, print, print_json, table},
};
use crate::{
    domain::{
        Context, Type,
        text::{printable, shorten},
    },
    engine::{self, Preview, PreviewRequest},
    store::real_path,
};

pub(super) fn validate(session: &Session, files: &[PathBuf]) -> CommandResult {
    let (mut code, mut results) = (0, Vec::new());
    let all: Vec<_> = files.iter().map(|file| (file, session.load(file))).collect();
    // A glob of job files may take in the file that holds their profiles, which was checked with them.
    let shared: Vec<_> =
        all.iter().filter_map(|(_, job)| Some(real_path(&job.as_ref().ok()?.profiles_file()?))).collect();
    for (file, loaded) in all.into_iter().filter(|(file, job)| job.is_ok() || !shared.contains(&real_path(file))) {
        match &loaded {
            Ok(job) => job.warnings.iter().for_each(note),
            Err(error) => {
                note(complaint(error) + "\n");
                code = 2;
            }
        }
        if loaded.is_ok() && !session.json {
            print(&format!("{} is valid\n", printable(&file.display().to_string())))?;
        }
        let (job, error) =
            (loaded.as_ref().ok().map(|job| &job.outline.name), loaded.as_ref().err().map(ToString::to_string));
        results.push(serde_json::json!({"file": file.display().to_string(), "valid": loaded.is_ok(), "job": job, "error": error}));
    }
    if session.json { print_json(&results).map(|()| code) } else { Ok(code) }
}

pub(super) fn preview(session: &Session, file: &Path, request: &PreviewRequest) -> CommandResult<()> {
    let job = session.load(file)?;
    let operator = session.repository_path()?.exists().then(|| session.operator()).transpose()?;
    let preview = engine::preview(job, request, operator.as_ref().map(|operator| &*operator.repository))?;
    preview.notes.iter().for_each(|line| note(format!("note: {line}")));
    if preview.error.is_none() || !preview.items.is_empty() {
        print_items(session, &preview)?;
    }
    preview.error.map_or(Ok(()), |error| Err(error.into()))
}

fn print_items(session: &Session, preview: &Preview) -> CommandResult<()> {
    match preview.items.first() {
        _ if session.json => print_json(&preview.items.iter().map(Context::to_json).collect::<Vec<_>>()),
        None => {
            note("no items");
            Ok(())
        }
        Some(first) => {
            let row =
                |item: &Context| item.iter().map(|(_, value)| shorten(&value.to_string(), 40).into_owned()).collect();
            let is_number = |column| {
                preview.items.iter().any(|item| {
                    item.iter().nth(column).and_then(|(_, value)| value.kind()).is_some_and(Type::is_number)
                })
            };
            let header: Vec<&str> = first.iter().map(|(name, _)| name).collect();
            let numbers: Vec<bool> = (0..header.len()).map(is_number).collect();
            print(&table(&header, &preview.items.iter().map(row).collect::<Vec<_>>(), |column| numbers[column]))
        }
    }
}
