use encoding_rs::Encoding;

use super::{
    csv_syntax::{Fault, Record, Span, Syntax},
    text_file::{MAX_RECORD_BYTES, TextFile, count_line_breaks, is_filler},
    text_reader::{Files, Format, TextReader},
    typing::{Column, HEADER_SEARCH_LINES, Typing, fields_of, file_options, header_names, positions_in},
};
use crate::{
    domain::{At, Error, ErrorKind, Result, Type, text::counted},
    expr::Templated,
    item::{
        Fields, NewItem, StepContext,
        options::{Delimiter, Quote},
    },
};

const USUAL_DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

file_options! {
    /// Delimited text.
    #[schemars(rename = "CsvReader")]
    {
        /// Default: whichever of comma, semicolon, tab and `|` splits the header into the most fields.
        delimiter: Option<Templated<Delimiter>>,
        /// The quote character, or `none`. Default: a double quote.
        quote: Option<Templated<Quote>>,
        /// The names of the fields, for a file without a header.
        columns: Option<Vec<Templated<String>>>,
        /// Lines to pass over at the start of each file.
        skip_lines: Option<Templated<u64>>,
        /// Lines at the end of each file that are no records.
        footer_lines: Option<Templated<u64>>,
        /// Default: UTF-8. A byte order mark wins.
        encoding: Option<Templated<&'static Encoding>>,
    }
}

pub(super) struct Csv {
    typing: Typing,
    delimiter: Option<u8>,
    has_header: bool,
    syntax: Syntax,
    columns: Vec<Column>,
    /// Each column's position in the current file.
    positions: Vec<usize>,
    spans: Vec<Span>,
}

impl Options {
    pub(super) fn build(&self, step: &StepContext) -> Result<TextReader<Csv>> {
        let (scope, typing) = (step.scope(), self.typing(step.scope())?);
        let names: Vec<String> = self.columns.iter().flatten().map(|name| name.get(scope)).collect::<Result<_>>()?;
        if self.columns.is_some() {
            typing.require(&names).at("`columns`")?;
        }
        let format = Csv {
            delimiter: Templated::optional(&self.delimiter, scope)?.map(|delimiter| delimiter.0),
            has_header: self.columns.is_none(),
            syntax: Syntax {
                delimiter: b',',
                quote: Templated::optional(&self.quote, scope)?.map_or(Some(b'"'), |quote| quote.0),
            },
            columns: typing.columns(&names),
            positions: (0..names.len()).collect(),
            spans: Vec::new(),
            typing,
        };
        let files =
            Files::find(step, &self.path, &self.encoding)?.with_margins(step, &self.skip_lines, &self.footer_lines)?;
        TextReader::new(step, files, format)
    }
}

/// A line read with one delimiter.
struct Reading {
    delimiter: u8,
    names: Vec<String>,
    record: Record,
}

impl Csv {
    /// The well-formed readings of the line at `start` that give the most fields. More than one is a tie.
    fn readings(&mut self, file: &mut TextFile, start: usize, delimiters: &[u8]) -> Result<Vec<Reading>> {
        let mut found = Vec::new();
        for &delimiter in delimiters {
            let syntax = Syntax { delimiter, ..self.syntax };
            let record = loop {
                match syntax.split(&file.window().as_bytes()[start..], file.is_at_end(), &mut self.spans) {
                    None if file.window().len() < MAX_RECORD_BYTES / 2 => file.fill()?,
                    record => break record,
                }
            };
            if let Some(record) = record.filter(|record| record.fault.is_none()) {
                let names = header_names(self.spans.iter().map(|span| syntax.text(&file.window()[start..], span)));
                found.push(Reading { delimiter, names, record });
            }
        }
        let most = found.iter().map(|reading| reading.names.len()).max().unwrap_or(0);
        found.retain(|reading| reading.names.len() == most);
        found.truncate(if most == 1 { 1 } else { usize::MAX });
        Ok(found)
    }

    /// The header, or with `columns` the first record, and where it starts. None if the file has only empty rows.
    fn first_row(&mut self, file: &mut TextFile) -> Result<Option<(usize, Reading)>> {
        let mut delimiters = self.delimiter.map_or(USUAL_DELIMITERS.to_vec(), |given| vec![given]);
        let (mut start, mut searched, mut nearest) = (0, 0, None::<Vec<String>>);
        while let Some((end, next)) = file.line_at(start)?.filter(|_| searched < HEADER_SEARCH_LINES) {
            let line = &file.window()[start..end];
            if let [b's', b'e', b'p', b'=', announced] = line.as_bytes() {
                // Excel's way of naming the delimiter.
                delimiters = vec![self.delimiter.unwrap_or(*announced)];
            } else if !line.chars().all(|c| is_filler(c) || self.delimiter.map(char::from) == Some(c)) {
                let place = format!(
                    "{}, line {}",
                    file.name,
                    file.line + count_line_breaks(&file.window().as_bytes()[..start])
                );
                if self.has_header && line.contains('\0') {
                    return Err(
                        Error::fatal("this is not text in the reader's `encoding`; it may be utf-16le").at(place)
                    );
                }
                let mut readings = self.readings(file, start, &delimiters)?;
                let is_first_row = |names: &[String]| !self.has_header || self.typing.missing(names).is_empty();
                if let [first, second, ..] = readings.as_slice()
                    && readings.iter().any(|reading| is_first_row(&reading.names))
                {
                    let (first, second) = (char::from(first.delimiter), char::from(second.delimiter));
                    return Err(Error::fatal(format_args!(
                        "{first:?} and {second:?} split it equally; set `delimiter`"
                    ))
                    .at(place));
                }
                match readings.pop() {
                    Some(reading) if is_first_row(&reading.names) => return Ok(Some((start, reading))),
                    Some(Reading { names, .. }) => {
                        let rank = |names: &[String]| (self.typing.missing(names).len(), usize::MAX - names.len());
                        nearest = nearest.filter(|nearest| rank(nearest) <= rank(&names)).or(Some(names));
                    }
                    None if self.has_header && is_first_row(&[]) => {
                        return Err(
                            Error::fatal("the header has a stray or unclosed quote; mend it, or set `quote`").at(place)
                        );
                    }
                    None => {}
                }
                searched += 1;
            }
            start = next;
        }
        if self.has_header {
            let missing = self.typing.require(&nearest.unwrap_or_default());
            missing
                .map_err(|error| file.check_encoding(0..start).err().map_or(error.clone(), |cause| cause.at(error)))
                .at(&file.name)?;
        }
        Ok(None)
    }

    #[inline]
    fn fill(&self, text: &str, item: &mut NewItem) -> Result<()> {
        if self.spans.len() != self.columns.len() {
            return Err(self.wrong_count());
        }
        for (column, position) in self.columns.iter().zip(&self.positions) {
            let span = &self.spans[*position];
            if column.is_plain && !span.has_doubled_quotes {
                item.push_part(span.range.clone());
            } else if !self.typing.push_short_number(&text.as_bytes()[span.range.clone()], column, item) {
                item.push(self.typing.parse(&self.syntax.text(text, span), column)?);
            }
        }
        Ok(())
    }

    #[cold]
    fn wrong_count(&self) -> Error {
        let hint = match self.columns.len() {
            1 if self.has_header => {
                "; if a title stands above the header, set `skip_lines` or `types`; \
                                     if this is one value, set `delimiter` (and for a number, `decimal` or `thousands`)"
            }
            _ => "",
        };
        let (found, wanted) = (counted(self.spans.len() as u64, "field"), self.columns.len());
        Error::parse(format_args!("wrong number of fields: found {found}, expected {wanted}{hint}"))
    }
}

impl Format for Csv {
    /// The first files of a glob may be empty, and so have no header.
    fn survey(&mut self, files: &Files) -> Result<()> {
        for index in 0..files.count() {
            if self.columns.is_empty()
                && files.count() > 1
                && let Some(mut file) = files.open(index)?
            {
                file.skip_lines(files.skip_lines)?;
                self.begin(&mut file)?;
            }
        }
        Ok(())
    }

    fn begin(&mut self, file: &mut TextFile) -> Result<String> {
        let found = self.first_row(file).map_err(|error| error.with_kind(ErrorKind::Fatal))?;
        self.syntax.delimiter = found.as_ref().map(|(_, reading)| reading.delimiter).or(self.delimiter).unwrap_or(b',');
        let Some((start, Reading { names, record, .. })) = found.filter(|_| self.has_header) else {
            return Ok(String::new());
        };
        let preamble = file.window()[..start].to_string();
        file.consume(start, count_line_breaks(preamble.as_bytes()));
        file.check_encoding(0..record.end).map_err(Error::fatal).at(file.place())?;
        if self.columns.is_empty() {
            self.columns = self.typing.columns(&names);
        }
        self.positions = positions_in(&names, &self.columns).at(file.place())?;
        file.consume(record.next, record.inner_lines + 1);
        Ok(preamble)
    }

    fn fields(&self) -> Result<Fields> {
        fields_of(&self.columns, |_| Some(Type::Text))
    }

    #[inline]
    fn read(&mut self, file: &mut TextFile, item: &mut NewItem) -> Result<bool> {
        loop {
            let window = file.window();
            if window.is_empty() && file.is_at_end() {
                return Ok(false);
            }
            let Some(record) = self.syntax.split(window.as_bytes(), file.is_at_end(), &mut self.spans) else {
                file.fill()?;
                continue;
            };
            let text = &window[..record.end];
            if self.syntax.is_empty_row(text.as_bytes()) {
                file.consume(record.next, 1);
                continue;
            }
            file.check_length(record.end)?;
            item.set_record(&file.name, file.line, text);
            let filled = match record.fault {
                None => file.check_encoding(0..record.end).and_then(|()| self.fill(text, item)),
                Some(fault) => Err(quote_error(fault, &record, file)),
            };
            file.consume(record.next, record.inner_lines + 1);
            return filled.map(|()| true);
        }
    }
}

/// A fault that spans lines can't be skipped: nobody can tell how many rows it has swallowed.
#[cold]
fn quote_error(fault: Fault, record: &Record, file: &TextFile) -> Error {
    let advice = "double a quote inside a quoted field, or set `quote: none`";
    match fault {
        Fault::TextAfterQuote if record.inner_lines == 0 => {
            Error::parse(format_args!("text follows a closing quote; {advice}"))
        }
        Fault::TextAfterQuote => {
            let last = file.line + record.inner_lines;
            Error::fatal(format_args!("a quote opens here and runs on to a stray quote by line {last}; {advice}"))
                .at(file.place())
        }
        Fault::OpenQuote => {
            Error::fatal(format_args!("a quote is still open at the end of the file; {advice}")).at(file.place())
        }
    }
}
