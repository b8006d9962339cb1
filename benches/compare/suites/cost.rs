//! What W1 costs whatever the machine's speed: instructions a row, and the share of its CPU time that is serial.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use super::Setup;
use crate::orders::{CSV_OUTPUT, Orders};
use crate::race::median_of;
use crate::target::Target::AtMost;
use crate::{Result, agree, command, cpu, interrupt, peers, product};

/// Callgrind is about fifty times as slow as the machine, so it gets this part of the rows.
const CALLGRIND_SHARE: u64 = 10;

/// Only threads whose names start so run in parallel.
const WORKER: &str = "worker-";

const ESTIMATE_FOR_CORES: f64 = 8.0;

pub fn run(setup: &Setup) -> Result<()> {
    let has_callgrind =
        peers::announce("callgrind", command::version("valgrind", "--version"), "apt-get install valgrind");
    let rows = setup.rows.div_ceil(CALLGRIND_SHARE);
    let mut each = None;
    if has_callgrind {
        each = Some((instructions(setup, rows)? - instructions(setup, 0)?) / rows as f64);
    }
    let Shares { serial, busiest } = serial_shares(setup)?;

    println!();
    AtMost(2800.0).judge("instructions a row", each);
    AtMost(15.0).judge("% of CPU time that is serial", Some(serial * 100.0));
    let speed_up = 1.0 / (serial + (1.0 - serial) / ESTIMATE_FOR_CORES);
    println!("an estimate, by Amdahl's law: {ESTIMATE_FOR_CORES} cores would be {speed_up:.1} times as fast as one");
    println!(
        "those threads overlap, and the busiest has {:.1}%, which caps the speed-up at {:.1}",
        busiest * 100.0,
        1.0 / busiest
    );
    Ok(())
}

/// Those of a whole run, in all its threads.
fn instructions(setup: &Setup, rows: u64) -> Result<f64> {
    let data = tempfile::tempdir_in(setup.folder)?;
    let orders = Orders::generate(data.path(), rows)?;
    in_a_run_of(&orders, |job, folder| {
        let mut callgrind = Command::new("valgrind");
        callgrind.args(["--tool=callgrind", "--callgrind-out-file=counts"]).arg(job.get_program()).args(job.get_args());
        callgrind.envs(job.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command::output(callgrind.current_dir(folder))?;
        let counts = fs::read_to_string(folder.join("counts"))?;
        let total = counts.lines().find_map(|line| line.strip_prefix("totals: ")).ok_or("callgrind gave no total")?;
        Ok(total.trim().parse()?)
    })
}

/// Parts of a run's CPU time.
struct Shares {
    /// Whatever no sample has seen a worker use.
    serial: f64,
    /// The most that any other thread used.
    busiest: f64,
}

/// The medians.
fn serial_shares(setup: &Setup) -> Result<Shares> {
    let orders = Orders::generate(setup.folder, setup.rows)?;
    let (mut serial, mut busiest) = (Vec::new(), Vec::new());
    for _ in 0..setup.rounds {
        let (total, threads) = in_a_run_of(&orders, cpu::of_threads)?;
        let mut by_name: BTreeMap<&str, f64> = BTreeMap::new();
        for thread in &threads {
            *by_name.entry(if thread.name.starts_with(WORKER) { "workers" } else { &thread.name }).or_default() +=
                thread.seconds;
        }
        let parts: Vec<String> = by_name.iter().map(|(name, seconds)| format!("{name} {seconds:.3}")).collect();
        println!("{total:.3} s of CPU: {}", parts.join(", "));
        serial.push(1.0 - by_name.remove("workers").unwrap_or(0.0) / total);
        busiest.push(by_name.into_values().fold(0.0, f64::max) / total);
    }
    Ok(Shares { serial: median_of(serial), busiest: median_of(busiest) })
}

/// Lets `measure` run the job in a folder beside the orders, and checks its output.
fn in_a_run_of<T>(orders: &Orders, measure: impl FnOnce(&mut Command, &Path) -> Result<T>) -> Result<T> {
    interrupt::check()?;
    let folder = tempfile::tempdir_in(orders.input.parent().ok_or("the orders are in no folder")?)?;
    let measured = measure(&mut product::CURRENT.job(folder.path(), &product::csv_step())?, folder.path())?;
    agree::csv(&orders.expected, &folder.path().join(CSV_OUTPUT))?;
    Ok(measured)
}
