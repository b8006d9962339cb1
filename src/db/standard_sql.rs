//! SQL that several databases understand, for their drivers to use.

use super::{
    dialect::Dialect,
    driver::{CHECKPOINT_TABLE, CheckpointSql, Keyset},
    load::{LoadField, NewColumn},
};

pub(super) const CHECKPOINT: CheckpointSql = CheckpointSql {
    add: None,
    claim: "INSERT INTO {table} VALUES (:token, :attempt, 0, '')
            ON CONFLICT (token) DO UPDATE SET attempt = excluded.attempt WHERE {table}.attempt <= excluded.attempt",
    advance: "UPDATE {table} SET sequence = :sequence, state = :state
              WHERE token = :token AND attempt = :attempt AND sequence = :sequence - 1",
    record: "INSERT INTO {table} VALUES (:token, :attempt, :sequence, :state) ON CONFLICT (token) DO UPDATE
             SET attempt = excluded.attempt, sequence = excluded.sequence, state = excluded.state
             WHERE {table}.sequence < excluded.sequence AND {table}.attempt <= excluded.attempt",
    read: "SELECT sequence, state FROM {table} WHERE token = :token",
    forget: "DELETE FROM {table} WHERE token = :token",
};

pub(super) fn create_checkpoint_table() -> String {
    let columns = "token TEXT PRIMARY KEY, attempt BIGINT NOT NULL, sequence BIGINT NOT NULL, state TEXT NOT NULL";
    format!("CREATE TABLE IF NOT EXISTS {CHECKPOINT_TABLE} ({columns})")
}

pub(super) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) fn joined(parts: impl IntoIterator<Item = String>, joint: &str) -> String {
    parts.into_iter().collect::<Vec<_>>().join(joint)
}

pub(super) fn column_list(fields: &[LoadField]) -> String {
    joined(fields.iter().map(|field| quote(&field.name)), ", ")
}

pub(super) fn create_table(
    quoted: &str,
    columns: &[NewColumn],
    key: &[String],
    type_of: fn(&NewColumn) -> &'static str,
) -> String {
    let definition = |column: &NewColumn| {
        format!(
            "{} {}{}",
            quote(&column.name),
            type_of(column),
            if key.contains(&column.name) { " NOT NULL" } else { "" }
        )
    };
    let key = joined(key.iter().map(|name| quote(name)), ", ");
    let unique = (!key.is_empty()).then(|| format!("UNIQUE ({key})"));
    format!("CREATE TABLE IF NOT EXISTS {quoted} ({})", joined(columns.iter().map(definition).chain(unique), ", "))
}

/// An INSERT of several rows, which with an `upsert` key updates the rows that exist.
pub(super) struct Insert {
    pub quoted_table: String,
    pub fields: Vec<LoadField>,
    pub upsert: Vec<usize>,
}

impl Insert {
    /// `value` gives the SQL for a row's field.
    pub fn sql(&self, rows: usize, value: impl Fn(usize, usize) -> String) -> String {
        let positions = 0..self.fields.len();
        let values = joined((0..rows).map(|row| joined(positions.clone().map(|at| value(row, at)), ",")), "),(");
        let insert = format!("INSERT INTO {} ({}) VALUES ({values})", self.quoted_table, column_list(&self.fields));
        let name = |at: usize| quote(&self.fields[at].name);
        let key = joined(self.upsert.iter().map(|at| name(*at)), ", ");
        let others = positions.filter(|at| !self.upsert.contains(at));
        match joined(others.map(|at| format!("{0} = excluded.{0}", name(at))), ", ") {
            _ if self.upsert.is_empty() => insert,
            updates if updates.is_empty() => format!("{insert} ON CONFLICT ({key}) DO NOTHING"),
            updates => format!("{insert} ON CONFLICT ({key}) DO UPDATE SET {updates}"),
        }
    }
}

fn each_key(key: &[String], spell: impl Fn(&str) -> String, joint: &str) -> String {
    joined(key.iter().map(|name| spell(&format!("q.{}", quote(name)))), joint)
}

/// The values of the keyset's bounds follow the query's own parameters.
fn in_range(mut parameters: usize, keyset: &Keyset, dialect: &Dialect) -> String {
    let (keys, mut condition) = (each_key(keyset.key, str::to_string, ", "), "true".to_string());
    for (operator, bound) in [(">", keyset.after), ("<=", keyset.up_to)] {
        if !bound.is_empty() {
            let values = joined((1..=bound.len()).map(|at| (dialect.parameter)(parameters + at)), ", ");
            condition += &format!(" AND ({keys}) {operator} ({values})");
            parameters += bound.len();
        }
    }
    condition
}

pub(super) fn greatest_key(query: &str, parameters: usize, keyset: &Keyset, dialect: &Dialect) -> String {
    let (keys, in_range) = (each_key(keyset.key, str::to_string, ", "), in_range(parameters, keyset, dialect));
    let present = each_key(keyset.key, |key| format!("{key} IS NOT NULL"), " AND ");
    let order = each_key(keyset.key, |key| format!("{key} DESC"), ", ");
    format!("SELECT {keys} FROM ({query}\n) AS q WHERE {in_range} AND {present} ORDER BY {order} LIMIT 1")
}

/// The database says whether the next row has the same key, by its own collation, before the first of the two is
/// committed and the second could be passed over. A row with a null key is never left out, so that it is noticed.
pub(super) fn keyset_rows(query: &str, parameters: usize, keyset: &Keyset, dialect: &Dialect) -> String {
    if keyset.key.is_empty() {
        return format!("SELECT * FROM ({query}\n) AS q");
    }
    let (keys, in_range) = (each_key(keyset.key, str::to_string, ", "), in_range(parameters, keyset, dialect));
    let repeats = each_key(keyset.key, |key| format!("{key} = lead({key}) OVER w"), " AND ");
    let is_null = each_key(keyset.key, |key| format!("{key} IS NULL"), " OR ");
    format!(
        "SELECT q.*, {keys}, CASE WHEN {repeats} THEN 'repeated' END FROM ({query}\n) AS q \
         WHERE {in_range} OR {is_null} WINDOW w AS (ORDER BY {keys}) ORDER BY {keys}"
    )
}
