//! Output files are staged beside their targets, and renamed when their step completes.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    domain::{At, Error, Result, StepExecution, crash_point, text::shorten},
    store::sync_folder_of,
};

/// A hidden file beside the target, which no glob picks up.
pub(super) fn beside(target: &Path, suffix: &str) -> PathBuf {
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    // The hash tells apart long names that start alike.
    let short = if name.len() > 120 {
        format!("{}{:x}", shorten(&name, 30), xxhash_rust::xxh3::xxh3_64(name.as_bytes()))
    } else {
        name.into()
    };
    target.with_file_name(format!(".{short}.{suffix}"))
}

/// The sole right to write a target, among all processes and repositories.
pub(super) struct Claim {
    path: PathBuf,
    _lock: File,
}

impl Claim {
    pub fn take(target: &Path) -> Result<Self> {
        let place = || format!("can't write {}", target.display());
        if target.metadata().is_ok_and(|existing| !existing.is_file()) {
            return Err(Error::fatal("it is not a regular file").at(place()));
        }
        target.parent().map(create_folders).transpose().at(place())?;
        let path = beside(target, "lock");
        loop {
            let lock = File::create(&path).at(place())?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::fatal("another writer or running step has the same target").at(place()));
                }
                locked => locked.at(place())?,
            }
            // The last holder may have removed the file between our opening and locking it.
            if path.metadata().is_ok_and(|named| lock.metadata().is_ok_and(|held| held.ino() == named.ino())) {
                return Ok(Self { path, _lock: lock });
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn create_folders(folder: &Path) -> io::Result<()> {
    let missing: Vec<&Path> = folder.ancestors().take_while(|above| !above.exists()).collect();
    fs::create_dir_all(folder)?;
    missing.into_iter().try_for_each(sync_folder_of)
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Publication {
    pub staged: PathBuf,
    pub target: PathBuf,
    pub length: u64,
}

impl Publication {
    /// Safe to repeat after a crash at any point.
    pub fn publish(files: &[Self]) -> Result<()> {
        for file in files {
            file.rename().at(format_args!("can't publish {}", file.target.display()))?;
            crash_point("renamed");
        }
        let mut folders = BTreeSet::new();
        Ok(files
            .iter()
            .filter(|file| folders.insert(file.target.parent()))
            .try_for_each(|file| sync_folder_of(&file.target))?)
    }

    fn rename(&self) -> Result<()> {
        let has_length = |path: &Path| path.metadata().is_ok_and(|file| file.len() == self.length);
        if has_length(&self.staged) {
            keep_permissions(&self.target, &self.staged)?;
            Ok(fs::rename(&self.staged, &self.target)?)
        } else if !self.staged.exists() && has_length(&self.target) {
            Ok(())
        } else {
            Err(Error::fatal("its finished copy is gone or has changed; start the step again with --from"))
        }
    }

    pub fn show(&self) -> Result<()> {
        let copy = self.staged.with_extension("shown");
        let shown = copy_start(&self.staged, &copy, self.length).and_then(|_| keep_permissions(&self.target, &copy));
        shown
            .and_then(|()| fs::rename(&copy, &self.target))
            .inspect_err(|_| drop(fs::remove_file(&copy)))
            .at(self.target.display())
    }
}

/// A file that replaces another is no more readable than that was.
pub(super) fn keep_permissions(old: &Path, new: &Path) -> io::Result<()> {
    old.metadata().map_or(Ok(()), |old| fs::set_permissions(new, old.permissions()))
}

pub(super) fn copy_start(from: &Path, to: &Path, length: u64) -> io::Result<u64> {
    io::copy(&mut File::open(from)?.take(length), &mut File::create(to)?)
}

/// The part of a chunk step's checkpoint that says which files it has left about.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Scratch {
    pub files: Vec<PathBuf>,
    pub targets: Vec<PathBuf>,
}

impl Scratch {
    pub fn remove_files(&self) {
        self.files.iter().for_each(|file| drop(fs::remove_file(file)));
    }
}

/// Removes the half-written files of a step that will never be resumed.
pub(super) fn discard_staged(step: &StepExecution) {
    let scratch = step.checkpoint.as_ref().and_then(|checkpoint| Scratch::deserialize(checkpoint.get("scratch")?).ok());
    if let Some(scratch) = scratch {
        scratch.remove_files();
        // Taking a claim and dropping it clears a killed run's lock file, and leaves a live run's alone.
        scratch
            .targets
            .iter()
            .filter(|target| beside(target, "lock").exists())
            .for_each(|target| drop(Claim::take(target)));
    }
}
