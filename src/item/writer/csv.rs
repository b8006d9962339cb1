mod formatted;

use formatted::{FormattedCsv, Quoting};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    destination::{Destination, FileFormat, WriterOptions, file_options},
    formatting::{FormattingOptions, TimeFormat},
    selection::FieldList,
    split::Split,
    text_style::{LineEnding, OutputEncoding, TextStyle},
};
use crate::{
    domain::{NUMBER_ROOM, Result, Value, Zone, put_scaled},
    expr::{Scope, Templated},
    item::{
        Encoder, Fields, Item, Row, StepContext,
        byte_set::{BLOCK, ByteSet},
        cell::{Cell, Texts},
        options::Delimiter,
    },
};

const FIELD_ROOM: usize = NUMBER_ROOM;
const GATHERED_BYTES: usize = 127;

/// Delimited text.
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
    /// The mark before the fraction of decimals and floats. Default: a point.
    decimal: Option<Templated<char>>,
    /// The mark between their groups of digits. Default: none.
    thousands: Option<Templated<char>>,
    /// A strftime format for each of some date and timestamp fields.
    #[serde(default)]
    formats: IndexMap<String, Templated<TimeFormat>>,
    /// The IANA zone in which timestamps are written.
    timezone: Option<Templated<Zone>>,
    /// needed (default), or always: around all but null.
    quote: Option<Templated<Quoting>>,
    /// Begins a UTF-8 file with a byte order mark, by which Excel knows its encoding.
    bom: Option<Templated<bool>>,
    /// The fields to write, in order. Default: all.
    fields: Option<FieldList>,
    split: Option<Split>,
}

pub(crate) struct Csv {
    delimiter: u8,
    /// What calls for quotes.
    special: ByteSet<4>,
    /// Whether numbers, and texts without special bytes, are written just as they are.
    has_plain_fields: bool,
    has_header: bool,
    escapes_formulas: bool,
    style: TextStyle,
    slots: Vec<usize>,
}

impl WriterOptions for Options {
    file_options!(fields);

    fn destination(&self, step: &StepContext) -> Result<Destination> {
        let scope = step.scope();
        let Self { decimal, thousands, formats, timezone, .. } = self;
        let formatting = FormattingOptions { decimal, thousands, formats, timezone }.build(scope)?;
        let formatted = FormattedCsv {
            csv: self.build(scope)?,
            formatting,
            quoting: Templated::optional(&self.quote, scope)?.unwrap_or_default(),
            has_bom: Templated::optional(&self.bom, scope)?.unwrap_or(false),
        };
        formatted.check_encoding()?;
        match formatted.is_plain() {
            true => Destination::file(&self.path, formatted.csv, step),
            false => Destination::file(&self.path, formatted, step),
        }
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
        let has_plain_fields = !escapes_formulas && !matches!(delimiter, b'.' | b'-');
        Self {
            delimiter,
            special: ByteSet::new([delimiter, b'"', b'\n', b'\r']),
            has_plain_fields,
            has_header: true,
            escapes_formulas,
            style: TextStyle::default(),
            slots: Vec::new(),
        }
    }

    #[inline(always)]
    fn write_plain_row(&self, row: &Row, out: &mut Vec<u8>) -> Result<()> {
        let (start, texts, cells) = (out.len(), row.texts(), row.cells());
        // Plain fields gather on the stack, where no write has to ask for room.
        let (mut gathered, mut length) = ([0; GATHERED_BYTES + FIELD_ROOM + 1], 0);
        for slot in &self.slots {
            let cell = cells.get(*slot).unwrap_or_else(|| {
                std::hint::cold_path();
                &Cell::Null
            });
            let room = if length < GATHERED_BYTES { gathered[length..].first_chunk_mut() } else { None };
            match room.and_then(|room| self.put_plain(cell, texts, room)) {
                Some(added) => length += added,
                None => {
                    out.extend_from_slice(&gathered[..std::mem::take(&mut length)]);
                    self.write_value(&cell.load(texts), out);
                }
            }
            gathered[length] = self.delimiter;
            length += 1;
        }
        out.extend_from_slice(&gathered[..length]);
        self.end_row(start, out)
    }

    /// Puts a field at the start of `room`, if it is short and needs no quotes. Gives its length.
    #[inline(always)]
    fn put_plain(&self, cell: &Cell, texts: Texts, room: &mut [u8; FIELD_ROOM]) -> Option<usize> {
        if let Cell::Text(span) = *cell {
            let (whole, part) = texts.locate(span);
            return self.put_text(whole.as_bytes().get(part.start..)?, part.end - part.start, room);
        }
        // Without the hint, a text too would go through a table of jumps.
        std::hint::cold_path();
        match *cell {
            Cell::Int(number) => put_scaled(number, 0, room),
            Cell::Decimal { digits, scale } => put_scaled(digits, scale.into(), room),
            Cell::Null => Some(0),
            _ => None,
        }
    }

    /// `text` may go on past `length`: blocks of a fixed size are copied and searched without a call or a loop.
    #[inline(always)]
    fn put_text(&self, text: &[u8], length: usize, room: &mut [u8; FIELD_ROOM]) -> Option<usize> {
        match text.first_chunk() {
            Some(blocks) => *room = *blocks,
            None => put_end_of_text(text, room),
        }
        let [first, second] = room.as_chunks().0 else { return None };
        let mut found = self.special.find_in(first);
        if length > BLOCK {
            found |= self.special.find_in(second) << BLOCK;
        }
        (found.trailing_zeros() as usize >= length).then_some(length)
    }

    #[inline]
    fn holds_special(&self, text: &[u8]) -> bool {
        let (blocks, rest) = text.as_chunks();
        blocks.iter().any(|block| self.special.find_in(block) != 0)
            || rest.iter().any(|byte| matches!(byte, b'"' | b'\n' | b'\r') || *byte == self.delimiter)
    }

    #[inline(never)]
    fn write_value(&self, value: &Value, out: &mut Vec<u8>) {
        let start = out.len();
        if self.looks_like_formula(value) {
            out.push(b'\'');
        }
        value.write_text(out);
        if self.holds_special(&out[start..]) {
            quote_from(start, out);
        }
    }

    /// Always false without `escape_formulas`.
    #[inline(always)]
    fn looks_like_formula(&self, value: &Value) -> bool {
        self.escapes_formulas && value.as_str().is_some_and(|text| text.starts_with(['=', '+', '-', '@', '\'']))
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

    #[inline(never)]
    pub fn write_row<'v>(&self, values: impl Iterator<Item = Value<'v>>, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        for value in values {
            self.write_value(&value, out);
            out.push(self.delimiter);
        }
        self.end_row(start, out)
    }
}

/// Kept apart, or the compiler would make this call for every field.
#[inline(never)]
fn put_end_of_text(text: &[u8], room: &mut [u8; FIELD_ROOM]) {
    room[..text.len()].copy_from_slice(text);
}

/// Puts the text from `start` in quotes, and doubles those in it.
#[inline(never)]
fn quote_from(start: usize, out: &mut Vec<u8>) {
    let (end, quotes) = (out.len(), memchr::memchr_iter(b'"', &out[start..]).count());
    out.resize(end + quotes + 2, b'"');
    // From the back, each stretch moves past the quotes that are added before it.
    let (mut unmoved, mut shift) = (end, quotes + 1);
    while shift > 1
        && let Some(quote) = out[start..unmoved].iter().rposition(|byte| *byte == b'"').map(|at| start + at)
    {
        out.copy_within(quote..unmoved, quote + shift);
        out[quote + shift - 1] = b'"';
        (unmoved, shift) = (quote, shift - 1);
    }
    out.copy_within(start..unmoved, start + 1);
    out[start] = b'"';
}

impl Encoder for Csv {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        let written = match self.has_plain_fields {
            true => self.write_plain_row(&item.row, out),
            false => self.write_row(self.slots.iter().map(|slot| item.value(*slot)), out),
        };
        written.map_err(|error| self.style.blame(error, item, &self.slots))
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

    fn header_without_fields(&self) -> Vec<u8> {
        self.style.encoding().byte_order_mark().into()
    }

    fn footer(&self, scope: &dyn Scope) -> Result<Vec<u8>> {
        self.style.footer(scope)
    }
}
