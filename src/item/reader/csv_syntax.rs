//! Splits CSV text into records and fields. Unlike a lenient parser, it reports every stray quote,
//! because one can swallow the rows that follow it.

use std::{borrow::Cow, ops::Range};

use super::text_file::{after_line_break, count_line_breaks};

#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub delimiter: u8,
    pub quote: Option<u8>,
}

/// A field's text in its record, without the quotes around it.
#[derive(Clone)]
pub(super) struct Span {
    pub range: Range<usize>,
    pub has_doubled_quotes: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fault {
    TextAfterQuote,
    OpenQuote,
}

pub(super) struct Record {
    /// Where its text ends, and where the next record starts.
    pub end: usize,
    pub next: usize,
    /// The line breaks inside its quoted fields.
    pub inner_lines: u64,
    pub fault: Option<Fault>,
}

impl Syntax {
    /// Splits the record that starts the text. None if more text is needed to see its end.
    #[inline]
    pub fn split(self, bytes: &[u8], is_at_end: bool, spans: &mut Vec<Span>) -> Option<Record> {
        spans.clear();
        // Up to the first quote or line break only delimiters matter, and most records have nothing else.
        let plain = memchr::memchr3(b'\n', b'\r', self.quote.unwrap_or(b'\n'), bytes).unwrap_or(0);
        let (mut at, mut inner_lines, mut fault) = (self.split_plain(bytes, plain, spans), 0, None);
        loop {
            if self.quote.is_some() && bytes.get(at).copied() == self.quote {
                let Some(span) = quoted(bytes, at) else {
                    let (end, fault) = (bytes.len(), Some(Fault::OpenQuote));
                    return is_at_end.then_some(Record { end, next: end, inner_lines, fault });
                };
                inner_lines += count_line_breaks(&bytes[span.range.clone()]);
                at = self.field_end(bytes, span.range.end + 1);
                if bytes[span.range.end + 1..at].iter().any(|byte| *byte != b' ') {
                    fault = Some(Fault::TextAfterQuote);
                }
                spans.push(span);
            } else {
                let start = at;
                at = self.field_end(bytes, start);
                spans.push(Span { range: start..at, has_doubled_quotes: false });
            }
            if bytes.get(at) != Some(&self.delimiter) {
                return after_line_break(bytes, at, is_at_end).map(|next| Record { end: at, next, inner_lines, fault });
            }
            at += 1;
        }
    }

    /// Adds the fields that end at a delimiter before `end`, and gives the start of the next.
    /// It marks the delimiters of 64 bytes in one word, so that no branch depends on a field's length.
    #[inline]
    fn split_plain(self, bytes: &[u8], end: usize, spans: &mut Vec<Span>) -> usize {
        let (mut start, mut base) = (0, 0);
        while base < end
            && let Some(block) = bytes[base..].first_chunk::<64>()
        {
            let mut marks = block.as_chunks().0.iter().enumerate().fold(0, |marks, (at, word)| {
                marks | equal_bytes(u64::from_le_bytes(*word), self.delimiter) << (8 * at)
            });
            marks &= u64::MAX >> 64usize.saturating_sub(end - base);
            while marks != 0 {
                let delimiter = base + marks.trailing_zeros() as usize;
                spans.push(Span { range: start..delimiter, has_doubled_quotes: false });
                (start, marks) = (delimiter + 1, marks & (marks - 1));
            }
            base += 64;
        }
        start
    }

    /// The next delimiter or line break. Fields are short, so it looks at eight bytes at a time, without set-up.
    #[inline]
    fn field_end(self, bytes: &[u8], mut at: usize) -> usize {
        let first_equal = |word: u64, byte: u8| {
            let zeroed = word ^ (ONES * u64::from(byte));
            zeroed.wrapping_sub(ONES) & !zeroed & (ONES << 7)
        };
        while let Some(word) = bytes[at..].first_chunk().map(|eight| u64::from_le_bytes(*eight)) {
            let found = first_equal(word, self.delimiter) | first_equal(word, b'\n') | first_equal(word, b'\r');
            if found != 0 {
                return at + found.trailing_zeros() as usize / 8;
            }
            at += 8;
        }
        at + bytes[at..].iter().take_while(|&&byte| byte != self.delimiter && byte != b'\n' && byte != b'\r').count()
    }

    #[inline]
    pub fn text<'a>(self, record: &'a str, span: &Span) -> Cow<'a, str> {
        let text = &record[span.range.clone()];
        match self.quote.map(char::from) {
            Some(quote) if span.has_doubled_quotes => {
                let (mut single, mut is_second) = (text.to_string(), true);
                single.retain(|c| {
                    is_second ^= c == quote;
                    c != quote || !is_second
                });
                single.into()
            }
            _ => text.into(),
        }
    }

    /// Blank, or only delimiters. DOS ends a file with Ctrl-Z.
    #[inline]
    pub fn is_empty_row(self, record: &[u8]) -> bool {
        record.iter().all(|&byte| byte == self.delimiter || matches!(byte, b' ' | b'\t' | 0x1a))
    }
}

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// One bit for each of the word's bytes that equals `byte`.
#[inline]
fn equal_bytes(word: u64, byte: u8) -> u64 {
    let (zeroed, low_bits) = (word ^ (ONES * u64::from(byte)), ONES * 0x7f);
    let high_bits = !(((zeroed & low_bits) + low_bits) | zeroed | low_bits);
    (high_bits >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56
}

/// The quoted field whose opening quote is at `open`; None if it doesn't close within the text.
fn quoted(bytes: &[u8], open: usize) -> Option<Span> {
    let (quote, mut at, mut has_doubled_quotes) = (bytes[open], open + 1, false);
    loop {
        at += memchr::memchr(quote, &bytes[at..])?;
        if bytes.get(at + 1) != Some(&quote) {
            return Some(Span { range: open + 1..at, has_doubled_quotes });
        }
        (at, has_doubled_quotes) = (at + 2, true);
    }
}
