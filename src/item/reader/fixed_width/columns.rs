//! Cuts a line, or a record of so many bytes, into its columns.

use std::ops::Range;

use encoding_rs::ISO_2022_JP;

use crate::{
    domain::{Error, Result, Type, Value, text::hex},
    expr::FromText,
    item::{
        options::Units,
        reader::{
            decoding::{Decoding, InputEncoding, record_bytes},
            notation::MAX_NUMBER_BYTES,
            typing::{Column, Typing},
        },
    },
};

/// Positions, from 0, without the end.
pub(super) struct Extent(Range<usize>);

impl FromText for Extent {
    fn from_text(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (first.trim().parse::<usize>(), last.trim().parse()) {
            (Ok(first @ 1..), Ok(last)) if first <= last => Ok(Self(first - 1..last)),
            _ => Err(format!("`{text}` is not a range of characters; write FIRST-LAST, counting from 1")),
        }
    }
}

/// Where the columns of one kind of record lie.
pub(super) struct Extents {
    list: Vec<Extent>,
    units: Units,
    pub has_record_length: bool,
}

impl Extents {
    pub fn new(list: Vec<Extent>, columns: &[Column], units: Units, decoding: Decoding) -> Result<Self> {
        if units == Units::Bytes && decoding.encoding.is(ISO_2022_JP) {
            return Err(Error::fatal(
                "`units: bytes` can't be used with ISO-2022-JP, whose characters have no fixed size",
            ));
        }
        for (column, Extent(extent)) in columns.iter().zip(&list) {
            let fault = match decoding.record_length {
                Some(length) if extent.end > length => format!("it ends after the record's {length} bytes"),
                _ if column.is_bytes() && extent.len() > MAX_NUMBER_BYTES => {
                    format!("a packed or binary number takes at most {MAX_NUMBER_BYTES} bytes")
                }
                _ => continue,
            };
            return Err(column.locate(Error::fatal(fault)));
        }
        Ok(Self { list, units, has_record_length: decoding.record_length.is_some() })
    }

    /// Lists where in the line each unit starts; None for one inside a character. It stays empty if units are bytes
    /// of the line.
    fn measure(&self, line: &str, encoding: InputEncoding, starts: &mut Vec<Option<usize>>) -> Result<()> {
        starts.clear();
        match self.units {
            _ if line.is_ascii() && !encoding.is_utf16() => {}
            Units::Characters => starts.extend(line.char_indices().map(|(at, _)| Some(at))),
            Units::Bytes => {
                for (at, c) in line.char_indices() {
                    starts.push(Some(at));
                    starts.extend(std::iter::repeat_n(None, encoding.length_of(c)? - 1));
                }
            }
        }
        Ok(())
    }

    /// Calls `take` with each column, and where its text lies in the line, trimmed. `starts` is only room to work in.
    #[inline]
    pub fn cut_line(
        &self,
        line: &str,
        columns: &[Column],
        encoding: InputEncoding,
        starts: &mut Vec<Option<usize>>,
        mut take: impl FnMut(&Column, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        self.measure(line, encoding, starts)?;
        let length = if starts.is_empty() { line.len() } else { starts.len() };
        let offset = |unit: usize| {
            if unit >= length { Some(line.len()) } else { starts.get(unit).copied().unwrap_or(Some(unit)) }
        };
        for (column, Extent(extent)) in columns.iter().zip(&self.list) {
            let refuse =
                |fault: &str| column.locate(Error::parse(format_args!("{fault} {}-{}", extent.start + 1, extent.end)));
            let (Some(start), Some(end)) = (offset(extent.start), offset(extent.end)) else {
                return Err(refuse("a character is cut in two by the bytes"));
            };
            let text = &line[start..end];
            if length < extent.end && self.is_cut_short(column, extent.start, text, length) {
                let units = if matches!(self.units, Units::Bytes) { "bytes" } else { "characters" };
                return Err(refuse(&format!("the line ends after {length} {units}, short of")));
            }
            let start = end - text.trim_start().len();
            take(column, start..start + text.trim().len())?;
        }
        Ok(())
    }

    /// Editors trim trailing spaces, so a short line is fine, unless it ends inside a number that is set to
    /// the right or after half of a day or a minute, or lacks a typed field and more.
    fn is_cut_short(&self, column: &Column, start: usize, text: &str, length: usize) -> bool {
        match (column.declared.as_ref().map(|declared| declared.kind), text.trim_start_matches(['+', '-']).as_bytes()) {
            (None | Some(Type::Text), _) => false,
            (_, []) => self.list.iter().filter(|extent| extent.0.start >= length.min(start)).count() > 1,
            // Without a decimal point, every lost digit moves the others.
            _ if column.notation.is_some() => !text.trim().is_empty(),
            (Some(Type::Date | Type::Timestamp), [.., b'0'..=b'9', b'0'..=b'9', b'-' | b':', b'0'..=b'9']) => true,
            (Some(kind), [b' ', ..] | [b'0', b'0'..=b'9', ..]) => kind.is_number() && !text.trim().is_empty(),
            _ => false,
        }
    }

    /// Calls `take` with each column's value. The record is a line of hex digits.
    pub fn cut_bytes(
        &self,
        record: &str,
        columns: &[Column],
        typing: &Typing,
        encoding: InputEncoding,
        mut take: impl FnMut(Value),
    ) -> Result<()> {
        let record = record_bytes(record);
        for (column, Extent(extent)) in columns.iter().zip(&self.list) {
            let bytes = &record[extent.clone()];
            if let Some(notation) = column.notation.filter(|_| column.is_bytes()) {
                let is_null = typing.has_nulls() && typing.is_null(&format!("\\x{}", hex(bytes)));
                take(if is_null {
                    Value::Null
                } else {
                    notation.of_bytes(bytes).map_err(|error| column.locate(error))?
                });
                continue;
            }
            let (text, is_malformed) = encoding.decode(bytes);
            if is_malformed {
                return Err(column.locate(encoding.refuse_bytes()));
            }
            let value = typing.parse(text.trim(), column)?;
            let has_zone = encoding.code_page().is_some() && column.notation.is_some_and(|it| it.is_zoned());
            if has_zone && !value.is_null() && text.ends_with(char::is_whitespace) {
                return Err(column.locate(Error::parse(format_args!("'{text}' is not a zoned number: it has no sign"))));
            }
            take(value);
        }
        Ok(())
    }
}
