//! The CPU time, user and system, of one process and of its threads. GNU time would add that of its children.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::{Result, command};

const SAMPLE_EVERY: Duration = Duration::from_millis(2);
const LOG: &str = "log";

/// A thread as it was last seen, which is at most one sample before it ended.
pub struct Thread {
    /// The name that it gave itself.
    pub name: String,
    /// Its CPU time.
    pub seconds: f64,
}

/// Runs `command`, with its log in `folder`, and returns its seconds.
pub fn of_process(command: &mut Command, folder: &Path) -> Result<f64> {
    let child = start(command, folder)?;
    finish(command, child, folder)
}

/// Runs `command`, with its log in `folder`, and returns its seconds and its threads.
pub fn of_threads(command: &mut Command, folder: &Path) -> Result<(f64, Vec<Thread>)> {
    let child = start(command, folder)?;
    let mut threads: HashMap<PathBuf, Thread> = HashMap::new();
    while !has_exited(&child, WaitIdOptions::NOHANG)? {
        let tasks = fs::read_dir(format!("/proc/{}/task", child.id()))?.flatten().map(|task| task.path());
        threads.extend(tasks.filter_map(|task| sample(&task).map(|thread| (task, thread))));
        std::thread::sleep(SAMPLE_EVERY);
    }
    let seconds = finish(command, child, folder)?;
    if threads.is_empty() {
        return Err("/proc gave no thread's schedstat".into());
    }
    // The process's own count is cut to whole ticks, so the threads may add up to a little more.
    Ok((seconds.max(threads.values().map(|thread| thread.seconds).sum()), threads.into_values().collect()))
}

/// The percentage of one core that a running process uses over the next `time`.
pub fn percent_over(process_id: u32, time: Duration) -> Result<f64> {
    let ticks = || -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{process_id}/stat"))?;
        let user_and_system = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
        Ok(user_and_system.map(str::parse::<f64>).sum::<std::result::Result<_, _>>()?)
    };
    let per_second: f64 = command::output(Command::new("getconf").arg("CLK_TCK"))?.parse()?;
    let before = ticks()?;
    std::thread::sleep(time);
    Ok((ticks()? - before) / per_second / time.as_secs_f64() * 100.0)
}

/// None if the thread has just ended.
fn sample(task: &Path) -> Option<Thread> {
    let nanoseconds: f64 = fs::read_to_string(task.join("schedstat")).ok()?.split(' ').next()?.parse().ok()?;
    Some(Thread { name: fs::read_to_string(task.join("comm")).ok()?.trim_end().to_owned(), seconds: nanoseconds / 1e9 })
}

fn start(command: &mut Command, folder: &Path) -> Result<Child> {
    Ok(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(folder.join(LOG))?).spawn()?)
}

/// It doesn't reap the child, which until then keeps its final counts in /proc.
fn has_exited(child: &Child, options: WaitIdOptions) -> Result<bool> {
    Ok(waitid(WaitId::Pid(Pid::from_child(child)), options | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)?.is_some())
}

fn finish(command: &Command, mut child: Child, folder: &Path) -> Result<f64> {
    has_exited(&child, WaitIdOptions::empty())?;
    let stat = fs::read_to_string(format!("/proc/{}/stat", child.id()));
    command::require_success(command, child.wait()?, &[fs::read(folder.join(LOG))?])?;

    // utime and stime are fields 14 and 15. The name, field 2, may hold spaces, so count from its end.
    let stat = stat?;
    let (_, after_name) = stat.rsplit_once(')').ok_or("/proc gave no process name")?;
    let mut ticks = 0.0;
    for field in after_name.split_whitespace().skip(11).take(2) {
        ticks += field.parse::<f64>()?;
    }
    Ok(ticks / command::output(Command::new("getconf").arg("CLK_TCK"))?.parse::<f64>()?)
}
