//! Turns a statement and the values of its parameters into a request. No value becomes part of the SQL.

use std::fmt::Write;

use chrono::NaiveTime;

use super::{
    clocks::Clocks,
    roles::{Role, Roles},
    session::Session,
    storage::{Storage, sendable},
    syntax::DIALECT,
    wire::Arguments,
};
use crate::{
    db::{bytes::bytes_of, iso_time::IsoTime, phrases::Syntax, sql::unnamed_parameter},
    domain::{Error, Result, Value},
};

/// The user's statement, cut at its parameters.
pub(super) struct Template {
    /// For each parameter the text before it, the position of its value, and its role.
    parameters: Vec<(String, usize, Role)>,
    end: String,
}

#[derive(Default)]
pub(super) struct Request {
    pub sql: String,
    pub arguments: Arguments,
}

impl Request {
    pub fn of(session: &mut Session, sql: &str, values: &[Value]) -> Result<Self> {
        let mut request = Self { sql: sql.into(), ..Self::default() };
        if !values.is_empty() {
            let syntax = Syntax::of(sql, &DIALECT);
            let template = Template::new(sql, &Roles::of(session, &syntax)?, values.len())?;
            template.fill(&|at| values[at].borrowed(), &session.clocks, &mut request)?;
        }
        Ok(request)
    }
}

impl Template {
    /// The statement is given so many values.
    pub fn new(sql: &str, roles: &Roles, values: usize) -> Result<Self> {
        let (mut parameters, mut copied) = (Vec::new(), 0);
        let tokens = DIALECT.tokens(sql).filter(|token| !token.is_blank()).enumerate();
        for (at, token) in tokens.filter(|(_, token)| token.text.starts_with('?')) {
            let Some(number) = token.text[1..].parse::<usize>().ok().filter(|number| (1..=values).contains(number))
            else {
                return Err(unnamed_parameter());
            };
            parameters.push((sql[copied..token.span.start].into(), number - 1, roles.role(at)));
            copied = token.span.end;
        }
        Ok(Self { parameters, end: sql[copied..].into() })
    }

    pub fn fill<'a>(&self, value_at: &dyn Fn(usize) -> Value<'a>, clocks: &Clocks, out: &mut Request) -> Result<()> {
        out.sql.clear();
        out.arguments.clear();
        for (before, at, role) in &self.parameters {
            let value = value_at(*at);
            out.sql += before;
            match (role, value) {
                (Role::Stored(column), value) => {
                    out.sql.push('?');
                    column.put(&value, clocks, &mut out.arguments)?;
                }
                (Role::Count, Value::Int(count)) => {
                    out.sql.push('?');
                    out.arguments.int(count);
                }
                (Role::Beside(Storage::Bytes(_)), Value::Text(text)) => {
                    out.sql.push('?');
                    out.arguments.binary(&bytes_of(&text));
                }
                (Role::Beside(storage @ (Storage::DateTime(_) | Storage::Timestamp(_))), value) => {
                    put_beside_time(value, matches!(storage, Storage::Timestamp(_)), clocks, out)?;
                }
                (_, value) => put_as_literal(&value, clocks, out)?,
            }
        }
        out.sql += &self.end;
        Ok(())
    }
}

fn put_beside_time(value: Value, is_instant: bool, clocks: &Clocks, out: &mut Request) -> Result<()> {
    // Beside a DATETIME, the server reads text without an offset as we would.
    let needs_reading = |text: &str| IsoTime::parse(text).is_some_and(|time| is_instant || time.offset.is_some());
    let value = value
        .as_str()
        .filter(|text| needs_reading(text))
        .map(|text| clocks.parse(text))
        .unwrap_or(Ok(value.clone()))?;
    let instant = match value {
        Value::Timestamp(instant) if is_instant => instant,
        Value::Date(day) if is_instant => clocks.zone.start_of(day),
        other => return put_as_literal(&other, clocks, out),
    };
    out.sql += "CAST(? AS DATETIME(6))";
    out.arguments.clock(sendable(clocks.session_clock(instant), &value)?);
    Ok(())
}

/// With the type that the same literal would have. MySQL would otherwise work out `:qty * :price` in floats.
fn put_as_literal(value: &Value, clocks: &Clocks, out: &mut Request) -> Result<()> {
    let Request { sql, arguments } = out;
    match value {
        Value::Null => arguments.null(),
        Value::Text(text) | Value::Json(text) => arguments.text(text),
        Value::Int(number) => arguments.int(*number),
        Value::Bool(truth) => arguments.int((*truth).into()),
        Value::Decimal(_) => arguments.decimal(|digits| value.write_text(digits)),
        Value::Float(number) if number.is_finite() => arguments.double(*number),
        Value::Float(number) => return Err(Error::invalid(format_args!("the database has no number for {number}"))),
        Value::Date(day) => arguments.date(sendable(day.and_time(NaiveTime::MIN), value)?.date()),
        Value::Timestamp(instant) => arguments.clock(sendable(clocks.job_clock(*instant), value)?),
    }
    match value {
        Value::Null | Value::Text(_) | Value::Json(_) => sql.push('?'),
        Value::Int(_) | Value::Bool(_) => *sql += "CAST(? AS SIGNED)",
        Value::Decimal(number) => write!(sql, "CAST(? AS DECIMAL(65, {}))", number.scale())?,
        Value::Float(_) => *sql += "CAST(? AS DOUBLE)",
        Value::Date(_) => *sql += "CAST(? AS DATE)",
        Value::Timestamp(_) => *sql += "CAST(? AS DATETIME(6))",
    }
    Ok(())
}
