//! A workbook can't be truncated, so rows are spooled as typed JSON lines and the workbook is built at the end.

mod cells;
mod package;
mod parts;
mod report;

use std::{
    fs::{self, File},
    path::Path,
};

use cells::{MAX_GROWTH, MAX_ITEMS, cell, spool_header, spool_item, spooled_rows};
use package::{Sheet, Workbook, check_sheet_name};
pub(crate) use report::Report;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    destination::{Destination, FileFormat, WriterOptions, file_options},
    file_scope::FileScope,
    selection::FieldList,
    split::Split,
};
use crate::{
    domain::{At, Error, Result, Zone},
    expr::{Scope, Templated},
    item::{Encoder, Fields, Item, StepContext},
};

/// A sheet of an Excel workbook. Text is never a formula.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "XlsxWriter")]
pub(crate) struct Options {
    path: Templated<String>,
    /// Default: Sheet1.
    sheet: Option<Templated<String>>,
    /// The IANA zone of timestamps' clock times. Default: the job's.
    timezone: Option<Templated<Zone>>,
    /// The fields to write, in order. Default: all.
    fields: Option<FieldList>,
    split: Option<Split>,
}

struct Xlsx {
    sheet: String,
    zone: Zone,
}

impl WriterOptions for Options {
    file_options!(fields);

    fn destination(&self, step: &StepContext) -> Result<Destination> {
        Destination::file(&self.path, self.build(step.scope())?, step)
    }
}

impl Options {
    fn build(&self, scope: &dyn Scope) -> Result<Xlsx> {
        let sheet = Templated::optional(&self.sheet, scope)?.unwrap_or_else(|| "Sheet1".into());
        check_sheet_name(&sheet).at("`sheet`")?;
        Ok(Xlsx { sheet, zone: Templated::optional(&self.timezone, scope)?.unwrap_or(scope.zone()) })
    }
}

impl Xlsx {
    fn build(&self, spool: &File, built: &Path) -> Result<()> {
        let (most_bytes, mut rows) = (spool.metadata()?.len() * MAX_GROWTH, spooled_rows(spool));
        let header = rows.next().transpose()?.unwrap_or_default();
        let widths: Vec<usize> = header.iter().map(|name| name.to_string().chars().count().clamp(12, 40) + 6).collect();
        let mut book = Workbook::begin(File::create(built)?, &[&self.sheet])?;
        book.begin_sheet(&Sheet { widths: &widths, most_bytes, freezes_header: false })?;
        for row in [Ok(header)].into_iter().chain(rows) {
            book.add_row(row?.into_iter().map(|value| cell(value, self.zone)))?;
        }
        book.finish()
    }
}

impl Encoder for Xlsx {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        spool_item(item, out)
    }
}

impl FileFormat for Xlsx {
    fn begin(&mut self, fields: &Fields, out: &mut Vec<u8>) -> Result<Vec<String>> {
        spool_header(fields, out).map(|()| fields.names().map(String::from).collect())
    }

    fn check_count(&self, items: u64) -> Result<()> {
        match items {
            0..=MAX_ITEMS => Ok(()),
            _ => Err(Error::fatal("Excel's limit is 1,048,576 rows to a sheet")
                .hint("write CSV, or give the writer `split: {max_items: 1000000}`")),
        }
    }

    fn is_spooled(&self) -> bool {
        true
    }

    fn package(&self, spool: &File, built: &Path, _: &FileScope) -> Result<()> {
        // Half a workbook is of no use, and may be what fills the disk.
        self.build(spool, built).inspect_err(|_| drop(fs::remove_file(built)))
    }
}
