//! SQLite. It has no types for decimals and times, so this driver sees to it that they keep their meaning.

mod comparisons;
mod functions;
mod load;
mod numbers;
mod parameters;
mod queue;
mod scripts;
mod session;
mod syntax;
mod times;
mod values;

use std::any::Any;

use comparisons::{Runs, by_instant};
use parameters::Placed;
use session::{Session, classify};
use values::Storage;

use super::{
    dialect::Dialect,
    driver::{
        Answer, CHECKPOINT_TABLE, CheckpointSql, Column, ConnectOptions, Connection, Driver, Keyset, Load, Row,
        transaction,
    },
    load::{LoadField, NewColumn, TableLoad},
    sql::Statement,
    standard_sql::{self, joined, quote},
};
use crate::domain::{Result, Value};

const PAGE_ROWS: i64 = 1000;

pub(super) struct SqliteDriver;

impl Driver for SqliteDriver {
    fn schemes(&self) -> &'static [&'static str] {
        &[]
    }

    fn dialect(&self) -> &'static Dialect {
        &syntax::DIALECT
    }

    fn connect(&self, options: &ConnectOptions) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Sqlite {
            session: Session::open(options)?,
            changes_at_begin: (0, 0),
            has_run_definition: false,
            fetched: 0,
        }))
    }
}

struct Sqlite {
    session: Session,
    changes_at_begin: (u64, i64),
    /// Whether a statement has created, altered or dropped something.
    has_run_definition: bool,
    /// The rows of the cursor that have been given out.
    fetched: i64,
}

/// A statement as it is to run, with the value of each parameter and how to bind it.
struct Bound<'a> {
    sql: String,
    parameters: Vec<(&'a Value<'a>, Storage)>,
}

impl Sqlite {
    /// The counters of changed rows and of changes to the schema.
    fn changes(&self) -> Result<(u64, i64)> {
        let connection = &self.session.connection;
        let schema = connection.pragma_query_value(None, "schema_version", |row| row.get(0)).map_err(classify)?;
        Ok((connection.total_changes(), schema))
    }

    fn bind<'a>(&mut self, sql: &str, values: &'a [Value<'a>]) -> Result<Bound<'a>> {
        let placed = Placed::new(&self.session, sql, values.len())?;
        let parameters: Vec<_> =
            placed.parameters.iter().map(|(at, column)| (&values[*at], column.unwrap_or_default())).collect();
        parameters.iter().try_for_each(|(value, storage)| storage.check(value))?;
        let is_time: Vec<bool> = parameters.iter().map(|(value, _)| times::is_time(value)).collect();
        let sql = match scripts::with_path_in_folder(&placed.sql) {
            Some(sql) => sql,
            None => by_instant(&mut self.session, &placed.sql, &is_time, Runs::Once)?,
        };
        Ok(Bound { sql, parameters })
    }

    /// Gives the first `keep` rows. `columns` types them, unless they are keys.
    fn execute(&self, bound: &Bound, columns: &[Column], keep: usize) -> Result<Vec<Row>> {
        let mut statement = self.session.connection.prepare(&bound.sql).map_err(classify)?;
        for (at, (value, storage)) in bound.parameters.iter().enumerate() {
            storage.bind(&mut statement, at + 1, value).map_err(classify)?;
        }
        let (width, mut rows, mut found) = (statement.column_count(), Vec::new(), statement.raw_query());
        while let Some(row) = found.next().map_err(classify)? {
            if rows.len() < keep {
                rows.push(read_row(row, width, columns)?);
            }
        }
        Ok(rows)
    }

    fn columns_of(&self, sql: &str) -> Result<Vec<Column>> {
        Ok(values::columns(&self.session.connection.prepare(sql).map_err(classify)?))
    }
}

fn read_row(row: &rusqlite::Row, width: usize, columns: &[Column]) -> Result<Row> {
    (0..width).map(|at| values::read(row.get_ref(at)?, columns.get(at))).collect()
}

impl Connection for Sqlite {
    fn dialect(&self) -> &'static Dialect {
        &syntax::DIALECT
    }

    fn session(&mut self) -> &mut dyn Any {
        &mut self.session
    }

    fn begin(&mut self, writes: bool) -> Result<()> {
        self.session.begin(writes)?;
        self.changes_at_begin = self.changes()?;
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.session.commit()
    }

    fn rollback(&mut self) {
        self.session.rollback();
    }

    fn run(&mut self, sql: &str) -> Result<()> {
        self.session.run(sql)
    }

    fn query(&mut self, sql: &str, parameters: &[Value], keep: usize) -> Result<Answer> {
        let turn = self.session.turn_for_one_statement()?;
        let (columns, bound) = (self.columns_of(sql)?, self.bind(sql, parameters)?);
        let before = self.session.connection.total_changes();
        let rows = self.execute(&bound, &columns, keep)?;
        self.has_run_definition |= syntax::is_definition(sql);
        if turn.is_some() {
            self.session.check_in_place()?;
        }
        let connection = &self.session.connection;
        Ok(Answer {
            columns,
            rows,
            changed: if connection.total_changes() == before { 0 } else { connection.changes() },
        })
    }

    fn has_changes(&mut self) -> Result<bool> {
        // The counters don't tell of a change to an attached file's schema.
        let attached = "SELECT 1 FROM pragma_database_list WHERE name NOT IN ('main', 'temp')";
        let may_change_attached = self.has_run_definition && self.session.prepare(attached)?.exists([])?;
        Ok(may_change_attached || self.changes()? != self.changes_at_begin)
    }

    fn prepare_script(&mut self, script: &[Statement]) -> Result<Vec<usize>> {
        let leading = scripts::leading_settings(script);
        scripts::check_foreign_keys(script, &leading)?;
        leading.iter().try_for_each(|at| self.query(&script[*at].text, &[], 0).map(drop))?;
        Ok(leading)
    }

    fn describe(&mut self, sql: &str, _: &[Value]) -> Result<Vec<Column>> {
        let _turn = self.session.turn_for_one_statement()?;
        self.columns_of(sql)
    }

    fn greatest_key(&mut self, sql: &str, parameters: &[Value], keyset: &Keyset) -> Result<Row> {
        let _turn = self.session.turn_for_one_statement()?;
        let mut bound = self.bind(sql, parameters)?;
        bound.sql = standard_sql::greatest_key(&bound.sql, bound.parameters.len(), keyset, &syntax::DIALECT);
        bound.parameters.extend(keyset.bounds().map(|value| (value, Storage::default())));
        Ok(self.execute(&bound, &[], 1)?.pop().unwrap_or_default())
    }

    /// Copies the result to a temporary table, on disk. An open cursor would block every writer of the file,
    /// and asking again for each page would take quadratic time where the key has no index.
    fn open_cursor(&mut self, sql: &str, parameters: &[Value], keyset: &Keyset) -> Result<()> {
        let _turn = self.session.turn_for_one_statement()?;
        let mut bound = self.bind(sql, parameters)?;
        let rows = standard_sql::keyset_rows(&bound.sql, bound.parameters.len(), keyset, &syntax::DIALECT);
        let untyped = joined((0..self.columns_of(&rows)?.len()).map(|at| format!("c{at}")), ", ");
        self.session.run(&format!("CREATE TEMP TABLE batch_tui_cursor ({untyped})"))?;
        bound.sql = format!("INSERT INTO temp.batch_tui_cursor {rows}");
        bound.parameters.extend(keyset.bounds().map(|value| (value, Storage::default())));
        self.execute(&bound, &[], 0).map(drop)
    }

    fn fetch(&mut self, columns: &[Column]) -> Result<Vec<Result<Row>>> {
        let page = "SELECT * FROM temp.batch_tui_cursor WHERE rowid > ?1 ORDER BY rowid LIMIT ?2";
        let mut statement = self.session.prepare(page)?;
        let width = statement.column_count();
        let rows = statement.query_map([self.fetched, PAGE_ROWS], |row| Ok(read_row(row, width, columns)))?;
        self.fetched += PAGE_ROWS;
        rows.collect::<rusqlite::Result<_>>().map_err(classify)
    }

    fn column_names(&mut self, table: &str) -> Result<Option<Vec<String>>> {
        let _turn = self.session.turn_for_one_statement()?;
        self.session.check_in_place()?;
        let names: Vec<String> =
            self.session.table_columns(None, table)?.into_iter().map(|column| column.name).collect();
        Ok((!names.is_empty()).then_some(names))
    }

    fn create_table(&mut self, table: &str, columns: &[NewColumn], key: &[String]) -> Result<()> {
        let sql = standard_sql::create_table(&quote(table), columns, key, values::column_type);
        transaction(self, true, |connection| connection.run(&sql))
    }

    fn prepare_table(&mut self, load: &TableLoad) -> Result<Box<dyn Load>> {
        let _turn = self.session.turn_for_one_statement()?;
        Ok(Box::new(load::Inserts::prepare(&self.session, load)?))
    }

    fn prepare_statements(&mut self, statements: &[Statement], fields: &[LoadField]) -> Result<Box<dyn Load>> {
        let _turn = self.session.turn_for_one_statement()?;
        Ok(Box::new(load::Statements::prepare(&self.session, statements, fields)?))
    }

    fn checkpoint_sql(&self) -> &'static CheckpointSql {
        &standard_sql::CHECKPOINT
    }

    fn create_checkpoint_table(&mut self) -> Result<()> {
        self.session.run(&standard_sql::create_checkpoint_table())
    }

    fn checkpoint_tables(&mut self) -> Result<Vec<String>> {
        Ok(self.column_names(CHECKPOINT_TABLE)?.map(|_| CHECKPOINT_TABLE.into()).into_iter().collect())
    }
}
