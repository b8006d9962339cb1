//! What the server says of a table, and the tables that `create` makes.

use super::{
    clocks::Clocks,
    session::Session,
    storage::Storage,
    syntax::quote,
    wire::{Arguments, Class, code, code_of},
};
use crate::{
    db::{load::NewColumn, standard_sql::joined},
    domain::{Error, ErrorKind, Result, Type, Value},
};

/// The most that InnoDB takes for all the columns of a key.
const KEY_BYTES: usize = 3072;
/// What the widest column that isn't text takes of that.
const DECIMAL_BYTES: usize = 30;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct TableName {
    pub database: Option<String>,
    pub table: String,
}

impl TableName {
    /// As a job spells it, perhaps with a database in front.
    pub fn parse(name: &str) -> Self {
        let (database, table) = name.split_once('.').map_or((None, name), |(database, table)| (Some(database), table));
        Self { database: database.map(String::from), table: table.into() }
    }

    pub fn quoted(&self) -> String {
        joined(self.database.iter().chain([&self.table]).map(|part| quote(part)), ".")
    }
}

#[derive(Clone)]
pub(super) struct TableColumn {
    pub name: String,
    pub storage: Storage,
    /// Whether an INSERT that names no columns fills it.
    pub is_visible: bool,
    spelt_type: String,
    /// A TIMESTAMP that can't be null may take null for the present.
    refuses_null: bool,
}

impl TableColumn {
    #[inline]
    pub fn put(&self, value: &Value, clocks: &Clocks, out: &mut Arguments) -> Result<()> {
        let put = match self.storage.takes_for_null(value) {
            true if self.refuses_null => Err(Error::new(ErrorKind::Constraint, "it can't be null")),
            true => {
                out.null();
                Ok(())
            }
            false => self.storage.put(value, clocks, out).map_err(|unfit| unfit.into_error(value, &self.spelt_type)),
        };
        put.map_err(|error| error.at(format_args!("column `{}`", self.name)))
    }
}

pub(super) struct Table {
    pub columns: Vec<TableColumn>,
    /// None for a view, whose tables are not looked into.
    pub engine_without_rollback: Option<String>,
}

impl Table {
    /// None if there is no such table.
    pub fn describe(session: &mut Session, name: &TableName) -> Result<Option<Self>> {
        let shown = match session.show(&format!("COLUMNS FROM {}", name.quoted())) {
            Err(error) if matches!(code_of(&error), Some(code::NO_SUCH_TABLE | code::UNKNOWN_DATABASE)) => {
                return Ok(None);
            }
            shown => shown?,
        };
        let column = |row: Vec<String>| {
            let [name, spelt_type, is_nullable, _key, _default, extra] = <[String; 6]>::try_from(row).ok()?;
            let storage = Storage::of(&spelt_type);
            let refuses_null = matches!(storage, Storage::Timestamp(_)) && is_nullable == "NO";
            Some(TableColumn { name, storage, is_visible: !extra.contains("INVISIBLE"), spelt_type, refuses_null })
        };
        let mut columns: Vec<TableColumn> = shown.into_iter().filter_map(column).collect();
        if session.client.is_mariadb() && columns.iter().any(|column| column.spelt_type == "longtext") {
            find_json(session, name, &mut columns)?;
        }
        let engine = format!(
            "SELECT t.ENGINE FROM information_schema.TABLES t JOIN information_schema.ENGINES e ON e.ENGINE = t.ENGINE
             WHERE t.TABLE_SCHEMA = {} AND t.TABLE_NAME = ? AND e.TRANSACTIONS <> 'YES'",
            name.database.as_ref().map_or("DATABASE()", |_| "?")
        );
        let names: Vec<&str> = name.database.iter().chain([&name.table]).map(String::as_str).collect();
        Ok(Some(Self { columns, engine_without_rollback: session.ask_with(&engine, &names)?.concat().pop() }))
    }

    pub fn column(&self, name: &str) -> Option<&TableColumn> {
        self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))
    }
}

/// MariaDB shows JSON as LONGTEXT, and tells them apart only in a result. An account may be allowed none.
fn find_json(session: &mut Session, name: &TableName, columns: &mut [TableColumn]) -> Result<()> {
    let described = match session.prepare(&format!("SELECT * FROM {}", name.quoted())) {
        Err(error) if error.kind() == ErrorKind::Fatal => return Ok(()),
        described => described?,
    };
    let is_json = |name: &str| described.columns.iter().any(|found| found.name == name && found.class == Class::Json);
    for column in columns.iter_mut().filter(|column| is_json(&column.name)) {
        column.storage = Storage::Json { keeps_text: true };
    }
    Ok(())
}

/// The columns of each unique key. A part that is an expression has no name.
pub(super) fn unique_keys(session: &mut Session, name: &TableName) -> Result<Vec<Vec<String>>> {
    let mut parts = session.show(&format!("INDEX FROM {}", name.quoted()))?;
    parts.retain(|part| part.len() > 4 && part[1] == "0");
    let keys = parts.chunk_by(|one, next| one[2] == next[2]);
    Ok(keys.map(|key| key.iter().map(|part| part[4].clone()).collect()).collect())
}

/// Whatever the server's defaults are: it can roll back, holds any character, and tells `a` from `A` and `a `.
pub(super) fn table_options(is_mariadb: bool) -> String {
    let collation = if is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
    format!("ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE {collation}")
}

pub(super) fn create_table(name: &TableName, columns: &[NewColumn], key: &[String], is_mariadb: bool) -> String {
    let is_long = |column: &NewColumn| matches!(column.kind, None | Some(Type::Text | Type::Json));
    let long_parts = columns.iter().filter(|column| key.contains(&column.name) && is_long(column)).count();
    let part_bytes = KEY_BYTES.saturating_sub(key.len().saturating_sub(long_parts) * DECIMAL_BYTES) / long_parts.max(1);
    let type_of = |column: &NewColumn| match (column.kind, key.contains(&column.name)) {
        (_, true) if column.holds_bytes => format!("VARBINARY({part_bytes})"),
        (_, true) if is_long(column) => format!("VARCHAR({})", part_bytes / 4),
        _ if column.holds_bytes => "LONGBLOB".into(),
        (Some(Type::Int), _) => "BIGINT".into(),
        (Some(Type::Decimal), _) => "DECIMAL(65, 30)".into(),
        (Some(Type::Float), _) => "DOUBLE".into(),
        (Some(Type::Bool), _) => "BOOLEAN".into(),
        (Some(Type::Date), _) => "DATE".into(),
        // TIMESTAMP ends in 2038.
        (Some(Type::Timestamp), _) => "DATETIME(6)".into(),
        // MySQL's JSON would make floats of decimals, and sort the keys.
        (Some(Type::Json), _) if is_mariadb => "JSON".into(),
        (Some(Type::Json | Type::Text) | None, _) => "LONGTEXT".into(),
    };
    let definitions = columns.iter().map(|column| format!("{} {}", quote(&column.name), type_of(column)));
    let key = (!key.is_empty()).then(|| format!("PRIMARY KEY ({})", joined(key.iter().map(|name| quote(name)), ", ")));
    let definitions = joined(definitions.chain(key), ", ");
    format!("CREATE TABLE IF NOT EXISTS {} ({definitions}) {}", name.quoted(), table_options(is_mariadb))
}
