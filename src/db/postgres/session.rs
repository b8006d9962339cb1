//! A connection to the server. Behind a pooler each transaction may get another of the server's processes, so no
//! prepared statement outlives its transaction.

use std::{
    cell::{Cell, RefCell},
    pin::pin,
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use tokio::{runtime::Runtime, time::timeout};
use tokio_postgres::{Client, Config, RowStream, SimpleQueryMessage, Statement, types::Type as PgType};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    errors::classify,
    settings::Settings,
    values::{self, AsText, Binary},
};
use crate::{
    db::driver::{Answer, Column, ConnectOptions, Row, SILENT_SERVER},
    domain::{Error, ErrorKind, Result, Stop, Type, Value, Zone},
};

/// Makes the text of values exact and readable. A pooler carries DateStyle along; the others are rarely needed.
const OUTPUT_SETTINGS: &str = "SET datestyle = ISO;
    SELECT set_config('extra_float_digits', '3', false) WHERE current_setting('extra_float_digits')::int < 1
        OR current_setting('server_version_num')::int < 120000;
    SELECT set_config('bytea_output', 'hex', false) WHERE current_setting('bytea_output') <> 'hex'";

/// The statements with which the driver looks up a type that isn't built in, and which it never closes.
const TYPE_LOOK_UPS: &str = r"pg_prepared_statements WHERE name ~ '^s\d+$' AND statement ~ 'FROM pg_catalog\.pg_'";

pub(super) struct Session {
    pub client: Client,
    pub zone: Zone,
    runtime: Runtime,
    tls: MakeRustlsConnect,
    stop: Stop,
    in_transaction: bool,
    has_met_custom_type: Cell<bool>,
    /// SQL that prepares the driver's look-ups again in the next transaction.
    type_look_ups: String,
    warning: RefCell<Option<String>>,
}

fn await_unless_stopped<T>(runtime: &Runtime, stop: &Stop, work: impl Future<Output = T>) -> Result<T> {
    runtime.block_on(async {
        let (start, mut work, mut waiting) = (Instant::now(), pin!(work), None);
        loop {
            match timeout(Stop::POLL, &mut work).await {
                Ok(done) => return Ok(done),
                Err(_) => stop.check_waiting_since(start)?,
            }
            waiting.get_or_insert_with(|| stop.waiting_for(SILENT_SERVER));
        }
    })
}

/// A pooler lets anyone in, so only an answer to a query shows that there is a server.
async fn greet(server: &Config, settings: &Settings) -> Result<Client> {
    let greeting = async {
        let (client, connection) = server.connect(settings.tls.clone()).await?;
        tokio::spawn(connection);
        client.batch_execute(OUTPUT_SETTINGS).await.map(|()| client)
    };
    let silence = || Error::transient(format_args!("timed out: no answer within {} s", settings.timeout.as_secs()));
    timeout(settings.timeout, greeting).await.map_err(|_| silence())?.map_err(classify)
}

impl Session {
    pub fn connect(options: &ConnectOptions) -> Result<Self> {
        let settings = Settings::from_url(&options.db.to_string_lossy(), options.folder)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut client = Err(Error::fatal("the URL names no server"));
        for server in &settings.servers {
            client = client.or_else(|_| await_unless_stopped(&runtime, options.stop, greet(server, &settings))?);
        }
        match client {
            Ok(client) => Ok(Self {
                client,
                zone: options.zone,
                runtime,
                tls: settings.tls,
                stop: options.stop.clone(),
                in_transaction: false,
                has_met_custom_type: Cell::default(),
                type_look_ups: String::new(),
                warning: RefCell::default(),
            }),
            Err(error) => {
                // Dropping the runtime would wait for a name server that doesn't answer.
                runtime.shutdown_background();
                Err(error)
            }
        }
    }

    pub fn wait<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        await_unless_stopped(&self.runtime, &self.stop, work).inspect_err(|_| self.cancel())?.map_err(classify)
    }

    fn cancel(&self) {
        let (token, tls) = (self.client.cancel_token(), self.tls.clone());
        let _ = self.runtime.block_on(async { timeout(Duration::from_secs(2), token.cancel_query(tls)).await });
    }

    pub fn run(&self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    pub fn is_in_transaction(&self) -> bool {
        self.in_transaction
    }

    pub fn begin(&mut self) -> Result<()> {
        self.in_transaction = true;
        self.run(&format!("BEGIN; {}", self.type_look_ups))
    }

    pub fn commit(&mut self) -> Result<()> {
        self.end_transaction("", "COMMIT")
    }

    pub fn rollback(&mut self) {
        if self.in_transaction {
            let _ = self.end_transaction("ROLLBACK;", "");
        }
    }

    /// Takes the driver's look-ups off the server, in the message that ends the transaction.
    fn end_transaction(&mut self, before: &str, after: &str) -> Result<()> {
        self.in_transaction = false;
        if !self.has_met_custom_type.get() {
            return self.run(&format!("{before}{after}"));
        }
        let sql = format!(
            "{before} SELECT format('PREPARE %I (oid) AS %s;', name, statement) FROM {TYPE_LOOK_UPS} AND NOT from_sql;
             DO $$DECLARE one text; BEGIN
                FOR one IN SELECT name FROM {TYPE_LOOK_UPS} LOOP EXECUTE format('DEALLOCATE %I', one); END LOOP;
             END$$; {after}"
        );
        let mut new_look_ups = String::new();
        let ended = self.wait(async {
            let mut messages = pin!(self.client.simple_query_raw(&sql).await?);
            while let Some(message) = messages.try_next().await? {
                if let SimpleQueryMessage::Row(row) = message {
                    new_look_ups += row.get(0).unwrap_or_default();
                }
            }
            Ok(())
        });
        // They are gone from the server even if the commit was refused.
        self.type_look_ups += &new_look_ups;
        ended
    }

    /// Does the work in the open transaction, or else in one of its own.
    pub fn within_transaction<T>(&mut self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        if self.in_transaction {
            return work(self);
        }
        match self.begin().and_then(|()| work(self)) {
            Ok(result) => self.commit().map(|()| result),
            Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
            Err(error) => {
                self.rollback();
                Err(error)
            }
        }
    }

    /// Must be called in a transaction, and dropped before its end.
    pub async fn prepare(&self, sql: &str, types: &[PgType]) -> Result<Statement, tokio_postgres::Error> {
        let statement = self.client.prepare_typed(sql, types).await?;
        let mut used = statement.params().iter().chain(statement.columns().iter().map(|column| column.type_()));
        if used.any(|kind| PgType::from_oid(kind.oid()).is_none()) {
            self.has_met_custom_type.set(true);
        }
        Ok(statement)
    }

    pub fn prepare_for(&self, sql: &str, parameters: &[Value]) -> Result<Statement> {
        let types: Vec<PgType> = parameters.iter().map(values::parameter_type).collect();
        let statement = self.wait(self.prepare(sql, &types))?;
        for (value, kind) in parameters.iter().zip(statement.params()) {
            self.note_date_style(value, values::kind_of(kind));
        }
        Ok(statement)
    }

    /// Must be called in a transaction.
    pub fn query(&self, sql: &str, parameters: &[Value], keep: usize) -> Result<Answer> {
        let statement = self.prepare_for(sql, parameters)?;
        let parameters = parameters.iter().map(|value| AsText(value.borrowed(), self.zone));
        let answer = self.answer(self.client.query_raw(&statement, parameters), keep)?;
        Ok(Answer { columns: values::columns(statement.columns()), ..answer })
    }

    /// Needs no transaction, and one round trip. The answer has columns only if it has rows.
    pub fn query_unprepared(&self, sql: &str, parameters: &[Value], keep: usize) -> Result<Answer> {
        let typed = parameters.iter().map(|value| (AsText(value.borrowed(), self.zone), values::parameter_type(value)));
        self.answer(self.client.query_typed_raw(sql, typed), keep)
    }

    /// The first column of what one of the driver's own queries gives.
    pub fn ask(&self, sql: &str, parameters: &[Value]) -> Result<Vec<Value<'static>>> {
        let rows = self.query_unprepared(sql, parameters, usize::MAX)?.rows;
        Ok(rows.into_iter().filter_map(|row| row.into_iter().next()).collect())
    }

    fn answer(
        &self,
        sent: impl Future<Output = Result<RowStream, tokio_postgres::Error>>,
        keep: usize,
    ) -> Result<Answer> {
        let (kept, changed) = self.wait(async {
            let (mut kept, mut rows) = (Vec::new(), pin!(sent.await?));
            while let Some(row) = rows.try_next().await? {
                kept.extend((kept.len() < keep).then_some(row));
            }
            Ok((kept, rows.rows_affected().unwrap_or(0)))
        })?;
        let columns = kept.first().map(|row| values::columns(row.columns())).unwrap_or_default();
        let rows = kept.iter().map(|row| (0..row.len()).map(|at| self.decode(row, at)).collect());
        Ok(Answer { columns, rows: rows.collect::<Result<_>>()?, changed })
    }

    /// The driver asks for a statement's results in binary, which only the server can decode for every type.
    fn decode(&self, row: &tokio_postgres::Row, at: usize) -> Result<Value<'static>> {
        let Some(Binary(bytes)) = row.try_get(at)? else { return Ok(Value::Null) };
        let kind = row.columns()[at].type_();
        Ok(match *kind {
            PgType::VOID => Value::Null,
            PgType::BOOL => Value::Bool(row.try_get(at)?),
            PgType::INT8 => Value::Int(row.try_get(at)?),
            PgType::INT4 => Value::Int(row.try_get::<_, i32>(at)?.into()),
            _ if values::holds_text(kind) => String::from_utf8_lossy(bytes).into_owned().into(),
            _ => {
                let as_text =
                    self.wait(self.client.query_typed_one("SELECT $1::text", &[(&Binary(bytes), kind.clone())]))?;
                values::read(as_text.try_get(0)?, values::kind_of(kind), self.zone)
            }
        })
    }

    /// Cells past the `columns` stay text.
    pub fn text_rows(&self, sql: &str, columns: &[Column]) -> Result<Vec<Result<Row>>> {
        let read = |text: Option<&str>, at: usize| {
            values::read(text, columns.get(at).and_then(|column| column.kind), self.zone)
        };
        let rows = self.wait(self.client.simple_query(sql))?.into_iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|at| Ok(read(row.try_get(at)?, at))).collect()),
            _ => None,
        });
        Ok(rows.collect())
    }

    /// For a value that the server is to convert to a type.
    #[inline]
    pub fn note_date_style(&self, value: &Value, kind: Option<Type>) {
        if let (Value::Text(text), Some(Type::Date | Type::Timestamp)) = (value, kind)
            && values::depends_on_date_style(text)
        {
            self.warning.borrow_mut().get_or_insert_with(|| {
                format!(
                    "the server's DateStyle decides whether {} has its day or its month first; \
                     give the value a type with a format, such as date(%d/%m/%Y)",
                    value.literal()
                )
            });
        }
    }

    pub fn take_warning(&self) -> Option<String> {
        self.warning.take()
    }
}
