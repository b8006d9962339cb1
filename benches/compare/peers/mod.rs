//! The other tools, each set up to do the same work as fast as it can.

pub mod duckdb;
pub mod miller;
pub mod polars;
pub mod spring_batch;
pub mod sqlite_shell;

/// Prints a tool's version, or how to install it. True if it is there.
pub fn announce(name: &str, version: Option<String>, install: &str) -> bool {
    match &version {
        Some(version) => println!("{name}: {version}"),
        None => println!("{name}: MISSING; to install it: {install}"),
    }
    version.is_some()
}
