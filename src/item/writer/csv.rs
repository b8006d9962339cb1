use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    FileFormat,
    text_style::{LineEnding, OutputEncoding, TextStyle},
};
use crate::{
    domain::{Result, Value},
    expr::{Scope, Templated},
    item::{Fields, Item, options::Delimiter},
};

/// Delimited text, quoted only where needed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "CsvWriter")]
pub(crate) struct Options {
    pub(super) path: Templated<String>,
    /// Default: a comma.
    delimiter: Option<Templated<Delimiter>>,
    /// Default: true.
    header: Option<Templated<bool>>,
    /// Default: UTF-8.
    encoding: Option<Templated<OutputEncoding>>,
    /// lf (default) or crlf.
    line_ending: Option<Templated<LineEnding>>,
    /// A last line, evaluated when the step completes.
    footer: Option<Templated<String>>,
    /// Puts a ' before text that a spreadsheet would take for a formula.
    escape_formulas: Option<Templated<bool>>,
}

pub(crate) struct Csv {
    delimiter: u8,
    /// The bytes that make a field need quotes.
    special: [bool; 256],
    has_header: bool,
    escapes_formulas: bool,
    style: TextStyle,
    slots: Vec<usize>,
}

impl Options {
    pub(super) fn build(&self, scope: &dyn Scope) -> Result<Csv> {
        let delimiter = Templated::optional(&self.delimiter, scope)?.map_or(b',', |delimiter| delimiter.0);
        Ok(Csv {
            has_header: Templated::optional(&self.header, scope)?.unwrap_or(true),
            style: TextStyle::new(&self.encoding, &self.line_ending, &self.footer, scope)?,
            ..Csv::new(delimiter, Templated::optional(&self.escape_formulas, scope)?.unwrap_or(false))
        })
    }
}

impl Csv {
    pub fn new(delimiter: u8, escapes_formulas: bool) -> Self {
        let special = std::array::from_fn(|byte| [delimiter, b'"', b'\n', b'\r'].contains(&(byte as u8)));
        Self { delimiter, special, has_header: true, escapes_formulas, style: TextStyle::default(), slots: Vec::new() }
    }

    /// Most rows need no quotes, and one look at the whole line shows that. False if this one may.
    #[inline]
    fn write_unquoted(&self, item: &Item, out: &mut Vec<u8>) -> bool {
        let (start, delimiter) = (out.len(), self.delimiter);
        for slot in &self.slots {
            item.write_text(*slot, out);
            out.push(delimiter);
        }
        let end = out.len();
        // Padded to whole blocks, which the compiler counts with vector instructions.
        out.extend_from_slice(&[b'x'; 32]);
        let is_special = |byte: u8| (byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
        let count = |block: &[u8; 32]| {
            usize::from(block.iter().map(|byte| u8::from(is_special(*byte))).fold(0, u8::wrapping_add))
        };
        let specials: usize = out[start..].as_chunks().0.iter().map(count).sum();
        out.truncate(end.saturating_sub(1).max(start));
        specials == self.slots.len() && out[start..].iter().any(|byte| *byte > b' ' && *byte != delimiter)
    }

    #[inline]
    pub fn write_row<'v>(&self, values: impl Iterator<Item = Value<'v>>, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        for value in values {
            let field = out.len();
            if self.escapes_formulas && value.as_str().is_some_and(|text| text.starts_with(['=', '+', '-', '@', '\'']))
            {
                out.push(b'\'');
            }
            value.write_text(out);
            if out[field..].iter().fold(false, |found, byte| found | self.special[usize::from(*byte)]) {
                quote_from(field, out);
            }
            out.push(self.delimiter);
        }
        // A reader would pass over a row of nothing but blanks and delimiters.
        if out[start..].iter().all(|&byte| byte == self.delimiter || matches!(byte, b' ' | b'\t' | 0x1a)) {
            let first_end = out[start..].iter().position(|&byte| byte == self.delimiter).unwrap_or(0);
            let rest = out.split_off(start + first_end);
            quote_from(start, out);
            out.extend(rest);
        }
        out.pop();
        self.style.end_line(start, out)
    }
}

fn quote_from(start: usize, out: &mut Vec<u8>) {
    if out[start..].contains(&b'"') {
        let text = out.split_off(start);
        out.extend(text.iter().flat_map(|&byte| std::iter::repeat_n(byte, if byte == b'"' { 2 } else { 1 })));
    }
    out.insert(start, b'"');
    out.push(b'"');
}

impl FileFormat for Csv {
    fn begin(&mut self, fields: &Fields, out: &mut Vec<u8>) -> Result<Vec<String>> {
        self.slots = fields.iter().map(|field| field.slot).collect();
        self.style.begin(out);
        if self.has_header && !self.slots.is_empty() {
            self.write_row(fields.names().map(Value::from), out)?;
        }
        Ok(fields.names().map(String::from).collect())
    }

    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        if !self.escapes_formulas && self.write_unquoted(item, out) {
            return self.style.end_line(start, out).map_err(|error| self.style.blame(error, item, &self.slots));
        }
        out.truncate(start);
        self.write_row(self.slots.iter().map(|slot| item.value(*slot)), out)
            .map_err(|error| self.style.blame(error, item, &self.slots))
    }

    fn footer(&self, scope: &dyn Scope) -> Result<Vec<u8>> {
        self.style.footer(scope)
    }
}
