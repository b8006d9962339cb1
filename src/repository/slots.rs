//! Slots. Triggers keep each in step with the latest execution of its instance.

use std::collections::HashMap;

use rusqlite::{Row, params};

use super::{Tables, time};
use crate::domain::{
    Error, Result,
    schedule::{LateCall, Slot, SlotStatus, Time},
    stamp,
};

const COLUMNS: &str = "slot_time, status, reason, job_execution_id, end_time, restart_count, may_restart, is_watched,
    is_late, late_reason, late_call, late_call_error";

fn slot(row: &Row) -> Result<Slot> {
    let late_call = match (row.get_ref(10)?.as_str_or_null()?, row.get(11)?) {
        (None, _) => None,
        (Some("DUE"), _) => Some(LateCall::Due),
        (_, Some(error)) => Some(LateCall::Failed(error)),
        (_, None) => Some(LateCall::Made),
    };
    Ok(Slot {
        time: time(row, 0)?.unwrap_or_default(),
        status: row.get_ref(1)?.as_str()?.parse().map_err(Error::fatal)?,
        reason: row.get(2)?,
        execution_id: row.get(3)?,
        ended_at: time(row, 4)?,
        restart_count: row.get(5)?,
        may_restart: row.get(6)?,
        is_watched: row.get(7)?,
        is_late: row.get(8)?,
        late_reason: row.get(9)?,
        late_call,
    })
}

impl Tables<'_> {
    pub fn slot(&self, track: &str, time: Time) -> Result<Option<Slot>> {
        self.first(
            &format!("SELECT {COLUMNS} FROM slot WHERE job_name = ?1 AND slot_time = ?2"),
            (track, stamp(time)),
            slot,
        )
    }

    /// Of all jobs, the slots that may yet be launched, be restarted, become late or call `on_late`.
    pub fn open_slots(&self) -> Result<Vec<(String, Slot)>> {
        let sql = format!(
            "SELECT {COLUMNS}, job_name FROM slot INDEXED BY slot_open
             WHERE status = 'WAITING' OR may_restart OR is_watched OR late_call = 'DUE'"
        );
        self.all(&sql, [], |row| Ok((row.get("job_name")?, slot(row)?)))
    }

    /// The latest slot at or before `time`, and all that follow it.
    pub fn slots_from(&self, track: &str, time: Time) -> Result<Vec<Slot>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM slot WHERE job_name = ?1
             AND slot_time >= coalesce((SELECT max(slot_time) FROM slot WHERE job_name = ?1 AND slot_time <= ?2), '')"
        );
        self.all(&sql, (track, stamp(time)), slot)
    }

    /// Newest first.
    pub fn recent_slots(&self, track: &str, limit: usize) -> Result<Vec<Slot>> {
        // SQLite would prepare the statement anew for each job if the limit were bound.
        let sql = format!("SELECT {COLUMNS} FROM slot WHERE job_name = ?1 ORDER BY slot_time DESC LIMIT {limit}");
        self.all(&sql, [track], slot)
    }

    /// The earliest that was started, and has neither completed nor been abandoned.
    pub fn first_unfinished_slot(&self, track: &str) -> Result<Option<Slot>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM slot INDEXED BY slot_unfinished WHERE job_name = ?1
             AND status IN ('STARTING', 'STARTED', 'STOPPING', 'STOPPED', 'FAILED') ORDER BY slot_time LIMIT 1"
        );
        self.first(&sql, [track], slot)
    }

    pub fn late_slot_counts(&self) -> Result<HashMap<String, u64>> {
        self.counts("SELECT job_name, count(*) FROM slot INDEXED BY slot_late WHERE is_late GROUP BY job_name")
    }

    pub fn missed_slot_counts(&self) -> Result<HashMap<String, u64>> {
        self.counts(
            "SELECT job_name, count(*) FROM slot INDEXED BY slot_missed WHERE status = 'MISSED' GROUP BY job_name",
        )
    }

    fn counts(&self, sql: &str) -> Result<HashMap<String, u64>> {
        Ok(self.all(sql, [], |row| Ok((row.get(0)?, row.get::<_, i64>(1)? as u64)))?.into_iter().collect())
    }

    /// The slot must have been read in this transaction, if it was there.
    pub fn save_slot(&self, track: &str, slot: &Slot) -> Result<()> {
        let (call, call_error) = match &slot.late_call {
            None => (None, None),
            Some(LateCall::Due) => (Some("DUE"), None),
            Some(LateCall::Made) => (Some("MADE"), None),
            Some(LateCall::Failed(error)) => (Some("FAILED"), Some(error)),
        };
        let Slot { reason, execution_id, restart_count, may_restart, is_watched, is_late, late_reason, .. } = slot;
        let (time, status, end) = (stamp(slot.time), slot.status.as_str(), slot.ended_at.map(stamp));
        let values = "?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13";
        let sql = format!(
            "INSERT INTO slot (job_name, {COLUMNS}) VALUES (?1, {values}) ON CONFLICT DO UPDATE SET ({COLUMNS}) = ({values})"
        );
        let bound = params![
            track,
            time,
            status,
            reason,
            execution_id,
            end,
            restart_count,
            may_restart,
            is_watched,
            is_late,
            late_reason,
            call,
            call_error
        ];
        self.execute(&sql, bound).map(drop)
    }

    /// From now on the slot stands as this instance does.
    pub fn link_slot(&self, track: &str, time: Time, instance_id: i64) -> Result<Slot> {
        let latest = self.latest_of_instance(instance_id)?;
        let status = latest.as_ref().map(|latest| latest.status).or(self.instance(instance_id)?.purged_status);
        let status = SlotStatus::Launched(status.ok_or_else(|| Error::fatal("an instance has no execution"))?);
        let before = self.slot(track, time)?.unwrap_or_default();
        let linked = Slot {
            time,
            status,
            reason: None,
            execution_id: latest.as_ref().map(|latest| latest.id),
            ended_at: latest.and_then(|latest| latest.ended_at),
            may_restart: false,
            is_watched: before.is_watched && status != SlotStatus::COMPLETED,
            is_late: before.is_late && status.is_unfinished(),
            ..before
        };
        self.save_slot(track, &linked)?;
        let sql = "UPDATE slot SET restart_count = iif(job_instance_id = ?3, restart_count, 0), job_instance_id = ?3
                   WHERE job_name = ?1 AND slot_time = ?2";
        self.execute(sql, (track, stamp(time), instance_id)).map(|_| linked)
    }

    /// The times of the slots that stand as this instance does. Several can, if their identifying values are the same.
    pub fn slots_of_instance(&self, instance_id: i64) -> Result<Vec<Time>> {
        let sql = "SELECT slot_time FROM slot WHERE job_instance_id = ?1";
        self.all(sql, [instance_id], |row| Ok(time(row, 0)?.unwrap_or_default()))
    }
}
