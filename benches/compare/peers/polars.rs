//! Polars' streaming engine on all cores. Its times leave out Python's start; its memory includes Python's.

use std::process::Command;

use crate::command::{self, OWN_TIME};
use crate::orders::{CSV_OUTPUT, INPUT};

/// Its name in the results.
pub const NAME: &str = "Polars";

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/polars/orders.py");

/// Whether `python3` has it.
pub fn find() -> bool {
    let version = command::output(Command::new("python3").args(["-c", "import polars; print(polars.__version__)"]));
    super::announce(NAME, version.ok(), "pip install polars")
}

/// Writes the finished rows to a CSV file.
pub fn command() -> Command {
    let mut command = Command::new("python3");
    command.args([SCRIPT, INPUT, CSV_OUTPUT, OWN_TIME]);
    command
}
