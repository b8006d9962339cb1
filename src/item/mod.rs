//! Items, and the readers, processors and writers of a chunk step.

mod batch;
mod byte_set;
mod cell;
mod checkpoint;
mod chunk;
pub(crate) mod cursor;
mod fields;
pub(crate) mod frame;
mod json_object;
mod key;
mod options;
pub(crate) mod passes;
pub(crate) mod processor;
pub(crate) mod reader;
mod records;
pub(crate) mod router;
pub(crate) mod sets;
mod step_context;
mod take;
mod view;
pub(crate) mod writer;

pub(crate) use batch::{Batch, Rows};
pub use checkpoint::Checkpoint;
pub(crate) use chunk::{Chunk, SkipPolicy};
pub use fields::Fields;
pub(crate) use frame::Frame;
pub(crate) use options::{Components, OneOrMany, Plain, Sourced, Use, schema_of_content};
pub use processor::{ItemProcessor, Verdict};
pub use reader::ItemReader;
pub use records::NewItem;
pub(crate) use records::Refusal;
pub(crate) use router::Encoder;
pub use step_context::StepContext;
pub use view::{Item, ItemMut};
pub(crate) use view::{Row, RowMut};
pub use writer::ItemWriter;
