//! From a file's bytes to the text that formats work on.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::{
    domain::{Error, Result, text::hex},
    expr::FromText,
    item::ebcdic::{CodePage, NEW_LINE},
};

#[derive(Clone, Copy)]
pub(crate) enum InputEncoding {
    Web(&'static Encoding),
    Ebcdic(&'static CodePage),
}

impl Default for InputEncoding {
    fn default() -> Self {
        Self::Web(UTF_8)
    }
}

impl FromText for InputEncoding {
    fn from_text(label: &str) -> Result<Self, String> {
        CodePage::named(label).map_or_else(|| FromText::from_text(label).map(Self::Web), |page| Ok(Self::Ebcdic(page)))
    }
}

impl FromText for &'static Encoding {
    fn from_text(label: &str) -> Result<Self, String> {
        let known = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
        let found =
            known(label).or_else(|| known(&label.replace(['-', '_'], ""))).or_else(|| known(&label.replace('_', "-")));
        found.ok_or_else(|| {
            format!("unknown encoding `{label}`; use a name such as utf-8, windows-1252, shift_jis or ibm037")
        })
    }
}

impl InputEncoding {
    pub fn is(self, other: &'static Encoding) -> bool {
        matches!(self, Self::Web(encoding) if encoding == other)
    }

    pub fn is_utf16(self) -> bool {
        self.is(UTF_16LE) || self.is(UTF_16BE)
    }

    pub fn code_page(self) -> Option<&'static CodePage> {
        if let Self::Ebcdic(page) = self { Some(page) } else { None }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Web(encoding) => encoding.name(),
            Self::Ebcdic(page) => page.name,
        }
    }

    /// How many bytes the character took in the file.
    pub fn length_of(self, c: char) -> Result<usize> {
        match self {
            _ if self.is_utf16() => Ok(2 * c.len_utf16()),
            _ if self.is(UTF_8) => Ok(c.len_utf8()),
            Self::Web(encoding) if !encoding.is_single_byte() && !c.is_ascii() => {
                match encoding.encode(c.encode_utf8(&mut [0; 4])) {
                    (bytes, _, false) => Ok(bytes.len()),
                    _ => Err(Error::parse(format_args!(
                        "there is no telling how many bytes {c:?} takes in {}",
                        self.name()
                    ))),
                }
            }
            _ => Ok(1),
        }
    }

    /// Also tells whether any bytes weren't of the encoding. A byte order mark is a character like any other.
    pub fn decode(self, bytes: &[u8]) -> (Cow<'_, str>, bool) {
        match self {
            Self::Web(encoding) => encoding.decode_without_bom_handling(bytes),
            Self::Ebcdic(page) => (bytes.iter().map(|byte| page.character(*byte)).collect(), false),
        }
    }

    pub fn refuse_bytes(self) -> Error {
        Error::parse(format_args!("the bytes aren't {}", self.name()))
            .hint("set the reader's `encoding`, such as windows-1252")
            .with_source(Undecodable)
    }
}

/// The source of an error whose cause is the wrong encoding.
#[derive(Debug, thiserror::Error)]
#[error("the bytes are in another encoding")]
pub(crate) struct Undecodable;

/// How a job says that a file's bytes are to be taken.
#[derive(Clone, Copy, Default)]
pub(super) struct Decoding {
    pub encoding: InputEncoding,
    /// Records of so many bytes may hold any, so each becomes a line of hex digits. They are then counted, cut,
    /// resumed and rejected as lines are.
    pub record_length: Option<usize>,
}

/// The bytes of a record that became a line of hex digits.
pub(super) fn record_bytes(line: &str) -> Vec<u8> {
    let nibble = |digit: u8| (digit & 0xf) + 9 * (digit >> 6);
    line.as_bytes().as_chunks().0.iter().map(|[high, low]| nibble(*high) << 4 | nibble(*low)).collect()
}

impl Decoding {
    /// What whole lines of the decoded text say.
    pub fn readable(self, lines: &str) -> Cow<'_, str> {
        if self.record_length.is_none() {
            return lines.into();
        }
        let lines: Vec<String> = lines.lines().map(|line| self.encoding.decode(&record_bytes(line)).0.into()).collect();
        lines.join("\n").into()
    }

    pub fn decoder(self) -> Decoder {
        match (self.record_length, self.encoding) {
            (Some(length), encoding) => Decoder::Records { encoding, length, begun: Vec::new(), count: 0 },
            (None, InputEncoding::Web(encoding)) => Decoder::Web(encoding.new_decoder()),
            (None, InputEncoding::Ebcdic(page)) => Decoder::Ebcdic { page, is_at_start: true },
        }
    }
}

pub(super) enum Decoder {
    Web(encoding_rs::Decoder),
    Ebcdic { page: &'static CodePage, is_at_start: bool },
    Records { encoding: InputEncoding, length: usize, begun: Vec<u8>, count: u64 },
}

impl Decoder {
    /// The one in use, which a byte order mark may have chosen.
    pub fn encoding(&self) -> InputEncoding {
        match self {
            Self::Web(decoder) => InputEncoding::Web(decoder.encoding()),
            Self::Ebcdic { page, .. } => InputEncoding::Ebcdic(page),
            Self::Records { encoding, .. } => *encoding,
        }
    }

    /// The last place at which decoding could begin anew, in bytes that have just become this text: how far it lies
    /// before the end of each.
    pub fn last_fresh_start(&self, bytes: &[u8], text: &str) -> Option<(usize, usize)> {
        // In an encoding that extends ASCII, no byte below the digits is part of another character.
        let after_sign = |bytes: &[u8]| bytes.iter().rev().position(|byte| *byte < b'0');
        match self {
            Self::Web(decoder) if !decoder.encoding().is_ascii_compatible() => None,
            Self::Web(_) => after_sign(bytes).zip(after_sign(text.as_bytes())),
            Self::Ebcdic { .. } => Some((0, 0)),
            Self::Records { begun, .. } => Some((begun.len(), 0)),
        }
    }

    /// Gets ready for the bytes from such a place on.
    pub fn start_at(&mut self, offset: u64) {
        match self {
            Self::Web(decoder) => *decoder = decoder.encoding().new_decoder_without_bom_handling(),
            Self::Ebcdic { is_at_start, .. } => *is_at_start = false,
            Self::Records { length, begun, count, .. } => (*begun, *count) = (Vec::new(), offset / *length as u64),
        }
    }

    /// Appends to the text, and tells `malformed` where in it bytes weren't of the encoding.
    pub fn decode(
        &mut self,
        bytes: &[u8],
        is_last: bool,
        text: &mut String,
        malformed: impl FnMut(usize),
    ) -> Result<()> {
        if let Self::Ebcdic { is_at_start, .. } = self
            && std::mem::take(is_at_start)
            && Encoding::for_bom(bytes).is_some()
        {
            *self = Self::Web(UTF_8.new_decoder());
        }
        match self {
            Self::Web(decoder) => decode_marking_faults(decoder, bytes, is_last, text, malformed),
            Self::Ebcdic { page, .. } => {
                text.extend(
                    bytes.iter().map(|byte| page.character(*byte)).map(|c| if c == NEW_LINE { '\n' } else { c }),
                );
            }
            Self::Records { length, begun, count, .. } => {
                begun.extend_from_slice(bytes);
                for record in begun.chunks_exact(*length) {
                    text.push_str(&hex(record));
                    text.push('\n');
                    *count += 1;
                }
                begun.drain(..begun.len() - begun.len() % *length);
                if is_last && !begun.is_empty() {
                    let fault = format!("record {} ends after {} of its {length} bytes", *count + 1, begun.len());
                    return Err(Error::fatal(fault).hint("the file is cut short, or `record_length` is wrong"));
                }
            }
        }
        Ok(())
    }
}

fn decode_marking_faults(
    decoder: &mut encoding_rs::Decoder,
    mut rest: &[u8],
    is_last: bool,
    text: &mut String,
    mut malformed: impl FnMut(usize),
) {
    text.reserve(rest.len() + 16);
    let (mut result, read) = decoder.decode_to_string_without_replacement(rest, text, is_last);
    rest = &rest[read..];
    // Each call for a string touches all its spare room, which would make many bad bytes cost quadratic time.
    let mut piece = String::new();
    while result != DecoderResult::InputEmpty {
        if let DecoderResult::Malformed(..) = result {
            malformed(text.len());
            text.push(char::REPLACEMENT_CHARACTER);
        }
        piece.clear();
        piece.reserve(4096);
        let (next, read) = decoder.decode_to_string_without_replacement(rest, &mut piece, is_last);
        (result, rest) = (next, &rest[read..]);
        text.push_str(&piece);
    }
}
