//! PostgreSQL, directly or through a pooler.

mod errors;
mod inserts;
mod password_file;
mod pipeline;
mod session;
mod settings;
mod statements;
mod syntax;
mod time_zone;
mod tls;
mod unlogged;
mod url;
mod values;

use std::any::Any;

use session::Session;
use syntax::{DIALECT, quote_table};
use unlogged::Watch;

use super::{
    dialect::Dialect,
    driver::{
        Answer, CHECKPOINT_TABLE, CheckpointSql, Column, ConnectOptions, Connection, Driver, Keyset, Load, Owner, Row,
        refused_at_commit, transaction,
    },
    load::{LoadField, NewColumn, TableLoad},
    sql::Statement,
    standard_sql,
};
use crate::domain::{Result, Value};

const CHECKPOINT: CheckpointSql = CheckpointSql { forget: unlogged::FORGET_BOTH_ROWS, ..standard_sql::CHECKPOINT };

pub(super) struct PostgresDriver;

impl Driver for PostgresDriver {
    fn schemes(&self) -> &'static [&'static str] {
        &["postgres", "postgresql"]
    }

    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn connect(&self, options: &ConnectOptions) -> Result<Box<dyn Connection>> {
        let session = Session::connect(options)?;
        time_zone::set_time_zone(&session)?;
        Ok(Box::new(Postgres { session, watch: Watch::Off }))
    }
}

struct Postgres {
    session: Session,
    watch: Watch,
}

impl Postgres {
    /// Reads the catalogue itself: a cached look-up could miss a table that was created a moment ago.
    fn has_table(&self, quoted: &str) -> Result<bool> {
        Ok(!self.session.ask("SELECT 1 FROM pg_class WHERE oid = to_regclass($1::text)", &[quoted.into()])?.is_empty())
    }

    fn declare_cursor(&mut self, sql: &str, parameters: &[Value], keyset: &Keyset) -> Result<()> {
        let all: Vec<Value> = parameters.iter().chain(keyset.bounds()).map(Value::borrowed).collect();
        self.session.begin()?;
        self.session.run("SET TRANSACTION READ ONLY; SET LOCAL cursor_tuple_fraction = 1")?;
        let declare = format!("DECLARE batch_tui_cursor NO SCROLL CURSOR FOR {sql}");
        self.session.query_unprepared(&declare, &all, 0).map(drop)
    }
}

/// IF NOT EXISTS alone fails where two connections create a table at once.
fn one_at_a_time(create: &str) -> String {
    format!("SELECT pg_advisory_xact_lock(hashtext('batch-tui creates a table')); {create}")
}

impl Connection for Postgres {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn session(&mut self) -> &mut dyn Any {
        &mut self.session
    }

    fn take_warning(&mut self) -> Option<String> {
        self.session.take_warning()
    }

    fn begin(&mut self, _: bool) -> Result<()> {
        self.session.begin()
    }

    fn commit(&mut self) -> Result<()> {
        let is_noted = self.watch.note_writes(&self.session).map_err(refused_at_commit)?;
        self.session.commit().map_err(refused_at_commit)?;
        if is_noted {
            self.watch = Watch::Noted;
        }
        Ok(())
    }

    fn rollback(&mut self) {
        self.session.rollback();
    }

    fn run(&mut self, sql: &str) -> Result<()> {
        self.session.run(sql)
    }

    fn query(&mut self, sql: &str, parameters: &[Value], keep: usize) -> Result<Answer> {
        let allows_transaction = || {
            let statement = Statement::parse(sql, &DIALECT);
            statement.only_reads() || statement.changes_rows() || matches!(statement.verb(), "select" | "show")
        };
        if self.session.is_in_transaction() || allows_transaction() {
            self.session.within_transaction(|session| session.query(sql, parameters, keep))
        } else {
            self.session.query_unprepared(sql, parameters, keep)
        }
    }

    fn has_changes(&mut self) -> Result<bool> {
        Ok(!self.session.ask("SELECT 1 WHERE txid_current_if_assigned() IS NOT NULL", &[])?.is_empty())
    }

    fn describe(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Column>> {
        self.session.within_transaction(|session| Ok(values::columns(session.prepare_for(sql, parameters)?.columns())))
    }

    fn greatest_key(&mut self, sql: &str, parameters: &[Value], keyset: &Keyset) -> Result<Row> {
        self.declare_cursor(&standard_sql::greatest_key(sql, parameters.len(), keyset, &DIALECT), parameters, keyset)?;
        let greatest = self.fetch(&[])?.pop().transpose()?.unwrap_or_default();
        self.session.rollback();
        Ok(greatest)
    }

    fn open_cursor(&mut self, sql: &str, parameters: &[Value], keyset: &Keyset) -> Result<()> {
        self.declare_cursor(&standard_sql::keyset_rows(sql, parameters.len(), keyset, &DIALECT), parameters, keyset)
    }

    fn fetch(&mut self, columns: &[Column]) -> Result<Vec<Result<Row>>> {
        self.session.text_rows("FETCH 1000 FROM batch_tui_cursor", columns)
    }

    fn column_names(&mut self, table: &str) -> Result<Option<Vec<String>>> {
        let quoted = quote_table(table);
        let sql = "SELECT attname FROM pg_attribute
            WHERE attrelid = to_regclass($1::text) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
        let names = || Ok(self.session.ask(sql, &[quoted.as_str().into()])?.iter().map(Value::to_string).collect());
        self.has_table(&quoted)?.then(names).transpose()
    }

    fn create_table(&mut self, table: &str, columns: &[NewColumn], key: &[String]) -> Result<()> {
        let sql = one_at_a_time(&standard_sql::create_table(&quote_table(table), columns, key, values::column_type));
        transaction(self, true, |connection| connection.run(&sql))
    }

    fn prepare_table(&mut self, load: &TableLoad) -> Result<Box<dyn Load>> {
        let is_guarded = matches!(self.watch, Watch::Noted);
        Ok(Box::new(self.session.within_transaction(|session| inserts::Inserts::prepare(session, load, is_guarded))?))
    }

    fn prepare_statements(&mut self, statements: &[Statement], fields: &[LoadField]) -> Result<Box<dyn Load>> {
        Ok(Box::new(statements::Statements::new(statements, fields)))
    }

    fn checkpoint_sql(&self) -> &'static CheckpointSql {
        &CHECKPOINT
    }

    fn create_checkpoint_table(&mut self) -> Result<()> {
        // A script from pg_dump leaves no schema to look in.
        if !self.session.ask("SELECT 1 WHERE current_schema() IS NULL", &[])?.is_empty() {
            self.session.run("SET LOCAL search_path TO DEFAULT")?;
        }
        if !self.has_table(CHECKPOINT_TABLE)? {
            self.session.run(&one_at_a_time(&standard_sql::create_checkpoint_table()))?;
        }
        Ok(())
    }

    fn checkpoint_tables(&mut self) -> Result<Vec<String>> {
        let sql = "SELECT oid::regclass::text FROM pg_class WHERE relname = $1::name AND relpersistence <> 't'
            AND (pg_table_is_visible(oid)
                OR has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(oid, 'SELECT'))
            ORDER BY NOT pg_table_is_visible(oid)";
        Ok(self.session.ask(sql, &[CHECKPOINT_TABLE.into()])?.iter().map(Value::to_string).collect())
    }

    /// The checkpoint row fences a stale attempt anyway; this only saves waiting for its locks.
    fn displace(&mut self, owner: Owner) {
        let name = [Value::from(format!("batch-tui {} {:018}", owner.token, owner.attempt))];
        let _ = self.session.ask("SELECT set_config('application_name', $1::text, false)", &name);
        let earlier = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE left(application_name, -18) = left($1::text, -18) AND application_name <= $1::text
            AND state <> 'idle' AND pid <> pg_backend_pid()";
        let _ = self.session.ask(earlier, &name);
    }

    fn guard_rows(&mut self, owner: Owner) -> Result<()> {
        self.watch = Watch::start(&self.session, owner)?;
        Ok(())
    }
}
