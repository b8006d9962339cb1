//! Reads the usual JSON record, a flat object, without building anything. Whatever is unusual or wrong is left to
//! the general parser.

use std::ops::Range;

use serde_json::value::RawValue;

use crate::{
    domain::short_number,
    item::cell::{Cell, Span},
};

/// A value in a record.
#[derive(Clone)]
pub(super) enum Token {
    Simple(Cell),
    /// Valid JSON that takes some work to read.
    Other(Range<usize>),
}

pub(super) struct Scanner<'a> {
    /// Up to the record's end. Places count from the start of the block.
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    /// None unless an object opens there.
    #[inline]
    pub fn open(block: &'a str, record: Range<usize>) -> Option<Self> {
        let mut scanner = Self { text: &block[..record.end], at: record.start };
        (scanner.next_sign()? == b'{').then_some(scanner)
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn next_sign(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    /// Takes the next key with its colon, if it is spelt just so.
    #[inline(always)]
    pub fn take_spelling(&mut self, spelling: &[u8]) -> bool {
        let is_same = self.rest().starts_with(spelling);
        self.at += if is_same { spelling.len() } else { 0 };
        is_same
    }

    /// Takes the next key with its colon, and gives it with the whole of its spelling.
    pub fn key(&mut self) -> Option<(&'a str, &'a [u8])> {
        let start = self.at;
        let key = (self.next_sign()? == b'"').then(|| self.plain_string()).flatten()?;
        (self.next_sign()? == b':').then(|| (&self.text[key.range()], &self.text.as_bytes()[start..self.at]))
    }

    /// Takes the rest of a string that has no escapes.
    #[inline(always)]
    fn plain_string(&mut self) -> Option<Span> {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
        let (bytes, mut end) = (self.text.as_bytes(), self.at);
        while let Some(word) = bytes[end..].first_chunk().map(|eight| u64::from_le_bytes(*eight)) {
            let [quotes, backslashes] = [b'"', b'\\'].map(|sign| below(word ^ (ONES * u64::from(sign)), 1));
            let found = quotes | backslashes | below(word, 0x20);
            if found != 0 {
                end += found.trailing_zeros() as usize / 8;
                break;
            }
            end += 8;
        }
        end += bytes[end..].iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20))?;
        let span = Span { start: self.at as u32, end: end as u32 };
        (bytes[end] == b'"').then(|| self.at = end + 1).map(|()| span)
    }

    #[inline(always)]
    pub fn value(&mut self) -> Option<Token> {
        let first = self.peek()?;
        let start = self.at;
        let simple = match first {
            b'"' => {
                self.at += 1;
                self.plain_string().map(Cell::Text)
            }
            b'-' | b'0'..=b'9' => self.short_number(),
            b'n' => self.take_spelling(b"null").then_some(Cell::Null),
            b't' => self.take_spelling(b"true").then_some(Cell::Bool(true)),
            b'f' => self.take_spelling(b"false").then_some(Cell::Bool(false)),
            _ => None,
        };
        simple.map(Token::Simple).or_else(|| self.other(start))
    }

    #[inline(always)]
    fn short_number(&mut self) -> Option<Cell> {
        let rest = self.rest();
        let length = rest.iter().position(|byte| !matches!(byte, b'-' | b'.' | b'0'..=b'9'))?;
        let unsigned = rest[..length].strip_prefix(b"-").unwrap_or(&rest[..length]);
        if matches!(rest[length], b'e' | b'E') || matches!(unsigned, [b'.', ..] | [b'0', b'0'..=b'9', ..]) {
            return None;
        }
        let (digits, scale) = short_number(&rest[..length], '.')?;
        self.at += length;
        Some(if scale == 0 { Cell::Int(digits) } else { Cell::Decimal { digits, scale: scale as u8 } })
    }

    fn other(&mut self, start: usize) -> Option<Token> {
        let mut values = serde_json::Deserializer::from_str(&self.text[start..]).into_iter::<&RawValue>();
        self.at = start + values.next()?.ok()?.get().len();
        Some(Token::Other(start..self.at))
    }

    /// After a value: whether another key follows. None unless it does or the record ends well.
    #[inline(always)]
    pub fn has_more(&mut self) -> Option<bool> {
        match self.next_sign()? {
            b',' => Some(true),
            b'}' if self.peek().is_none() => Some(false),
            _ => None,
        }
    }
}
