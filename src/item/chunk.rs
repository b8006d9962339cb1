//! A chunk step's options.

use std::{collections::HashSet, num::NonZeroUsize};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    OneOrMany, Sourced,
    processor::Processor,
    reader::Reader,
    writer::{Route, Writer},
};
use crate::{
    domain::{ErrorKind, Result},
    expr::{Expression, FromText, Scope, Templated},
};

const DEFAULT_SIZE: usize = 1000;
const DEFAULT_MEMORY: usize = 128 << 20;
const LEAST_MEMORY: usize = 16 << 20;

/// Reads, processes and writes items, a chunk at a time.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Chunk {
    /// The items read for each commit. Default: 1000.
    pub size: Option<Templated<NonZeroUsize>>,
    pub read: Sourced<Reader>,
    #[serde(default)]
    pub process: Vec<Sourced<Processor>>,
    pub write: Vec<Route>,
    pub skip: Option<SkipPolicy>,
    /// Exact totals over the written items, kept in the step context.
    #[serde(default)]
    pub sums: IndexMap<String, Expression>,
    /// How many threads parse, process and encode. Default: the number of cores.
    pub threads: Option<Templated<NonZeroUsize>>,
    /// What sort, group, distinct, join and changes may hold, such as 512MB. Default: 128MB.
    memory: Option<Templated<Memory>>,
    /// The folder for what doesn't fit in `memory`, and for output on its way to a server. Default: one beside the repository.
    pub scratch: Option<Templated<String>>,
    /// Writes all rows in one transaction, which commits after `verify`.
    pub atomic: Option<Templated<bool>>,
    /// Messages with conditions that must hold after the last item, before any file gets its name.
    #[serde(default)]
    pub verify: IndexMap<String, Expression>,
}

impl Chunk {
    const ATOMIC_HTTP_WRITER: &'static str =
        "an `atomic` step can't take back what the `http` writer has sent; send in a step of its own";
    const ATOMIC_CUSTOM_WRITER: &'static str =
        "an `atomic` step can't take back what a custom writer has done; write to a table or a file";

    /// The key in the step context for the number of files that `split` has made.
    pub const FILE_COUNT: &'static str = "file_count";

    pub fn size(&self, scope: &dyn Scope) -> Result<usize> {
        Ok(Templated::optional(&self.size, scope)?.map_or(DEFAULT_SIZE, NonZeroUsize::get))
    }

    pub fn memory(&self, scope: &dyn Scope) -> Result<usize> {
        Ok(Templated::optional(&self.memory, scope)?.map_or(DEFAULT_MEMORY, |memory| memory.0))
    }

    pub fn has_custom_writer(&self) -> bool {
        self.write.iter().any(|route| matches!(route.writer.options, Writer::Use(_)))
    }

    pub fn http_writers(&self) -> usize {
        self.write.iter().filter(|route| matches!(route.writer.options, Writer::Http(_))).count()
    }

    /// Why the step can't be `atomic`.
    pub fn check_atomic(&self) -> Result<(), &'static str> {
        match () {
            () if self.has_custom_writer() => Err(Self::ATOMIC_CUSTOM_WRITER),
            () if self.http_writers() > 0 => Err(Self::ATOMIC_HTTP_WRITER),
            () => Ok(()),
        }
    }

    fn has_split(&self) -> bool {
        self.write.iter().any(|route| route.writer.options.split().is_some())
    }

    /// The keys of the step context whose values add up over partitions.
    pub fn totalled_keys(&self) -> impl Iterator<Item = &str> {
        self.sums.keys().map(String::as_str).chain(self.has_split().then_some(Self::FILE_COUNT))
    }

    /// The step's own reader, and then those of its processors.
    pub fn readers(&self) -> impl Iterator<Item = &Reader> {
        [&self.read.options].into_iter().chain(self.process.iter().filter_map(|processor| processor.options.reader()))
    }

    /// What is wrong with a combination of options.
    pub fn check(&self, is_remote: bool) -> Result<(), &'static str> {
        self.write.iter().try_for_each(Route::check)?;
        self.process.iter().try_for_each(|processor| processor.options.check())?;
        self.readers().try_for_each(|reader| reader.check())?;
        let databases = self.write.iter().filter_map(|route| route.writer.options.db()).map(|db| db.template());
        let written: HashSet<_> =
            databases.filter(|db| db.is_literal()).map(|db| db.source().trim_start_matches("./")).collect();
        let is_atomic =
            self.atomic.as_ref().is_some_and(|atomic| atomic.template().source().eq_ignore_ascii_case("true"));
        match () {
            () if self.write.is_empty() => Err("`write` has no writer; add one, or `- discard: {}`"),
            () if self.read.options.lacks_key() => Err(
                "the `sql` reader needs a `key`; name a column that is unique and never null, by which a restart resumes",
            ),
            () if self.skip.as_ref().is_some_and(|skip| skip.resubmit.is_some())
                && !matches!(self.read.options, Reader::Csv(_) | Reader::FixedWidth(_) | Reader::Jsonl(_)) =>
            {
                Err("`resubmit` needs a `csv`, `fixed_width` or `jsonl` reader; with this one, use `rejects`")
            }
            () if written.len() > 1 => {
                Err("a step can write to only one database, which commits its checkpoint; use a step for each")
            }
            () if is_remote && written.iter().any(|db| !db.contains("://")) => {
                Err("a remote partition can't write to SQLite; write files or to PostgreSQL or MySQL")
            }
            () if self.has_split() && self.sums.contains_key(Self::FILE_COUNT) => {
                Err("`file_count` is the number of split files; give the sum another name")
            }
            () if self.http_writers() > 1 => {
                Err("a step can have only one `http` writer, since neither could be undone; use a step for each")
            }
            () if self.http_writers() > 0 && self.write.iter().any(|route| route.writer.options.db().is_some()) => {
                Err("the `http` writer can't be undone when a `sql` writer rolls back; use a step for each")
            }
            () if is_atomic => self.check_atomic(),
            () => Ok(()),
        }
    }
}

/// In bytes.
struct Memory(usize);

impl FromText for Memory {
    fn from_text(text: &str) -> Result<Self, String> {
        let (number, unit) = text.trim().split_at(text.trim().find(char::is_alphabetic).unwrap_or(0));
        let unit = match unit.to_lowercase().as_str() {
            "kb" | "kib" => Some(1u64 << 10),
            "mb" | "mib" => Some(1 << 20),
            "gb" | "gib" => Some(1 << 30),
            _ => None,
        };
        match number.trim().parse::<f64>().ok().zip(unit).map(|(number, unit)| (number * unit as f64) as usize) {
            Some(bytes @ LEAST_MEMORY..) => Ok(Self(bytes)),
            Some(_) => Err(format!("`{text}` is too little memory; give at least 16MB")),
            None => Err(format!("`{text}` is not an amount of memory; write 16MB, 256MB or 2GB")),
        }
    }
}

/// Which bad records may be left out. Without it the first one fails the step.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SkipPolicy {
    /// How many skips pass: a number, or `unlimited`.
    pub limit: Templated<SkipLimit>,
    /// The kinds of error that may be skipped: parse, invalid, constraint. Default: all three.
    pub only: Option<OneOrMany<Templated<ErrorKind>>>,
    /// A CSV file that gets every skipped record.
    pub rejects: Option<Templated<String>>,
    /// A file that gets the skipped records as they stood, for the same reader: csv, fixed_width or jsonl.
    pub resubmit: Option<Templated<String>>,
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

impl FromText for ErrorKind {
    fn from_text(text: &str) -> Result<Self, String> {
        match text {
            "parse" => Ok(Self::Parse),
            "invalid" => Ok(Self::Invalid),
            "constraint" => Ok(Self::Constraint),
            _ => Err(format!("`{text}` can't be skipped; choose from parse, invalid and constraint")),
        }
    }
}
