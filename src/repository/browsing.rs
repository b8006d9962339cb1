//! Queries that let the console move through a long history without reading all of it.

use chrono::{DateTime, Utc};

use super::{Tables, scalar, status, time};
use crate::domain::{JobExecution, Result, Status};

#[derive(Clone, Copy)]
pub(crate) enum Towards {
    Older,
    Newer,
}

const MENTIONS: &str = "(instr(lower('#' || job_execution_id || ' ' || status || ' ' || exit_code), ?3) OR EXISTS (
    SELECT 1 FROM job_execution_params AS param WHERE param.job_execution_id = job_execution.job_execution_id
    AND instr(lower(parameter_name || '=' || parameter_value), ?3)))";

/// A job's executions of one status that await a restart. The first two conditions are those of the index.
const UNFINISHED: &str = "job_execution INDEXED BY job_execution_unfinished
    WHERE status IN ('FAILED', 'STOPPED') AND NOT is_restarted AND job_name = ?1 AND status = ?2";

/// As much of an execution as a list of jobs shows.
#[derive(Clone, Copy)]
pub(crate) struct PastRun {
    pub id: i64,
    pub status: Status,
    pub started_at: DateTime<Utc>,
    pub has_failed_listener: bool,
}

/// How many instances await a restart.
#[derive(Clone, Copy, Default)]
pub(crate) struct Unfinished {
    pub failed: u64,
    pub stopped: u64,
}

impl Unfinished {
    /// Where counting ends for one job, so that it stays quick.
    pub const MOST_COUNTED: u64 = 10_000;

    pub fn total(self) -> u64 {
        self.failed + self.stopped
    }
}

impl Tables<'_> {
    /// Newest first.
    pub fn recent_runs(&self, job: &str, limit: usize) -> Result<Vec<PastRun>> {
        // SQLite would prepare the statement anew for each job if the limit were bound.
        let sql = format!(
            "SELECT job_execution_id, status, start_time, listener_error IS NOT NULL FROM job_execution
             WHERE job_name = ?1 ORDER BY job_execution_id DESC LIMIT {limit}"
        );
        self.all(&sql, [job], |row| {
            let (status, started_at) = (status(row, 1)?, time(row, 2)?.unwrap_or_default());
            Ok(PastRun { id: row.get(0)?, status, started_at, has_failed_listener: row.get(3)? })
        })
    }

    pub fn unfinished(&self, job: &str) -> Result<Unfinished> {
        let sql = format!("SELECT count(*) FROM (SELECT 1 FROM {UNFINISHED} LIMIT {})", Unfinished::MOST_COUNTED);
        let count = |status: Status| self.first(&sql, (job, status.as_str()), scalar::<u32>);
        let count = |status| count(status).map(|count| count.map_or(0, u64::from));
        Ok(Unfinished { failed: count(Status::Failed)?, stopped: count(Status::Stopped)? })
    }

    /// The job's newest execution below this id that awaits a restart.
    pub fn unfinished_before(&self, job: &str, id: i64) -> Result<Option<i64>> {
        let sql = format!(
            "SELECT job_execution_id FROM {UNFINISHED} AND job_execution_id < ?3 ORDER BY job_execution_id DESC LIMIT 1"
        );
        let newest = |status: Status| self.first(&sql, (job, status.as_str(), id), scalar::<i64>);
        Ok(newest(Status::Failed)?.max(newest(Status::Stopped)?))
    }

    /// A job's executions beyond the id `from`, nearest first, whose id, status, exit status or parameters
    /// mention `text`, which is in lower case.
    pub fn page(&self, job: &str, text: &str, from: i64, towards: Towards, limit: usize) -> Result<Vec<JobExecution>> {
        let (beyond, order) = match towards {
            Towards::Older => ("<", "DESC"),
            Towards::Newer => (">", "ASC"),
        };
        let mentions = if text.is_empty() { "?3 = ''" } else { MENTIONS };
        let sql = format!(
            "SELECT job_execution_id FROM job_execution WHERE job_name = ?1 AND job_execution_id {beyond} ?2 AND {mentions}
             ORDER BY job_execution_id {order} LIMIT ?4"
        );
        let ids: Vec<i64> = self.all(&sql, (job, from, text, limit as i64), scalar)?;
        ids.into_iter().filter_map(|id| self.execution(id).transpose()).collect()
    }
}
