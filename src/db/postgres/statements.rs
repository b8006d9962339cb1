//! Runs the user's statements for each item.

use std::ops::Range;

use futures_util::future::join_all;
use indexmap::IndexSet;
use tokio_postgres::{Statement as Prepared, types::Type as PgType};

use super::{
    pipeline::{Conversion, pipeline},
    session::Session,
    values,
};
use crate::{
    db::{
        driver::{Connection, Load, session_of},
        load::{LoadField, Rows},
        sql::Statement,
    },
    domain::{ErrorKind, Result, Type, Value},
};

/// Bounds the prepared statements that the server holds, where every item has other types.
const ITEMS_PER_ROUND: usize = 4096;

/// Each statement is prepared for the types of an item's own values, so no item affects another.
pub(super) struct Statements {
    /// Each one's SQL, and the positions of its fields.
    statements: Vec<(String, Range<usize>)>,
    kinds: Vec<Option<Type>>,
}

/// A statement's position, and for each of its parameters the type of the value, or None for a null of no type.
type Signature = (usize, Vec<Option<PgType>>);

impl Statements {
    pub fn new(statements: &[Statement], fields: &[LoadField]) -> Self {
        let mut end = 0;
        let with_fields = |statement: &Statement| {
            end += statement.parameters.len();
            (statement.text.clone(), end - statement.parameters.len()..end)
        };
        Self {
            statements: statements.iter().map(with_fields).collect(),
            kinds: fields.iter().map(|field| field.kind).collect(),
        }
    }

    fn type_of(&self, value: &Value, field: usize) -> Option<PgType> {
        match (value, self.kinds[field]) {
            (_, Some(Type::Json)) => Some(PgType::UNKNOWN),
            (Value::Null, kind) => kind.map(|kind| values::literal_type(Some(kind))),
            (value, _) => Some(values::parameter_type(value)),
        }
    }

    fn write_round(&self, session: &Session, rows: &dyn Rows, round: Range<usize>) -> Result<()> {
        let (mut signatures, mut calls) = (IndexSet::<Signature>::new(), Vec::new());
        for row in round {
            for (at, (_, fields)) in self.statements.iter().enumerate() {
                let types = fields.clone().map(|field| self.type_of(&rows.value(row, field), field)).collect();
                calls.push((row, at, signatures.insert_full((at, types)).0));
            }
        }
        let prepared = self.prepare_all(session, &signatures)?;
        let requests = calls.into_iter().map(|(row, at, signature)| {
            let parameters = self.statements[at].1.clone().zip(prepared[signature].params());
            let inputs = parameters.map(|(field, kind)| Conversion::to(kind).input(rows.value(row, field), session));
            (&prepared[signature], inputs.collect())
        });
        pipeline(session, requests)
    }

    /// All at once if the server takes them, as it mostly does.
    fn prepare_all(&self, session: &Session, signatures: &IndexSet<Signature>) -> Result<Vec<Prepared>> {
        let prepare = async |(at, types): &Signature| {
            session.prepare(&self.statements[*at].0, &with_nulls_as(types, |_| PgType::UNKNOWN)).await
        };
        let at_once = || session.wait(async { join_all(signatures.iter().map(prepare)).await.into_iter().collect() });
        match try_out(session, at_once)? {
            Ok(prepared) => Ok(prepared),
            Err(_) => signatures.iter().map(|signature| self.prepare_somehow(session, signature, signatures)).collect(),
        }
    }

    /// The server can't type a null in `:x IS NULL` or `:a + :b`. It then takes a type that the field has in another
    /// item, or failing that text or int. Last, for a number where text belongs, the server types all the values.
    fn prepare_somehow(
        &self,
        session: &Session,
        (at, types): &Signature,
        all: &IndexSet<Signature>,
    ) -> Result<Prepared> {
        let prepare =
            |types: &[PgType]| try_out(session, || session.wait(session.prepare(&self.statements[*at].0, types)));
        let refusal = match prepare(&with_nulls_as(types, |_| PgType::UNKNOWN))? {
            Ok(prepared) => return Ok(prepared),
            Err(refusal) => refusal,
        };
        let elsewhere = |n: usize| all.iter().filter(|other| other.0 == *at).find_map(|other| other.1[n].clone());
        let typed_nulls = [PgType::UNKNOWN, PgType::TEXT, PgType::INT4]
            .map(|last_resort| with_nulls_as(types, |n| elsewhere(n).unwrap_or(last_resort.clone())));
        for types in typed_nulls.into_iter().chain([Vec::new()]) {
            if let Ok(prepared) = prepare(&types)? {
                return Ok(prepared);
            }
        }
        Err(refusal)
    }
}

/// `null` gives the type for the null at a position.
fn with_nulls_as(types: &[Option<PgType>], null: impl Fn(usize) -> PgType) -> Vec<PgType> {
    types.iter().enumerate().map(|(at, kind)| kind.clone().unwrap_or_else(|| null(at))).collect()
}

/// Tries something without losing the transaction. The inner error is the server's refusal of the SQL.
fn try_out<T>(session: &Session, work: impl FnOnce() -> Result<T>) -> Result<Result<T>> {
    session.run("SAVEPOINT batch_tui_types")?;
    match work() {
        Ok(result) => session.run("RELEASE batch_tui_types").map(|()| Ok(result)),
        Err(error) if error.kind() == ErrorKind::Fatal => {
            session.run("ROLLBACK TO batch_tui_types; RELEASE batch_tui_types").map(|()| Err(error))
        }
        Err(error) => Err(error),
    }
}

impl Load for Statements {
    fn write(&self, connection: &mut dyn Connection, rows: &dyn Rows) -> Result<()> {
        let session: &Session = session_of(connection)?;
        let mut starts = (0..rows.count()).step_by(ITEMS_PER_ROUND);
        starts.try_for_each(|start| self.write_round(session, rows, start..rows.count().min(start + ITEMS_PER_ROUND)))
    }
}
