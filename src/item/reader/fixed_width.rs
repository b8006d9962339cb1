use std::sync::Arc;

use encoding_rs::{Encoding, ISO_2022_JP, UTF_8, UTF_16BE, UTF_16LE};
use indexmap::IndexMap;

use super::{
    lines::{lines, whole_lines},
    source::{ReaderOptions, Source, Touched},
    text_file::{Cutting, TextFile},
    text_reader::{Files, Format, Parser, TextReader},
    typing::{Column, Typing, fields_of, file_options},
};
use crate::{
    domain::{At, Error, Phase, Result, Type},
    expr::{FromText, Templated},
    item::{Fields, NewItem, StepContext, options::Units, records::Records},
};

file_options! {
    /// Text with each field in columns of its own.
    #[schemars(rename = "FixedWidthReader")]
    {
        /// Each field's characters, from 1, both ends included: `1-12`.
        columns: IndexMap<String, Templated<Extent>>,
        /// What `columns` counts: characters (default), or bytes in the file's encoding.
        units: Option<Templated<Units>>,
        /// Lines to pass over at the start of each file.
        skip_lines: Option<Templated<u64>>,
        /// Lines at the end of each file that are no records.
        footer_lines: Option<Templated<u64>>,
        /// Default: UTF-8. A byte order mark wins.
        encoding: Option<Templated<&'static Encoding>>,
    }
}

/// Positions, from 0, without the end.
struct Extent(std::ops::Range<usize>);

impl FromText for Extent {
    fn from_text(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (first.trim().parse::<usize>(), last.trim().parse()) {
            (Ok(first @ 1..), Ok(last)) if first <= last => Ok(Self(first - 1..last)),
            _ => Err(format!("`{text}` is not a range of characters; write FIRST-LAST, counting from 1")),
        }
    }
}

pub(super) struct FixedWidth(Arc<FixedLines>);

struct FixedLines {
    typing: Typing,
    columns: Vec<Column>,
    extents: Vec<Extent>,
    units: Units,
}

impl ReaderOptions for Options {
    fn source(&self, step: &StepContext) -> Result<Box<dyn Source>> {
        Ok(Box::new(self.build(step)?))
    }

    fn touches(&self) -> Touched<'_> {
        Touched::Files(&self.path)
    }
}

impl Options {
    fn build(&self, step: &StepContext) -> Result<TextReader<FixedWidth>> {
        let (typing, names) = (self.typing(step.scope())?, self.columns.keys().cloned().collect::<Vec<_>>());
        typing.require(&names).at("`columns`")?;
        let extents = self.columns.values().map(|extent| extent.get(step.scope())).collect::<Result<_>>()?;
        let units = Templated::optional(&self.units, step.scope())?.unwrap_or(Units::Characters);
        let files =
            Files::find(step, &self.path, &self.encoding)?.with_margins(step, &self.skip_lines, &self.footer_lines)?;
        if matches!(units, Units::Bytes) && files.encoding == ISO_2022_JP {
            return Err(Error::fatal(
                "`units: bytes` can't be used with ISO-2022-JP, whose characters have no fixed size",
            ));
        }
        let lines = FixedLines { columns: typing.columns(&names), typing, extents, units };
        TextReader::new(files, FixedWidth(Arc::new(lines)))
    }
}

/// How many bytes the character took in the file.
fn encoded_length(c: char, encoding: &'static Encoding) -> Result<usize> {
    if encoding == UTF_16LE || encoding == UTF_16BE {
        return Ok(2 * c.len_utf16());
    }
    if encoding == UTF_8 {
        return Ok(c.len_utf8());
    }
    if encoding.is_single_byte() || c.is_ascii() {
        return Ok(1);
    }
    match encoding.encode(c.encode_utf8(&mut [0; 4])) {
        (bytes, _, false) => Ok(bytes.len()),
        _ => Err(Error::parse(format_args!("there is no telling how many bytes {c:?} takes in {}", encoding.name()))),
    }
}

impl FixedLines {
    /// Lists where in the line each unit starts; None for one inside a character. It stays empty if units are bytes
    /// of the line.
    fn measure(&self, line: &str, encoding: &'static Encoding, starts: &mut Vec<Option<usize>>) -> Result<()> {
        starts.clear();
        match self.units {
            _ if line.is_ascii() && encoding.is_ascii_compatible() => {}
            Units::Characters => starts.extend(line.char_indices().map(|(at, _)| Some(at))),
            Units::Bytes => {
                for (at, c) in line.char_indices() {
                    starts.push(Some(at));
                    starts.extend(std::iter::repeat_n(None, encoded_length(c, encoding)? - 1));
                }
            }
        }
        Ok(())
    }

    fn fill(&self, line: &str, starts: &[Option<usize>], item: &mut NewItem) -> Result<()> {
        let length = if starts.is_empty() { line.len() } else { starts.len() };
        let offset = |unit: usize| {
            if unit >= length { Some(line.len()) } else { starts.get(unit).copied().unwrap_or(Some(unit)) }
        };
        for (column, Extent(extent)) in self.columns.iter().zip(&self.extents) {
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
            if column.is_plain {
                let start = end - text.trim_start().len();
                item.push_part(start..start + text.trim().len());
            } else if !self.typing.push_short_number(text.trim_ascii().as_bytes(), column, item) {
                item.push(self.typing.parse(text.trim(), column)?);
            }
        }
        Ok(())
    }

    /// Editors trim trailing spaces, so a short line is fine, unless it ends inside a number that is set to
    /// the right, or lacks a typed field and more.
    fn is_cut_short(&self, column: &Column, start: usize, text: &str, length: usize) -> bool {
        match (column.declared.as_ref().map(|declared| declared.kind), text.trim_start_matches(['+', '-']).as_bytes()) {
            (None | Some(Type::Text), _) => false,
            (_, []) => self.extents.iter().filter(|extent| extent.0.start >= length.min(start)).count() > 1,
            (Some(kind), [b' ', ..] | [b'0', b'0'..=b'9', ..]) => kind.is_number() && !text.trim().is_empty(),
            _ => false,
        }
    }
}

impl Parser for FixedLines {
    fn parse(&self, text: &str, cutting: &Cutting, records: &mut Records) -> Result<()> {
        let mut starts = Vec::new();
        for (record, number) in lines(text.as_bytes()).zip(cutting.line..) {
            let line = &text[record.clone()];
            if line.contains(|c: char| !c.is_whitespace() && c != '\x1a') {
                records.add(record.clone(), number, Phase::Read, |item| {
                    cutting.check(record, number)?;
                    self.measure(line, cutting.encoding, &mut starts)?;
                    self.fill(line, &starts, item).map(|()| true)
                })?;
            }
        }
        Ok(())
    }
}

impl Format for FixedWidth {
    fn begin(&mut self, _: &mut TextFile) -> Result<String> {
        Ok(String::new())
    }

    fn fields(&self) -> Result<Fields> {
        fields_of(&self.0.columns, |_| Some(Type::Text))
    }

    fn whole_records(&mut self, file: &mut TextFile, wanted: usize) -> Result<Option<usize>> {
        file.whole_records(wanted, whole_lines)
    }

    fn parser(&self) -> Arc<dyn Parser> {
        self.0.clone()
    }
}
