//! Gets values to the server without a round trip for each row.

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_postgres::{Statement as Prepared, types::Type as PgType};

use super::{
    session::Session,
    values::{self, AsText},
};
use crate::domain::{Result, Type, Value};

const STATEMENTS_IN_FLIGHT: usize = 256;

/// What the server converts a value to.
#[derive(Clone, Copy)]
pub(super) struct Conversion {
    pub kind: Option<Type>,
    holds_text: bool,
}

impl Conversion {
    pub fn to(kind: &PgType) -> Self {
        Self { kind: values::kind_of(kind), holds_text: values::holds_text(kind) }
    }

    /// As in COPY from a CSV file, empty text is null where the type isn't text.
    #[inline]
    pub fn input<'a>(self, value: Value<'a>, session: &Session) -> Value<'a> {
        match &value {
            Value::Text(text) if !self.holds_text && text.is_empty() => return Value::Null,
            Value::Text(_) if !self.holds_text => session.note_date_style(&value, self.kind),
            _ => {}
        }
        value
    }
}

/// Sends statements in order without waiting for each answer. The first error is the one that counts.
pub(super) fn pipeline<'a>(
    session: &Session,
    requests: impl Iterator<Item = (&'a Prepared, Vec<Value<'a>>)>,
) -> Result<()> {
    let sent = stream::iter(requests).map(|(statement, values)| {
        session.client.execute_raw(statement, values.into_iter().map(|value| AsText(value, session.zone)))
    });
    session.wait(sent.buffered(STATEMENTS_IN_FLIGHT).try_for_each(async |_| Ok(())))
}
