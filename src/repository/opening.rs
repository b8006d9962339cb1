//! Creates, recognises and migrates the repository's file.

use std::{
    fs::{DirBuilder, OpenOptions},
    io::ErrorKind,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, config::DbConfig};

use super::Repository;
use crate::{
    domain::{At, Error, Result, crash_point},
    store::local_path,
};

/// Script N takes a repository from version N to N + 1.
const MIGRATIONS: [&str; 2] = [include_str!("schema.sql"), include_str!("schema_2.sql")];
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"btui");
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
/// Time enough to record a stop while other runs use the repository as usual.
const LAST_PATIENCE: Duration = Duration::from_secs(2);

impl Repository {
    /// Opens the repository, creating it on first use, and marks runs that were killed.
    pub fn open(path: &Path) -> Result<Self> {
        Self::check_path(path)?;
        let connect = || {
            create_file(path).map_err(|error| Error::fatal(&error).with_source(error))?;
            let patient_until = Arc::default();
            let connection = Mutex::new(connect(path, &patient_until)?);
            let real = path.canonicalize()?;
            let (locks, key_file) = (with_suffix(&real, "-locks"), with_suffix(&real, "-key"));
            Result::<Self>::Ok(Self { path: path.into(), locks, key_file, patient_until, connection })
        };
        let repository = connect().at(format_args!("can't use {} as the repository", path.display()))?;
        repository.recover().map(|_| repository)
    }

    /// A database's URL or connection string would become a local file of that name.
    pub fn check_path(path: &Path) -> Result<()> {
        let written = path.to_string_lossy();
        let keyword = written.trim_start().split_once('=').map(|(keyword, _)| keyword.trim_end());
        let is_connection_string =
            matches!(keyword, Some("host" | "hostaddr" | "port" | "dbname" | "user" | "password"));
        if is_connection_string || local_path(Path::new(""), &written).is_err() {
            return Err(Error::fatal("the repository can't be a URL or a connection string")
                .hint("it is a local SQLite file, so give a path such as state/repository.db"));
        }
        Ok(())
    }

    /// For a process that has to end: in a moment, whatever meets a locked repository fails.
    pub fn stop_waiting(&self) {
        self.patient_until.get_or_init(|| Instant::now() + LAST_PATIENCE);
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// SQLite calls it while another process has the lock, and tries again if it gives true.
fn wait_for_lock(patient_until: Arc<OnceLock<Instant>>) -> impl FnMut(i32) -> bool + Send {
    let mut began = Instant::now();
    move |tries| {
        if tries == 0 {
            began = Instant::now();
        }
        let has_to_end = patient_until.get().is_some_and(|deadline| Instant::now() > *deadline);
        let patience = if has_to_end { Duration::from_millis(50) } else { BUSY_TIMEOUT };
        std::thread::sleep(Duration::from_millis(1 << tries.clamp(0, 4)));
        began.elapsed() < patience
    }
}

fn create_file(path: &Path) -> std::io::Result<()> {
    if let Some(folder) = path.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    // An existing file is never opened here: closing it would drop this process's SQLite locks on it.
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn connect(path: &Path, patient_until: &Arc<OnceLock<Instant>>) -> Result<Connection> {
    let mut connection =
        Connection::open_with_flags(std::path::absolute(path)?, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
    connection.busy_handler(Some(wait_for_lock(patient_until.clone())))?;
    connection.set_prepared_statement_cache_capacity(64);
    // Until the file is known to be ours, closing it must not write to it.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    if version(&connection)? < MIGRATIONS.len() {
        migrate(&mut connection)?;
    }
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    connection
        .execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8388608")?;
    Ok(connection)
}

/// 0 for an empty file.
fn version(connection: &Connection) -> Result<usize> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    let found =
        connection.query_row(sql, [], |row| Ok((row.get::<_, i32>(0)?, row.get::<_, i64>(1)?, row.get::<_, i64>(2)?)));
    match found {
        Ok((0, 0, 0)) => Ok(0),
        Ok((APPLICATION_ID, version @ 1.., _)) if version as usize <= MIGRATIONS.len() => Ok(version as usize),
        Ok((APPLICATION_ID, version @ 1.., _)) => Err(Error::fatal(format_args!(
            "it is from a newer batch-tui (schema version {version}; this one knows {})",
            MIGRATIONS.len()
        ))
        .hint("upgrade, or choose another with --db")),
        Err(error) if error.sqlite_error_code() != Some(ErrorCode::NotADatabase) => Err(error.into()),
        _ => {
            Err(Error::fatal("it is not a batch-tui repository, and was left untouched")
                .hint("choose another with --db"))
        }
    }
}

fn migrate(connection: &mut Connection) -> Result<()> {
    // Changing the journal mode doesn't wait for other connections by itself.
    let start = Instant::now();
    while let Err(error) = connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || start.elapsed() > BUSY_TIMEOUT {
            return Err(error.into());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    MIGRATIONS[version(&transaction)?..].iter().try_for_each(|script| transaction.execute_batch(script))?;
    crash_point("migrating");
    transaction.execute_batch(&format!(
        "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {}",
        MIGRATIONS.len()
    ))?;
    Ok(transaction.commit()?)
}
