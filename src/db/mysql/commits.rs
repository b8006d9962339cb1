//! What a statement may do to the open transaction, by the manuals' lists of those that commit implicitly.

use crate::db::sql::Statement;

fn word(statement: &Statement, at: usize) -> &str {
    statement.words.get(at).map_or("", String::as_str)
}

pub(super) fn commits_by_itself(statement: &Statement) -> bool {
    match (statement.verb(), word(statement, 1)) {
        ("create", "or") => word(statement, 3) != "temporary",
        ("create" | "drop", what) => !matches!(what, "temporary" | "prepare"),
        ("set", "password" | "default") | ("load", "index") => true,
        ("set", _) => statement.has_word("autocommit") && !statement.has_word("select"),
        ("analyze", what) => matches!(what, "table" | "tables" | "local" | "no_write_to_binlog"),
        (verb, _) => [
            "alter",
            "backup",
            "cache",
            "change",
            "check",
            "flush",
            "grant",
            "install",
            "lock",
            "optimize",
            "rename",
            "repair",
            "reset",
            "revoke",
            "shutdown",
            "stop",
            "truncate",
            "uninstall",
            "unlock",
            "xa",
        ]
        .contains(&verb),
    }
}

/// Whether it runs statements that we don't see, as CALL and EXECUTE do.
pub(super) fn may_hide_a_commit(statement: &Statement) -> bool {
    let is_plain =
        ["insert", "update", "delete", "replace", "load", "create", "drop", "savepoint", "release", "rollback"];
    !seems_to_read(statement) && !is_plain.contains(&statement.verb())
}

/// It can still write, through a stored function.
pub(super) fn seems_to_read(statement: &Statement) -> bool {
    match statement.verb() {
        "set" => word(statement, 1) != "statement",
        verb => {
            ["select", "with", "values", "table", "do", "show", "explain", "describe", "desc", "use"].contains(&verb)
        }
    }
}

/// Whether tables and their columns are after it what they were before.
pub(super) fn keeps_definitions(statement: &Statement) -> bool {
    ["select", "with", "insert", "update", "delete", "replace"].contains(&statement.verb())
}

/// It has to come before the transaction that it is about.
pub(super) fn sets_up_transaction(statement: &Statement) -> bool {
    let words = [0, 1, 2].map(|at| word(statement, at));
    matches!(words, ["set", "transaction", _] | ["set", "session", "transaction"])
}
