//! Finds the columns that a statement puts its parameters in, so that they are stored as a `table` writer stores them.

use std::collections::HashMap;

use super::{
    session::{Session, TableColumn},
    syntax::{Edits, Phrase, Syntax},
    values::Storage,
};
use crate::domain::{Error, Result};

/// A statement with one parameter for each value and way of storing it.
pub(super) struct Placed {
    pub sql: String,
    /// For each parameter the position of its value, and the storage of its column, if it goes into one.
    pub parameters: Vec<(usize, Option<Storage>)>,
}

impl Placed {
    /// The statement is given `values` values.
    pub fn new(session: &Session, sql: &str, values: usize) -> Result<Self> {
        let syntax = Syntax::of(sql);
        let stored = if values == 0 { HashMap::new() } else { stored_tokens(session, &syntax)? };
        let (mut edits, mut parameters) = (Edits::of(&syntax), Vec::new());
        for at in syntax.whole().filter(|at| syntax.token(*at).starts_with(['?', '@', '$', ':'])) {
            let value = syntax.parameter(at).filter(|value| *value < values);
            let unnamed = || Error::fatal("the SQL has a parameter with no value").hint("write each as :name");
            let parameter = (value.ok_or_else(unnamed)?, stored.get(&at).copied());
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

    let mut stored = Vec::new();
    if syntax.is(verb, &["into"]) {
        let after_table = if syntax.is(table + 1, &["as"]) { table + 3 } else { table + 1 };
        let (filled, source): (Vec<_>, _) = match syntax.bracketed_list(after_table) {
            Some(names) => {
                (names.iter().map(|name| named(&columns, syntax, name.start)).collect(), syntax.after(after_table))
            }
            None => (columns.iter().map(|column| Some(column.storage)).collect(), after_table),
        };
        let rows = inserted_rows(syntax, source).into_iter().filter(|row| row.len() == filled.len());
        stored.extend(rows.flat_map(|row| row.into_iter().zip(filled.iter().copied())));
    }
    stored.extend(syntax.assignments().into_iter().map(|(name, value)| (value, named(&columns, syntax, name))));
    let single_tokens = stored.into_iter().filter(|(value, _)| value.len() == 1);
    Ok(single_tokens.filter_map(|(value, storage)| Some((value.start, storage?))).collect())
}

fn named(columns: &[TableColumn], syntax: &Syntax, at: usize) -> Option<Storage> {
    let name = syntax.name(at)?;
    columns.iter().find(|column| column.name.eq_ignore_ascii_case(&name)).map(|column| column.storage)
}

/// The values of each row of the VALUES, or of the SELECT, that starts here.
fn inserted_rows(syntax: &Syntax, at: usize) -> Vec<Vec<Phrase>> {
    let rest = at + 1..syntax.whole().end;
    let ends_list = |at: &usize| syntax.is(*at, &["from", "where", "on", "returning", "union", "except"]);
    let list = rest.start..syntax.outermost(rest.clone()).find(ends_list).unwrap_or(rest.end);
    if syntax.is(at, &["values"]) {
        syntax.list(list).iter().filter_map(|row| syntax.bracketed_list(row.start)).collect()
    } else if syntax.is(at, &["select"]) {
        vec![syntax.list(list)]
    } else {
        Vec::new()
    }
}
