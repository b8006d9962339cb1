//! The orders that contenders read, and the rows that they must turn them into.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Result, floor, interrupt};

/// The input, as seen from the folder of a run. A relative path needs no quoting in YAML, SQL or psql.
pub const INPUT: &str = "../orders.csv";
/// The same orders as JSON Lines.
pub const JSON_LINES_INPUT: &str = "../orders.jsonl";
/// The same orders as XML.
pub const XML_INPUT: &str = "../orders.xml";
/// The same orders as Parquet.
pub const PARQUET_INPUT: &str = "../orders.parquet";
/// What a run writes when the work ends in a Parquet file.
pub const PARQUET_OUTPUT: &str = "out.parquet";
/// The finished rows, as seen from the folder of a run.
pub const EXPECTED: &str = "../expected.csv";
/// What a run writes when the work ends in a CSV file.
pub const CSV_OUTPUT: &str = "out.csv";
/// What a run writes when the work ends in SQLite.
pub const SQLITE_OUTPUT: &str = "out.db";

/// The names of an order's fields.
pub const HEADER: [&str; 8] = ["id", "customer", "date", "country", "status", "qty", "price", "note"];

const COUNTRIES: [&str; 8] = ["de", "fr", "gb", "us", "jp", "br", "in", "se"];
const STATUSES: [&str; 10] =
    ["cancelled", "new", "new", "paid", "paid", "paid", "shipped", "shipped", "shipped", "returned"];
// Two need quoting. None is empty, because the peers differ on whether an empty cell is null.
const NOTES: [&str; 10] = [
    "leave at the door",
    "call before delivery",
    "gift wrap please",
    "second attempt",
    "no signature needed",
    "deliver after six",
    "hold at the café",
    "repeat of last order",
    "fragile, keep upright",
    "ring \"Flat 2\" twice",
];

/// The paths of a generated input and of the floor's answer to it.
pub struct Orders {
    /// The orders.
    pub input: PathBuf,
    /// The finished rows, as CSV.
    pub expected: PathBuf,
}

impl Orders {
    /// Writes `rows` orders, the same ones every time, into `folder`, where [`INPUT`] and [`EXPECTED`] look for them.
    pub fn generate(folder: &Path, rows: u64) -> Result<Self> {
        let (input, expected) = (write_csv(folder, rows)?, folder.join("expected.csv"));
        floor::run(&input, &expected)?;
        Ok(Self { input, expected })
    }
}

/// Writes only the orders, and returns their path.
pub fn write_csv(folder: &Path, rows: u64) -> Result<PathBuf> {
    write_table(folder, "orders", HEADER, (1..=rows).map(order))
}

/// Writes `NAME.csv`, says how large it is, and returns its path.
pub fn write_table<const N: usize>(
    folder: &Path,
    name: &str,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result<PathBuf> {
    let path = folder.join(name).with_extension("csv");
    let (mut writer, mut count) = (csv::Writer::from_path(&path)?, 0_u64);
    writer.write_record(header)?;
    for row in rows {
        interrupt::check()?;
        writer.write_record(row)?;
        count += 1;
    }
    writer.flush()?;
    println!("{count} {name}, {:.1} MB", fs::metadata(&path)?.len() as f64 / 1e6);
    Ok(path)
}

/// Writes the orders where [`JSON_LINES_INPUT`] looks for them, with their numbers as JSON numbers.
pub fn write_json_lines(folder: &Path, rows: u64) -> Result<()> {
    let path = folder.join("orders.jsonl");
    let mut file = BufWriter::new(File::create(&path)?);
    for [id, customer, date, country, status, qty, price, note] in (1..=rows).map(order) {
        interrupt::check()?;
        let note = serde_json::to_string(&note)?;
        write!(file, r#"{{"id":{id},"customer":"{customer}","date":"{date}","country":"{country}","#)?;
        writeln!(file, r#""status":"{status}","qty":{qty},"price":{price},"note":{note}}}"#)?;
    }
    file.flush()?;
    println!("as JSON Lines, {:.1} MB", fs::metadata(&path)?.len() as f64 / 1e6);
    Ok(())
}

/// Writes the orders where [`XML_INPUT`] looks for them: one on each line, with a child for each field.
pub fn write_xml(folder: &Path, rows: u64) -> Result<()> {
    let path = folder.join("orders.xml");
    let mut file = BufWriter::new(File::create(&path)?);
    writeln!(file, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<orders>")?;
    for fields in (1..=rows).map(order) {
        interrupt::check()?;
        write!(file, "<order>")?;
        for (name, value) in HEADER.iter().zip(fields) {
            write!(file, "<{name}>{}</{name}>", quick_xml::escape::escape(value))?;
        }
        writeln!(file, "</order>")?;
    }
    writeln!(file, "</orders>")?;
    file.flush()?;
    println!("as XML, {:.1} MB", fs::metadata(&path)?.len() as f64 / 1e6);
    Ok(())
}

/// The order with this id, in the order of [`HEADER`].
pub fn order(id: u64) -> [String; 8] {
    let mut draws = 0;
    let mut below = |limit: usize| {
        draws += 1;
        (xxh3_64_with_seed(&id.to_le_bytes(), draws) % limit as u64) as usize
    };
    [
        id.to_string(),
        format!("customer-{:06}", below(200_000)),
        format!("2026-{:02}-{:02}", 1 + below(12), 1 + below(28)),
        COUNTRIES[below(COUNTRIES.len())].to_owned(),
        STATUSES[below(STATUSES.len())].to_owned(),
        (1 + below(20)).to_string(),
        format!("{}.{:02}", 1 + below(500), below(100)),
        NOTES[below(NOTES.len())].to_owned(),
    ]
}
