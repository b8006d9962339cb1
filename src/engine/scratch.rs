//! The files that a step needs only until it has completed, and their removal.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    claim::Claim,
    publication::{beside, parts_folder},
};

/// The part of a chunk step's checkpoint that says what it has left about.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Scratch {
    files: Vec<PathBuf>,
    targets: Vec<PathBuf>,
    /// Those that hold its spills, and nothing else.
    #[serde(default)]
    pub folders: Vec<PathBuf>,
    /// Of the items that it has sent. It is needed even if nothing has been committed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<PathBuf>,
}

impl Scratch {
    pub fn add_file(&mut self, staged: &Path, target: &Path) {
        if !self.files.iter().any(|known| known == staged) {
            self.files.push(staged.into());
            self.targets.push(target.into());
        }
    }

    /// With whatever was made from the staged files.
    pub fn remove_files(&self) {
        let forms = self
            .files
            .iter()
            .flat_map(|file| ["part", "built", "zipped", "shown"].map(|form| file.with_extension(form)));
        forms.for_each(|file| drop(fs::remove_file(file)));
        let folders = self.files.iter().map(|file| parts_folder(file)).chain(self.folders.iter().cloned());
        folders.for_each(|folder| drop(fs::remove_dir_all(folder)));
    }

    /// With the lock files that killed runs have left. Taking a claim and dropping it leaves a live run's alone.
    pub fn remove_all(&self) {
        self.remove_files();
        self.journal.iter().for_each(|journal| drop(fs::remove_file(journal)));
        let locked = self.targets.iter().filter(|target| beside(target, "lock").exists());
        locked.for_each(|target| drop(Claim::take(target)));
    }
}
