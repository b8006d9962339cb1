//! The console and `list` on a million executions and on 10,000 partitions, what watching costs a run, and `purge`.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::Setup;
use crate::race::median;
use crate::target::Target::{AtMost, Under};
use crate::terminal::Console;
use crate::{Result, command, product};

const PARTITIONS: u64 = 10_000;
const KEYS: u64 = 200;
const IDLE: Duration = Duration::from_secs(10);

/// Copies execution 1, with its instance and its step, until there are `{count}`.
const FILL: &str = "
    BEGIN;
    CREATE TEMP TABLE ids AS
        WITH RECURSIVE ids(id) AS (SELECT 2 UNION ALL SELECT id + 1 FROM ids WHERE id < {count}) SELECT id FROM ids;
    INSERT INTO job_instance (job_instance_id, job_name, job_key, create_time)
        SELECT id, job_name, job_key, create_time FROM ids, job_instance WHERE job_instance_id = 1;
    INSERT INTO job_execution (job_execution_id, job_instance_id, create_time, start_time, end_time, status, exit_code,
            last_updated, job_name, file, job_definition_id)
        SELECT id, id, create_time, start_time, end_time, status, exit_code, last_updated, job_name, file, job_definition_id
        FROM ids, job_execution WHERE job_execution_id = 1;
    INSERT INTO job_execution_params SELECT id, 'number', 'int', id, 0 FROM ids;
    INSERT INTO job_execution_context SELECT id, '{}', '{}', '{}' FROM ids;
    INSERT INTO step_execution (job_execution_id, step_name, create_time, start_time, end_time, status, exit_code, last_updated)
        SELECT id, step_name, create_time, start_time, end_time, status, exit_code, last_updated
        FROM ids, step_execution WHERE step_execution_id = 1;
    COMMIT;
    PRAGMA wal_checkpoint(TRUNCATE);";

pub fn run(setup: &Setup) -> Result<()> {
    let (folder, count) = (setup.folder, (setup.rows / 2).max(KEYS + 1));
    println!("\n{count} executions");
    command::output(&mut product::CURRENT.job(folder, "- id: only\n  set: {answer: 42}\n")?)?;
    rusqlite::Connection::open(folder.join("repository.db"))?
        .execute_batch(&FILL.replace("{count}", &count.to_string()))?;
    let mut console = opening(setup, &format!("#{count} bench"))?;
    console.press("\x1b[Z")?.shows("┏ Executions")?;
    judge_keys(&mut console, |pressed| format!("#{} bench", count - pressed))?;
    Under(50.0).judge("ms, to the oldest", Some(console.press("G")?.shows("#1 bench")?));
    Under(50.0).judge("ms, to the grid", Some(console.press("2")?.shows("only ✓ COMPLETED")?));
    Under(2.0).judge("% of a core, idle", Some(console.cpu_over(IDLE)?));
    drop(console);

    println!("\nand an execution of {PARTITIONS} partitions");
    command::output(&mut product::CURRENT.job(folder, &partitioned(PARTITIONS, PARTITIONS))?)?;
    product::CURRENT.partitioned_step(folder, "work", PARTITIONS, PARTITIONS)?;
    let mut console = opening(setup, "work 10,000/10,000")?;
    Under(50.0).judge("ms, to unfold", Some(console.press("j ")?.shows(" 2 of 10,002")?));
    judge_keys(&mut console, |pressed| format!(" {} of 10,002", pressed + 2))?;
    Under(2.0).judge("% of a core, idle", Some(console.cpu_over(IDLE)?));
    drop(console);

    println!("\nwatched / unwatched, median of {}", setup.rounds * 2);
    let mut latest = count + 1;
    for (name, step) in
        [("one partition", partitioned(1, setup.rows * 10)), ("10,000 partitions", partitioned(PARTITIONS, setup.rows))]
    {
        let (mut alone, mut watched) = (Vec::new(), Vec::new());
        // Neither always runs first.
        for is_watched in [false, true, true, false].repeat(setup.rounds) {
            let mut job = product::CURRENT.job(folder, &step)?;
            latest += 1;
            if is_watched {
                Console::open(folder, &folder.join("job.yaml"))?.shows(&format!("#{latest} bench · ✓ COMPLETED"))?;
                watched.push(seconds_of_latest(folder)?);
            } else {
                // Detached, as the console launches it, so that no progress bars poll the repository.
                command::output(job.arg("--detached"))?;
                alone.push(seconds_of_latest(folder)?);
            }
        }
        let (alone, watched) = (middle(alone), middle(watched));
        AtMost(1.05).judge(&format!("{name}, {watched:.2} s / {alone:.2} s"), Some(watched / alone));
    }
    purge(folder)
}

fn partitioned(partitions: u64, items: u64) -> String {
    format!(
        "\
- id: work
  partition:
    range: {{from: 1, to: {items}, count: {partitions}}}
  chunk:
    read:
      range:
        from: ${{{{ partition.from }}}}
        to: ${{{{ partition.to }}}}
    process:
      - set: {{price: n * 1.07}}
    write:
      - discard: {{}}
"
    )
}

fn middle(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    median(&figures)
}

/// Times `list` and the first frame that has `text`, and leaves a console open on it.
fn opening(setup: &Setup, text: &str) -> Result<Console> {
    let (mut lists, mut frames) = (Vec::new(), Vec::new());
    for _ in 0..setup.rounds {
        let started = Instant::now();
        command::output(product::CURRENT.command(setup.folder).arg("list"))?;
        lists.push(started.elapsed().as_secs_f64() * 1000.0);
        frames.push(Console::open(setup.folder, setup.folder)?.shows(text)?);
    }
    Under(200.0).judge("ms, list", Some(middle(lists)));
    Under(200.0).judge("ms, first frame with data", Some(middle(frames)));
    let mut console = Console::open(setup.folder, setup.folder)?;
    console.shows(text)?;
    Ok(console)
}

/// Presses `j` again and again. `answer` is what the screen has after so many presses.
fn judge_keys(console: &mut Console, answer: impl Fn(u64) -> String) -> Result<()> {
    let times = (1..=KEYS).map(|pressed| console.press("j")?.shows(&answer(pressed))).collect::<Result<Vec<_>>>()?;
    Under(50.0).judge(&format!("ms, slowest of {KEYS} keys"), times.iter().copied().reduce(f64::max));
    Under(50.0).judge("ms, median key", Some(middle(times)));
    Ok(())
}

/// As the repository records it, which leaves out the console's own start.
fn seconds_of_latest(folder: &Path) -> Result<f64> {
    let listed: Value = serde_json::from_str(&command::output(
        product::CURRENT.command(folder).args(["list", "--limit", "1", "--json"]),
    )?)?;
    let time = |field: &str| -> Result<DateTime<Utc>> {
        Ok(listed[0][field].as_str().ok_or("the run has not ended")?.parse()?)
    };
    Ok((time("ended_at")? - time("started_at")?).as_seconds_f64())
}

fn purge(folder: &Path) -> Result<()> {
    let megabytes = || {
        let files =
            ["repository.db", "repository.db-wal"].iter().filter_map(|name| fs::metadata(folder.join(name)).ok());
        files.map(|file| file.len()).sum::<u64>() as f64 / 1e6
    };
    let (before, started) = (megabytes(), Instant::now());
    command::output(product::CURRENT.command(folder).args(["purge", "--older-than", "1ms"]))?;
    println!("\npurging all of {before:.0} MB took {:.1} s", started.elapsed().as_secs_f64());
    Under(1.0).judge("MB left", Some(megabytes()));
    Ok(())
}
