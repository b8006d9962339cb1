//! Loads rows into PostgreSQL in batches: COPY for plain inserts, and never a round trip for each row.

use std::{collections::HashSet, pin::pin};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, TryStreamExt, stream};
use tokio_postgres::types::Type as PgType;

use super::{
    Column, Connection, Dialect, Load, Rows, Statement,
    postgres::{AsText, Postgres, parameter_type, write_text},
    sql::{column_list, insert},
};
use crate::domain::{Result, Value};

/// The protocol counts a statement's parameters in 16 bits, which the driver may read as signed.
const MAX_PARAMETERS: usize = 32_767;
const ROWS_PER_INSERT: usize = 500;
const COPY_BLOCK_BYTES: usize = 64 << 10;
const STATEMENTS_IN_FLIGHT: usize = 256;

pub(super) fn load(postgres: &mut Postgres, load: &Load, rows: &dyn Rows) -> Result<()> {
    match load {
        Load::Table { table, columns, upsert } if upsert.is_empty() && takes_copy(postgres, table)? => {
            copy(postgres, table, columns, rows)
        }
        Load::Table { table, columns, upsert } => insert_rows(postgres, table, columns, upsert, rows),
        Load::Statements(statements) => run_statements(postgres, statements, rows),
    }
}

/// COPY refuses views and tables under row security, and passes over rules.
fn takes_copy(postgres: &mut Postgres, table: &str) -> Result<bool> {
    let plain = "SELECT 1 FROM pg_class WHERE oid = to_regclass($1::text) AND NOT (relhasrules OR relrowsecurity)";
    Ok(!postgres.query(plain, &[table.into()], 1)?.rows.is_empty())
}

/// As in COPY from a CSV file, an empty cell is null in a column that isn't text.
fn cell<'a>(rows: &'a dyn Rows, row: usize, at: usize, column: &Column) -> Value<'a> {
    match rows.value(row, at) {
        Value::Text(text) if text.is_empty() && !column.holds_text => Value::Null,
        value => value,
    }
}

fn copy(postgres: &Postgres, table: &str, columns: &[Column], rows: &dyn Rows) -> Result<()> {
    postgres.wait(async {
        let command = format!("COPY {table} ({}) FROM STDIN", column_list(columns));
        let (mut sink, mut block) = (pin!(postgres.client.copy_in::<_, Bytes>(&command).await?), Vec::new());
        for row in 0..rows.count() {
            for (at, column) in columns.iter().enumerate() {
                match cell(rows, row, at, column) {
                    Value::Null => block.extend_from_slice(b"\\N"),
                    Value::Text(text) | Value::Json(text) => escape(text.as_bytes(), &mut block),
                    other => write_text(&other, postgres.zone, &mut block),
                }
                block.push(if at + 1 == columns.len() { b'\n' } else { b'\t' });
            }
            if block.len() >= COPY_BLOCK_BYTES || row + 1 == rows.count() {
                sink.send(std::mem::replace(&mut block, Vec::with_capacity(COPY_BLOCK_BYTES + 1024)).into()).await?;
            }
        }
        sink.finish().await.map(drop)
    })
}

fn escape(text: &[u8], out: &mut Vec<u8>) {
    for &byte in text {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => out.push(byte),
        }
    }
}

/// One statement may not touch a key twice, so a repeated key starts the next one, and the last row wins.
fn insert_rows(postgres: &Postgres, table: &str, columns: &[Column], upsert: &[usize], rows: &dyn Rows) -> Result<()> {
    let most = ROWS_PER_INSERT.min(MAX_PARAMETERS / columns.len().max(1));
    let (mut runs, mut prepared, mut start) = (Vec::new(), std::collections::HashMap::new(), 0);
    while start < rows.count() {
        let mut keys = HashSet::new();
        let is_new = |row: &usize| {
            upsert.is_empty()
                || keys.insert(upsert.iter().map(|at| rows.value(*row, *at).into_text()).collect::<Vec<_>>())
        };
        let distinct = (start..rows.count()).take(most).take_while(is_new).count().max(1);
        // Rounding down to a power of two keeps the number of prepared statements small.
        let size = if distinct == most { most } else { 1 << distinct.ilog2() };
        if let std::collections::hash_map::Entry::Vacant(entry) = prepared.entry(size) {
            let sql = insert(table, columns, upsert, size, |number| Dialect::Postgres.parameter(number));
            entry.insert(postgres.wait(postgres.client.prepare(&sql))?);
        }
        runs.push(start..start + size);
        start += size;
    }
    let requests = runs.into_iter().map(|run| {
        let cells =
            run.clone().flat_map(|row| columns.iter().enumerate().map(move |(at, column)| cell(rows, row, at, column)));
        (&prepared[&run.len()], cells.collect())
    });
    pipeline(postgres, requests)
}

fn run_statements(postgres: &Postgres, statements: &[(Statement, Vec<usize>)], rows: &dyn Rows) -> Result<()> {
    let common_type = |column: &usize| {
        let values = (0..rows.count()).map(|row| rows.value(row, *column)).filter(|value| !value.is_null());
        let widths = [PgType::INT4, PgType::INT8, PgType::NUMERIC, PgType::FLOAT8];
        let widest = values
            .map(|value| parameter_type(&value))
            .max_by_key(|kind| widths.iter().position(|known| known == kind).unwrap_or(4));
        widest.unwrap_or(PgType::UNKNOWN)
    };
    let prepare = |(statement, columns): &(Statement, Vec<usize>)| {
        let types: Vec<PgType> = columns.iter().map(common_type).collect();
        postgres.wait(postgres.client.prepare_typed(&statement.text, &types))
    };
    let prepared: Vec<_> = statements.iter().map(prepare).collect::<Result<_>>()?;
    let requests = (0..rows.count()).flat_map(|row| {
        let values = move |columns: &[usize]| columns.iter().map(|at| rows.value(row, *at)).collect();
        prepared.iter().zip(statements).map(move |(prepared, (_, columns))| (prepared, values(columns)))
    });
    pipeline(postgres, requests)
}

/// Sends statements in order without waiting for each answer. The first error is the one that counts.
fn pipeline<'a>(
    postgres: &Postgres,
    requests: impl Iterator<Item = (&'a tokio_postgres::Statement, Vec<Value<'a>>)>,
) -> Result<()> {
    let sent = stream::iter(requests).map(|(statement, values)| {
        postgres.client.execute_raw(statement, values.into_iter().map(|value| AsText(value, postgres.zone)))
    });
    postgres.wait(sent.buffered(STATEMENTS_IN_FLIGHT).try_for_each(async |_| Ok(())))
}
