//! Bytes travel as text: `\x` and two lower-case hex digits for each.

use crate::domain::text::hex;

pub(super) fn bytes_as_text(bytes: &[u8]) -> String {
    format!("\\x{}", hex(bytes))
}

pub(super) fn spells_bytes(text: &str) -> bool {
    let is_hex = |hex: &str| hex.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    text.len().is_multiple_of(2) && text.strip_prefix("\\x").is_some_and(is_hex)
}

/// The bytes that the text spells, or else its own.
pub(super) fn bytes_of(text: &str) -> Vec<u8> {
    let byte = |at: usize| u8::from_str_radix(&text[at..at + 2], 16).unwrap_or_default();
    if spells_bytes(text) { (2..text.len()).step_by(2).map(byte).collect() } else { text.into() }
}
