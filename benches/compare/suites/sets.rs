//! Sorting, grouping and joining the orders in bounded memory: beside DuckDB, and on ten times the rows.

use std::fs;
use std::path::Path;

use super::Setup;
use crate::peers::duckdb::{self, Memory};
use crate::race::{Medians, Race, label};
use crate::set_work::{self, MEGABYTES, Work};
use crate::target::Target::AtMost;
use crate::{Result, product};

/// What the process may need beside `memory`.
const OVERHEAD_MEGABYTES: usize = 64;

const DUCKDB: [(&str, Memory); 2] = [(duckdb::NAME, Memory::Default), (duckdb::FRUGAL, Memory::Frugal)];

pub fn run(setup: &Setup) -> Result<()> {
    set_work::generate(setup.folder, setup.rows)?;
    let shell = duckdb::find();
    println!("each may use {MEGABYTES} MB");

    let mut race = Race::default();
    for work in Work::ALL {
        let check = move |folder: &Path| work.check(setup.rows, folder);
        let prepare = move |folder: &Path| product::CURRENT.job(folder, &work.step(setup.folder));
        race.enter(&label(product::NAME, work.name()), prepare, check);
        let Some(shell) = &shell else { continue };
        for (name, memory) in DUCKDB {
            race.enter(&label(name, work.name()), move |_| Ok(duckdb::set_work(shell, work, MEGABYTES, memory)), check);
        }
    }

    let medians = race.run(setup)?;
    for (work, bound) in [(Work::Sort, 0.7), (Work::Group, 1.0), (Work::Join, 1.0)] {
        let (ours, theirs) = (label(product::NAME, work.name()), DUCKDB.map(|(name, _)| label(name, work.name())));
        AtMost(bound).judge(&format!("{ours} / the faster DuckDB"), medians.ratio_to_fastest(&ours, &theirs));
        judge_peak(&medians, &ours);
    }
    Ok(())
}

/// One round, whatever `--rounds` says: the larger runs are long enough to be steady.
pub fn run_at_scale(setup: &Setup) -> Result<()> {
    let sizes = [setup.rows, setup.rows * 10];
    let name = |work: Work, rows: u64| format!("{}, {rows} rows", work.name());

    let mut race = Race::default();
    for rows in sizes {
        let data = setup.folder.join(rows.to_string());
        fs::create_dir(&data)?;
        set_work::generate(&data, rows)?;
        for work in Work::ALL {
            let step = work.step(&data);
            race.enter(
                &name(work, rows),
                move |folder| product::CURRENT.job(folder, &step),
                move |folder| work.check(rows, folder),
            );
        }
    }

    let medians = race.run(&Setup { rounds: 1, ..*setup })?;
    for work in Work::ALL {
        let [few, many] = sizes.map(|rows| name(work, rows));
        AtMost(13.0).judge(&format!("time for ten times the rows, {}", work.name()), medians.ratio(&many, &few));
        judge_peak(&medians, &many);
    }
    Ok(())
}

fn judge_peak(medians: &Medians, name: &str) {
    let bound = (MEGABYTES + OVERHEAD_MEGABYTES) as f64;
    AtMost(bound).judge(&format!("peak MB, {name}"), medians.of(name).map(|cost| cost.peak));
}
