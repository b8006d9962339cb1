//! What a `db` option names.

use std::{ffi::OsString, fmt, path::Path, sync::Arc};

use super::{
    dialect::Dialect,
    driver::{ConnectOptions, Connection, Driver},
    postgres, sqlite,
};
use crate::{
    domain::{Error, MASK, Result, Stop, Zone, mask_passwords},
    store::{Confinement, real_path},
};

/// The databases that a URL names. A path names a SQLite file.
const DRIVERS: &[&dyn Driver] = &[
    &postgres::PostgresDriver,
    #[cfg(feature = "mysql")]
    &super::mysql::MysqlDriver,
];

/// How URLs of other tools begin, which can do without the two slashes.
const FOREIGN_PREFIXES: [&str; 7] = ["file:", "jdbc:", "mariadb:", "mysql:", "postgres:", "postgresql:", "sqlite:"];
/// How the connection strings of libpq, ODBC and ADO.NET begin.
const CONNECTION_KEYS: [&str; 12] = [
    "data source",
    "database",
    "dbname",
    "driver",
    "dsn",
    "host",
    "hostaddr",
    "port",
    "server",
    "service",
    "sslmode",
    "user",
];

#[derive(Clone)]
pub(crate) struct Address {
    driver: &'static dyn Driver,
    /// The URL, or the file's real path.
    db: OsString,
    folder: Arc<Path>,
    confinement: Confinement,
}

impl Address {
    pub fn new(db: &str, folder: &Path) -> Result<Self> {
        let confinement = Confinement::default();
        if let Some((scheme, _)) = db.split_once("://") {
            return match DRIVERS.iter().find(|driver| driver.schemes().contains(&scheme)) {
                Some(driver) => Ok(Self { driver: *driver, db: db.into(), folder: folder.into(), confinement }),
                None if matches!(scheme, "mysql" | "mariadb") => {
                    Err(Error::fatal("this build of batch-tui lacks the cargo feature `mysql`")
                        .hint("install it with its default features"))
                }
                None if scheme.contains(['=', ' ']) => Err(refusal("a connection string")),
                None => Err(refusal(&format!("a {scheme}:// URL"))),
            };
        }
        match FOREIGN_PREFIXES.iter().find(|prefix| db.starts_with(*prefix)) {
            Some(prefix) => Err(refusal(&format!("a `{prefix}` address"))),
            None if db.is_empty() => Err(refusal("empty")),
            None if is_connection_string(db) => Err(refusal("a connection string")),
            None if db.contains(MASK) => Err(Error::fatal("`db` holds a masked value, which was not stored")
                .hint("give the value again, or use a secret")),
            None => Ok(Self {
                driver: &sqlite::SqliteDriver,
                db: real_path(&folder.join(db)).into(),
                folder: folder.into(),
                confinement,
            }),
        }
    }

    /// Keeps its SQL from other files that a test doesn't allow.
    pub fn confined(self, confinement: &Confinement) -> Self {
        Self { confinement: confinement.clone(), ..self }
    }

    /// The file, for a database that is one.
    pub fn file(&self) -> Option<&Path> {
        self.driver.schemes().is_empty().then(|| Path::new(&self.db))
    }

    pub fn dialect(&self) -> &'static Dialect {
        self.driver.dialect()
    }

    /// `create` allows a file that doesn't exist yet.
    pub fn connect(&self, create: bool, stop: &Stop, zone: Zone) -> Result<Box<dyn Connection>> {
        let options =
            ConnectOptions { db: &self.db, folder: &self.folder, confinement: &self.confinement, create, stop, zone };
        self.driver.connect(&options).map_err(|error| error.at(self))
    }
}

/// Never quotes the option, which may hold a password.
fn refusal(what: &str) -> Error {
    let urls: Vec<String> = DRIVERS.iter().map(|driver| format!("a {}:// URL", driver.schemes()[0])).collect();
    Error::fatal(format_args!("`db` can't be {what}"))
        .hint(format_args!("give {} or the path of a SQLite file", urls.join(", ")))
}

/// A folder may have a name such as `host=a`, so one pair counts only if no path follows it.
fn is_connection_string(db: &str) -> bool {
    let db = db.to_lowercase();
    let keys: Vec<&str> = db.split('=').rev().skip(1).map(str::trim).collect();
    let has_password = keys.iter().any(|key| key.ends_with("password") || key.ends_with("pwd"));
    let is_path = db.contains('/') && !db.contains([' ', ';']) && !db.contains("=/");
    has_password || (keys.last().is_some_and(|first| CONNECTION_KEYS.contains(first)) && !is_path)
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        self.db == other.db
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file() {
            Some(file) => file.file_name().unwrap_or_default().display().fmt(f),
            None => mask_passwords(&self.db.to_string_lossy()).fmt(f),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_become_files() {
        for db in [
            "host=x password=s3cret",
            "password=s3cret",
            "dbname = shop",
            "host=/run/postgresql",
            "Server=x;Database=y;Pwd=s3cret",
            "password=s3cret://",
            "ftp://u:s3cret@x",
            "jdbc:postgresql://x/y",
            "sqlite:shop.db",
            "***",
        ] {
            let error = Address::new(db, Path::new("/jobs")).unwrap_err().to_string();
            assert!(error.contains("`db`") && !error.contains("s3cret"), "{db}: {error}");
        }
        for db in ["shop.db", "host=a/shop.db", "day=1 a.db", "./host=a"] {
            assert!(Address::new(db, Path::new("/jobs")).unwrap().file().is_some(), "{db}");
        }
    }
}
