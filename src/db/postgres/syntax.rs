//! PostgreSQL's comments, quoting and names.

use crate::db::{
    dialect::{Dialect, escaped_length, is_name_character, length_of, through},
    standard_sql::quote,
};

pub(super) const DIALECT: Dialect = Dialect { parameter: |number| format!("${number}"), own_token, is_inside_body };

/// The name may have a schema in front.
pub(super) fn quote_table(name: &str) -> String {
    name.split_once('.').map_or_else(|| quote(name), |(schema, table)| format!("{}.{}", quote(schema), quote(table)))
}

fn own_token(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [b'-', b'-', ..] => Some(length_of(text, |c| c != '\n' && c != '\r')),
        [b'/', b'*', ..] => Some(nested_comment_length(text.as_bytes())),
        [b'e' | b'E', b'\'', ..] => Some(1 + escaped_length(&text[1..])),
        [b'$', ..] => {
            let tag = text.get(..length_of(&text[1..], is_name_character) + 2).filter(|tag| tag.ends_with('$'))?;
            Some(through(text, tag.len(), tag))
        }
        _ => None,
    }
}

fn nested_comment_length(text: &[u8]) -> usize {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 && at < text.len() {
        (at, depth) = match text[at..] {
            [b'/', b'*', ..] => (at + 2, depth + 1),
            [b'*', b'/', ..] => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    at
}

/// A function's body has semicolons of its own, from `BEGIN ATOMIC` up to `; END`.
fn is_inside_body(words: &[String]) -> bool {
    words.first().is_some_and(|verb| verb == "create")
        && words.windows(2).any(|pair| pair == ["begin", "atomic"])
        && !matches!(words, [.., before, last] if (before == ";" || before == "atomic") && last == "end")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::db::sql::split;

    #[test]
    fn only_real_parameters_count() {
        assert_eq!(
            split("select :a::int, ':b;', x[1:n], E'\\':c', :a, :d -- :e;\n;do $f$ :g; $f$;", &DIALECT),
            ["select $1::int, ':b;', x[1:n], E'\\':c', $1, $2 -- :e;\n", "do $f$ :g; $f$"]
        );
    }

    #[test]
    fn scripts_split_as_postgresql_splits_them() {
        for first in [
            "select 1 /* a /* b */; delete from t; */",
            "create rule r as on insert to t do also (delete from a; delete from b)",
            "select E'it''s \\'; fine'",
            "select 1 as a$b$",
            "select 1 -- to the end of the line\r",
            "create function f() returns void begin atomic end",
            "create function f() returns int begin atomic select case when true then 1 end; end",
        ] {
            assert_eq!(split(&format!("{first};select 2; /* /* */ select 3; */"), &DIALECT), [first, "select 2"]);
        }
    }
}
