//! W1: orders from a CSV file to a CSV file.

use std::path::Path;

use super::Setup;
use crate::orders::{CSV_OUTPUT, Orders};
use crate::peers::duckdb::{self, Memory};
use crate::peers::spring_batch::{self, SpringBatch};
use crate::peers::{miller, polars};
use crate::race::Race;
use crate::target::Target::{AtLeast, AtMost, Under};
use crate::{Result, agree, command, floor, product};

const SMALL_CHUNKS: &str = "batch-tui, chunks of 10";

/// Spring Batch syncs on every chunk or never, and batch-tui a few times a second. Never is the harder to beat.
pub const SPRING_REPOSITORY: &str = "jdbc:sqlite:repository.db?journal_mode=WAL&synchronous=NORMAL";

pub fn run(setup: &Setup) -> Result<()> {
    let orders = Orders::generate(setup.folder, setup.rows)?;
    let check = |folder: &Path| agree::csv(&orders.expected, &folder.join(CSV_OUTPUT));

    let mut race = Race::default();
    for build in setup.builds() {
        race.enter(build.name, move |folder| build.job(folder, &product::csv_step()), check);
    }
    race.enter(SMALL_CHUNKS, |folder| product::CURRENT.job(folder, &(product::csv_step() + "    size: 10\n")), check);
    race.enter(floor::NAME, |_| floor::command(CSV_OUTPUT), check);
    if let Some(shell) = duckdb::find() {
        for (name, memory) in [(duckdb::NAME, Memory::Default), (duckdb::FRUGAL, Memory::Frugal)] {
            let shell = shell.clone();
            race.enter(name, move |_| Ok(duckdb::finish_csv(&shell, memory)), check);
        }
    }
    if polars::find() {
        race.enter(polars::NAME, |_| Ok(polars::command()), check);
    }
    if miller::find() {
        let check = |folder: &Path| agree::csv(&orders.expected, &folder.join(command::STDOUT));
        race.enter(miller::NAME, |_| Ok(miller::command()), check);
    }
    if let Some(job) = SpringBatch::build()? {
        race.enter(spring_batch::NAME, move |_| Ok(job.command(SPRING_REPOSITORY, Some(CSV_OUTPUT))), check);
    }

    let medians = race.run(setup)?;
    AtMost(0.9).judge("batch-tui / Polars", medians.ratio(product::NAME, polars::NAME));
    AtMost(0.5).judge(
        "batch-tui / the faster DuckDB",
        medians.ratio_to_fastest(product::NAME, &[duckdb::NAME, duckdb::FRUGAL]),
    );
    AtMost(1.0 / 3.0).judge("batch-tui / Miller", medians.ratio(product::NAME, miller::NAME));
    AtLeast(10.0).judge("Spring Batch / batch-tui", medians.ratio(spring_batch::NAME, product::NAME));
    AtMost(1.5).judge("chunks of 10 / chunks of 1,000", medians.ratio(SMALL_CHUNKS, product::NAME));
    Under(64.0).judge("peak MB", medians.of(product::NAME).map(|cost| cost.peak));
    setup.judge_against_baseline(product::NAME, medians.ratio(product::NAME, product::BASELINE));
    Ok(())
}
