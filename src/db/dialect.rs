//! How a database spells SQL, and the tokens that its text falls into.

use std::ops::Range;

/// What it takes to split a script and find its parameters without a connection.
pub(crate) struct Dialect {
    /// The parameter of this number, from 1.
    pub parameter: fn(usize) -> String,
    /// The length of a comment, quoted text or other token of the database's own that starts the text.
    pub own_token: fn(&str) -> Option<usize>,
    /// Given a statement's words and semicolons so far, whether it has a body that hasn't ended.
    pub is_inside_body: fn(&[String]) -> bool,
}

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub span: Range<usize>,
}

impl Token<'_> {
    pub fn is_blank(&self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_whitespace())
            || self.text.starts_with("--")
            || self.text.starts_with("/*")
            || (self.text.starts_with('#') && self.text.len() > 1)
    }

    /// Whether it is a keyword or a bare name.
    pub fn is_word(&self) -> bool {
        self.text.starts_with(|c: char| is_name_character(c) && !c.is_ascii_digit()) && !self.text.ends_with('\'')
    }
}

impl Dialect {
    /// The words, quoted texts, comments and signs of the text. What isn't closed runs to the end.
    pub(super) fn tokens<'a>(&self, sql: &'a str) -> impl Iterator<Item = Token<'a>> {
        let (own_token, mut start) = (self.own_token, 0);
        std::iter::from_fn(move || {
            let rest = sql.get(start..).filter(|rest| !rest.is_empty())?;
            let span = start..start + own_token(rest).unwrap_or_else(|| standard_token(rest));
            start = span.end;
            Some(Token { text: &sql[span.clone()], span })
        })
    }
}

fn standard_token(text: &str) -> usize {
    let first = text.chars().next().unwrap_or_default();
    match text.as_bytes() {
        [b'-', b'-', ..] => through(text, 2, "\n"),
        [b'/', b'*', ..] => through(text, 2, "*/"),
        [b'\'' | b'"', ..] => quoted_length(text),
        [b':', b':', ..] => 2,
        [b':', ..] => 1 + length_of(&text[1..], |c| c.is_alphanumeric() || c == '_'),
        _ if is_name_character(first) => length_of(text, |c| is_name_character(c) || c == '$'),
        _ => first.len_utf8(),
    }
}

pub(super) fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || (!c.is_ascii() && !c.is_whitespace())
}

/// The length of the run of such characters that starts the text.
pub(super) fn length_of(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

/// The length of the text up to and including the first `closer` after `from`.
pub(super) fn through(text: &str, from: usize, closer: &str) -> usize {
    text[from..].find(closer).map_or(text.len(), |at| from + at + closer.len())
}

/// The length of what the text's first byte quotes, in which that quote is doubled.
pub(super) fn quoted_length(text: &str) -> usize {
    let quote = &text[..1];
    let mut length = through(text, 1, quote);
    while text[length..].starts_with(quote) {
        length = through(text, length + 1, quote);
    }
    length
}

/// As [`quoted_length`], where a backslash escapes too.
pub(super) fn escaped_length(text: &str) -> usize {
    let text = text.as_bytes();
    let (quote, mut at) = (text[0], 1);
    loop {
        at += match text[at..] {
            [] => return at,
            [b'\\', _, ..] => 2,
            [first, second, ..] if first == quote && second == quote => 2,
            [first, ..] if first == quote => return at + 1,
            _ => 1,
        };
    }
}
