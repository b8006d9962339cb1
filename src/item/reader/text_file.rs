//! A window that moves over a text file: decoded, with its footer held back, and hashed as it is consumed.

use std::{
    collections::VecDeque,
    fs::File,
    io::{Read, Seek},
    path::Path,
    sync::Arc,
};

use encoding_rs::{Decoder, DecoderResult, Encoding};
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use crate::{
    domain::{At, Error, Result},
    expr::FromText,
    store,
};

pub(super) const MAX_RECORD_BYTES: usize = 16 << 20;
const BLOCK_BYTES: usize = 64 << 10;

impl FromText for &'static Encoding {
    fn from_text(label: &str) -> Result<Self, String> {
        let known = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
        let found =
            known(label).or_else(|| known(&label.replace(['-', '_'], ""))).or_else(|| known(&label.replace('_', "-")));
        found.ok_or_else(|| format!("unknown encoding `{label}`; use a name such as utf-8, windows-1252 or shift_jis"))
    }
}

/// How far a file is consumed. Offsets count bytes of the decoded text.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Position {
    offset: u64,
    line: u64,
    hash: u64,
}

pub(super) struct TextFile {
    pub name: Arc<str>,
    /// The physical line on which the window starts.
    pub line: u64,
    file: File,
    size: u64,
    input: Box<dyn Read + Send>,
    decoder: Decoder,
    bytes: Vec<u8>,
    text: String,
    /// The offset of `text` in the whole.
    base: u64,
    window: std::ops::Range<usize>,
    hashed: usize,
    hasher: Xxh3Default,
    /// Where the decoder met bytes that aren't of the encoding.
    malformed: VecDeque<u64>,
    footer_lines: usize,
    exhausted: bool,
    /// The part of the file that had been read before and after the last refill.
    read_share: (f64, f64),
}

impl TextFile {
    pub fn open(path: &Path, name: Arc<str>, encoding: &'static Encoding, footer_lines: usize) -> Result<Self> {
        let file = File::open(path).at(&name)?;
        let input: Box<dyn Read + Send> = match store::is_gzip(path) {
            true => Box::new(MultiGzDecoder::new(file.try_clone()?)),
            false => Box::new(file.try_clone()?),
        };
        Ok(Self {
            name,
            line: 1,
            size: file.metadata()?.len(),
            file,
            input,
            decoder: encoding.new_decoder(),
            bytes: Vec::new(),
            text: String::new(),
            base: 0,
            window: 0..0,
            hashed: 0,
            hasher: Xxh3Default::new(),
            malformed: VecDeque::new(),
            footer_lines,
            exhausted: false,
            read_share: (0.0, 0.0),
        })
    }

    #[inline]
    pub fn window(&self) -> &str {
        &self.text[self.window.clone()]
    }

    /// Whether the window reaches to the end of the records.
    #[inline]
    pub fn is_at_end(&self) -> bool {
        self.exhausted
    }

    #[inline]
    pub fn consume(&mut self, bytes: usize, lines: u64) {
        self.window.start += bytes;
        self.line += lines;
    }

    pub fn place(&self) -> String {
        format!("{}, line {}", self.name, self.line)
    }

    /// Widens the window, at least doubling it so that a long record is scanned in linear time.
    pub fn fill(&mut self) -> Result<()> {
        self.hash_consumed();
        self.text.drain(..self.window.start);
        self.base += self.window.start as u64;
        (self.window, self.hashed) = (0..0, 0);
        self.malformed.retain(|offset| *offset >= self.base);
        self.check_length(self.text.len().saturating_sub(BLOCK_BYTES))?;
        self.bytes.clear();
        let wanted = BLOCK_BYTES.max(self.text.len().min(MAX_RECORD_BYTES / 4));
        self.bytes.reserve(wanted);
        self.exhausted = self.input.by_ref().take(wanted as u64).read_to_end(&mut self.bytes).at(&self.name)? < wanted;
        self.decode();
        self.window.end = self.footer_start();
        let read = self.file.stream_position().unwrap_or(0);
        self.read_share = (self.read_share.1, read as f64 / self.size.max(1) as f64);
        Ok(())
    }

    #[inline]
    pub fn check_length(&self, record_bytes: usize) -> Result<()> {
        if record_bytes <= MAX_RECORD_BYTES {
            return Ok(());
        }
        Err(Error::fatal("the record is over 16 MiB long; look for a quote that is never closed").at(self.place()))
    }

    fn decode(&mut self) {
        let mut rest = self.bytes.as_slice();
        loop {
            self.text.reserve(rest.len() + 16);
            let (result, read) =
                self.decoder.decode_to_string_without_replacement(rest, &mut self.text, self.exhausted);
            rest = &rest[read..];
            match result {
                DecoderResult::InputEmpty => return,
                DecoderResult::OutputFull => self.text.reserve(rest.len() * 2),
                DecoderResult::Malformed(..) => {
                    self.malformed.push_back(self.base + self.text.len() as u64);
                    self.text.push(char::REPLACEMENT_CHARACTER);
                }
            }
        }
    }

    /// Where the last `footer_lines` lines that aren't empty begin, of what has been read so far.
    fn footer_start(&self) -> usize {
        (0..self.footer_lines).take(self.text.len()).fold(self.text.len(), |end, _| {
            self.text[..end].trim_end_matches(is_filler).rfind(['\n', '\r']).map_or(0, |line_break| line_break + 1)
        })
    }

    /// Only meaningful at the end.
    pub fn footer(&self) -> Option<String> {
        (self.footer_lines > 0).then(|| joined_lines(&self.text[self.window.end..]))
    }

    /// A parse error if the next `bytes` of the window weren't valid in the file's encoding.
    #[inline]
    pub fn check_encoding(&self, bytes: std::ops::Range<usize>) -> Result<()> {
        let start = self.base + self.window.start as u64;
        let next = self.malformed.get(self.malformed.partition_point(|offset| *offset < start + bytes.start as u64));
        match next {
            Some(offset) if *offset < start + bytes.end as u64 => Err(Error::parse(format_args!(
                "the bytes aren't {}; set the reader's `encoding`, such as windows-1252",
                self.decoder.encoding().name()
            ))),
            _ => Ok(()),
        }
    }

    /// Brings the line that starts at `from` into the window. Gives where its text ends and where the next
    /// line starts, or None at the end of the records.
    pub fn line_at(&mut self, from: usize) -> Result<Option<(usize, usize)>> {
        loop {
            let bytes = self.window().as_bytes();
            let end = memchr::memchr2(b'\n', b'\r', &bytes[from..]).map_or(bytes.len(), |at| from + at);
            self.check_length(end - from)?;
            match after_line_break(bytes, end, self.exhausted) {
                Some(next) => return Ok((next > from).then_some((end, next))),
                None => self.fill()?,
            }
        }
    }

    /// Consumes whole lines, and gives their text.
    pub fn skip_lines(&mut self, count: u64) -> Result<String> {
        let mut skipped = String::new();
        for _ in 0..count {
            let Some((_, next)) = self.line_at(0)? else { break };
            // Skipping millions of lines must not fill the step context.
            if skipped.len() < BLOCK_BYTES {
                skipped += &self.window()[..next];
            }
            self.consume(next, 1);
        }
        Ok(skipped)
    }

    fn hash_consumed(&mut self) {
        self.hasher.update(&self.text.as_bytes()[self.hashed..self.window.start]);
        self.hashed = self.window.start;
    }

    pub fn offset(&self) -> u64 {
        self.base + self.window.start as u64
    }

    pub fn position(&mut self) -> Position {
        self.hash_consumed();
        Position { offset: self.offset(), line: self.line, hash: self.hasher.digest() }
    }

    /// Moves to a stored position. False if what lies before it is not what was read then.
    pub fn advance_to(&mut self, position: Position) -> Result<bool> {
        while self.base + (self.window.end as u64) < position.offset && !self.exhausted {
            self.window.start = self.window.end;
            self.fill()?;
        }
        let start = position.offset.checked_sub(self.base).map(|start| start as usize);
        let Some(start) = start.filter(|start| {
            (self.window.start..=self.window.end).contains(start) && self.text.is_char_boundary(*start)
        }) else {
            return Ok(false);
        };
        (self.window.start, self.line) = (start, position.line);
        Ok(self.position().hash == position.hash)
    }

    /// Whether the last consumed line had no line break, and has grown since.
    pub fn is_in_mid_line(&self) -> bool {
        let is_break = |c: char| matches!(c, '\n' | '\r');
        self.text[..self.window.start].ends_with(|c| !is_break(c)) && self.window().starts_with(|c| !is_break(c))
    }

    /// Consumes the rest, footer and all, and gives the hash of the whole text.
    pub fn finish(&mut self) -> Result<u64> {
        loop {
            self.window = self.text.len()..self.text.len();
            if self.exhausted {
                return Ok(self.position().hash);
            }
            self.fill()?;
        }
    }

    pub fn progress(&self) -> f64 {
        let (before, after) = self.read_share;
        (before + (after - before) * self.window.start as f64 / self.window.end.max(1) as f64).min(1.0)
    }
}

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
    let ends_line = |at: &usize| bytes[*at] == b'\n' || bytes.get(at + 1) != Some(&b'\n');
    memchr::memchr2_iter(b'\n', b'\r', bytes).filter(ends_line).count() as u64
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
