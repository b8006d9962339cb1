//! Readers. A new one is a file here and a line in [`Reader`].

mod csv;
mod csv_kinds;
mod csv_layout;
mod csv_order;
mod csv_syntax;
mod decoding;
mod excerpt;
mod files;
mod fixed_width;
mod format;
mod glance;
mod http;
mod json;
mod json_array;
mod json_scan;
mod json_texts;
mod kinds;
mod landmark;
mod lines;
mod marks;
mod multi_record;
mod notation;
mod one_by_one;
mod parquet;
mod range;
mod raw_lines;
mod run;
mod source;
mod sql;
mod text_file;
mod text_reader;
mod typing;
mod wanted;
mod xlsx;
mod xml;

pub(crate) use decoding::Undecodable;
pub(crate) use glance::{ElementUse, Glance, Grid, GridRow};
pub use one_by_one::ItemReader;
pub(crate) use one_by_one::OneByOne;
use schemars::JsonSchema;
use serde::Deserialize;
pub(crate) use source::{FRAME_BYTES, Opened, Pace, ReaderOptions, Source, Touched, for_each_frame};
pub(crate) use wanted::{RecordMark, Wanted};

use super::{Use, options::one_of};

one_of! {
    /// Where items come from.
    Reader: ReaderOptions {
    Csv(csv::Options),
    FixedWidth(fixed_width::Options),
    Jsonl(json::Options),
    Json(json::ArrayOptions),
    Xml(xml::Options),
    Parquet(parquet::Options),
    Xlsx(xlsx::Options),
    Sql(sql::Options),
    Http(http::Options),
    Run(run::Options),
    Range(range::Options),
    Use(Use),
}
}
