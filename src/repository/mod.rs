//! The job repository: one SQLite file, shared by any number of runs and consoles. No other code knows its SQL.

mod browsing;
mod executions;
mod inboxes;
mod instances;
mod journal;
mod key_file;
mod liveness;
mod opening;
mod purge;
mod schedules;
mod slots;
mod steps;
mod tracks;
mod watermarks;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Instant,
};

pub(crate) use browsing::{PastRun, Towards, Unfinished};
use chrono::{DateTime, Utc};
pub(crate) use executions::{Definition, Filter, NewExecution};
pub(crate) use inboxes::{Fate, HeldFile, InboxKey, Sighting};
pub(crate) use instances::Instance;
pub(crate) use liveness::Ownership;
use parking_lot::Mutex;
use rusqlite::{Connection, Params, Row, TransactionBehavior};
pub(crate) use schedules::SeenSchedule;

use crate::domain::{At, Context, Failure, Result, Status, mask_sealed, text::shorten};

pub(crate) struct Repository {
    /// As the user gave it.
    path: PathBuf,
    locks: PathBuf,
    key_file: PathBuf,
    /// From when on nothing waits long for another process's lock.
    patient_until: Arc<OnceLock<Instant>>,
    connection: Mutex<Connection>,
}

/// The repository's tables, inside one transaction.
pub(crate) struct Tables<'a> {
    connection: &'a Connection,
    locks: &'a Path,
    key_file: &'a Path,
}

/// Every commit survives a killed process. A power cut may undo the last ones, unless they are synced.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Durability {
    Synced,
    Buffered,
}

impl Repository {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Sees one consistent state, and blocks no writer.
    pub fn read<T>(&self, work: impl FnOnce(&Tables) -> Result<T>) -> Result<T> {
        self.transaction(&mut self.connection.lock(), TransactionBehavior::Deferred, work)
    }

    pub fn write<T>(&self, durability: Durability, work: impl FnOnce(&Tables) -> Result<T>) -> Result<T> {
        let mut connection = self.connection.lock();
        let mode =
            if durability == Durability::Synced { "PRAGMA synchronous = FULL" } else { "PRAGMA synchronous = NORMAL" };
        connection.execute_batch(mode)?;
        self.transaction(&mut connection, TransactionBehavior::Immediate, work)
    }

    fn transaction<T>(
        &self,
        connection: &mut Connection,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Tables) -> Result<T>,
    ) -> Result<T> {
        let done = || {
            let transaction = connection.transaction_with_behavior(behavior)?;
            let result = work(&Tables { connection: &transaction, locks: &self.locks, key_file: &self.key_file })?;
            transaction.commit()?;
            Result::<T>::Ok(result)
        };
        done().at(format_args!("the repository {}", self.path.display()))
    }

    /// Changes whenever another connection commits. It costs next to nothing, so an idle watcher polls only this.
    pub fn data_version(&self) -> Result<i64> {
        Ok(self.connection.lock().pragma_query_value(None, "data_version", |row| row.get(0))?)
    }
}

impl Tables<'_> {
    fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        self.execute(sql, params).map(|_| self.connection.last_insert_rowid())
    }

    fn all<T>(&self, sql: &str, params: impl Params, convert: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
        self.connection.prepare_cached(sql)?.query_and_then(params, convert)?.collect()
    }

    fn first<T>(&self, sql: &str, params: impl Params, convert: impl FnMut(&Row) -> Result<T>) -> Result<Option<T>> {
        self.connection.prepare_cached(sql)?.query_and_then(params, convert)?.next().transpose()
    }
}

fn scalar<T: rusqlite::types::FromSql>(row: &Row) -> Result<T> {
    Ok(row.get(0)?)
}

fn time(row: &Row, column: usize) -> Result<Option<DateTime<Utc>>> {
    Ok(row.get_ref(column)?.as_str_or_null()?.map(str::parse).transpose()?)
}

/// An unknown status is an error, never taken for success.
fn status(row: &Row, column: usize) -> Result<Status> {
    row.get_ref(column)?.as_str()?.parse().map_err(crate::domain::Error::fatal)
}

fn json<T: serde::de::DeserializeOwned + Default>(row: &Row, column: usize) -> Result<T> {
    Ok(row.get_ref(column)?.as_str_or_null()?.map(serde_json::from_str).transpose()?.unwrap_or_default())
}

/// A failure that has no details, because it was a kill or is from schema version 1, counts as fatal.
fn failure(row: &Row, column: usize, status: Status) -> Result<Option<Failure>> {
    Ok(json::<Option<Failure>>(row, column)?.or_else(|| (status == Status::Failed).then(Failure::default)))
}

fn failure_column(failure: &Option<Failure>) -> Result<Option<String>> {
    Ok(failure.as_ref().map(serde_json::to_string).transpose()?)
}

/// The columns short_context, serialized_context and typed_context. Contexts are stored with their secrets sealed.
fn context_columns(context: &Context) -> Result<[String; 3]> {
    let plain = serde_json::to_string(&mask_sealed(context).to_json())?;
    Ok([shorten(&plain, 2499).into_owned(), plain, serde_json::to_string(context)?])
}
