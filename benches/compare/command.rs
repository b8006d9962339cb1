//! Runs other programs, timed or not.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

use crate::Result;

/// The file, in a timed command's folder, that receives its standard output.
pub const STDOUT: &str = "stdout";

/// A contender whose start should not count writes its own wall and CPU seconds to this file, in its folder.
pub const OWN_TIME: &str = "own-time";

/// What a run cost. The CPU time includes the children that it waited for; the peak is that of the largest process.
#[derive(Clone, Copy)]
pub struct Cost {
    /// Seconds from start to exit.
    pub wall: f64,
    /// Seconds, user and system.
    pub cpu: f64,
    /// Resident megabytes (of a million bytes).
    pub peak: f64,
}

/// Runs `command` in `folder` under GNU time.
pub fn measure(command: &Command, folder: &Path) -> Result<Cost> {
    let mut timed = Command::new("time");
    timed.args(["--format=%U %S %M", "--output=cost"]).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => timed.env(name, value),
            None => timed.env_remove(name),
        };
    }
    timed.current_dir(folder).stdin(Stdio::null());
    timed.stdout(File::create(folder.join(STDOUT))?).stderr(File::create(folder.join("stderr"))?);

    // GNU time's own wall clock counts hundredths, too coarse for start-up.
    let started = Instant::now();
    let status = timed.status()?;
    let wall = started.elapsed().as_secs_f64();
    require_success(command, status, &[fs::read(folder.join(STDOUT))?, fs::read(folder.join("stderr"))?])?;

    let [user, system, kibibytes] = figures_in(&folder.join("cost"))?;
    let own_time = folder.join(OWN_TIME);
    let [wall, cpu] = if own_time.exists() { figures_in(&own_time)? } else { [wall, user + system] };
    Ok(Cost { wall, cpu, peak: kibibytes * 1024.0 / 1e6 })
}

fn figures_in<const N: usize>(file: &Path) -> Result<[f64; N]> {
    let report = fs::read_to_string(file)?;
    let figures: Vec<f64> = report.split_whitespace().map_while(|figure| figure.parse().ok()).collect();
    figures.try_into().map_err(|_| format!("{} holds {report:?}, not {N} figures", file.display()).into())
}

/// Runs `command` and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| format!("{}: {error}", command.get_program().display()))?;
    let printed = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    require_success(command, output.status, &[output.stdout, output.stderr])?;
    Ok(printed)
}

/// The first line that `program` prints for `flag`, or nothing if it isn't installed.
pub fn version(program: impl AsRef<Path>, flag: &str) -> Option<String> {
    let printed = output(Command::new(program.as_ref()).arg(flag)).ok()?;
    Some(printed.lines().next().unwrap_or_default().to_owned())
}

/// Turns a failed exit into an error that quotes the end of each of the command's `streams`.
pub fn require_success(command: &Command, status: ExitStatus, streams: &[Vec<u8>]) -> Result<()> {
    const QUOTED_LINES: usize = 30;
    if status.success() {
        return Ok(());
    }
    let mut message = format!("{} failed ({status})", command.get_program().display());
    for stream in streams {
        let text = String::from_utf8_lossy(stream);
        for line in text.lines().skip(text.lines().count().saturating_sub(QUOTED_LINES)) {
            message.push_str("\n  ");
            message.push_str(line);
        }
    }
    Err(message.into())
}
