//! The EBCDIC code pages. Each gives every byte a character of its own.

use std::sync::LazyLock;

/// The bytes 00 to 3F of all of them.
#[rustfmt::skip]
const CONTROLS: [u8; 64] = [
    0x00, 0x01, 0x02, 0x03, 0x9c, 0x09, 0x86, 0x7f, 0x97, 0x8d, 0x8e, 0x0b, 0x0c, 0x0d, 0x0e, 0x0f,
    0x10, 0x11, 0x12, 0x13, 0x9d, 0x85, 0x08, 0x87, 0x18, 0x19, 0x92, 0x8f, 0x1c, 0x1d, 0x1e, 0x1f,
    0x80, 0x81, 0x82, 0x83, 0x84, 0x0a, 0x17, 0x1b, 0x88, 0x89, 0x8a, 0x8b, 0x8c, 0x05, 0x06, 0x07,
    0x90, 0x91, 0x16, 0x93, 0x94, 0x95, 0x96, 0x04, 0x98, 0x99, 0x9a, 0x9b, 0x14, 0x15, 0x9e, 0x1a,
];

/// The bytes 40 to FF of code page 037.
const PRINTABLE: [&str; 6] = [
    " \u{a0}âäàáãåçñ¢.<(+|&éêëèíîïìß!$*);¬",
    "-/ÂÄÀÁÃÅÇÑ¦,%_>?øÉÊËÈÍÎÏÌ`:#@'=\"",
    "Øabcdefghi«»ðýþ±°jklmnopqrªºæ¸Æ¤",
    "µ~stuvwxyz¡¿ÐÝÞ®^£¥·©§¶¼½¾[]¯¨´×",
    "{ABCDEFGHI\u{ad}ôöòóõ}JKLMNOPQR¹ûüùúÿ",
    "\\÷STUVWXYZ²ÔÖÒÓÕ0123456789³ÛÜÙÚ\u{9f}",
];

/// Each with the bytes in which it differs from 037.
#[rustfmt::skip]
static PAGES: LazyLock<[CodePage; 5]> = LazyLock::new(|| {
    [
        CodePage::new("IBM037", &[]),
        CodePage::new("IBM273", &[(0x43, '{'), (0x4a, 'Ä'), (0x4f, '!'), (0x59, '~'), (0x5a, 'Ü'), (0x5f, '^'),
            (0x63, '['), (0x6a, 'ö'), (0x7c, '§'), (0xa1, 'ß'), (0xb0, '¢'), (0xb5, '@'), (0xba, '¬'), (0xbb, '|'),
            (0xc0, 'ä'), (0xcc, '¦'), (0xd0, 'ü'), (0xdc, '}'), (0xe0, 'Ö'), (0xec, '\\'), (0xfc, ']')]),
        CodePage::new("IBM500", &[(0x4a, '['), (0x4f, '!'), (0x5a, ']'), (0x5f, '^'), (0xb0, '¢'), (0xba, '¬'),
            (0xbb, '|')]),
        CodePage::new("IBM1047", &[(0x5f, '^'), (0xad, '['), (0xb0, '¬'), (0xba, 'Ý'), (0xbb, '¨'), (0xbd, ']')]),
        CodePage::new("IBM1140", &[(0x9f, '€')]),
    ]
});

/// What the byte 15 stands for. It ends lines on z/OS, where others have the line feed.
pub(super) const NEW_LINE: char = '\u{85}';

pub(crate) struct CodePage {
    pub name: &'static str,
    characters: [char; 256],
    /// The bytes of the first 256 characters.
    latin: [Option<u8>; 256],
}

impl CodePage {
    fn new(name: &'static str, differences: &[(u8, char)]) -> Self {
        let mut characters = ['\0'; 256];
        let usual = CONTROLS.map(char::from).into_iter().chain(PRINTABLE.into_iter().flat_map(str::chars));
        for (byte, c) in (0..=u8::MAX).zip(usual).chain(differences.iter().copied()) {
            characters[usize::from(byte)] = c;
        }
        let latin = std::array::from_fn(|code| position_of(char::from(code as u8), &characters));
        Self { name, characters, latin }
    }

    /// As `ibm037`, `IBM-037` or `cp37`.
    pub fn named(label: &str) -> Option<&'static Self> {
        let number = |label: &str| {
            let label = label.trim().to_lowercase();
            label.strip_prefix("ibm").or(label.strip_prefix("cp"))?.trim_start_matches(['-', '_']).parse::<u16>().ok()
        };
        let wanted = number(label)?;
        PAGES.iter().find(|page| number(page.name) == Some(wanted))
    }

    #[inline]
    pub fn character(&self, byte: u8) -> char {
        self.characters[usize::from(byte)]
    }

    #[inline]
    pub fn byte(&self, c: char) -> Option<u8> {
        self.latin.get(c as usize).copied().unwrap_or_else(|| position_of(c, &self.characters))
    }
}

fn position_of(wanted: char, characters: &[char; 256]) -> Option<u8> {
    characters.iter().position(|c| *c == wanted).map(|byte| byte as u8)
}
