//! Tells live runs from killed ones, and marks the killed. A run holds a locked file from before its row
//! commits until after its end is recorded; the system drops the lock when the process dies.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::ErrorKind,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use chrono::{DateTime, Utc};

use super::{Durability, Repository, Tables, scalar};
use crate::domain::{At, Result, Stop, stamp};

/// The supervisor of a killed run gives its commands 5 s, and then kills them.
const COMMANDS_END_WITHIN: Duration = Duration::from_secs(15);

const KILLED: &str = "the process ended without finishing (killed, or the machine went down)";

/// Proof that this process runs an execution.
pub(crate) struct Ownership {
    lock: File,
    locks: PathBuf,
    execution_id: i64,
}

fn owner_file(locks: &Path, execution_id: i64) -> PathBuf {
    locks.join(format!("{execution_id}.owner"))
}

fn commands_file(locks: &Path, execution_id: i64) -> PathBuf {
    locks.join(format!("{execution_id}.commands"))
}

fn take(path: &Path) -> Result<File> {
    File::create(path).and_then(|file| file.lock().map(|()| file)).at(path.display())
}

/// Probes take shared locks, so that one probe never looks like an owner to another.
fn is_held(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock | TryLockError::Error(_))),
        Err(error) => error.kind() != ErrorKind::NotFound,
    }
}

impl Ownership {
    pub(super) fn take(locks: &Path, execution_id: i64) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(locks)?;
        Ok(Self { lock: take(&owner_file(locks, execution_id))?, locks: locks.into(), execution_id })
    }

    /// A second lock, for the supervisor, which outlives a killed run until its commands are gone.
    pub fn lock_for_commands(&self) -> Result<File> {
        take(&commands_file(&self.locks, self.execution_id))
    }

    /// Notes that the run is still alive, so that a killed one gets the right end time.
    pub fn heartbeat(&self) {
        let _ = self.lock.set_modified(SystemTime::now());
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        let _ = fs::remove_file(commands_file(&self.locks, self.execution_id));
        let _ = fs::remove_file(owner_file(&self.locks, self.execution_id));
    }
}

impl Repository {
    /// Marks killed runs FAILED, and tells whether there were any. Without any it only reads.
    pub fn recover(&self) -> Result<bool> {
        let found = !self.read(|tables| tables.killed())?.is_empty();
        if found {
            self.write(Durability::Buffered, |tables| tables.recover())?;
        }
        Ok(found)
    }

    /// Waits until no command of a killed run of this job is left, so that none runs beside its own restart.
    pub fn await_orphans(&self, job: &str, stop: &Stop) -> Result<()> {
        let names = fs::read_dir(&self.locks)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        for id in names.filter_map(|name| name.strip_suffix(".commands")?.parse::<i64>().ok()) {
            let sql = "SELECT job_name = ?2 FROM job_execution WHERE job_execution_id = ?1 AND end_time IS NOT NULL";
            let Some(is_ours) = self.read(|tables| tables.first(sql, (id, job), scalar::<bool>))? else { continue };
            let (file, start) = (commands_file(&self.locks, id), Instant::now());
            while is_ours && is_held(&file) && start.elapsed() < COMMANDS_END_WITHIN {
                stop.sleep(Stop::POLL)?;
            }
            if !is_held(&file) {
                let _ = fs::remove_file(file);
            }
        }
        Ok(())
    }
}

impl Tables<'_> {
    fn killed(&self) -> Result<Vec<i64>> {
        let running = "SELECT job_execution_id FROM job_execution WHERE status IN ('STARTING', 'STARTED', 'STOPPING')";
        Ok(self.all(running, [], scalar)?.into_iter().filter(|id| !is_held(&owner_file(self.locks, *id))).collect())
    }

    /// Must be called in a writing transaction, in which no run can begin or end.
    pub fn recover(&self) -> Result<()> {
        for id in self.killed()? {
            let owner = owner_file(self.locks, id);
            let last_seen =
                fs::metadata(&owner).and_then(|file| file.modified()).map(DateTime::<Utc>::from).unwrap_or_default();
            let latest = "SELECT max(?2, last_updated, coalesce((SELECT max(last_updated) FROM step_execution WHERE job_execution_id = ?1), ''))
                          FROM job_execution WHERE job_execution_id = ?1";
            let end: Option<String> = self.first(latest, (id, stamp(last_seen)), scalar)?;

            let mut open: Vec<(i64, String)> = self.all(
                "UPDATE step_execution SET status = 'FAILED', exit_code = 'FAILED', exit_message = ?2, end_time = ?3, last_updated = ?3,
                    version = version + 1, revision = (SELECT max(revision) + 1 FROM step_execution WHERE job_execution_id = ?1)
                 WHERE job_execution_id = ?1 AND end_time IS NULL RETURNING step_execution_id, step_name",
                (id, format!("interrupted: {KILLED}"), &end),
                |row| Ok((row.get(0)?, row.get(1)?)),
            )?;
            open.sort();
            let place = open.pop().map(|(_, step)| format!(" in step {step}")).unwrap_or_default();
            self.execute(
                "UPDATE job_execution SET status = 'FAILED', exit_code = 'FAILED', exit_message = ?2, end_time = ?3, last_updated = ?3,
                    was_killed = 1, version = version + 1 WHERE job_execution_id = ?1",
(id, format!("interrupted{place}: {KILLED}"), &end),
            )?;
            let _ = fs::remove_file(owner);
        }
        Ok(())
    }
}
