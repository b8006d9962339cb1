//! Checks an output against the right one, row by row and in order. Only the quoting may differ.

use std::path::Path;

use csv::{ReaderBuilder, StringRecord};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};

use crate::Result;

/// Checks a CSV file, header included.
pub fn csv(expected: &Path, found: &Path) -> Result<()> {
    compare(records(expected)?, records(found)?)
}

/// Checks a CSV file against rows that are worked out as they are needed, the header first.
pub fn csv_with_rows(expected: impl Iterator<Item = Vec<String>>, found: &Path) -> Result<()> {
    compare(expected.map(|row| Ok(row.into())), records(found)?)
}

/// Checks the table `orders` of a SQLite file.
pub fn sqlite(expected: &Path, found: &Path) -> Result<()> {
    let connection = Connection::open(found)?;
    let mut query = connection.prepare("SELECT * FROM orders ORDER BY id")?;
    let header = StringRecord::from_iter(query.column_names());
    let rows = query.query_and_then([], |row| (0..header.len()).map(|column| cell(row, &header, column)).collect())?;
    compare(records(expected)?, std::iter::once(Ok(header.clone())).chain(rows))
}

fn cell(row: &Row, header: &StringRecord, column: usize) -> Result<String> {
    if matches!(&header[column], "price" | "total") {
        // NUMERIC drops trailing zeros. Restore them, but don't round away an inexact product.
        let amount: f64 = row.get(column)?;
        let padded = format!("{amount:.2}");
        return Ok(if padded.parse() == Ok(amount) { padded } else { amount.to_string() });
    }
    match row.get_ref(column)? {
        ValueRef::Integer(number) => Ok(number.to_string()),
        other => Ok(other.as_str()?.to_owned()),
    }
}

fn records(path: &Path) -> Result<impl Iterator<Item = Result<StringRecord>>> {
    let reader = ReaderBuilder::new().has_headers(false).from_path(path);
    let reader = reader.map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(reader.into_records().map(|record| Ok(record?)))
}

fn compare(
    mut expected: impl Iterator<Item = Result<StringRecord>>,
    mut found: impl Iterator<Item = Result<StringRecord>>,
) -> Result<()> {
    let mut line = 1_u64;
    loop {
        match (expected.next().transpose()?, found.next().transpose()?) {
            (None, None) => return Ok(()),
            (expected, found) if expected == found => line += 1,
            (expected, found) => {
                let [expected, found] = [expected, found].map(describe);
                return Err(format!("line {line} disagrees\n  expected {expected}\n  found    {found}").into());
            }
        }
    }
}

fn describe(record: Option<StringRecord>) -> String {
    record.map_or_else(|| "no more rows".to_owned(), |record| format!("{:?}", Vec::from_iter(&record)))
}
