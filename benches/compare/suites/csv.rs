//! W1: orders from a CSV file to a CSV file.

use std::path::Path;

use super::Setup;
use crate::orders::{CSV_OUTPUT, Orders};
use crate::peers::spring_batch::{self, SpringBatch};
use crate::peers::{duckdb, miller};
use crate::race::Race;
use crate::target::Target::{AtLeast, AtMost};
use crate::{Result, agree, command, floor, product};

const SMALL_CHUNKS: &str = "batch-tui, chunks of 10";

/// Spring Batch syncs on every chunk or never, and batch-tui a few times a second. Never is the harder to beat.
const SPRING_REPOSITORY: &str = "jdbc:sqlite:repository.db?journal_mode=WAL&synchronous=NORMAL";

pub fn run(setup: &Setup) -> Result<()> {
    let orders = Orders::generate(setup.folder, setup.rows)?;
    let check = |folder: &Path| agree::csv(&orders.expected, &folder.join(CSV_OUTPUT));

    let mut race = Race::default();
    race.enter(product::NAME, |folder| product::job(folder, &product::csv_step()), check);
    race.enter(SMALL_CHUNKS, |folder| product::job(folder, &(product::csv_step() + "    size: 10\n")), check);
    race.enter(floor::NAME, |_| floor::command(CSV_OUTPUT), check);
    if let Some(shell) = duckdb::find() {
        race.enter(duckdb::NAME, move |_| Ok(duckdb::command(&shell)), check);
    }
    if miller::find() {
        let check = |folder: &Path| agree::csv(&orders.expected, &folder.join(command::STDOUT));
        race.enter(miller::NAME, |_| Ok(miller::command()), check);
    }
    if let Some(job) = SpringBatch::build()? {
        race.enter(spring_batch::NAME, move |_| Ok(job.command(SPRING_REPOSITORY, Some(CSV_OUTPUT))), check);
    }

    let medians = race.run(setup)?;
    AtMost(0.9).judge("batch-tui / DuckDB", medians.ratio(product::NAME, duckdb::NAME));
    AtMost(1.0 / 3.0).judge("batch-tui / Miller", medians.ratio(product::NAME, miller::NAME));
    AtLeast(10.0).judge("Spring Batch / batch-tui", medians.ratio(spring_batch::NAME, product::NAME));
    AtMost(1.5).judge("chunks of 10 / chunks of 1,000", medians.ratio(SMALL_CHUNKS, product::NAME));
    Ok(())
}
