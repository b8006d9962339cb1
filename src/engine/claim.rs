//! The lock on an output file's name.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::publication::beside;
use crate::{
    domain::{At, Error, Result},
    store::create_folders,
};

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
