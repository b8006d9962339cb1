use std::{ops::Range, sync::Once};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    destination::{Destination, WriterOptions},
    selection::{FieldList, Selection},
};
use crate::{
    db::{Address, Connection, Load, LoadField, NewColumn, Rows, Sql, Statement, TableLoad},
    domain::{
        At, Error, ErrorKind, Result, Value,
        text::{name_key, suggest},
    },
    expr::Templated,
    item::{Fields, OneOrMany, Row, StepContext, fields::Field},
};

/// Rows in a table of a SQLite, PostgreSQL or MySQL database, committed together with the checkpoint.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SqlWriter")]
pub(crate) struct Options {
    /// A postgres:// or mysql:// URL, or the path of a SQLite file.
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
    /// The fields to write, in order. Default: all.
    fields: Option<FieldList>,
}

pub(crate) struct TableWriter {
    pub address: Address,
    pub creates: bool,
    pub keeps_checkpoint: bool,
    /// Whether its step is all or nothing.
    pub is_atomic: bool,
    table: Option<String>,
    upsert: Vec<String>,
    statements: Vec<Statement>,
    selection: Selection,
    /// The fields that are written.
    fields: Vec<Field>,
    load: Option<Box<dyn Load>>,
    /// The positions among `fields` of those whose values the database might change.
    checked: Vec<usize>,
    step: StepContext,
    warned: Once,
}

impl Options {
    fn build(&self, step: &StepContext) -> Result<TableWriter> {
        let (address, scope) = (step.address(&self.db)?, step.scope());
        let writer = TableWriter {
            creates: Templated::optional(&self.create, scope)?.unwrap_or(false),
            keeps_checkpoint: Templated::optional(&self.checkpoint, scope)?.unwrap_or(true),
            is_atomic: false,
            table: Templated::optional(&self.table, scope)?,
            upsert: self.upsert.iter().flat_map(|key| &key.0).map(|name| name.get(scope)).collect::<Result<_>>()?,
            statements: self
                .statement
                .as_ref()
                .map(|sql| sql.statements(address.dialect()))
                .transpose()?
                .unwrap_or_default(),
            address,
            selection: Selection::new(self.fields.as_ref(), scope)?,
            fields: Vec::new(),
            load: None,
            checked: Vec::new(),
            step: step.clone(),
            warned: Once::new(),
        };
        match writer.table.is_some() && writer.upsert.is_empty() && !writer.keeps_checkpoint {
            true => Err(Error::fatal(NEEDS_UPSERT)),
            false => Ok(writer),
        }
    }
}

const NEEDS_UPSERT: &str = "`checkpoint: false` needs `upsert`: a crash would repeat plain inserts";

/// The fields that are written, of some items.
struct WrittenRows<'a> {
    rows: &'a [Row<'a>],
    columns: &'a [Field],
}

impl Rows for WrittenRows<'_> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn value(&self, row: usize, field: usize) -> Value<'_> {
        self.rows[row].value(self.columns[field].slot)
    }

    fn gather<'a>(&'a self, rows: Range<usize>, values: &mut Vec<Value<'a>>) {
        for row in &self.rows[rows] {
            values.extend(self.columns.iter().map(|column| row.value(column.slot)));
        }
    }
}

impl TableWriter {
    /// "table orders in shop.db"
    pub fn target_name(&self) -> String {
        let table = self.table.as_ref().map(|table| format!("table {table} in ")).unwrap_or_default();
        format!("{table}{}", self.address)
    }

    /// Learns the item's fields, and gives the names of those that it will write.
    pub fn begin(&mut self, fields: &Fields) -> Result<Vec<String>> {
        let fields = &self.selection.of(fields)?;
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
    pub fn prepare(&mut self, connection: &mut dyn Connection, sample: &[Row], has_committed: bool) -> Result<()> {
        let (load, place) = match &self.table {
            Some(table) => (self.prepare_table(connection, table, sample, has_committed), format!("table `{table}`")),
            None => {
                let fields: Vec<LoadField> = self.fields.iter().map(|field| load_field(field, &field.name)).collect();
                (connection.prepare_statements(&self.statements, &fields), "`statement`".into())
            }
        };
        let load = load.at(&place)?;
        self.require_rollback(&*load).at(&place)?;
        (self.checked, self.load) = (load.checked_fields(), Some(load));
        Ok(())
    }

    fn require_rollback(&self, load: &dyn Load) -> Result<()> {
        let Some(engine) = load.engine_without_rollback() else { return Ok(()) };
        let refuse = |loss: &str| Error::fatal(format_args!("a {engine} table can't roll back, so {loss}"));
        if self.is_atomic {
            Err(refuse("the step can't be `atomic`").hint("convert it to InnoDB"))
        } else if self.keeps_checkpoint {
            Err(refuse("a crash would repeat rows").hint(
                "convert it to InnoDB, or set `checkpoint: false` where rows are safe to repeat, as with `upsert`",
            ))
        } else {
            Ok(())
        }
    }

    fn prepare_table(
        &self,
        connection: &mut dyn Connection,
        table: &str,
        sample: &[Row],
        has_committed: bool,
    ) -> Result<Box<dyn Load>> {
        let columns = match connection.column_names(table)? {
            Some(columns) => columns,
            // Created anew, it would get the remaining rows, which would pass for the whole.
            None if has_committed => {
                let loss = format!("`{table}` is gone, and with it the rows that the step had committed");
                return Err(Error::start_over(
                    format_args!("{} has changed: {loss}", self.address),
                    Some("put it back"),
                ));
            }
            None if self.creates => self.create(connection, table, sample)?,
            None => {
                return Err(Error::fatal(format_args!("no such table in {}", self.address))
                    .hint("create it, or set `create: true`"));
            }
        };
        let fields = self.fields.iter().map(|field| Ok(load_field(field, column_for(field, &columns)?)));
        let fields: Vec<LoadField> = fields.collect::<Result<_>>()?;
        let upsert: Vec<usize> =
            self.upsert.iter().filter_map(|name| self.fields.iter().position(|field| field.name == *name)).collect();
        connection.prepare_table(&TableLoad {
            table,
            fields: &fields,
            upsert: &upsert,
            creates: self.creates,
            has_committed,
        })
    }

    /// Gives the table's columns, which are another partition's if that was quicker.
    fn create(&self, connection: &mut dyn Connection, table: &str, sample: &[Row]) -> Result<Vec<String>> {
        let column = |field: &Field| {
            NewColumn::new(&load_field(field, &field.name), sample.iter().map(|item| item.value(field.slot)))
        };
        connection.create_table(table, &self.fields.iter().map(column).collect::<Vec<_>>(), &self.upsert)?;
        Ok(connection.column_names(table)?.unwrap_or_default())
    }

    /// Refuses an item that the database would change without a word.
    #[inline]
    pub fn check(&self, item: &Row) -> Result<()> {
        let Some(load) = &self.load else { return Ok(()) };
        self.checked.iter().try_for_each(|at| {
            let field = &self.fields[*at];
            load.check(*at, &item.value(field.slot)).at(format_args!("field `{}`", field.name))
        })
    }

    pub fn write(&self, connection: &mut dyn Connection, rows: &[Row]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let load = self.load.as_ref().ok_or_else(|| Error::fatal("the items have no fields to write"))?;
        let written = load.write(connection, &WrittenRows { rows, columns: &self.fields });
        if let Some(warning) = connection.take_warning() {
            self.warned.call_once(|| self.step.warn(warning));
        }
        written.map_err(|error| match &self.table {
            Some(table) if error.kind() != ErrorKind::Interrupted => error.at(format_args!("table `{table}`")),
            _ => error,
        })
    }
}

fn load_field(field: &Field, name: &str) -> LoadField {
    LoadField { name: name.into(), kind: field.kind }
}

fn column_for<'a>(field: &Field, columns: &'a [String]) -> Result<&'a String> {
    let exact = columns.iter().find(|column| **column == field.name);
    exact.or_else(|| columns.iter().find(|column| name_key(column) == name_key(&field.name))).ok_or_else(|| {
        let nearest = suggest(&field.name, columns.iter().map(String::as_str));
        Error::fatal(format_args!("no column for the field `{}`", field.name))
            .hint(format_args!("`rename` or `drop` the field ({nearest})"))
    })
}

impl WriterOptions for Options {
    fn destination(&self, step: &StepContext) -> Result<Destination> {
        Ok(Destination::Table(Box::new(self.build(step)?)))
    }

    fn db(&self) -> Option<&Templated<String>> {
        Some(&self.db)
    }

    fn check(&self) -> Result<(), &'static str> {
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
}
