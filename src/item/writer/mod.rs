//! Writers. A new one is a file here and a line in [`Writer`].

pub(crate) mod csv;
mod destination;
mod fixed_width;
mod jsonl;
mod parquet;
mod sql;
mod text_style;
mod xlsx;

pub use destination::ItemWriter;
pub(crate) use destination::{Destination, FileFormat, WriterOptions, target_path};
use schemars::JsonSchema;
use serde::Deserialize;
pub(crate) use sql::TableWriter;

use super::{Sourced, Use, options::one_of};
use crate::expr::Expression;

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

one_of! {
    /// Where items go.
    Writer: WriterOptions {
        Csv(csv::Options),
        FixedWidth(fixed_width::Options),
        Jsonl(jsonl::Options),
        Parquet(parquet::Options),
    Xlsx(xlsx::Options),
        Sql(sql::Options),
        Discard(destination::Discard),
        Use(Use),
    }
}
