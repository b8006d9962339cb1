//! The `workbook` step's file: a sheet for each reader, laid out for people.

use std::{
    collections::HashSet,
    fs::File,
    io::{BufWriter, Seek, Write},
    path::Path,
};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use unicode_width::UnicodeWidthStr;

use super::{
    cells::{MAX_GROWTH, MAX_ITEMS, cell, spool_header, spool_item, spooled_rows},
    package::{Cell, Sheet, Workbook, check_sheet_name},
    parts::NumberFormat,
};
use crate::{
    domain::{At, Error, Result, Value, Zone},
    expr::Templated,
    item::{
        Checkpoint, Fields, Item, Row, StepContext,
        reader::{Pace, Reader, Source, for_each_frame},
        records::Records,
    },
};

/// In characters. A longer text is still in its cell.
const WIDEST_COLUMN: usize = 80;

/// Makes one Excel file from several readers, with a bold, frozen header row and fitted columns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Workbook")]
pub(crate) struct Report {
    pub path: Templated<String>,
    /// Each sheet's name, with the reader of its rows. A query needs no `key`.
    pub sheets: IndexMap<String, Reader>,
}

impl Report {
    pub fn check(&self) -> Result<(), String> {
        let mut seen = HashSet::new();
        for (name, reader) in &self.sheets {
            reader.check()?;
            check_sheet_name(name).map_err(|error| error.to_string())?;
            if !seen.insert(name.to_lowercase()) {
                return Err(format!(
                    "Excel takes '{name}' for the name of another sheet; let them differ in more than case"
                ));
            }
        }
        if seen.is_empty() { Err("`sheets` is empty; give a name and a reader for each".into()) } else { Ok(()) }
    }

    /// Gives the number of items.
    pub fn write(&self, path: &Path, step: &StepContext) -> Result<u64> {
        let names: Vec<&str> = self.sheets.keys().map(String::as_str).collect();
        let (mut book, mut items) = (Workbook::begin(File::create(path)?, &names)?, 0);
        for (name, reader) in &self.sheets {
            let spooled = SpooledSheet::read(reader, path.parent().unwrap_or(path), name, step);
            let added = spooled.and_then(|spooled| spooled.add_to(&mut book, step));
            items += added.at(format_args!("sheet `{name}`"))?;
        }
        book.finish().map(|()| items)
    }
}

/// A sheet names its columns' widths before its rows, so those wait in a file without a name.
struct SpooledSheet {
    spool: BufWriter<File>,
    columns: Vec<Column>,
    items: u64,
    zone: Zone,
}

struct Column {
    width: usize,
    /// Excel aligns numbers and dates right, so their heading goes there too.
    has_numbers: bool,
}

impl Column {
    /// A number or a date in a column that is too narrow would show as `###`.
    fn fit(&mut self, value: Value, zone: Zone) {
        let format = if let Cell::Number(_, format) = cell(value.borrowed(), zone) { Some(format) } else { None };
        let width = match format {
            Some(NumberFormat::General) => value.to_string().len().min(12),
            Some(format @ (NumberFormat::Seconds | NumberFormat::Milliseconds)) => format.code().len(),
            _ => value.into_text().width(),
        };
        (self.width, self.has_numbers) = (self.width.max(width), self.has_numbers || format.is_some());
    }
}

impl SpooledSheet {
    fn read(reader: &Reader, folder: &Path, name: &str, step: &StepContext) -> Result<Self> {
        let (spool, zone) = (BufWriter::new(tempfile::tempfile_in(folder)?), step.scope().zone());
        let (mut sheet, mut source) =
            (Self { spool, columns: Vec::new(), items: 0, zone }, reader.source(&step.apart())?);
        let fields = source.open(&Checkpoint::default(), Pace::unchecked())?.fields;
        let read = sheet.take_all(&mut *source, &fields, step);
        source.warnings().into_iter().for_each(|warning| step.warn(format_args!("sheet `{name}`: {warning}")));
        read.and(source.close()).map(|()| sheet)
    }

    fn take_all(&mut self, source: &mut dyn Source, fields: &Fields, step: &StepContext) -> Result<()> {
        let mut header = Vec::new();
        spool_header(fields, &mut header)?;
        self.spool.write_all(&header)?;
        // Bold letters are wider.
        self.columns =
            fields.names().map(|name| Column { width: name.width() + name.width() / 8, has_numbers: false }).collect();
        for_each_frame(source, |records| step.stop.check().and_then(|()| self.take_records(records, fields)))
    }

    fn take_records(&mut self, records: &Records, fields: &Fields) -> Result<()> {
        (0..records.len()).try_for_each(|record| {
            let taken = match records.refusals(record..record + 1) {
                [(_, refusal)] => Err(refusal.error.clone()),
                _ => self.take(&Row::of_record(records, record).named(fields)),
            };
            taken.map_err(|error| error.at_line(records.place(record)))
        })
    }

    fn take(&mut self, item: &Item) -> Result<()> {
        if self.items == MAX_ITEMS {
            return Err(Error::fatal("Excel's limit is 1,048,576 rows to a sheet").hint("read fewer, or write CSV"));
        }
        self.columns.iter_mut().zip(item.iter()).for_each(|(column, (_, value))| column.fit(value, self.zone));
        let mut line = Vec::new();
        spool_item(item, &mut line)?;
        self.items += 1;
        Ok(self.spool.write_all(&line)?)
    }

    fn add_to(self, book: &mut Workbook<File>, step: &StepContext) -> Result<u64> {
        let mut spool = self.spool.into_inner().map_err(std::io::IntoInnerError::into_error)?;
        let widths: Vec<usize> = self.columns.iter().map(|column| (column.width + 3).min(WIDEST_COLUMN)).collect();
        let most_bytes = spool.stream_position()? * MAX_GROWTH;
        book.begin_sheet(&Sheet { widths: &widths, most_bytes, freezes_header: true })?;
        spool.rewind()?;
        let mut rows = spooled_rows(&spool);
        let header = rows.next().transpose()?.unwrap_or_default();
        let headings = header.into_iter().zip(&self.columns);
        book.add_row(
            headings
                .map(|(name, column)| Cell::Heading { text: name.into_text(), is_aligned_right: column.has_numbers }),
        )?;
        for row in rows {
            step.stop.check()?;
            book.add_row(row?.into_iter().map(|value| cell(value, self.zone)))?;
        }
        Ok(self.items)
    }
}
