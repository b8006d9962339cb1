//! The table `batch_tui_checkpoint` in a target database, which commits a step's state with its rows.

use super::{Connection, transaction};
use crate::domain::{Error, ErrorKind, Result, Value};

const TABLE: &str = "batch_tui_checkpoint";

/// Whose row it is. The token is drawn when a step starts from scratch; attempts only ever count up.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub token: &'a str,
    pub attempt: i64,
}

/// The last commit: its number, from 1, and the state it stored.
pub(crate) type Stored = Option<(i64, String)>;

/// A fault in this table is never an item's, so it is never skipped.
fn ask(connection: &mut dyn Connection, sql: &str, parameters: &[Value]) -> Result<super::Answer> {
    let sql = sql.replace('$', &connection.dialect().parameter(1)[..1]);
    connection.query(&sql, parameters, 1).map_err(|error| match error.is_skippable() {
        true => error.with_kind(ErrorKind::Fatal).at(TABLE),
        false => error.at(TABLE),
    })
}

/// Must be called in a transaction.
fn create_table(connection: &mut dyn Connection) -> Result<()> {
    if !connection.has_table(TABLE)? {
        connection.lock_schema()?;
        let columns = "token TEXT PRIMARY KEY, attempt BIGINT NOT NULL, sequence BIGINT NOT NULL, state TEXT NOT NULL";
        ask(connection, &format!("CREATE TABLE IF NOT EXISTS {TABLE} ({columns})"), &[])?;
    }
    Ok(())
}

pub(crate) fn read(connection: &mut dyn Connection, token: &str) -> Result<Stored> {
    if !connection.has_table(TABLE)? {
        return Ok(None);
    }
    let found = ask(connection, &format!("SELECT sequence, state FROM {TABLE} WHERE token = $1"), &[token.into()])?;
    Ok(match found.rows.first().map(Vec::as_slice) {
        Some([Value::Int(sequence @ 1..), state]) => Some((*sequence, state.to_string())),
        _ => None,
    })
}

/// Takes the row over, so that no earlier attempt can commit again, and tells what was last committed.
pub(crate) fn claim(connection: &mut dyn Connection, owner: Owner) -> Result<Stored> {
    connection.displace(owner.token, owner.attempt);
    transaction(connection, true, |connection| {
        create_table(connection)?;
        let sql = format!(
            "INSERT INTO {TABLE} VALUES ($1, $2, 0, '')
             ON CONFLICT (token) DO UPDATE SET attempt = excluded.attempt WHERE {TABLE}.attempt <= excluded.attempt"
        );
        fenced(ask(connection, &sql, &[owner.token.into(), owner.attempt.into()])?.changed)?;
        read(connection, owner.token)
    })
}

/// Stores the state of commit `sequence` in the open transaction, if the row still stands at the one before.
pub(crate) fn advance(connection: &mut dyn Connection, owner: Owner, sequence: i64, state: &str) -> Result<()> {
    let sql =
        format!("UPDATE {TABLE} SET sequence = $3, state = $4 WHERE token = $1 AND attempt = $2 AND sequence = $3 - 1");
    fenced(ask(connection, &sql, &[owner.token.into(), owner.attempt.into(), sequence.into(), state.into()])?.changed)
}

/// Notes in the open transaction that call `sequence` of a script has been made, unless it was made before.
pub(crate) fn record(connection: &mut dyn Connection, owner: Owner, sequence: i64, state: &str) -> Result<()> {
    create_table(connection)?;
    let sql = format!(
        "INSERT INTO {TABLE} VALUES ($1, $2, $3, $4) ON CONFLICT (token) DO UPDATE
         SET attempt = excluded.attempt, sequence = excluded.sequence, state = excluded.state
         WHERE {TABLE}.sequence < excluded.sequence AND {TABLE}.attempt <= excluded.attempt"
    );
    fenced(ask(connection, &sql, &[owner.token.into(), owner.attempt.into(), sequence.into(), state.into()])?.changed)
}

pub(crate) fn forget(connection: &mut dyn Connection, token: &str) -> Result<()> {
    if connection.has_table(TABLE)? {
        ask(connection, &format!("DELETE FROM {TABLE} WHERE token = $1"), &[token.into()])?;
    }
    Ok(())
}

fn fenced(changed: u64) -> Result<()> {
    match changed {
        1 => Ok(()),
        _ => Err(Error::fatal(format_args!("another attempt has taken over this step's row in {TABLE}"))),
    }
}
