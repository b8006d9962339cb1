//! Sorts the server's errors by SQLSTATE, as listed in the appendix "PostgreSQL Error Codes" of its manual.

use std::error::Error as _;

use tokio_postgres::error::{DbError, SqlState};

use crate::domain::{Error, ErrorKind};

pub(super) fn classify(error: tokio_postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else {
        let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
        let lost = error.is_closed() || cause.is_some_and(|cause| cause.kind() != std::io::ErrorKind::InvalidData);
        let detail = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
        return Error::new(if lost { ErrorKind::Transient } else { ErrorKind::Fatal }, format_args!("{error}{detail}"));
    };
    // COPY says which column it could not convert only in its context.
    let column = refusal.where_().and_then(|place| place.split_once(", column ")?.1.split(':').next());
    let column = column.map(|name| format!("column `{name}`: ")).unwrap_or_default();
    let detail = refusal.detail().or(refusal.hint()).map(|detail| format!(" ({detail})")).unwrap_or_default();
    let error = Error::new(kind(refusal.code().code()), format_args!("{column}{}{detail}", refusal.message()));
    advice(refusal.code()).into_iter().fold(error, Error::hint).with_source(refusal.clone())
}

fn kind(code: &str) -> ErrorKind {
    match (code.get(..2), code) {
        // Bad data, a constraint, one key twice in an upsert, a view's check, a trigger's RAISE, an oversized row.
        (Some("22" | "23" | "21" | "44"), _) | (_, "P0001" | "54000") => ErrorKind::Constraint,
        // A lost connection, a deadlock or conflict, a lock timeout, a shutdown or start-up, too many clients.
        (Some("08" | "40"), _) | (_, "55P03" | "57P01" | "57P02" | "57P03" | "57P05" | "25P03" | "53300") => {
            ErrorKind::Transient
        }
        _ => ErrorKind::Fatal,
    }
}

fn advice(code: &SqlState) -> Option<&'static str> {
    match *code {
        // In `:since IS NULL OR day > :since` the first use of a null says nothing about its type.
        SqlState::INDETERMINATE_DATATYPE | SqlState::AMBIGUOUS_PARAMETER => {
            Some("add a cast to the parameter, as in :name::date")
        }
        SqlState::ACTIVE_SQL_TRANSACTION | SqlState::INVALID_TRANSACTION_TERMINATION => {
            Some("a `sql` step with `transaction: false` runs outside a transaction")
        }
        _ => None,
    }
}

pub(super) fn has_code(error: &Error, code: &SqlState) -> bool {
    error.source().and_then(|source| source.downcast_ref::<DbError>()).is_some_and(|refusal| refusal.code() == code)
}
