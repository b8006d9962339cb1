//! Functions of text.

use std::borrow::Cow;

use deunicode::AsciiChars;
use sha2::{Digest, Sha256};

use super::arguments::{Arguments, MAX_TEXT, too_long};
use crate::domain::{Error, Result, Value, json_at};

pub(super) fn trim<'a>(a: &mut Arguments<'a>, start: bool, end: bool) -> Result<Value<'a>> {
    let set = a.optional(1, Arguments::text)?;
    let unwanted = |c: char| set.map_or(c.is_whitespace(), |set| set.contains(c));
    let text = if start { a.text(0)?.trim_start_matches(unwanted) } else { a.text(0)? };
    Ok(if end { text.trim_end_matches(unwanted) } else { text }.to_string().into())
}

/// A character that has no likeness in ASCII stays, so that nothing vanishes.
pub(super) fn unaccent<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let (text, mut plain) = (a.text(0)?, String::new());
    for (c, likeness) in text.chars().zip(text.ascii_chars()) {
        match likeness.filter(|_| !c.is_ascii()) {
            Some(likeness) => plain.push_str(likeness),
            None => plain.push(c),
        }
        if plain.len() > MAX_TEXT.max(text.len()) {
            return Err(too_long());
        }
    }
    Ok(plain.into())
}

pub(super) fn substr<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let (start, length) = (a.int(1)?, a.optional(2, Arguments::int)?);
    if length.is_some_and(i64::is_negative) {
        return Err(Error::invalid("substr's length is negative"));
    }
    let end = length.map_or(i64::MAX, |length| start.saturating_add(length));
    let (skipped, taken) = (start.max(1) - 1, end.saturating_sub(start.max(1)).max(0));
    let rest = &a.text(0)?[length_of(a.text(0)?, skipped as usize)..];
    Ok(rest[..length_of(rest, taken as usize)].to_string().into())
}

/// The bytes of so many characters at the start of a text, or of all.
#[inline]
fn length_of(text: &str, characters: usize) -> usize {
    match characters.min(text.len()) {
        bytes if text.as_bytes()[..bytes].is_ascii() => bytes,
        _ => text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at),
    }
}

/// The operator `||`, for values that aren't null.
pub(in crate::expr) fn concatenate(left: Value, right: Value) -> Result<Value<'static>> {
    let (left, right) = (left.into_text(), right.into_text());
    if left.len() + right.len() > MAX_TEXT { Err(too_long()) } else { Ok((left.into_owned() + &right).into()) }
}

pub(super) fn replace<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    match (a.text(0)?, a.text(1)?, a.text(2)?) {
        (text, "", _) => Ok(text.to_string().into()),
        (text, old, new) if text.len() * new.len() > MAX_TEXT && text.matches(old).count() * new.len() > MAX_TEXT => {
            Err(too_long())
        }
        (text, old, new) => Ok(text.replace(old, new).into()),
    }
}

pub(super) fn split_part<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let (text, separator, position) = (a.text(0)?, a.text(1)?, a.int(2)?);
    let skipped = position.unsigned_abs().checked_sub(1).ok_or_else(|| Error::invalid("positions count from 1"))?;
    let part = match position {
        _ if separator.is_empty() => (skipped == 0).then_some(text),
        1.. => text.split(separator).nth(skipped as usize),
        _ => text.rsplit(separator).nth(skipped as usize),
    };
    Ok(part.unwrap_or_default().to_string().into())
}

/// As in SQL, a longer text is cut to the width.
pub(super) fn pad<'a>(a: &mut Arguments<'a>, left: bool) -> Result<Value<'a>> {
    let (text, width) = (a.text(0)?, a.int(1)?.max(0) as usize);
    if width > MAX_TEXT {
        return Err(too_long());
    }
    let missing = width.saturating_sub(text.chars().count());
    let padding = a.optional(2, Arguments::text)?.unwrap_or(" ").chars().cycle().take(missing);
    if missing > MAX_TEXT / 4 && padding.clone().map(char::len_utf8).sum::<usize>() > MAX_TEXT {
        return Err(too_long());
    }
    let kept = text.chars().take(width);
    Ok(if left { padding.chain(kept).collect::<String>() } else { kept.chain(padding).collect() }.into())
}

pub(super) fn sha256<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let halves = Sha256::digest(a.text(0)?).into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    Ok(halves.filter_map(|half| char::from_digit(half.into(), 16)).collect::<String>().into())
}

/// Null where there is nothing.
pub(super) fn json_get<'a>(a: &mut Arguments<'a>) -> Result<Value<'a>> {
    let text: Cow<str> = a.values[0].borrowed().into_text();
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    let not_json = |error| Error::invalid(format_args!("not JSON: {error}"));
    let (whole, path) = (serde_json::from_str(&text).map_err(not_json)?, a.text(1)?);
    if let Some(found) = json_at(whole, path) {
        return Value::from_json(found).map(Value::into_owned).map_err(not_json);
    }
    match from_json_path(path).filter(|meant| json_at(whole, meant).is_some()) {
        Some(meant) => Err(Error::fatal("a path has only keys and positions, with dots between them")
            .hint(format_args!("write '{meant}'"))),
        None => Ok(Value::Null),
    }
}

/// `$.a[0]` as `a.0`. Keys may hold those signs too, so only the data tells which was meant.
fn from_json_path(path: &str) -> Option<String> {
    path.contains(['$', '[']).then(|| {
        let dotted = path.strip_prefix('$').unwrap_or(path).replace('[', ".").replace(']', "");
        dotted.trim_start_matches('.').into()
    })
}
