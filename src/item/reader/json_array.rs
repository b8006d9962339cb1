//! Finds the elements of a file that is one JSON array.

use std::ops::Range;

use super::text_file::TextFile;
use crate::domain::{Error, Result};

/// What follows the opening bracket, or an element.
enum Next {
    Element(Range<usize>),
    Bracket(usize),
    Broken(usize),
    OutOfSight,
}

fn after_space(bytes: &[u8], from: usize) -> usize {
    from + bytes[from..].iter().take_while(|byte| byte.is_ascii_whitespace()).count()
}

fn next(bytes: &[u8], from: usize, is_first: bool) -> Next {
    let sign = after_space(bytes, from);
    let start = match bytes.get(sign) {
        None => return Next::OutOfSight,
        Some(b']') => return Next::Bracket(sign),
        Some(b',') if !is_first => after_space(bytes, sign + 1),
        Some(_) if is_first => sign,
        Some(_) => return Next::Broken(sign),
    };
    match element_length(&bytes[start..]) {
        Some(0) => Next::Broken(start),
        Some(length) => Next::Element(start..start + length),
        None => Next::OutOfSight,
    }
}

/// The length of the element that starts the text; None if its end isn't in sight.
fn element_length(bytes: &[u8]) -> Option<usize> {
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    for (at, byte) in bytes.iter().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b',' | b']' | b'}' if depth == 0 => return Some(at),
            b']' | b'}' if depth == 1 => return Some(at + 1),
            b']' | b'}' => depth -= 1,
            b'[' | b'{' => depth += 1,
            _ => {}
        }
    }
    None
}

/// The elements of a block that [`whole_elements`] has measured.
pub(super) fn elements(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let sign = after_space(bytes, end);
        let start = if *bytes.get(sign)? == b',' { after_space(bytes, sign + 1) } else { sign };
        end = element_length(&bytes[start..]).map_or(bytes.len(), |length| start + length);
        Some(start..end)
    })
}

/// Consumes the opening bracket, and the space after it.
pub(super) fn open(file: &mut TextFile) -> Result<()> {
    if skip_space(file)? != Some(b'[') {
        let error =
            Error::fatal("`json` reads one array of objects").hint("for an object on each line use `jsonl`").hint(
                "if the array lies inside an object, let a `run` reader print its elements, as `jq -c '.data[]'` does",
            );
        return Err(error.at_line(file.place()));
    }
    file.consume(1);
    skip_space(file).map(drop)
}

/// Gives the byte after it.
fn skip_space(file: &mut TextFile) -> Result<Option<u8>> {
    loop {
        file.consume(after_space(file.window().as_bytes(), 0));
        match file.window().bytes().next() {
            None if !file.is_at_end() => file.fill()?,
            next => return Ok(next),
        }
    }
}

/// The length of about `wanted` bytes of whole elements; None at the closing bracket. That is never consumed,
/// so that a checkpoint at the end still lies inside the array.
pub(super) fn whole_elements(file: &mut TextFile, wanted: usize, is_first: bool) -> Result<Option<usize>> {
    file.fill_to(wanted);
    let mut length = 0;
    loop {
        match next(file.window().as_bytes(), length, is_first && length == 0) {
            Next::Element(element) if length < wanted => length = element.end,
            _ if length > 0 => return Ok(Some(length)),
            Next::Bracket(at) => {
                file.consume(at);
                return require_end(file).map(|()| None);
            }
            Next::OutOfSight if !file.is_at_end() => file.fill()?,
            Next::Broken(at) => return Err(broken(file, at)),
            Next::Element(_) | Next::OutOfSight => {
                let bytes = file.window().as_bytes();
                let sign = after_space(bytes, 0);
                let at = if bytes.get(sign) == Some(&b',') { after_space(bytes, sign + 1) } else { sign };
                return Err(broken(file, at));
            }
        }
    }
}

fn require_end(file: &mut TextFile) -> Result<()> {
    while file.window()[1..].trim().is_empty() {
        if file.is_at_end() {
            return Ok(());
        }
        file.fill()?;
    }
    let error = Error::fatal("text follows the end of the array").hint("for several values, use the `jsonl` reader");
    Err(error.at_line(file.place()))
}

fn broken(file: &mut TextFile, at: usize) -> Error {
    file.consume(at);
    Error::fatal("the array breaks off here: a `,`, a quote or its `]` is missing or stray, or the file is cut short")
        .at_line(file.place())
}
