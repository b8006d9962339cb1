//! A connection with its settings, and what it remembers of statements and tables.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::{TimeDelta, Utc};

use super::{
    clocks::Clocks,
    reading,
    tables::{Table, TableName},
    url,
    wire::{Arguments, Cell, Client, Definition, Encoding, Prepared, Reply, code, code_of},
};
use crate::{
    db::driver::{Answer, ConnectOptions},
    domain::{Result, Stop},
};

/// The server's other modes stay, as the user's SQL may depend on them.
const ADDED_MODES: [&str; 4] =
    ["STRICT_ALL_TABLES", "ERROR_FOR_DIVISION_BY_ZERO", "NO_AUTO_VALUE_ON_ZERO", "NO_ENGINE_SUBSTITUTION"];
const REMOVED_MODES: [&str; 3] = ["ALLOW_INVALID_DATES", "EMPTY_STRING_IS_NULL", "PAD_CHAR_TO_FULL_LENGTH"];

/// The server's own values could cut a result short, or hang up on a step that is busy with other things.
const SETTINGS: &str = "NAMES utf8mb4, autocommit = 1, completion_type = 0, sql_select_limit = 18446744073709551615,
    group_concat_max_len = CAST(GREATEST(@@group_concat_max_len, 16777216) AS UNSIGNED), net_write_timeout = 31536000,
    wait_timeout = CAST(GREATEST(@@wait_timeout, 28800) AS UNSIGNED)";

/// The server limits the prepared statements of all its clients together.
const MOST_PREPARED: usize = 64;
const WAIT_FOR_DDL: Duration = Duration::from_secs(30);

pub(super) struct Session {
    pub client: Client,
    pub clocks: Clocks,
    /// The one that the URL names.
    pub database: Option<String>,
    stop: Stop,
    prepared: HashMap<String, Arc<Prepared>, foldhash::fast::RandomState>,
    tables: HashMap<TableName, Option<Arc<Table>>>,
}

impl Session {
    pub fn connect(options: &ConnectOptions) -> Result<Self> {
        let settings = Arc::new(url::settings(&options.db.to_string_lossy(), options.folder)?);
        let mut session = Self {
            client: Client::connect(&settings, options.stop)?,
            clocks: Clocks { zone: options.zone, session_offset: TimeDelta::zero() },
            database: settings.database.clone(),
            stop: options.stop.clone(),
            prepared: HashMap::default(),
            tables: HashMap::new(),
        };
        session.set_up()?;
        session.client.lift_limit();
        Ok(session)
    }

    fn set_up(&mut self) -> Result<()> {
        let found = self.ask("SELECT @@sql_mode, @@max_allowed_packet LIMIT 1")?.concat();
        if let Some(limit) = found.get(1).and_then(|limit| limit.parse().ok()) {
            self.client.longest_request = limit;
        }
        let is_kept = |mode: &&str| !mode.is_empty() && !REMOVED_MODES.contains(mode);
        let own_modes = found.first().into_iter().flat_map(|modes| modes.split(',')).filter(is_kept);
        let modes = own_modes.chain(ADDED_MODES).collect::<Vec<_>>().join(",");
        self.run(&format!("SET {SETTINGS}, sql_mode = '{modes}'"))?;

        let minutes = self.clocks.zone.clock(Utc::now()).offset().local_minus_utc() / 60;
        let sign = if minutes < 0 { '-' } else { '+' };
        match self.run(&format!("SET time_zone = '{sign}{:02}:{:02}'", minutes.abs() / 60, minutes.abs() % 60)) {
            // MariaDB's offsets end at +13:00.
            Err(error) if code_of(&error) == Some(code::UNKNOWN_TIME_ZONE) => self.run("SET time_zone = '+00:00'"),
            set => set.map(|()| self.clocks.session_offset = TimeDelta::minutes(minutes.into())),
        }
    }

    /// After the user's SQL may have set the session's zone.
    pub fn learn_offset(&mut self) -> Result<()> {
        let found = self.ask("SELECT TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW())")?.concat().concat();
        self.clocks.session_offset = TimeDelta::seconds(found.parse()?);
        Ok(())
    }

    /// Runs one statement that has no parameters.
    pub fn run(&mut self, sql: &str) -> Result<()> {
        self.ask(sql).map(drop)
    }

    /// The rows of one of the driver's own queries. Null is empty.
    pub fn ask(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        self.client.queue_query(sql)?;
        self.texts(Encoding::Text)
    }

    /// For SHOW, which may fail where other statements would wait, as when another partition is creating the table.
    pub fn show(&mut self, what: &str) -> Result<Vec<Vec<String>>> {
        self.ask_until_past(code::BEING_DEFINED, &format!("SHOW {what}"))
    }

    /// Runs a CREATE TABLE IF NOT EXISTS, which commits the open transaction. In MySQL two at once can deadlock.
    pub fn create_table(&mut self, sql: &str) -> Result<()> {
        self.forget_definitions();
        self.ask_until_past(code::DEADLOCK, sql).map(drop)
    }

    /// Asks again while another connection's DDL causes the error with this code.
    fn ask_until_past(&mut self, code: u16, sql: &str) -> Result<Vec<Vec<String>>> {
        let start = Instant::now();
        loop {
            match self.ask(sql) {
                Err(error) if code_of(&error) == Some(code) && start.elapsed() < WAIT_FOR_DDL => {
                    self.stop.check_waiting_since(start)?;
                    std::thread::sleep(Stop::POLL);
                }
                answered => return answered,
            }
        }
    }

    /// Like `ask`, with parameters, for a query that gives only text.
    pub fn ask_with(&mut self, sql: &str, texts: &[&str]) -> Result<Vec<Vec<String>>> {
        let (statement, mut arguments) = (self.prepare(sql)?, Arguments::default());
        texts.iter().for_each(|text| arguments.text(text));
        self.client.queue_execution(&statement, &arguments)?;
        self.texts(Encoding::Binary)
    }

    fn texts(&mut self, encoding: Encoding) -> Result<Vec<Vec<String>>> {
        let text = |cell: Cell| {
            if let Cell::Spelt(bytes) = cell { String::from_utf8_lossy(&bytes).into() } else { String::new() }
        };
        let mut rows = Vec::new();
        if let Reply::Rows(columns) = self.client.reply()? {
            while let Some(cells) = self.client.next_row(&columns, encoding)? {
                rows.push(cells.into_iter().map(text).collect());
            }
        }
        Ok(rows)
    }

    pub fn is_prepared(&self, sql: &str) -> bool {
        self.prepared.contains_key(sql)
    }

    /// No reply may be due, unless it `is_prepared`. It may close those that were prepared before.
    pub fn prepare(&mut self, sql: &str) -> Result<Arc<Prepared>> {
        if let Some(known) = self.prepared.get(sql) {
            return Ok(known.clone());
        }
        if self.prepared.len() >= MOST_PREPARED {
            self.close_statements();
        }
        let statement = Arc::new(self.client.prepare(sql)?);
        self.prepared.insert(sql.into(), statement.clone());
        Ok(statement)
    }

    fn close_statements(&mut self) {
        self.prepared.drain().for_each(|(_, statement)| self.client.queue_closing(&statement));
    }

    /// None if there is no such table.
    pub fn table(&mut self, name: &TableName) -> Result<Option<Arc<Table>>> {
        if let Some(known) = self.tables.get(name) {
            return Ok(known.clone());
        }
        let table = Table::describe(self, name)?.map(Arc::new);
        self.tables.insert(name.clone(), table.clone());
        Ok(table)
    }

    /// For when a name may have come to mean something else.
    pub fn forget_definitions(&mut self) {
        self.tables.clear();
        self.close_statements();
    }

    /// Reads all the replies to one request, and keeps the first rows of the last that has columns.
    pub fn answer(&mut self, encoding: Encoding, keep: usize) -> Result<Answer> {
        let mut answer = Answer::default();
        loop {
            match self.client.reply()? {
                Reply::Done(changed) => answer.changed = changed,
                Reply::Rows(definitions) => answer = self.rows(&definitions, encoding, keep)?,
            }
            if !self.client.has_more_replies() {
                return Ok(answer);
            }
        }
    }

    /// Counts the rows as changed, which they are after RETURNING.
    fn rows(&mut self, definitions: &[Definition], encoding: Encoding, keep: usize) -> Result<Answer> {
        let (mut answer, start) =
            (Answer { columns: reading::columns(definitions), ..Answer::default() }, Instant::now());
        while let Some(cells) = self.client.next_row(definitions, encoding)? {
            answer.changed += 1;
            if answer.rows.len() < keep {
                let cells = cells.into_iter().zip(definitions).zip(&answer.columns);
                let row = cells
                    .map(|((cell, definition), column)| reading::value(cell, definition, column.kind, &self.clocks));
                answer.rows.push(row.collect());
            }
            self.stop.check_waiting_since(start).inspect_err(|stop| self.client.abandon(stop))?;
        }
        Ok(answer)
    }
}
