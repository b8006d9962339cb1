//! Functions of regular expressions.

use super::arguments::{Arguments, MAX_TEXT, too_long};
use crate::domain::{Result, Value};

/// A stretch of a replacement.
enum Piece<'t> {
    Literal(&'t str),
    Group(usize),
}

/// A group is `\1`, as in SQL; `$` is an ordinary character.
fn pieces_of(mut replacement: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = replacement.split_once('\\') {
        let (piece, taken) = match after.as_bytes() {
            [digit @ b'0'..=b'9', ..] => (Piece::Group(usize::from(digit - b'0')), 1),
            rest => (Piece::Literal("\\"), usize::from(rest.starts_with(b"\\"))),
        };
        pieces.extend([Piece::Literal(before), piece]);
        replacement = &after[taken..];
    }
    pieces.push(Piece::Literal(replacement));
    pieces
}

pub(super) fn regexp_replace<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let pieces = pieces_of(a.text(2)?);
    a.search(|regex, text| {
        let (mut replaced, mut copied, mut inserted) = (String::new(), 0, 0);
        for found in regex.captures_iter(text) {
            replaced += &text[copied..found.get_match().start()];
            copied = found.get_match().end();
            for piece in &pieces {
                let part = match piece {
                    Piece::Literal(literal) => literal,
                    Piece::Group(group) => found.get(*group).map_or("", |part| part.as_str()),
                };
                inserted += part.len();
                if inserted > MAX_TEXT {
                    return Err(too_long());
                }
                replaced += part;
            }
        }
        Ok((replaced + &text[copied..]).into())
    })?
}

/// The numbered group; by default the first, or the whole match if the pattern has none. Null without a match.
pub(super) fn regexp_extract<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let group = a.optional(2, Arguments::int)?;
    a.search(|regex, text| {
        let group = group.map_or(usize::from(regex.captures_len() > 1), |group| group.clamp(0, 9999) as usize);
        regex.captures(text).and_then(|found| found.get(group)).map(|part| part.as_str().to_string()).into()
    })
}
