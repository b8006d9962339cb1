//! Connections to the user's SQLite and PostgreSQL databases.

pub(crate) mod checkpoint;
mod postgres;
mod postgres_load;
mod queue;
mod sql;
mod sqlite;
mod sqlite_values;
mod tls;

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
pub(crate) use sql::{Dialect, Sql, Statement, quote};
pub(crate) use sqlite_values::check_digits;

use crate::{
    domain::{Context, Error, Result, Stop, Type, Value, Zone, mask_passwords, text::suggest},
    expr::{Expression, Scope},
    store::real_path,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Address {
    Sqlite(PathBuf),
    Postgres(String),
}

impl Address {
    pub fn new(db: &str, folder: &Path) -> Result<Self> {
        match db.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(db.into())),
            Some((scheme, _)) => Err(Error::fatal(format_args!(
                "`db` can't be a {scheme}:// URL; give a postgres:// URL or the path of a SQLite file"
            ))),
            None if db.is_empty() => Err(Error::fatal("`db` is empty")),
            None => Ok(Self::Sqlite(real_path(&folder.join(db)))),
        }
    }

    /// The file, for a database that is one.
    pub fn file(&self) -> Option<&Path> {
        if let Self::Sqlite(file) = self { Some(file) } else { None }
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Sqlite(_) => Dialect::Sqlite,
            Self::Postgres(_) => Dialect::Postgres,
        }
    }

    /// `create` allows a SQLite file that doesn't exist yet.
    pub fn connect(&self, create: bool, stop: &Stop, zone: Zone) -> Result<Box<dyn Connection>> {
        let connected: Result<Box<dyn Connection>> = match self {
            Self::Sqlite(path) => sqlite::Sqlite::open(path, create, stop).map(|open| Box::new(open) as _),
            Self::Postgres(url) => postgres::Postgres::connect(url, stop, zone).map(|open| Box::new(open) as _),
        };
        connected.map_err(|error| error.at(self))
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sqlite(path) => path.file_name().unwrap_or_default().display().fmt(f),
            Self::Postgres(url) => mask_passwords(url).fmt(f),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    pub kind: Option<Type>,
    /// Whether the column stores text as it is given.
    pub holds_text: bool,
}

pub(crate) type Row = Vec<Value<'static>>;

#[derive(Default)]
pub(crate) struct Answer {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    pub changed: u64,
}

impl Answer {
    pub fn first_value(&self) -> Option<&Value<'static>> {
        self.rows.first()?.first()
    }

    pub fn named_rows(&self) -> impl Iterator<Item = Context> {
        self.rows.iter().map(|row| self.columns.iter().map(|column| &*column.name).zip(row.iter().cloned()).collect())
    }
}

/// Rows on their way into a database, without a copy.
pub(crate) trait Rows {
    fn count(&self) -> usize;
    fn value(&self, row: usize, column: usize) -> Value<'_>;
    /// Appends all the values of some rows. Fetched together, they wait for memory once and not one by one.
    fn gather<'a>(&'a self, rows: Range<usize>, values: &mut Vec<Value<'a>>);
}

/// Where rows go.
pub(crate) enum Load {
    /// The table's name is quoted. With an `upsert` key, given as positions among the columns, the last row wins.
    Table { table: String, columns: Vec<Column>, upsert: Vec<usize> },
    /// Each statement with the columns that its parameters take.
    Statements(Vec<(Statement, Vec<usize>)>),
}

/// A row of a cursor, or why it could not be read.
pub(crate) type Fetched = Result<Row>;

/// Errors say whether they are a row's fault (constraint), may pass (transient), or are fatal.
pub(crate) trait Connection: Send {
    fn dialect(&self) -> Dialect;
    fn begin(&mut self, writes: bool) -> Result<()>;
    fn commit(&mut self) -> Result<()>;
    /// A failure here means a lost connection, which rolls back by itself.
    fn rollback(&mut self);
    /// Runs SQL that has no parameters and no result.
    fn run(&mut self, sql: &str) -> Result<()>;
    /// Runs one statement to its end, and keeps its first `keep` rows.
    fn query(&mut self, sql: &str, parameters: &[Value], keep: usize) -> Result<Answer>;
    /// The columns of a query, without running it.
    fn describe(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Column>>;
    fn has_table(&mut self, quoted: &str) -> Result<bool>;
    /// Whether the open transaction has changed anything.
    fn has_changes(&mut self) -> Result<bool>;
    fn load(&mut self, load: &Load, rows: &dyn Rows) -> Result<()>;
    /// Fixes a query's result, to be fetched in pages while others write to the database.
    fn open_cursor(&mut self, sql: &str, parameters: &[Value]) -> Result<()>;
    /// The next rows; none at the end. Columns past those described come back unconverted, as keys need to.
    fn fetch(&mut self, columns: &[Column]) -> Result<Vec<Fetched>>;
    /// Keeps other connections from creating a table until this transaction ends.
    fn lock_schema(&mut self) -> Result<()>;
    /// Marks this connection as an attempt's, and ends what earlier attempts left in mid-transaction.
    fn displace(&mut self, token: &str, attempt: i64);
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

/// The values of a statement's parameters, from `bind`.
pub(crate) fn bind(statement: &Statement, given: &IndexMap<String, Expression>, scope: &dyn Scope) -> Result<Row> {
    let value = |name: &String| match given.get(name) {
        Some(expression) => expression.evaluate(scope),
        None => Err(Error::fatal(format_args!(
            "`:{name}` has no value; give it one under `bind` ({})",
            suggest(name, given.keys().map(String::as_str))
        ))),
    };
    statement.parameters.iter().map(value).collect()
}

/// A constraint that fails only at commit can't be traced to one row.
fn refused_at_commit(error: Error) -> Error {
    if error.is_skippable() { Error::fatal(format_args!("the database refused to commit: {error}")) } else { error }
}
