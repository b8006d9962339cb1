//! Orders to Parquet and back, and W1 from XML; and the memory that each takes for ten times as many.

use std::fs;
use std::path::{Path, PathBuf};

use super::Setup;
use crate::orders::{self, CSV_OUTPUT, INPUT, Orders, PARQUET_INPUT, PARQUET_OUTPUT, XML_INPUT};
use crate::peers::duckdb;
use crate::peers::spring_batch::{self, SpringBatch};
use crate::product::{self, CURRENT, NAME};
use crate::race::{Medians, Race, label};
use crate::target::Target::{AtLeast, AtMost, Under};
use crate::{Result, agree, command};

const TO_PARQUET: &str = "CSV to Parquet";
const FROM_PARQUET: &str = "Parquet to CSV";
const FROM_XML: &str = "XML to CSV";

pub fn run(setup: &Setup) -> Result<()> {
    let medians = race(setup, duckdb::find(), SpringBatch::build()?)?;
    for work in [TO_PARQUET, FROM_PARQUET] {
        let ratio = medians.ratio(&label(NAME, work), &label(duckdb::NAME, work));
        AtMost(1.5).judge(&format!("batch-tui / DuckDB, {work}"), ratio);
    }
    let ratio = medians.ratio(&label(spring_batch::NAME, FROM_XML), &label(NAME, FROM_XML));
    AtLeast(3.0).judge(&format!("Spring Batch / batch-tui, {FROM_XML}"), ratio);
    judge_memory(&medians);
    Ok(())
}

/// Once, and without the peers.
pub fn run_at_scale(setup: &Setup) -> Result<()> {
    race(&Setup { rows: setup.rows * 10, rounds: 1, ..*setup }, None, None).map(|medians| judge_memory(&medians))
}

fn judge_memory(medians: &Medians) {
    for work in [TO_PARQUET, FROM_PARQUET, FROM_XML] {
        Under(128.0).judge(&format!("peak MB, {work}"), medians.of(&label(NAME, work)).map(|cost| cost.peak));
    }
}

fn race(setup: &Setup, shell: Option<PathBuf>, spring: Option<SpringBatch>) -> Result<Medians> {
    let Orders { input, expected } = Orders::generate(setup.folder, setup.rows)?;
    orders::write_xml(setup.folder, setup.rows)?;
    let shell = shell.as_deref();
    write_parquet_input(setup.folder, shell)?;

    let is_input = |folder: &Path| agree::csv(&input, &folder.join(CSV_OUTPUT));
    let holds_input = |folder: &Path| {
        let reading = shell.map(|shell| Ok(duckdb::parquet_to_csv(shell, PARQUET_OUTPUT)));
        let mut reading = reading.unwrap_or_else(|| CURRENT.job(folder, &from_parquet(PARQUET_OUTPUT)))?;
        command::output(reading.current_dir(folder)).and_then(|_| is_input(folder))
    };
    let is_finished = |folder: &Path| agree::csv(&expected, &folder.join(CSV_OUTPUT));

    let mut race = Race::default();
    race.enter(&label(NAME, TO_PARQUET), |folder| CURRENT.job(folder, &to_parquet()), holds_input);
    race.enter(&label(NAME, FROM_PARQUET), |folder| CURRENT.job(folder, &from_parquet(PARQUET_INPUT)), is_input);
    race.enter(&label(NAME, FROM_XML), |folder| CURRENT.job(folder, &from_xml()), is_finished);
    if let Some(shell) = shell {
        race.enter(&label(duckdb::NAME, TO_PARQUET), move |_| Ok(duckdb::csv_to_parquet(shell)), holds_input);
        let prepare = move |_: &Path| Ok(duckdb::parquet_to_csv(shell, PARQUET_INPUT));
        race.enter(&label(duckdb::NAME, FROM_PARQUET), prepare, is_input);
    }
    if let Some(job) = spring {
        let prepare = move |_: &Path| Ok(job.command_for(XML_INPUT, super::csv::SPRING_REPOSITORY, Some(CSV_OUTPUT)));
        race.enter(&label(spring_batch::NAME, FROM_XML), prepare, is_finished);
    }
    race.run(setup)
}

/// DuckDB writes it if it is there, so that batch-tui doesn't read a layout of its own choosing.
fn write_parquet_input(suite: &Path, shell: Option<&Path>) -> Result<()> {
    let folder = suite.join("maker");
    fs::create_dir(&folder)?;
    let mut writing =
        shell.map_or_else(|| CURRENT.job(&folder, &to_parquet()), |shell| Ok(duckdb::csv_to_parquet(shell)))?;
    command::output(writing.current_dir(&folder))?;
    fs::rename(folder.join(PARQUET_OUTPUT), folder.join(PARQUET_INPUT))?;
    println!("as Parquet, {:.1} MB", fs::metadata(folder.join(PARQUET_INPUT))?.len() as f64 / 1e6);
    Ok(())
}

fn copy_step(reader: &str, writer: &str) -> String {
    format!("- {{id: orders, chunk: {{read: {{{reader}}}, write: [{{{writer}}}]}}}}\n")
}

fn to_parquet() -> String {
    let reader = format!("csv: {{path: {INPUT}, types: {{id: int, date: date, qty: int, price: decimal}}}}");
    copy_step(&reader, &format!("parquet: {{path: {PARQUET_OUTPUT}}}"))
}

fn from_parquet(path: &str) -> String {
    copy_step(&format!("parquet: {{path: {path}}}"), &format!("csv: {{path: {CSV_OUTPUT}}}"))
}

fn from_xml() -> String {
    product::csv_step_from(XML_INPUT).replacen("      csv:\n", "      xml:\n        items: order\n", 1)
}
