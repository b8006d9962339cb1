//! MySQL and MariaDB. `wire` speaks the protocol; the other files make it keep the manual's promises.

mod binding;
mod checkpoints;
mod clocks;
mod commits;
mod cursor;
mod inserts;
mod numbers;
mod reading;
mod roles;
mod session;
mod statements;
mod storage;
mod syntax;
mod tables;
mod url;
mod wire;

use std::any::Any;

use binding::Request;
use cursor::Cursor;
use session::Session;
use syntax::{DIALECT, quote};
use tables::TableName;
use wire::{Encoding, code, code_of};

use super::{
    dialect::Dialect,
    driver::{
        Answer, CHECKPOINT_TABLE, CheckpointSql, Column, ConnectOptions, Connection, Driver, Keyset, Load, Owner, Row,
        refused_at_commit,
    },
    load::{LoadField, NewColumn, TableLoad},
    sql::Statement,
};
use crate::domain::{At, Error, Result, Value};

pub(super) struct MysqlDriver;

impl Driver for MysqlDriver {
    fn schemes(&self) -> &'static [&'static str] {
        &["mysql", "mariadb"]
    }

    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn connect(&self, options: &ConnectOptions) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Mysql {
            session: Session::connect(options)?,
            open: None,
            planned: Transaction::Plain,
            autocommits: true,
            has_checkpoint_table: false,
            cursor: None,
        }))
    }
}

#[derive(Clone, PartialEq)]
enum Transaction {
    Plain,
    /// For a script that seems only to read, and so needs no checkpoint. The server tells us if it does write.
    ReadOnly,
    /// An XA transaction with this name, in which the server refuses whatever would commit.
    Sealed(String),
}

struct Mysql {
    session: Session,
    open: Option<Transaction>,
    /// What `begin` is to begin.
    planned: Transaction,
    /// It is off in a transaction, so that requests which follow a deadlock don't commit.
    autocommits: bool,
    has_checkpoint_table: bool,
    cursor: Option<Cursor>,
}

impl Mysql {
    fn set_autocommit(&mut self, is_on: bool) -> Result<()> {
        if std::mem::replace(&mut self.autocommits, is_on) != is_on {
            self.session.run(&format!("SET autocommit = {}", u8::from(is_on)))?;
        }
        Ok(())
    }

    /// The session, in which what runs outside a transaction commits.
    fn ready(&mut self) -> Result<&mut Session> {
        self.set_autocommit(self.open.is_none())?;
        Ok(&mut self.session)
    }

    /// Making it commits, so the open transaction must have written nothing.
    fn provide_checkpoint_table(&mut self) -> Result<()> {
        if !self.has_checkpoint_table {
            checkpoints::provide(&mut self.session)?;
            self.has_checkpoint_table = true;
        }
        Ok(())
    }

    fn execute(&mut self, sql: &str, parameters: &[Value], keep: usize) -> Result<Answer> {
        let session = self.ready()?;
        let request = Request::of(session, sql, parameters)?;
        match session.prepare(&request.sql) {
            Err(error) if code_of(&error) == Some(code::CANNOT_BE_PREPARED) && parameters.is_empty() => {
                session.client.queue_query(sql)?;
                session.answer(Encoding::Text, keep)
            }
            prepared => {
                session.client.queue_execution(&*prepared?, &request.arguments)?;
                session.answer(Encoding::Binary, keep)
            }
        }
    }

    /// For a script whose SELECT turns out to write.
    fn begin_again_to_write(&mut self) -> Result<()> {
        self.rollback();
        self.provide_checkpoint_table().at(CHECKPOINT_TABLE)?;
        self.planned = Transaction::Plain;
        self.begin(true)
    }
}

impl Connection for Mysql {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn session(&mut self) -> &mut dyn Any {
        &mut self.session
    }

    fn begin(&mut self, _: bool) -> Result<()> {
        self.open = Some(self.planned.clone());
        let sql = match &self.planned {
            Transaction::Plain => "START TRANSACTION".into(),
            Transaction::ReadOnly => "START TRANSACTION READ ONLY".into(),
            Transaction::Sealed(name) => format!("XA START '{name}'"),
        };
        self.ready()?.run(&sql)
    }

    fn commit(&mut self) -> Result<()> {
        let committed = match self.open.clone() {
            Some(Transaction::Sealed(name)) => self.run(&format!("XA END '{name}'; XA COMMIT '{name}' ONE PHASE")),
            _ => self.session.run("COMMIT"),
        };
        committed.map(|()| self.open = None).map_err(refused_at_commit)
    }

    fn rollback(&mut self) {
        let sql = match self.open.take() {
            None => Vec::new(),
            Some(Transaction::Sealed(name)) => vec![format!("XA END '{name}'"), format!("XA ROLLBACK '{name}'")],
            Some(_) => vec!["ROLLBACK".into()],
        };
        sql.iter().for_each(|sql| drop(self.session.run(sql)));
    }

    /// The SQL is the engine's own, and has no semicolon but between statements.
    fn run(&mut self, sql: &str) -> Result<()> {
        let session = self.ready()?;
        sql.split(';').try_for_each(|statement| session.run(statement))
    }

    fn query(&mut self, sql: &str, parameters: &[Value], keep: usize) -> Result<Answer> {
        let is_read_only = self.open == Some(Transaction::ReadOnly);
        let answer = match self.execute(sql, parameters, keep) {
            Err(error) if is_read_only && code_of(&error) == Some(code::READ_ONLY_TRANSACTION) => {
                self.begin_again_to_write()?;
                self.execute(sql, parameters, keep)?
            }
            answer => answer?,
        };
        // A script may have turned autocommit off, or called something that leaves a transaction open.
        if self.open.is_none() && self.session.client.is_in_transaction() {
            self.session.run("COMMIT")?;
        }
        let statement = Statement::parse(sql, &DIALECT);
        if !commits::keeps_definitions(&statement) {
            self.session.forget_definitions();
        }
        if statement.verb() == "set" && statement.has_word("time_zone") {
            self.session.learn_offset()?;
        }
        for row in &answer.rows {
            answer
                .columns
                .iter()
                .zip(row)
                .try_for_each(|(column, value)| column.check(value, self.session.clocks.zone))?;
        }
        Ok(answer)
    }

    fn has_changes(&mut self) -> Result<bool> {
        Ok(self.open != Some(Transaction::ReadOnly))
    }

    fn prepare_script(&mut self, script: &[Statement]) -> Result<Vec<usize>> {
        if let Some(at) = script.iter().position(commits::commits_by_itself) {
            let verb = script[at].verb().to_uppercase();
            return Err(Error::fatal(format_args!(
                "statement {}: this {verb} commits by itself, so the script can't be one transaction",
                at + 1
            ))
            .hint("give it a step of its own with `transaction: false`, and make it safe to repeat"));
        }
        self.planned = if script.iter().all(commits::seems_to_read) {
            Transaction::ReadOnly
        } else if script.iter().any(commits::may_hide_a_commit) {
            // MySQL otherwise allows no temporary tables in one.
            self.session.run("SET autocommit = 1 /*!80029 , xa_detach_on_prepare = OFF */")?;
            Transaction::Sealed(format!("batch-tui {}", uuid::Uuid::new_v4()))
        } else {
            Transaction::Plain
        };
        if self.planned != Transaction::ReadOnly {
            self.provide_checkpoint_table().at(CHECKPOINT_TABLE)?;
        }
        self.set_autocommit(false)?;
        let leading = script.iter().take_while(|statement| commits::sets_up_transaction(statement));
        leading.enumerate().map(|(at, statement)| self.session.run(&statement.text).map(|()| at)).collect()
    }

    fn describe(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Column>> {
        let session = self.ready()?;
        let request = Request::of(session, sql, parameters)?;
        Ok(reading::columns(&session.prepare(&request.sql)?.columns))
    }

    fn greatest_key(&mut self, sql: &str, parameters: &[Value], keyset: &Keyset) -> Result<Row> {
        cursor::greatest_key(self.ready()?, sql, parameters, keyset)
    }

    fn open_cursor(&mut self, sql: &str, parameters: &[Value], keyset: &Keyset) -> Result<()> {
        self.cursor = Some(Cursor::open(self.ready()?, sql, parameters, keyset)?);
        Ok(())
    }

    fn fetch(&mut self, columns: &[Column]) -> Result<Vec<Result<Row>>> {
        let cursor = self.cursor.as_mut().ok_or_else(|| Error::fatal("no query is open"))?;
        Ok(cursor.fetch(&mut self.session, columns)?.into_iter().map(Ok).collect())
    }

    fn column_names(&mut self, table: &str) -> Result<Option<Vec<String>>> {
        let table = self.ready()?.table(&TableName::parse(table))?;
        Ok(table.map(|table| table.columns.iter().map(|column| column.name.clone()).collect()))
    }

    fn create_table(&mut self, table: &str, columns: &[NewColumn], key: &[String]) -> Result<()> {
        if self.open.is_some() {
            return Err(Error::fatal("creating it would commit the step's transaction").hint("create it beforehand"));
        }
        let session = self.ready()?;
        session.create_table(&tables::create_table(&TableName::parse(table), columns, key, session.client.is_mariadb()))
    }

    fn prepare_table(&mut self, load: &TableLoad) -> Result<Box<dyn Load>> {
        Ok(Box::new(inserts::Inserts::prepare(self.ready()?, load)?))
    }

    fn prepare_statements(&mut self, statements: &[Statement], _: &[LoadField]) -> Result<Box<dyn Load>> {
        Ok(Box::new(statements::Statements::prepare(self.ready()?, statements)?))
    }

    fn checkpoint_sql(&self) -> &'static CheckpointSql {
        &checkpoints::SQL
    }

    /// A script has had it made beforehand, and a claim has written nothing yet.
    fn create_checkpoint_table(&mut self) -> Result<()> {
        self.provide_checkpoint_table()?;
        match self.session.database.as_deref().map(quote) {
            Some(database) => {
                self.session.forget_definitions();
                self.session.run(&format!("USE {database}"))
            }
            None => Ok(()),
        }
    }

    fn checkpoint_tables(&mut self) -> Result<Vec<String>> {
        Ok(checkpoints::find(self.ready()?)?.into_iter().collect())
    }

    fn displace(&mut self, owner: Owner) {
        let _ = checkpoints::displace(&mut self.session, owner);
    }
}
