//! Enough of SQLite's grammar to find the parts of a statement that get special treatment.

use std::ops::Range;

use crate::db::dialect::{Dialect, Token, length_of, quoted_length, through};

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

/// Some neighbouring tokens of a statement, by their positions.
pub(super) type Phrase = Range<usize>;

/// A statement's tokens, without its spaces and comments.
pub(super) struct Syntax<'a> {
    sql: &'a str,
    tokens: Vec<Token<'a>>,
    /// For each token the position after it, and for `(` and `CASE` the one after their `)` and `END`.
    ends: Vec<usize>,
}

impl<'a> Syntax<'a> {
    pub fn of(sql: &'a str) -> Self {
        let tokens: Vec<Token> = DIALECT.tokens(sql).filter(|token| !token.is_blank()).collect();
        let mut syntax = Self { sql, ends: (1..=tokens.len()).collect(), tokens };
        let mut open: Vec<(usize, &str)> = Vec::new();
        for at in syntax.whole() {
            if syntax.is(at, &["(", "case"]) {
                open.push((at, if syntax.is(at, &["("]) { ")" } else { "end" }));
            } else if let Some((start, _)) = open.pop_if(|(_, closer)| syntax.is(at, &[closer])) {
                syntax.ends[start] = at + 1;
            }
        }
        syntax
    }

    pub fn whole(&self) -> Phrase {
        0..self.tokens.len()
    }

    /// Empty past the end.
    pub fn token(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| token.text)
    }

    pub fn is(&self, at: usize, one_of: &[&str]) -> bool {
        one_of.iter().any(|word| self.token(at).eq_ignore_ascii_case(word))
    }

    pub fn text(&self, phrase: &Phrase) -> &'a str {
        &self.sql[self.bytes(phrase)]
    }

    fn bytes(&self, phrase: &Phrase) -> Range<usize> {
        self.tokens[phrase.start].span.start..self.tokens[phrase.end - 1].span.end
    }

    /// The position after a token, and after all that it opens.
    pub fn after(&self, at: usize) -> usize {
        self.ends.get(at).copied().unwrap_or(at + 1)
    }

    /// The positions in a phrase that no bracket within it encloses.
    pub fn outermost(&self, phrase: Phrase) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(phrase.start), |at| Some(self.after(*at))).take_while(move |at| *at < phrase.end)
    }

    /// The parts of a phrase between its commas.
    pub fn list(&self, phrase: Phrase) -> Vec<Phrase> {
        let mut start = phrase.start;
        let ends = self.outermost(phrase.clone()).filter(|at| self.is(*at, &[","])).chain([phrase.end]);
        ends.map(|end| std::mem::replace(&mut start, end + 1)..end).collect()
    }

    /// The list in the brackets that open here, unless they hold a query.
    pub fn bracketed_list(&self, at: usize) -> Option<Vec<Phrase>> {
        let is_list = self.is(at, &["("]) && !self.is(at + 1, &["select", "with", "values"]) && self.after(at) > at + 2;
        is_list.then(|| self.list(at + 1..self.after(at) - 1))
    }

    /// The position among the parameters of the one that stands here.
    pub fn parameter(&self, at: usize) -> Option<usize> {
        self.token(at).strip_prefix('?')?.parse::<usize>().ok()?.checked_sub(1)
    }

    /// The name that stands here, without its quotes.
    pub fn name(&self, at: usize) -> Option<String> {
        let token = self.tokens.get(at)?;
        let inner = || token.text.get(1..token.text.len() - 1);
        match token.text.get(..1) {
            Some(quote @ ("\"" | "`")) => Some(inner()?.replace(&quote.repeat(2), quote)),
            Some("[") => inner().map(String::from),
            _ => token.is_word().then(|| token.text.into()),
        }
    }

    /// The name of the column that the phrase is, with or without its table.
    pub fn column(&self, phrase: &Phrase) -> Option<String> {
        let is_dotted = phrase.clone().skip(1).step_by(2).all(|at| self.is(at, &["."]));
        self.name(phrase.end - 1).filter(|_| is_dotted && phrase.len() % 2 == 1)
    }

    /// What each `SET` assigns: the position of a column's name, with the value after its `=`.
    pub fn assignments(&self) -> Vec<(usize, Phrase)> {
        let ends_clause = |at: &usize| self.is(*at, &["where", "from", "returning", "on", "order", "limit"]);
        let clauses = self
            .outermost(self.whole())
            .filter(|at| self.is(*at, &["set"]))
            .map(|set| set + 1..self.outermost(set..self.tokens.len()).find(ends_clause).unwrap_or(self.tokens.len()));
        let assignment = |part: Phrase| (part.start, self.after(part.start) + 1..part.end);
        clauses.flat_map(|clause| self.list(clause)).map(assignment).collect()
    }

    pub fn follows_opener(&self, at: usize) -> bool {
        at > 0 && self.is(at - 1, &OPENERS)
    }

    /// What starts here and binds tighter than a comparison.
    pub fn operand(&self, start: usize) -> Option<Phrase> {
        let mut end = self.term_end(start)?;
        while self.is(end, &ARITHMETIC) {
            end = self.term_end(end + 1)?;
        }
        (end <= self.tokens.len()).then_some(start..end)
    }

    fn term_end(&self, mut at: usize) -> Option<usize> {
        while self.is(at, &["+", "-", "~", "."]) {
            at += 1;
        }
        if at >= self.tokens.len() || self.is(at, &OPENERS[1..]) || self.is(at, &[")"]) {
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

/// Changes to a statement's text. Of two that wrap from or to one place, the earlier goes outside.
pub(super) struct Edits<'a> {
    syntax: &'a Syntax<'a>,
    /// The bytes to replace, the order among edits of the same bytes, and the new text.
    edits: Vec<(Range<usize>, isize, String)>,
}

impl<'a> Edits<'a> {
    pub fn of(syntax: &'a Syntax<'a>) -> Self {
        Self { syntax, edits: Vec::new() }
    }

    pub fn wrap(&mut self, phrase: &Phrase, before: &str, after: &str) {
        let (bytes, order) = (self.syntax.bytes(phrase), self.edits.len().cast_signed() + 1);
        // The spaces keep the new text apart from a word that it touches.
        self.edits.push((bytes.start..bytes.start, order, format!(" {before}")));
        self.edits.push((bytes.end..bytes.end, -order, after.into()));
    }

    /// Earlier and later edits inside the phrase come to nothing.
    pub fn replace(&mut self, phrase: &Phrase, text: String) {
        self.edits.push((self.syntax.bytes(phrase), isize::MAX, text));
    }

    pub fn apply(mut self) -> String {
        self.edits.sort_by_key(|(bytes, order, _)| (bytes.start, *order));
        let (mut edited, mut copied) = (String::new(), 0);
        for (bytes, _, text) in self.edits {
            if let Some(kept) = self.syntax.sql.get(copied..bytes.start) {
                edited += kept;
                edited += &text;
                copied = bytes.end;
            }
        }
        edited + &self.syntax.sql[copied..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::db::Sql;

    #[test]
    fn scripts_split_as_sqlite_splits_them() {
        for statements in [
            [
                "create temp trigger t after insert on a begin select case when 1 then 2 end; delete from b; end",
                "select [:x;]",
            ],
            ["create table \"t\" (trigger)", "select 1 /* /* */"],
        ] {
            let script: Sql = statements.join(";").parse().unwrap();
            let split = script.statements(&DIALECT).unwrap();
            assert_eq!(split.iter().map(|statement| &statement.text).collect::<Vec<_>>(), statements);
        }
    }

    #[test]
    fn a_script_cannot_end_its_transaction() {
        let error = "delete from t; commit".parse::<Sql>().unwrap().statements(&DIALECT).unwrap_err();
        assert!(error.to_string().contains("COMMIT"));
    }
}
