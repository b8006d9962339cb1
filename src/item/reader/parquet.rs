//! The options of the `parquet` reader, which a build without the feature knows too, so that it can name what it lacks.

#![cfg_attr(not(feature = "parquet"), expect(dead_code))]

#[cfg(feature = "parquet")]
mod file;
#[cfg(feature = "parquet")]
mod leaf;
#[cfg(feature = "parquet")]
mod meaning;
#[cfg(feature = "parquet")]
mod nesting;
#[cfg(feature = "parquet")]
mod rows;
#[cfg(feature = "parquet")]
mod source;

use super::{
    source::{ReaderOptions, Source, Touched},
    typing::{Typing, file_options, require_text_types},
};
use crate::{
    domain::Result,
    expr::Templated,
    item::{StepContext, options::PARQUET_FEATURE},
};

file_options! {
    /// A Parquet file. Values keep their types; lists are JSON arrays, and maps and structs objects.
    #[schemars(rename = "ParquetReader")]
    {
        /// The columns to read, in this order. Default: all.
        columns: Option<Vec<Templated<String>>>,
    }
}

impl ReaderOptions for Options {
    #[cfg(feature = "parquet")]
    fn source(&self, step: &StepContext) -> Result<Box<dyn Source>> {
        let names = self.columns.as_ref().map(|names| names.iter().map(|name| name.get(step.scope())).collect());
        let (typing, paths) = (self.typing(&self.types, step.scope())?, step.inputs(&self.path)?);
        let reader = source::ParquetReader::new(step, paths, names.transpose()?, typing);
        Ok(Box::new(reader.map_err(|error| error.blaming(crate::domain::Blame::Input))?))
    }

    #[cfg(not(feature = "parquet"))]
    fn source(&self, _: &StepContext) -> Result<Box<dyn Source>> {
        Err(crate::domain::Error::fatal(PARQUET_FEATURE.err().unwrap_or_default()))
    }

    fn touches(&self) -> Touched<'_> {
        Touched::Files(&self.path)
    }

    fn check(&self) -> Result<(), &'static str> {
        match self.columns.as_deref() {
            Some([]) => Err("`columns` is empty; list the columns to read, or leave it out"),
            _ => PARQUET_FEATURE.and(require_text_types(&self.types)),
        }
    }
}
