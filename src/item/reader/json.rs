use encoding_rs::Encoding;

use super::{
    text_file::{TextFile, count_line_breaks},
    text_reader::{Files, Format, TextReader},
    typing::{Column, Typing, fields_of, file_options},
};
use crate::{
    domain::{At, Error, Result, Type, Value},
    expr::Templated,
    item::{Fields, NewItem, StepContext, json_object},
};

const SURVEYED_RECORDS: usize = 1000;

file_options! {
    /// JSON objects: one a line (`jsonl`), or in one array (`json`).
    #[schemars(rename = "JsonReader")]
    {
        /// The keys to read. Default: those of the first 1,000 records, and a later new key is an error.
        columns: Option<Vec<Templated<String>>>,
        /// Default: UTF-8. A byte order mark wins.
        encoding: Option<Templated<&'static Encoding>>,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Lines,
    Array,
}

pub(super) struct Json {
    typing: Typing,
    layout: Layout,
    /// Whether `columns` chose the keys, so that others are left out on purpose.
    is_selection: bool,
    /// With the types that the first records had.
    keys: Fields,
    columns: Vec<Column>,
    /// The offset just after the current file's `[`.
    array_start: u64,
}

impl Options {
    pub(super) fn build(&self, step: &StepContext, layout: Layout) -> Result<TextReader<Json>> {
        let names: Vec<String> =
            self.columns.iter().flatten().map(|name| name.get(step.scope())).collect::<Result<_>>()?;
        let format = Json {
            typing: self.typing(step.scope())?,
            layout,
            is_selection: self.columns.is_some(),
            keys: Fields::new(names).at("`columns`")?,
            columns: Vec::new(),
            array_start: 0,
        };
        TextReader::new(step, Files::find(step, &self.path, &self.encoding)?, format)
    }
}

/// Consumes white space, and gives the byte after it.
fn peek(file: &mut TextFile) -> Result<Option<u8>> {
    loop {
        let window = file.window().as_bytes();
        match window.iter().position(|byte| !byte.is_ascii_whitespace()) {
            Some(at) => {
                let next = window[at];
                file.consume(at, count_line_breaks(&window[..at]));
                return Ok(Some(next));
            }
            None if file.is_at_end() => return Ok(None),
            None => file.fill()?,
        }
    }
}

/// The length of the array element that starts the text; None if its end isn't in sight.
fn element_length(text: &str) -> Option<usize> {
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b',' | b']' | b'}' if depth == 0 => return Some(at),
            b']' | b'}' if depth == 1 => return Some(at + 1),
            b']' | b'}' => depth -= 1,
            b'[' | b'{' => depth += 1,
            _ => {}
        }
    }
    None
}

impl Json {
    /// Moves to the next record. Gives its length, and the bytes and lines to consume after reading it.
    fn next_record(&self, file: &mut TextFile) -> Result<Option<(usize, usize, u64)>> {
        if self.layout == Layout::Lines {
            while let Some((end, next)) = file.line_at(0)? {
                if !file.window()[..end].trim().is_empty() {
                    return Ok(Some((end, next, 1)));
                }
                file.consume(next, 1);
            }
            return Ok(None);
        }
        let is_first = file.offset() == self.array_start;
        match peek(file)? {
            // The bracket isn't consumed, so that a checkpoint at the end still lies inside the array.
            Some(b']') => return self.check_end(file).map(|()| None),
            Some(b',') if !is_first => file.consume(1, 0),
            Some(_) if is_first => {}
            _ => return Err(broken_array(file)),
        }
        peek(file)?;
        loop {
            match element_length(file.window()) {
                Some(length @ 1..) => {
                    file.check_length(length)?;
                    return Ok(Some((length, length, count_line_breaks(&file.window().as_bytes()[..length]))));
                }
                None if !file.is_at_end() => file.fill()?,
                _ => return Err(broken_array(file)),
            }
        }
    }

    fn check_end(&self, file: &mut TextFile) -> Result<()> {
        while file.window()[1..].trim().is_empty() {
            if file.is_at_end() {
                return Ok(());
            }
            file.fill()?;
        }
        Err(Error::fatal("text follows the end of the array; for several values, use the `jsonl` reader")
            .at(file.place()))
    }

    fn fill(&self, text: &str, item: &mut NewItem) -> Result<()> {
        let mut values = vec![None; self.columns.len()];
        for (key, value) in json_object::parse(text).map_err(Error::parse)? {
            match self.keys.find(&key) {
                Some(field) if values[field.slot].is_some() => {
                    return Err(Error::parse(format_args!("the key `{key}` is repeated")));
                }
                Some(field) => values[field.slot] = Some(value),
                None if self.is_selection => {}
                None => {
                    return Err(Error::parse(format_args!(
                        "the key `{key}` is in none of the first {SURVEYED_RECORDS} records; list the keys to read in `columns`"
                    )));
                }
            }
        }
        for (value, column) in values.into_iter().zip(&self.columns) {
            item.push(self.typing.convert(value.unwrap_or(Value::Null), column)?);
        }
        Ok(())
    }

    fn note_keys(&mut self, record: &str) {
        for (key, value) in json_object::parse(record).unwrap_or_default() {
            let known = self.keys.find(&key).map(|field| field.kind);
            if known.is_some() || !self.is_selection {
                self.keys.put(&key, [known.flatten(), value.kind()].into_iter().flatten().reduce(Type::widen));
            }
        }
    }
}

fn broken_array(file: &TextFile) -> Error {
    Error::fatal("the array breaks off here: a `,`, a quote or its `]` is missing or stray, or the file is cut short")
        .at(file.place())
}

impl Format for Json {
    fn is_line_based(&self) -> bool {
        self.layout == Layout::Lines
    }

    fn survey(&mut self, files: &Files) -> Result<()> {
        let (mut seen, mut index, mut source) = (0, 0, None);
        while seen < SURVEYED_RECORDS
            && let Some(mut file) = files.open(index)?
        {
            self.begin(&mut file)?;
            // A broken record is reported when reading gets to it.
            while seen < SURVEYED_RECORDS
                && let Ok(Some((length, next, lines))) = self.next_record(&mut file)
            {
                if file.check_encoding(0..length).is_ok() {
                    self.note_keys(&file.window()[..length]);
                }
                file.consume(next, lines);
                seen += 1;
            }
            source.get_or_insert(file.name);
            index += 1;
        }
        let names: Vec<String> = self.keys.names().map(String::from).collect();
        self.columns = self.typing.columns(&names);
        if names.is_empty() { Ok(()) } else { self.typing.require(&names).at(source.unwrap_or_default()) }
    }

    fn begin(&mut self, file: &mut TextFile) -> Result<String> {
        if self.layout == Layout::Array {
            if peek(file)? != Some(b'[') {
                return Err(Error::fatal("`json` reads one array of objects; for an object on each line use `jsonl`")
                    .at(file.place()));
            }
            file.consume(1, 0);
            peek(file)?;
            self.array_start = file.offset();
        }
        Ok(String::new())
    }

    fn fields(&self) -> Result<Fields> {
        let kinds: Vec<Option<Type>> = self.keys.iter().map(|field| field.kind).collect();
        fields_of(&self.columns, |at| kinds[at])
    }

    fn read(&mut self, file: &mut TextFile, item: &mut NewItem) -> Result<bool> {
        let Some((length, next, lines)) = self.next_record(file)? else { return Ok(false) };
        let text = &file.window()[..length];
        item.set_record(&file.name, file.line, text);
        let filled = file.check_encoding(0..length).and_then(|()| self.fill(text, item));
        file.consume(next, lines);
        filled.map(|()| true)
    }
}
