//! Writers. A new one is a file here and a line in [`Writer`].

pub(crate) mod csv;
mod destination;
mod entries;
mod file_scope;
mod fixed_width;
mod formatting;
mod http;
mod json;
mod layout;
mod parquet;
mod route;
mod selection;
mod service;
mod split;
mod sql;
mod text;
mod text_style;
mod xlsx;
mod xml;
mod xml_text;

pub use destination::ItemWriter;
pub(crate) use destination::{Destination, FileFormat, GroupCount, Numbered, WriterOptions, target_path};
pub(crate) use file_scope::FileScope;
pub(crate) use route::Route;
use schemars::JsonSchema;
pub(crate) use selection::Selection;
use serde::Deserialize;
pub(crate) use service::{NotAccepted, Service};
pub(crate) use split::{SplitKeys, Splitting};
pub(crate) use sql::TableWriter;
pub(crate) use xlsx::Report;

use super::{Use, options::one_of};

one_of! {
    /// Where items go.
    Writer: WriterOptions {
        Csv(csv::Options),
        FixedWidth(fixed_width::Options),
        Text(text::Options),
        Jsonl(json::Options),
        Json(json::ArrayOptions),
        Xml(xml::Options),
        Parquet(parquet::Options),
        Xlsx(xlsx::Options),
        Sql(sql::Options),
        Http(http::Options),
        Discard(destination::Discard),
        Use(Use),
    }
}
