//! The file in which a step notes each item before it is sent, and then what became of it: a line of JSON each.
//!
//! A stored checkpoint may be a moment old. The journal tells a restart about the items since.

use std::{
    collections::BTreeMap,
    fs::{File, OpenOptions, TryLockError},
    io::{BufRead, BufReader, Seek, SeekFrom, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use crate::{
    domain::{At, Error, Result, Stop},
    store::{create_folders, sync_folder_of},
};

/// A remote worker that was given up has ended by then, if it can.
const LOCK_WITHIN: Duration = Duration::from_secs(15);

/// Where an item stands in the input.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct ItemPlace {
    /// The number of its record, or a hash of that record's key.
    pub record: u128,
    /// Among the items that the record has become.
    pub item: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    InDoubt,
    /// Every try so far is known to have had no effect.
    NotTaken,
    Accepted,
    /// With its error.
    Skipped(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub place: ItemPlace,
    /// Hashes of its record as it was read, and of its message. Another item in its place differs in both.
    pub record: u64,
    pub message: u64,
    pub outcome: Outcome,
}

/// A commit's part of the journal.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct CountedJournal {
    pub path: PathBuf,
    /// So many bytes are synced before the commit is stored.
    pub length: u64,
    /// The entries before this offset are of committed items.
    pub open_from: u64,
    /// The records that the pass has had, and the items of the last.
    pub records: u64,
    pub items: u64,
}

pub(super) struct SendJournal {
    file: File,
    path: PathBuf,
    length: u64,
    /// The last word of earlier executions on each item that they didn't commit, until it comes again.
    pub earlier: BTreeMap<ItemPlace, Entry>,
}

impl SendJournal {
    /// Makes an empty one that survives a power cut.
    pub fn create(path: &Path) -> Result<()> {
        let create = || {
            path.parent().map(create_folders).transpose()?;
            OpenOptions::new().append(true).create(true).mode(0o600).open(path)?.sync_all()?;
            sync_folder_of(path)
        };
        create().at(format_args!("can't write {}", path.display()))
    }

    pub fn has_entries(path: &Path) -> bool {
        !path.metadata().is_ok_and(|file| file.len() == 0)
    }

    pub fn open(counted: &CountedJournal, stop: &Stop) -> Result<Self> {
        let path = counted.path.clone();
        let file = match OpenOptions::new().read(true).append(true).open(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Err(damaged(&path)),
            opened => opened.at(format_args!("can't write {}", path.display()))?,
        };
        lock(&file, stop).at(path.display())?;
        let mut journal = Self { file, path, length: counted.open_from, earlier: BTreeMap::new() };
        journal.read_entries()?;
        if journal.length < counted.length || journal.file.metadata()?.len() < journal.length {
            return Err(damaged(&journal.path));
        }
        journal.file.set_len(journal.length).at(format_args!("can't write {}", journal.path.display()))?;
        Ok(journal)
    }

    /// Reads on from `length`, as far as the lines are whole.
    fn read_entries(&mut self) -> Result<()> {
        // An outcome, and the next item's note, can be torn by a crash. That item had not gone out.
        const UNSYNCED_LINES: usize = 2;
        let (mut lines, mut line) = (BufReader::new(&self.file), Vec::new());
        lines.seek(SeekFrom::Start(self.length))?;
        while lines.read_until(b'\n', &mut line).at(self.path.display())? > 0 {
            let Some(entry) = line.strip_suffix(b"\n").and_then(|json| serde_json::from_slice::<Entry>(json).ok())
            else {
                let is_torn_end = lines.split(b'\n').nth(UNSYNCED_LINES - 1).is_none();
                return if is_torn_end { Ok(()) } else { Err(damaged(&self.path)) };
            };
            self.earlier.insert(entry.place, entry);
            self.length += line.len() as u64;
            line.clear();
        }
        Ok(())
    }

    /// The note survives a kill at once, and a power cut after the next sync.
    pub fn note(&mut self, entry: &Entry) -> Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        self.file.write_all(&line).at(format_args!("can't write {}", self.path.display()))?;
        self.length += line.len() as u64;
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().at(format_args!("can't sync {}", self.path.display()))
    }

    /// For a commit of all the items that have come so far.
    pub fn count_in(&self, counted: &mut CountedJournal) {
        counted.length = self.length;
        if self.earlier.is_empty() {
            counted.open_from = self.length;
        }
    }
}

fn lock(file: &File, stop: &Stop) -> Result<()> {
    let start = Instant::now();
    // Some cluster file systems have no locks. There only the worker's own time limit ends it.
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        if start.elapsed() > LOCK_WITHIN {
            return Err(Error::fatal("an earlier worker may still be sending these items").hint("end it, and restart"));
        }
        stop.sleep(Stop::POLL)?;
    }
    Ok(())
}

fn damaged(path: &Path) -> Error {
    let fault = format!("the journal of the items that were sent, {}, is gone or has changed", path.display());
    Error::start_over(fault, Some("put it back"))
}
