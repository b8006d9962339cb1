//! What a writer is to the engine.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{file_scope::FileScope, selection::FieldList, split::Split};
use crate::{
    domain::Result,
    expr::{Scope, Templated},
    item::{Checkpoint, Encoder, Fields, Item, StepContext, Use, path_pattern},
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

    /// For a file that has to be well-formed even if no item came to tell the fields.
    fn header_without_fields(&self) -> Vec<u8> {
        Vec::new()
    }

    /// How many bytes at the start of each item part it from the one before, and are left out of a file's first.
    fn separator_length(&self) -> usize {
        0
    }

    /// Some if an item's fate depends on those before it.
    fn numbered(&self) -> Option<&dyn Numbered> {
        None
    }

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
    fn package(&self, _spool: &File, _built: &Path, _file: &FileScope) -> Result<()> {
        Ok(())
    }
}

/// A format whose items show their numbers.
pub(crate) trait Numbered {
    /// Fails unless an encoded item can follow the file's items so far. Gives the count with it.
    fn admit(&self, encoded: &[u8], groups: GroupCount, file: &FileScope) -> Result<GroupCount>;
}

/// The innermost groups of a file so far. Checkpoints hold it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct GroupCount {
    pub count: u64,
    /// A hash of the last one's keys.
    pub last: u64,
}

impl GroupCount {
    pub fn is_zero(&self) -> bool {
        self.count == 0
    }
}

pub(crate) enum Destination {
    File(PathBuf, Box<dyn FileFormat>),
    Table(Box<super::TableWriter>),
    Custom(Box<dyn ItemWriter>),
    #[cfg_attr(not(feature = "network"), expect(dead_code))]
    Service(Box<dyn super::Service>),
    Nowhere,
}

impl Destination {
    pub(super) fn file(
        path: &Templated<String>,
        format: impl FileFormat + 'static,
        step: &StepContext,
    ) -> Result<Self> {
        let target = step.target(path)?;
        if target.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip")) {
            let name = step.stores().shown(&target);
            step.warn(format_args!("{name} is not put in a zip archive; to compress it, end its name in .gz or .zst"));
        }
        Ok(Self::File(target, Box::new(format)))
    }
}

/// What [`StepContext::target`] gives, for comparing with other paths where there may be no step yet.
pub(crate) fn target_path(folder: &Path, path: &Templated<String>, scope: &dyn Scope) -> Result<PathBuf> {
    Ok(store::real_path(&store::locate(folder, &path_pattern::stand_in(path.template(), scope)?)?))
}

/// A kind of writer, as a job file sets it up.
pub(crate) trait WriterOptions: Send + Sync {
    fn destination(&self, step: &StepContext) -> Result<Destination>;

    /// The file that it writes.
    fn path(&self) -> Option<&Templated<String>> {
        None
    }

    fn split(&self) -> Option<&Split> {
        None
    }

    /// Those that it takes, if not all.
    fn fields(&self) -> Option<&FieldList> {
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

/// Implements the methods that only hand out a file writer's `path` and `split`, and its `fields` if that is named.
macro_rules! file_options {
    ($($fields:ident)?) => {
        fn path(&self) -> Option<&Templated<String>> {
            Some(&self.path)
        }

        fn split(&self) -> Option<&Split> {
            self.split.as_ref()
        }

        $(fn fields(&self) -> Option<&FieldList> {
            self.$fields.as_ref()
        })?
    };
}
pub(super) use file_options;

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
