//! The suites. Each is a module with a `run` function, listed in [`SUITES`].

mod console;
mod cost;
mod csv;
mod files;
mod http;
mod jsonl;
mod memory;
mod mysql;
mod partitions;
mod postgres;
mod remote;
mod scale;
mod schedule;
mod sets;
mod split;
mod sqlite;
mod startup;
mod stores;

use std::path::Path;

use crate::Result;
use crate::product::{self, Build};
use crate::target::Target::AtMost;

/// Measures, and prints its results.
type Suite = fn(&Setup) -> Result<()>;

/// Every suite by its name on the command line, in the order they run.
pub const SUITES: &[(&str, Suite)] = &[
    ("csv", csv::run),
    ("cost", cost::run),
    ("jsonl", jsonl::run),
    ("files", files::run),
    ("files_scale", files::run_at_scale),
    ("sets", sets::run),
    ("sets_scale", sets::run_at_scale),
    ("split", split::run),
    ("split_scale", split::run_at_scale),
    ("sqlite", sqlite::run),
    ("postgres", postgres::run),
    ("mysql", mysql::run),
    ("http", http::run),
    ("stores", stores::run),
    ("partitions", partitions::run),
    ("memory", memory::run),
    ("startup", startup::run),
    ("scale", scale::run),
    ("remote", remote::run),
    ("console", console::run),
    ("schedule", schedule::run),
];

/// What a suite is given.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    /// An empty folder, removed afterwards.
    pub folder: &'a Path,
    /// Rows of input.
    pub rows: u64,
    /// Runs of each contender; at least one.
    pub rounds: usize,
    /// Another binary to measure beside the current one.
    pub baseline: Option<Build<'a>>,
}

impl<'a> Setup<'a> {
    /// The current binary, and the baseline if there is one.
    fn builds(&self) -> impl Iterator<Item = Build<'a>> + use<'a> {
        std::iter::once(product::CURRENT).chain(self.baseline)
    }

    /// Prints the verdict on a figure of the current binary divided by the baseline's, if there is a baseline.
    fn judge_against_baseline(&self, what: &str, ratio: Option<f64>) {
        if self.baseline.is_some() {
            AtMost(1.0).judge(&format!("{what} / baseline"), ratio);
        }
    }
}
