//! What a writer is to the engine.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use crate::{
    domain::Result,
    expr::{Scope, Templated},
    item::{Checkpoint, Encoder, Fields, Item, StepContext, Use},
    store,
};

/// Takes the items that a chunk step writes.
///
/// The engine can't undo a write, so after a crash the items since the last checkpoint come again.
/// A writer gets exactly-once by going back, in `open`, to the state in its checkpoint.
pub trait ItemWriter: Send {
    /// Called before the first item, with the fields that items will have.
    fn open(&mut self, _step: &StepContext, _fields: &Fields, _checkpoint: &Checkpoint) -> Result<()> {
        Ok(())
    }

    /// Writes or buffers one item. After a transient error it is called again with the same item.
    fn write(&mut self, item: &Item<'_>) -> Result<()>;

    /// Called at the end of each chunk: makes its items durable, and gives the state to store with it.
    fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint::default())
    }

    /// Called once after `open` has succeeded, however the step ends.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Turns items into the bytes of a file. The engine stages, truncates and publishes the file itself.
pub(crate) trait FileFormat: Encoder {
    /// Learns the fields and appends the header. Gives the names of the fields that it will write.
    fn begin(&mut self, fields: &Fields, out: &mut Vec<u8>) -> Result<Vec<String>>;

    fn footer(&self, _scope: &dyn Scope) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Refuses a file that would hold too many items.
    fn check_count(&self, _items: u64) -> Result<()> {
        Ok(())
    }

    /// Whether it can't be cut back to a checkpoint, so that what it encodes is only a spool.
    fn is_spooled(&self) -> bool {
        false
    }

    /// Builds the real file from the spool.
    fn package(&self, _spool: &File, _built: &Path) -> Result<()> {
        Ok(())
    }
}

pub(crate) enum Destination {
    File(PathBuf, Box<dyn FileFormat>),
    Table(Box<super::TableWriter>),
    Custom(Box<dyn ItemWriter>),
    Nowhere,
}

impl Destination {
    pub(super) fn file(
        path: &Templated<String>,
        format: impl FileFormat + 'static,
        step: &StepContext,
    ) -> Result<Self> {
        Ok(Self::File(target_path(step.folder(), path, step.scope())?, Box::new(format)))
    }
}

/// One spelling for each output file. A link is followed, so that publishing replaces the file and not the link.
pub(crate) fn target_path(folder: &Path, path: &Templated<String>, scope: &dyn Scope) -> Result<PathBuf> {
    Ok(store::real_path(&store::local_path(folder, &path.get(scope)?)?))
}

/// A kind of writer, as a job file sets it up.
pub(crate) trait WriterOptions: Send + Sync {
    fn destination(&self, step: &StepContext) -> Result<Destination>;

    /// The file that it writes.
    fn path(&self) -> Option<&Templated<String>> {
        None
    }

    /// The database that it writes to.
    fn db(&self) -> Option<&Templated<String>> {
        None
    }

    /// What is wrong with a combination of options.
    fn check(&self) -> Result<(), &'static str> {
        Ok(())
    }
}

impl WriterOptions for Use {
    fn destination(&self, step: &StepContext) -> Result<Destination> {
        step.build(*self).map(Destination::Custom)
    }
}

/// Counts the items as written, and writes nothing.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Discard {}

impl WriterOptions for Discard {
    fn destination(&self, _: &StepContext) -> Result<Destination> {
        Ok(Destination::Nowhere)
    }
}
