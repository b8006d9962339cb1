use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rusqlite::{ErrorCode, OpenFlags, functions::FunctionFlags};

use super::{
    Answer, Column, Connection, Dialect, Fetched, Load, Rows,
    queue::Turn,
    sql::insert,
    sqlite_values::{self as values, DecimalSum, check_digits},
};
use crate::domain::{Error, ErrorKind, Result, Stop, Value};

/// How long another program may hold the file before the error is reported as transient.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_PARAMETERS: usize = 32_766;
const ROWS_PER_INSERT: usize = 16;
/// How long the log of a file in WAL mode grows before it is copied back. The default stalls every few commits.
const WAL_PAGES: i64 = 4000;
const PAGE_ROWS: i64 = 1000;

pub(super) struct Sqlite {
    connection: rusqlite::Connection,
    file: PathBuf,
    stop: Stop,
    turn: Option<Turn>,
    /// When the current transaction or query began, for the handler that interrupts it.
    busy_since: Arc<Mutex<Instant>>,
    /// The counters of changed rows and of schema changes when the transaction began.
    at_begin: (u64, i64),
    fetched: i64,
}

fn classify(error: rusqlite::Error) -> Error {
    let kind = match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => ErrorKind::Constraint,
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => ErrorKind::Transient,
        Some(ErrorCode::OperationInterrupted) => ErrorKind::Interrupted,
        _ => ErrorKind::Fatal,
    };
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => Error::new(kind, msg),
        other => Error::new(kind, other),
    }
}

impl Sqlite {
    pub fn open(file: &Path, create: bool, stop: &Stop) -> Result<Self> {
        if !create && !file.exists() {
            return Err(Error::fatal(format_args!("there is no database at {}", file.display())));
        }
        file.parent().map(std::fs::create_dir_all).transpose()?;
        let mut connection =
            rusqlite::Connection::open_with_flags(file, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
        connection.pragma_update(None, "wal_autocheckpoint", WAL_PAGES)?;
        let busy_since = Arc::new(Mutex::new(Instant::now()));
        let (waiting, working, since) = (stop.clone(), stop.clone(), busy_since.clone());
        connection.busy_handler(Some(move |tries: i32| {
            let pause = Duration::from_millis(2);
            std::thread::sleep(pause);
            !waiting.is_requested() && pause * tries.unsigned_abs() < BUSY_TIMEOUT
        }))?;
        connection.progress_handler(100_000, Some(move || working.check_waiting_since(*since.lock()).is_err()))?;
        connection.create_aggregate_function("decimal_sum", 1, FunctionFlags::SQLITE_DETERMINISTIC, DecimalSum)?;
        Ok(Self {
            connection,
            file: file.into(),
            stop: stop.clone(),
            turn: None,
            busy_since,
            at_begin: (0, 0),
            fetched: 0,
        })
    }

    fn counters(&self) -> Result<(u64, i64)> {
        let schema = self.connection.pragma_query_value(None, "schema_version", |row| row.get(0)).map_err(classify)?;
        Ok((self.connection.total_changes(), schema))
    }

    /// Inside a transaction it is this connection's turn already.
    fn turn_for_one_statement(&self) -> Result<Option<Turn>> {
        self.turn.is_none().then(|| Turn::wait(&self.file, &self.stop)).transpose()
    }

    fn prepare(&self, sql: &str, parameters: &[Value]) -> Result<(rusqlite::CachedStatement<'_>, Vec<Column>)> {
        let mut statement = self.connection.prepare_cached(sql).map_err(classify)?;
        if statement.parameter_count() > parameters.len() {
            return Err(Error::fatal("the SQL has a parameter with no value; write each as :name"));
        }
        for (at, value) in parameters.iter().enumerate() {
            check_digits(value)?;
            values::bind(&mut statement, at + 1, value, false).map_err(classify)?;
        }
        let columns = statement.columns().map(|column| values::column(column.name(), column.decl_type())).collect();
        Ok((statement, columns))
    }

    fn insert(&self, table: &str, columns: &[Column], upsert: &[usize], rows: &dyn Rows) -> rusqlite::Result<()> {
        let (mut done, mut gathered) = (0, Vec::new());
        for size in [ROWS_PER_INSERT.min(MAX_PARAMETERS / columns.len().max(1)).max(1), 1] {
            if rows.count() - done < size {
                continue;
            }
            let mut statement =
                self.connection.prepare_cached(&insert(table, columns, upsert, size, |_| "?".into()))?;
            while rows.count() - done >= size {
                gathered.clear();
                rows.gather(done..done + size, &mut gathered);
                for (at, (value, column)) in gathered.iter().zip(columns.iter().cycle()).enumerate() {
                    values::bind(&mut statement, at + 1, value, column.holds_text)?;
                }
                statement.raw_execute()?;
                done += size;
            }
        }
        Ok(())
    }
}

impl Connection for Sqlite {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn begin(&mut self, writes: bool) -> Result<()> {
        self.turn = Some(Turn::wait(&self.file, &self.stop)?);
        *self.busy_since.lock() = Instant::now();
        self.run(if writes { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
        self.at_begin = self.counters()?;
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.run("COMMIT").map_err(super::refused_at_commit)?;
        self.turn = None;
        Ok(())
    }

    fn rollback(&mut self) {
        let _ = self.run("ROLLBACK");
        self.turn = None;
    }

    fn run(&mut self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql).map_err(classify)
    }

    fn query(&mut self, sql: &str, parameters: &[Value], keep: usize) -> Result<Answer> {
        let _turn = self.turn_for_one_statement()?;
        let before = self.connection.total_changes();
        let (mut statement, columns) = self.prepare(sql, parameters)?;
        let (mut rows, mut found) = (Vec::new(), statement.raw_query());
        while let Some(row) = found.next().map_err(classify)? {
            if rows.len() < keep {
                let cells = columns.iter().enumerate().map(|(at, column)| values::read(row.get_ref(at)?, Some(column)));
                rows.push(cells.collect::<Result<_>>()?);
            }
        }
        let changed = if self.connection.total_changes() == before { 0 } else { self.connection.changes() };
        Ok(Answer { columns, rows, changed })
    }

    fn describe(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Column>> {
        let _turn = self.turn_for_one_statement()?;
        Ok(self.prepare(sql, parameters)?.1)
    }

    fn has_table(&mut self, quoted: &str) -> Result<bool> {
        Ok(!self.query(&format!("PRAGMA table_info({quoted})"), &[], 1)?.rows.is_empty())
    }

    fn has_changes(&mut self) -> Result<bool> {
        Ok(self.counters()? != self.at_begin)
    }

    fn load(&mut self, load: &Load, rows: &dyn Rows) -> Result<()> {
        match load {
            Load::Table { table, columns, upsert } => self.insert(table, columns, upsert, rows).map_err(classify),
            Load::Statements(statements) => (0..rows.count()).try_for_each(|row| {
                statements.iter().try_for_each(|(statement, columns)| {
                    let parameters: Vec<Value> = columns.iter().map(|column| rows.value(row, *column)).collect();
                    self.query(&statement.text, &parameters, 0).map(drop)
                })
            }),
        }
    }

    /// Copies the result to a temporary table, on disk. An open cursor would block every writer of the file,
    /// and asking again for each page would take quadratic time where the key has no index.
    fn open_cursor(&mut self, sql: &str, parameters: &[Value]) -> Result<()> {
        self.fetched = 0;
        self.run("DROP TABLE IF EXISTS temp.batch_tui_cursor")?;
        let untyped: Vec<String> = (0..self.describe(sql, parameters)?.len()).map(|at| format!("c{at}")).collect();
        self.run(&format!("CREATE TEMP TABLE batch_tui_cursor ({})", untyped.join(", ")))?;
        self.query(&format!("INSERT INTO temp.batch_tui_cursor {sql}"), parameters, 0).map(drop)
    }

    fn fetch(&mut self, columns: &[Column]) -> Result<Vec<Fetched>> {
        let page = "SELECT * FROM temp.batch_tui_cursor WHERE rowid > ?1 ORDER BY rowid LIMIT ?2";
        let mut statement = self.connection.prepare_cached(page)?;
        let width = statement.column_count();
        let rows = statement.query_map([self.fetched, PAGE_ROWS], |row| {
            Ok((0..width).map(|at| values::read(row.get_ref(at)?, columns.get(at))).collect())
        })?;
        self.fetched += PAGE_ROWS;
        rows.collect::<rusqlite::Result<_>>().map_err(classify)
    }

    fn lock_schema(&mut self) -> Result<()> {
        // A writing transaction has the whole file.
        Ok(())
    }

    fn displace(&mut self, _: &str, _: i64) {
        // SQLite is written only by local runs, whose locks end with their process.
    }
}
