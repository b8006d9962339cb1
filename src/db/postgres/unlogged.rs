//! A crash of the server empties its UNLOGGED tables, and leaves the checkpoint that counts their rows.
//!
//! Recovery also resets the server's statistics, so the time of their last reset tells one life of those tables from
//! the next. A step that writes to one keeps that time in a second row of the checkpoint table.

use super::session::Session;
use crate::{
    db::driver::{CHECKPOINT_TABLE, Owner},
    domain::{Error, Result, Value},
};

const LAST_RESET: &str = "(SELECT coalesce(extract(epoch FROM stats_reset), 0)::text FROM pg_stat_archiver)";
/// What follows the step's token in that of its second row.
const TOKEN_SUFFIX: &str = " unlogged";
pub(super) const FORGET_BOTH_ROWS: &str = "DELETE FROM {table} WHERE token IN (:token, :token || ' unlogged')";

/// Tells whether a table's rows were there when a step began to write to it.
pub(super) struct Lifetime(Vec<Value<'static>>);

impl Lifetime {
    /// None unless the table, or a partition of it, is unlogged.
    pub fn of_table(session: &Session, quoted: &str) -> Result<Option<Self>> {
        let sql = format!(
            "WITH RECURSIVE family (oid) AS (
                SELECT to_regclass($1::text)::oid UNION SELECT inhrelid FROM pg_inherits, family WHERE inhparent = oid)
             SELECT {LAST_RESET} FROM family JOIN pg_class USING (oid) WHERE relpersistence = 'u' LIMIT 1"
        );
        let reset = session.ask(&sql, &[quoted.into()])?;
        Ok((!reset.is_empty()).then_some(Self(reset)))
    }

    pub fn check(&self, session: &Session) -> Result<()> {
        if session.ask(&format!("SELECT {LAST_RESET}"), &[])? == self.0 { Ok(()) } else { Err(emptied()) }
    }
}

pub(super) fn emptied() -> Error {
    Error::start_over(
        "a crash of the server has emptied an UNLOGGED table, with the rows that the step had committed",
        None,
    )
}

/// Looks at each commit for writes to an unlogged table, through whatever view, trigger or statement.
#[derive(Default)]
pub(super) enum Watch {
    /// The step keeps no checkpoint, or the database has no such table.
    #[default]
    Off,
    /// With the token of the row to write.
    On(String),
    /// The row is there, and has been checked.
    Noted,
}

impl Watch {
    pub fn start(session: &Session, owner: Owner) -> Result<Self> {
        let token = format!("{}{TOKEN_SUFFIX}", owner.token);
        let noted =
            session.ask(&format!("SELECT state FROM {CHECKPOINT_TABLE} WHERE token = $1"), &[token.as_str().into()])?;
        if !noted.is_empty() {
            return Lifetime(noted).check(session).map(|()| Self::Noted);
        }
        let unlogged = session.ask("SELECT 1 FROM pg_class WHERE relpersistence = 'u' LIMIT 1", &[])?;
        Ok(if unlogged.is_empty() { Self::Off } else { Self::On(token) })
    }

    /// In the transaction that is about to commit. Tells whether it has written the row.
    pub fn note_writes(&self, session: &Session) -> Result<bool> {
        let Self::On(token) = self else { return Ok(false) };
        let sql = format!(
            "INSERT INTO {CHECKPOINT_TABLE} SELECT $1::text, 0, 0, {LAST_RESET} WHERE EXISTS (
                SELECT FROM pg_locks JOIN pg_class ON pg_class.oid = relation
                WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock' AND relpersistence = 'u')"
        );
        Ok(session.query_unprepared(&sql, &[token.as_str().into()], 0)?.changed > 0)
    }
}
