//! The encoding that a document says it has.

use encoding_rs::{UTF_16BE, UTF_16LE};
use quick_xml::{Reader, events::Event};

use crate::{
    domain::{Error, Result},
    expr::FromText,
    item::reader::decoding::InputEncoding,
};

/// No declaration is longer.
pub(super) const DECLARATION_BYTES: usize = 1024;

/// `start` is the file's first bytes. A byte order mark is left to the decoder.
pub(super) fn declared_encoding(start: &[u8]) -> Result<InputEncoding> {
    const EBCDIC_START: &[u8] = b"\x4c\x6f\xa7\x94\x93";
    // The letters and signs of a declaration are the same in all the code pages.
    let family = match start {
        [b'<', 0, ..] => return Ok(InputEncoding::Web(UTF_16LE)),
        [0, b'<', ..] => return Ok(InputEncoding::Web(UTF_16BE)),
        _ if start.starts_with(EBCDIC_START) => InputEncoding::from_text("ibm037").map_err(Error::fatal)?,
        _ if start.starts_with(b"<?xml") => InputEncoding::default(),
        _ => return Ok(InputEncoding::default()),
    };
    let Some(label) = label_in(&family.decode(start).0) else { return Ok(InputEncoding::default()) };
    let encoding = InputEncoding::from_text(&label).map_err(Error::fatal)?;
    if encoding.is_utf16() || encoding.code_page().is_some() != family.code_page().is_some() {
        return Err(Error::fatal(format_args!("it declares the encoding {label}, but isn't written in that"))
            .hint(format_args!("set the reader's `encoding`, such as {}", family.name().to_lowercase())));
    }
    Ok(encoding)
}

fn label_in(start: &str) -> Option<String> {
    let Ok(Event::Decl(declaration)) = Reader::from_str(start).read_event() else { return None };
    Some(declaration.encoding()?.ok()?.into())
}
