//! Enough of SQL's grammar to find the parts of a statement that get special treatment.

use std::ops::Range;

use super::dialect::{Dialect, Token};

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
    pub fn of(sql: &'a str, dialect: &Dialect) -> Self {
        let tokens: Vec<Token> = dialect.tokens(sql).filter(|token| !token.is_blank()).collect();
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
        self.name(phrase.end.checked_sub(1)?).filter(|_| is_dotted && phrase.len() % 2 == 1)
    }

    /// What each `SET`, or `ON DUPLICATE KEY UPDATE`, assigns: a column's name, and the value after its `=`.
    pub fn assignments(&self) -> Vec<(Phrase, Phrase)> {
        let starts_clause =
            |at: &usize| self.is(*at, &["set"]) || (self.is(*at, &["update"]) && self.is(at.wrapping_sub(1), &["key"]));
        let ends_clause = |at: &usize| self.is(*at, &["where", "from", "returning", "on", "order", "limit"]);
        let clauses = self
            .outermost(self.whole())
            .filter(starts_clause)
            .map(|set| set + 1..self.outermost(set..self.tokens.len()).find(ends_clause).unwrap_or(self.tokens.len()));
        let assignment = |part: Phrase| {
            let sign = self.outermost(part.clone()).find(|at| *at > part.start && self.is(*at, &["="]))?;
            Some((part.start..sign, sign + 1..part.end))
        };
        clauses.flat_map(|clause| self.list(clause)).filter_map(assignment).collect()
    }

    /// The values of an INSERT whose table ends before this position, each with its column among the table's.
    pub fn inserted(&self, after_table: usize, columns: &[&str]) -> Vec<(usize, Phrase)> {
        let (filled, source): (Vec<_>, _) = match self.bracketed_list(after_table) {
            Some(names) => {
                (names.iter().map(|name| self.column_among(name, columns)).collect(), self.after(after_table))
            }
            None => ((0..columns.len()).map(Some).collect(), after_table),
        };
        let rows = self.inserted_rows(source).into_iter().filter(|row| row.len() == filled.len());
        rows.flat_map(|row| filled.iter().zip(row).filter_map(|(column, value)| Some(((*column)?, value)))).collect()
    }

    /// The position of the column that the phrase names.
    pub fn column_among(&self, phrase: &Phrase, columns: &[&str]) -> Option<usize> {
        let name = self.column(phrase)?;
        columns.iter().position(|column| column.eq_ignore_ascii_case(&name))
    }

    /// The values of each row of the VALUES, or of the SELECT, that starts here.
    fn inserted_rows(&self, at: usize) -> Vec<Vec<Phrase>> {
        let rest = at + 1..self.whole().end;
        let ends_list = |at: &usize| self.is(*at, &["from", "where", "on", "returning", "union", "except"]);
        let list = rest.start..self.outermost(rest.clone()).find(ends_list).unwrap_or(rest.end);
        if self.is(at, &["values", "value"]) {
            self.list(list).iter().filter_map(|row| self.bracketed_list(row.start)).collect()
        } else if self.is(at, &["select"]) {
            vec![self.list(list)]
        } else {
            Vec::new()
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
