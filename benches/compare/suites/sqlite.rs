//! W2: orders from a CSV file to a SQLite table with an integer key.

use std::path::Path;

use rusqlite::Connection;

use super::Setup;
use crate::orders::{INPUT, Orders, SQLITE_OUTPUT};
use crate::peers::spring_batch::{self, SpringBatch};
use crate::peers::sqlite_shell;
use crate::race::Race;
use crate::target::Target::{AtLeast, AtMost};
use crate::{Result, agree, floor, product};

const TABLE: &str = "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, date TEXT, country TEXT, status TEXT,
    qty INTEGER, price NUMERIC, note TEXT, total NUMERIC)";

// Each contender gets the journal that suits it: a log syncs once a commit, but writes every page twice.
const JOURNAL_FOR_CHUNKS: &str = "WAL";
const JOURNAL_FOR_ONE_COMMIT: &str = "DELETE";

pub fn run(setup: &Setup) -> Result<()> {
    let orders = Orders::generate(setup.folder, setup.rows)?;
    let check = |folder: &Path| agree::sqlite(&orders.expected, &folder.join(SQLITE_OUTPUT));
    let writer = format!("sql: {{db: {SQLITE_OUTPUT}, table: orders}}");
    let step = &product::orders_step(INPUT, "id: int, qty: int, price: decimal", &writer);

    let mut race = Race::default();
    for build in setup.builds() {
        race.enter(build.name, move |folder| create(folder, JOURNAL_FOR_CHUNKS).and(build.job(folder, step)), check);
    }
    race.enter(floor::NAME, |folder| create(folder, JOURNAL_FOR_ONE_COMMIT).and(floor::command(SQLITE_OUTPUT)), check);
    if sqlite_shell::find() {
        let prepare = |folder: &Path| create(folder, JOURNAL_FOR_ONE_COMMIT).map(|()| sqlite_shell::command());
        race.enter(sqlite_shell::NAME, prepare, check);
    }
    if let Some(job) = SpringBatch::build()? {
        // The job needs no generated keys, so the driver is spared looking for them.
        let url = format!("jdbc:sqlite:{SQLITE_OUTPUT}?synchronous=NORMAL&jdbc.get_generated_keys=false");
        let prepare = move |folder: &Path| create(folder, JOURNAL_FOR_CHUNKS).map(|()| job.command(&url, None));
        race.enter(spring_batch::NAME, prepare, check);
    }

    let medians = race.run(setup)?;
    AtMost(1.1).judge("batch-tui / floor", medians.ratio(product::NAME, floor::NAME));
    AtLeast(4.0).judge("Spring Batch / batch-tui", medians.ratio(spring_batch::NAME, product::NAME));
    setup.judge_against_baseline(product::NAME, medians.ratio(product::NAME, product::BASELINE));
    Ok(())
}

fn create(folder: &Path, journal: &str) -> Result<()> {
    let connection = Connection::open(folder.join(SQLITE_OUTPUT))?;
    connection.pragma_update(None, "journal_mode", journal)?;
    Ok(connection.execute_batch(TABLE)?)
}
