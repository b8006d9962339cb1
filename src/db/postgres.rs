//! PostgreSQL. Values travel as text both ways, so the server converts them and every type can be read.

use std::{
    error::Error as _,
    pin::pin,
    time::{Duration, Instant},
};

use bytes::BytesMut;
use futures_util::TryStreamExt;
use tokio::{runtime::Runtime, time::timeout};
use tokio_postgres::{
    Client, SimpleQueryMessage,
    types::{Format, FromSql, IsNull, ToSql, Type as PgType},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Answer, Column, Connection, Dialect, Fetched, Load, Rows, postgres_load, tls};
use crate::domain::{Conventions, Error, ErrorKind, Result, Stop, Type, Value, Zone};

pub(super) struct Postgres {
    pub(super) client: Client,
    pub(super) zone: Zone,
    runtime: Runtime,
    tls: MakeRustlsConnect,
    stop: Stop,
}

/// By SQLSTATE, as listed in the appendix "PostgreSQL Error Codes" of its manual.
fn classify(error: tokio_postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else {
        let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
        let lost = error.is_closed() || cause.is_some_and(|cause| cause.kind() != std::io::ErrorKind::InvalidData);
        let detail = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
        return Error::new(if lost { ErrorKind::Transient } else { ErrorKind::Fatal }, format_args!("{error}{detail}"));
    };
    let code = refusal.code().code();
    let kind = match (code.get(..2), code) {
        // Bad data, a constraint, one key twice in an upsert, a view's check, a trigger's RAISE, an oversized row.
        (Some("22" | "23" | "21" | "44"), _) | (_, "P0001" | "54000") => ErrorKind::Constraint,
        // A lost connection, a deadlock or conflict, a lock timeout, a shutdown or start-up, too many clients.
        (Some("08" | "40"), _) | (_, "55P03" | "57P01" | "57P02" | "57P03" | "57P05" | "25P03" | "53300") => {
            ErrorKind::Transient
        }
        _ => ErrorKind::Fatal,
    };
    // COPY says which column it could not convert only in its context.
    let column = refusal.where_().and_then(|place| place.split_once(", column ")?.1.split(':').next());
    let column = column.map(|name| format!("column `{name}`: ")).unwrap_or_default();
    let detail = refusal.detail().or(refusal.hint()).map(|detail| format!(" ({detail})")).unwrap_or_default();
    Error::new(kind, format_args!("{column}{}{detail}", refusal.message()))
}

fn await_unless_stopped<T>(
    runtime: &Runtime,
    stop: &Stop,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    runtime.block_on(async {
        let (start, mut work) = (Instant::now(), pin!(work));
        loop {
            match timeout(Stop::POLL, &mut work).await {
                Ok(done) => return done.map_err(classify),
                Err(_) => stop.check_waiting_since(start)?,
            }
        }
    })
}

impl Postgres {
    pub fn connect(url: &str, stop: &Stop, zone: Zone) -> Result<Self> {
        let (mut config, tls) = tls::configure(url)?;
        if config.get_password() == Some(crate::domain::MASK.as_bytes()) {
            return Err(Error::fatal(
                "the password was not stored with the job; put the job file back, or use a secret",
            ));
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(15));
        }
        config.keepalives_idle(config.get_keepalives_idle().min(Duration::from_secs(30)));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (client, connection) = await_unless_stopped(&runtime, stop, config.connect(tls.clone()))?;
        runtime.spawn(connection);
        let mut postgres = Self { client, zone, runtime, tls, stop: stop.clone() };
        let in_zone = zone.name().map(|name| format!("; SET timezone = '{name}'")).unwrap_or_default();
        postgres.run(&format!("SET datestyle = ISO; SET extra_float_digits = 3{in_zone}"))?;
        Ok(postgres)
    }

    pub(super) fn wait<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        await_unless_stopped(&self.runtime, &self.stop, work).inspect_err(|error| {
            if error.kind() == ErrorKind::Interrupted {
                let (token, tls) = (self.client.cancel_token(), self.tls.clone());
                let _ = self.runtime.block_on(async { timeout(Duration::from_secs(2), token.cancel_query(tls)).await });
            }
        })
    }

    fn prepare(&self, sql: &str, parameters: &[Value]) -> Result<(tokio_postgres::Statement, Vec<Column>)> {
        let types: Vec<PgType> = parameters.iter().map(parameter_type).collect();
        let statement = self.wait(self.client.prepare_typed(sql, &types)).map_err(|error| {
            // In `:since IS NULL OR day > :since` the first use of a null says nothing about its type.
            match error.to_string().contains("could not determine data type") {
                true => Error::fatal(format_args!("{error}; add a cast to the parameter, as in :name::date")),
                false => error,
            }
        })?;
        let columns = statement.columns().iter().map(|found| column(found.name(), found.type_())).collect();
        Ok((statement, columns))
    }

    /// What doesn't fit its type here, such as `infinity` or a 40-digit numeric, passes through as text.
    fn read(&self, text: Option<&str>, column: Option<&Column>) -> Value<'static> {
        let Some(text) = text else { return Value::Null };
        let typed = match column.and_then(|column| column.kind) {
            Some(Type::Bool) => Some(Value::Bool(text == "t")),
            Some(kind) => Conventions::plain(self.zone).parse(text, &kind.into()).ok(),
            None => None,
        };
        typed.unwrap_or(text.into()).into_owned()
    }

    fn text_rows(&self, sql: &str, columns: &[Column]) -> Result<Vec<super::Row>> {
        let rows = self.wait(self.client.simple_query(sql))?.into_iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|at| Ok(self.read(row.try_get(at)?, columns.get(at)))).collect())
            }
            _ => None,
        });
        rows.collect()
    }

    /// The driver asks for a statement's results in binary, which only the server can decode for every type.
    fn decode(&self, row: &tokio_postgres::Row, columns: &[Column]) -> Result<super::Row> {
        let types: Vec<PgType> = row.columns().iter().map(|column| column.type_().clone()).collect();
        let decoded = types.iter().zip(columns).enumerate().map(|(at, (kind, column))| {
            let Some(Binary(bytes)) = row.try_get(at)? else { return Ok(Value::Null) };
            Ok(match *kind {
                PgType::VOID => Value::Null,
                PgType::BOOL => Value::Bool(row.try_get(at)?),
                PgType::INT8 => Value::Int(row.try_get(at)?),
                PgType::INT4 => Value::Int(row.try_get::<_, i32>(at)?.into()),
                _ if column.holds_text => String::from_utf8_lossy(bytes).into_owned().into(),
                _ => {
                    let as_text =
                        self.wait(self.client.query_typed("SELECT $1::text", &[(&Binary(bytes), kind.clone())]))?;
                    self.read(as_text.first().map(|row| row.try_get(0)).transpose()?, Some(column))
                }
            })
        });
        decoded.collect()
    }
}

fn column(name: &str, kind: &PgType) -> Column {
    if let tokio_postgres::types::Kind::Domain(base) = kind.kind() {
        return column(name, base);
    }
    let holds_text =
        matches!(*kind, PgType::TEXT | PgType::VARCHAR | PgType::BPCHAR | PgType::NAME) || kind.name() == "citext";
    let kind = match *kind {
        PgType::INT2 | PgType::INT4 | PgType::INT8 => Type::Int,
        PgType::NUMERIC => Type::Decimal,
        PgType::FLOAT4 | PgType::FLOAT8 => Type::Float,
        PgType::BOOL => Type::Bool,
        PgType::DATE => Type::Date,
        PgType::TIMESTAMP | PgType::TIMESTAMPTZ => Type::Timestamp,
        PgType::JSON | PgType::JSONB => Type::Json,
        _ => Type::Text,
    };
    Column { name: name.into(), kind: Some(kind), holds_text }
}

/// A parameter is typed as the same literal would be: text takes the type that its place calls for.
pub(super) fn parameter_type(value: &Value) -> PgType {
    match value {
        Value::Int(number) if i32::try_from(*number).is_ok() => PgType::INT4,
        Value::Int(_) => PgType::INT8,
        Value::Decimal(_) => PgType::NUMERIC,
        Value::Float(_) => PgType::FLOAT8,
        Value::Bool(_) => PgType::BOOL,
        Value::Date(_) => PgType::DATE,
        _ => PgType::UNKNOWN,
    }
}

/// A timestamp carries the job's offset, so a column without a zone gets the job's clock time.
pub(super) fn write_text(value: &Value, zone: Zone, out: &mut Vec<u8>) {
    match value {
        Value::Timestamp(instant) => out.extend_from_slice(zone.clock(*instant).to_rfc3339().as_bytes()),
        other => other.write_text(out),
    }
}

#[derive(Debug)]
pub(super) struct AsText<'a>(pub Value<'a>, pub Zone);

type Encoded = Result<IsNull, Box<dyn std::error::Error + Sync + Send>>;

impl ToSql for AsText<'_> {
    fn to_sql(&self, _: &PgType, out: &mut BytesMut) -> Encoded {
        let mut text = Vec::new();
        write_text(&self.0, self.1, &mut text);
        out.extend_from_slice(&text);
        Ok(if self.0.is_null() { IsNull::Yes } else { IsNull::No })
    }

    fn accepts(_: &PgType) -> bool {
        true
    }

    fn encode_format(&self, _: &PgType) -> Format {
        Format::Text
    }

    tokio_postgres::types::to_sql_checked!();
}

#[derive(Debug)]
struct Binary<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Binary<'a> {
    fn from_sql(_: &PgType, bytes: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(bytes))
    }

    fn accepts(_: &PgType) -> bool {
        true
    }
}

impl ToSql for Binary<'_> {
    fn to_sql(&self, _: &PgType, out: &mut BytesMut) -> Encoded {
        out.extend_from_slice(self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &PgType) -> bool {
        true
    }

    tokio_postgres::types::to_sql_checked!();
}

impl Connection for Postgres {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn begin(&mut self, _: bool) -> Result<()> {
        self.run("BEGIN")
    }

    fn commit(&mut self) -> Result<()> {
        self.run("COMMIT").map_err(super::refused_at_commit)
    }

    fn rollback(&mut self) {
        let _ = self.run("ROLLBACK");
    }

    fn run(&mut self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    fn query(&mut self, sql: &str, parameters: &[Value], keep: usize) -> Result<Answer> {
        let (statement, columns) = self.prepare(sql, parameters)?;
        let (kept, changed) = self.wait(async {
            let parameters = parameters.iter().map(|value| AsText(value.borrowed(), self.zone));
            let (mut kept, mut rows) = (Vec::new(), pin!(self.client.query_raw(&statement, parameters).await?));
            while let Some(row) = rows.try_next().await? {
                kept.extend((kept.len() < keep).then_some(row));
            }
            Ok((kept, rows.rows_affected().unwrap_or(0)))
        })?;
        let rows = kept.iter().map(|row| self.decode(row, &columns)).collect::<Result<_>>()?;
        Ok(Answer { columns, rows, changed })
    }

    fn describe(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Column>> {
        Ok(self.prepare(sql, parameters)?.1)
    }

    /// Reads the catalogue itself: a cached look-up could miss a table that was created a moment ago.
    fn has_table(&mut self, quoted: &str) -> Result<bool> {
        let exists = "SELECT 1 FROM pg_class WHERE oid = to_regclass($1::text)";
        Ok(!self.query(exists, &[quoted.into()], 1)?.rows.is_empty())
    }

    fn has_changes(&mut self) -> Result<bool> {
        let assigned = self.query("SELECT txid_current_if_assigned() IS NOT NULL", &[], 1)?;
        Ok(assigned.first_value() == Some(&Value::Bool(true)))
    }

    fn load(&mut self, load: &Load, rows: &dyn Rows) -> Result<()> {
        postgres_load::load(self, load, rows)
    }

    fn open_cursor(&mut self, sql: &str, parameters: &[Value]) -> Result<()> {
        self.run("BEGIN READ ONLY; SET LOCAL cursor_tuple_fraction = 1")?;
        self.query(&format!("DECLARE batch_tui_cursor NO SCROLL CURSOR FOR {sql}"), parameters, 0).map(drop)
    }

    fn fetch(&mut self, columns: &[Column]) -> Result<Vec<Fetched>> {
        Ok(self.text_rows("FETCH 1000 FROM batch_tui_cursor", columns)?.into_iter().map(Ok).collect())
    }

    fn lock_schema(&mut self) -> Result<()> {
        self.run("SELECT pg_advisory_xact_lock(hashtext('batch-tui creates a table'))")
    }

    /// The checkpoint row fences a stale attempt anyway; this only saves waiting for its locks.
    fn displace(&mut self, token: &str, attempt: i64) {
        let name = [Value::from(format!("batch-tui {token} {attempt:018}"))];
        let _ = self.query("SELECT set_config('application_name', $1::text, false)", &name, 0);
        let earlier = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE left(application_name, -18) = left($1::text, -18) AND application_name <= $1::text
            AND state <> 'idle' AND pid <> pg_backend_pid()";
        let _ = self.query(earlier, &name, 0);
    }
}
