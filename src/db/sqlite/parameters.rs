//! Finds the columns that a statement puts its parameters in, so that they are stored as a `table` writer stores them.

use std::collections::HashMap;

use super::{session::Session, syntax::DIALECT, values::Storage};
use crate::{
    db::{
        phrases::{Edits, Syntax},
        sql::unnamed_parameter,
    },
    domain::Result,
};

/// A statement with one parameter for each value and way of storing it.
pub(super) struct Placed {
    pub sql: String,
    /// For each parameter the position of its value, and the storage of its column, if it goes into one.
    pub parameters: Vec<(usize, Option<Storage>)>,
}

impl Placed {
    /// The statement is given `values` values.
    pub fn new(session: &Session, sql: &str, values: usize) -> Result<Self> {
        let syntax = Syntax::of(sql, &DIALECT);
        let stored = if values == 0 { HashMap::new() } else { stored_tokens(session, &syntax)? };
        let (mut edits, mut parameters) = (Edits::of(&syntax), Vec::new());
        for at in syntax.whole().filter(|at| syntax.token(*at).starts_with(['?', '@', '$', ':'])) {
            let value = syntax.parameter(at).filter(|value| *value < values);
            let parameter = (value.ok_or_else(unnamed_parameter)?, stored.get(&at).copied());
            let known = parameters.iter().position(|known| *known == parameter);
            parameters.extend(known.is_none().then_some(parameter));
            edits.replace(&(at..at + 1), format!("?{}", known.map_or(parameters.len(), |known| known + 1)));
        }
        Ok(Self { sql: edits.apply(), parameters })
    }
}

/// The tokens that are the whole value of a column in an INSERT or an UPDATE.
fn stored_tokens(session: &Session, syntax: &Syntax) -> Result<HashMap<usize, Storage>> {
    let Some(verb) = syntax.outermost(syntax.whole()).find(|at| syntax.is(*at, &["into", "update"])) else {
        return Ok(HashMap::new());
    };
    let mut table = if syntax.is(verb + 1, &["or"]) { verb + 3 } else { verb + 1 };
    let schema = syntax.name(table).filter(|_| syntax.is(table + 1, &["."]));
    table += if schema.is_some() { 2 } else { 0 };
    let columns = session.table_columns(schema.as_deref(), &syntax.name(table).unwrap_or_default())?;
    let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();

    let after_table = if syntax.is(table + 1, &["as"]) { table + 3 } else { table + 1 };
    let mut stored = if syntax.is(verb, &["into"]) { syntax.inserted(after_table, &names) } else { Vec::new() };
    let assigned = syntax.assignments().into_iter();
    stored.extend(assigned.filter_map(|(name, value)| Some((syntax.column_among(&name, &names)?, value))));
    let single_tokens = stored.into_iter().filter(|(_, value)| value.len() == 1);
    Ok(single_tokens.map(|(column, value)| (value.start, columns[column].storage)).collect())
}
