//! Loads rows into a table: by COPY where that will do, and otherwise by INSERTs of many rows.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    ops::Range,
    pin::pin,
};

use bytes::Bytes;
use futures_util::SinkExt;
use tokio_postgres::error::SqlState;

use super::{
    errors::has_code,
    pipeline::{Conversion, pipeline},
    session::Session,
    syntax::{DIALECT, quote_table},
    unlogged::{self, Lifetime},
    values,
};
use crate::{
    db::{
        driver::{Connection, Load, session_of},
        guesses::Guesses,
        load::{Rows, TableLoad, insert_size},
        standard_sql::{Insert, column_list},
    },
    domain::{Error, Result, Value},
};

/// The protocol counts a statement's parameters in 16 bits, which the driver may read as signed.
const MAX_PARAMETERS: usize = 32_767;
const ROWS_PER_INSERT: usize = 500;
const COPY_BLOCK_BYTES: usize = 64 << 10;

pub(super) struct Inserts {
    insert: Insert,
    conversions: Vec<Conversion>,
    guesses: Guesses,
    takes_copy: bool,
    lifetime: Option<Lifetime>,
    missing_key: Error,
}

impl Inserts {
    /// Must be called in a transaction. `is_guarded` says that the step's unlogged rows are known to be there.
    pub fn prepare(session: &Session, load: &TableLoad, is_guarded: bool) -> Result<Self> {
        let table = quote_table(load.table);
        let described = session.prepare_for(&format!("SELECT {} FROM {table}", column_list(load.fields)), &[])?;
        let conversions: Vec<_> = described.columns().iter().map(|column| Conversion::to(column.type_())).collect();
        let lifetime = Lifetime::of_table(session, &table)?;
        let is_in_doubt = lifetime.is_some() && load.has_committed && !is_guarded;
        if is_in_doubt && session.ask(&format!("SELECT 1 FROM {table} LIMIT 1"), &[])?.is_empty() {
            return Err(unlogged::emptied());
        }
        // COPY refuses views and tables under row security, and passes over rules.
        let plain = "SELECT 1 FROM pg_class WHERE oid = to_regclass($1::text) AND NOT (relhasrules OR relrowsecurity)";
        Ok(Self {
            takes_copy: load.upsert.is_empty() && !session.ask(plain, &[table.as_str().into()])?.is_empty(),
            guesses: Guesses::of(load, conversions.iter().map(|column| column.kind)),
            insert: Insert { quoted_table: table, fields: load.fields.to_vec(), upsert: load.upsert.to_vec() },
            conversions,
            lifetime,
            missing_key: load.missing_key(),
        })
    }

    fn copy(&self, session: &Session, rows: &dyn Rows) -> Result<()> {
        let command = format!("COPY {} ({}) FROM STDIN", self.insert.quoted_table, column_list(&self.insert.fields));
        session.wait(async {
            let mut sink = pin!(session.client.copy_in::<_, Bytes>(&command).await?);
            let (mut block, mut gathered) = (Vec::new(), Vec::new());
            for row in 0..rows.count() {
                rows.gather(row..row + 1, &mut gathered);
                for (at, (value, conversion)) in gathered.drain(..).zip(&self.conversions).enumerate() {
                    match conversion.input(value, session) {
                        Value::Null => block.extend_from_slice(b"\\N"),
                        Value::Text(text) | Value::Json(text) => escape(text.as_bytes(), &mut block),
                        other => values::write_text(&other, session.zone, &mut block),
                    }
                    block.push(if at + 1 == self.conversions.len() { b'\n' } else { b'\t' });
                }
                if block.len() >= COPY_BLOCK_BYTES || row + 1 == rows.count() {
                    sink.send(std::mem::replace(&mut block, Vec::with_capacity(COPY_BLOCK_BYTES + 1024)).into())
                        .await?;
                }
            }
            sink.finish().await.map(drop)
        })
    }

    /// One statement may not touch a key twice, so a repeated key starts the next one, and the last row wins.
    fn rows_of_each_insert(&self, rows: &dyn Rows) -> Vec<Range<usize>> {
        let (most, key) = (ROWS_PER_INSERT.min(MAX_PARAMETERS / self.conversions.len().max(1)), &self.insert.upsert);
        let (mut runs, mut start) = (Vec::new(), 0);
        while start < rows.count() {
            let mut keys = HashSet::new();
            let is_new = |row: &usize| {
                key.is_empty()
                    || keys.insert(key.iter().map(|at| rows.value(*row, *at).into_text()).collect::<Vec<_>>())
            };
            let size = insert_size((start..rows.count()).take(most).take_while(is_new).count(), most);
            runs.push(start..start + size);
            start += size;
        }
        runs
    }

    fn insert_rows(&self, session: &Session, rows: &dyn Rows) -> Result<()> {
        let (runs, mut prepared) = (self.rows_of_each_insert(rows), HashMap::new());
        for run in &runs {
            if let Entry::Vacant(entry) = prepared.entry(run.len()) {
                let sql =
                    self.insert.sql(run.len(), |row, at| (DIALECT.parameter)(row * self.conversions.len() + at + 1));
                entry.insert(session.wait(session.prepare(&sql, &[]))?);
            }
        }
        let requests = runs.into_iter().map(|run| {
            let (statement, mut gathered) = (&prepared[&run.len()], Vec::new());
            rows.gather(run, &mut gathered);
            let cells = gathered.into_iter().zip(self.conversions.iter().cycle());
            (statement, cells.map(|(value, conversion)| conversion.input(value, session)).collect())
        });
        pipeline(session, requests)
    }
}

impl Load for Inserts {
    fn checked_fields(&self) -> Vec<usize> {
        self.guesses.fields()
    }

    fn check(&self, field: usize, value: &Value) -> Result<()> {
        self.guesses.check(field, value)
    }

    fn write(&self, connection: &mut dyn Connection, rows: &dyn Rows) -> Result<()> {
        let session: &Session = session_of(connection)?;
        self.lifetime.iter().try_for_each(|lifetime| lifetime.check(session))?;
        if self.takes_copy {
            return self.copy(session, rows);
        }
        self.insert_rows(session, rows).map_err(|error| match has_code(&error, &SqlState::INVALID_COLUMN_REFERENCE) {
            true => self.missing_key.clone(),
            false => error,
        })
    }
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
