//! One file of a split, while it is written.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::writing::Piece;
use crate::{domain::Value, item::writer::GroupCount};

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
    pub target: Arc<Path>,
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

    /// Leaves the empty `spare` in place of its unwritten bytes.
    pub fn take_unwritten(&mut self, folder: &Path, spare: Vec<u8>) -> Piece {
        let bytes = std::mem::replace(&mut self.unwritten, spare);
        let offset = self.extent.length - bytes.len() as u64;
        Piece { path: self.path(folder), target: self.target.clone(), offset, bytes }
    }
}
