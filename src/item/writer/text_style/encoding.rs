//! Encodings for writing. encoding_rs follows the web, where `ascii` means Windows-1252 and a character that is
//! missing may become a similar one. Here a name means what it says, and a character is written as itself or not at all.

use std::borrow::Cow;

use encoding_rs::{Encoding, ISO_2022_JP, UTF_8, UTF_16BE, UTF_16LE};

use crate::{
    domain::{Error, Result},
    expr::FromText,
    item::ebcdic::{CodePage, NEW_LINE},
};

#[derive(Clone, Copy)]
pub(crate) enum OutputEncoding {
    Utf8,
    Utf16 { is_big_endian: bool },
    Whole(&'static Encoding),
    Part(&'static Subset, &'static Encoding),
    Ebcdic(&'static CodePage),
}

/// An encoding that the web replaces by a wider one.
pub(crate) struct Subset {
    name: &'static str,
    /// In lower case, with only their letters and digits.
    labels: &'static [&'static str],
    wider: &'static str,
    /// Whether the bytes 80 to 9F are the control characters of those numbers.
    has_high_controls: bool,
    /// Whether it has the character beyond ASCII that the wider encoding writes as these bytes.
    holds: fn(&[u8]) -> bool,
}

impl Subset {
    const fn new(
        name: &'static str,
        wider: &'static str,
        labels: &'static [&'static str],
        holds: fn(&[u8]) -> bool,
    ) -> Self {
        Self { name, labels, wider, has_high_controls: false, holds }
    }

    const fn iso_8859(name: &'static str, wider: &'static str, labels: &'static [&'static str]) -> Self {
        Self { name, labels, wider, has_high_controls: true, holds: |bytes| matches!(bytes, [0xa0..=0xff]) }
    }
}

static SUBSETS: [Subset; 9] = [
    Subset::new("ASCII", "windows-1252", &["ascii", "usascii", "ansix341968"], |_| false),
    Subset::iso_8859(
        "ISO-8859-1",
        "windows-1252",
        &["iso88591", "iso885911987", "latin1", "l1", "cp819", "ibm819", "csisolatin1", "isoir100"],
    ),
    Subset::iso_8859(
        "ISO-8859-9",
        "windows-1254",
        &["iso88599", "iso885991989", "latin5", "l5", "csisolatin5", "isoir148"],
    ),
    Subset::iso_8859("ISO-8859-11", "windows-874", &["iso885911"]),
    Subset::new("TIS-620", "windows-874", &["tis620"], |bytes| matches!(bytes, [0xa1..=0xff])),
    Subset::new("KOI8-U", "koi8-ru", &["koi8u"], |bytes| !matches!(bytes, [0xae | 0xbe])),
    Subset::new(
        "GB2312",
        "gbk",
        &["gb2312", "gb231280", "csgb2312", "chinese", "csiso58gb231280", "isoir58"],
        |bytes| {
            let is_added = matches!(bytes, [0xa2, 0xa1..=0xb0 | 0xe3] | [0xa6, 0xd9..=0xff] | [0xa8, 0xbb..=0xc0]);
            matches!(bytes, [0xa1..=0xa9 | 0xb0..=0xf7, 0xa1..=0xff]) && !is_added
        },
    ),
    Subset::new("EUC-KR", "windows-949", &["euckr", "cseuckr"], |bytes| matches!(bytes, [0xa1..=0xff, 0xa1..=0xff])),
    Subset::new("Shift_JIS", "windows-31j", &["shiftjis", "sjis", "xsjis", "csshiftjis"], |bytes| {
        !matches!(bytes, [0x80] | [0x87 | 0xed..=0xff, _])
    }),
];

impl FromText for OutputEncoding {
    fn from_text(label: &str) -> Result<Self, String> {
        if let Some(page) = CodePage::named(label) {
            return Ok(Self::Ebcdic(page));
        }
        let encoding = <&'static Encoding>::from_text(label)?;
        let key: String = label.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
        Ok(match SUBSETS.iter().find(|subset| subset.labels.contains(&key.as_str())) {
            Some(subset) => Self::Part(subset, encoding),
            None if encoding == UTF_8 => Self::Utf8,
            None if [UTF_16LE, UTF_16BE].contains(&encoding) => Self::Utf16 { is_big_endian: encoding == UTF_16BE },
            None => Self::Whole(encoding),
        })
    }
}

impl OutputEncoding {
    /// UTF-16 can't be recognised without one.
    pub fn byte_order_mark(self) -> &'static [u8] {
        match self {
            Self::Utf16 { is_big_endian: true } => b"\xfe\xff",
            Self::Utf16 { is_big_endian: false } => b"\xff\xfe",
            _ => b"",
        }
    }

    pub fn bytes_of_a_space(self) -> usize {
        if matches!(self, Self::Utf16 { .. }) { 2 } else { 1 }
    }

    /// Whether a character's bytes depend on those before it.
    pub fn has_shifts(self) -> bool {
        matches!(self, Self::Whole(encoding) if encoding == ISO_2022_JP)
    }

    pub fn encode(self, text: &str) -> Result<Cow<'_, [u8]>> {
        self.exactly(text).ok_or_else(|| self.refuse(text))
    }

    fn exactly(self, text: &str) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Utf8 => Some(text.as_bytes().into()),
            Self::Utf16 { is_big_endian } => {
                let to_bytes = if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                Some(text.encode_utf16().flat_map(to_bytes).collect())
            }
            Self::Whole(encoding) => reversibly(encoding, text),
            // That character would end the line, where no writer knows of it.
            Self::Ebcdic(page) => text.chars().map(|c| page.byte(c).filter(|_| c != NEW_LINE)).collect(),
            Self::Part(..) if text.is_ascii() => Some(text.as_bytes().into()),
            Self::Part(subset, wider) => {
                let (mut bytes, mut buffer) = (Vec::with_capacity(text.len()), [0; 4]);
                for c in text.chars() {
                    if c.is_ascii() || (subset.has_high_controls && c.is_control()) {
                        bytes.push(c as u8);
                    } else {
                        let written = reversibly(wider, c.encode_utf8(&mut buffer));
                        bytes.extend_from_slice(&written.filter(|written| (subset.holds)(written))?);
                    }
                }
                Some(bytes.into())
            }
        }
    }

    #[cold]
    fn refuse(self, text: &str) -> Error {
        let is_lost = |c: &char| self.exactly(c.encode_utf8(&mut [0; 4])).is_none();
        let lost = text.chars().find(is_lost).unwrap_or(char::REPLACEMENT_CHARACTER);
        let (name, wider) = match self {
            Self::Part(subset, wider) if reversibly(wider, &lost.to_string()).is_some() => (subset.name, subset.wider),
            Self::Part(subset, _) => (subset.name, "utf-8"),
            Self::Ebcdic(page) => (page.name, if lost == '€' { "ibm1140" } else { "utf-8" }),
            Self::Whole(encoding) => (encoding.name(), "utf-8"),
            Self::Utf8 | Self::Utf16 { .. } => ("Unicode", "utf-8"),
        };
        Error::invalid(format_args!("{lost:?} can't be written in the encoding {name}"))
            .hint(format_args!("set `encoding: {wider}`, or replace it with `unaccent`"))
    }
}

/// None unless the bytes read back as the text: Shift_JIS would write ¥ as a backslash.
fn reversibly<'t>(encoding: &'static Encoding, text: &'t str) -> Option<Cow<'t, [u8]>> {
    let (bytes, _, is_lossy) = encoding.encode(text);
    let is_exact = !is_lossy && (encoding.is_single_byte() || encoding.decode_without_bom_handling(&bytes).0 == text);
    is_exact.then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_means_what_it_says() {
        let cases: [(&str, &str, &[u8], &str); 13] = [
            ("US-ASCII", "a~", b"a~", "é€\u{80}"),
            ("ANSI_X3.4-1968", "a", b"a", "é"),
            ("latin-1", "é\u{85}ÿ", b"\xe9\x85\xff", "€“Œ"),
            ("ISO_8859-1:1987", "é", b"\xe9", "€"),
            ("cp1252", "é€", b"\xe9\x80", "Ł"),
            ("iso-8859-15", "€", b"\xa4", "¤"),
            ("latin5", "ğ", b"\xf0", "€"),
            ("tis-620", "ก", b"\xa1", "€\u{a0}"),
            ("gb2312", "中", b"\xd6\xd0", "國€ⅰ"),
            ("euc-kr", "가", b"\xb0\xa1", "똠"),
            ("shift_jis", "山ｱ", b"\x8e\x52\xb1", "①髙¥‾"),
            ("windows-31j", "①", b"\x87\x40", "¥−"),
            ("iso-2022-jp", "ア", b"\x1b$B%\"\x1b(B", "ｱ"),
        ];
        for (label, text, bytes, missing) in cases {
            let encoding = OutputEncoding::from_text(label).unwrap();
            assert_eq!(encoding.encode(text).unwrap(), bytes, "{label}");
            for c in missing.chars() {
                let error = encoding.encode(&format!("{text}{c}")).map(drop).unwrap_err();
                assert!(error.message().starts_with(&format!("{c:?}")), "{label}: {error}");
            }
        }
    }

    #[test]
    fn the_wider_encoding_that_a_hint_names_can_be_chosen() {
        for subset in &SUBSETS {
            assert!(matches!(OutputEncoding::from_text(subset.wider), Ok(OutputEncoding::Whole(_))), "{}", subset.name);
        }
    }
}
