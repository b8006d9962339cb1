//! Reads the rows below a sheet's header.

mod row;
mod sheet;
mod zeros;

use std::{ops::Range, path::PathBuf, sync::Arc};

use row::{Content, Row, shown_number};
use serde::{Deserialize, Serialize};
use sheet::{Sheet, SheetChoice};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    glance::{GLANCED_ROWS, Glance, Grid, GridRow},
    one_by_one::{ItemReader, OneByOne},
    source::{ReaderOptions, Source, Touched, changed},
    typing::{
        Column, HEADER_SEARCH_LINES, Typing, fields_of, file_options, header_names, positions_in, require_text_types,
    },
};
use crate::{
    domain::{At, DeclaredType, Error, ErrorKind, Result, Type, Value},
    expr::Templated,
    item::{Checkpoint, Fields, NewItem, StepContext},
    store,
};

file_options! {
    /// A sheet of an Excel workbook.
    #[schemars(rename = "XlsxReader")]
    {
        /// Default: the first visible sheet.
        sheet: Option<Templated<String>>,
        /// Rows to pass over at the top.
        skip_lines: Option<Templated<u64>>,
    }
}

/// The reader's checkpoint: the rows with values that it has given, over all files.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct RowsRead {
    rows: u64,
    hash: u64,
    /// The rows after those that held nothing but formulas without results.
    #[serde(default)]
    uncalculated: u64,
}

impl RowsRead {
    fn add(&mut self, row: &Row, line: &str) {
        if row.has_values() {
            let hash = xxh3_64_with_seed(row.hashed_line().as_deref().unwrap_or(line).as_bytes(), self.hash);
            *self = Self { rows: self.rows + 1, hash, uncalculated: 0 };
        } else {
            self.uncalculated += 1;
        }
    }

    fn position(self) -> (u64, u64) {
        (self.rows, self.uncalculated)
    }
}

pub(super) struct XlsxReader {
    step: StepContext,
    typing: Typing,
    paths: Vec<PathBuf>,
    choice: SheetChoice,
    skip_lines: u64,
    opened: usize,
    name: Arc<str>,
    /// What is left of the current sheet, and how many rows it had.
    sheet: Sheet,
    row_count: usize,
    columns: Vec<Column>,
    /// For each field, the type of its cells in the first file.
    kinds: Vec<Option<Type>>,
    /// The sheet's column of each field.
    positions: Vec<usize>,
    consumed: RowsRead,
}

impl Options {
    fn build(&self, step: &StepContext) -> Result<XlsxReader> {
        let (scope, typing) = (step.scope(), self.typing(&self.types, step.scope())?);
        let name = Templated::optional(&self.sheet, scope)?;
        Ok(XlsxReader {
            step: step.clone(),
            choice: SheetChoice { name, zone: scope.zone(), with_formats: typing.declares_text() },
            typing,
            paths: step.inputs(&self.path)?,
            skip_lines: Templated::optional(&self.skip_lines, scope)?.unwrap_or(0),
            opened: 0,
            name: Arc::default(),
            sheet: Sheet::default(),
            row_count: 0,
            columns: Vec::new(),
            kinds: Vec::new(),
            positions: Vec::new(),
            consumed: RowsRead::default(),
        })
    }
}

fn joint_span<'r>(rows: impl Iterator<Item = &'r Row>) -> Range<usize> {
    rows.map(Row::span).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
}

fn uncalculated() -> Error {
    Error::parse("the cell's formula has no stored result")
        .hint("open the workbook in a spreadsheet program and save it, which calculates it")
}

impl XlsxReader {
    /// False if there is no other file.
    fn next_file(&mut self) -> Result<bool> {
        if self.load_next()? { self.take_header().at(&self.name).map(|()| true) } else { Ok(false) }
    }

    fn load_next(&mut self) -> Result<bool> {
        self.sheet.check_unchanged().at(&self.name)?;
        let Some(path) = self.paths.get(self.opened) else { return Ok(false) };
        (self.name, self.opened) = (store::shown(self.step.folder(), path).into(), self.opened + 1);
        let file = self.step.stores().whole_file(path).at(&self.name)?;
        self.sheet = Sheet::load(file, &self.choice).at(&self.name)?;
        Ok(true)
    }

    /// The header's line: the first that has all the names in `types`. None if there are no rows and none are needed.
    fn find_header(&self) -> Result<Option<u64>> {
        let rows = self.sheet.rows.range(self.skip_lines.saturating_add(1)..).take(HEADER_SEARCH_LINES);
        let candidates = rows.map(|(line, row)| (*line, header_names(row.texts(row.span()))));
        let nearest = candidates.min_by_key(|(_, names)| self.typing.missing(names).len());
        let advice = self.sheet.advice_on_others();
        match (&nearest, self.typing.require(nearest.as_ref().map_or(&[], |(_, names)| names))) {
            (Some(_), Err(error)) => return Err(advice.into_iter().fold(error, Error::hint)),
            (None, Err(error)) => {
                let advice = advice.unwrap_or_else(|| "check the file, `sheet` and `skip_lines`".into());
                return Err(error.at("the sheet is empty").hint(advice));
            }
            (None, Ok(())) => {
                if let Some(advice) = advice.filter(|_| self.choice.name.is_none()) {
                    self.step.warn(format_args!("{}: the sheet is empty; {advice}", self.name));
                }
            }
            (Some(_), Ok(())) => {}
        }
        Ok(nearest.map(|(line, _)| line))
    }

    fn take_header(&mut self) -> Result<()> {
        let Some(line) = self.find_header()? else {
            self.sheet.rows.clear();
            self.set_preamble(String::new());
            return Ok(());
        };
        let below = self.sheet.rows.split_off(&line);
        let above = std::mem::replace(&mut self.sheet.rows, below);
        self.set_preamble(above.values().filter(|row| row.has_values()).map(Row::line).collect::<Vec<_>>().join("\n"));
        // Cells beside the header's belong to unnamed columns, and are not dropped.
        let all = joint_span(self.sheet.rows.values());
        let header = self.sheet.rows.remove(&line).unwrap_or_default();
        if header.has_uncalculated() {
            return Err(uncalculated().with_kind(ErrorKind::Fatal).at(format_args!("the header, line {line}")));
        }
        let names = header_names(header.texts(all.clone()));
        if self.columns.is_empty() {
            self.columns = self.typing.columns(&names);
            self.kinds = self.kinds_in(all.clone());
        }
        self.positions = positions_in(&names, &self.columns)?.into_iter().map(|at| all.start + at).collect();
        self.row_count = self.sheet.rows.len();
        Ok(())
    }

    /// A file without a preamble must not be left with that of the one before.
    fn set_preamble(&self, preamble: String) {
        if !preamble.is_empty() || !self.step.get("preamble").is_null() {
            self.step.set("preamble", preamble);
        }
    }

    fn kinds_in(&self, columns: Range<usize>) -> Vec<Option<Type>> {
        let mut kinds = vec![None; columns.len()];
        for cell in self.sheet.rows.values().flat_map(|row| &row.0).filter(|cell| !cell.content.is_empty_text()) {
            let kind: &mut Option<Type> = &mut kinds[cell.column as usize - columns.start];
            *kind = kind.iter().copied().chain(cell.content.kind()).reduce(Type::widen);
        }
        kinds
    }

    fn next_row(&mut self) -> Result<Option<(u64, Row, String)>> {
        while self.sheet.rows.is_empty() && self.next_file()? {}
        Ok(self.sheet.rows.pop_first().map(|(line, row)| {
            let text = row.line();
            self.consumed.add(&row, &text);
            (line, row, text)
        }))
    }

    fn value<'r>(&self, row: &'r Row, field: usize) -> Result<Value<'r>> {
        let Some(cell) = row.get(self.positions[field]) else { return Ok(Value::Null) };
        let column = &self.columns[field];
        let declared = column.declared.as_ref().map(|declared| declared.kind);
        let value = match &cell.content {
            Content::Value(value) => value.borrowed(),
            Content::LongNumber(number) if declared == Some(Type::Float) => Value::Float(*number),
            Content::LongNumber(number) => shown_number(*number),
            Content::Unreadable(cell) if self.typing.is_null(&cell.text) => return Ok(Value::Null),
            Content::Unreadable(cell) => return Err(column.refuse(&cell.text, cell.error.clone())),
            Content::Uncalculated => return Err(column.locate(uncalculated())),
        };
        if cell.content.is_empty_text() && declared.or(self.kinds[field]).is_some_and(|kind| kind != Type::Text) {
            return Ok(Value::Null);
        }
        if self.typing.is_typed_null(&value, column) {
            return Ok(Value::Null);
        }
        let wants_date = |declared: &DeclaredType| {
            matches!(declared.kind, Type::Date | Type::Timestamp) && declared.format.is_none()
        };
        if value.as_decimal().is_some() && column.declared.as_ref().is_some_and(wants_date) {
            let error = Error::parse(format_args!("the cell holds the number {value}, not a date"));
            return Err(column.locate(error).hint("format the cell as a date, or the type as in date(%Y%m%d)"));
        }
        let format = self.sheet.format_of(cell).filter(|_| declared == Some(Type::Text));
        match format.and_then(|format| zeros::with_zeros(value.as_decimal()?, format)) {
            Some(text) => Ok(text.into()),
            None => self.typing.convert(value, column),
        }
    }
}

impl ItemReader for XlsxReader {
    fn open(&mut self, _: &StepContext, checkpoint: &Checkpoint) -> Result<Fields> {
        // The first files of a glob may be empty, and so have no header.
        while self.columns.is_empty() && self.next_file()? {}
        let fields = fields_of(&self.columns, |field| self.kinds[field])?;
        let committed: RowsRead = checkpoint.get()?.unwrap_or_default();
        while self.consumed.position() < committed.position() && self.next_row()?.is_some() {}
        if self.consumed.hash != committed.hash || self.consumed.position() != committed.position() {
            return Err(changed(&self.name));
        }
        Ok(fields)
    }

    fn read(&mut self, item: &mut NewItem<'_>) -> Result<bool> {
        let Some((line, row, text)) = self.next_row()? else { return Ok(false) };
        item.set_origin(&self.name, line, &text);
        for field in 0..self.columns.len() {
            item.push(self.value(&row, field)?);
        }
        Ok(true)
    }

    fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint::of(self.consumed))
    }

    fn progress(&self) -> Option<f64> {
        let left = self.sheet.rows.len() as f64 / self.row_count.max(1) as f64;
        Some((self.opened as f64 - left) / self.paths.len() as f64)
    }
}

impl ReaderOptions for Options {
    fn source(&self, step: &StepContext) -> Result<Box<dyn Source>> {
        // The preamble reaches the step context with the frames, and not ahead of them.
        let apart = step.apart();
        Ok(Box::new(OneByOne::new(self.build(&apart)?, &apart, "reader").with_preambles()))
    }

    fn glance(&self, step: &StepContext) -> Result<Glance> {
        let mut reader = self.build(step)?;
        reader.load_next()?;
        let top = || reader.sheet.rows.iter().take(GLANCED_ROWS);
        let all = joint_span(top().map(|(_, row)| row));
        let cells = |row: &Row| row.texts(all.clone()).map(|text| text.trim().into()).collect();
        let rows = top().map(|(line, row)| GridRow { line: *line, cells: cells(row) }).collect();
        Ok(Glance { grids: vec![Grid { delimiter: None, rows }], ..Glance::default() })
    }

    fn touches(&self) -> Touched<'_> {
        Touched::Files(&self.path)
    }

    fn check(&self) -> Result<(), &'static str> {
        require_text_types(&self.types)
    }
}
