//! The options `encoding`, `line_ending` and `footer`, which the text writers share.

mod encoding;

pub(crate) use encoding::OutputEncoding;

use crate::{
    domain::{At, Error, ErrorKind, Result},
    expr::{FromText, Scope, Templated},
    item::Item,
};

pub(crate) struct LineEnding<const MAY_BE_NONE: bool = false>(&'static str);

impl<const MAY_BE_NONE: bool> FromText for LineEnding<MAY_BE_NONE> {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "lf" => Ok(Self("\n")),
            "crlf" => Ok(Self("\r\n")),
            "none" if MAY_BE_NONE => Ok(Self("")),
            _ if MAY_BE_NONE => Err(format!("`{text}` is not a line ending; choose lf, crlf or none")),
            _ => Err(format!("`{text}` is not a line ending; choose lf or crlf")),
        }
    }
}

pub(crate) struct TextStyle {
    encoding: OutputEncoding,
    line_ending: &'static str,
    footer: Option<Templated<String>>,
}

impl Default for TextStyle {
    fn default() -> Self {
        Self { encoding: OutputEncoding::Utf8, line_ending: "\n", footer: None }
    }
}

impl TextStyle {
    pub fn new<const MAY_BE_NONE: bool>(
        encoding: &Option<Templated<OutputEncoding>>,
        line_ending: &Option<Templated<LineEnding<MAY_BE_NONE>>>,
        footer: &Option<Templated<String>>,
        scope: &dyn Scope,
    ) -> Result<Self> {
        Ok(Self {
            encoding: Templated::optional(encoding, scope)?.unwrap_or(OutputEncoding::Utf8),
            line_ending: Templated::optional(line_ending, scope)?.map_or("\n", |ending| ending.0),
            footer: footer.clone(),
        })
    }

    pub fn in_encoding(encoding: OutputEncoding) -> Self {
        Self { encoding, ..Self::default() }
    }

    pub fn encoding(&self) -> OutputEncoding {
        self.encoding
    }

    pub fn begin(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.encoding.byte_order_mark());
    }

    /// Ends the line that starts at `start`, and turns it from UTF-8 into the file's encoding.
    #[inline(always)]
    pub fn end_line(&self, start: usize, out: &mut Vec<u8>) -> Result<()> {
        self.line_ending.bytes().for_each(|byte| out.push(byte));
        if matches!(self.encoding, OutputEncoding::Utf8) { Ok(()) } else { self.transcode(start, out) }
    }

    fn transcode(&self, start: usize, out: &mut Vec<u8>) -> Result<()> {
        let line = String::from_utf8(out.split_off(start))?;
        out.extend_from_slice(&self.encoding.encode(&line)?);
        Ok(())
    }

    /// Puts the field that the encoding can't hold in front of the error.
    #[cold]
    pub fn blame(&self, error: Error, item: &Item, slots: &[usize]) -> Error {
        let is_lossy = |slot: &&usize| self.encoding.encode(&item.value(**slot).to_string()).is_err();
        let value = slots.iter().find(is_lossy).map(|slot| item.value(*slot));
        match item.iter().find(|(_, other)| Some(other) == value.as_ref()) {
            Some((name, value)) => error.at(format_args!("field `{name}` ({})", value.literal())),
            None => error,
        }
    }

    pub fn footer(&self, scope: &dyn Scope) -> Result<Vec<u8>> {
        let Some(footer) = Templated::optional(&self.footer, scope).at("footer")? else { return Ok(Vec::new()) };
        let mut lines = footer.trim_end_matches('\n').to_string();
        if self.line_ending == "\r\n" {
            lines = lines.trim_end_matches('\r').replace("\r\n", "\n").replace('\n', "\r\n");
        }
        let mut bytes = lines.into_bytes();
        self.end_line(0, &mut bytes).map_err(|error| error.with_kind(ErrorKind::Fatal).at("footer")).map(|()| bytes)
    }
}
