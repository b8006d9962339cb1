//! The table `batch_tui_checkpoint` in a target database, which commits a step's state with its rows.

pub(crate) use super::driver::Owner;
use super::{
    driver::{Answer, CHECKPOINT_TABLE, CheckpointSql, Connection, transaction},
    sql::Statement,
};
use crate::domain::{Error, ErrorKind, Result, Value};

/// The last commit: its number, from 1, and the state it stored, which is JSON.
pub(crate) type Stored = Option<(i64, String)>;

/// Picks one of the driver's statements.
type Choose = fn(&CheckpointSql) -> &'static str;

/// The values that the statements may name.
#[derive(Default)]
struct CheckpointRow<'a> {
    token: &'a str,
    attempt: i64,
    sequence: i64,
    state: &'a str,
}

impl<'a> CheckpointRow<'a> {
    fn new(owner: Owner<'a>, sequence: i64, state: &'a str) -> Self {
        Self { token: owner.token, attempt: owner.attempt, sequence, state }
    }

    /// A fault in this table is never an item's, so it is never skipped.
    fn ask(&self, connection: &mut dyn Connection, choose: Choose, table: &str) -> Result<Answer> {
        let sql = choose(connection.checkpoint_sql()).replace("{table}", table);
        let statement = Statement::parse(&sql, connection.dialect());
        let value = |name: &String| match name.as_str() {
            "token" => Value::from(self.token),
            "attempt" => self.attempt.into(),
            "sequence" => self.sequence.into(),
            _ => in_ascii(self.state).into(),
        };
        let parameters: Vec<Value> = statement.parameters.iter().map(value).collect();
        connection.query(&statement.text, &parameters, 1).map_err(|error| match error.is_skippable() {
            true => error.with_kind(ErrorKind::Fatal).at(CHECKPOINT_TABLE),
            false => error.at(CHECKPOINT_TABLE),
        })
    }

    fn add(&self, connection: &mut dyn Connection) -> Result<()> {
        connection.create_checkpoint_table().map_err(|error| error.at(CHECKPOINT_TABLE))?;
        if connection.checkpoint_sql().add.is_some() {
            self.ask(connection, |sql| sql.add.unwrap_or_default(), CHECKPOINT_TABLE)?;
        }
        Ok(())
    }

    fn write(&self, connection: &mut dyn Connection, choose: Choose) -> Result<()> {
        match self.ask(connection, choose, CHECKPOINT_TABLE)?.changed {
            1 => Ok(()),
            _ => Err(Error::fatal(format_args!(
                "another attempt has taken over this step's row in {CHECKPOINT_TABLE}, or the database was replaced"
            ))),
        }
    }

    fn read(&self, connection: &mut dyn Connection, table: &str) -> Result<Stored> {
        let found = self.ask(connection, |sql| sql.read, table)?;
        Ok(match found.rows.first().map(Vec::as_slice) {
            Some([Value::Int(sequence @ 1..), state]) => Some((*sequence, state.to_string())),
            _ => None,
        })
    }
}

/// The same JSON in characters that every database's encoding has: it may quote a row that was skipped for one.
fn in_ascii(json: &str) -> String {
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(byte.into()),
            _ => ascii += &format!("\\u{unit:04x}"),
        }
    }
    ascii
}

/// Takes the row over, so that no earlier attempt can commit again, and tells what was last committed.
pub(crate) fn claim(connection: &mut dyn Connection, owner: Owner) -> Result<Stored> {
    connection.displace(owner);
    transaction(connection, true, |connection| {
        let row = CheckpointRow::new(owner, 0, "");
        row.add(connection)?;
        row.write(connection, |sql| sql.claim)?;
        connection.guard_rows(owner)?;
        row.read(connection, CHECKPOINT_TABLE)
    })
}

/// Stores the state of commit `sequence` in the open transaction, if the row still stands at the one before.
pub(crate) fn advance(connection: &mut dyn Connection, owner: Owner, sequence: i64, state: &str) -> Result<()> {
    CheckpointRow::new(owner, sequence, state).write(connection, |sql| sql.advance)
}

/// Notes in the open transaction that call `sequence` of a script has been made, unless it was made before.
pub(crate) fn record(connection: &mut dyn Connection, owner: Owner, sequence: i64, state: &str) -> Result<()> {
    let row = CheckpointRow::new(owner, sequence, state);
    row.add(connection)?;
    row.write(connection, |sql| sql.record)
}

/// A script's last recorded call, in whichever schema the script left it.
pub(crate) fn recorded(connection: &mut dyn Connection, token: &str) -> Result<Stored> {
    let (row, mut last) = (CheckpointRow { token, ..CheckpointRow::default() }, None);
    for table in connection.checkpoint_tables()? {
        last = last.max(row.read(connection, &table)?);
    }
    Ok(last)
}

pub(crate) fn forget(connection: &mut dyn Connection, token: &str) -> Result<()> {
    let row = CheckpointRow { token, ..CheckpointRow::default() };
    for table in connection.checkpoint_tables()? {
        if row.ask(connection, |sql| sql.forget, &table)?.changed > 0 {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn state_in_ascii_is_the_same_json() {
        let state = serde_json::json!({"skip €": ["\\é 😀"]});
        let ascii = super::in_ascii(&state.to_string());
        assert!(ascii.is_ascii());
        assert_eq!(serde_json::from_str::<serde_json::Value>(&ascii).unwrap(), state);
    }
}
