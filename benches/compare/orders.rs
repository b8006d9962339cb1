//! The orders that contenders read, and the rows that they must turn them into.

use std::fs;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Result, floor, interrupt};

/// The input, as seen from the folder of a run. A relative path needs no quoting in YAML, SQL or psql.
pub const INPUT: &str = "../orders.csv";
/// The finished rows, as seen from the folder of a run.
pub const EXPECTED: &str = "../expected.csv";
/// What a run writes when the work ends in a CSV file.
pub const CSV_OUTPUT: &str = "out.csv";
/// What a run writes when the work ends in SQLite.
pub const SQLITE_OUTPUT: &str = "out.db";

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
        let (input, expected) = (folder.join("orders.csv"), folder.join("expected.csv"));
        let mut writer = csv::Writer::from_path(&input)?;
        writer.write_record(["id", "customer", "date", "country", "status", "qty", "price", "note"])?;
        for id in 1..=rows {
            interrupt::check()?;
            writer.write_record(order(id))?;
        }
        writer.flush()?;
        floor::run(&input, &expected)?;
        println!("{rows} orders, {:.1} MB", fs::metadata(&input)?.len() as f64 / 1e6);
        Ok(Self { input, expected })
    }
}

fn order(id: u64) -> [String; 8] {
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
