//! SQLite's quoting, triggers and operators.

use crate::db::{
    dialect::{Dialect, length_of, quoted_length, through},
    phrases::{Phrase, Syntax},
};

pub(super) const DIALECT: Dialect = Dialect { parameter: |number| format!("?{number}"), own_token, is_inside_body };

const LONG_OPERATORS: [&str; 10] = ["->>", "->", "||", "<<", ">>", "<=", ">=", "<>", "!=", "=="];
/// Those that bind tighter than a comparison.
const ARITHMETIC: [&str; 12] = ["||", "->", "->>", "*", "/", "%", "+", "-", "&", "|", "<<", ">>"];
/// What can stand before an expression.
const OPENERS: [&str; 15] =
    ["(", ",", "select", "distinct", "all", "where", "and", "or", "not", "on", "when", "then", "else", "having", "by"];

fn own_token(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [b'`', ..] => Some(quoted_length(text)),
        [b'[', ..] => Some(through(text, 1, "]")),
        [b'x' | b'X', b'\'', ..] => Some(through(text, 2, "'")),
        [b'?', ..] => Some(1 + length_of(&text[1..], |c| c.is_ascii_digit())),
        _ => LONG_OPERATORS.iter().find(|operator| text.starts_with(*operator)).map(|operator| operator.len()),
    }
}

/// A trigger's body has semicolons of its own, up to `; END`.
fn is_inside_body(words: &[String]) -> bool {
    let mut opening = words.iter().map(String::as_str).filter(|word| !matches!(*word, "temp" | "temporary"));
    (opening.next(), opening.next()) == (Some("create"), Some("trigger"))
        && !matches!(words, [.., before, last] if before == ";" && last == "end")
}

pub(super) fn is_definition(sql: &str) -> bool {
    let verb = DIALECT.tokens(sql).find(|token| !token.is_blank());
    verb.is_some_and(|verb| matches!(verb.text.to_lowercase().as_str(), "create" | "alter" | "drop"))
}

impl Syntax<'_> {
    pub fn follows_opener(&self, at: usize) -> bool {
        at > 0 && self.is(at - 1, &OPENERS)
    }

    /// What starts here and binds tighter than a comparison.
    pub fn operand(&self, start: usize) -> Option<Phrase> {
        let mut end = self.term_end(start)?;
        while self.is(end, &ARITHMETIC) {
            end = self.term_end(end + 1)?;
        }
        (end <= self.whole().end).then_some(start..end)
    }

    fn term_end(&self, mut at: usize) -> Option<usize> {
        while self.is(at, &["+", "-", "~", "."]) {
            at += 1;
        }
        if at >= self.whole().end || self.is(at, &OPENERS[1..]) || self.is(at, &[")"]) {
            return None;
        }
        let mut end = self.after(at);
        loop {
            end = match end {
                _ if self.is(end, &["("]) => self.after(end),
                _ if self.is(end, &[".", "collate", "filter", "over"]) => self.after(end + 1),
                _ => return Some(end),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::db::sql::{Sql, split};

    #[test]
    fn scripts_split_as_sqlite_splits_them() {
        for statements in [
            [
                "create temp trigger t after insert on a begin select case when 1 then 2 end; delete from b; end",
                "select [:x;]",
            ],
            ["create table \"t\" (trigger)", "select 1 /* /* */"],
        ] {
            assert_eq!(split(&statements.join(";"), &DIALECT), statements);
        }
    }

    #[test]
    fn a_script_cannot_end_its_transaction() {
        let error = "delete from t; commit".parse::<Sql>().unwrap().statements(&DIALECT).unwrap_err();
        assert!(error.to_string().contains("COMMIT"));
    }
}
