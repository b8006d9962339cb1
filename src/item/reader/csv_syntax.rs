//! Splits CSV text into records and fields. Unlike a lenient parser, it reports every stray quote,
//! because one can swallow the rows that follow it.

use std::{borrow::Cow, ops::Range};

use super::{
    lines::{after_last_line_break, after_line_break, count_line_breaks, whole_lines},
    marks::Marks,
    text_file::Cutting,
};
use crate::{domain::Error, item::cell::Span};

/// A quote after spaces that isn't closed on its own line is ordinary text unless it is closed within this distance.
const SPACED_QUOTE_REACH: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Syntax {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
}

/// A field's text, without the quotes around it.
#[derive(Clone, Copy)]
pub(super) struct FieldSpan {
    pub span: Span,
    pub is_quoted: bool,
    /// Whether it holds doubled quotes or escapes.
    pub is_escaped: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fault {
    TextAfterQuote,
    OpenQuote,
}

pub(super) struct RecordSpan {
    /// Where its text ends, and where the next record starts.
    pub end: usize,
    pub next: usize,
    /// The line breaks inside its fields.
    pub inner_lines: u64,
    pub fault: Option<Fault>,
}

/// What a quote that begins a field turns out to be.
enum Opening {
    ClosedAt { close: usize, is_escaped: bool },
    OrdinaryText,
    NotClosed,
}

impl Syntax {
    /// Whether only spaces stand before the quote in its field. The quote lies outside any quoted field.
    #[inline]
    fn begins_field(self, bytes: &[u8], quote: usize) -> bool {
        let before = bytes[..quote].iter().rfind(|byte| **byte != b' ' || **byte == self.delimiter);
        before.is_none_or(|byte| matches!(byte, b'\n' | b'\r') || *byte == self.delimiter)
    }

    /// The quote that closes the one at `open`.
    #[inline]
    fn closing(self, bytes: &[u8], open: usize) -> Opening {
        let (quote, mut at, mut is_escaped) = (bytes[open], open + 1, false);
        loop {
            let found = bytes.get(at..).and_then(|rest| memchr::memchr2(quote, self.escape.unwrap_or(quote), rest));
            let Some(close) = found.map(|found| at + found) else { return Opening::NotClosed };
            if bytes[close] == quote && bytes.get(close + 1) != Some(&quote) {
                return Opening::ClosedAt { close, is_escaped };
            }
            (at, is_escaped) = (close + 2, true);
        }
    }

    /// After spaces, a quote opens a field only if the field is wholly quoted.
    fn closing_after_spaces(self, bytes: &[u8], open: usize, is_at_end: bool) -> Opening {
        let is_too_far = |end: usize| end - open > SPACED_QUOTE_REACH && count_line_breaks(&bytes[open..end]) > 0;
        let Opening::ClosedAt { close, is_escaped } = self.closing(bytes, open) else {
            return if is_at_end || is_too_far(bytes.len()) { Opening::OrdinaryText } else { Opening::NotClosed };
        };
        match bytes[close + 1..].iter().find(|byte| **byte != b' ') {
            _ if is_too_far(close) => Opening::OrdinaryText,
            None if !is_at_end => Opening::NotClosed,
            Some(byte) if !matches!(byte, b'\n' | b'\r') && *byte != self.delimiter => Opening::OrdinaryText,
            _ => Opening::ClosedAt { close, is_escaped },
        }
    }

    #[inline(always)]
    fn opening(self, bytes: &[u8], open: usize, is_at_end: bool) -> Opening {
        match open > 0 && bytes[open - 1] == b' ' && self.delimiter != b' ' {
            true => self.closing_after_spaces(bytes, open, is_at_end),
            false => self.closing(bytes, open),
        }
    }

    /// The length of the whole records that start a text which more may follow. It looks only at the quotes, and so
    /// takes a small part of the time that splitting does.
    pub fn whole_records(self, bytes: &[u8], quoted: &mut Vec<Range<usize>>) -> usize {
        let quote = match (self.quote, self.escape) {
            (None, None) => return whole_lines(bytes),
            (Some(quote), None) => quote,
            (_, Some(_)) => return self.whole_records_by_splitting(bytes),
        };
        quoted.clear();
        let (mut at, mut outside_until) = (0, bytes.len());
        while let Some(open) = bytes.get(at..).and_then(|rest| memchr::memchr(quote, rest)).map(|found| at + found) {
            at = open + 1;
            match self.begins_field(bytes, open).then(|| self.opening(bytes, open, false)) {
                None | Some(Opening::OrdinaryText) => {}
                Some(Opening::ClosedAt { close, .. }) => {
                    quoted.push(open..close + 1);
                    at = close + 1;
                }
                Some(Opening::NotClosed) => {
                    outside_until = open;
                    break;
                }
            }
        }
        for field in quoted.iter().rev() {
            match after_last_line_break(bytes, field.end..outside_until) {
                Some(length) => return length,
                None => outside_until = field.start,
            }
        }
        after_last_line_break(bytes, 0..outside_until).unwrap_or(0)
    }

    fn whole_records_by_splitting(self, bytes: &[u8]) -> usize {
        let (mut splitter, mut fields) = (Splitter::new(self, bytes, false), Vec::new());
        std::iter::from_fn(|| splitter.split(&mut fields)).last().map_or(0, |record| record.next)
    }

    /// An escape counts only before a sign of the syntax, so that `\N` and `C:\tmp` stay as they are.
    fn is_escapable(self, byte: u8) -> bool {
        [Some(self.delimiter), self.quote, self.escape, Some(b'\n'), Some(b'\r')].contains(&Some(byte))
    }

    #[inline]
    pub fn text(self, text: &str, field: FieldSpan) -> Cow<'_, str> {
        let written = &text[field.span.range()];
        if !field.is_escaped {
            return written.into();
        }
        let mut plain = String::with_capacity(written.len());
        self.unescape(written, field.is_quoted, &mut plain);
        plain.into()
    }

    /// What `nulls` is compared with, given a field and its text. A dump writes null as `\N`, and that text as `\\N`.
    #[inline]
    pub fn null_spelling<'a>(self, written: &'a str, text: &'a str) -> &'a str {
        if self.escape.is_some_and(|escape| text.as_bytes().contains(&escape)) { written } else { text }
    }

    pub fn unescape(self, written: &str, is_quoted: bool, plain: &mut String) {
        // No text holds this byte.
        const NONE: u8 = 0xff;
        let (quote, escape) = (self.quote.filter(|_| is_quoted).unwrap_or(NONE), self.escape.unwrap_or(NONE));
        let (bytes, mut copied, mut at) = (written.as_bytes(), 0, 0);
        while let Some(found) = bytes[at..].iter().position(|byte| *byte == quote || *byte == escape) {
            at += found + 1;
            if bytes.get(at).is_some_and(|next| bytes[at - 1] == quote || self.is_escapable(*next)) {
                plain.push_str(&written[copied..at - 1]);
                (copied, at) = (at, at + 1);
            }
        }
        plain.push_str(&written[copied..]);
    }

    /// Blank, or only delimiters. DOS ends a file with Ctrl-Z.
    #[inline]
    pub fn is_empty_row(self, record: &[u8]) -> bool {
        record.iter().all(|&byte| byte == self.delimiter || matches!(byte, b' ' | b'\t' | 0x1a))
    }
}

/// Goes through a text that starts with a record.
pub(super) struct Splitter<'a> {
    syntax: Syntax,
    bytes: &'a [u8],
    is_at_end: bool,
    marks: Marks<'a, 5>,
    /// Where the next field starts.
    pub start: usize,
}

impl<'a> Splitter<'a> {
    pub fn new(syntax: Syntax, bytes: &'a [u8], is_at_end: bool) -> Self {
        let wanted = [syntax.delimiter, b'\n', b'\r', syntax.quote.unwrap_or(b'\n'), syntax.escape.unwrap_or(b'\n')];
        Self { syntax, bytes, is_at_end, marks: Marks::new(bytes, wanted), start: 0 }
    }

    /// Goes on to a later record.
    #[inline(always)]
    pub fn skip_to(&mut self, start: usize) {
        self.marks.skip_to(start);
        self.start = start;
    }

    /// Takes the next field if a delimiter ends it and it holds no sign, as most do. Some of the record is then left.
    #[inline(always)]
    pub fn plain_field(&mut self) -> Option<FieldSpan> {
        let end = self.marks.next_if(self.syntax.delimiter)?;
        let span = Span { start: self.start as u32, end: end as u32 };
        self.start = end + 1;
        Some(FieldSpan { span, is_quoted: false, is_escaped: false })
    }

    /// None at the end of the text, or if more of it is needed to see the record's end.
    pub fn split(&mut self, fields: &mut Vec<FieldSpan>) -> Option<RecordSpan> {
        fields.clear();
        if self.start == self.bytes.len() { None } else { self.split_rest(|field| fields.push(field)) }
    }

    /// Hands over each field that is left of a record, of which there is at least one.
    #[inline(always)]
    pub fn split_rest(&mut self, mut take: impl FnMut(FieldSpan)) -> Option<RecordSpan> {
        let (bytes, delimiter) = (self.bytes, self.syntax.delimiter);
        let (mut record, mut start) = (RecordSpan { end: 0, next: 0, inner_lines: 0, fault: None }, self.start);
        loop {
            let mut end = self.marks.next();
            let mut byte = bytes.get(end).copied().unwrap_or(b'\n');
            let span = Span { start: start as u32, end: end as u32 };
            let mut field = FieldSpan { span, is_quoted: false, is_escaped: false };
            if byte != delimiter && byte != b'\n' && byte != b'\r' {
                (field, end) = self.field_with_signs(start, end, &mut record)?;
                byte = bytes.get(end).copied().unwrap_or(b'\n');
            }
            take(field);
            if byte != delimiter {
                (record.end, record.next) = (end, after_line_break(bytes, end, self.is_at_end)?);
                self.skip_to(record.next);
                return Some(record);
            }
            start = end + 1;
        }
    }

    /// For a field with a quote or an escape at `at`. Also gives where it ends.
    #[inline(never)]
    fn field_with_signs(&mut self, start: usize, mut at: usize, record: &mut RecordSpan) -> Option<(FieldSpan, usize)> {
        let (bytes, syntax) = (self.bytes, self.syntax);
        if let Some(field) = self.simply_quoted(start, at) {
            return Some(field);
        }
        let mut quoted = None;
        if Some(bytes[at]) == syntax.quote && bytes[start..at].iter().all(|byte| *byte == b' ') {
            match syntax.opening(bytes, at, self.is_at_end) {
                Opening::OrdinaryText => {}
                Opening::ClosedAt { close, is_escaped } => {
                    quoted = Some(FieldSpan { span: Span::of(at + 1..close), is_quoted: true, is_escaped });
                    record.inner_lines += self.line_breaks_before(close);
                    at = self.marks.next();
                }
                Opening::NotClosed if self.is_at_end => {
                    (record.fault, at) = (Some(Fault::OpenQuote), bytes.len());
                }
                Opening::NotClosed => return None,
            }
        }
        let mut is_escaped = false;
        while let Some(&byte) =
            bytes.get(at).filter(|byte| !matches!(byte, b'\n' | b'\r') && **byte != syntax.delimiter)
        {
            if Some(byte) == syntax.escape && bytes.get(at + 1).is_some_and(|next| syntax.is_escapable(*next)) {
                let is_line_break = matches!(bytes[at + 1], b'\n' | b'\r');
                record.inner_lines += u64::from(is_line_break);
                self.marks.skip_to(if is_line_break { after_line_break(bytes, at + 1, true)? } else { at + 2 });
                is_escaped = true;
            }
            at = self.marks.next();
        }
        if quoted.is_some_and(|field| bytes[field.span.end as usize + 1..at].iter().any(|byte| *byte != b' ')) {
            record.fault = Some(Fault::TextAfterQuote);
        }
        Some((quoted.unwrap_or(FieldSpan { span: Span::of(start..at), is_quoted: false, is_escaped }), at))
    }

    /// The usual field in quotes: on one line, with nothing outside them. Takes its marks only if it is one.
    #[inline(always)]
    fn simply_quoted(&mut self, start: usize, open: usize) -> Option<(FieldSpan, usize)> {
        let quote = self.syntax.quote.filter(|quote| open == start && self.bytes[open] == *quote)?;
        let (mut marks, mut is_escaped) = (self.marks.clone(), false);
        loop {
            let close = marks.next();
            match *self.bytes.get(close..)? {
                [byte, ..] if byte == self.syntax.delimiter => continue,
                [byte, next, ..] if byte == quote => {
                    marks.next();
                    if next == quote {
                        is_escaped = true;
                    } else if matches!(next, b'\n' | b'\r') || next == self.syntax.delimiter {
                        self.marks = marks;
                        return Some((
                            FieldSpan { span: Span::of(open + 1..close), is_quoted: true, is_escaped },
                            close + 1,
                        ));
                    } else {
                        return None;
                    }
                }
                _ => return None,
            }
        }
    }

    /// Takes the marks up to a closing quote, and that too.
    #[inline]
    fn line_breaks_before(&mut self, close: usize) -> u64 {
        let mut count = 0;
        loop {
            let at = self.marks.next();
            if at >= close {
                return count;
            }
            count += u64::from(self.bytes[at] == b'\n' || (self.bytes[at] == b'\r' && self.bytes[at + 1] != b'\n'));
        }
    }
}

/// A fault that spans lines can't be skipped: nobody can tell how many rows it has swallowed.
#[cold]
pub(super) fn quote_error(fault: Fault, record: &RecordSpan, text: &str, cutting: &Cutting, line: u64) -> Error {
    let last = line + record.inner_lines;
    let error = match fault {
        Fault::TextAfterQuote if last == line => Error::parse("text follows a closing quote"),
        Fault::TextAfterQuote => {
            Error::fatal(format_args!("a quote opens here and runs on to a stray quote by line {last}"))
                .at_line(cutting.place(line))
        }
        Fault::OpenQuote => Error::fatal("a quote is still open at the end of the file").at_line(cutting.place(line)),
    };
    match text.contains("\\\"") {
        true => error.hint("if a backslash escapes quotes in this file, set `escape: \\`"),
        false => error.hint("double a quote inside a quoted field, or set `quote: none`"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn records(syntax: Syntax, text: &str) -> Vec<(Vec<String>, u64, bool)> {
        let (mut splitter, mut fields) = (Splitter::new(syntax, text.as_bytes(), true), Vec::new());
        let next = || {
            let record = splitter.split(&mut fields)?;
            let texts = fields.iter().map(|field| syntax.text(text, *field).into_owned()).collect();
            Some((texts, record.inner_lines, record.fault.is_some()))
        };
        std::iter::from_fn(next).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_cut_never_changes_the_records(text in "[ab,,\"\"\" \n\r\\\\]{0,150}", seen in 0..150usize, escapes: bool, spaces: bool) {
            let syntax = Syntax { delimiter: if spaces { b' ' } else { b',' }, quote: Some(b'"'), escape: escapes.then_some(b'\\') };
            let cut = syntax.whole_records(&text.as_bytes()[..seen.min(text.len())], &mut Vec::new());
            prop_assert_eq!([records(syntax, &text[..cut]), records(syntax, &text[cut..])].concat(), records(syntax, &text));
        }
    }
}
