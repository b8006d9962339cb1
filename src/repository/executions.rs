//! Job executions, with their parameters, context and stored definition.

use rusqlite::{Row, params};
use xxhash_rust::xxh3::xxh3_128;

use super::{Ownership, Tables, context_columns, failure, failure_column, json, scalar, status, time};
use crate::domain::{
    Context, Error, JobExecution, Result, Status, Type, Value, mask_passwords, mask_sealed, now, outline::Outline,
    stamp,
};

/// The job file as it was for an execution, with passwords masked.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Definition {
    pub source: String,
    pub outline: Outline,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Filter<'a> {
    pub job: Option<&'a str>,
    pub status: Option<Status>,
    /// Only executions older than this one.
    pub before: Option<i64>,
    pub limit: usize,
}

/// What is stored with an execution, besides its own fields.
pub(crate) struct NewExecution<'a> {
    pub source: &'a str,
    pub outline: &'a Outline,
    /// Each parameter's declared type, and whether it is identifying.
    pub declare: &'a dyn Fn(&str) -> (&'static str, bool),
}

const EXECUTIONS: &str =
    "SELECT job_execution_id, job_instance_id, job_name, status, exit_code, exit_message, start_time, end_time,
    restart_of, parent_execution_id, restart_position, began_at, file, job_definition_id, typed_context,
    failure, was_killed, sealed_exit_code,
    (SELECT slot_time FROM job_instance WHERE job_instance.job_instance_id = job_execution.job_instance_id),
    listener_error, is_restarted,
    (SELECT profile FROM job_instance WHERE job_instance.job_instance_id = job_execution.job_instance_id) AS profile
    FROM job_execution LEFT JOIN job_execution_context USING (job_execution_id)";

impl Tables<'_> {
    fn execution_from(&self, row: &Row) -> Result<JobExecution> {
        let id = row.get(0)?;
        let (params, identifying) = self.params(id)?;
        Ok(JobExecution {
            id,
            instance_id: row.get(1)?,
            job: row.get(2)?,
            status: status(row, 3)?,
            exit_status: row.get(4)?,
            exit_message: row.get(5)?,
            started_at: time(row, 6)?.unwrap_or_default(),
            ended_at: time(row, 7)?,
            restart_of: row.get(8)?,
            parent_id: row.get(9)?,
            restart_position: row.get(10)?,
            began_at: row.get(11)?,
            file: row.get::<_, String>(12)?.into(),
            definition_id: row.get(13)?,
            context: mask_sealed(&json(row, 14)?),
            failure: failure(row, 15, status(row, 3)?)?,
            was_killed: row.get(16)?,
            sealed_exit_status: row.get(17)?,
            profile: row.get("profile")?,
            slot: time(row, 18)?,
            listener_error: row.get(19)?,
            is_restarted: row.get(20)?,
            params,
            identifying,
            steps: Vec::new(),
            decisions: Vec::new(),
        })
    }

    /// With the names of those that are identifying.
    fn params(&self, execution_id: i64) -> Result<(Context, Vec<String>)> {
        let mut identifying = Vec::new();
        let sql = "SELECT parameter_name, parameter_type, parameter_value, identifying FROM job_execution_params
            WHERE job_execution_id = ?1 ORDER BY rowid";
        let params = self.all(sql, [execution_id], |row| {
            let kind: Type = serde_json::from_value(row.get::<_, String>(1)?.into()).unwrap_or_default();
            let name: String = row.get(0)?;
            identifying.extend(row.get::<_, bool>(3)?.then(|| name.clone()));
            Ok((name, Value::restore(kind, row.get(2)?).unwrap_or_default()))
        })?;
        Ok((params.into_iter().collect(), identifying))
    }

    /// Without its steps and decisions.
    pub fn execution(&self, id: i64) -> Result<Option<JobExecution>> {
        self.first(&format!("{EXECUTIONS} WHERE job_execution_id = ?1"), [id], |row| self.execution_from(row))
    }

    pub fn execution_with_steps(&self, id: i64) -> Result<JobExecution> {
        let execution = self.execution(id)?.ok_or_else(|| Error::fatal(format_args!("execution {id} is gone")))?;
        Ok(JobExecution { steps: self.steps_changed(id, 0)?.0, decisions: self.decisions(id)?, ..execution })
    }

    /// Newest first, without their steps and decisions.
    pub fn executions(&self, filter: &Filter) -> Result<Vec<JobExecution>> {
        // A condition that is left out must not be in the SQL, or it would keep SQLite from its index.
        let of_job = match (filter.job, filter.status) {
            (None, _) => "?1 IS NULL",
            (Some(_), None) => "job_name = ?1",
            (Some(_), Some(_)) => "+job_name = ?1",
        };
        let of_status = if filter.status.is_some() { "status = ?2" } else { "?2 IS NULL" };
        let sql = format!(
            "{EXECUTIONS} WHERE {of_job} AND {of_status} AND job_execution_id < ?3 ORDER BY job_execution_id DESC LIMIT ?4"
        );
        let limit = i64::try_from(filter.limit).unwrap_or(i64::MAX);
        let bound = (filter.job, filter.status.map(Status::as_str), filter.before.unwrap_or(i64::MAX), limit);
        self.all(&sql, bound, |row| self.execution_from(row))
    }

    pub fn latest_of_job(&self, job: &str) -> Result<Option<JobExecution>> {
        Ok(self.executions(&Filter { job: Some(job), limit: 1, ..Filter::default() })?.pop())
    }

    pub fn latest_of_instance(&self, instance_id: i64) -> Result<Option<JobExecution>> {
        let sql = format!("{EXECUTIONS} WHERE job_instance_id = ?1 ORDER BY job_execution_id DESC LIMIT 1");
        self.first(&sql, [instance_id], |row| self.execution_from(row))
    }

    /// Every execution that hasn't ended, newest first.
    pub fn running(&self) -> Result<Vec<JobExecution>> {
        let sql =
            format!("{EXECUTIONS} WHERE status IN ('STARTING', 'STARTED', 'STOPPING') ORDER BY +job_execution_id DESC");
        self.all(&sql, [], |row| self.execution_from(row))
    }

    /// A name comes once for each execution.
    pub fn running_jobs(&self) -> Result<Vec<String>> {
        self.all("SELECT job_name FROM job_execution WHERE status IN ('STARTING', 'STARTED', 'STOPPING')", [], scalar)
    }

    pub fn status(&self, execution_id: i64) -> Result<Option<Status>> {
        self.first("SELECT status FROM job_execution WHERE job_execution_id = ?1", [execution_id], |row| status(row, 0))
    }

    pub fn definition(&self, definition_id: i64) -> Result<Definition> {
        let sql = "SELECT source, outline FROM job_definition WHERE job_definition_id = ?1";
        Ok(self
            .first(sql, [definition_id], |row| Ok(Definition { source: row.get(0)?, outline: json(row, 1)? }))?
            .unwrap_or_default())
    }

    fn store_definition(&self, source: &str, outline: &Outline) -> Result<i64> {
        let source = mask_passwords(source);
        let digest = format!("{:032x}", xxh3_128(source.as_bytes()));
        match self.first("SELECT job_definition_id FROM job_definition WHERE digest = ?1", [&digest], scalar)? {
            Some(id) => Ok(id),
            None => self.insert(
                "INSERT INTO job_definition (digest, source, outline) VALUES (?1, ?2, ?3)",
                (digest, &source, mask_passwords(&serde_json::to_string(outline)?)),
            ),
        }
    }

    /// Gives the execution its ids, and makes this process its owner before anyone can see it.
    pub fn create_execution(&self, execution: &mut JobExecution, new: &NewExecution) -> Result<Ownership> {
        execution.definition_id = self.store_definition(new.source, new.outline)?;
        let JobExecution {
            instance_id, job, status, exit_status, began_at, restart_of, parent_id, definition_id, ..
        } = &*execution;
        execution.id = self.insert(
            "INSERT INTO job_execution (job_instance_id, job_name, status, exit_code, create_time, start_time, last_updated,
                file, job_definition_id, began_at, restart_of, parent_execution_id) VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?5, ?6, ?7, ?8, ?9, ?10)",
            params![instance_id, job, status.as_str(), exit_status, stamp(execution.started_at), execution.file.to_string_lossy(), definition_id, began_at, restart_of, parent_id],
        )?;
        for (name, value) in execution.params.iter() {
            let (kind, identifying) = (new.declare)(name);
            self.execute(
                "INSERT INTO job_execution_params VALUES (?1, ?2, ?3, ?4, ?5)",
                (execution.id, name, kind, value.to_string(), identifying),
            )?;
        }
        self.save_job_context(execution.id, &execution.context)?;
        Ownership::take(self.locks, execution.id)
    }

    pub fn save_job_context(&self, execution_id: i64, context: &Context) -> Result<()> {
        let [short, plain, typed] = context_columns(context)?;
        self.execute("REPLACE INTO job_execution_context VALUES (?1, ?2, ?3, ?4)", (execution_id, short, plain, typed))
            .map(drop)
    }

    pub fn sealed_job_context(&self, execution_id: i64) -> Result<Context> {
        let sql = "SELECT typed_context FROM job_execution_context WHERE job_execution_id = ?1";
        Ok(self.first(sql, [execution_id], |row| json(row, 0))?.unwrap_or_default())
    }

    /// Adds to the job context.
    pub fn promote(&self, execution_id: i64, values: &Context) -> Result<()> {
        let mut context = self.sealed_job_context(execution_id)?;
        context.merge(values);
        self.save_job_context(execution_id, &context)
    }

    pub fn end_execution(&self, execution: &JobExecution) -> Result<()> {
        let JobExecution { id, status, exit_status, exit_message, restart_position, ended_at, .. } = execution;
        let failure = failure_column(&execution.failure)?;
        let updated = self.execute(
            "UPDATE job_execution SET status = ?2, exit_code = ?3, exit_message = ?4, restart_position = ?5, end_time = ?6,
                last_updated = ?6, failure = ?7, sealed_exit_code = ?8, version = version + 1
             WHERE job_execution_id = ?1 AND end_time IS NULL",
            (id, status.as_str(), exit_status, exit_message, restart_position, ended_at.map(stamp), failure, &execution.sealed_exit_status),
        )?;
        match (updated, status) {
            (0, _) => Err(Error::fatal(format_args!("execution {id} was already marked as ended"))),
            (_, Status::Completed) => self.set_watermarks(execution.instance_id, &execution.context),
            _ => Ok(()),
        }
    }

    /// Only an execution's first is kept.
    pub fn note_listener_error(&self, execution_id: i64, error: &str) -> Result<()> {
        let sql = "UPDATE job_execution SET listener_error = ?2 WHERE job_execution_id = ?1 AND listener_error IS NULL";
        self.execute(sql, (execution_id, error)).map(drop)
    }

    /// For STOPPING and ABANDONED, which an operator sets.
    pub fn set_status(&self, execution_id: i64, status: Status) -> Result<()> {
        let sql = "UPDATE job_execution SET status = ?2, exit_code = iif(exit_code = status, ?2, exit_code), last_updated = ?3,
                   version = version + 1 WHERE job_execution_id = ?1 AND (end_time IS NULL) = (?2 = 'STOPPING')";
        self.execute(sql, (execution_id, status.as_str(), stamp(now()))).map(drop)
    }
}
