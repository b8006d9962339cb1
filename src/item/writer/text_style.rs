//! The options `encoding`, `line_ending` and `footer`, which the text writers share.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::{
    domain::{At, Error, ErrorKind, Result},
    expr::{FromText, Scope, Templated},
    item::Item,
};

pub(crate) struct LineEnding(&'static str);

impl FromText for LineEnding {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "lf" => Ok(Self("\n")),
            "crlf" => Ok(Self("\r\n")),
            _ => Err(format!("`{text}` is not a line ending; choose lf or crlf")),
        }
    }
}

pub(super) struct TextStyle {
    encoding: &'static Encoding,
    line_ending: &'static str,
    footer: Option<Templated<String>>,
}

impl Default for TextStyle {
    fn default() -> Self {
        Self { encoding: UTF_8, line_ending: "\n", footer: None }
    }
}

impl TextStyle {
    pub fn new(
        encoding: &Option<Templated<&'static Encoding>>,
        line_ending: &Option<Templated<LineEnding>>,
        footer: &Option<Templated<String>>,
        scope: &dyn Scope,
    ) -> Result<Self> {
        Ok(Self {
            encoding: Templated::optional(encoding, scope)?.unwrap_or(UTF_8),
            line_ending: Templated::optional(line_ending, scope)?.map_or("\n", |ending| ending.0),
            footer: footer.clone(),
        })
    }

    /// UTF-16 can't be recognised without a byte order mark.
    pub fn begin(&self, out: &mut Vec<u8>) {
        out.extend(self.utf_16("\u{feff}").unwrap_or_default());
    }

    fn utf_16(&self, text: &str) -> Option<Vec<u8>> {
        let to_bytes = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        [UTF_16LE, UTF_16BE].contains(&self.encoding).then(|| text.encode_utf16().flat_map(to_bytes).collect())
    }

    /// Ends the line that starts at `start`, and turns it from UTF-8 into the file's encoding.
    #[inline(always)]
    pub fn end_line(&self, start: usize, out: &mut Vec<u8>) -> Result<()> {
        self.line_ending.bytes().for_each(|byte| out.push(byte));
        if self.encoding == UTF_8 { Ok(()) } else { self.transcode(start, out) }
    }

    fn transcode(&self, start: usize, out: &mut Vec<u8>) -> Result<()> {
        let line = String::from_utf8(out.split_off(start))?;
        if let Some(bytes) = self.utf_16(&line) {
            out.extend(bytes);
            return Ok(());
        }
        let (bytes, _, lossy) = self.encoding.encode(&line);
        if let Some(lost) = lossy.then(|| line.chars().find(|c| self.encoding.encode(&c.to_string()).2)).flatten() {
            return Err(Error::invalid(format_args!(
                "{lost:?} can't be written in the encoding {}",
                self.encoding.name()
            )));
        }
        out.extend_from_slice(&bytes);
        Ok(())
    }

    /// Puts the field that the encoding can't hold in front of the error.
    #[cold]
    pub fn blame(&self, error: Error, item: &Item, slots: &[usize]) -> Error {
        let is_lossy = |slot: &&usize| self.encoding.encode(&item.value(**slot).to_string()).2;
        let value = slots.iter().find(is_lossy).map(|slot| item.value(*slot));
        match item.iter().find(|(_, other)| Some(other) == value.as_ref()) {
            Some((name, value)) => error.at(format_args!("field `{name}` ({})", value.literal())),
            None => error,
        }
    }

    pub fn footer(&self, scope: &dyn Scope) -> Result<Vec<u8>> {
        let Some(footer) = Templated::optional(&self.footer, scope).at("footer")? else { return Ok(Vec::new()) };
        let mut line = footer.trim_end_matches('\n').as_bytes().to_vec();
        self.end_line(0, &mut line).map_err(|error| error.with_kind(ErrorKind::Fatal).at("footer")).map(|()| line)
    }
}
