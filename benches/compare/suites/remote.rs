//! What it costs to run partitions elsewhere: in time on Slurm, and in the coordinator's CPU.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use super::Setup;
use crate::orders::{CSV_OUTPUT, Orders};
use crate::race::{Race, median};
use crate::target::Target::AtMost;
use crate::{Result, agree, command, interrupt, product};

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
    let ratio = if command::output(&mut Command::new("sinfo")).is_ok() {
        let orders = Orders::generate(setup.folder, setup.rows)?;
        let check = |folder: &Path| agree::csv(&orders.expected, &folder.join(CSV_OUTPUT));
        let step = product::csv_step() + ONE_PARTITION;
        let local = |folder: &Path| {
            let mut command = product::job(folder, &step)?;
            command.arg("--local");
            Ok(command)
        };

        let mut race = Race::default();
        race.enter(ON_SLURM, |folder| product::job(folder, &step), check);
        race.enter(LOCAL, local, check);
        println!("CPU and memory on Slurm are the coordinator's and srun's, without the worker's");
        race.run(setup)?.ratio(ON_SLURM, LOCAL)
    } else {
        println!("Slurm: MISSING; run this suite on a cluster, where `sinfo` works");
        None
    };
    AtMost(1.15).judge("Slurm / local", ratio);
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

    let (mut walls, mut cpus) = (Vec::new(), Vec::new());
    for _ in 0..setup.rounds {
        interrupt::check()?;
        let folder = tempfile::tempdir_in(setup.folder)?;
        let started = Instant::now();
        cpus.push(own_cpu(&mut product::job(folder.path(), &step)?, &folder.path().join("log"))?);
        walls.push(started.elapsed().as_secs_f64());
        product::partitioned_step(folder.path(), "parts", IN_FLIGHT, items)?;
        require_overlap(folder.path())?;
    }

    let [wall, cpu] = [walls, cpus].map(|mut figures| {
        figures.sort_by(f64::total_cmp);
        median(&figures)
    });
    let cores = cpu / wall;
    println!("\n{IN_FLIGHT} partitions in flight, each at ten chunks a second; median of {}", setup.rounds);
    println!("the coordinator alone: {cpu:.2} s of CPU in {wall:.2} s, {:.1}% of a core", cores * 100.0);
    println!("an estimate, if that grows in proportion: {:.0} partitions would fill a core", IN_FLIGHT as f64 / cores);
    Ok(())
}

/// Runs `command` and returns the CPU seconds of that process alone. GNU time would add those of its workers.
fn own_cpu(command: &mut Command, log: &Path) -> Result<f64> {
    let ticks_a_second: f64 = command::output(Command::new("getconf").arg("CLK_TCK"))?.parse()?;
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(log)?).spawn()?;
    // Until it is reaped, an exited process keeps its final counts in /proc.
    waitid(WaitId::Pid(Pid::from_child(&child)), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)?;
    let stat = fs::read_to_string(format!("/proc/{}/stat", child.id()));
    command::require_success(command, child.wait()?, &[fs::read(log)?])?;

    // utime and stime are fields 14 and 15. The name, field 2, may hold spaces, so count from its end.
    let stat = stat?;
    let (_, after_name) = stat.rsplit_once(')').ok_or("/proc gave no process name")?;
    let mut ticks = 0.0;
    for field in after_name.split_whitespace().skip(11).take(2) {
        ticks += field.parse::<f64>()?;
    }
    Ok(ticks / ticks_a_second)
}

/// Checks that every partition had started before any ended, or the figures would be for fewer than they claim.
fn require_overlap(folder: &Path) -> Result<()> {
    let steps = product::completed_steps(folder, IN_FLIGHT + 1)?;
    // Timestamps of one format in UTC sort as text.
    let times = |key: &'static str| steps.iter().filter_map(move |step| step[key].as_str());
    match (times("started_at").max(), times("ended_at").min()) {
        (Some(last_start), Some(first_end)) if last_start < first_end => Ok(()),
        _ => Err(format!("the {IN_FLIGHT} partitions were never all in flight").into()),
    }
}
