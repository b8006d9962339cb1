//! Removes old history, and gives its space back.

use std::collections::{BTreeSet, HashMap};

use chrono::{DateTime, Utc};

use super::{Durability, Repository, Tables, scalar};
use crate::domain::{Result, stamp};

/// Each transaction is short, so that running jobs never wait long for the repository.
const INSTANCES_PER_TRANSACTION: usize = 2000;
const PAGES_PER_TRANSACTION: u32 = 5000;

impl Repository {
    /// Gives the numbers of instances and executions that were removed, or in a dry run would be.
    pub fn purge(&self, before: DateTime<Utc>, dry_run: bool) -> Result<(u64, u64)> {
        let instances: Vec<i64> = self.read(|tables| tables.purgeable(before))?.into_iter().collect();
        let mut executions = 0;
        for batch in instances.chunks(INSTANCES_PER_TRANSACTION) {
            let ids = serde_json::to_string(batch)?;
            let count = format!("SELECT count(*) FROM job_execution WHERE {AMONG}");
            executions += self.read(|tables| tables.first(&count, [&ids], scalar::<u32>))?.map_or(0, u64::from);
            if !dry_run {
                self.write(Durability::Buffered, |tables| tables.remove(&ids))?;
                let_others_in();
            }
        }
        if !dry_run {
            self.give_back_space()?;
        }
        Ok((instances.len() as u64, executions))
    }

    fn give_back_space(&self) -> Result<()> {
        let unused =
            "DELETE FROM job_definition WHERE job_definition_id NOT IN (SELECT job_definition_id FROM job_execution)";
        self.write(Durability::Buffered, |tables| tables.execute(unused, []))?;
        // The pragma gives one row for each page that it frees.
        let vacuum = format!("PRAGMA incremental_vacuum({PAGES_PER_TRANSACTION})");
        while !self.write(Durability::Buffered, |tables| tables.all(&vacuum, [], |_| Ok(())))?.is_empty() {
            let_others_in();
        }
        Ok(self.connection.lock().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}

/// SQLite's lock has no queue: a waiting run gets it only if it is free for a moment.
fn let_others_in() {
    std::thread::sleep(std::time::Duration::from_millis(10));
}

const AMONG: &str = "job_instance_id IN (SELECT value FROM json_each(?1))";

impl Tables<'_> {
    /// Instances that completed or were abandoned before then, except the children of those that stay.
    fn purgeable(&self, before: DateTime<Utc>) -> Result<BTreeSet<i64>> {
        let ended = "SELECT job_instance_id FROM job_execution WHERE status IN ('COMPLETED', 'ABANDONED') AND last_updated <= ?1";
        let mut old: BTreeSet<i64> = self.all(ended, [stamp(before)], scalar)?.into_iter().collect();
        let links = "SELECT parent.job_instance_id, child.job_instance_id FROM step_execution AS step
            JOIN job_execution AS parent USING (job_execution_id)
            JOIN job_execution AS child ON child.job_execution_id = step.child_execution_id WHERE step.child_execution_id IS NOT NULL";
        let mut children: HashMap<i64, Vec<i64>> = HashMap::new();
        for (parent, child) in self.all(links, [], |row| Ok((row.get(0)?, row.get(1)?)))? {
            children.entry(parent).or_default().push(child);
        }
        let mut kept: Vec<i64> = children.keys().copied().filter(|parent| !old.contains(parent)).collect();
        while let Some(parent) = kept.pop() {
            kept.extend(children.remove(&parent).unwrap_or_default().into_iter().filter(|child| old.remove(child)));
        }
        Ok(old)
    }

    /// An instance with identifying values keeps its row, which stops `run` from repeating them. So does a slot.
    fn remove(&self, ids: &str) -> Result<()> {
        let latest = "SELECT status, iif(sealed_exit_code IS NULL, exit_code, NULL) FROM job_execution
            WHERE job_instance_id = job_instance.job_instance_id ORDER BY job_execution_id DESC";
        let remember = format!(
            "UPDATE job_instance SET (purged_status, purged_exit_code) = ({latest}), previous_context = '{{}}', version = version + 1"
        );
        self.execute(&format!("UPDATE slot SET job_instance_id = NULL, job_execution_id = NULL WHERE {AMONG}"), [ids])?;
        self.execute(&format!("{remember} WHERE {AMONG} AND job_key <> '' AND purged_status IS NULL"), [ids])?;
        self.execute(&format!("DELETE FROM job_execution WHERE {AMONG}"), [ids])?;
        self.execute(&format!("DELETE FROM job_instance WHERE {AMONG} AND job_key = ''"), [ids]).map(drop)
    }
}
