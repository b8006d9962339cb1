//! The checkpoint table, and the lock by which an attempt finds the connections of earlier ones.

use super::{
    session::Session,
    tables::{TableName, table_options},
    wire::{code, code_of},
};
use crate::{
    db::{
        driver::{CHECKPOINT_TABLE, CheckpointSql, Owner},
        standard_sql,
    },
    domain::{Error, Result},
};

/// An upsert counts its rows in a way that doesn't tell whether its condition held, so it is two statements.
pub(super) const SQL: CheckpointSql = CheckpointSql {
    add: Some("INSERT INTO {table} VALUES (:token, :attempt, 0, '') ON DUPLICATE KEY UPDATE token = token"),
    claim: "UPDATE {table} SET attempt = :attempt WHERE token = :token AND attempt <= :attempt",
    record: "UPDATE {table} SET attempt = :attempt, sequence = :sequence, state = :state
             WHERE token = :token AND sequence < :sequence AND attempt <= :attempt",
    // Without the lock it would read the transaction's snapshot, which may be older than the last commit.
    read: "SELECT sequence, state FROM {table} WHERE token = :token LOCK IN SHARE MODE",
    ..standard_sql::CHECKPOINT
};

/// It is in the URL's database, whichever a script has gone on to use.
fn name(session: &Session) -> TableName {
    TableName { database: session.database.clone(), table: CHECKPOINT_TABLE.into() }
}

/// Its name, if it exists and the account may read it.
pub(super) fn find(session: &mut Session) -> Result<Option<String>> {
    let name = name(session).quoted();
    match session.run(&format!("SELECT 1 FROM {name} LIMIT 0")) {
        Err(error) if matches!(code_of(&error), Some(code::NO_SUCH_TABLE | code::TABLE_DENIED | code::NO_DATABASE)) => {
            Ok(None)
        }
        found => found.map(|()| Some(name)),
    }
}

/// Makes it unless it exists, which commits the open transaction.
pub(super) fn provide(session: &mut Session) -> Result<()> {
    let Some(table) = session.table(&name(session))? else { return create(session) };
    match &table.engine_without_rollback {
        Some(engine) => {
            Err(Error::fatal(format_args!("a {engine} table can't roll back")).hint("convert it to InnoDB"))
        }
        None => Ok(()),
    }
}

fn create(session: &mut Session) -> Result<()> {
    let columns =
        "token VARCHAR(191) PRIMARY KEY, attempt BIGINT NOT NULL, sequence BIGINT NOT NULL, state LONGTEXT NOT NULL";
    let options = table_options(session.client.is_mariadb());
    session.create_table(&format!("CREATE TABLE IF NOT EXISTS {} ({columns}) {options}", name(session).quoted()))
}

/// The checkpoint row fences a stale attempt anyway; this only saves waiting for its locks.
pub(super) fn displace(session: &mut Session, owner: Owner) -> Result<()> {
    let token = owner.token.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    let lock = format!("'batch-tui {token}'");
    if session.ask(&format!("SELECT GET_LOCK({lock}, 0)"))?.concat() == ["1"] {
        return Ok(());
    }
    let table = name(session).quoted();
    let later =
        session.ask(&format!("SELECT 1 FROM {table} WHERE token = '{token}' AND attempt > {}", owner.attempt))?;
    if later.is_empty() {
        // It may have ended by itself meanwhile.
        let _ = session.run(&format!("KILL CONNECTION IS_USED_LOCK({lock})"));
        session.run(&format!("DO GET_LOCK({lock}, 2)"))?;
    }
    Ok(())
}
