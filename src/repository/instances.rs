//! Jobs and their instances.

use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};

use super::{Tables, json, scalar, time};
use crate::domain::{Context, Error, Result, Status, Track, now, schedule::InstanceSlot, stamp};

#[derive(Clone, Debug, Default)]
pub(crate) struct Instance {
    pub id: i64,
    pub launched_at: DateTime<Utc>,
    /// What `previous.context` gives, fixed when the instance began.
    pub previous: Context,
    /// How it had ended, if `purge` has removed its executions.
    pub purged_status: Option<Status>,
    /// None too if it held a secret, or version 1 purged it.
    pub purged_exit_status: Option<String>,
    pub slot: Option<InstanceSlot>,
    pub profile: Option<String>,
    /// What a job without profiles passes on to its children.
    pub child_profile: Option<String>,
    /// The name under which its watermarks and slots are kept.
    pub track: String,
}

impl Instance {
    /// One that is yet to be created.
    pub fn new(tables: &Tables, track: &Track, slot: Option<InstanceSlot>) -> Result<Self> {
        let (job, profile, track) = (&track.job, track.profile.clone(), tables.track_name(track)?);
        let previous = match slot {
            Some(InstanceSlot { time, is_backfill: true }) => tables.sealed_watermarks_before(job, &track, time)?,
            _ => tables.sealed_watermarks(&track)?,
        };
        Ok(Self { launched_at: now(), previous, slot, profile, track, ..Self::default() })
    }

    /// The profile of its children.
    pub fn choice(&self) -> Option<&str> {
        self.profile.as_deref().or(self.child_profile.as_deref())
    }

    /// What `current_timestamp` gives.
    pub fn logical_time(&self) -> DateTime<Utc> {
        self.slot.map_or(self.launched_at, |slot| slot.time)
    }
}

const INSTANCES: &str = "SELECT job_instance_id, create_time, previous_context, purged_status, purged_exit_code,
    slot_time, is_backfill, profile, child_profile, coalesce(track, job_name) FROM job_instance";

fn instance(row: &rusqlite::Row) -> Result<Instance> {
    let purged_status = row.get_ref(3)?.as_str_or_null()?.map(str::parse).transpose().map_err(Error::fatal)?;
    let is_backfill = row.get(6)?;
    Ok(Instance {
        id: row.get(0)?,
        launched_at: time(row, 1)?.unwrap_or_default(),
        previous: json(row, 2)?,
        purged_status,
        purged_exit_status: row.get(4)?,
        slot: time(row, 5)?.map(|time| InstanceSlot { time, is_backfill }),
        profile: row.get(7)?,
        child_profile: row.get(8)?,
        track: row.get(9)?,
    })
}

impl Tables<'_> {
    /// Every job that has been launched, by name, with the file it was last launched from.
    pub fn jobs(&self) -> Result<Vec<(String, PathBuf)>> {
        self.all("SELECT job_name, file FROM job ORDER BY job_name", [], |row| {
            Ok((row.get(0)?, row.get::<_, String>(1)?.into()))
        })
    }

    /// The parameters of the track's latest instance.
    pub fn latest_params(&self, track: &str) -> Result<Context> {
        let sql = "SELECT latest_params FROM job_track WHERE track = ?1 AND job_name <> ?1
                   UNION ALL SELECT latest_params FROM job WHERE job_name = ?1";
        Ok(self.first(sql, [track], |row| json(row, 0))?.unwrap_or_default())
    }

    pub fn instance(&self, id: i64) -> Result<Instance> {
        let found = self.first(&format!("{INSTANCES} WHERE job_instance_id = ?1"), [id], instance)?;
        found.ok_or_else(|| Error::fatal(format_args!("instance {id} is missing")))
    }

    /// The track's newest instance with these identifying values. The empty key, of a job with none, matches nothing.
    pub fn instance_with_key(&self, job: &str, track: &str, key: &str) -> Result<Option<Instance>> {
        let sql = format!(
            "{INSTANCES} WHERE job_name = ?1 AND job_key = ?2 AND job_key <> '' AND coalesce(track, job_name) = ?3
             ORDER BY job_instance_id DESC LIMIT 1"
        );
        self.first(&sql, [job, key, track], instance)
    }

    pub fn status_of_instance(&self, instance: &Instance) -> Result<Option<Status>> {
        Ok(self.latest_of_instance(instance.id)?.map(|latest| latest.status).or(instance.purged_status))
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
        let track = Some(&instance.track).filter(|track| *track != job);
        let sql = "INSERT INTO job VALUES (?1, ?2, '{}') ON CONFLICT DO UPDATE SET file = ?2";
        self.execute(sql, (job, file.to_string_lossy()))?;
        let sql = match track {
            Some(_) => "UPDATE job_track SET latest_params = ?2 WHERE track = ?1",
            None => "UPDATE job SET latest_params = ?2 WHERE job_name = ?1",
        };
        self.execute(sql, (&instance.track, serde_json::to_string(params)?))?;
        let (slot, is_backfill) =
            instance.slot.map_or((None, false), |slot| (Some(stamp(slot.time)), slot.is_backfill));
        instance.id = self.insert(
            "INSERT INTO job_instance (job_name, job_key, create_time, previous_context, slot_time, is_backfill, track)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
            (
                job,
                key,
                stamp(instance.launched_at),
                serde_json::to_string(&instance.previous)?,
                slot,
                is_backfill,
                track,
            ),
        )?;
        Ok(())
    }

    pub fn save_profile(&self, instance: &Instance) -> Result<()> {
        let sql = "UPDATE job_instance SET profile = ?2, child_profile = ?3 WHERE job_instance_id = ?1";
        self.execute(sql, (instance.id, &instance.profile, &instance.child_profile)).map(drop)
    }

    pub fn has_children(&self, instance_id: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM job_execution JOIN step_execution USING (job_execution_id)
                   WHERE job_instance_id = ?1 AND child_execution_id IS NOT NULL";
        Ok(self.first(sql, [instance_id], |_| Ok(()))?.is_some())
    }
}
