//! Queries that let the console move through a long history without reading all of it.

use super::{Tables, scalar, status};
use crate::domain::{JobExecution, Result, Status};

#[derive(Clone, Copy)]
pub(crate) enum Towards {
    Older,
    Newer,
}

const MENTIONS: &str = "(instr(lower('#' || job_execution_id || ' ' || status || ' ' || exit_code), ?3) OR EXISTS (
    SELECT 1 FROM job_execution_params AS param WHERE param.job_execution_id = job_execution.job_execution_id
    AND instr(lower(parameter_name || '=' || parameter_value), ?3)))";

impl Tables<'_> {
    /// Newest first.
    pub fn recent_statuses(&self, job: &str, limit: usize) -> Result<Vec<Status>> {
        let sql = "SELECT status FROM job_execution WHERE job_name = ?1 ORDER BY job_execution_id DESC LIMIT ?2";
        self.all(sql, (job, limit as i64), |row| status(row, 0))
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
