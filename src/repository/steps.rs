//! Step executions, with their contexts and checkpoints.

use std::collections::HashMap;

use rusqlite::{Row, ToSql, params, params_from_iter};

use super::{Tables, context_columns, failure, failure_column, json, scalar, status, time};
use crate::domain::{Error, Metrics, Result, StepExecution, Wait, mask_sealed, now, planner::History, stamp};

const COUNTS: &str = "read_count, write_count, filter_count, read_skip_count, process_skip_count, write_skip_count, \
                      commit_count, rollback_count, retry_count, add_count, merge_count";
/// The first so many of the counts of earlier executions share the column earlier_counts.
const IN_EARLIER_COUNTS: usize = 9;
const NEXT_REVISION: &str = "(SELECT coalesce(max(revision), 0) + 1 FROM step_execution WHERE job_execution_id = ?1)";

/// Checkpoints can be large, and only the engine needs them.
fn select(with_checkpoint: bool) -> String {
    format!(
        "SELECT {COUNTS}, step_execution_id, job_execution_id, step_name, status, exit_code, exit_message, start_time, end_time,
            earlier_counts, partition_of, progress, wrote_database, child_execution_id, typed_context, {}, revision,
            earlier_add_count, earlier_merge_count, failure, sealed_exit_code, wait
         FROM step_execution LEFT JOIN step_execution_context USING (step_execution_id)",
        if with_checkpoint { "checkpoint" } else { "NULL" }
    )
}

fn counts(row: &Row) -> Result<Metrics> {
    let mut counts = [0; Metrics::STORED];
    for (column, count) in counts.iter_mut().enumerate() {
        *count = row.get::<_, i64>(column)?.max(0) as u64;
    }
    Ok(Metrics::from_counts(counts))
}

/// The columns of `select` after the counts, by position.
const fn column(after_counts: usize) -> usize {
    Metrics::STORED + after_counts
}

const CONTEXT: usize = column(13);
const REVISION: usize = column(15);

fn earlier_counts(row: &Row) -> Result<Metrics> {
    let mut counts = [0; Metrics::STORED];
    counts[..IN_EARLIER_COUNTS].copy_from_slice(&json::<[u64; IN_EARLIER_COUNTS]>(row, column(8))?);
    let (add_count, merge_count) = (row.get::<_, i64>(column(16))? as u64, row.get::<_, i64>(column(17))? as u64);
    Ok(Metrics { add_count, merge_count, ..Metrics::from_counts(counts) })
}

fn step(row: &Row) -> Result<StepExecution> {
    let (metrics, status) = (counts(row)?, status(row, column(3))?);
    Ok(StepExecution {
        metrics,
        status,
        id: row.get(column(0))?,
        execution_id: row.get(column(1))?,
        name: row.get(column(2))?,
        exit_status: row.get(column(4))?,
        exit_message: row.get(column(5))?,
        started_at: time(row, column(6))?.unwrap_or_default(),
        ended_at: time(row, column(7))?,
        totals: metrics + earlier_counts(row)?,
        partition_of: row.get(column(9))?,
        progress: json(row, column(10))?,
        wrote_database: row.get(column(11))?,
        child_id: row.get(column(12))?,
        context: mask_sealed(&json(row, CONTEXT)?),
        checkpoint: json(row, column(14))?,
        failure: failure(row, column(18), status)?,
        sealed_exit_status: row.get(column(19))?,
        wait: if status.is_running() { json(row, column(20))? } else { None },
    })
}

const OF_INSTANCE: &str = "job_execution_id IN (SELECT job_execution_id FROM job_execution WHERE job_instance_id = ?1)";

impl Tables<'_> {
    /// The steps of an execution that changed after `revision` (0 for all), in the order they started,
    /// and the revision to ask with next time.
    pub fn steps_changed(&self, execution_id: i64, mut revision: i64) -> Result<(Vec<StepExecution>, i64)> {
        let sql = format!("{} WHERE job_execution_id = ?1 AND revision > ?2", select(false));
        let mut steps = self.all(&sql, [execution_id, revision], |row| {
            revision = revision.max(row.get(REVISION)?);
            step(row)
        })?;
        steps.sort_by_key(|step| step.id);
        Ok((steps, revision))
    }

    /// An execution's steps without their partitions, of which there may be thousands.
    pub fn steps_outside_partitions(&self, execution_id: i64) -> Result<Vec<StepExecution>> {
        let sql = format!(
            "{} WHERE job_execution_id = ?1 AND instr(step_name, ':') = 0 ORDER BY step_execution_id",
            select(false)
        );
        self.all(&sql, [execution_id], step)
    }

    /// The latest execution of each step of an instance, before execution `before`.
    /// With the checkpoints, which are for the engine, contexts come sealed and not masked.
    pub fn history(&self, instance_id: i64, before: i64, with_checkpoints: bool) -> Result<History> {
        let convert = |row: &Row| {
            if with_checkpoints { Ok(StepExecution { context: json(row, CONTEXT)?, ..step(row)? }) } else { step(row) }
        };
        let sql = format!(
            "{} WHERE {OF_INSTANCE} AND job_execution_id < ?2 AND NOT superseded ORDER BY step_execution_id",
            select(with_checkpoints)
        );
        Ok(self.all(&sql, [instance_id, before], convert)?.into_iter().map(|step| (step.name.clone(), step)).collect())
    }

    /// How often each step of an instance has started.
    pub fn start_counts(&self, instance_id: i64) -> Result<HashMap<String, u64>> {
        let sql = format!(
            "SELECT step_name, count(*) FROM step_execution WHERE {OF_INSTANCE} AND NOT superseded GROUP BY step_name"
        );
        Ok(self.all(&sql, [instance_id], |row| Ok((row.get(0)?, row.get::<_, u32>(1)?.into())))?.into_iter().collect())
    }

    /// The steps of an instance, or of its child jobs, that have committed rows to a database.
    pub fn database_writers(&self, instance_id: i64) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT step_name, wrote_database, (SELECT job_instance_id FROM job_execution WHERE job_execution_id = child_execution_id)
             FROM step_execution WHERE {OF_INSTANCE} AND (wrote_database OR child_execution_id IS NOT NULL) ORDER BY step_execution_id"
        );
        let writers = self.all(&sql, [instance_id], |row| {
            let in_child = row.get::<_, Option<i64>>(2)?.map(|child| self.database_writers(child)).transpose()?;
            Ok((row.get(1)? || in_child.is_some_and(|steps| !steps.is_empty())).then_some(row.get::<_, String>(0)?))
        })?;
        Ok(writers.into_iter().flatten().collect::<indexmap::IndexSet<_>>().into_iter().collect())
    }

    /// From now on these steps count as never run.
    pub fn supersede(&self, instance_id: i64, names: &[String]) -> Result<()> {
        let sql = format!(
            "UPDATE step_execution SET superseded = 1 WHERE {OF_INSTANCE} AND step_name IN (SELECT value FROM json_each(?2))"
        );
        if names.is_empty() {
            Ok(())
        } else {
            self.execute(&sql, (instance_id, serde_json::to_string(names)?)).map(drop)
        }
    }

    /// Gives the new record's id.
    pub fn begin_step(&self, step: &StepExecution) -> Result<i64> {
        let id = self.insert(
            "INSERT INTO step_execution (job_execution_id, step_name, status, exit_code, create_time, start_time, last_updated, partition_of)
             VALUES (?1, ?2, ?3, ?3, ?4, ?4, ?4, ?5)",
            (step.execution_id, &step.name, step.status.as_str(), stamp(step.started_at), step.partition_of),
        )?;
        self.save_step(&StepExecution { id, ..step.clone() }).map(|()| id)
    }

    /// Refused once the step is recorded as ended, which guards against a stale update.
    pub fn save_step(&self, step: &StepExecution) -> Result<()> {
        let earlier = step.totals.since(step.metrics);
        let updated = self.execute(
            "UPDATE step_execution SET status = ?2, exit_code = ?3, exit_message = ?4, end_time = ?5, earlier_counts = ?6, progress = ?7,
                child_execution_id = ?8, start_time = ?9, earlier_add_count = ?10, earlier_merge_count = ?11, failure = ?12,
                sealed_exit_code = ?13 WHERE step_execution_id = ?1 AND end_time IS NULL",
            params![
                step.id,
                step.status.as_str(),
                step.exit_status,
                step.exit_message,
                step.ended_at.map(stamp),
                serde_json::to_string(&earlier.counts()[..IN_EARLIER_COUNTS])?,
                serde_json::to_string(&step.progress)?,
                step.child_id,
                stamp(step.started_at),
                earlier.add_count as i64,
                earlier.merge_count as i64,
                failure_column(&step.failure)?,
                step.sealed_exit_status,
            ],
        )?;
        if updated == 0 {
            return Err(Error::fatal(format_args!("step {} was already marked as ended", step.name)));
        }
        let [short, plain, typed] = context_columns(&step.context)?;
        let checkpoint = step.checkpoint.as_ref().map(|checkpoint| checkpoint.to_string());
        self.execute(
            "REPLACE INTO step_execution_context VALUES (?1, ?2, ?3, ?4, ?5)",
            (step.id, short, plain, typed, checkpoint),
        )?;
        self.save_metrics(step)
    }

    /// Also for a killed step, whose target database may know of commits that the repository missed.
    /// What a partition adds is added to its partitioned step in the same transaction.
    pub fn save_metrics(&self, step: &StepExecution) -> Result<()> {
        let stored = |id: i64| {
            self.first(&format!("SELECT {COUNTS} FROM step_execution WHERE step_execution_id = ?1"), [id], counts)
        };
        let sql = format!(
            "UPDATE step_execution SET ({COUNTS}) = (?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15), wrote_database = coalesce(?4, wrote_database),
                last_updated = ?3, version = version + 1, revision = {NEXT_REVISION} WHERE step_execution_id = ?2"
        );
        let store = |id: i64, metrics: Metrics, wrote_database: Option<bool>| {
            let (time, counts) = (stamp(now()), metrics.counts().map(|count| count as i64));
            let first: [&dyn ToSql; 4] = [&step.execution_id, &id, &time, &wrote_database];
            let bound = first.into_iter().chain(counts.iter().map(|count| count as &dyn ToSql));
            self.execute(&sql, params_from_iter(bound)).map(drop)
        };
        if let Some(whole) = step.partition_of {
            let added = step.metrics.since(stored(step.id)?.unwrap_or_default());
            if added != Metrics::default() {
                store(whole, stored(whole)?.unwrap_or_default() + added, None)?;
            }
        }
        store(step.id, step.metrics, Some(step.wrote_database))
    }

    pub fn save_wait(&self, execution_id: i64, step_id: i64, wait: Option<&Wait>) -> Result<()> {
        let sql = format!(
            "UPDATE step_execution SET wait = ?3, revision = {NEXT_REVISION} WHERE step_execution_id = ?2 AND end_time IS NULL"
        );
        self.execute(&sql, (execution_id, step_id, wait.map(serde_json::to_string).transpose()?)).map(drop)
    }

    pub fn link_child(&self, step: &StepExecution, child_id: i64) -> Result<()> {
        let sql = format!(
            "UPDATE step_execution SET child_execution_id = ?3, revision = {NEXT_REVISION} WHERE step_execution_id = ?2"
        );
        self.execute(&sql, [step.execution_id, step.id, child_id]).map(drop)
    }

    pub fn instance_of(&self, execution_id: i64) -> Result<Option<i64>> {
        self.first("SELECT job_instance_id FROM job_execution WHERE job_execution_id = ?1", [execution_id], scalar)
    }
}
