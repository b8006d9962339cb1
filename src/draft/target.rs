//! Where a draft writes.

use std::path::Path;

use super::{
    reading::{Format, Reading, stem_and_extension},
    yaml::Lines,
};
use crate::{
    db::Address,
    domain::{Error, Result, mask_passwords},
    store::real_path,
};

pub(super) struct Target {
    /// A path or a URL, as it was given.
    pub place: String,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File(Format),
    Sqlite,
    Server,
}

impl Target {
    pub fn new(into: Option<&str>, reading: &Reading) -> Result<Self> {
        let place = into.map_or_else(|| format!("{}.db", stem_and_extension(&reading.path).0), String::from);
        let is_server = Address::new(&place, Path::new("")).is_ok_and(|address| address.file().is_none());
        let kind = match stem_and_extension(&place).1.as_str() {
            _ if is_server => Kind::Server,
            "db" | "sqlite" | "sqlite3" => Kind::Sqlite,
            other => Kind::File(Format::of_extension(other).ok_or_else(|| {
                Error::fatal(format_args!("--into {} names no format", mask_passwords(&place))).hint(
                    "give a database's URL, or a file that ends in .db, .csv, .tsv, .json, .jsonl, .parquet, .xlsx or .xml",
                )
            })?),
        };
        if real_path(&std::path::absolute(&place)?) == real_path(&std::path::absolute(&reading.path)?) {
            return Err(
                Error::fatal(format_args!("the job would write over {place}")).hint("name another file with --into")
            );
        }
        Ok(Self { place, kind })
    }

    /// How many significant digits a decimal keeps there.
    pub fn exact_digits(&self) -> usize {
        if matches!(self.kind, Kind::Sqlite | Kind::File(Format::Xlsx)) { 15 } else { 28 }
    }

    pub fn is_database(&self) -> bool {
        !matches!(self.kind, Kind::File(_))
    }

    /// The writer. `place` is a template.
    pub fn lines(&self, place: &str, name: &str) -> Lines {
        let mut options = Lines::default();
        let Kind::File(format) = self.kind else {
            options.set("db", place);
            options.set("table", name);
            options.push("create: true");
            options.comment("Each run adds its rows. With upsert: [FIELD], they replace those with the same FIELD.");
            return options.under("sql");
        };
        options.set("path", place);
        if format == Format::Xml {
            options.set("root", name);
            options.set("element", "item");
        }
        if stem_and_extension(&self.place).1 == "tsv" {
            options.set("delimiter", "tab");
        }
        options.under(format.key())
    }
}
