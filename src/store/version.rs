//! What shows that a file has been written to.

use std::{fs::File, io, time::SystemTime};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Version {
    pub size: u64,
    modified: SystemTime,
}

impl Version {
    /// None for a pipe or a device.
    pub fn of(file: &File) -> io::Result<Option<Self>> {
        let metadata = file.metadata()?;
        Ok(metadata.is_file().then_some(Self { size: metadata.len(), modified: metadata.modified()? }))
    }
}

pub(super) fn changed() -> io::Error {
    io::Error::other("it has changed while it was being read")
}
