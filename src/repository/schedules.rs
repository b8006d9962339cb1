//! How far each schedule has been looked at, and its pauses.

use std::{collections::BTreeMap, path::PathBuf};

use super::{Tables, time};
use crate::domain::{
    Result,
    schedule::{Pause, Time},
    stamp,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SeenSchedule {
    /// None once the file is gone, or has no schedule.
    pub file: Option<PathBuf>,
    /// Every slot up to this time is recorded.
    pub seen_until: Time,
    pub next_slot: Option<Time>,
    /// By the real clock.
    pub looked_at: Time,
}

impl Tables<'_> {
    pub fn seen_schedules(&self) -> Result<BTreeMap<String, SeenSchedule>> {
        let sql = "SELECT job_name, file, seen_until, next_slot_time, look_time FROM schedule";
        let rows = self.all(sql, [], |row| {
            let seen = SeenSchedule {
                file: row.get::<_, Option<String>>(1)?.map(PathBuf::from),
                seen_until: time(row, 2)?.unwrap_or_default(),
                next_slot: time(row, 3)?,
                looked_at: time(row, 4)?.unwrap_or_default(),
            };
            Ok((row.get(0)?, seen))
        })?;
        Ok(rows.into_iter().collect())
    }

    /// The jobs whose schedule a look has seen, in any profile, each with its file.
    pub fn seen_files(&self) -> Result<Vec<(String, PathBuf)>> {
        let sql = "SELECT DISTINCT coalesce(job_track.job_name, schedule.job_name), file
                   FROM schedule LEFT JOIN job_track ON track = schedule.job_name WHERE file IS NOT NULL ORDER BY 1";
        self.all(sql, [], |row| Ok((row.get(0)?, row.get::<_, String>(1)?.into())))
    }

    pub fn save_seen_schedule(&self, track: &str, seen: &SeenSchedule) -> Result<()> {
        let file = seen.file.as_ref().map(|file| file.to_string_lossy());
        let row = (track, file, stamp(seen.seen_until), seen.next_slot.map(stamp), stamp(seen.looked_at));
        self.execute("REPLACE INTO schedule VALUES (?1, ?2, ?3, ?4, ?5)", row).map(drop)
    }

    /// Of all jobs.
    pub fn pauses(&self) -> Result<Vec<(String, Pause)>> {
        self.all("SELECT job_name, start_time, end_time FROM schedule_pause", [], |row| {
            Ok((row.get(0)?, Pause { from: time(row, 1)?.unwrap_or_default(), until: time(row, 2)? }))
        })
    }

    pub fn is_paused(&self, track: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM schedule_pause WHERE job_name = ?1 AND end_time IS NULL";
        Ok(self.first(sql, [track], |_| Ok(()))?.is_some())
    }

    /// Tells whether that changed anything.
    pub fn set_paused(&self, track: &str, is_paused: bool, now: Time) -> Result<bool> {
        let sql = match (self.is_paused(track)?, is_paused) {
            (false, true) => "INSERT INTO schedule_pause VALUES (?1, ?2, NULL)",
            (true, false) => "UPDATE schedule_pause SET end_time = ?2 WHERE job_name = ?1 AND end_time IS NULL",
            _ => return Ok(false),
        };
        self.execute(sql, (track, stamp(now))).map(|_| true)
    }
}
