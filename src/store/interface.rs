//! What a kind of server has to offer, so that its files can be used like local ones.

#![cfg_attr(not(feature = "network"), expect(dead_code))]

use std::{
    fs::File,
    time::{Duration, SystemTime},
};

use crate::domain::Result;

/// How long a server may give no sign of life.
pub(super) const SILENCE: Duration = Duration::from_secs(60);

/// What is known of a file or a folder without reading it.
#[derive(Clone, Copy)]
pub(crate) struct Stat {
    pub is_folder: bool,
    pub size: u64,
    pub modified: SystemTime,
    /// If it differs, the file has been written to or replaced.
    pub version: u64,
    /// Whether an equal version also shows that it has not.
    pub is_version_proof: bool,
}

impl Stat {
    pub fn proof(&self) -> Option<u64> {
        self.is_version_proof.then_some(self.version)
    }

    /// How much longer it has to stay as it is, to have been left alone for `settle`. None if it has.
    pub fn time_to_settle(&self, settle: Duration) -> Option<Duration> {
        settle.checked_sub(self.modified.elapsed().unwrap_or_default()).filter(|left| !left.is_zero())
    }
}

/// A file that a server is sending.
pub(super) struct Fetched {
    pub body: Box<dyn Body>,
    /// Where in the file the body starts. A server may send it from its start, whatever was asked.
    pub offset: u64,
    /// Of the whole file.
    pub size: Option<u64>,
    /// As [`Stat::proof`].
    pub proof: Option<u64>,
}

pub(super) trait Body: Send {
    /// Gives 0 only when the whole file has come.
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize>;
}

pub(super) struct Upload<'a> {
    pub file: &'a File,
    pub length: u64,
    /// Whether it may take the place of another file.
    pub replaces: bool,
    /// The same in every try, so that what a kill left behind is found again.
    pub mark: u64,
}

/// One server. Names start with a slash. Each call tries again by itself, as the step's `retry` allows.
pub(super) trait Store: Send + Sync {
    /// None if there is no such file.
    fn stat(&self, name: &str) -> Result<Option<Stat>>;

    /// What is directly in a folder, by its own name; it may leave out those that don't start with `prefix`.
    /// The folder's name ends in a slash, and one that doesn't exist is empty.
    fn list(&self, folder: &str, prefix: &str) -> Result<Vec<Listed>>;

    /// Tries only once.
    fn fetch(&self, name: &str, offset: u64) -> Result<Fetched>;

    /// The file appears whole, or not at all. False if its name is taken, and it may not replace.
    fn put(&self, name: &str, upload: &Upload) -> Result<bool>;

    /// A file that isn't there is no error.
    fn remove(&self, name: &str) -> Result<()>;

    /// Never replaces a file. False if it wasn't done, so that the file has to be copied.
    fn rename(&self, _from: &str, _to: &str) -> Result<bool> {
        Ok(false)
    }
}

pub(super) struct Listed {
    pub name: String,
    /// That of its target, if it is a link.
    pub stat: Stat,
    pub is_link: bool,
}
