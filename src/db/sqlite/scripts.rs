//! The statements that would do something else in a step than they do in SQLite's shell.

use super::{functions::PATH, syntax::DIALECT};
use crate::{
    db::{
        phrases::{Edits, Syntax},
        sql::Statement,
    },
    domain::{Error, Result},
};

/// Pragmas that a transaction ignores or refuses.
const SETTINGS: [&str; 3] = ["foreign_keys", "journal_mode", "synchronous"];

/// The name and the value of a pragma that sets something, in lower case.
fn setting(statement: &Statement) -> Option<(String, String)> {
    let syntax = (statement.verb() == "pragma").then(|| Syntax::of(&statement.text, &DIALECT))?;
    let name = if syntax.is(2, &["."]) { 3 } else { 1 };
    let value = syntax.is(name + 1, &["=", "("]).then(|| syntax.token(name + 2).trim_matches(['\'', '"']))?;
    Some((syntax.name(name)?.to_lowercase(), value.to_lowercase()))
}

/// The positions of the settings at a script's start, which have to be made before its transaction begins.
pub(super) fn leading_settings(script: &[Statement]) -> Vec<usize> {
    let leading = script.iter().take_while(|statement| matches!(statement.verb(), "pragma" | "attach"));
    let is_setting = |statement| setting(statement).is_some_and(|(name, _)| SETTINGS.contains(&name.as_str()));
    leading.enumerate().filter(|(_, statement)| is_setting(statement)).map(|(at, _)| at).collect()
}

/// Refuses a `foreign_keys` pragma that the transaction would ignore, if a later statement depends on it.
/// Those at the `made` positions have taken effect.
pub(super) fn check_foreign_keys(script: &[Statement], made: &[usize]) -> Result<()> {
    let (mut are_on, mut wanted) = (true, true);
    for (at, statement) in script.iter().enumerate() {
        if let Some((_, value)) = setting(statement).filter(|(name, _)| name == "foreign_keys") {
            wanted = matches!(value.as_str(), "on" | "yes" | "true") || value.parse::<u32>().is_ok_and(|n| n != 0);
            are_on = if made.contains(&at) { wanted } else { are_on };
        } else if wanted != are_on && (statement.changes_rows() || matches!(statement.verb(), "drop" | "alter")) {
            return Err(Error::fatal("PRAGMA foreign_keys does nothing inside a transaction")
                .hint("put it at the start of a `sql` step's script, or set that step's `transaction: false`"));
        }
    }
    Ok(())
}

/// Makes the path of an ATTACH or a VACUUM INTO start at the job's folder. None for any other statement.
pub(super) fn with_path_in_folder(sql: &str) -> Option<String> {
    let syntax = Syntax::of(sql, &DIALECT);
    let start = match syntax.token(0).to_lowercase().as_str() {
        "attach" => 1 + usize::from(syntax.is(1, &["database"])),
        "vacuum" => 1 + syntax.whole().find(|at| syntax.is(*at, &["into"]))?,
        _ => return None,
    };
    let (path, mut edits) = (syntax.operand(start)?, Edits::of(&syntax));
    // ATTACH takes a bare name for its text.
    match syntax.name(start).filter(|_| path.len() == 1) {
        Some(name) => edits.replace(&path, format!(" {PATH}('{}')", name.replace('\'', "''"))),
        None => edits.wrap(&path, &format!("{PATH}("), ")"),
    }
    Some(edits.apply())
}
