use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    db::{Address, Connection, Dialect, Load, Rows, Sql, Statement, check_digits, quote, transaction},
    domain::{
        At, Error, ErrorKind, Result, Type, Value,
        text::{listing, suggest},
    },
    expr::Templated,
    item::{Batch, Fields, Item, OneOrMany, StepContext, fields::Field},
};

/// Rows in a table of a SQLite or PostgreSQL database, committed together with the checkpoint.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SqlWriter")]
pub(crate) struct Options {
    /// A postgres:// URL, or the path of a SQLite file.
    pub(super) db: Templated<String>,
    table: Option<Templated<String>>,
    /// Creates the table if it doesn't exist.
    create: Option<Templated<bool>>,
    /// The key by which rows that exist are updated. The last row wins.
    upsert: Option<OneOrMany<Templated<String>>>,
    /// SQL to run for each item, with :field for its values, in place of `table`.
    statement: Option<Sql>,
    /// False does without the table batch_tui_checkpoint; rows may then be written again after a crash.
    checkpoint: Option<Templated<bool>>,
}

pub(crate) struct TableWriter {
    pub address: Address,
    pub creates: bool,
    pub keeps_checkpoint: bool,
    table: Option<String>,
    upsert: Vec<String>,
    statements: Vec<Statement>,
    /// The fields that are written.
    fields: Vec<Field>,
    load: Option<Load>,
    /// The fields whose decimals SQLite would store as floats.
    stored_as_real: Vec<Field>,
}

impl Options {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let is_off =
            self.checkpoint.as_ref().is_some_and(|option| option.template().source().eq_ignore_ascii_case("false"));
        match (&self.table, &self.statement) {
            (Some(_), Some(_)) | (None, None) => Err("a `sql` writer needs either `table` or `statement`"),
            (None, _) if self.create.is_some() || self.upsert.is_some() => {
                Err("`create` and `upsert` go with `table`, not `statement`")
            }
            (Some(_), _) if is_off && self.upsert.is_none() => Err(NEEDS_UPSERT),
            _ => Ok(()),
        }
    }

    pub(super) fn build(&self, step: &StepContext) -> Result<TableWriter> {
        let (address, scope) = (step.address(&self.db)?, step.scope());
        let writer = TableWriter {
            creates: Templated::optional(&self.create, scope)?.unwrap_or(false),
            keeps_checkpoint: Templated::optional(&self.checkpoint, scope)?.unwrap_or(true),
            table: Templated::optional(&self.table, scope)?,
            upsert: self.upsert.iter().flat_map(|key| &key.0).map(|name| name.get(scope)).collect::<Result<_>>()?,
            statements: self
                .statement
                .as_ref()
                .map(|sql| sql.statements(address.dialect()))
                .transpose()?
                .unwrap_or_default(),
            address,
            fields: Vec::new(),
            load: None,
            stored_as_real: Vec::new(),
        };
        match writer.table.is_some() && writer.upsert.is_empty() && !writer.keeps_checkpoint {
            true => Err(Error::fatal(NEEDS_UPSERT)),
            false => Ok(writer),
        }
    }
}

const NEEDS_UPSERT: &str = "`checkpoint: false` needs `upsert`: a crash would repeat plain inserts";

/// Some records of a batch, as rows.
struct Selection<'a> {
    batch: &'a Batch,
    fields: &'a Fields,
    records: &'a [usize],
    columns: &'a [Field],
}

impl Rows for Selection<'_> {
    fn count(&self) -> usize {
        self.records.len()
    }

    fn value(&self, row: usize, column: usize) -> Value<'_> {
        self.batch.item(self.records[row], self.fields).value(self.columns[column].slot)
    }

    fn gather<'a>(&'a self, rows: Range<usize>, values: &mut Vec<Value<'a>>) {
        for record in &self.records[rows] {
            let item = self.batch.item(*record, self.fields);
            values.extend(self.columns.iter().map(|column| item.value(column.slot)));
        }
    }
}

impl TableWriter {
    /// Learns the item's fields, and gives the names of those that it will write.
    pub fn begin(&mut self, fields: &Fields) -> Result<Vec<String>> {
        self.fields = match &self.table {
            Some(_) => fields.iter().cloned().collect(),
            None => {
                let names = self.statements.iter().flat_map(|statement| &statement.parameters);
                names.map(|name| fields.get(name).cloned()).collect::<Result<_>>().at("`statement`")?
            }
        };
        self.upsert =
            self.upsert.iter().map(|name| Ok(fields.get(name)?.name.clone())).collect::<Result<_>>().at("`upsert`")?;
        Ok(self.fields.iter().map(|field| field.name.clone()).collect())
    }

    /// Whether the table has yet to be looked at, or created.
    pub fn is_unprepared(&self) -> bool {
        self.load.is_none() && (self.table.is_none() || !self.fields.is_empty())
    }

    /// `sample` types the columns of a new table for which nothing else does.
    pub fn prepare(&mut self, connection: &mut dyn Connection, sample: &[Item], has_committed: bool) -> Result<()> {
        let (load, holds_text) = match self.table.clone() {
            Some(table) => {
                self.prepare_table(connection, &table, sample, has_committed).at(format_args!("table `{table}`"))?
            }
            None => {
                let mut columns = 0..;
                let numbered = |statement: &Statement| {
                    (statement.clone(), columns.by_ref().take(statement.parameters.len()).collect())
                };
                (Load::Statements(self.statements.iter().map(numbered).collect()), vec![false; self.fields.len()])
            }
        };
        let may_be_decimal =
            |field: &&Field| matches!(field.kind, None | Some(Type::Decimal | Type::Float | Type::Text));
        let as_numbers =
            self.fields.iter().zip(holds_text).filter(|(_, holds_text)| !holds_text).map(|(field, _)| field);
        self.stored_as_real =
            as_numbers.filter(may_be_decimal).filter(|_| connection.dialect() == Dialect::Sqlite).cloned().collect();
        self.load = Some(load);
        Ok(())
    }

    fn prepare_table(
        &self,
        connection: &mut dyn Connection,
        name: &str,
        sample: &[Item],
        has_committed: bool,
    ) -> Result<(Load, Vec<bool>)> {
        let table = connection.dialect().table(name);
        if !connection.has_table(&table)? {
            // Created anew, it would get the remaining rows, which would pass for the whole.
            if has_committed {
                return Err(Error::fatal(format_args!(
                    "{} has changed: `{name}` is gone, and with it the rows that the step had committed; \
                     put it back, or start the step again with --from",
                    self.address
                )));
            }
            if !self.creates {
                return Err(Error::fatal(format_args!(
                    "no such table in {}; create it, or set `create: true`",
                    self.address
                )));
            }
            let create = self.create_sql(connection.dialect(), &table, sample);
            transaction(connection, true, |connection| {
                connection.lock_schema().and_then(|()| connection.run(&create))
            })?;
        }
        let theirs = connection.describe(&format!("SELECT * FROM {table}"), &[])?;
        let column = |field: &Field| {
            let key = crate::domain::text::name_key;
            let exact = theirs.iter().find(|column| column.name == field.name);
            exact.or_else(|| theirs.iter().find(|column| key(&column.name) == key(&field.name))).cloned().ok_or_else(
                || {
                    let nearest = suggest(&field.name, theirs.iter().map(|column| column.name.as_str()));
                    Error::fatal(format_args!(
                        "no column for the field `{}`; `rename` or `drop` the field ({nearest})",
                        field.name
                    ))
                },
            )
        };
        let columns: Vec<_> = self.fields.iter().map(column).collect::<Result<_>>()?;
        let upsert =
            self.upsert.iter().filter_map(|name| self.fields.iter().position(|field| field.name == *name)).collect();
        let holds_text = columns.iter().map(|column| column.holds_text).collect();
        Ok((Load::Table { table, columns, upsert }, holds_text))
    }

    fn create_sql(&self, dialect: Dialect, table: &str, sample: &[Item]) -> String {
        let column = |field: &Field| {
            let seen = || sample.iter().filter_map(|item| item.value(field.slot).kind()).reduce(Type::widen);
            let not_null = if self.upsert.contains(&field.name) { " NOT NULL" } else { "" };
            format!("{} {}{not_null}", quote(&field.name), dialect.column_type(field.kind.or_else(seen)))
        };
        let key: Vec<String> = self.upsert.iter().map(|name| quote(name)).collect();
        let unique = (!key.is_empty()).then(|| format!("UNIQUE ({})", key.join(", ")));
        format!(
            "CREATE TABLE IF NOT EXISTS {table} ({})",
            self.fields.iter().map(column).chain(unique).collect::<Vec<_>>().join(", ")
        )
    }

    /// Refuses an item that the database would change without a word.
    #[inline]
    pub fn check(&self, item: &Item) -> Result<()> {
        self.stored_as_real
            .iter()
            .try_for_each(|field| check_digits(&item.value(field.slot)).at(format_args!("field `{}`", field.name)))
    }

    fn explain(&self, error: Error) -> Error {
        match &self.table {
            Some(table) if error.kind() == ErrorKind::Fatal && error.to_string().contains("ON CONFLICT") => {
                Error::fatal(format_args!(
                    "table `{table}` has no unique key on {}, which `upsert` needs; create a unique index on it ({error})",
                    listing(self.upsert.iter().map(String::as_str))
                ))
            }
            Some(table) if error.kind() != ErrorKind::Interrupted => error.at(format_args!("table `{table}`")),
            _ => error,
        }
    }

    pub fn write(
        &self,
        connection: &mut dyn Connection,
        batch: &Batch,
        fields: &Fields,
        records: &[usize],
    ) -> Result<()> {
        match &self.load {
            _ if records.is_empty() => Ok(()),
            Some(load) => connection
                .load(load, &Selection { batch, fields, records, columns: &self.fields })
                .map_err(|error| self.explain(error)),
            None => Err(Error::fatal("the items have no fields to write")),
        }
    }
}
