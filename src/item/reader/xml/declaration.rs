//! The encoding that a document says it has.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use quick_xml::{Reader, events::Event};

use crate::{
    domain::{Error, Result},
    expr::FromText,
};

/// No declaration is longer.
pub(super) const DECLARATION_BYTES: usize = 1024;

/// `start` is the file's first bytes. A byte order mark is left to the decoder.
pub(super) fn declared_encoding(start: &[u8]) -> Result<&'static Encoding> {
    match start {
        [b'<', 0, ..] => return Ok(UTF_16LE),
        [0, b'<', ..] => return Ok(UTF_16BE),
        _ => {}
    }
    let text = String::from_utf8_lossy(start);
    let Some(label) = label_in(&text).filter(|_| start.starts_with(b"<?xml")) else { return Ok(UTF_8) };
    let encoding = <&Encoding>::from_text(&label).map_err(Error::fatal)?;
    if encoding == UTF_16LE || encoding == UTF_16BE {
        return Err(Error::fatal(format_args!("it declares the encoding {label}, but isn't written in that"))
            .hint("set the reader's `encoding`, such as utf-8"));
    }
    Ok(encoding)
}

fn label_in(start: &str) -> Option<String> {
    let Ok(Event::Decl(declaration)) = Reader::from_str(start).read_event() else { return None };
    Some(declaration.encoding()?.ok()?.into())
}
