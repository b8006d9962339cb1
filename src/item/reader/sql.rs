use std::collections::VecDeque;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    one_by_one::{ItemReader, OneByOne},
    source::{ReaderOptions, Source, Touched},
    typing::{Column, Types, Typing, fields_of, require_text_types},
};
use crate::{
    db::{self, Address, Connection, Keyset, Row, Sql, Statement},
    domain::{At, Error, ErrorKind, Result, Type, Value, Zone, text::listing},
    expr::{Expression, Scope, Templated},
    item::{Checkpoint, Fields, NewItem, OneOrMany, StepContext},
};

/// The rows of a query, in the order of its key.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SqlReader")]
pub(crate) struct Options {
    /// A postgres:// or mysql:// URL, or the path of a SQLite file.
    pub(super) db: Templated<String>,
    query: Sql,
    /// The value of each :name in the query.
    #[serde(default)]
    bind: IndexMap<String, Expression>,
    /// Types to convert columns to.
    #[serde(default)]
    types: Types,
    /// The column, or list of columns, that is unique and never null. A restart resumes after the last key.
    pub(super) key: Option<OneOrMany<Templated<String>>>,
}

/// Keys are kept as the database gave them, so that it compares them as it would its own.
#[derive(Clone, Default, Serialize, Deserialize)]
struct KeyRange {
    last: Row,
    /// The greatest key at the first start: rows that come later, perhaps from this very step, aren't read.
    greatest: Row,
    bound_values: u64,
}

pub(super) struct SqlReader {
    step: StepContext,
    zone: Zone,
    address: Address,
    query: Statement,
    parameters: Row,
    typing: Typing,
    key: Vec<String>,
    described: Vec<db::Column>,
    columns: Vec<Column>,
    connection: Option<Box<dyn Connection>>,
    page: VecDeque<Result<Row>>,
    range: KeyRange,
}

impl Options {
    fn build(&self, step: &StepContext) -> Result<SqlReader> {
        let address = step.address(&self.db)?;
        let query = self.query.query(address.dialect())?;
        Ok(SqlReader {
            step: step.clone(),
            zone: step.scope().zone(),
            parameters: db::bind(&query, &self.bind, step.scope())?,
            address,
            query,
            typing: Typing::new(&self.types, &[], (None, None), step.scope())?,
            key: self.key(step.scope())?,
            described: Vec::new(),
            columns: Vec::new(),
            connection: None,
            page: VecDeque::new(),
            range: KeyRange::default(),
        })
    }
}

impl SqlReader {
    fn connect(&self) -> Result<Box<dyn Connection>> {
        self.address.connect(false, &self.step.stop, self.zone)
    }

    fn describe(&self) -> Result<Vec<db::Column>> {
        let mut connection = self.connect()?;
        let columns = connection.describe(&self.query.text, &self.parameters).map_err(never_skipped)?;
        connection.take_warning().into_iter().for_each(|warning| self.step.warn(warning));
        Ok(columns)
    }

    fn greatest_key(&self) -> Result<Row> {
        self.connect()?.greatest_key(
            &self.query.text,
            &self.parameters,
            &Keyset { key: &self.key, after: &[], up_to: &[] },
        )
    }

    fn open_cursor(&self) -> Result<Box<dyn Connection>> {
        let keyset = Keyset { key: &self.key, after: &self.range.last, up_to: &self.range.greatest };
        let mut connection = self.connect()?;
        connection.open_cursor(&self.query.text, &self.parameters, &keyset).map(|()| connection)
    }

    /// A lost connection is made anew on the next call, after the last key.
    fn next_row(&mut self) -> Result<Option<Row>> {
        if self.page.is_empty() {
            let mut connection = self.connection.take().map_or_else(|| self.open_cursor(), Ok)?;
            self.page = connection.fetch(&self.described)?.into();
            self.connection = Some(connection);
        }
        self.page.pop_front().transpose()
    }

    fn check_key(&self, key: &[Value], repeats: bool) -> Result<()> {
        let fault = match key.iter().any(Value::is_null) {
            true => "is null in a row".to_string(),
            false if repeats => {
                format!("is repeated: two rows have {}", key.iter().map(Value::literal).collect::<Vec<_>>().join(", "))
            }
            false => return Ok(()),
        };
        let names = listing(self.key.iter().map(String::as_str));
        Err(Error::fatal(format_args!("the query's key {names} {fault}"))
            .hint("`key` must name columns that are unique and never null"))
    }
}

/// Under `types`, a JSON string or null stands for what it holds.
fn plain<'a>(value: &'a Value, column: &Column) -> Value<'a> {
    match value {
        Value::Json(json) if column.declared.is_some() => {
            serde_json::from_str(json).and_then(Value::from_json).unwrap_or_else(|_| value.borrowed())
        }
        other => other.borrowed(),
    }
}

/// What goes wrong in a query is no single record's fault.
fn never_skipped(error: Error) -> Error {
    if error.is_skippable() { error.with_kind(ErrorKind::Fatal) } else { error }.at("the query")
}

impl ItemReader for SqlReader {
    fn open(&mut self, _: &StepContext, checkpoint: &Checkpoint) -> Result<Fields> {
        self.described = self.describe()?;
        if self.described.is_empty() {
            return Err(Error::fatal("the query gives no columns").hint("write a SELECT; changes go in a `sql` step"));
        }
        let names: Vec<String> = self.described.iter().map(|column| column.name.clone()).collect();
        self.typing.require(&names).at("the query")?;
        let spelt = Fields::new(&names).at("the query")?;
        self.key = self.key.iter().map(|name| Ok(spelt.get(name).at("`key`")?.name.clone())).collect::<Result<_>>()?;
        self.columns = self.typing.columns(&names);
        let bound_values = xxh3_64(&serde_json::to_vec(&self.parameters)?);
        self.range = match checkpoint.get::<KeyRange>()? {
            Some(range) if range.bound_values != bound_values => {
                return Err(Error::start_over("the query's `bind` values have changed", None));
            }
            Some(range) => range,
            None if self.key.is_empty() => KeyRange::default(),
            None => KeyRange { last: Vec::new(), greatest: self.greatest_key().map_err(never_skipped)?, bound_values },
        };
        fields_of(&self.columns, |at| self.described[at].kind)
    }

    fn read(&mut self, item: &mut NewItem<'_>) -> Result<bool> {
        let Some(mut row) = self.next_row().map_err(never_skipped)? else { return Ok(false) };
        let mut key = row.split_off(self.columns.len());
        let repeats = key.pop().is_some_and(|mark| !mark.is_null());
        self.check_key(&key, repeats)?;
        self.range.last = key;
        let converted = row.iter().zip(&self.columns).zip(&self.described).map(|((value, column), described)| {
            if column.declared.as_ref().is_none_or(|declared| declared.kind != Type::Text) {
                described.check(value, self.zone)?;
            }
            self.typing.convert(plain(value, column), column)
        });
        match converted.collect::<Result<Vec<_>>>() {
            Ok(values) => values.into_iter().for_each(|value| item.push(value)),
            Err(error) => {
                // The rejects file shows the row as it came.
                row.into_iter().for_each(|value| item.push(value));
                return Err(error);
            }
        }
        Ok(true)
    }

    fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint::of(self.range.clone()))
    }
}

impl ReaderOptions for Options {
    fn source(&self, step: &StepContext) -> Result<Box<dyn Source>> {
        Ok(Box::new(OneByOne::new(self.build(step)?, step, "query")))
    }

    fn touches(&self) -> Touched<'_> {
        Touched::Database(&self.db)
    }

    fn check(&self) -> Result<(), &'static str> {
        require_text_types(&self.types)
    }

    fn key(&self, scope: &dyn Scope) -> Result<Vec<String>> {
        self.key.iter().flat_map(|key| &key.0).map(|name| name.get(scope)).collect()
    }

    fn lacks_key(&self) -> bool {
        self.key.as_ref().is_none_or(|key| key.0.is_empty())
    }
}
