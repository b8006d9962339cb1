//! One file of a split, while it is written.

use std::{
    fs::{self, OpenOptions},
    io::ErrorKind,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    rc::Rc,
};

use serde::{Deserialize, Serialize};

use crate::{
    domain::{At, Result, Value},
    engine::{chunk::staged::damaged, publication::create_like},
    item::writer::GroupCount,
};

/// How far a file has got.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Extent {
    pub length: u64,
    pub items: u64,
    #[serde(default, skip_serializing_if = "GroupCount::is_zero")]
    pub groups: GroupCount,
}

/// A line of the index, in JSON: a part's name, key, number and extent. The last line for a name holds.
#[derive(Serialize, Deserialize)]
pub(super) struct IndexLine<'a>(pub u64, pub Value<'a>, pub u64, pub Extent);

pub(super) struct Part {
    /// In the hidden folder.
    pub name: u64,
    pub key: usize,
    /// Among the files of its key, from 1.
    pub number: u64,
    pub target: Rc<Path>,
    pub extent: Extent,
    /// Its last bytes, which aren't in the file yet. The file may go on past the others, with bytes that don't count.
    pub unwritten: Vec<u8>,
    /// The latest portion that has changed it.
    pub changed_by: u64,
    pub is_indexed: bool,
}

impl Part {
    pub fn path(&self, folder: &Path) -> PathBuf {
        folder.join(self.name.to_string())
    }

    #[inline]
    pub fn append(&mut self, bytes: &[u8]) {
        self.unwritten.extend_from_slice(bytes);
        self.extent.length += bytes.len() as u64;
    }

    pub fn go_back_to(&mut self, earlier: Extent) {
        let dropped = self.extent.length - earlier.length;
        self.unwritten.truncate(self.unwritten.len().saturating_sub(dropped as usize));
        self.extent = earlier;
    }

    pub fn write(&mut self, folder: &Path) -> Result<()> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        let (path, offset) = (self.path(folder), self.extent.length - self.unwritten.len() as u64);
        let write = || {
            if offset == 0 {
                // A killed run may have left another target's file under this name.
                let _ = fs::remove_file(&path);
                create_like(&self.target, &path)?;
            }
            let file = OpenOptions::new().write(true).open(&path)?;
            let is_whole = file.metadata()?.len() >= offset;
            if is_whole { file.write_all_at(&self.unwritten, offset) } else { Err(ErrorKind::NotFound.into()) }
        };
        match write() {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(damaged(&path)),
            written => {
                written.at(format_args!("can't write {}", self.target.display())).map(|()| self.unwritten.clear())
            }
        }
    }
}
