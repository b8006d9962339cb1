//! Drafts a job that loads a file. What it finds, it finds with the job's own reader, so the draft runs as it stands.

mod column;
mod elements;
mod marks;
mod probe;
mod reading;
mod rows;
mod target;
mod text;
mod types;
mod yaml;

use std::path::Path;

use reading::{Format, Reading};
use target::Target;

use crate::domain::{Error, Result};

pub(crate) struct Request<'a> {
    pub file: &'a str,
    /// A file or a database's URL.
    pub into: Option<&'a str>,
    pub encoding: Option<&'a str>,
    /// Where the job will be saved. Without it, paths stay as they were given.
    pub folder: Option<&'a Path>,
}

pub(crate) struct Draft {
    pub yaml: String,
    /// What the user must know before running it.
    pub warnings: Vec<String>,
}

pub(crate) fn draft(request: &Request) -> Result<Draft> {
    let mut reading = Reading::of(request.file, request.encoding)?;
    request.encoding.map(probe::check_encoding).transpose()?;
    let target = Target::new(request.into, &reading)?;
    match reading.format {
        Format::Csv | Format::Xlsx => rows::find(probe::glance(&reading)?.grids, &mut reading)?,
        Format::Xml => elements::find(&probe::glance(&reading)?.elements, &mut reading),
        Format::Json | Format::Jsonl | Format::Parquet => {}
    }
    let sample = probe::sample(&reading)?;
    if sample.columns.is_empty() {
        return Err(Error::fatal(format_args!("{} has no fields to load", request.file)));
    }
    types::find(&sample, &target, &mut reading)?;
    Ok(text::write(&reading, &target, &sample, request.folder))
}
