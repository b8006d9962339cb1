//! Loads rows into a table, several with each INSERT, or through the user's statements.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::{
    comparisons::{Runs, by_instant, in_spellings},
    parameters::Placed,
    scripts,
    session::{Session, classify},
    times::{self, Spelling},
    values::Storage,
};
use crate::{
    db::{
        driver::{Connection, Load, session_of},
        load::{LoadField, Rows, TableLoad},
        sql::Statement,
        standard_sql::{Insert, joined, quote},
    },
    domain::{At, Error, ErrorKind, Result, Type, Value},
};

const MAX_PARAMETERS: usize = 32_766;
const ROWS_PER_INSERT: usize = 16;

pub(super) struct Inserts {
    storages: Vec<Storage>,
    /// For each field, whether its column keeps all values of its type. Such a field is checked only as it is
    /// bound, which costs next to nothing: a reader that guessed the type may still give another.
    fits: Vec<bool>,
    names: Vec<String>,
    /// The statement for many rows and the one for a single row, each with its number of rows.
    statements: [(usize, String); 2],
}

impl Inserts {
    pub fn prepare(session: &Session, load: &TableLoad) -> Result<Self> {
        let columns = session.table_columns(None, load.table)?;
        let (mut storages, mut spellings) = (Vec::new(), Vec::new());
        for (at, field) in load.fields.iter().enumerate() {
            let column = columns.iter().find(|column| column.name == field.name);
            let column = column.ok_or_else(|| Error::fatal(format_args!("the column `{}` is gone", field.name)))?;
            let holds_times = match field.kind {
                Some(Type::Timestamp) => true,
                None => column.storage.kind == Some(Type::Timestamp),
                Some(_) => column.storage.spelling == Spelling::Sortable,
            };
            storages.push(column.storage.for_field(field, load.creates));
            let is_time_key = holds_times && load.upsert.contains(&at);
            spellings.push(if is_time_key { session.foreign_spellings(column)? } else { Vec::new() });
        }
        let mut insert =
            Insert { quoted_table: quote(load.table), fields: load.fields.to_vec(), upsert: load.upsert.to_vec() };
        let many = ROWS_PER_INSERT.min(MAX_PARAMETERS / load.fields.len().max(1)).max(1);
        let statements = [many, 1].map(|rows| (rows, insert.sql(rows, |row, at| cell(&insert, &spellings, row, at))));
        if let Err(error) = session.prepare(&statements[1].1) {
            insert.upsert.clear();
            let inserts_plainly = session.prepare(&insert.sql(1, |_, _| "?".into())).is_ok();
            return Err(if inserts_plainly && error.kind() == ErrorKind::Fatal { load.missing_key() } else { error });
        }
        let fits = storages.iter().zip(load.fields).map(|(storage, field)| storage.keeps(field.kind)).collect();
        let names = load.fields.iter().map(|field| field.name.clone()).collect();
        Ok(Self { storages, fits, names, statements })
    }
}

/// The SQL for a row's field. A time in an upsert's key takes the spelling of the row that has that key.
fn cell(insert: &Insert, spellings: &[Vec<String>], row: usize, at: usize) -> String {
    if spellings.iter().all(Vec::is_empty) {
        return "?".into();
    }
    let parameter = |at: usize| format!("?{}", row * insert.fields.len() + at + 1);
    if spellings[at].is_empty() {
        return parameter(at);
    }
    let name = |at: usize| quote(&insert.fields[at].name);
    let matches = |at: &usize| format!("{} IN ({})", name(*at), in_spellings(&parameter(*at), &spellings[*at]));
    let has_key = joined(insert.upsert.iter().map(matches), " AND ");
    format!("coalesce((SELECT {} FROM {} WHERE {has_key}), {})", name(at), insert.quoted_table, parameter(at))
}

impl Load for Inserts {
    fn checked_fields(&self) -> Vec<usize> {
        (0..self.fits.len()).filter(|at| !self.fits[*at]).collect()
    }

    fn check(&self, field: usize, value: &Value) -> Result<()> {
        self.storages[field].check(value)
    }

    fn write(&self, connection: &mut dyn Connection, rows: &dyn Rows) -> Result<()> {
        let session: &mut Session = session_of(connection)?;
        let (mut done, mut gathered) = (0, Vec::new());
        for (size, sql) in &self.statements {
            let mut statement = session.prepare(sql)?;
            while rows.count() - done >= *size {
                gathered.clear();
                rows.gather(done..done + size, &mut gathered);
                for (at, (value, field)) in gathered.iter().zip((0..self.storages.len()).cycle()).enumerate() {
                    let storage = self.storages[field];
                    if self.fits[field] {
                        storage.check(value).at(format_args!("field `{}`", self.names[field]))?;
                    }
                    storage.bind(&mut statement, at + 1, value).map_err(classify)?;
                }
                statement.raw_execute().map_err(classify)?;
                done += size;
            }
        }
        Ok(())
    }
}

pub(super) struct Statements(Vec<ItemStatement>);

struct ItemStatement {
    sql: String,
    /// The field of each parameter, and how it is bound.
    parameters: Vec<(usize, Storage)>,
    /// The SQL to run, by which of the parameters hold times.
    variants: Mutex<HashMap<Vec<bool>, String>>,
}

impl Statements {
    pub fn prepare(session: &Session, statements: &[Statement], fields: &[LoadField]) -> Result<Self> {
        scripts::check_foreign_keys(statements, &[])?;
        let (mut prepared, mut first_field) = (Vec::new(), 0);
        for statement in statements {
            let placed = Placed::new(session, &statement.text, statement.parameters.len())?;
            let parameters = placed.parameters.iter().map(|(value, column)| {
                let field = first_field + value;
                (field, column.map(|column| column.for_field(&fields[field], false)).unwrap_or_default())
            });
            let sql = scripts::with_path_in_folder(&placed.sql).unwrap_or(placed.sql);
            prepared.push(ItemStatement { sql, parameters: parameters.collect(), variants: Mutex::default() });
            first_field += statement.parameters.len();
        }
        Ok(Self(prepared))
    }

    fn parameters(&self) -> impl Iterator<Item = &(usize, Storage)> {
        self.0.iter().flat_map(|statement| &statement.parameters)
    }
}

impl ItemStatement {
    fn run(&self, session: &mut Session, values: &[Value]) -> Result<()> {
        let is_time = |(field, _): &(usize, Storage)| times::is_time(&values[*field]);
        let (is_time, mut variants): (Vec<bool>, _) =
            (self.parameters.iter().map(is_time).collect(), self.variants.lock());
        if !variants.contains_key(&is_time) {
            variants.insert(is_time.clone(), by_instant(session, &self.sql, &is_time, Runs::ForEachItem)?);
        }
        let mut statement = session.prepare(&variants[&is_time])?;
        for (at, (field, storage)) in self.parameters.iter().enumerate() {
            storage.bind(&mut statement, at + 1, &values[*field]).map_err(classify)?;
        }
        let mut rows = statement.raw_query();
        while rows.next().map_err(classify)?.is_some() {}
        Ok(())
    }
}

impl Load for Statements {
    fn checked_fields(&self) -> Vec<usize> {
        let fields: std::collections::BTreeSet<usize> = self.parameters().map(|(field, _)| *field).collect();
        fields.into_iter().collect()
    }

    fn check(&self, field: usize, value: &Value) -> Result<()> {
        self.parameters().filter(|parameter| parameter.0 == field).try_for_each(|(_, storage)| storage.check(value))
    }

    fn write(&self, connection: &mut dyn Connection, rows: &dyn Rows) -> Result<()> {
        let (session, mut values) = (session_of(connection)?, Vec::new());
        for row in 0..rows.count() {
            values.clear();
            rows.gather(row..row + 1, &mut values);
            self.0.iter().try_for_each(|statement| statement.run(session, &values))?;
        }
        Ok(())
    }
}
