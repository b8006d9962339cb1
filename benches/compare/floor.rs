//! The floor: the work as a plain single-threaded loop, with no checkpoints and no way to restart.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use csv::{ReaderBuilder, StringRecord, WriterBuilder};
use rusqlite::{Connection, params};
use rust_decimal::Decimal;

use crate::Result;

/// Its name in the results.
pub const NAME: &str = "floor";

const BUFFER_BYTES: usize = 1 << 16;

/// An order that was kept, with what was worked out for it.
struct Finished<'a> {
    order: &'a StringRecord,
    country: &'a str,
    qty: i64,
    price: Decimal,
    total: Decimal,
}

/// This program again, as a process that only calls [`run`].
pub fn command(output: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--debug", "--floor", output]);
    Ok(command)
}

/// Writes the finished rows to a CSV file, or to the existing table `orders` of a `.db` file.
pub fn run(input: &Path, output: &Path) -> Result<()> {
    if output.extension().is_some_and(|extension| extension == "db") {
        write_sqlite(input, output)
    } else {
        write_csv(input, output)
    }
}

fn write_csv(input: &Path, output: &Path) -> Result<()> {
    let mut writer = WriterBuilder::new().buffer_capacity(BUFFER_BYTES).from_path(output)?;
    writer.write_record(["id", "customer", "date", "country", "status", "qty", "price", "note", "total"])?;
    let mut digits = String::new();
    for_each_finished(input, |Finished { order, country, total, .. }| {
        digits.clear();
        write!(digits, "{total}")?;
        let row = [&order[0], &order[1], &order[2], country, &order[4], &order[5], &order[6], &order[7], &digits];
        Ok(writer.write_record(row)?)
    })?;
    Ok(writer.flush()?)
}

fn write_sqlite(input: &Path, output: &Path) -> Result<()> {
    let connection = Connection::open(output)?;
    let transaction = connection.unchecked_transaction()?;
    let mut insert = connection.prepare("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for_each_finished(input, |Finished { order, country, qty, price, total }| {
        let id: i64 = order[0].parse()?;
        let (price, total) = (nearest_float(price), nearest_float(total));
        insert.execute(params![id, &order[1], &order[2], country, &order[4], qty, price, &order[7], total])?;
        Ok(())
    })?;
    Ok(transaction.commit()?)
}

fn for_each_finished(input: &Path, mut write: impl FnMut(Finished) -> Result<()>) -> Result<()> {
    let mut reader = ReaderBuilder::new().buffer_capacity(BUFFER_BYTES).from_path(input)?;
    let mut order = StringRecord::new();
    let mut country = String::new();
    while reader.read_record(&mut order)? {
        if &order[4] == "cancelled" {
            continue;
        }
        order[3].clone_into(&mut country);
        country.make_ascii_uppercase();
        let qty: i64 = order[5].parse()?;
        let price: Decimal = order[6].parse()?;
        write(Finished { order: &order, country: &country, qty, price, total: Decimal::from(qty) * price })?;
    }
    Ok(())
}

/// What a NUMERIC column would make of the decimal's text, without the cost of parsing it.
fn nearest_float(amount: Decimal) -> f64 {
    amount.mantissa() as f64 / 10_u64.pow(amount.scale()) as f64
}
