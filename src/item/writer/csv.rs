use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    destination::{Destination, FileFormat, WriterOptions},
    text_style::{LineEnding, OutputEncoding, TextStyle},
};
use crate::{
    domain::{Result, Value, write_scaled},
    expr::{Scope, Templated},
    item::{Encoder, Fields, Item, StepContext, cell::Cell, options::Delimiter},
};

const BLOCK: usize = 32;

/// Delimited text, quoted only where needed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "CsvWriter")]
pub(crate) struct Options {
    path: Templated<String>,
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
    /// Whether no number can hold the delimiter.
    numbers_are_plain: bool,
    has_header: bool,
    escapes_formulas: bool,
    style: TextStyle,
    slots: Vec<usize>,
}

impl WriterOptions for Options {
    fn destination(&self, step: &StepContext) -> Result<Destination> {
        Destination::file(&self.path, self.build(step.scope())?, step)
    }

    fn path(&self) -> Option<&Templated<String>> {
        Some(&self.path)
    }
}

impl Options {
    fn build(&self, scope: &dyn Scope) -> Result<Csv> {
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
        let numbers_are_plain = !matches!(delimiter, b'.' | b'-');
        Self {
            delimiter,
            numbers_are_plain,
            has_header: true,
            escapes_formulas,
            style: TextStyle::default(),
            slots: Vec::new(),
        }
    }

    /// Appends a text, in quotes if it needs them.
    #[inline(always)]
    fn write_text(&self, whole: &[u8], part: Range<usize>, out: &mut Vec<u8>) {
        let (start, length) = (out.len(), part.len());
        // Most fields are short, and a block of fixed size is copied and searched without a call or a loop.
        let needs_quotes = match whole[part.start..].first_chunk::<BLOCK>() {
            Some(block) if length <= BLOCK => {
                out.extend_from_slice(block);
                out.truncate(start + length);
                let mut found = false;
                for (byte, place) in block.iter().zip(0u8..) {
                    found |= self.is_special(*byte) & (place < length as u8);
                }
                found
            }
            _ => {
                out.extend_from_slice(&whole[part]);
                self.holds_special(&out[start..])
            }
        };
        if needs_quotes {
            quote_from(start, out);
        }
    }

    #[inline(always)]
    fn is_special(&self, byte: u8) -> bool {
        (byte == self.delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r')
    }

    fn holds_special(&self, text: &[u8]) -> bool {
        text.iter().fold(false, |found, byte| found | self.is_special(*byte))
    }

    fn write_value(&self, value: &Value, out: &mut Vec<u8>) {
        let start = out.len();
        if self.escapes_formulas && value.as_str().is_some_and(|text| text.starts_with(['=', '+', '-', '@', '\''])) {
            out.push(b'\'');
        }
        value.write_text(out);
        if self.holds_special(&out[start..]) {
            quote_from(start, out);
        }
    }

    /// Ends the row that starts at `start`, each of whose fields has a delimiter after it.
    #[inline(always)]
    fn end_row(&self, start: usize, out: &mut Vec<u8>) -> Result<()> {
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

    pub fn write_row<'v>(&self, values: impl Iterator<Item = Value<'v>>, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        for value in values {
            self.write_value(&value, out);
            out.push(self.delimiter);
        }
        self.end_row(start, out)
    }
}

fn quote_from(start: usize, out: &mut Vec<u8>) {
    if out[start..].contains(&b'"') {
        for part in out.split_off(start).split_inclusive(|byte| *byte == b'"') {
            out.extend_from_slice(part);
            out.extend(part.last().filter(|byte| **byte == b'"'));
        }
    }
    out.insert(start, b'"');
    out.push(b'"');
}

impl Encoder for Csv {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        let (start, texts) = (out.len(), item.row.texts());
        for slot in &self.slots {
            match item.row.cell(*slot) {
                Cell::Text(span) if !self.escapes_formulas => {
                    let (whole, part) = texts.locate(span);
                    self.write_text(whole.as_bytes(), part, out);
                }
                Cell::Int(number) if self.numbers_are_plain => write_scaled(number, 0, out),
                Cell::Decimal { digits, scale } if self.numbers_are_plain => write_scaled(digits, scale.into(), out),
                other => self.write_value(&other.load(texts), out),
            }
            out.push(self.delimiter);
        }
        self.end_row(start, out).map_err(|error| self.style.blame(error, item, &self.slots))
    }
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

    fn footer(&self, scope: &dyn Scope) -> Result<Vec<u8>> {
        self.style.footer(scope)
    }
}
