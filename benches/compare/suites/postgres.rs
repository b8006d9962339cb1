//! W3: orders from a CSV file to a PostgreSQL table with an integer key.

use std::path::Path;

use super::Setup;
use crate::orders::{CSV_OUTPUT, EXPECTED, INPUT, Orders};
use crate::peers::spring_batch::{self, SpringBatch};
use crate::postgres_server::Server;
use crate::race::Race;
use crate::target::Target::{AtLeast, AtMost};
use crate::{Result, agree, command, product};

const COPY: &str = "psql \\copy of the finished rows";

const FRESH_TABLE: &str = "DROP SCHEMA public CASCADE; CREATE SCHEMA public;
    CREATE TABLE orders (id bigint PRIMARY KEY, customer text, date date, country text, status text,
      qty integer, price numeric(8, 2), note text, total numeric(12, 2))";

pub fn run(setup: &Setup) -> Result<()> {
    let Some(server) = &Server::start()? else { return Ok(()) };
    let orders = Orders::generate(setup.folder, setup.rows)?;
    let check = |folder: &Path| {
        let dump = "COPY (SELECT * FROM orders ORDER BY id) TO STDOUT (FORMAT csv, HEADER)";
        command::output(server.psql().args(["-c", dump, "-o"]).arg(folder.join(CSV_OUTPUT)))?;
        agree::csv(&orders.expected, &folder.join(CSV_OUTPUT))
    };
    let writer = format!("sql: {{db: {:?}, table: orders}}", server.url());
    let step = &product::orders_step(INPUT, "id: int, date: date, qty: int, price: decimal", &writer);
    let copy = || {
        let mut psql = server.psql();
        psql.args(["-c", &format!("\\copy orders FROM '{EXPECTED}' (FORMAT csv, HEADER)")]);
        psql
    };

    let mut race = Race::default();
    for build in setup.builds() {
        race.enter(build.name, move |folder| reset(server).and(build.job(folder, step)), check);
    }
    race.enter(COPY, |_| reset(server).map(|()| copy()), check);
    if let Some(job) = SpringBatch::build()? {
        // Sends a chunk as multi-row inserts.
        let url = server.jdbc_url() + "&reWriteBatchedInserts=true";
        race.enter(spring_batch::NAME, move |_| reset(server).map(|()| job.command(&url, None)), check);
    }

    println!("CPU and memory are the client's, without the server's");
    let medians = race.run(setup)?;
    AtMost(1.5).judge("batch-tui / \\copy", medians.ratio(product::NAME, COPY));
    AtLeast(4.0).judge("Spring Batch / batch-tui", medians.ratio(spring_batch::NAME, product::NAME));
    setup.judge_against_baseline(product::NAME, medians.ratio(product::NAME, product::BASELINE));
    Ok(())
}

/// Empties the database, and checkpoints so that no run inherits the dirty pages of another.
fn reset(server: &Server) -> Result<()> {
    command::output(server.psql().args(["-c", FRESH_TABLE, "-c", "CHECKPOINT"])).map(drop)
}
