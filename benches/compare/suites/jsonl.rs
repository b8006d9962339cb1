//! W1 with the orders as JSON Lines.

use std::path::Path;

use super::Setup;
use crate::orders::{self, CSV_OUTPUT, JSON_LINES_INPUT, Orders};
use crate::peers::duckdb;
use crate::race::Race;
use crate::target::Target::{AtMost, Under};
use crate::{Result, agree, product};

pub fn run(setup: &Setup) -> Result<()> {
    let expected = Orders::generate(setup.folder, setup.rows)?.expected;
    orders::write_json_lines(setup.folder, setup.rows)?;
    let check = |folder: &Path| agree::csv(&expected, &folder.join(CSV_OUTPUT));

    let mut race = Race::default();
    race.enter(product::NAME, |folder| product::CURRENT.job(folder, &product::csv_step_from(JSON_LINES_INPUT)), check);
    if let Some(shell) = duckdb::find() {
        race.enter(duckdb::NAME, move |_| Ok(duckdb::finish_json_lines(&shell)), check);
    }

    let medians = race.run(setup)?;
    AtMost(0.9).judge("batch-tui / DuckDB", medians.ratio(product::NAME, duckdb::NAME));
    Under(64.0).judge("peak MB", medians.of(product::NAME).map(|cost| cost.peak));
    Ok(())
}
