use std::{collections::BTreeMap, fs::File, io::BufReader, path::PathBuf, sync::Arc};

use calamine::{DataRef, Reader, Xlsx};
use chrono::{NaiveDateTime, NaiveTime, SubsecRound};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    ItemReader, changed,
    typing::{Column, HEADER_SEARCH_LINES, Typing, fields_of, file_options, header_names, positions_in},
};
use crate::{
    domain::{
        At, Error, Result, Type, Value, Zone,
        text::{name_key, suggest},
    },
    expr::Templated,
    item::{Checkpoint, Fields, NewItem, StepContext},
    store,
};

/// A sheet is held in memory, at about 50 bytes a cell plus its text.
const MAX_CELLS: usize = 20_000_000;

file_options! {
    /// A sheet of an Excel workbook.
    #[schemars(rename = "XlsxReader")]
    {
        /// Default: the first sheet.
        sheet: Option<Templated<String>>,
        /// Rows to pass over at the top.
        skip_lines: Option<Templated<u64>>,
    }
}

/// The cells of a row that aren't empty, by column.
type Row = Vec<(usize, Result<Value<'static>>)>;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Saved {
    rows: u64,
    hash: u64,
}

pub(super) struct XlsxReader {
    step: StepContext,
    typing: Typing,
    paths: Vec<PathBuf>,
    sheet: Option<String>,
    skip_lines: u64,
    opened: usize,
    name: Arc<str>,
    /// What is left of the current sheet, by line, and how many rows it had.
    rows: BTreeMap<u64, Row>,
    row_count: usize,
    columns: Vec<Column>,
    /// The sheet's column of each field.
    positions: Vec<usize>,
    consumed: Saved,
}

impl Options {
    pub(super) fn build(&self, step: &StepContext) -> Result<XlsxReader> {
        Ok(XlsxReader {
            step: step.clone(),
            typing: self.typing(step.scope())?,
            paths: step.inputs(&self.path)?,
            sheet: Templated::optional(&self.sheet, step.scope())?,
            skip_lines: Templated::optional(&self.skip_lines, step.scope())?.unwrap_or(0),
            opened: 0,
            name: Arc::default(),
            rows: BTreeMap::new(),
            row_count: 0,
            columns: Vec::new(),
            positions: Vec::new(),
            consumed: Saved::default(),
        })
    }
}

fn cell_value(cell: &DataRef, zone: Zone) -> Result<Value<'static>> {
    let moment = |clock: NaiveDateTime| match clock.time() {
        NaiveTime::MIN => Ok(Value::Date(clock.date())),
        _ => zone.instant(clock).map(Value::from),
    };
    Ok(match cell {
        DataRef::Empty => Value::Null,
        DataRef::Int(number) => Value::Int(*number),
        DataRef::Float(number) if number.fract() == 0.0 && number.abs() < 9e15 => Value::Int(*number as i64),
        // Excel shows 15 digits; the rest is noise from binary arithmetic.
        DataRef::Float(number) => {
            let shown: f64 = format!("{number:.14e}").parse()?;
            Value::restore(Type::Decimal, shown.to_string()).unwrap_or(Value::Float(*number))
        }
        DataRef::String(text) | DataRef::DurationIso(text) => text.clone().into(),
        DataRef::SharedString(text) => text.to_string().into(),
        DataRef::Bool(truth) => Value::Bool(*truth),
        DataRef::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let seconds = (time.as_f64().abs() * 86_400.0).round() as u64;
            let sign = if time.as_f64() < 0.0 { "-" } else { "" };
            format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60).into()
        }
        DataRef::DateTime(time) => {
            moment(time.as_datetime().ok_or_else(|| Error::parse("the date is out of range"))?.round_subsecs(3))?
        }
        DataRef::DateTimeIso(text) => match text.parse() {
            Ok(clock) => moment(clock)?,
            Err(_) => Value::restore(Type::Date, text.clone()).unwrap_or_else(|| text.clone().into()),
        },
        DataRef::Error(error) => return Err(Error::parse(format_args!("the cell holds the error {error}"))),
    })
}

fn texts(row: &Row, columns: std::ops::Range<usize>) -> Vec<String> {
    let text = |column| match row.binary_search_by_key(&column, |cell| cell.0).map(|at| &row[at].1) {
        Ok(Ok(value)) => value.to_string(),
        Ok(Err(error)) => error.to_string().rsplit(' ').next().unwrap_or_default().into(),
        Err(_) => String::new(),
    };
    columns.map(text).collect()
}

fn span(row: &Row) -> std::ops::Range<usize> {
    row.first().map_or(0, |cell| cell.0)..row.last().map_or(0, |cell| cell.0 + 1)
}

fn as_line(row: &Row) -> String {
    let quoted = |text: String| {
        if text.contains([',', '"', '\n']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
    };
    texts(row, 0..span(row).end).into_iter().map(quoted).collect::<Vec<_>>().join(",")
}

impl XlsxReader {
    fn load(&mut self, path: &std::path::Path) -> Result<()> {
        let mut book = Xlsx::new(BufReader::new(File::open(path)?)).at("not an xlsx workbook")?;
        let sheets = book.sheet_names();
        let wanted = self.sheet.as_deref().or(sheets.first().map(String::as_str)).unwrap_or_default();
        let sheet = sheets
            .iter()
            .find(|name| *name == wanted)
            .or_else(|| sheets.iter().find(|name| name_key(name) == name_key(wanted)));
        let unknown = || {
            Error::fatal(format_args!(
                "there is no sheet `{wanted}`; {}",
                suggest(wanted, sheets.iter().map(String::as_str))
            ))
        };
        let (mut cells, mut count) = (book.worksheet_cells_reader(sheet.ok_or_else(unknown)?)?, 0);
        while let Some(cell) = cells.next_cell()? {
            let ((row, column), value) = (cell.get_position(), cell_value(cell.get_value(), self.step.scope().zone()));
            if !matches!(&value, Ok(value) if value.is_null() || value.as_str() == Some("")) {
                self.rows.entry(u64::from(row) + 1).or_default().push((column as usize, value));
                count += 1;
            }
            if count > MAX_CELLS {
                return Err(Error::fatal("the sheet has over 20 million cells; save it as CSV"));
            }
        }
        let is_blank =
            |cell: &(usize, Result<Value>)| matches!(&cell.1, Ok(Value::Text(text)) if text.trim().is_empty());
        self.rows.retain(|_, row| !row.iter().all(is_blank));
        self.rows.values_mut().for_each(|row| row.sort_by_key(|cell| cell.0));
        Ok(())
    }

    fn take_header(&mut self) -> Result<()> {
        let candidates: Vec<(u64, Vec<String>)> =
            (self.rows.range(self.skip_lines.saturating_add(1)..).take(HEADER_SEARCH_LINES))
                .map(|(line, row)| (*line, header_names(texts(row, span(row)))))
                .collect();
        let Some((line, names)) = candidates.iter().min_by_key(|(_, names)| self.typing.missing(names).len()) else {
            self.rows.clear();
            return self.typing.require(&[]);
        };
        self.typing.require(names)?;
        let below = self.rows.split_off(line);
        let above = std::mem::replace(&mut self.rows, below);
        if !above.is_empty() {
            self.step.set("preamble", above.values().map(as_line).collect::<Vec<_>>().join("\n"));
        }
        // Cells beside the header's belong to unnamed columns, and are not dropped.
        let all =
            self.rows.values().map(span).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        let names = header_names(texts(&self.rows.pop_first().unwrap_or_default().1, all.clone()));
        if self.columns.is_empty() {
            self.columns = self.typing.columns(&names);
        }
        self.positions = positions_in(&names, &self.columns)?.into_iter().map(|at| all.start + at).collect();
        self.row_count = self.rows.len();
        Ok(())
    }

    /// False if there is no other file.
    fn next_file(&mut self) -> Result<bool> {
        let Some(path) = self.paths.get(self.opened).cloned() else { return Ok(false) };
        (self.name, self.opened) = (store::shown(self.step.folder(), &path).into(), self.opened + 1);
        self.load(&path).and_then(|()| self.take_header()).at(&self.name).map(|()| true)
    }

    fn next_row(&mut self) -> Result<Option<(u64, Row, String)>> {
        while self.rows.is_empty() && self.next_file()? {}
        Ok(self.rows.pop_first().map(|(line, row)| {
            let text = as_line(&row);
            self.consumed =
                Saved { rows: self.consumed.rows + 1, hash: xxh3_64_with_seed(text.as_bytes(), self.consumed.hash) };
            (line, row, text)
        }))
    }
}

impl ItemReader for XlsxReader {
    fn open(&mut self, _: &StepContext, checkpoint: &Checkpoint) -> Result<Fields> {
        self.next_file()?;
        let kind = |at: usize| {
            let cells = self.rows.values().filter_map(|row| row.iter().find(|cell| cell.0 == self.positions[at]));
            cells.filter_map(|cell| cell.1.as_ref().ok()?.kind()).reduce(Type::widen)
        };
        let fields = fields_of(&self.columns, kind)?;
        let saved: Saved = checkpoint.get()?.unwrap_or_default();
        while self.consumed.rows < saved.rows && self.next_row()?.is_some() {}
        if self.consumed.hash == saved.hash { Ok(fields) } else { Err(changed(&self.name)) }
    }

    fn read(&mut self, item: &mut NewItem<'_>) -> Result<bool> {
        let Some((line, row, text)) = self.next_row()? else { return Ok(false) };
        item.set_record(&self.name, line, &text);
        for (column, position) in self.columns.iter().zip(&self.positions) {
            let value = match row.binary_search_by_key(position, |cell| cell.0).map(|at| &row[at].1) {
                Ok(Ok(value)) => value.borrowed(),
                // An error cell such as #N/A is null only if `nulls` lists it.
                Ok(Err(error)) => match self.typing.parse(&texts(&row, *position..position + 1).concat(), column) {
                    Ok(Value::Null) => Value::Null,
                    _ => return Err(column.locate(error.clone())),
                },
                Err(_) => Value::Null,
            };
            item.push(self.typing.convert(value, column)?);
        }
        Ok(true)
    }

    fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint::of(self.consumed))
    }

    fn progress(&self) -> Option<f64> {
        Some((self.opened as f64 - self.rows.len() as f64 / self.row_count.max(1) as f64) / self.paths.len() as f64)
    }
}
