//! Items, and the readers, processors and writers of a chunk step.

mod batch;
mod checkpoint;
mod fields;
mod json_object;
mod options;
pub(crate) mod processor;
pub(crate) mod reader;
mod step_context;
pub(crate) mod writer;

pub(crate) use batch::{Batch, ChunkEnd, Fate};
pub use batch::{Item, ItemMut, NewItem};
pub use checkpoint::Checkpoint;
pub use fields::Fields;
pub(crate) use options::{Components, OneOrMany, Plain, Sourced, Use, schema_of_content};
pub use processor::{ItemProcessor, Verdict};
pub use reader::ItemReader;
pub use step_context::StepContext;
pub use writer::ItemWriter;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::expr::{Expression, FromText, Templated};

/// Reads, processes and writes items, a chunk at a time.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Chunk {
    /// The items read for each commit. Default: 1000.
    pub size: Option<Templated<std::num::NonZeroUsize>>,
    pub read: Sourced<reader::Reader>,
    #[serde(default)]
    pub process: Vec<Sourced<processor::Processor>>,
    pub write: Vec<writer::Route>,
    pub skip: Option<SkipPolicy>,
    /// Exact totals over the written items, kept in the step context.
    #[serde(default)]
    pub sums: IndexMap<String, Expression>,
}

/// Which bad records may be left out. Without it the first one fails the step.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SkipPolicy {
    /// How many skips pass: a number, or `unlimited`.
    pub limit: Templated<SkipLimit>,
    /// The kinds of error that may be skipped: parse, invalid, constraint. Default: all three.
    pub only: Option<OneOrMany<Templated<crate::domain::ErrorKind>>>,
    /// A CSV file that gets every skipped record.
    pub rejects: Option<Templated<String>>,
}

/// None is unlimited.
pub(crate) struct SkipLimit(pub Option<u64>);

impl FromText for SkipLimit {
    fn from_text(text: &str) -> Result<Self, String> {
        match text {
            "unlimited" => Ok(Self(None)),
            _ => text
                .parse()
                .map(|limit| Self(Some(limit)))
                .map_err(|_| format!("`{text}` is neither a number nor `unlimited`")),
        }
    }
}

impl FromText for crate::domain::ErrorKind {
    fn from_text(text: &str) -> Result<Self, String> {
        match text {
            "parse" => Ok(Self::Parse),
            "invalid" => Ok(Self::Invalid),
            "constraint" => Ok(Self::Constraint),
            _ => Err(format!("`{text}` can't be skipped; choose from parse, invalid and constraint")),
        }
    }
}
