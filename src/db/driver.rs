//! What a database has to offer. Its SQL stays behind these operations.

use std::{any::Any, ffi::OsStr, path::Path};

use super::{
    dialect::Dialect,
    iso_time::IsoTime,
    load::{LoadField, NewColumn, Rows, TableLoad},
    sql::Statement,
};
use crate::{
    domain::{Context, Error, Result, Stop, Type, Value, Zone},
    store::Confinement,
};

pub(super) const CHECKPOINT_TABLE: &str = "batch_tui_checkpoint";
/// What a step waits for while a server is silent. The client can't tell why it is.
pub(super) const SILENT_SERVER: &str = "the database, which is at work or waits for a lock";

pub(super) trait Driver: Sync {
    /// The schemes of its URLs, the usual one first. A database that is a file has none.
    fn schemes(&self) -> &'static [&'static str];
    fn dialect(&self) -> &'static Dialect;
    fn connect(&self, options: &ConnectOptions) -> Result<Box<dyn Connection>>;
}

pub(super) struct ConnectOptions<'a> {
    /// The URL, or the file's path.
    pub db: &'a OsStr,
    /// The job's folder, at which relative paths start.
    pub folder: &'a Path,
    pub confinement: &'a Confinement,
    /// Allows a file that doesn't exist yet.
    pub create: bool,
    pub stop: &'a Stop,
    /// The zone of clock times that have no offset.
    pub zone: Zone,
}

/// Errors say whether they are a row's fault (constraint), may pass (transient), or are fatal.
/// A table's name is given as the job spells it.
pub(crate) trait Connection: Send {
    fn dialect(&self) -> &'static Dialect;
    /// The driver's own state, for the [`Load`]s that it has made.
    fn session(&mut self) -> &mut dyn Any;
    /// Something doubtful that the database was left to decide, for the user to hear of.
    fn take_warning(&mut self) -> Option<String> {
        None
    }

    fn begin(&mut self, writes: bool) -> Result<()>;
    fn commit(&mut self) -> Result<()>;
    /// A failure here means a lost connection, which rolls back by itself.
    fn rollback(&mut self);
    /// Runs SQL that has no parameters and no result.
    fn run(&mut self, sql: &str) -> Result<()>;
    /// Runs one statement to its end, and keeps its first `keep` rows. Outside a transaction it commits.
    fn query(&mut self, sql: &str, parameters: &[Value], keep: usize) -> Result<Answer>;

    /// Whether the open transaction has changed anything.
    fn has_changes(&mut self) -> Result<bool>;
    /// Gets ready to run a script in one transaction, or refuses it. Runs the settings at its start that have to come
    /// before the transaction, and gives their positions.
    fn prepare_script(&mut self, _script: &[Statement]) -> Result<Vec<usize>> {
        Ok(Vec::new())
    }

    /// The columns of a query, without running it.
    fn describe(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Column>>;
    /// Empty if no row has a key in the range.
    fn greatest_key(&mut self, sql: &str, parameters: &[Value], keyset: &Keyset) -> Result<Row>;
    /// Fixes a query's result, to be fetched in pages while others write to the database. It takes up the connection.
    fn open_cursor(&mut self, sql: &str, parameters: &[Value], keyset: &Keyset) -> Result<()>;
    /// The next rows; none at the end. With a key, a row's columns are followed by the key, as the database has it,
    /// and by a value that is null unless the next row has the same key.
    fn fetch(&mut self, columns: &[Column]) -> Result<Vec<Result<Row>>>;

    /// The names of a table's columns; None if there is no such table.
    fn column_names(&mut self, table: &str) -> Result<Option<Vec<String>>>;
    /// Commits the table, with a unique `key` if there is one, unless another connection has just done so.
    fn create_table(&mut self, table: &str, columns: &[NewColumn], key: &[String]) -> Result<()>;
    fn prepare_table(&mut self, load: &TableLoad) -> Result<Box<dyn Load>>;
    /// The fields are the parameters of the first statement, then those of the second, and so on.
    fn prepare_statements(&mut self, statements: &[Statement], fields: &[LoadField]) -> Result<Box<dyn Load>>;

    fn checkpoint_sql(&self) -> &'static CheckpointSql;
    /// In the open transaction, unless it exists.
    fn create_checkpoint_table(&mut self) -> Result<()>;
    /// As SQL names them: the one that the plain name means, and then any that a script may have used.
    fn checkpoint_tables(&mut self) -> Result<Vec<String>>;
    /// Marks this connection as an attempt's, and ends what earlier attempts left in mid-transaction.
    fn displace(&mut self, _owner: Owner) {}
    /// For a database that can lose committed rows but not their checkpoint: fails if the owner's may be lost, and
    /// watches over those that this connection commits. Called in the transaction that claims the checkpoint.
    fn guard_rows(&mut self, _owner: Owner) -> Result<()> {
        Ok(())
    }
}

/// A prepared way to write rows, which serves every connection to its database.
pub(crate) trait Load: Send + Sync {
    /// The positions of the fields whose values need `check`.
    fn checked_fields(&self) -> Vec<usize> {
        Vec::new()
    }
    /// Refuses a value that the database would change without a word.
    fn check(&self, _field: usize, _value: &Value) -> Result<()> {
        Ok(())
    }
    /// Writes in the open transaction, and never ends it.
    fn write(&self, connection: &mut dyn Connection, rows: &dyn Rows) -> Result<()>;
    /// The storage engine of its table, if that is one which keeps rows that are rolled back.
    fn engine_without_rollback(&self) -> Option<&str> {
        None
    }
}

/// The state of a connection whose driver is known.
pub(super) fn session_of<S: Any>(connection: &mut dyn Connection) -> Result<&mut S> {
    connection.session().downcast_mut().ok_or_else(|| Error::fatal("the rows were prepared for another database"))
}

/// Whose checkpoint row it is. The token is drawn when a step starts from scratch; attempts only ever count up.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub token: &'a str,
    pub attempt: i64,
}

/// Statements on `{table}`, with the parameters `:token`, `:attempt`, `:sequence` and `:state`.
/// `claim`, `advance` and `record` change one row, or none if the owner has been overtaken.
pub(crate) struct CheckpointSql {
    /// Makes the row if it is missing, where `claim` and `record` can't.
    pub add: Option<&'static str>,
    pub claim: &'static str,
    pub advance: &'static str,
    pub record: &'static str,
    pub read: &'static str,
    pub forget: &'static str,
}

/// The part of a query's rows to read, in the order of their key. Without a key it is all, in any order.
pub(crate) struct Keyset<'a> {
    pub key: &'a [String],
    /// Empty at the start.
    pub after: &'a [Value<'static>],
    /// Empty for no limit.
    pub up_to: &'a [Value<'static>],
}

impl<'a> Keyset<'a> {
    pub(super) fn bounds(&self) -> impl Iterator<Item = &'a Value<'a>> {
        self.after.iter().chain(self.up_to)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    /// None if the values tell, as they do for bytes.
    pub kind: Option<Type>,
    /// Whether it holds clock times that must each be one instant in the job's zone. One that isn't comes as text.
    pub needs_instants: bool,
}

impl Column {
    pub(super) fn new(name: &str, kind: Option<Type>) -> Self {
        Self { name: name.into(), kind, needs_instants: false }
    }

    /// Refuses a clock time that happens twice, or never.
    pub fn check(&self, value: &Value, zone: Zone) -> Result<()> {
        let Some(time) = value.as_str().filter(|_| self.needs_instants).and_then(IsoTime::parse) else { return Ok(()) };
        let refuse = |fault: Error| {
            Error::invalid(format_args!("column `{}`: {}", self.name, fault.message()))
                .hint("set the job's `timezone` to that of the table, or read the column as text")
        };
        zone.instant(time.clock).map(drop).map_err(refuse)
    }
}

/// The value of a JSON column. A string or a null stays JSON, as it would be none when it is written again.
pub(super) fn read_json(text: &str) -> Option<Value<'_>> {
    Some(match serde_json::from_str(text).map(Value::from_json).ok()? {
        Ok(nested @ Value::Json(_)) => nested,
        Ok(scalar @ (Value::Int(_) | Value::Decimal(_) | Value::Bool(_))) if scalar.to_string() == text => scalar,
        _ => Value::Json(text.trim().into()),
    })
}

pub(crate) type Row = Vec<Value<'static>>;

#[derive(Default)]
pub(crate) struct Answer {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    pub changed: u64,
}

impl Answer {
    pub fn named_rows(&self) -> impl Iterator<Item = Context> {
        self.rows.iter().map(|row| self.columns.iter().map(|column| &*column.name).zip(row.iter().cloned()).collect())
    }
}

/// Commits if the work succeeds, and rolls back if not.
pub(crate) fn transaction<T>(
    connection: &mut dyn Connection,
    writes: bool,
    work: impl FnOnce(&mut dyn Connection) -> Result<T>,
) -> Result<T> {
    let done = connection.begin(writes).and_then(|()| work(connection));
    done.and_then(|result| connection.commit().map(|()| result)).inspect_err(|_| connection.rollback())
}

/// A constraint that fails only at commit can't be traced to one row.
pub(super) fn refused_at_commit(error: Error) -> Error {
    if error.is_skippable() { Error::fatal(format_args!("the database refused to commit: {error}")) } else { error }
}
