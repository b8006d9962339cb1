//! A workbook can't be truncated, so rows are spooled as typed JSON lines and the workbook is built at the end.

mod package;

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    path::Path,
};

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Timelike, Utc};
use package::{Cell, NumberFormat, Workbook, check_sheet_name};
use schemars::JsonSchema;
use serde::Deserialize;

use super::destination::{Destination, FileFormat, WriterOptions};
use crate::{
    domain::{At, Error, Result, Value, Zone},
    expr::{Scope, Templated},
    item::{Encoder, Fields, Item, StepContext},
};

/// Excel's limits. The header takes a row.
const MAX_ITEMS: u64 = 1_048_575;
const MAX_COLUMNS: usize = 16_384;
const MAX_CELL_CHARACTERS: usize = 32_767;
const MAX_DIGITS: usize = 15;

/// No byte of the spool becomes more than this many of XML.
const MAX_GROWTH: u64 = 6;

/// A sheet of an Excel workbook. Text is never a formula.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "XlsxWriter")]
pub(crate) struct Options {
    path: Templated<String>,
    /// Default: Sheet1.
    sheet: Option<Templated<String>>,
}

struct Xlsx {
    sheet: String,
    zone: Zone,
}

impl WriterOptions for Options {
    fn destination(&self, step: &StepContext) -> Result<Destination> {
        Destination::file(&self.path, self.build(step.scope())?, step)
    }

    fn path(&self) -> Option<&Templated<String>> {
        Some(&self.path)
    }
}

impl Options {
    fn build(&self, scope: &dyn Scope) -> Result<Xlsx> {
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

impl Xlsx {
    fn build(&self, spool: &File, built: &Path) -> Result<()> {
        let most_bytes = spool.metadata()?.len() * MAX_GROWTH;
        let mut rows =
            BufReader::new(spool).lines().map(|line| Result::<_>::Ok(serde_json::from_str::<Vec<Value>>(&line?)?));
        let header = rows.next().transpose()?.unwrap_or_default();
        let widths: Vec<usize> = header.iter().map(|name| name.to_string().chars().count().clamp(12, 40) + 6).collect();
        let mut book = Workbook::begin(File::create(built)?, &self.sheet, &widths, most_bytes)?;
        for row in [Ok(header)].into_iter().chain(rows) {
            book.add_row(row?.into_iter().map(|value| self.cell(value)))?;
        }
        book.finish()
    }

    /// What Excel can't hold exactly, such as a 16-digit number or a day before March 1900, is written as text.
    fn cell<'a>(&self, value: Value<'a>) -> Cell<'a> {
        let exact = match &value {
            Value::Null => Some(Cell::Blank),
            Value::Bool(truth) => Some(Cell::Bool(*truth)),
            Value::Int(_) | Value::Decimal(_) => number_cell(&value),
            Value::Float(number) => {
                (number.is_normal() || *number == 0.0).then_some(Cell::Number(*number, NumberFormat::General))
            }
            Value::Date(day) => serial_day(*day).map(|serial| Cell::Number(serial, NumberFormat::Date)),
            Value::Timestamp(instant) => self.clock_cell(*instant),
            _ => None,
        };
        exact.unwrap_or_else(|| Cell::Text(value.into_text()))
    }

    /// A cell holds milliseconds and no offset, so it can't tell apart the two passes of an hour that is repeated.
    fn clock_cell(&self, instant: DateTime<Utc>) -> Option<Cell<'static>> {
        let clock = self.zone.clock(instant).naive_local();
        self.zone.instant(clock).ok()?;
        let format = match clock.nanosecond() {
            0 => NumberFormat::Seconds,
            part @ ..1_000_000_000 if part % 1_000_000 == 0 => NumberFormat::Milliseconds,
            _ => return None,
        };
        let part_of_day = (clock.time() - NaiveTime::MIN).num_milliseconds() as f64 / 86_400_000.0;
        Some(Cell::Number(serial_day(clock.date())? + part_of_day, format))
    }
}

fn number_cell(value: &Value) -> Option<Cell<'static>> {
    let number = value.as_decimal()?;
    let digits = number.mantissa().unsigned_abs().to_string().trim_end_matches('0').len();
    let nearest = value.to_string().parse().ok().filter(|_| digits <= MAX_DIGITS)?;
    Some(Cell::Number(nearest, NumberFormat::Places(number.scale())))
}

/// Excel's number for a day. It takes 1900 for a leap year, so earlier days have none that all programs agree on.
fn serial_day(day: NaiveDate) -> Option<f64> {
    let serial = (day - NaiveDate::from_ymd_opt(1899, 12, 30)?).num_days();
    (serial > 60 && day.year() <= 9999).then_some(serial as f64)
}

impl Encoder for Xlsx {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        let is_too_long = |value: &Value| matches!(value, Value::Text(text) | Value::Json(text) if text.encode_utf16().count() > MAX_CELL_CHARACTERS);
        if let Some((name, _)) = item.iter().find(|(_, value)| is_too_long(value)) {
            return Err(Error::invalid(format_args!(
                "field `{name}` is too wide: an Excel cell holds 32,767 characters"
            )));
        }
        spool(&item.iter().map(|(_, value)| value).collect::<Vec<_>>(), out)
    }
}

impl FileFormat for Xlsx {
    fn begin(&mut self, fields: &Fields, out: &mut Vec<u8>) -> Result<Vec<String>> {
        if fields.iter().len() > MAX_COLUMNS {
            return Err(Error::fatal("an Excel sheet holds at most 16,384 columns"));
        }
        if fields.names().any(|name| name.encode_utf16().count() > MAX_CELL_CHARACTERS) {
            return Err(Error::fatal("a field's name is too wide: an Excel cell holds 32,767 characters"));
        }
        spool(&fields.names().map(Value::from).collect::<Vec<_>>(), out)?;
        Ok(fields.names().map(String::from).collect())
    }

    fn check_count(&self, items: u64) -> Result<()> {
        match items {
            0..=MAX_ITEMS => Ok(()),
            _ => {
                Err(Error::fatal("Excel's limit is 1,048,576 rows to a sheet").hint("write CSV, or partition the step"))
            }
        }
    }

    fn is_spooled(&self) -> bool {
        true
    }

    fn package(&self, spool: &File, built: &Path) -> Result<()> {
        // Half a workbook is of no use, and may be what fills the disk.
        self.build(spool, built).inspect_err(|_| drop(fs::remove_file(built)))
    }
}
