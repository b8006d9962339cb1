//! A workbook can't be truncated, so rows are spooled as typed JSON lines and the workbook is built at the end.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use chrono::NaiveDate;
use rust_xlsxwriter::{Format, Workbook, Worksheet, utility::check_sheet_name};
use schemars::JsonSchema;
use serde::Deserialize;

use super::FileFormat;
use crate::{
    db::check_digits,
    domain::{At, Error, Result, Value, Zone},
    expr::{Scope, Templated},
    item::{Fields, Item},
};

/// Excel's limits. The header takes a row.
const MAX_ITEMS: u64 = 1_048_575;
const MAX_COLUMNS: usize = 16_384;
const MAX_CELL_CHARACTERS: usize = 32_767;

/// A sheet of an Excel workbook. Text is never a formula.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "XlsxWriter")]
pub(crate) struct Options {
    pub(super) path: Templated<String>,
    /// Default: Sheet1.
    sheet: Option<Templated<String>>,
}

pub(super) struct Xlsx {
    sheet: String,
    zone: Zone,
}

impl Options {
    pub(super) fn build(&self, scope: &dyn Scope) -> Result<Xlsx> {
        let sheet = Templated::optional(&self.sheet, scope)?.unwrap_or_else(|| "Sheet1".into());
        check_sheet_name(&sheet).at("`sheet`")?;
        Ok(Xlsx { sheet, zone: scope.zone() })
    }
}

fn spool(values: &[Value], out: &mut Vec<u8>) -> Result<()> {
    serde_json::to_writer(&mut *out, values)?;
    out.push(b'\n');
    Ok(())
}

struct Formats {
    date: Format,
    timestamp: Format,
    by_scale: Vec<Format>,
}

impl Xlsx {
    fn build(&self, spool: &File, built: &Path) -> Result<()> {
        let mut book = Workbook::new();
        book.set_tempdir(built.parent().unwrap_or(Path::new(".")))?;
        let sheet = book.add_worksheet_with_constant_memory()?.set_name(&self.sheet)?;
        let number = |format: &str| Format::new().set_num_format(format);
        let formats = Formats {
            date: number("yyyy-mm-dd"),
            timestamp: number("yyyy-mm-dd hh:mm:ss"),
            by_scale: (0..=28).map(|scale| number(format!("0.{}", "0".repeat(scale)).trim_end_matches('.'))).collect(),
        };
        for (row, line) in (0..).zip(BufReader::new(spool).lines()) {
            for (column, value) in (0..).zip(serde_json::from_str::<Vec<Value>>(&line?)?) {
                if row == 0 {
                    sheet.set_column_width(column, value.to_string().chars().count().clamp(12, 40) as f64 + 6.0)?;
                }
                self.write_cell(sheet, (row, column), &value, &formats)?;
            }
        }
        Ok(book.save(built)?)
    }

    /// What Excel can't hold exactly, such as a 16-digit number or a day before March 1900, is written as text.
    fn write_cell(
        &self,
        sheet: &mut Worksheet,
        (row, column): (u32, u16),
        value: &Value,
        formats: &Formats,
    ) -> Result<()> {
        let is_in_range = |day: NaiveDate| Some(day) >= NaiveDate::from_ymd_opt(1900, 3, 1);
        match (value, value.as_decimal().filter(|number| check_digits(&Value::Decimal(*number)).is_ok())) {
            (Value::Null, _) => return Ok(()),
            (_, Some(number)) => sheet.write_number_with_format(
                row,
                column,
                number.to_string().parse::<f64>()?,
                &formats.by_scale[number.scale() as usize],
            ),
            (Value::Float(number), _) if number.is_finite() => sheet.write_number(row, column, *number),
            (Value::Bool(truth), _) => sheet.write_boolean(row, column, *truth),
            (Value::Date(day), _) if is_in_range(*day) => {
                sheet.write_datetime_with_format(row, column, day, &formats.date)
            }
            (Value::Timestamp(instant), _) if is_in_range(instant.date_naive()) => sheet.write_datetime_with_format(
                row,
                column,
                self.zone.clock(*instant).naive_local(),
                &formats.timestamp,
            ),
            _ => sheet.write_string(row, column, value.to_string()),
        }?;
        Ok(())
    }
}

impl FileFormat for Xlsx {
    fn begin(&mut self, fields: &Fields, out: &mut Vec<u8>) -> Result<Vec<String>> {
        if fields.iter().len() > MAX_COLUMNS {
            return Err(Error::fatal("an Excel sheet holds at most 16,384 columns"));
        }
        spool(&fields.names().map(Value::from).collect::<Vec<_>>(), out)?;
        Ok(fields.names().map(String::from).collect())
    }

    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        let is_too_long = |value: &Value| matches!(value, Value::Text(text) | Value::Json(text) if text.encode_utf16().count() > MAX_CELL_CHARACTERS);
        if let Some((name, _)) = item.iter().find(|(_, value)| is_too_long(value)) {
            return Err(Error::invalid(format_args!(
                "field `{name}` is too wide: an Excel cell holds 32,767 characters"
            )));
        }
        spool(&item.iter().map(|(_, value)| value).collect::<Vec<_>>(), out)
    }

    fn check_count(&self, items: u64) -> Result<()> {
        match items {
            0..=MAX_ITEMS => Ok(()),
            _ => Err(Error::fatal("Excel's limit is 1,048,576 rows to a sheet; write CSV, or partition the step")),
        }
    }

    fn package(&self, spool: &File, built: &Path) -> Option<Result<()>> {
        Some(self.build(spool, built))
    }
}
