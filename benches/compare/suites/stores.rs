//! W1 from MinIO, beside a local read and the bare download; and the memory for a large object, in both directions.

use std::fs;
use std::path::Path;

use super::Setup;
use crate::minio_server::Server;
use crate::orders::{CSV_OUTPUT, Orders};
use crate::race::Race;
use crate::target::Target::{AtMost, Under};
use crate::{Result, agree, command, product};

const LOCAL: &str = "local file";
const DOWNLOAD: &str = "curl, the download alone";
const FROM_MINIO: &str = "from MinIO";
const LARGE: &str = "5 times the rows, from and to MinIO";

pub fn run(setup: &Setup) -> Result<()> {
    let Some(server) = &Server::start(setup.folder)? else { return Ok(()) };
    let large_folder = setup.folder.join("large");
    fs::create_dir(&large_folder)?;
    let (usual, large) =
        (Orders::generate(setup.folder, setup.rows)?, Orders::generate(&large_folder, setup.rows * 5)?);
    for (key, orders) in [("orders.csv", &usual), ("large.csv", &large)] {
        command::output(server.curl(key).arg("-T").arg(&orders.input))?;
    }
    let check = |folder: &Path| agree::csv(&usual.expected, &folder.join(CSV_OUTPUT));
    let job = |folder: &Path, step: &str| Ok(server.admit(product::CURRENT.job(folder, step)?));
    let both_ways = product::csv_step_from("s3://bench/large.csv").replace(CSV_OUTPUT, "s3://bench/out.csv");

    let mut race = Race::default();
    race.enter(LOCAL, |folder| job(folder, &product::csv_step()), check);
    race.enter(FROM_MINIO, |folder| job(folder, &product::csv_step_from("s3://bench/orders.csv")), check);
    let download = |_: &Path| {
        let mut curl = server.curl("orders.csv");
        curl.args(["-o", "/dev/null", "-w", "%{size_download}"]);
        Ok(curl)
    };
    race.enter(DOWNLOAD, download, |folder| {
        let is_whole = fs::read_to_string(folder.join(command::STDOUT))? == usual.input.metadata()?.len().to_string();
        if is_whole { Ok(()) } else { Err("the download is not whole".into()) }
    });
    race.enter(
        LARGE,
        |folder| job(folder, &both_ways),
        |folder| {
            command::output(server.curl("out.csv").arg("-o").arg(folder.join(CSV_OUTPUT)))?;
            command::output(server.curl("out.csv").args(["-X", "DELETE"]))?;
            agree::csv(&large.expected, &folder.join(CSV_OUTPUT))
        },
    );

    let medians = race.run(setup)?;
    let wall = |name| Some(medians.of(name)?.wall);
    let ratio = || Some(wall(FROM_MINIO)? / (wall(LOCAL)? + wall(DOWNLOAD)?));
    AtMost(1.3).judge("from MinIO / (local + download)", ratio());
    Under(128.0).judge("peak MB", medians.of(FROM_MINIO).map(|cost| cost.peak));
    Under(128.0).judge("peak MB, 5 times the rows", medians.of(LARGE).map(|cost| cost.peak));
    Ok(())
}
