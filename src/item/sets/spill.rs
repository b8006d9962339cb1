//! What a pass has spilled. It is part of the step's checkpoint, so its fields may be added to but never changed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    domain::{Error, Result, Type},
    item::{Fields, key::Class},
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Spill {
    /// None if the input ended before anything told its fields.
    pub layout: Option<Layout>,
    /// What each of the layout's keys has been so far.
    pub classes: Vec<Option<Class>>,
    pub files: Vec<SpillFile>,
    /// In input order.
    pub runs: Vec<Run>,
    pub entries: u64,
    pub largest_block: usize,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// For messages: what must keep one class of values.
    pub keys: Vec<String>,
    /// The values that an entry holds.
    pub fields: Vec<(String, Option<Type>)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SpillFile {
    pub path: PathBuf,
    pub length: u64,
}

/// Where an entry starts: the offset of its block in the file, and its own in the block.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct EntryPlace(pub u64, pub u32);

/// Entries in the order of their keys, as blocks in one of the spill's files.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Run {
    pub file: usize,
    pub start: EntryPlace,
    pub end: u64,
}

impl Run {
    pub fn bytes(&self) -> u64 {
        self.end - self.start.0
    }
}

impl Spill {
    /// The stored values with their types; none where they are not known.
    pub fn stored(&self) -> &[(String, Option<Type>)] {
        self.layout.as_ref().map_or(&[], |layout| &layout.fields)
    }

    pub fn fields(&self) -> Result<Fields> {
        let mut fields = Fields::default();
        self.stored().iter().try_for_each(|(name, kind)| fields.append(name, *kind).map(drop))?;
        fields.provisional = self.stored().is_empty();
        Ok(fields)
    }

    /// Goes on with the layout that it has, if any. Types are only a guess from the first records, and may differ.
    pub fn adopt(&mut self, layout: &Layout) -> Result<()> {
        let names = |layout: &Layout| layout.fields.iter().map(|field| field.0.clone()).collect::<Vec<_>>();
        let known = self.layout.get_or_insert_with(|| layout.clone());
        if known.keys != layout.keys || names(known) != names(layout) {
            return Err(Error::start_over(
                "the fields have changed since some items were spilled",
                Some("change them back"),
            ));
        }
        self.classes.resize(layout.keys.len(), None);
        Ok(())
    }

    /// Frees the room that an interrupted run took.
    pub fn drop_uncounted_bytes(&self) {
        for SpillFile { path, length } in &self.files {
            let _ = std::fs::OpenOptions::new().write(true).open(path).and_then(|file| file.set_len(*length));
        }
    }

    /// Fails unless every file still holds what the checkpoint counts.
    pub fn require_files(&self) -> Result<()> {
        let is_whole = |file: &&SpillFile| file.path.metadata().is_ok_and(|found| found.len() >= file.length);
        self.files.iter().find(|file| !is_whole(file)).map_or(Ok(()), |file| Err(damaged(&file.path)))
    }
}

pub(super) fn damaged(file: &std::path::Path) -> Error {
    Error::start_over(format_args!("the spilled {} is gone or has changed", file.display()), None)
}
