//! MySQL's comments, quoting and names.

use crate::db::dialect::{Dialect, escaped_length, length_of, quoted_length};

/// The server knows only `?`, so `binding` takes the numbers off.
pub(super) const DIALECT: Dialect = Dialect { parameter: |number| format!("?{number}"), own_token, is_inside_body };

const LONG_OPERATORS: [&str; 8] = ["<=>", "->>", "->", "<=", ">=", "<>", "!=", ":="];

pub(super) fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn own_token(text: &str) -> Option<usize> {
    let digits_after = |start: usize| start + length_of(&text[start..], |c| c.is_ascii_digit());
    match text.as_bytes() {
        [b'#', ..] => Some(text.find('\n').map_or(text.len(), |end| end + 1)),
        // Without a space after them, two dashes are two signs.
        [b'-', b'-', next, ..] if *next > b' ' => Some(1),
        // The server runs what is in these comments, unless their version is one that never comes.
        [b'/', b'*', b'M', b'!', ..] if !text.starts_with("/*M!999999") => Some(digits_after(4)),
        [b'/', b'*', b'!', ..] if !text.starts_with("/*!999999") => Some(digits_after(3)),
        [b'\'' | b'"', ..] => Some(escaped_length(text)),
        [b'`', ..] => Some(quoted_length(text)),
        [b'?', ..] => Some(digits_after(1)),
        _ => LONG_OPERATORS.iter().find(|operator| text.starts_with(*operator)).map(|operator| operator.len()),
    }
}

/// The body of a routine, a trigger or an event has semicolons of its own, from each `BEGIN` up to its `; END`.
fn is_inside_body(words: &[String]) -> bool {
    let is = |at: usize, one_of: &[&str]| words.get(at).is_some_and(|word| one_of.contains(&word.as_str()));
    let what = (0..words.len()).find(|at| is(*at, &["procedure", "function", "trigger", "event", "table", "view"]));
    if !is(0, &["create", "alter"]) || what.is_none_or(|at| is(at, &["table", "view"])) {
        return false;
    }
    let closes = |at: &usize| {
        is(*at, &["end"])
            && is(at - 1, &[";", "begin"])
            && !is(at + 1, &["if", "case", "loop", "while", "repeat", "for"])
    };
    (1..words.len()).filter(|at| is(*at, &["begin"])).count() > (1..words.len()).filter(closes).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::db::sql::split;

    #[test]
    fn only_real_parameters_count() {
        assert_eq!(
            split("select @x:=:a, '\\':b;', \"\"\":c\", `:d;`, 1--:e # :f;\n; # no more", &DIALECT),
            ["select @x:=?1, '\\':b;', \"\"\":c\", `:d;`, 1--?2 # :f;\n"]
        );
    }

    #[test]
    fn scripts_split_as_mysql_splits_them() {
        for first in [
            "/*!40101 SET @a = 1 */",
            "select 'é\\é;' -- ;\n",
            "create table event (begin int)",
            "create procedure p() begin end",
            "create trigger t before insert on a for each row set new.n = case when 1 then 2 end",
            "create procedure p() x: begin if 1 then begin select case 1 when 1 then 2 end; end; end if; end x",
        ] {
            assert_eq!(split(&format!("{first};select 2; /*M!999999\\- sandbox */"), &DIALECT), [first, "select 2"]);
        }
    }
}
