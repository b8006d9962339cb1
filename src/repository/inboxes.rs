//! The files that inboxes have taken up, and the contents that they have loaded.

use serde::{Deserialize, Serialize};

use super::{Tables, json, scalar};
use crate::domain::{Result, now, stamp};

/// One inbox step of one instance.
pub(crate) struct InboxKey {
    /// The job in its profile, under which an inbox's memory is kept.
    pub track: String,
    pub step_id: String,
    pub instance_id: i64,
    /// As it is recorded, which within partitions is more than its id.
    pub step_name: String,
}

/// How far a file has got, from its plan to its move.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct HeldFile {
    /// Each content that it had when an execution took it up, the oldest first.
    pub sightings: Vec<Sighting>,
    /// Where it goes once its partition has completed.
    pub fate: Fate,
    /// Which of the numbered names it is given there, once that is chosen.
    pub number: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sighting {
    pub execution_id: i64,
    pub digest: String,
    /// While a server gives this, the content need not be fetched again.
    pub proof: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fate {
    #[default]
    Done,
    Duplicate,
    Rejected,
    /// It stays, for another run.
    Left,
}

/// Whose a file is.
pub(crate) struct Holder {
    pub file_name: String,
    pub instance_id: i64,
    /// The latest of that instance.
    pub execution_id: i64,
}

const LATEST: &str =
    "(SELECT max(job_execution_id) FROM job_execution WHERE job_instance_id = inbox_file.job_instance_id)";
const OWN_FILE: &str = "job_instance_id = ?1 AND step_name = ?2 AND path_hash = ?3";

fn is_unfinished() -> String {
    format!(
        "EXISTS (SELECT 1 FROM job_execution WHERE job_execution_id = {LATEST} AND status NOT IN ('COMPLETED', 'ABANDONED'))"
    )
}

impl Tables<'_> {
    fn holder(&self, condition: &str, params: impl rusqlite::Params) -> Result<Option<Holder>> {
        let unfinished = is_unfinished();
        let sql =
            format!("SELECT file_name, job_instance_id, {LATEST} FROM inbox_file WHERE {condition} AND {unfinished}");
        self.first(&sql, params, |row| {
            Ok(Holder { file_name: row.get(0)?, instance_id: row.get(1)?, execution_id: row.get(2)? })
        })
    }

    /// Before a new plan: lets go of this step's earlier files, and of those of instances that have ended.
    pub fn release_files(&self, inbox: &InboxKey) -> Result<()> {
        let sql = format!(
            "DELETE FROM inbox_file WHERE (job_instance_id = ?1 AND step_name = ?2) OR NOT {}",
            is_unfinished()
        );
        self.execute(&sql, (inbox.instance_id, &inbox.step_name)).map(drop)
    }

    /// Makes a file this step's, or tells whose it is. Another job's hold counts too, but not another profile's.
    pub fn hold_file(&self, inbox: &InboxKey, path_hash: &str, file_name: &str) -> Result<Option<Holder>> {
        let job_of = |id: &str| format!("(SELECT job_name FROM job_instance WHERE job_instance_id = {id})");
        let condition = format!(
            "path_hash = ?1 AND (job_name = ?2 OR {} <> {})",
            job_of("inbox_file.job_instance_id"),
            job_of("?3")
        );
        let holder = self.holder(&condition, (path_hash, &inbox.track, inbox.instance_id))?;
        if holder.is_none() {
            let sql = "INSERT INTO inbox_file (job_instance_id, step_name, path_hash, job_name, step_id, file_name)
                       VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
            self.execute(
                sql,
                (inbox.instance_id, &inbox.step_name, path_hash, &inbox.track, &inbox.step_id, file_name),
            )?;
        }
        Ok(holder)
    }

    /// None once it has been put away.
    pub fn held_file(&self, inbox: &InboxKey, path_hash: &str) -> Result<Option<HeldFile>> {
        let sql = format!("SELECT state FROM inbox_file WHERE {OWN_FILE}");
        self.first(&sql, (inbox.instance_id, &inbox.step_name, path_hash), |row| json(row, 0))
    }

    pub fn save_held_file(&self, inbox: &InboxKey, path_hash: &str, file: &HeldFile) -> Result<()> {
        let loading = file.sightings.last().filter(|_| file.fate == Fate::Done).map(|sighting| &sighting.digest);
        let sql = format!("UPDATE inbox_file SET digest = ?4, state = ?5 WHERE {OWN_FILE}");
        let state = serde_json::to_string(file)?;
        self.execute(&sql, (inbox.instance_id, &inbox.step_name, path_hash, loading, state)).map(drop)
    }

    pub fn release_file(&self, inbox: &InboxKey, path_hash: &str) -> Result<()> {
        let sql = format!("DELETE FROM inbox_file WHERE {OWN_FILE}");
        self.execute(&sql, (inbox.instance_id, &inbox.step_name, path_hash)).map(drop)
    }

    /// Another file with this content, which the step has begun to load and not finished.
    pub fn unfinished_twin(&self, inbox: &InboxKey, path_hash: &str, digest: &str) -> Result<Option<Holder>> {
        let condition = format!("digest = ?4 AND job_name = ?5 AND step_id = ?6 AND NOT ({OWN_FILE})");
        self.holder(&condition, (inbox.instance_id, &inbox.step_name, path_hash, digest, &inbox.track, &inbox.step_id))
    }

    /// The name under which the step first took this content.
    pub fn taken_as(&self, inbox: &InboxKey, digest: &str) -> Result<Option<String>> {
        let sql = "SELECT file_name FROM inbox_content WHERE job_name = ?1 AND step_id = ?2 AND digest = ?3";
        self.first(sql, (&inbox.track, &inbox.step_id, digest), scalar)
    }

    pub fn remember_content(&self, inbox: &InboxKey, digest: &str, file_name: &str) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO inbox_content VALUES (?1, ?2, ?3, ?4, ?5)";
        self.execute(sql, (&inbox.track, &inbox.step_id, digest, file_name, stamp(now()))).map(drop)
    }

    /// Lets a step's end be recorded again, by the process that has just recorded it.
    pub fn reopen_step(&self, step_id: i64) -> Result<()> {
        self.execute("UPDATE step_execution SET end_time = NULL WHERE step_execution_id = ?1", [step_id]).map(drop)
    }
}
