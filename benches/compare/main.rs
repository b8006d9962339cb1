//! Measures batch-tui beside its peers and against its own targets.
//!
//! `cargo bench --bench compare -- [SUITE...] [--rows N] [--rounds N] [--baseline PATH]`
//!
//! Data is generated under `TMPDIR`, which should be a real disk: in memory, syncing costs nothing. A missed target
//! is only reported. A contender that fails, or whose output is wrong, fails the benchmark.

mod agree;
mod command;
mod cpu;
mod floor;
mod interrupt;
mod mariadb_server;
mod minio_server;
mod orders;
mod peers;
mod postgres_server;
mod product;
mod race;
mod set_work;
mod suites;
mod target;
mod terminal;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser};

use crate::product::Build;
use crate::suites::{SUITES, Setup};

/// Every error ends up as a message; none is handled by its kind.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Measures batch-tui beside its peers and against its own targets.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench compare --")]
struct Options {
    /// The suites to run; all of them by default
    #[arg(value_name = "SUITE", value_parser = PossibleValuesParser::new(SUITES.iter().map(|(name, _)| *name)))]
    suites: Vec<String>,
    /// Rows of input; the targets are meant for the default
    #[arg(long, value_name = "N", default_value_t = 2_000_000, value_parser = clap::value_parser!(u64).range(2..))]
    rows: u64,
    /// Runs of each contender, of which the median is reported
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    rounds: usize,
    /// Another batch-tui binary, such as the last release, to run beside this one
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
    /// Runs in a debug build too, to try the suites out: `cargo test --bench compare -- --debug --rows 1000`
    #[arg(long = "debug")]
    _debug: bool,
    /// Runs the floor, which needs a process of its own to be measured like the others
    #[arg(long, hide = true)]
    floor: Option<PathBuf>,
    /// Passed by cargo
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

fn main() -> ExitCode {
    // `cargo test --all-targets` runs this too, and must not spend an hour timing a debug build.
    if cfg!(debug_assertions) && !std::env::args().any(|argument| argument == "--debug") {
        eprintln!("not measuring a debug build: use `cargo bench --bench compare`");
        return ExitCode::SUCCESS;
    }
    let options = Options::parse();
    let outcome = match &options.floor {
        Some(output) => floor::run(Path::new(orders::INPUT), output),
        None => run_suites(&options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run_suites(options: &Options) -> Result<()> {
    interrupt::watch()?;
    if command::version("time", "--version").is_none() {
        return Err("GNU time is missing: apt-get install time".into());
    }
    println!("{} cores, data in {}", std::thread::available_parallelism()?, std::env::temp_dir().display());

    let locate = |path: &PathBuf| path.canonicalize().map_err(|error| format!("{}: {error}", path.display()));
    let baseline = options.baseline.as_ref().map(locate).transpose()?.map(|path| path.display().to_string());
    let baseline = baseline.as_deref().map(|binary| Build { name: product::BASELINE, binary });

    let mut failed = Vec::new();
    for (name, suite) in SUITES {
        if !options.suites.is_empty() && !options.suites.iter().any(|chosen| chosen == name) {
            continue;
        }
        println!("\n== {name}");
        let folder = tempfile::Builder::new().prefix("batch-tui-bench-").tempdir()?;
        let outcome = suite(&Setup { folder: folder.path(), rows: options.rows, rounds: options.rounds, baseline });
        interrupt::check()?;
        if let Err(error) = outcome {
            eprintln!("error: {error}");
            failed.push(*name);
        }
    }
    if failed.is_empty() { Ok(()) } else { Err(format!("failed suites: {}", failed.join(", ")).into()) }
}
