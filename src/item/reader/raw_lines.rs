//! A text file's lines as the bytes that they are. It breaks them just where the decoded text has its line breaks.

use std::io::Read;

use encoding_rs::{Encoding, UTF_16BE};

use super::decoding::{Decoding, InputEncoding};
use crate::{
    domain::{Result, text::hex},
    item::ebcdic::NEW_LINE,
};

const READ_BYTES: usize = 64 << 10;
/// The bytes that must follow a line before it is certain that its `\r` is not half of a line break.
const LOOK_AHEAD: usize = 2;

/// How a file holds its text.
#[derive(Clone, Copy)]
pub(super) struct LineCode(Decoding);

impl LineCode {
    pub fn is_same_as(self, other: Self) -> bool {
        self.0.encoding.name() == other.0.encoding.name()
    }

    /// What the formats see of whole lines, and whether all their bytes are of the encoding.
    pub fn decode(self, lines: &[u8]) -> (String, bool) {
        match (self.0.record_length, self.0.encoding.decode(lines)) {
            (Some(_), _) => (hex(lines), true),
            (None, (text, _)) if self.0.encoding.code_page().is_some() => (text.replace(NEW_LINE, "\n"), true),
            (None, (text, has_faults)) => (text.into(), !has_faults),
        }
    }

    /// None if the encoding lacks a character.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self.0.encoding {
            InputEncoding::Ebcdic(page) => text.chars().map(|c| page.byte(c)).collect(),
            wide if wide.is_utf16() => {
                let bytes_of = if wide.is(UTF_16BE) { u16::to_be_bytes } else { u16::to_le_bytes };
                Some(text.encode_utf16().flat_map(bytes_of).collect())
            }
            InputEncoding::Web(encoding) => {
                let (bytes, _, lacks_some) = encoding.encode(text);
                (!lacks_some).then(|| bytes.into())
            }
        }
    }

    /// The length of the line that starts the bytes, with its line break. None if it has none.
    pub fn line_length(self, bytes: &[u8]) -> Option<usize> {
        const EBCDIC_LINE_FEEDS: [u8; 2] = [0x25, 0x15];
        if let Some(length) = self.0.record_length {
            return (length <= bytes.len()).then_some(length);
        }
        if self.0.encoding.is_utf16() {
            let unit = if self.0.encoding.is(UTF_16BE) { u16::from_be_bytes } else { u16::from_le_bytes };
            let mut units = bytes.as_chunks().0.iter().map(|pair| unit(*pair)).zip(1..);
            let (sign, count) = units.find(|(unit, _)| matches!(unit, 0x0a | 0x0d))?;
            return Some(2 * (count + usize::from(sign == 0x0d && units.next().is_some_and(|(next, _)| next == 0x0a))));
        }
        let feeds = if self.0.encoding.code_page().is_some() { EBCDIC_LINE_FEEDS } else { [b'\n'; 2] };
        let end = memchr::memchr3(b'\r', feeds[0], feeds[1], bytes)?;
        Some(end + 1 + usize::from(bytes[end] == b'\r' && bytes.get(end + 1).is_some_and(|next| feeds.contains(next))))
    }
}

pub(super) struct RawLines {
    input: Box<dyn Read>,
    pub code: LineCode,
    /// The byte order mark, which is part of no line.
    pub mark: Vec<u8>,
    buffer: Vec<u8>,
    start: usize,
    is_exhausted: bool,
}

impl RawLines {
    pub fn new(input: Box<dyn Read>, decoding: Decoding) -> Result<Self> {
        let (mark, buffer) = (Vec::new(), Vec::new());
        let mut lines = Self { input, code: LineCode(decoding), mark, buffer, start: 0, is_exhausted: false };
        lines.read_more()?;
        if let Some((encoding, length)) = Encoding::for_bom(&lines.buffer).filter(|_| decoding.record_length.is_none())
        {
            lines.code.0.encoding = InputEncoding::Web(encoding);
            lines.mark = lines.buffer.drain(..length).collect();
        }
        Ok(lines)
    }

    /// With its line break.
    pub fn next(&mut self) -> Result<Option<&[u8]>> {
        let length = loop {
            let rest = &self.buffer[self.start..];
            match self.code.line_length(rest) {
                found if self.is_exhausted => break found.unwrap_or(rest.len()),
                Some(length) if length + LOOK_AHEAD <= rest.len() => break length,
                _ => self.read_more()?,
            }
        };
        self.start += length;
        Ok((length > 0).then(|| &self.buffer[self.start - length..self.start]))
    }

    /// At least doubles what is held, so that a long line is scanned in linear time.
    fn read_more(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let wanted = READ_BYTES.max(self.buffer.len());
        self.is_exhausted = self.input.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? < wanted;
        Ok(())
    }
}
