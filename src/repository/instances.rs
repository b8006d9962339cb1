//! Jobs and their instances.

use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};

use super::{Tables, json, scalar, time};
use crate::domain::{Context, Error, Result, Secrets, Status, stamp};

#[derive(Clone, Debug)]
pub(crate) struct Instance {
    pub id: i64,
    pub launched_at: DateTime<Utc>,
    /// What `previous.context` gives, fixed when the instance began.
    pub previous: Context,
    /// How it had ended, if `purge` has removed its executions.
    pub purged_status: Option<Status>,
}

const INSTANCES: &str = "SELECT job_instance_id, create_time, previous_context, purged_status FROM job_instance";

fn instance(row: &rusqlite::Row) -> Result<Instance> {
    let purged_status = row.get_ref(3)?.as_str_or_null()?.map(str::parse).transpose().map_err(Error::fatal)?;
    Ok(Instance {
        id: row.get(0)?,
        launched_at: time(row, 1)?.unwrap_or_default(),
        previous: json(row, 2)?,
        purged_status,
    })
}

impl Tables<'_> {
    /// Every job that has been launched, by name, with the file it was last launched from.
    pub fn jobs(&self) -> Result<Vec<(String, PathBuf)>> {
        self.all("SELECT job_name, file FROM job ORDER BY job_name", [], |row| {
            Ok((row.get(0)?, row.get::<_, String>(1)?.into()))
        })
    }

    /// The parameters of the job's latest instance.
    pub fn latest_params(&self, job: &str) -> Result<Context> {
        Ok(self
            .first("SELECT latest_params FROM job WHERE job_name = ?1", [job], |row| json(row, 0))?
            .unwrap_or_default())
    }

    /// For each key of the job context, its value in the newest completed instance that set it.
    pub fn sealed_watermarks(&self, job: &str) -> Result<Context> {
        let sql = "SELECT key, value FROM job_watermark WHERE job_name = ?1 ORDER BY job_instance_id, key";
        Ok(self.all(sql, [job], |row| Ok((row.get::<_, String>(0)?, json(row, 1)?)))?.into_iter().collect())
    }

    /// The same, opened as far as the key alone can.
    pub fn watermarks(&self, job: &str) -> Result<Context> {
        Ok(Secrets::new(self.sealing_key()?).unseal_context(&self.sealed_watermarks(job)?))
    }

    /// A null doesn't replace a watermark: a run that found no new rows has no new maximum.
    pub(super) fn set_watermarks(&self, job: &str, instance_id: i64, context: &Context) -> Result<()> {
        let sql = "INSERT INTO job_watermark VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
                   SET value = excluded.value, job_instance_id = excluded.job_instance_id WHERE job_instance_id <= excluded.job_instance_id";
        let mut set = context.iter().filter(|(_, value)| !value.is_null());
        set.try_for_each(|(key, value)| {
            self.execute(sql, (job, key, serde_json::to_string(value)?, instance_id)).map(drop)
        })
    }

    pub fn instance(&self, id: i64) -> Result<Instance> {
        let found = self.first(&format!("{INSTANCES} WHERE job_instance_id = ?1"), [id], instance)?;
        found.ok_or_else(|| Error::fatal(format_args!("instance {id} is missing")))
    }

    /// The newest instance with these identifying values. The empty key, of a job with none, matches nothing.
    pub fn instance_with_key(&self, job: &str, key: &str) -> Result<Option<Instance>> {
        let sql = format!(
            "{INSTANCES} WHERE job_name = ?1 AND job_key = ?2 AND job_key <> '' ORDER BY job_instance_id DESC LIMIT 1"
        );
        self.first(&sql, [job, key], instance)
    }

    /// The hash of its identifying values, or empty if it has none.
    pub fn key_of_instance(&self, instance_id: i64) -> Result<String> {
        let sql = "SELECT job_key FROM job_instance WHERE job_instance_id = ?1";
        Ok(self.first(sql, [instance_id], scalar)?.unwrap_or_default())
    }

    /// Gives the instance its id.
    pub fn create_instance(
        &self,
        job: &str,
        key: &str,
        instance: &mut Instance,
        params: &Context,
        file: &Path,
    ) -> Result<()> {
        self.execute(
            "REPLACE INTO job VALUES (?1, ?2, ?3)",
            (job, file.to_string_lossy(), serde_json::to_string(params)?),
        )?;
        instance.id = self.insert(
            "INSERT INTO job_instance (job_name, job_key, create_time, previous_context) VALUES (?1, ?2, ?3, ?4)",
            (job, key, stamp(instance.launched_at), serde_json::to_string(&instance.previous)?),
        )?;
        Ok(())
    }
}
