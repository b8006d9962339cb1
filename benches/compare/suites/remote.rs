//! What it costs to run partitions elsewhere: in time on Slurm, and in the coordinator's CPU.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use super::Setup;
use crate::orders::{CSV_OUTPUT, Orders};
use crate::product::Build;
use crate::race::{Race, label, median_of};
use crate::target::Target::AtMost;
use crate::{Result, agree, command, cpu, interrupt, product};

const ON_SLURM: &str = "one partition on Slurm";
const LOCAL: &str = "one partition, --local";
const ONE_PARTITION: &str = "  partition:\n    list: [{name: all}]\n    remote: {slurm: {}}\n";

const IN_FLIGHT: u64 = 64;
const ITEMS_IN_A_PARTITION: u64 = 10_000;

/// Ten seconds at ten chunks a second: the workers keep reporting, yet leave the cores free.
const THROTTLED_CHUNK: &str = "
  chunk:
    size: 100
    read:
      range:
        from: ${{ partition.from }}
        to: ${{ partition.to }}
    process:
      - throttle: 1000
    write:
      - csv:
          path: out/${{ partition.name }}.csv
";

pub fn run(setup: &Setup) -> Result<()> {
    slurm(setup)?;
    coordinator(setup)
}

/// W1 as one partition. The nodes must see the binary and `TMPDIR` at the same paths.
fn slurm(setup: &Setup) -> Result<()> {
    if command::output(&mut Command::new("sinfo")).is_err() {
        println!("Slurm: MISSING; run this suite on a cluster, where `sinfo` works");
        AtMost(1.15).judge("Slurm / local", None);
        return Ok(());
    }
    let orders = Orders::generate(setup.folder, setup.rows)?;
    let check = |folder: &Path| agree::csv(&orders.expected, &folder.join(CSV_OUTPUT));
    let step = &(product::csv_step() + ONE_PARTITION);
    let local = |folder: &Path| {
        let mut command = product::CURRENT.job(folder, step)?;
        command.arg("--local");
        Ok(command)
    };

    let mut race = Race::default();
    for build in setup.builds() {
        race.enter(&label(build.name, ON_SLURM), move |folder| build.job(folder, step), check);
    }
    race.enter(LOCAL, local, check);
    println!("CPU and memory on Slurm are the coordinator's and srun's, without the worker's");
    let (medians, current) = (race.run(setup)?, label(product::NAME, ON_SLURM));
    AtMost(1.15).judge("Slurm / local", medians.ratio(&current, LOCAL));
    setup.judge_against_baseline("on Slurm", medians.ratio(&current, &label(product::BASELINE, ON_SLURM)));
    Ok(())
}

fn coordinator(setup: &Setup) -> Result<()> {
    let items = IN_FLIGHT * ITEMS_IN_A_PARTITION;
    let step = format!(
        "\
- id: parts
  partition:
    range: {{from: 1, to: {items}, count: {IN_FLIGHT}}}
    threads: {IN_FLIGHT}
    remote: {{command: [env]}}{THROTTLED_CHUNK}"
    );

    let mut costs: Vec<_> = setup.builds().map(|build| (build, Vec::new(), Vec::new())).collect();
    for _ in 0..setup.rounds {
        for (build, walls, cpus) in &mut costs {
            interrupt::check()?;
            let folder = tempfile::tempdir_in(setup.folder)?;
            let started = Instant::now();
            cpus.push(cpu::of_process(&mut build.job(folder.path(), &step)?, folder.path())?);
            walls.push(started.elapsed().as_secs_f64());
            build.partitioned_step(folder.path(), "parts", IN_FLIGHT, items)?;
            require_overlap(*build, folder.path())?;
        }
    }

    println!("\n{IN_FLIGHT} partitions in flight, each at ten chunks a second; median of {}", setup.rounds);
    let mut medians = Vec::new();
    for (Build { name, .. }, walls, cpus) in costs {
        let (wall, cpu) = (median_of(walls), median_of(cpus));
        let cores = cpu / wall;
        println!("{name}, the coordinator alone: {cpu:.2} s of CPU in {wall:.2} s, {:.1}% of a core", cores * 100.0);
        println!(
            "an estimate, if that grows in proportion: {:.0} partitions would fill a core",
            IN_FLIGHT as f64 / cores
        );
        medians.push((wall, cpu));
    }
    if let [(wall, cpu), (baseline_wall, baseline_cpu)] = medians[..] {
        setup.judge_against_baseline("time in flight", Some(wall / baseline_wall));
        setup.judge_against_baseline("the coordinator's CPU", Some(cpu / baseline_cpu));
    }
    Ok(())
}

/// Checks that every partition had started before any ended, or the figures would be for fewer than they claim.
fn require_overlap(build: Build, folder: &Path) -> Result<()> {
    let steps = build.completed_steps(folder, IN_FLIGHT + 1)?;
    // Timestamps of one format in UTC sort as text.
    let times = |key: &'static str| steps.iter().filter_map(move |step| step[key].as_str());
    match (times("started_at").max(), times("ended_at").min()) {
        (Some(last_start), Some(first_end)) if last_start < first_end => Ok(()),
        _ => Err(format!("the {IN_FLIGHT} partitions were never all in flight").into()),
    }
}
