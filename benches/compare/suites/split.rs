//! The orders into 1,000 files against one, on the usual input and on ten times as much.

use std::fs;
use std::path::Path;

use csv::StringRecord;

use super::Setup;
use crate::orders::{CSV_OUTPUT, Orders};
use crate::race::Race;
use crate::target::Target::{AtMost, Under};
use crate::{Result, agree, product};

const ONE: &str = "one file";
const MANY: &str = "1,000 files";

/// A customer is `customer-` and six random digits, so the last three deal the orders out evenly and unsorted.
const WRITER: &str = r#"csv: {path: "out/${{ file.key }}.csv", split: {by: "substr(customer, 13)"}}"#;
const KEY_START: usize = 12;
const FILES: usize = 1000;

pub fn run(setup: &Setup) -> Result<()> {
    let orders = Orders::generate(setup.folder, setup.rows)?;
    let step = product::orders_step(crate::orders::INPUT, "qty: int, price: decimal", WRITER);
    let mut race = Race::default();
    race.enter(
        ONE,
        |folder| product::CURRENT.job(folder, &product::csv_step()),
        |folder| agree::csv(&orders.expected, &folder.join(CSV_OUTPUT)),
    );
    race.enter(
        MANY,
        |folder| product::CURRENT.job(folder, &step),
        |folder| check(&orders.expected, &folder.join("out")),
    );

    let medians = race.run(setup)?;
    AtMost(1.5).judge("1,000 files / one", medians.ratio(MANY, ONE));
    Under(128.0).judge("peak MB, 1,000 files", medians.of(MANY).map(|cost| cost.peak));
    Ok(())
}

pub fn run_at_scale(setup: &Setup) -> Result<()> {
    run(&Setup { rows: setup.rows * 10, ..*setup })
}

/// How many rows a file has, and a hash of them in order. Comparing those needs only one file open at a time.
#[derive(Clone, Copy, Default, PartialEq)]
struct Digest(u64, u64);

impl Digest {
    fn add(&mut self, row: &StringRecord) {
        let hash = row.iter().fold(self.1, |hash, field| xxhash_rust::xxh3::xxh3_64_with_seed(field.as_bytes(), hash));
        *self = Self(self.0 + 1, hash);
    }
}

fn check(expected: &Path, folder: &Path) -> Result<()> {
    let (mut reader, mut digests) = (csv::Reader::from_path(expected)?, vec![Digest::default(); FILES]);
    let header = reader.headers()?.clone();
    for row in reader.records() {
        let row = row?;
        digests[row[1][KEY_START..].parse::<usize>()?].add(&row);
    }
    let wanted: Vec<_> = digests.into_iter().enumerate().filter(|(_, digest)| digest.0 > 0).collect();
    for (key, digest) in &wanted {
        let (mut reader, mut found) =
            (csv::Reader::from_path(folder.join(format!("{key:03}.csv")))?, Digest::default());
        reader.records().try_for_each(|row| row.map(|row| found.add(&row)))?;
        if found != *digest || *reader.headers()? != header {
            return Err(format!("{key:03}.csv has {} rows, and they are not the {} expected", found.0, digest.0).into());
        }
    }
    match fs::read_dir(folder)?.count() {
        count if count == wanted.len() => Ok(()),
        count => Err(format!("there are {count} files, expected {}", wanted.len()).into()),
    }
}
