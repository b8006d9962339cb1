//! A window that moves over a text file: decoded, with its footer held back, and hashed as it is consumed.

use std::{collections::VecDeque, io::Read, sync::Arc};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::{
    decoding::{Decoder, Decoding, InputEncoding},
    landmark::{Landmark, Landmarks, Trace},
    lines::{after_line_break, count_line_breaks, is_filler, joined_lines},
};
use crate::{
    domain::{At, Error, Result, SourceLine},
    store::Input,
};

pub(super) const MAX_RECORD_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 64 << 10;

/// How far a file is consumed. Offsets count bytes of the decoded text.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Position {
    pub offset: u64,
    line: u64,
    hash: u64,
    #[serde(default, skip_serializing_if = "Trace::is_empty")]
    trace: Trace,
    /// The last before the offset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    landmark: Option<Landmark>,
}

/// Where a piece of text stood in its file.
pub(super) struct Cutting {
    pub name: Arc<str>,
    pub line: u64,
    pub encoding: InputEncoding,
    offset: u64,
    /// Of all the text before it.
    hasher: Xxh3Default,
    /// Where in the piece the bytes weren't of the encoding.
    malformed: Vec<usize>,
    trace: Trace,
    landmark: Option<Landmark>,
}

impl Cutting {
    /// The position after the start of the piece.
    pub fn position_after(&self, start: &[u8]) -> Position {
        let mut hasher = self.hasher.clone();
        hasher.update(start);
        let (offset, line) = (self.offset + start.len() as u64, self.line + count_line_breaks(start));
        Position { offset, line, hash: hasher.digest(), trace: self.trace.clone(), landmark: self.landmark }
    }

    /// Checks a record, which lies there in the piece and starts on that line.
    #[inline(always)]
    pub fn check(&self, record: std::ops::Range<usize>, line: u64) -> Result<()> {
        let is_beyond_doubt = record.len() <= MAX_RECORD_BYTES && self.malformed.is_empty();
        if is_beyond_doubt { Ok(()) } else { self.check_closely(record, line) }
    }

    #[cold]
    fn check_closely(&self, record: std::ops::Range<usize>, line: u64) -> Result<()> {
        if record.len() > MAX_RECORD_BYTES {
            return Err(too_long().at_line(self.place(line)));
        }
        match self.malformed.get(self.malformed.partition_point(|at| *at < record.start)) {
            Some(at) if *at < record.end => Err(self.encoding.refuse_bytes()),
            _ => Ok(()),
        }
    }

    pub fn place(&self, line: u64) -> SourceLine {
        SourceLine::new(&self.name, line)
    }
}

fn too_long() -> Error {
    Error::fatal("the record is over 16 MiB long").hint("look for a quote that is never closed")
}

pub(super) struct TextFile {
    pub name: Arc<str>,
    /// The physical line on which the window starts.
    pub line: u64,
    input: Input,
    /// As the job names it. A byte order mark may overrule it.
    decoding: Decoding,
    decoder: Decoder,
    bytes: Vec<u8>,
    text: String,
    /// The offset of `text` in the whole.
    base: u64,
    window: std::ops::Range<usize>,
    hashed: usize,
    hasher: Xxh3Default,
    pub trace: Trace,
    landmarks: Landmarks,
    /// Where the decoder met bytes that aren't of the encoding.
    malformed: VecDeque<u64>,
    footer_lines: usize,
    exhausted: bool,
    /// Whether this reading only checks another.
    is_second_reading: bool,
    /// Why nothing more can be read. It is told once the text before it has been used.
    failure: Option<Error>,
}

impl TextFile {
    pub fn over(input: Input, name: Arc<str>, decoding: Decoding, footer_lines: usize) -> Self {
        Self {
            name,
            line: 1,
            trace: Trace { proof: input.proof(), joints: Vec::new() },
            landmarks: Landmarks::default(),
            input,
            decoding,
            decoder: decoding.decoder(),
            bytes: Vec::new(),
            text: String::new(),
            base: 0,
            window: 0..0,
            hashed: 0,
            hasher: Xxh3Default::new(),
            malformed: VecDeque::new(),
            footer_lines,
            exhausted: false,
            is_second_reading: false,
            failure: None,
        }
    }

    /// Looks at the start of the file, before anything is read.
    pub fn first_bytes(&mut self, count: usize) -> Result<Vec<u8>> {
        self.input.peek(count).at(&self.name)
    }

    /// Only before anything is read.
    pub fn set_encoding(&mut self, encoding: InputEncoding) {
        self.decoding.encoding = encoding;
        self.decoder = self.decoding.decoder();
    }

    pub fn window(&self) -> &str {
        &self.text[self.window.clone()]
    }

    /// Whether the window reaches to the end of the records.
    pub fn is_at_end(&self) -> bool {
        self.exhausted
    }

    pub fn consume(&mut self, bytes: usize) {
        self.line += count_line_breaks(&self.window().as_bytes()[..bytes]);
        self.window.start += bytes;
    }

    /// Consumes the start of the window, and leaves it in `piece`, which is empty.
    pub fn cut(&mut self, bytes: usize, piece: &mut String) -> Cutting {
        self.hash_consumed();
        let (offset, start) = (self.offset(), self.window.start);
        let within = self.malformed.iter().skip_while(|at| **at < offset).take_while(|at| **at < offset + bytes as u64);
        let cutting = Cutting {
            name: self.name.clone(),
            line: self.line,
            encoding: self.decoder.encoding(),
            offset,
            hasher: self.hasher.clone(),
            malformed: within.map(|at| (at - offset) as usize).collect(),
            trace: self.trace.clone(),
            landmark: self.landmarks.last_before(offset),
        };
        self.consume(bytes);
        self.hash_consumed();
        if start == 0 && self.text.len() < 2 * bytes {
            // The rest is the smaller part to copy.
            piece.push_str(&self.text[bytes..]);
            std::mem::swap(piece, &mut self.text);
            piece.truncate(bytes);
            (self.window, self.hashed, self.base) = (0..self.window.end - bytes, 0, self.base + bytes as u64);
        } else {
            piece.push_str(&self.text[start..start + bytes]);
        }
        self.malformed.drain(..self.malformed.partition_point(|at| *at < offset + bytes as u64));
        cutting
    }

    pub fn place(&self) -> SourceLine {
        SourceLine::new(&self.name, self.line)
    }

    /// Widens the window, at least doubling it so that a long record is scanned in linear time.
    pub fn fill(&mut self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let unconsumed = self.text.len() - self.window.start;
        self.check_length(unconsumed.saturating_sub(READ_BYTES))?;
        self.read(READ_BYTES.max(unconsumed.min(MAX_RECORD_BYTES / 4)));
        Ok(())
    }

    /// Widens the window to about this length, as far as the file goes.
    pub fn fill_to(&mut self, bytes: usize) {
        while self.text.len() - self.window.start < bytes && !self.exhausted && self.failure.is_none() {
            self.read(READ_BYTES);
        }
    }

    fn read(&mut self, wanted: usize) {
        self.hash_consumed();
        self.text.drain(..self.window.start);
        self.base += self.window.start as u64;
        (self.window, self.hashed) = (0..0, 0);
        self.malformed.drain(..self.malformed.partition_point(|at| *at < self.base));
        let mut bytes = std::mem::take(&mut self.bytes);
        bytes.resize(wanted, 0);
        let mut count = 0;
        while count < wanted && !self.exhausted && self.failure.is_none() {
            match self.input.read(&mut bytes[count..]) {
                Ok(0) => self.exhausted = true,
                Ok(more) => count += more,
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                Err(error) => self.failure = Some(Error::from(error).at(&self.name)),
            }
        }
        let length_before = self.text.len();
        let note_malformed = |at: usize| self.malformed.push_back(self.base + at as u64);
        let decoded = self.decoder.decode(&bytes[..count], self.exhausted, &mut self.text, note_malformed);
        if self.input.can_seek()
            && let Some((in_bytes, in_text)) =
                self.decoder.last_fresh_start(&bytes[..count], &self.text[length_before..])
        {
            let decoded = self.base + (self.text.len() - in_text) as u64;
            self.landmarks.add(Landmark { stored: self.input.offset() - in_bytes as u64, decoded }, self.base);
        }
        self.bytes = bytes;
        self.window.end = self.footer_start();
        if self.exhausted {
            self.failure = self.require_one_version().and(decoded).at(&self.name).err();
            self.exhausted = self.failure.is_none();
        }
    }

    /// At the end of a file that was written to meanwhile: all that was read must still be how it begins.
    fn require_one_version(&self) -> Result<()> {
        if self.is_second_reading || !self.input.was_modified()? {
            return Ok(());
        }
        let mut hasher = self.hasher.clone();
        hasher.update(&self.text.as_bytes()[self.hashed..]);
        let end = Position { offset: self.base + self.text.len() as u64, hash: hasher.digest(), ..Position::default() };
        let mut again = Self::over(self.input.again()?, self.name.clone(), self.decoding, 0);
        again.is_second_reading = true;
        if again.advance_to(&end)? { Ok(()) } else { Err(Input::changed().into()) }
    }

    pub fn check_length(&self, record_bytes: usize) -> Result<()> {
        if record_bytes <= MAX_RECORD_BYTES { Ok(()) } else { Err(too_long().at_line(self.place())) }
    }

    /// Where the last `footer_lines` lines that aren't empty begin, of what has been read so far.
    fn footer_start(&self) -> usize {
        (0..self.footer_lines).take(self.text.len()).fold(self.text.len(), |end, _| {
            self.text[..end].trim_end_matches(is_filler).rfind(['\n', '\r']).map_or(0, |line_break| line_break + 1)
        })
    }

    /// Only meaningful at the end.
    pub fn footer(&self) -> Option<String> {
        (self.footer_lines > 0).then(|| joined_lines(&self.decoding.readable(&self.text[self.window.end..])))
    }

    /// The first place in the window where the bytes weren't of the file's encoding.
    pub fn first_malformed(&self) -> Option<(usize, Error)> {
        let at = self.malformed.get(self.malformed.partition_point(|at| *at < self.offset()))?;
        Some(((at - self.offset()) as usize, self.decoder.encoding().refuse_bytes()))
    }

    /// A parse error if these bytes of the window weren't valid in the file's encoding.
    pub fn check_encoding(&self, bytes: std::ops::Range<usize>) -> Result<()> {
        let start = self.offset();
        match self.malformed.get(self.malformed.partition_point(|offset| *offset < start + bytes.start as u64)) {
            Some(offset) if *offset < start + bytes.end as u64 => Err(self.decoder.encoding().refuse_bytes()),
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

    /// The length of the whole records that start the window, about `wanted` bytes of them; None at the end.
    /// `whole_in` gives that length for a text which more may follow.
    pub fn whole_records(&mut self, wanted: usize, mut whole_in: impl FnMut(&[u8]) -> usize) -> Result<Option<usize>> {
        self.fill_to(wanted);
        let mut reach = wanted;
        loop {
            let bytes = self.window().as_bytes();
            if self.exhausted && bytes.len() <= reach {
                return Ok(Some(bytes.len()).filter(|length| *length > 0));
            }
            match whole_in(&bytes[..reach.min(bytes.len())]) {
                0 if reach < bytes.len() => reach *= 2,
                0 => self.fill()?,
                length => return Ok(Some(length)),
            }
        }
    }

    /// Consumes whole lines, and gives their text.
    pub fn skip_lines(&mut self, count: u64) -> Result<String> {
        let mut skipped = String::new();
        for _ in 0..count {
            let Some((_, next)) = self.line_at(0)? else { break };
            // Skipping millions of lines must not fill the step context.
            if skipped.len() < READ_BYTES {
                skipped += &self.window()[..next];
            }
            self.consume(next);
        }
        Ok(self.decoding.readable(&skipped).into())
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
        let (offset, trace) = (self.offset(), self.trace.clone());
        Position {
            offset,
            line: self.line,
            hash: self.hasher.digest(),
            trace,
            landmark: self.landmarks.last_before(offset),
        }
    }

    /// Moves to a stored position. False if what lies before it is not what was read then.
    pub fn advance_to(&mut self, position: &Position) -> Result<bool> {
        let is_far = |landmark: &Landmark| landmark.decoded > self.base + self.text.len() as u64;
        let is_proven = self.input.can_seek() && position.trace.is_proven_by(self.trace.proof);
        let is_same = match position.landmark.filter(|landmark| is_proven && is_far(landmark)) {
            Some(landmark) => self.jump_to(position, landmark)?,
            None => {
                self.pass_joints(&position.trace)?
                    && self.pass_to(position.offset)?
                    && self.position().hash == position.hash
            }
        };
        self.line = position.line;
        Ok(is_same)
    }

    fn jump_to(&mut self, position: &Position, landmark: Landmark) -> Result<bool> {
        self.input.seek(landmark.stored);
        self.decoder.start_at(landmark.stored);
        self.landmarks.add(landmark, landmark.decoded);
        (self.base, self.window, self.hashed) = (landmark.decoded, 0..0, 0);
        self.text.clear();
        self.malformed.clear();
        let is_there = self.pass_to(position.offset)?;
        self.hash_consumed();
        self.trace.joints.clone_from(&position.trace.joints);
        self.join(position.hash);
        Ok(is_there)
    }

    /// Begins the hash anew, from this one of all that is consumed.
    fn join(&mut self, hash: u64) {
        self.trace.joints.push(self.offset());
        self.hasher.reset();
        self.hasher.update(&hash.to_le_bytes());
    }

    /// Consumes up to the last joint, and hashes as earlier executions did. False if the text ends before.
    pub fn pass_joints(&mut self, trace: &Trace) -> Result<bool> {
        for joint in &trace.joints {
            if !self.pass_to(*joint)? {
                return Ok(false);
            }
            let hash = self.position().hash;
            self.join(hash);
        }
        Ok(true)
    }

    /// Consumes up to the offset, without counting lines. False if no record can start there.
    fn pass_to(&mut self, offset: u64) -> Result<bool> {
        while self.base + (self.window.end as u64) < offset && !self.exhausted {
            self.window.start = self.window.end;
            self.fill()?;
        }
        let start = offset.checked_sub(self.base).map(|start| start as usize);
        let Some(start) = start.filter(|start| {
            (self.window.start..=self.window.end).contains(start) && self.text.is_char_boundary(*start)
        }) else {
            return Ok(false);
        };
        self.window.start = start;
        Ok(true)
    }

    /// Whether the last consumed line had no line break, and has grown since.
    pub fn is_in_mid_line(&mut self) -> bool {
        let is_break = |c: char| matches!(c, '\n' | '\r');
        let lacks_break = self.text[..self.window.start].ends_with(|c| !is_break(c));
        self.fill_to(1);
        lacks_break && self.window().starts_with(|c| !is_break(c))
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

    /// The part of the file that is consumed, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        self.input.fraction() * self.offset() as f64 / (self.base + self.text.len() as u64).max(1) as f64
    }
}
