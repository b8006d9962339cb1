//! Works out how a CSV file is laid out: its delimiter, its header, and whether its rows end in a delimiter.

use super::{
    csv_syntax::{FieldSpan, RecordSpan, Splitter, Syntax},
    glance::{GLANCED_ROWS, Grid, GridRow},
    lines::{count_line_breaks, is_filler},
    text_file::{MAX_RECORD_BYTES, TextFile},
    typing::{HEADER_SEARCH_LINES, Typing, header_names},
};
use crate::domain::{At, Error, Result, SourceLine};

const USUAL_DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many rows, within how many bytes, tell whether rows end in a delimiter.
const SURVEYED_ROWS: usize = 50;
const SURVEYED_BYTES: usize = 64 << 10;

/// A line as it is split by one delimiter.
pub(super) struct FirstRow {
    /// Where it starts in the window. The record's places count from there.
    pub start: usize,
    pub delimiter: u8,
    pub names: Vec<String>,
    pub record: RecordSpan,
    ends_in_delimiter: bool,
}

pub(super) struct Search<'a> {
    pub typing: &'a Typing,
    /// Its delimiter is one to be tried.
    pub syntax: Syntax,
    pub delimiter: Option<u8>,
    /// For a file without a header: how many `columns` there are.
    pub width: Option<usize>,
}

fn ends_in_delimiter(fields: &[FieldSpan], text: &str) -> bool {
    matches!(fields, [_, .., last] if !last.is_quoted && text[last.span.range()].trim_ascii().is_empty())
}

/// Excel's way of naming the delimiter, `sep=;`. Programs that take the line for a row quote it, or fill it up.
fn announced_delimiter(line: &str) -> Option<u8> {
    let (key, rest) = line.strip_prefix('"').unwrap_or(line).split_at_checked("sep=".len())?;
    let (delimiter, rest) = rest.split_at_checked(1)?;
    let is_filled_up = rest.trim_start_matches('"').chars().all(is_filler);
    delimiter.bytes().next().filter(|_| key.eq_ignore_ascii_case("sep=") && is_filled_up)
}

/// Consumes a `sep=` line that starts a file without a header, and gives its text.
pub(super) fn take_announcement(file: &mut TextFile) -> Result<String> {
    let line = file.line_at(0)?.filter(|(end, _)| announced_delimiter(&file.window()[..*end]).is_some());
    file.skip_lines(line.is_some().into())
}

/// For a header that holds a NUL. `start` is the file's first text, with U+FFFD for the bytes that aren't UTF-8.
fn not_text(start: &str) -> Error {
    const SIGNATURES: [(&str, &str); 5] = [
        ("PK\x03\x04", "a workbook needs the `xlsx` reader, and a zip archive a name that ends in .zip"),
        ("\x1f\u{fffd}", "it is compressed, so its name has to end in .gz"),
        ("(\u{fffd}/\u{fffd}", "it is compressed, so its name has to end in .zst"),
        ("PAR1", "use the `parquet` reader"),
        ("\u{fffd}\u{fffd}\x11", "it is an old .xls file: save it as CSV or .xlsx"),
    ];
    let advice = SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature)).map(|(_, advice)| *advice);
    let is_tar = start.contains("\0ustar");
    let otherwise = if is_tar { "it is a tar archive: unpack it in a `run` step" } else { "it may be utf-16le" };
    Error::fatal("this is not text in the reader's `encoding`").hint(advice.unwrap_or(otherwise))
}

impl Search<'_> {
    /// The ways to split the line at `start` that give the most fields. More than one is a tie.
    fn splits(&self, file: &mut TextFile, start: usize, delimiters: &[u8]) -> Result<Vec<FirstRow>> {
        let (mut found, mut fields) = (Vec::new(), Vec::new());
        for &delimiter in delimiters {
            let syntax = Syntax { delimiter, ..self.syntax };
            let record = loop {
                match Splitter::new(syntax, &file.window().as_bytes()[start..], file.is_at_end()).split(&mut fields) {
                    None if !file.is_at_end() && file.window().len() < MAX_RECORD_BYTES / 2 => file.fill()?,
                    record => break record,
                }
            };
            let text = &file.window()[start..];
            found.extend(record.map(|record| FirstRow {
                start,
                delimiter,
                names: header_names(fields.iter().map(|field| syntax.text(text, *field))),
                record,
                ends_in_delimiter: ends_in_delimiter(&fields, text),
            }));
        }
        // A delimiter that isn't in the line at all must not win because the right one meets a stray quote.
        let splits_faultily = found.iter().any(|row| row.record.fault.is_some() && row.names.len() > 1);
        found.retain(|row| row.record.fault.is_none() && (row.names.len() > 1 || !splits_faultily));
        let most = found.iter().map(|row| row.names.len()).max().unwrap_or(0);
        found.retain(|row| row.names.len() == most);
        found.truncate(if most == 1 { 1 } else { usize::MAX });
        Ok(found)
    }

    /// Whether the row is the header, or without one, whether it can be trusted to show the delimiter.
    fn fits(&self, row: &FirstRow) -> bool {
        match self.width {
            None => self.typing.missing(&row.names).is_empty(),
            Some(width) => {
                width == 1 || row.names.len() == width || (row.names.len() == width + 1 && row.ends_in_delimiter)
            }
        }
    }

    /// Of two rows that don't fit, the one to go by, or to report.
    fn nearer(&self, earlier: FirstRow, later: FirstRow) -> FirstRow {
        let rank = |row: &FirstRow| (self.typing.missing(&row.names).len(), usize::MAX - row.names.len());
        if self.width.is_some() || rank(&earlier) <= rank(&later) { earlier } else { later }
    }

    /// The header, or without one a record that shows the delimiter. None if the file has only empty rows.
    pub fn first_row(&self, file: &mut TextFile) -> Result<Option<FirstRow>> {
        let mut delimiters = self.delimiter.map_or(USUAL_DELIMITERS.to_vec(), |given| vec![given]);
        let (mut start, mut searched, mut nearest) = (0, 0, None);
        while searched < HEADER_SEARCH_LINES
            && let Some((end, next)) = file.line_at(start)?
        {
            let line = &file.window()[start..end];
            if let Some(announced) = announced_delimiter(line) {
                delimiters = vec![self.delimiter.unwrap_or(announced)];
            } else if !line.chars().all(|c| is_filler(c) || self.delimiter.map(char::from) == Some(c)) {
                let line_number = file.line + count_line_breaks(&file.window().as_bytes()[..start]);
                let place = SourceLine::new(&file.name, line_number);
                if self.width.is_none() && line.contains('\0') {
                    return Err(not_text(file.window()).at_line(place));
                }
                let splits = self.splits(file, start, &delimiters)?;
                match self.choose(splits).map_err(|error| error.at_line(place))? {
                    Some(row) if self.fits(&row) => return Ok(Some(row)),
                    Some(row) => nearest = [nearest, Some(row)].into_iter().flatten().reduce(|a, b| self.nearer(a, b)),
                    None => {}
                }
                searched += 1;
            }
            start = next;
        }
        if self.width.is_some() {
            return Ok(nearest);
        }
        let missing = self.typing.require(&nearest.map(|row| row.names).unwrap_or_default());
        // Bytes in another encoding are the likelier cause.
        let cause = |error: Error| file.check_encoding(0..start).err().map_or(error.clone(), |cause| cause.at(error));
        missing.map_err(cause).at(&file.name).map(|()| None)
    }

    fn choose(&self, mut splits: Vec<FirstRow>) -> Result<Option<FirstRow>> {
        let must_be_header = self.width.is_none() && self.typing.missing(&[]).is_empty();
        match splits.as_slice() {
            [first, second, ..] if splits.iter().any(|row| self.fits(row)) => {
                let (first, second) = (char::from(first.delimiter), char::from(second.delimiter));
                Err(Error::fatal(format_args!("{first:?} and {second:?} split it equally")).hint("set `delimiter`"))
            }
            [] if must_be_header => {
                Err(Error::fatal("the header has a stray or unclosed quote").hint("mend it, or set `quote`"))
            }
            _ => Ok(splits.pop()),
        }
    }
}

impl FirstRow {
    /// Takes a delimiter at its end as if it weren't there. False if there is none.
    pub fn drop_trailing_delimiter(&mut self) -> bool {
        self.names.truncate(self.names.len() - usize::from(self.ends_in_delimiter));
        std::mem::take(&mut self.ends_in_delimiter)
    }
}

/// How a file's first rows compare with a number of columns.
#[derive(Default)]
pub(super) struct RowWidths {
    pub one_fewer: usize,
    pub equal: usize,
    /// With one more field, which is empty.
    pub trailing_delimiter: usize,
}

impl RowWidths {
    /// The window starts at the first row.
    pub fn survey(syntax: Syntax, file: &mut TextFile, width: usize) -> Self {
        file.fill_to(SURVEYED_BYTES);
        // A first row that is longer still is brought in whole; if it can't be, reading will say why.
        let _ = file.line_at(0);
        let (text, mut fields, mut widths) = (file.window(), Vec::new(), Self::default());
        let mut splitter = Splitter::new(syntax, text.as_bytes(), file.is_at_end());
        for _ in 0..SURVEYED_ROWS {
            let start = splitter.start;
            let Some(record) = splitter.split(&mut fields) else { break };
            if record.fault.is_none() && !syntax.is_empty_row(&text.as_bytes()[start..record.end]) {
                widths.one_fewer += usize::from(fields.len() + 1 == width);
                widths.equal += usize::from(fields.len() == width);
                widths.trailing_delimiter += usize::from(fields.len() == width + 1 && ends_in_delimiter(&fields, text));
            }
        }
        widths
    }
}

/// The first rows of a file, as each of the usual delimiters splits them. Rows with a stray quote are left out.
pub(super) fn grids(syntax: Syntax, file: &mut TextFile) -> Vec<Grid> {
    file.fill_to(MAX_RECORD_BYTES / 4);
    let (text, mut fields) = (file.window(), Vec::new());
    let grid = |delimiter: u8| {
        let syntax = Syntax { delimiter, ..syntax };
        let mut splitter = Splitter::new(syntax, text.as_bytes(), file.is_at_end());
        let (mut rows, mut line, mut start) = (Vec::new(), file.line, 0);
        while rows.len() < GLANCED_ROWS
            && let Some(record) = splitter.split(&mut fields)
        {
            if record.fault.is_none() && !syntax.is_empty_row(&text.as_bytes()[start..record.end]) {
                let cells = fields.iter().map(|field| syntax.text(text, *field).trim().into()).collect();
                rows.push(GridRow { line, cells });
            }
            line += count_line_breaks(&text.as_bytes()[start..record.next]);
            start = record.next;
        }
        Grid { delimiter: Some(delimiter.into()), rows }
    };
    USUAL_DELIMITERS.map(grid).into()
}

/// How many of a row's fields count, in a file whose rows may or may not be known to end in a delimiter.
#[inline]
pub(super) fn counted_fields(fields: &[FieldSpan], text: &str, has_trailing_delimiters: bool) -> usize {
    fields.len() - usize::from(has_trailing_delimiters && ends_in_delimiter(fields, text))
}
