//! The suites. Each is a module with a `run` function, listed in [`SUITES`].

mod console;
mod csv;
mod memory;
mod partitions;
mod postgres;
mod remote;
mod scale;
mod sqlite;
mod startup;

use std::path::Path;

use crate::Result;

/// Measures, and prints its results.
type Suite = fn(&Setup) -> Result<()>;

/// Every suite by its name on the command line, in the order they run.
pub const SUITES: &[(&str, Suite)] = &[
    ("csv", csv::run),
    ("sqlite", sqlite::run),
    ("postgres", postgres::run),
    ("partitions", partitions::run),
    ("memory", memory::run),
    ("startup", startup::run),
    ("scale", scale::run),
    ("remote", remote::run),
    ("console", console::run),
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
}
