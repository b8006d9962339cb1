//! Requests and their replies. Several requests may be queued; their replies come in order.

use std::{sync::Arc, time::Duration};

use super::{
    Settings,
    arguments::Arguments,
    bytes::{Fields, malformed},
    errors::refusal,
    login::{Greeting, log_in},
    packets::{Channel, LONGEST_MESSAGE},
    results::{Cell, Definition, Encoding, cells},
};
use crate::{
    db::sql::unnamed_parameter,
    domain::{Error, ErrorKind, Result, Stop},
};

const QUIT: u8 = 0x01;
const QUERY: u8 = 0x03;
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const CLOSE: u8 = 0x19;
const FETCH: u8 = 0x1c;

const IN_TRANSACTION: u64 = 1;
const MORE_RESULTS: u64 = 1 << 3;
const HAS_CURSOR: u64 = 1 << 6;
const LAST_ROW_SENT: u64 = 1 << 7;

/// For the connection that cancels a query.
const CANCEL_LIMIT: Duration = Duration::from_secs(2);

pub(in crate::db::mysql) struct Prepared {
    id: u32,
    parameters: usize,
    pub columns: Vec<Definition>,
}

pub(in crate::db::mysql) enum Reply {
    /// With the number of rows that the statement changed.
    Done(u64),
    /// `next_row` must be called until they end.
    Rows(Vec<Definition>),
}

pub(in crate::db::mysql) struct Client {
    channel: Channel,
    greeting: Greeting,
    /// The flags that ended the last reply.
    status: u64,
    /// The server's `max_allowed_packet`. It would hang up on a longer request.
    pub longest_request: usize,
    /// None for the connection that cancels another's query.
    settings: Option<Arc<Settings>>,
}

impl Client {
    pub fn connect(settings: &Arc<Settings>, stop: &Stop) -> Result<Self> {
        let (channel, greeting) = log_in(settings, stop)?;
        Ok(Self { channel, greeting, status: 0, longest_request: LONGEST_MESSAGE, settings: Some(settings.clone()) })
    }

    /// Until then, waits are limited by the time to connect.
    pub fn lift_limit(&mut self) {
        self.channel.socket().lift_limit();
    }

    pub fn is_mariadb(&self) -> bool {
        self.greeting.is_mariadb()
    }

    pub fn is_in_transaction(&self) -> bool {
        self.status & IN_TRANSACTION != 0
    }

    /// Whether the last request has another reply, as a CALL may.
    pub fn has_more_replies(&self) -> bool {
        self.status & MORE_RESULTS != 0
    }

    pub fn holds_rows(&self) -> bool {
        self.status & (HAS_CURSOR | LAST_ROW_SENT) == HAS_CURSOR
    }

    pub fn unsent_bytes(&self) -> usize {
        self.channel.unsent_bytes()
    }

    pub fn queue_query(&mut self, sql: &str) -> Result<()> {
        self.queue(&[&[QUERY], sql.as_bytes()])
    }

    pub fn queue_execution(&mut self, statement: &Prepared, arguments: &Arguments) -> Result<()> {
        self.queue_call(statement, arguments, false)
    }

    /// Asks the server to copy the rows and free their tables. If it then `holds_rows`, they must be fetched.
    pub fn queue_copying(&mut self, statement: &Prepared, arguments: &Arguments) -> Result<()> {
        self.queue_call(statement, arguments, true)
    }

    /// `next_row` then gives so many rows at most.
    pub fn queue_fetch(&mut self, statement: &Prepared, rows: u32) -> Result<()> {
        self.queue(&[&[FETCH], &statement.id.to_le_bytes(), &rows.to_le_bytes()])
    }

    fn queue_call(&mut self, statement: &Prepared, arguments: &Arguments, opens_cursor: bool) -> Result<()> {
        if arguments.count() != statement.parameters {
            return Err(unnamed_parameter());
        }
        let (options, times) = (&[u8::from(opens_cursor)], &1_u32.to_le_bytes());
        let [nulls, types_follow, types, values] = arguments.parts();
        self.queue(&[&[EXECUTE], &statement.id.to_le_bytes(), options, times, nulls, types_follow, types, values])
    }

    /// It has no reply.
    pub fn queue_closing(&mut self, statement: &Prepared) {
        self.channel.request(&[&[CLOSE], &statement.id.to_le_bytes()]);
    }

    fn queue(&mut self, parts: &[&[u8]]) -> Result<()> {
        let (length, limit) = (parts.iter().map(|part| part.len()).sum::<usize>(), self.longest_request);
        if length >= limit {
            let excess = format!("{length} bytes are too many for the server's max_allowed_packet of {limit}");
            return Err(Error::new(ErrorKind::Constraint, excess));
        }
        self.channel.request(parts);
        Ok(())
    }

    /// Lets the server work on what is queued. Waiting for a reply does so too.
    pub fn send(&mut self) -> Result<()> {
        self.channel.flush().inspect_err(|error| self.abandon(error))
    }

    /// No reply may be due.
    pub fn prepare(&mut self, sql: &str) -> Result<Prepared> {
        self.queue(&[&[PREPARE], sql.as_bytes()])?;
        let mut fields = Fields(self.receive()?);
        let (_mark, id, columns, parameters) =
            (fields.take(1)?, fields.number(4)?, fields.number(2)?, fields.number(2)?);
        if parameters > 0 {
            (0..=parameters).try_for_each(|_| self.receive().map(drop))?;
        }
        let columns = if columns > 0 { self.definitions(columns)? } else { Vec::new() };
        Ok(Prepared { id: id as u32, parameters: parameters as usize, columns })
    }

    pub fn reply(&mut self) -> Result<Reply> {
        let mut fields = Fields(self.receive()?);
        // A request for a local file starts with a byte that is no count, and is refused as such.
        let read = fields.count().and_then(|columns| match columns {
            0 => Ok((0, Some((fields.count()?, fields.count()?, fields.number(2)?)))),
            _ => Ok((columns, None)),
        });
        match read.inspect_err(|_| self.channel.give_up())? {
            (_, Some((changed, _last_id, status))) => {
                self.status = status;
                Ok(Reply::Done(changed))
            }
            (columns, None) => self.definitions(columns).map(Reply::Rows),
        }
    }

    fn definitions(&mut self, count: u64) -> Result<Vec<Definition>> {
        let has_extended_types = self.greeting.has_extended_types();
        let columns =
            (0..count).map(|_| Definition::read(self.receive()?, has_extended_types)).collect::<Result<_>>()?;
        self.receive()?;
        if self.is_at_end() { Ok(columns) } else { Err(malformed()) }
    }

    pub fn next_row(&mut self, columns: &[Definition], encoding: Encoding) -> Result<Option<Vec<Cell<'_>>>> {
        self.receive()?;
        if self.is_at_end() { Ok(None) } else { cells(&self.channel.message, columns, encoding).map(Some) }
    }

    /// Whether the last message ends a list of columns or rows. A row can start with the same byte, but is longer.
    fn is_at_end(&mut self) -> bool {
        let [0xfe, _, _, low, high] = self.channel.message[..] else { return false };
        self.status = u16::from_le_bytes([low, high]).into();
        true
    }

    fn receive(&mut self) -> Result<&[u8]> {
        self.channel.receive().inspect_err(|error| self.abandon(error))?;
        match self.channel.message.as_slice() {
            packet @ [0xff, ..] => {
                self.status &= !MORE_RESULTS;
                Err(refusal(packet))
            }
            packet => Ok(packet),
        }
    }

    /// Hangs up after a stop, and ends the query: the server would only notice when it has something to send.
    pub fn abandon(&mut self, cause: &Error) {
        self.channel.give_up();
        let Some(settings) = self.settings.take().filter(|_| cause.kind() == ErrorKind::Interrupted) else { return };
        if let Ok(mut other) = Self::connect(&settings, &Stop::default().child(Some(CANCEL_LIMIT))) {
            other.settings = None;
            let _ =
                other.queue_query(&format!("KILL QUERY {}", self.greeting.connection_id)).and_then(|()| other.reply());
        }
    }
}

impl Drop for Client {
    /// The server logs a warning about a client that leaves without a word.
    fn drop(&mut self) {
        if self.channel.unsent_bytes() == 0 {
            self.channel.request(&[&[QUIT]]);
            let _ = self.channel.flush();
        }
    }
}
