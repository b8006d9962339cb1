//! Readers. A new one is a file here and a line in [`Reader`].

mod csv;
mod csv_syntax;
mod fixed_width;
mod json;
mod range;
mod sql;
mod text_file;
mod text_reader;
mod typing;
mod xlsx;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Checkpoint, Fields, NewItem, StepContext, Use};
use crate::domain::{Error, Result};

/// Gives a chunk step its items. It runs on a thread of its own, and may be a few chunks ahead of the commits,
/// so what it needs after a restart belongs in its checkpoint, not in the step context.
pub trait ItemReader: Send {
    /// Gets ready to read what follows the checkpoint, and names the fields of its items.
    fn open(&mut self, step: &StepContext, checkpoint: &Checkpoint) -> Result<Fields>;

    /// Fills the next item, or returns false at the end of the input.
    ///
    /// After a skippable error the next call must go on to the next record; after a transient one it must try
    /// the same record again.
    fn read(&mut self, item: &mut NewItem<'_>) -> Result<bool>;

    /// The position after the last record that was read. It is asked for at the end of each chunk.
    fn checkpoint(&mut self) -> Result<Checkpoint>;

    /// How much of the input has been read, from 0 to 1, if that is known.
    fn progress(&self) -> Option<f64> {
        None
    }

    /// Called once after `open` has succeeded, however the step ends.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Where items come from.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reader {
    Csv(Box<csv::Options>),
    FixedWidth(Box<fixed_width::Options>),
    Jsonl(Box<json::Options>),
    Json(Box<json::Options>),
    Xlsx(Box<xlsx::Options>),
    Sql(Box<sql::Options>),
    Range(Box<range::Options>),
    Use(Use),
}

impl Reader {
    pub fn build(&self, step: &StepContext) -> Result<Box<dyn ItemReader>> {
        Ok(match self {
            Self::Csv(options) => Box::new(options.build(step)?),
            Self::FixedWidth(options) => Box::new(options.build(step)?),
            Self::Jsonl(options) => Box::new(options.build(step, json::Layout::Lines)?),
            Self::Json(options) => Box::new(options.build(step, json::Layout::Array)?),
            Self::Xlsx(options) => Box::new(options.build(step)?),
            Self::Sql(options) => Box::new(options.build(step)?),
            Self::Range(options) => Box::new(options.build(step)?),
            Self::Use(component) => step.build(*component)?,
        })
    }

    /// The source of records that name none themselves.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Range(_) => "range",
            Self::Sql(_) => "query",
            _ => "reader",
        }
    }

    /// A query can be read without a key only where it needn't be resumed: in a look-up.
    pub fn lacks_key(&self) -> bool {
        matches!(self, Self::Sql(options) if options.key.as_ref().is_none_or(|key| key.0.is_empty()))
    }
}

fn changed(source: &str) -> Error {
    Error::fatal(format_args!(
        "{source} has changed in the part that was already read; put it back as it was, or start the step again with --from"
    ))
}
