//! Loads rows into a table by prepared INSERTs of many rows. LOAD DATA would cut, coerce and drop with mere warnings.

use std::{ops::Range, sync::OnceLock};

use super::{
    session::Session,
    syntax::quote,
    tables::{TableColumn, TableName, unique_keys},
    wire::{Arguments, code, code_of},
};
use crate::{
    db::{
        driver::{Connection, Load, session_of},
        guesses::Guesses,
        load::{Rows, TableLoad, insert_size},
        standard_sql::joined,
    },
    domain::{Error, ErrorKind, Result, Value},
};

/// The protocol counts a statement's parameters in 16 bits.
const MAX_PARAMETERS: usize = 65_535;
const ROWS_PER_INSERT: usize = 1000;
const BYTES_PER_INSERT: usize = 1 << 20;
/// What a request has besides its values.
const HEADER_BYTES: usize = 16;

pub(super) struct Inserts {
    /// The SQL before the rows, and after them.
    head: String,
    tail: String,
    /// The SQL for so many rows, once it has been needed.
    texts: Vec<OnceLock<String>>,
    columns: Vec<TableColumn>,
    guesses: Guesses,
    is_guarded: bool,
    engine_without_rollback: Option<String>,
}

impl Inserts {
    pub fn prepare(session: &mut Session, load: &TableLoad) -> Result<Self> {
        let (name, gone) = (TableName::parse(load.table), || Error::fatal("it was changed a moment ago"));
        let table = session.table(&name)?.ok_or_else(gone)?;
        let columns = load.fields.iter().map(|field| table.column(&field.name).cloned().ok_or_else(gone));
        let columns: Vec<TableColumn> = columns.collect::<Result<_>>()?;
        let keys = if load.upsert.is_empty() { Vec::new() } else { unique_keys(session, &name)? };
        let is_upsert_key = |key: &Vec<String>| {
            let is_part = |part: &String| load.upsert.iter().any(|at| columns[*at].name == *part);
            key.iter().all(is_part) && load.upsert.iter().all(|at| key.contains(&columns[*at].name))
        };
        if !load.upsert.is_empty() && !keys.iter().any(is_upsert_key) {
            return Err(load.missing_key());
        }
        let names: Vec<String> = columns.iter().map(|column| quote(&column.name)).collect();
        let (is_guarded, most_rows) = (keys.len() > 1, ROWS_PER_INSERT.min(MAX_PARAMETERS / columns.len().max(1)));
        Ok(Self {
            head: format!("INSERT INTO {} ({}) VALUES ", name.quoted(), names.join(", ")),
            tail: on_duplicate(&names, load.upsert, is_guarded),
            texts: vec![OnceLock::new(); most_rows + 1],
            guesses: Guesses::of(load, columns.iter().map(|column| column.storage.kind())),
            columns,
            is_guarded,
            engine_without_rollback: table.engine_without_rollback.clone(),
        })
    }

    fn sql(&self, rows: usize) -> &str {
        self.texts[rows].get_or_init(|| {
            let row = format!("({})", vec!["?"; self.columns.len()].join(","));
            format!("{}{}{}", self.head, vec![row.as_str(); rows].join(","), self.tail)
        })
    }

    /// Encodes the first of the rows, as many as go in one INSERT, and gives their number.
    fn encode(&self, session: &Session, rows: &dyn Rows, left: Range<usize>, out: &mut Arguments) -> Result<usize> {
        let (most_rows, mut values) = (self.texts.len() - 1, Vec::new());
        let room = BYTES_PER_INSERT.min(session.client.longest_request.saturating_sub(HEADER_BYTES));
        let mut size = insert_size(left.len(), most_rows);
        'again: loop {
            out.clear();
            values.clear();
            rows.gather(left.start..left.start + size, &mut values);
            for (done, row) in values.chunks(self.columns.len()).enumerate() {
                row.iter()
                    .zip(&self.columns)
                    .try_for_each(|(value, column)| column.put(value, &session.clocks, out))?;
                if out.bytes() > room && size > 1 {
                    size = insert_size(done, most_rows);
                    continue 'again;
                }
            }
            return Ok(size);
        }
    }

    fn await_reply(&self, session: &mut Session) -> Result<()> {
        session.client.reply().map(drop).map_err(|error| match code_of(&error) {
            Some(code::OVERFLOW) if self.is_guarded => Error::new(
                ErrorKind::Constraint,
                "the row clashes with another on a unique key that is not the `upsert` key",
            ),
            _ => error,
        })
    }
}

/// The server updates whichever row clashes, on any unique key. Where there are several, a guard fails the statement
/// unless the row has the upsert's key: an overflow is the one error that an expression can raise at will.
fn on_duplicate(names: &[String], key: &[usize], is_guarded: bool) -> String {
    let Some(first) = key.first().map(|at| &names[*at]) else { return String::new() };
    let has_key = joined(key.iter().map(|at| format!("{0} = VALUES({0})", names[*at])), " AND ");
    let others = (0..names.len()).filter(|at| !key.contains(at)).map(|at| format!("{0} = VALUES({0})", names[at]));
    let guard = match is_guarded {
        true => format!("{first} = IF(~0 + (({has_key}) IS NOT TRUE), {first}, {first})"),
        false => format!("{first} = {first}"),
    };
    format!(" ON DUPLICATE KEY UPDATE {}", joined([guard].into_iter().chain(others), ", "))
}

impl Load for Inserts {
    fn checked_fields(&self) -> Vec<usize> {
        self.guesses.fields()
    }

    fn check(&self, field: usize, value: &Value) -> Result<()> {
        self.guesses.check(field, value)
    }

    /// The next rows are encoded while the server works on the last.
    fn write(&self, connection: &mut dyn Connection, rows: &dyn Rows) -> Result<()> {
        let session: &mut Session = session_of(connection)?;
        let (mut arguments, mut sent) = (Arguments::default(), 0);
        while sent < rows.count() {
            let encoded = self.encode(session, rows, sent..rows.count(), &mut arguments);
            if sent > 0 {
                self.await_reply(session)?;
            }
            let size = encoded?;
            let statement = session.prepare(self.sql(size))?;
            session.client.queue_execution(&statement, &arguments)?;
            session.client.send()?;
            sent += size;
        }
        if sent > 0 { self.await_reply(session) } else { Ok(()) }
    }

    fn engine_without_rollback(&self) -> Option<&str> {
        self.engine_without_rollback.as_deref()
    }
}
