//! The reader of a draft, as far as it has been worked out.

use super::yaml::{Lines, literal, scalar};
use crate::domain::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Csv,
    Json,
    Jsonl,
    Parquet,
    Xlsx,
    Xml,
}

impl Format {
    pub fn of_extension(extension: &str) -> Option<Self> {
        Some(match extension {
            "csv" | "tsv" => Self::Csv,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::Jsonl,
            "parquet" => Self::Parquet,
            "xlsx" => Self::Xlsx,
            "xml" => Self::Xml,
            _ => return None,
        })
    }

    /// Of its reader and its writer.
    pub fn key(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Jsonl => "jsonl",
            Self::Parquet => "parquet",
            Self::Xlsx => "xlsx",
            Self::Xml => "xml",
        }
    }

    /// Whether a number in it is only text that looks like one.
    pub fn is_all_text(self) -> bool {
        matches!(self, Self::Csv | Self::Xml)
    }
}

/// A file's name without its folder and its compression: the stem, and the extension in lower case.
pub(super) fn stem_and_extension(path: &str) -> (&str, String) {
    let name = path.rsplit('/').next().unwrap_or(path);
    match name.rsplit_once('.').map(|(stem, extension)| (stem, extension.to_lowercase())) {
        Some((packed, packing)) if matches!(packing.as_str(), "gz" | "zst" | "zip") => stem_and_extension(packed),
        Some(parts) => parts,
        None => (name, String::new()),
    }
}

#[derive(Clone)]
pub(super) struct Reading {
    pub format: Format,
    /// As it was given.
    pub path: String,
    pub options: Lines,
    /// Whether its kind of file always has decimal points.
    pub implies_point: bool,
}

impl Reading {
    pub fn of(path: &str, encoding: Option<&str>) -> Result<Self> {
        let format = match stem_and_extension(path).1.as_str() {
            "xls" | "xlsm" => Format::Xlsx,
            other => Format::of_extension(other).unwrap_or(Format::Csv),
        };
        let mut options = Lines::default();
        match (encoding, format) {
            (Some(_), Format::Xlsx | Format::Parquet) => {
                return Err(Error::fatal("--encoding is for text, and not for Excel or Parquet").hint("leave it out"));
            }
            (Some(name), _) => options.set("encoding", &literal(name)),
            (None, Format::Xlsx) => options.comment("Only the first visible sheet is read. `sheet` names another."),
            (None, _) => {}
        }
        Ok(Self { format, path: path.into(), options, implies_point: format == Format::Xml })
    }

    /// The stem of the file's name, as a name for a job and a table.
    pub fn name(&self) -> String {
        let words = stem_and_extension(&self.path).0.split(|c: char| !c.is_alphanumeric() && c != '_');
        let name: String =
            words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").chars().take(40).collect();
        match name.chars().next() {
            None => "data".into(),
            Some(first) if first.is_numeric() || name.to_lowercase().starts_with("sqlite_") => format!("data_{name}"),
            Some(_) => name,
        }
    }

    /// What stands under `read`. `path` is a template.
    pub fn lines(&self, path: &str) -> Lines {
        let mut options = Lines::default();
        options.push(format!("path: {}", scalar(path)));
        options.append(self.options.clone());
        options.under(self.format.key())
    }
}
