//! W1 on the usual input and on ten times as much: memory should stay flat, and time grow in proportion.

use std::fs;

use super::Setup;
use crate::orders::{CSV_OUTPUT, Orders};
use crate::race::Race;
use crate::target::Target::{AtMost, Under};
use crate::{Result, agree, product};

pub fn run(setup: &Setup) -> Result<()> {
    let sizes = [setup.rows, setup.rows * 10];
    let names = sizes.map(|rows| format!("{rows} rows"));

    let mut race = Race::default();
    for (rows, name) in sizes.into_iter().zip(&names) {
        let data = setup.folder.join(rows.to_string());
        fs::create_dir(&data)?;
        let Orders { input, expected } = Orders::generate(&data, rows)?;
        let step = product::csv_step_from(&format!("{input:?}"));
        race.enter(
            name,
            move |folder| product::CURRENT.job(folder, &step),
            move |folder| agree::csv(&expected, &folder.join(CSV_OUTPUT)),
        );
    }

    let medians = race.run(setup)?;
    for name in &names {
        Under(64.0).judge(&format!("peak MB, {name}"), medians.of(name).map(|cost| cost.peak));
    }
    let [few, many] = &names;
    AtMost(11.0).judge("time for ten times the rows", medians.ratio(many, few));
    Ok(())
}
