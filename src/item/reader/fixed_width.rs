use encoding_rs::Encoding;
use indexmap::IndexMap;

use super::{
    text_file::TextFile,
    text_reader::{Files, Format, TextReader},
    typing::{Column, Typing, fields_of, file_options},
};
use crate::{
    domain::{At, Error, Result, Type},
    expr::{FromText, Templated},
    item::{Fields, NewItem, StepContext},
};

file_options! {
    /// Text with each field in columns of its own.
    #[schemars(rename = "FixedWidthReader")]
    {
        /// Each field's characters, from 1, both ends included: `1-12`.
        columns: IndexMap<String, Templated<Place>>,
        /// Lines to pass over at the start of each file.
        skip_lines: Option<Templated<u64>>,
        /// Lines at the end of each file that are no records.
        footer_lines: Option<Templated<u64>>,
        /// Default: UTF-8. A byte order mark wins.
        encoding: Option<Templated<&'static Encoding>>,
    }
}

/// Character positions, from 0, without the end.
struct Place(std::ops::Range<usize>);

impl FromText for Place {
    fn from_text(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (first.trim().parse::<usize>(), last.trim().parse()) {
            (Ok(first @ 1..), Ok(last)) if first <= last => Ok(Self(first - 1..last)),
            _ => Err(format!("`{text}` is not a range of characters; write FIRST-LAST, counting from 1")),
        }
    }
}

pub(super) struct FixedWidth {
    typing: Typing,
    columns: Vec<Column>,
    places: Vec<Place>,
    /// Where each character of a line that isn't ASCII starts.
    offsets: Vec<usize>,
}

impl Options {
    pub(super) fn build(&self, step: &StepContext) -> Result<TextReader<FixedWidth>> {
        let (typing, names) = (self.typing(step.scope())?, self.columns.keys().cloned().collect::<Vec<_>>());
        typing.require(&names).at("`columns`")?;
        let places = self.columns.values().map(|place| place.get(step.scope())).collect::<Result<_>>()?;
        let files =
            Files::find(step, &self.path, &self.encoding)?.with_margins(step, &self.skip_lines, &self.footer_lines)?;
        TextReader::new(
            step,
            files,
            FixedWidth { columns: typing.columns(&names), typing, places, offsets: Vec::new() },
        )
    }
}

impl FixedWidth {
    fn fill(&mut self, line: &str, item: &mut NewItem) -> Result<()> {
        self.offsets.clear();
        if !line.is_ascii() {
            self.offsets.extend(line.char_indices().map(|(at, _)| at));
        }
        let length = if self.offsets.is_empty() { line.len() } else { self.offsets.len() };
        let offset = |at: usize| if at >= length { line.len() } else { self.offsets.get(at).copied().unwrap_or(at) };
        for (column, Place(place)) in self.columns.iter().zip(&self.places) {
            let text = &line[offset(place.start)..offset(place.end)];
            if length < place.end && self.is_cut_short(column, place.start, text, length) {
                return Err(column.locate(Error::parse(format_args!(
                    "the line ends after {length} characters, short of {}-{}",
                    place.start + 1,
                    place.end
                ))));
            }
            item.push(self.typing.parse(text.trim(), column)?);
        }
        Ok(())
    }

    /// Editors trim trailing spaces, so a short line is fine, unless it ends inside a number that is set to
    /// the right, or lacks a typed field and more.
    fn is_cut_short(&self, column: &Column, start: usize, text: &str, length: usize) -> bool {
        match (column.declared.as_ref().map(|declared| declared.kind), text.trim_start_matches(['+', '-']).as_bytes()) {
            (None | Some(Type::Text), _) => false,
            (_, []) => self.places.iter().filter(|place| place.0.start >= length.min(start)).count() > 1,
            (Some(kind), [b' ', ..] | [b'0', b'0'..=b'9', ..]) => kind.is_number() && !text.trim().is_empty(),
            _ => false,
        }
    }
}

impl Format for FixedWidth {
    fn begin(&mut self, _: &mut TextFile) -> Result<String> {
        Ok(String::new())
    }

    fn fields(&self) -> Result<Fields> {
        fields_of(&self.columns, |_| Some(Type::Text))
    }

    fn read(&mut self, file: &mut TextFile, item: &mut NewItem) -> Result<bool> {
        while let Some((end, next)) = file.line_at(0)? {
            let line = &file.window()[..end];
            let filled = line.contains(|c: char| !c.is_whitespace() && c != '\x1a').then(|| {
                item.set_record(&file.name, file.line, line);
                file.check_encoding(0..end).and_then(|()| self.fill(line, item))
            });
            file.consume(next, 1);
            if let Some(filled) = filled {
                return filled.map(|()| true);
            }
        }
        Ok(false)
    }
}
