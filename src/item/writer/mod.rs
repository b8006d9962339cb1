//! Writers. A new one is a file here and a line in [`Writer`].

pub(crate) mod csv;
mod fixed_width;
mod jsonl;
mod sql;
mod text_style;
mod xlsx;

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::Deserialize;
pub(crate) use sql::TableWriter;

use super::{Checkpoint, Fields, Item, Sourced, StepContext, Use};
use crate::{
    domain::Result,
    expr::{Expression, Scope, Templated},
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
pub(crate) trait FileFormat: Send + Sync {
    /// Learns the fields and appends the header. Gives the names of the fields that it will write.
    fn begin(&mut self, fields: &Fields, out: &mut Vec<u8>) -> Result<Vec<String>>;

    /// After an error the engine takes back whatever was appended.
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()>;

    fn footer(&self, _scope: &dyn Scope) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Refuses a file that would hold too many items.
    fn check_count(&self, _items: u64) -> Result<()> {
        Ok(())
    }

    /// For a format that can't be truncated: builds the real file from what `encode` spooled.
    fn package(&self, _spool: &File, _built: &Path) -> Option<Result<()>> {
        None
    }
}

/// A writer, and the items that it takes.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct Route {
    /// The writer takes only the items for which this is true.
    pub when: Option<Expression>,
    #[serde(rename = "$body")]
    #[schemars(flatten, with = "Writer")]
    pub writer: Sourced<Writer>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Writer {
    Csv(Box<csv::Options>),
    FixedWidth(Box<fixed_width::Options>),
    Jsonl(Box<jsonl::Options>),
    Xlsx(Box<xlsx::Options>),
    Sql(Box<sql::Options>),
    /// Counts the items as written, and writes nothing.
    Discard(Discard),
    Use(Use),
}

pub(crate) enum Sink {
    File(Box<dyn FileFormat>),
    Table(Box<TableWriter>),
    Other(Box<dyn ItemWriter>),
}

impl Writer {
    pub fn build(&self, step: &StepContext) -> Result<Sink> {
        Ok(match self {
            Self::Csv(options) => Sink::File(Box::new(options.build(step.scope())?)),
            Self::FixedWidth(options) => Sink::File(Box::new(options.build(step.scope())?)),
            Self::Jsonl(_) => Sink::File(Box::new(jsonl::JsonLines)),
            Self::Xlsx(options) => Sink::File(Box::new(options.build(step.scope())?)),
            Self::Sql(options) => Sink::Table(Box::new(options.build(step)?)),
            Self::Discard(_) => Sink::Other(Box::new(Discard {})),
            Self::Use(component) => Sink::Other(step.build(*component)?),
        })
    }

    pub fn path(&self) -> Option<&Templated<String>> {
        match self {
            Self::Csv(options) => Some(&options.path),
            Self::FixedWidth(options) => Some(&options.path),
            Self::Jsonl(options) => Some(&options.path),
            Self::Xlsx(options) => Some(&options.path),
            Self::Sql(_) | Self::Discard(_) | Self::Use(_) => None,
        }
    }

    pub fn db(&self) -> Option<&Templated<String>> {
        if let Self::Sql(options) = self { Some(&options.db) } else { None }
    }

    /// What is wrong with a combination of options.
    pub fn check(&self) -> Result<(), &'static str> {
        if let Self::Sql(options) = self { options.check() } else { Ok(()) }
    }
}

/// One spelling for each output file. A link is followed, so that publishing replaces the file and not the link.
pub(crate) fn target_path(folder: &Path, path: &Templated<String>, scope: &dyn Scope) -> Result<PathBuf> {
    Ok(crate::store::real_path(&crate::store::local_path(folder, &path.get(scope)?)?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Discard {}

impl ItemWriter for Discard {
    fn write(&mut self, _: &Item<'_>) -> Result<()> {
        Ok(())
    }
}
