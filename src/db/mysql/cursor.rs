//! Streams a query's rows in the order of its key.

use std::sync::Arc;

use super::{
    binding::Request,
    clocks::Clocks,
    reading,
    roles::Roles,
    session::Session,
    syntax::{DIALECT, quote},
    wire::{Arguments, Cell, Class, Client, Definition, Encoding, Prepared, Reply},
};
use crate::{
    db::{
        bytes::bytes_of,
        driver::{Column, Keyset, Row},
        phrases::Syntax,
        standard_sql::joined,
    },
    domain::{Error, Result, Value},
};

const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 4 << 20;

/// The server sorts text by its first 1,024 bytes unless told, and may lack the memory to sort long rows.
const SORT_SETTINGS: &str = "SET max_sort_length = CAST(GREATEST(@@max_sort_length, 16384) AS UNSIGNED),
    sort_buffer_size = CAST(GREATEST(@@sort_buffer_size, 16777216) AS UNSIGNED)";

/// A query with its key, as the parts of a query around it.
struct Keyed {
    request: Request,
    /// The SQL for each part of the key, with what it holds.
    parts: Vec<(String, Class)>,
}

impl Keyed {
    fn new(session: &mut Session, sql: &str, parameters: &[Value], key: &[String]) -> Result<Self> {
        session.run(SORT_SETTINGS)?;
        let request = Request::of(session, sql, parameters)?;
        let described = session.prepare(&request.sql)?;
        let part = |name: &String| {
            let found = described.columns.iter().find(|column| column.name == *name);
            let column = format!("q.{}", quote(name));
            match found.map_or(Class::Text, |found| found.class) {
                // The server would sort these by their position, and compare them as text.
                Class::Choice => (format!("CONCAT({column})"), Class::Text),
                Class::Bits | Class::Year => (format!("CAST({column} AS UNSIGNED)"), Class::Integer),
                class => (column, class),
            }
        };
        Ok(Self { parts: key.iter().map(part).collect(), request })
    }

    fn each(&self, spell: impl Fn(&str) -> String, joint: &str) -> String {
        joined(self.parts.iter().map(|(part, _)| spell(part)), joint)
    }

    /// The condition, whose arguments it adds.
    fn in_range(&mut self, keyset: &Keyset, clocks: &Clocks) -> String {
        let (keys, marks) = (self.each(str::to_string, ", "), self.each(|_| "?".into(), ", "));
        let mut condition = "TRUE".to_string();
        for (operator, bound) in [(">", keyset.after), ("<=", keyset.up_to)] {
            if !bound.is_empty() {
                condition += &format!(" AND ({keys}) {operator} ({marks})");
            }
            for (value, (_, class)) in bound.iter().zip(&self.parts) {
                put_key(value, *class, clocks, &mut self.request.arguments);
            }
        }
        condition
    }
}

/// A key as the server has it, whatever the job's types make of it. Only a TIMESTAMP depends on the session.
fn read_key(cell: Cell, definition: &Definition, clocks: &Clocks) -> Value<'static> {
    match (cell, definition.class) {
        (Cell::Single(number), _) => Value::Float(number.into()),
        (Cell::Spelt(text), class)
            if class != Class::Bytes && (class != Class::Timestamp || text.starts_with(b"0000")) =>
        {
            String::from_utf8_lossy(&text).into_owned().into()
        }
        (cell, _) => reading::value(cell, definition, None, clocks),
    }
}

fn put_key(value: &Value, class: Class, clocks: &Clocks, out: &mut Arguments) {
    match (value, class) {
        (Value::Int(number), _) => out.int(*number),
        (Value::Float(number), _) => out.double(*number),
        (Value::Timestamp(instant), _) => out.clock(clocks.session_clock(*instant)),
        // As text it would be compared as a float.
        (_, Class::Decimal | Class::Integer) => out.decimal(|digits| value.write_text(digits)),
        (_, Class::Bytes) => out.binary(&bytes_of(&value.to_string())),
        _ => out.text(&value.to_string()),
    }
}

pub(super) fn greatest_key(session: &mut Session, sql: &str, parameters: &[Value], keyset: &Keyset) -> Result<Row> {
    let mut keyed = Keyed::new(session, sql, parameters, keyset.key)?;
    let (keys, in_range) = (keyed.each(str::to_string, ", "), keyed.in_range(keyset, &session.clocks));
    let present = keyed.each(|key| format!("{key} IS NOT NULL"), " AND ");
    let (order, query) = (keyed.each(|key| format!("{key} DESC"), ", "), &keyed.request.sql);
    let sql = format!("SELECT {keys} FROM ({query}\n) AS q WHERE {in_range} AND {present} ORDER BY {order} LIMIT 1");
    let mut cursor = Cursor::start(session, &Request { sql, ..keyed.request }, 0, false)?;
    Ok(cursor.fetch(session, &[])?.pop().unwrap_or_default())
}

pub(super) struct Cursor {
    statement: Arc<Prepared>,
    definitions: Vec<Definition>,
    /// How many parts the key has.
    key_parts: usize,
    /// A row is given out only when the next is known, which may have the same key.
    held: Option<Row>,
    has_ended: bool,
}

impl Cursor {
    pub fn open(session: &mut Session, sql: &str, parameters: &[Value], keyset: &Keyset) -> Result<Self> {
        if keyset.key.is_empty() {
            let request = Request::of(session, sql, parameters)?;
            return Self::start(session, &request, 0, false);
        }
        // Such a table would stay locked while its rows stream, even against this step's writer.
        let syntax = Syntax::of(sql, &DIALECT);
        let has_locks = Roles::of(session, &syntax)?.tables().any(|table| table.engine_without_rollback.is_some());

        let mut keyed = Keyed::new(session, sql, parameters, keyset.key)?;
        let (keys, in_range) = (keyed.each(str::to_string, ", "), keyed.in_range(keyset, &session.clocks));
        // Only the server knows whether two texts are one key. Asking it makes it copy the whole result first.
        let repeats = match keyed.parts.iter().any(|(_, class)| matches!(class, Class::Text | Class::Json)) {
            true => keyed.each(|key| format!("{key} = LEAD({key}) OVER (ORDER BY {keys})"), " AND "),
            false => "FALSE".into(),
        };
        // A row with a null key is never left out, so that it is noticed.
        let (is_null, query) = (keyed.each(|key| format!("{key} <=> NULL"), " OR "), &keyed.request.sql);
        let sql = format!(
            "SELECT q.*, {keys}, CASE WHEN {repeats} THEN 'repeated' END FROM ({query}\n) AS q \
             WHERE {in_range} OR {is_null} ORDER BY {keys}"
        );
        Self::start(session, &Request { sql, ..keyed.request }, keyset.key.len(), has_locks)
    }

    fn start(session: &mut Session, request: &Request, key_parts: usize, copies: bool) -> Result<Self> {
        let statement = session.prepare(&request.sql)?;
        if statement.columns.is_empty() {
            return Err(Error::fatal("it is not a SELECT"));
        }
        let queue = if copies { Client::queue_copying } else { Client::queue_execution };
        queue(&mut session.client, &statement, &request.arguments)?;
        let Reply::Rows(definitions) = session.client.reply()? else { return Err(Error::fatal("it gives no rows")) };
        let cursor = Self { statement, definitions, key_parts, held: None, has_ended: false };
        cursor.ask_for_more(&mut session.client)?;
        Ok(cursor)
    }

    /// Tells whether the server has a copy with more rows.
    fn ask_for_more(&self, client: &mut Client) -> Result<bool> {
        if client.holds_rows() {
            client.queue_fetch(&self.statement, PAGE_ROWS as u32).map(|()| true)
        } else {
            Ok(false)
        }
    }

    /// Cells past the `columns` are keys.
    pub fn fetch(&mut self, session: &mut Session, columns: &[Column]) -> Result<Vec<Row>> {
        let (mut page, mut bytes, clocks) = (Vec::new(), 0, session.clocks);
        while !self.has_ended && page.len() < PAGE_ROWS && (bytes < PAGE_BYTES || page.is_empty()) {
            let read = |(at, (cell, definition))| match columns.get::<usize>(at) {
                Some(column) => reading::value(cell, definition, column.kind, &clocks),
                None => read_key(cell, definition, &clocks),
            };
            let cells = session.client.next_row(&self.definitions, Encoding::Binary)?;
            let row: Option<Row> =
                cells.map(|cells| cells.into_iter().zip(&self.definitions).enumerate().map(read).collect());
            bytes += row.iter().flatten().map(|value| value.as_str().map_or(0, str::len)).sum::<usize>();
            if row.is_none() && self.ask_for_more(&mut session.client)? {
                continue;
            }
            self.has_ended = row.is_none();
            let Some(mut last) = std::mem::replace(&mut self.held, row) else { continue };
            let key = columns.len()..columns.len() + self.key_parts;
            if !key.is_empty() && self.held.as_ref().is_some_and(|next| next[key.clone()] == last[key.clone()]) {
                last[key.end] = true.into();
            }
            page.push(last);
        }
        Ok(page)
    }
}
