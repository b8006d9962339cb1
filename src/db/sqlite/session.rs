//! An open SQLite file: its transactions, and what its catalogue tells.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rusqlite::{
    CachedStatement, ErrorCode, OpenFlags,
    hooks::{AuthAction, AuthContext, Authorization},
};

use super::{
    functions,
    queue::{Turn, lock_on},
    times,
    values::Storage,
};
use crate::{
    db::{
        driver::{ConnectOptions, refused_at_commit},
        standard_sql::quote,
    },
    domain::{Error, ErrorKind, Result, Stop},
    store::create_folders,
};

/// How long another program may hold the file before the error is reported as transient.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the log of a file in WAL mode grows before it is copied back. The default stalls every few commits.
const WAL_PAGES: i64 = 4000;

pub(super) struct Session {
    pub connection: rusqlite::Connection,
    file: PathBuf,
    /// The device and inode of the file, and of its log once it has one.
    identities: [Option<(u64, u64)>; 2],
    stop: Stop,
    turn: Option<Turn>,
    /// When the current transaction or query began, for the handler that interrupts it.
    busy_since: Arc<Mutex<Instant>>,
}

/// A column of a table or a view.
#[derive(Clone)]
pub(super) struct TableColumn {
    quoted_table: String,
    pub name: String,
    pub storage: Storage,
}

pub(super) fn classify(error: rusqlite::Error) -> Error {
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

fn identities(file: &Path) -> [Option<(u64, u64)>; 2] {
    ["", "-wal"].map(|suffix| {
        let mut path = file.as_os_str().to_owned();
        path.push(suffix);
        std::fs::metadata(path).ok().map(|found| (found.dev(), found.ino()))
    })
}

impl Session {
    pub fn open(options: &ConnectOptions) -> Result<Self> {
        let (file, stop) = (Path::new(options.db), options.stop);
        if !options.create && !file.exists() {
            return Err(Error::fatal(format_args!("there is no database at {}", file.display())));
        }
        file.parent().map(create_folders).transpose()?;
        // The file's own path is absolute, so only those of ATTACH can be URIs.
        let mut connection = rusqlite::Connection::open_with_flags(std::path::absolute(file)?, OpenFlags::default())?;
        connection.pragma_update(None, "wal_autocheckpoint", WAL_PAGES)?;
        let busy_since = Arc::new(Mutex::new(Instant::now()));
        let (waiting, working, since) = (stop.clone(), stop.clone(), busy_since.clone());
        let lock = format!("{}, which another program holds", lock_on(file));
        connection.busy_handler(Some(move |tries: i32| {
            let _waiting = waiting.waiting_for(&lock);
            let pause = Duration::from_millis(2);
            std::thread::sleep(pause);
            !waiting.is_requested() && pause * tries.unsigned_abs() < BUSY_TIMEOUT
        }))?;
        connection.progress_handler(100_000, Some(move || working.check_waiting_since(*since.lock()).is_err()))?;
        functions::register(&mut connection, options)?;
        let identities = [identities(file)[0], None];
        let session = Self { connection, file: file.into(), identities, stop: stop.clone(), turn: None, busy_since };
        let _turn = session.turn_for_one_statement()?;
        // By default a journal's removal isn't synced, and one that a power cut brings back undoes its commit.
        session.run("PRAGMA synchronous = EXTRA").map(|()| session)
    }

    pub fn run(&self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql).map_err(classify)
    }

    pub fn prepare(&self, sql: &str) -> Result<CachedStatement<'_>> {
        self.connection.prepare_cached(sql).map_err(classify)
    }

    pub fn begin(&mut self, writes: bool) -> Result<()> {
        self.turn = Some(Turn::wait(&self.file, &self.stop)?);
        *self.busy_since.lock() = Instant::now();
        self.check_in_place()?;
        self.run(if writes { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
        if writes {
            self.identities[1] = self.identities[1].or(identities(&self.file)[1]);
        }
        Ok(())
    }

    pub fn commit(&mut self) -> Result<()> {
        let committed = self.run("COMMIT").map_err(refused_at_commit);
        self.check_in_place().and(committed)?;
        self.turn = None;
        Ok(())
    }

    pub fn rollback(&mut self) {
        let _ = self.run("ROLLBACK");
        self.turn = None;
    }

    /// SQLite goes on writing to a file that has lost its name, and with it every row.
    pub fn check_in_place(&self) -> Result<()> {
        let mut pairs = self.identities.into_iter().zip(identities(&self.file));
        if pairs.all(|(before, now)| before.is_none() || before == now) {
            return Ok(());
        }
        let name = self.file.file_name().unwrap_or_default().display();
        Err(Error::start_over(format_args!("{name} was deleted or replaced while the step was using it"), None))
    }

    /// Inside a transaction it is this connection's turn already.
    pub fn turn_for_one_statement(&self) -> Result<Option<Turn>> {
        self.turn.is_none().then(|| Turn::wait(&self.file, &self.stop)).transpose()
    }

    /// The columns that an INSERT fills, in order; none if there is no such table.
    pub fn table_columns(&self, schema: Option<&str>, table: &str) -> Result<Vec<TableColumn>> {
        let quoted_table = schema.map(|schema| quote(schema) + ".").unwrap_or_default() + &quote(table);
        let mut statement = self.prepare("SELECT name, type FROM pragma_table_info(?1, ?2)")?;
        let columns = statement.query_map((table, schema), |row| {
            let storage = Storage::declared(&row.get::<_, String>(1)?);
            Ok(TableColumn { quoted_table: quoted_table.clone(), name: row.get(0)?, storage })
        });
        columns.and_then(Iterator::collect).map_err(classify)
    }

    /// The columns of this name that a statement reads.
    pub fn columns_read(&mut self, sql: &str, name: &str) -> Result<Vec<TableColumn>> {
        let tables = Arc::new(Mutex::new(std::collections::BTreeSet::new()));
        let (found, wanted) = (tables.clone(), name.to_string());
        self.connection.authorizer(Some(move |context: AuthContext<'_>| {
            if let AuthAction::Read { table_name, column_name } = context.action
                && column_name.eq_ignore_ascii_case(&wanted)
            {
                found.lock().insert((context.database_name.map(String::from), table_name.to_string()));
            }
            Authorization::Allow
        }))?;
        let prepared = self.connection.prepare(sql).map(drop).map_err(classify);
        self.connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
        prepared?;
        let mut columns = Vec::new();
        for (schema, table) in tables.lock().iter() {
            columns.extend(self.table_columns(schema.as_deref(), table)?);
        }
        columns.retain(|column| column.name.eq_ignore_ascii_case(name));
        Ok(columns)
    }

    /// One example of each way in which others have spelt the column's times. Reads the whole column.
    pub fn foreign_spellings(&self, column: &TableColumn) -> Result<Vec<String>> {
        let mut statement = self.prepare(&format!("SELECT {} FROM {}", quote(&column.name), column.quoted_table))?;
        let (mut rows, mut examples) = (statement.raw_query(), Vec::<String>::new());
        while let Some(row) = rows.next().map_err(classify)? {
            let Ok(text) = row.get_ref(0)?.as_str() else { continue };
            let shape = (!column.storage.spelling.matches(text)).then(|| times::shape(text)).flatten();
            if shape.is_some() && !examples.iter().any(|example| times::shape(example) == shape) {
                examples.push(text.into());
            }
        }
        Ok(examples)
    }
}
