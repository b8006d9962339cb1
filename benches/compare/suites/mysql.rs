//! Orders from a CSV file to a MariaDB table with an integer key.

use std::fs;
use std::path::Path;

use super::Setup;
use crate::mariadb_server::Server;
use crate::orders::{CSV_OUTPUT, EXPECTED, INPUT, Orders};
use crate::peers::spring_batch::{self, SpringBatch};
use crate::race::Race;
use crate::target::Target::{AtLeast, AtMost, Under};
use crate::{Result, agree, command, product};

const LOAD_DATA: &str = "LOAD DATA of the finished rows";

const FRESH_TABLE: &str = "DROP DATABASE IF EXISTS shop; CREATE DATABASE shop CHARACTER SET utf8mb4;
    CREATE TABLE shop.orders (id bigint PRIMARY KEY, customer varchar(100), date date, country varchar(20),
      status varchar(20), qty integer, price decimal(8, 2), note varchar(200), total decimal(12, 2)) ENGINE = InnoDB";

const AS_CSV: &str = r#"SELECT 'id,customer,date,country,status,qty,price,note,total';
    SELECT concat_ws(',', id, concat('"', replace(customer, '"', '""'), '"'), date, country, status, qty, price,
      concat('"', replace(note, '"', '""'), '"'), total) FROM shop.orders ORDER BY id"#;

pub fn run(setup: &Setup) -> Result<()> {
    let Some(server) = &Server::start()? else { return Ok(()) };
    let orders = Orders::generate(setup.folder, setup.rows)?;
    let reset = || command::output(&mut server.client(FRESH_TABLE)).map(drop);
    let check = |folder: &Path| {
        fs::write(folder.join(CSV_OUTPUT), command::output(&mut server.client(AS_CSV))? + "\n")?;
        agree::csv(&orders.expected, &folder.join(CSV_OUTPUT))
    };
    let writer = format!("sql: {{db: {:?}, table: orders}}", server.url());
    let step = &product::orders_step(INPUT, "id: int, date: date, qty: int, price: decimal", &writer);
    let load_data = format!(
        "LOAD DATA LOCAL INFILE '{EXPECTED}' INTO TABLE shop.orders CHARACTER SET utf8mb4
         FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' ESCAPED BY '' IGNORE 1 LINES"
    );

    let mut race = Race::default();
    race.enter(product::NAME, |folder| reset().and(product::CURRENT.job(folder, step)), check);
    race.enter(LOAD_DATA, |_| reset().map(|()| server.client(&load_data)), check);
    if let Some(job) = SpringBatch::build()? {
        // Sends a chunk as multi-row inserts.
        let url = server.jdbc_url() + "&rewriteBatchedStatements=true";
        race.enter(spring_batch::NAME, move |_| reset().map(|()| job.command(&url, None)), check);
    }

    println!("CPU and memory are the client's, without the server's");
    let medians = race.run(setup)?;
    AtMost(2.0).judge("batch-tui / LOAD DATA", medians.ratio(product::NAME, LOAD_DATA));
    AtLeast(3.0).judge("Spring Batch / batch-tui", medians.ratio(spring_batch::NAME, product::NAME));
    Under(128.0).judge("peak MB", medians.of(product::NAME).map(|cost| cost.peak));
    Ok(())
}
