//! Line breaks: `\n`, `\r\n`, or `\r` alone.

use std::ops::Range;

/// Where the next line starts, given where this one's text ends. None if that takes more input to tell.
#[inline]
pub(super) fn after_line_break(bytes: &[u8], end: usize, is_at_end: bool) -> Option<usize> {
    match &bytes[end..] {
        [b'\r', b'\n', ..] => Some(end + 2),
        [] | [b'\r'] if !is_at_end => None,
        [] => Some(end),
        _ => Some(end + 1),
    }
}

pub(super) fn count_line_breaks(bytes: &[u8]) -> u64 {
    let Some(last) = bytes.last() else { return 0 };
    let mut count = memchr::memchr_iter(b'\n', bytes).count();
    if memchr::memchr(b'\r', bytes).is_some() {
        // In pieces whose counts fit a byte, which the compiler turns into vector instructions.
        let lone_returns = |(these, next): (&[u8], &[u8])| {
            let is_lone = these.iter().zip(next).map(|(byte, next)| u8::from((*byte == b'\r') & (*next != b'\n')));
            usize::from(is_lone.fold(0, u8::wrapping_add))
        };
        count += bytes.chunks(224).zip(bytes[1..].chunks(224)).map(lone_returns).sum::<usize>();
        count += usize::from(*last == b'\r');
    }
    count as u64
}

/// Where the line after the last line break within the range starts, in a text that more may follow.
pub(super) fn after_last_line_break(bytes: &[u8], within: Range<usize>) -> Option<usize> {
    // A `\r` at the very end may be half of a line break.
    let end = if within.end == bytes.len() && bytes.ends_with(b"\r") { within.end - 1 } else { within.end };
    let found = within.start + memchr::memrchr2(b'\n', b'\r', bytes.get(within.start..end)?)?;
    after_line_break(bytes, found, true)
}

/// The length of the whole lines that start a text which more may follow.
pub(super) fn whole_lines(bytes: &[u8]) -> usize {
    after_last_line_break(bytes, 0..bytes.len()).unwrap_or(0)
}

/// The text of each line.
pub(super) fn lines(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = bytes.get(start..).filter(|rest| !rest.is_empty())?;
        let line = start..start + memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        start = after_line_break(bytes, line.end, true)?;
        Some(line)
    })
}

/// What an empty row may consist of.
pub(super) fn is_filler(c: char) -> bool {
    c.is_whitespace() || matches!(c, ',' | ';' | '|' | '\x1a')
}

/// The lines with `\n` between them, without empty ones at the end.
pub(super) fn joined_lines(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let content = text.trim_end_matches(is_filler).len();
    let end = text[content..].find('\n').map_or(text.len(), |at| content + at);
    if content == 0 { String::new() } else { text[..end].into() }
}
