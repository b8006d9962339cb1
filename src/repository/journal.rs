//! What an execution notes as it goes: decisions, skips, warnings and logs.

use rusqlite::{Row, params};

use super::{Tables, json, scalar, time};
use crate::domain::{Decision, LogEntry, Result, Skip, Warning, now, stamp};

/// A step's name also selects its partitions.
const OF_STEP: &str = "(?2 IS NULL OR step_name = ?2 OR substr(step_name, 1, length(?2) + 1) = ?2 || ':')";

const WARNINGS: &str = "SELECT warning_id, job_execution_id, step_name, text FROM warning";

fn warning(row: &Row) -> Result<Warning> {
    Ok(Warning { id: row.get(0)?, execution_id: row.get(1)?, step: row.get(2)?, text: row.get(3)? })
}

impl Tables<'_> {
    pub fn add_decision(&self, execution_id: i64, decision: &Decision) -> Result<()> {
        let Decision { name, exit_status, inputs, reason } = decision;
        let sql = "INSERT INTO decision VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6)";
        self.execute(sql, (execution_id, name, exit_status, serde_json::to_string(inputs)?, reason, stamp(now())))
            .map(drop)
    }

    pub fn decisions(&self, execution_id: i64) -> Result<Vec<Decision>> {
        let sql = "SELECT decision_name, exit_code, inputs, reason FROM decision WHERE job_execution_id = ?1 ORDER BY decision_id";
        self.all(sql, [execution_id], |row| {
            Ok(Decision { name: row.get(0)?, exit_status: row.get(1)?, inputs: json(row, 2)?, reason: row.get(3)? })
        })
    }

    /// A key that is already recorded adds nothing.
    pub fn add_skip(&self, execution_id: i64, key: &str, skip: &Skip) -> Result<()> {
        let Skip { step, source, line, phase, error, record } = skip;
        let sql = "INSERT OR IGNORE INTO skip VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)";
        self.execute(sql, params![execution_id, step, source, *line as i64, phase, error, record, key]).map(drop)
    }

    /// The first `limit`, in the order they were recorded.
    pub fn skips(&self, execution_id: i64, step: Option<&str>, limit: usize) -> Result<Vec<Skip>> {
        let sql = format!(
            "SELECT step_name, source, line, phase, error, record FROM skip WHERE job_execution_id = ?1 AND {OF_STEP} ORDER BY skip_id LIMIT ?3"
        );
        self.all(&sql, (execution_id, step, i64::try_from(limit).unwrap_or(-1)), |row| {
            let line = row.get::<_, i64>(2)? as u64;
            Ok(Skip {
                step: row.get(0)?,
                source: row.get(1)?,
                line,
                phase: row.get(3)?,
                error: row.get(4)?,
                record: row.get(5)?,
            })
        })
    }

    pub fn add_warning(&self, execution_id: i64, step: Option<&str>, text: &str) -> Result<()> {
        let sql = "INSERT INTO warning (job_execution_id, step_name, text) VALUES (?1, ?2, ?3)";
        self.execute(sql, (execution_id, step, text)).map(drop)
    }

    /// The first `limit`, in the order they were given.
    pub fn warnings(&self, execution_id: i64, step: Option<&str>, limit: u32) -> Result<Vec<Warning>> {
        let sql = format!("{WARNINGS} WHERE job_execution_id = ?1 AND {OF_STEP} ORDER BY warning_id LIMIT ?3");
        self.all(&sql, (execution_id, step, limit), warning)
    }

    /// The warnings of an execution and of its child jobs, after the one with the id `after` (0 for the first).
    pub fn warnings_with_children(&self, execution_id: i64, after: i64) -> Result<Vec<Warning>> {
        let sql = format!(
            "WITH RECURSIVE family (id) AS (SELECT ?1 UNION SELECT job_execution_id FROM job_execution, family
                WHERE job_execution_id > id AND parent_execution_id = id)
             {WARNINGS} WHERE job_execution_id IN family AND warning_id > ?2 ORDER BY warning_id"
        );
        self.all(&sql, [execution_id, after], warning)
    }

    pub fn add_log(&self, execution_id: i64, step: Option<&str>, text: &str) -> Result<()> {
        self.execute("INSERT INTO log VALUES (NULL, ?1, ?2, ?3, ?4)", (execution_id, step, stamp(now()), text))
            .map(drop)
    }

    /// The id after which the last `count` entries come; 0 if there are no more than those.
    pub fn log_entry_before_last(&self, execution_id: i64, step: Option<&str>, count: usize) -> Result<i64> {
        let sql = format!(
            "SELECT log_id FROM log WHERE job_execution_id = ?1 AND {OF_STEP} ORDER BY log_id DESC LIMIT 1 OFFSET ?3"
        );
        Ok(self.first(&sql, (execution_id, step, count as i64), scalar)?.unwrap_or(0))
    }

    /// Up to `limit` entries after the one with the id `after` (0 for the first).
    pub fn logs(&self, execution_id: i64, step: Option<&str>, after: i64, limit: u32) -> Result<Vec<LogEntry>> {
        let sql = format!(
            "SELECT log_id, step_name, create_time, text FROM log WHERE job_execution_id = ?1 AND {OF_STEP} AND log_id > ?3 ORDER BY log_id LIMIT ?4"
        );
        self.all(&sql, (execution_id, step, after, limit), |row| {
            Ok(LogEntry {
                id: row.get(0)?,
                step: row.get(1)?,
                time: time(row, 2)?.unwrap_or_default(),
                text: row.get(3)?,
            })
        })
    }
}
