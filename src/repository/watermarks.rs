//! The values behind `previous.context`.

use super::{Instance, Tables, json, scalar};
use crate::domain::{Context, Result, Secrets, schedule::Time, stamp};

impl Tables<'_> {
    /// For each key of the job context, its value in the newest completed instance that set it.
    pub fn sealed_watermarks(&self, track: &str) -> Result<Context> {
        let sql = "SELECT key, value FROM job_watermark WHERE job_name = ?1 ORDER BY job_instance_id, key";
        Ok(self.all(sql, [track], |row| Ok((row.get::<_, String>(0)?, json(row, 1)?)))?.into_iter().collect())
    }

    /// The same, opened as far as the key alone can.
    pub fn watermarks(&self, track: &str) -> Result<Context> {
        Ok(Secrets::new(self.sealing_key()?).unseal_context(&self.sealed_watermarks(track)?))
    }

    /// The watermarks as they would be if only the instances before this slot had run, in order.
    /// The search ends at a slot that was purged, because what is older than that is out of date.
    pub fn sealed_watermarks_before(&self, job: &str, track: &str, slot: Time) -> Result<Context> {
        let sql = "SELECT typed_context, coalesce(slot_time, job_instance.create_time)
            FROM job_instance INDEXED BY job_instance_by_time
            CROSS JOIN job_execution INDEXED BY job_execution_by_instance USING (job_instance_id)
            CROSS JOIN job_execution_context USING (job_execution_id)
            WHERE job_instance.job_name = ?1 AND coalesce(slot_time, job_instance.create_time) < ?2 AND status = 'COMPLETED'
            AND coalesce(track, job_instance.job_name) = ?3
            ORDER BY coalesce(slot_time, job_instance.create_time) DESC, job_instance.job_instance_id DESC";
        let (latest, mut found, mut reached) = (self.sealed_watermarks(track)?, Context::default(), stamp(slot));
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut instances = statement.query((job, &reached, track))?;
        while latest.iter().any(|(key, _)| found.get(key).is_none())
            && let Some(instance) = instances.next()?
        {
            let time: String = instance.get(1)?;
            if self.has_purged_slot_between(track, &time, &reached)? {
                break;
            }
            for (key, value) in json::<Context>(instance, 0)?.iter() {
                if !value.is_null() && found.get(key).is_none() {
                    found.set(key, value.clone());
                }
            }
            reached = time;
        }
        Ok(found)
    }

    fn has_purged_slot_between(&self, track: &str, after: &str, before: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM slot WHERE job_name = ?1 AND slot_time > ?2 AND slot_time < ?3
                   AND status = 'COMPLETED' AND job_execution_id IS NULL";
        Ok(self.first(sql, (track, after, before), |_| Ok(()))?.is_some())
    }

    /// A null doesn't replace a watermark: a run that found no new rows has no new maximum.
    pub(super) fn set_watermarks(&self, instance_id: i64, context: &Context) -> Result<()> {
        let instance = self.instance(instance_id)?;
        let track = &instance.track;
        for (key, value) in context.iter().filter(|(_, value)| !value.is_null()) {
            if self.may_set_watermark(track, key, &instance)? {
                let value = serde_json::to_string(value)?;
                self.execute("REPLACE INTO job_watermark VALUES (?1, ?2, ?3, ?4)", (track, key, value, instance_id))?;
                let reach = "INSERT INTO job_watermark_time VALUES (?1, ?2, ?3)
                             ON CONFLICT DO UPDATE SET reached_time = max(reached_time, ?3)";
                self.execute(reach, (track, key, stamp(instance.logical_time())))?;
            }
        }
        Ok(())
    }

    /// A backfill goes by its slot. Any other instance wins if it is the newer, or belongs to a later time.
    fn may_set_watermark(&self, track: &str, key: &str, instance: &Instance) -> Result<bool> {
        let sql = "SELECT iif(?5, 0, job_instance_id <= ?3) OR coalesce(reached_time < ?4 OR (?5 AND reached_time = ?4), 0)
                   FROM job_watermark LEFT JOIN job_watermark_time USING (job_name, key) WHERE job_name = ?1 AND key = ?2";
        let is_backfill = instance.slot.is_some_and(|slot| slot.is_backfill);
        let bound = (track, key, instance.id, stamp(instance.logical_time()), is_backfill);
        Ok(self.first(sql, bound, scalar)?.unwrap_or(true))
    }
}
