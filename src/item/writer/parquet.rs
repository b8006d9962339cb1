//! The options of the `parquet` writer, which a build without the feature knows too, so that it can name what it lacks.

#![cfg_attr(not(feature = "parquet"), expect(dead_code))]

#[cfg(feature = "parquet")]
mod columns;
#[cfg(feature = "parquet")]
mod format;
#[cfg(feature = "parquet")]
mod spool;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    destination::{Destination, WriterOptions, file_options},
    selection::FieldList,
    split::Split,
};
use crate::{
    domain::Result,
    expr::{FromText, Templated},
    item::{StepContext, options::PARQUET_FEATURE},
};

/// A Parquet file with typed columns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ParquetWriter")]
pub(crate) struct Options {
    path: Templated<String>,
    /// zstd (default), snappy or none.
    compression: Option<Templated<Compression>>,
    /// The fields to write, in order. Default: all.
    fields: Option<FieldList>,
    split: Option<Split>,
}

#[derive(Clone, Copy, Default)]
enum Compression {
    #[default]
    Zstd,
    Snappy,
    None,
}

impl FromText for Compression {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "zstd" => Ok(Self::Zstd),
            "snappy" => Ok(Self::Snappy),
            "none" => Ok(Self::None),
            _ => Err(format!("`{text}` is not a compression; choose zstd, snappy or none")),
        }
    }
}

impl WriterOptions for Options {
    file_options!(fields);

    #[cfg(feature = "parquet")]
    fn destination(&self, step: &StepContext) -> Result<Destination> {
        let compression = Templated::optional(&self.compression, step.scope())?.unwrap_or_default();
        let codec = match compression {
            Compression::Zstd => parquet::basic::Compression::ZSTD(Default::default()),
            Compression::Snappy => parquet::basic::Compression::SNAPPY,
            Compression::None => parquet::basic::Compression::UNCOMPRESSED,
        };
        Destination::file(&self.path, format::Parquet::new(codec), step)
    }

    #[cfg(not(feature = "parquet"))]
    fn destination(&self, _: &StepContext) -> Result<Destination> {
        Err(crate::domain::Error::fatal(PARQUET_FEATURE.err().unwrap_or_default()))
    }

    fn check(&self) -> Result<(), &'static str> {
        PARQUET_FEATURE
    }
}
