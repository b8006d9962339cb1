//! What schedules cost while nothing is due: 1,000 nightly jobs, with a million executions between them.

use std::fs;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use chrono::{DateTime, DurationRound, TimeDelta, Utc};
use serde_json::Value;

use super::Setup;
use crate::race::median;
use crate::target::Target::Under;
use crate::terminal::Console;
use crate::{Result, command, cpu, product};

const MOST_JOBS: u64 = 1000;
/// A whole minute, since a scheduler looks once in each.
const IDLE: Duration = Duration::from_secs(60);
/// Until files are this old, they are read again at every scan.
const SETTLING: Duration = Duration::from_secs(3);

/// Gives each of `{jobs}` jobs a slot on each of `{nights}` nights up to `{latest}`, with a copy of execution 1.
/// One old slot in a hundred has failed, unless its job runs in order.
const FILL: &str = "
    BEGIN;
    CREATE TEMP TABLE runs AS
        WITH RECURSIVE ids(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM ids WHERE n + 1 < {jobs} * {nights})
        SELECT n + 2 AS id, printf('job-%04d', n % {jobs}) AS job,
            strftime('%Y-%m-%dT%H:%M:%fZ', '{latest}', (n / {jobs} + 1 - {nights}) || ' days') AS time,
            iif(n % {jobs} % 2 = 0 AND n / {jobs} % 50 = 0 AND n / {jobs} < {nights} - 20, 'FAILED', 'COMPLETED') AS outcome
        FROM ids;
    INSERT INTO job_instance (job_instance_id, job_name, job_key, create_time, slot_time)
        SELECT id, job, printf('%032x', id), time, time FROM runs;
    INSERT INTO job_execution (job_execution_id, job_instance_id, create_time, start_time, end_time, status, exit_code,
            last_updated, job_name, file, job_definition_id)
        SELECT id, id, time, time, time, outcome, outcome, time, job, replace(file, 'job-0000', job), job_definition_id
        FROM runs, job_execution WHERE job_execution_id = 1;
    INSERT INTO job_execution_params SELECT id, 'day', 'date', date(time), 1 FROM runs;
    INSERT INTO job_execution_context SELECT id, '{}', '{}', '{}' FROM runs;
    INSERT INTO step_execution (job_execution_id, step_name, create_time, start_time, end_time, status, exit_code, last_updated)
        SELECT id, 'load', time, time, time, outcome, outcome, time FROM runs;
    INSERT INTO slot (job_name, slot_time, status, job_instance_id, job_execution_id, end_time)
        SELECT job, time, outcome, id, id, time FROM runs;
    REPLACE INTO job SELECT job_name, file, '{}' FROM schedule;
    COMMIT;
    PRAGMA wal_checkpoint(TRUNCATE);";

pub fn run(setup: &Setup) -> Result<()> {
    let (folder, jobs) = (setup.folder, (setup.rows / 2).clamp(2, MOST_JOBS));
    let nights = (setup.rows / 2 / jobs).max(1);
    println!("\n{jobs} scheduled jobs, {} executions", jobs * nights);
    prepare(folder, jobs, nights)?;

    let (mut dues, mut frames, mut switches) = (Vec::new(), Vec::new(), Vec::new());
    let all_fine = format!("{} fine", if jobs == MOST_JOBS { "1,000".into() } else { jobs.to_string() });
    for _ in 0..setup.rounds {
        dues.push(idle_due(folder)?);
        frames.push(Console::open(folder, &folder.join("jobs"))?.type_ahead("4")?.shows(&all_fine)?);
        let mut console = Console::open(folder, &folder.join("jobs"))?;
        console.shows("COMPLETED")?;
        switches.push(console.press("4")?.shows(&all_fine)?);
    }
    Under(500.0).judge("ms, due with nothing to do", Some(middle(dues)));
    Under(200.0).judge("ms, from the start to the Schedule view", Some(middle(frames)));
    Under(200.0).judge("ms, from the key to the Schedule view", Some(middle(switches)));
    Under(1.0).judge("% of a core, idle scheduler", Some(idle_scheduler(folder)?));
    Ok(())
}

fn prepare(folder: &Path, jobs: u64, nights: u64) -> Result<()> {
    // The next slot is half a day away, so that nothing comes due meanwhile.
    let latest = (Utc::now() - TimeDelta::hours(12)).duration_trunc(TimeDelta::hours(1))?;
    fs::create_dir(folder.join("jobs"))?;
    fs::write(folder.join("jobs/holidays.txt"), "2000-01-01\n2000-12-25\n2000-12-26\n")?;
    for number in 0..jobs {
        fs::write(folder.join(format!("jobs/job-{number:04}.yaml")), job(number, latest))?;
    }
    command::output(product::CURRENT.command(folder).arg("run").arg(folder.join("jobs/job-0000.yaml")))?;
    idle_due(folder)?;
    let fill = FILL.replace("{jobs}", &jobs.to_string()).replace("{nights}", &nights.to_string());
    rusqlite::Connection::open(folder.join("repository.db"))?
        .execute_batch(&fill.replace("{latest}", &latest.to_rfc3339()))?;
    std::thread::sleep(SETTLING);

    let listed =
        command::output(product::CURRENT.command(folder).args(["schedules", "--json"]).arg(folder.join("jobs")))?;
    let listed: Vec<Value> = serde_json::from_str(&listed)?;
    let completed = listed.iter().filter(|schedule| schedule["last_status"] == "COMPLETED").count();
    if completed as u64 == jobs {
        Ok(())
    } else {
        Err(format!("{completed} of {jobs} schedules have a history").into())
    }
}

/// Every second job runs in order, and after the one before it.
fn job(number: u64, latest: DateTime<Utc>) -> String {
    let order =
        if number % 2 == 1 { format!("  in_order: true\n  after: [job-{:04}]\n", number - 1) } else { String::new() };
    let hour = latest.format("%H");
    format!(
        "\
name: job-{number:04}
timezone: UTC
params:
  day: {{type: date, default: \"${{{{ current_date - 1 }}}}\", identifying: true}}
schedule:
  cron: 0 {hour} * * *
  except: holidays.txt
  catch_up: 7d
  restart: {{limit: 3, after: 10m}}
  deadline: 4h
{order}steps:
  - id: load
    run: [\"true\", \"${{{{ params.day }}}}\"]
"
    )
}

fn middle(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    median(&figures)
}

/// In milliseconds.
fn idle_due(folder: &Path) -> Result<f64> {
    let started = Instant::now();
    let report = command::output(product::CURRENT.command(folder).args(["due", "--json"]).arg(folder.join("jobs")))?;
    let time = started.elapsed().as_secs_f64() * 1000.0;
    if report == "[]" { Ok(time) } else { Err(format!("`due` was not idle: {report}").into()) }
}

struct Scheduler(Child);

impl Drop for Scheduler {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn idle_scheduler(folder: &Path) -> Result<f64> {
    let mut command = product::CURRENT.command(folder);
    let mut scheduler = Scheduler(command.arg("scheduler").arg(folder.join("jobs")).stderr(Stdio::null()).spawn()?);
    std::thread::sleep(SETTLING);
    let share = cpu::percent_over(scheduler.0.id(), IDLE)?;
    match scheduler.0.try_wait()? {
        None => Ok(share),
        Some(status) => Err(format!("the scheduler ended ({status})").into()),
    }
}
