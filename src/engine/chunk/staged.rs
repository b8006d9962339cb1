//! An output file while it is written, hidden beside its target.

use std::{
    fs::{File, OpenOptions},
    io::{self, BufWriter, Seek},
    os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use flate2::{Compression, write::GzEncoder};
use serde::{Deserialize, Serialize};

use super::{
    outputs::Outputs,
    skipping::Skipping,
    state::{Saved, State},
};
use crate::{
    domain::{At, Error, Result, Value},
    engine::{
        attempt::Attempt,
        journal::Urgency,
        publication::{Publication, beside, copy_start},
    },
    item::writer::{FileFormat, csv::Csv},
    store,
};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FileState {
    pub target: PathBuf,
    pub path: PathBuf,
    /// The committed bytes. Whatever lies beyond them is written over.
    pub length: u64,
    pub items: u64,
    /// A remote worker may live on after it was given up, so nobody else writes to its file.
    pub is_remote: bool,
}

/// The handle is shared with the thread that syncs it.
#[derive(Clone)]
pub(super) struct Staged {
    pub file: Arc<File>,
    pub path: PathBuf,
    pub target: PathBuf,
}

/// Opens every staged file at its committed length, and gives the rejects file.
/// Their names are recorded first, so that they can always be found and removed.
pub(super) fn open_all(
    attempt: &Attempt,
    saved: &mut Saved,
    state: &mut State,
    outputs: &mut Outputs,
    skipping: &Skipping,
    has_database: bool,
) -> Result<Option<Staged>> {
    let run = &attempt.place.run;
    let plan = |target: PathBuf, old: Option<FileState>| {
        let fresh = FileState {
            path: beside(&target, &format!("{}-{}.part", &saved.token[..12], run.attempt)),
            length: old.as_ref().map_or(0, |old| old.length),
            items: old.as_ref().map_or(0, |old| old.items),
            is_remote: run.is_remote(),
            target,
        };
        (
            old.clone().filter(|old| !old.is_remote && !fresh.is_remote && old.target == fresh.target).unwrap_or(fresh),
            old,
        )
    };
    let mut old_files = std::mem::take(&mut state.files).into_iter();
    let files: Vec<_> = outputs.targets().map(|target| plan(target, old_files.next())).collect();
    let rejects = skipping.rejects_target().map(|target| plan(target, state.rejects.take()));
    for (file, _) in
        files.iter().chain(&rejects).filter(|(file, _)| !saved.scratch.files.contains(&file.path)).collect::<Vec<_>>()
    {
        saved.scratch.files.extend([file.path.clone(), file.path.with_extension("built")]);
        saved.scratch.targets.push(file.target.clone());
    }
    // Until a commit names the new files, a restart needs the old ones.
    let (old_files, old_rejects) =
        (files.iter().filter_map(|file| file.1.clone()).collect(), rejects.as_ref().and_then(|file| file.1.clone()));
    saved.state = (state.sequence > 0).then(|| State { files: old_files, rejects: old_rejects, ..state.clone() });
    attempt.set_checkpoint(saved)?;
    state.count_in(attempt);
    // A kill can't tell whether the first rows were committed, so they are taken to be until the step knows better.
    attempt.update(|record| record.wrote_database |= has_database);
    attempt.save(if has_database { Urgency::Durable } else { Urgency::Confirmed }, Vec::new())?;

    outputs.attach(files.iter().map(|(file, old)| Staged::open(file, old.as_ref())).collect::<Result<_>>()?);
    state.files = files.into_iter().map(|(file, _)| file).collect();
    state.rejects = None;
    let Some((mut file, old)) = rejects else { return Ok(None) };
    let staged = Staged::open(&file, old.as_ref())?;
    if file.length == 0 {
        let mut header = Vec::new();
        Csv::new(b',', true)
            .write_row(["source", "line", "phase", "error", "record"].into_iter().map(Value::from), &mut header)?;
        staged.append(&mut file, &header)?;
    }
    state.rejects = Some(file);
    Ok(Some(staged))
}

impl Staged {
    fn open(state: &FileState, old: Option<&FileState>) -> Result<Self> {
        if let Some(old) =
            old.filter(|old| old.length > 0 && !old.path.metadata().is_ok_and(|file| file.len() >= old.length))
        {
            return Err(Error::fatal(format_args!(
                "the half-written {} is gone or has changed; start the step again with --from",
                old.path.display()
            )));
        }
        let open = || {
            let mode = state.target.metadata().map_or(0o666, |target| target.permissions().mode() | 0o600);
            let file =
                OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(mode).open(&state.path)?;
            if let Some(old) = old.filter(|old| old.path != state.path && old.length > 0) {
                copy_start(&old.path, &state.path, old.length)?;
            }
            file.set_len(state.length).map(|()| file)
        };
        let file = open().at(format_args!("can't write {}", state.target.display()))?;
        Ok(Self { file: Arc::new(file), path: state.path.clone(), target: state.target.clone() })
    }

    /// Writes after the bytes that `state` counts, and counts these too.
    pub fn append(&self, state: &mut FileState, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, state.length).at(format_args!("can't write {}", self.target.display()))?;
        state.length += bytes.len() as u64;
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().at(format_args!("can't write {}", self.target.display()))
    }

    /// Adds the footer and builds the final form. The committed bytes stay as they are, so it can be done again.
    pub fn finish(&self, state: &FileState, footer: &[u8], format: Option<&dyn FileFormat>) -> Result<Publication> {
        let mut whole = state.clone();
        self.append(&mut whole, footer)?;
        let built = self.path.with_extension("built");
        let package = || {
            self.file.set_len(whole.length)?;
            (&*self.file).rewind()?;
            let packaged = format.and_then(|format| format.package(&self.file, &built));
            let packaged = packaged.or_else(|| store::is_gzip(&self.target).then(|| Ok(gzip(&self.file, &built)?)));
            let staged = packaged.transpose()?.map_or(&self.path, |()| &built).clone();
            let file = File::open(&staged)?;
            file.sync_data()?;
            Result::<Publication>::Ok(Publication {
                staged,
                target: self.target.clone(),
                length: file.metadata()?.len(),
            })
        };
        package().at(format_args!("can't write {}", self.target.display()))
    }
}

fn gzip(mut plain: &File, built: &Path) -> io::Result<()> {
    let mut encoder = GzEncoder::new(BufWriter::new(File::create(built)?), Compression::default());
    io::copy(&mut plain, &mut encoder)?;
    encoder.finish()?.into_inner().map(drop).map_err(io::IntoInnerError::into_error)
}
