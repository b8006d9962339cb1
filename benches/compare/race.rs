//! Runs contenders in interleaved rounds, so that a change in the machine's load falls on all of them alike.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::command::{self, Cost};
use crate::suites::Setup;
use crate::{Result, interrupt};

/// Untimed work in the folder of one run.
type Hook<'a, T> = Box<dyn Fn(&Path) -> Result<T> + 'a>;

struct Contender<'a> {
    name: String,
    prepare: Hook<'a, Command>,
    check: Hook<'a, ()>,
}

/// The contenders for one table of results.
#[derive(Default)]
pub struct Race<'a> {
    contenders: Vec<Contender<'a>>,
}

impl<'a> Race<'a> {
    /// Adds a contender. Each of its runs gets an empty folder inside the suite's: `prepare` sets that up and returns
    /// the command to time there, and `check` then inspects what the command left.
    pub fn enter(
        &mut self,
        name: &str,
        prepare: impl Fn(&Path) -> Result<Command> + 'a,
        check: impl Fn(&Path) -> Result<()> + 'a,
    ) {
        self.contenders.push(Contender { name: name.to_owned(), prepare: Box::new(prepare), check: Box::new(check) });
    }

    /// Runs the rounds and prints the medians.
    pub fn run(self, setup: &Setup) -> Result<Medians> {
        let count = self.contenders.len();
        let mut costs = vec![Vec::new(); count];
        for round in 0..setup.rounds {
            // Nobody always runs first.
            for turn in (round..round + count).map(|turn| turn % count) {
                interrupt::check()?;
                let contender = &self.contenders[turn];
                let cost = contender.run_once(setup.folder).map_err(|error| format!("{}: {error}", contender.name))?;
                costs[turn].push(cost);
            }
        }

        let heading = format!("median of {}, every output checked", setup.rounds);
        println!("\n{heading:<40}{:>10}{:>20}{:>10}{:>10}", "wall s", "least-most", "CPU s", "peak MB");
        let mut medians = Vec::new();
        for (Contender { name, .. }, costs) in self.contenders.into_iter().zip(costs) {
            let walls = sorted(&costs, |cost| cost.wall);
            let wall = median(&walls);
            let cpu = median(&sorted(&costs, |cost| cost.cpu));
            let peak = median(&sorted(&costs, |cost| cost.peak));
            let spread = format!("{:.3}-{:.3}", walls[0], walls[walls.len() - 1]);
            println!("{name:<40}{wall:>10.3}{spread:>20}{cpu:>10.2}{peak:>10.1}");
            medians.push((name, Cost { wall, cpu, peak }));
        }
        println!();
        Ok(Medians(medians))
    }
}

impl Contender<'_> {
    fn run_once(&self, parent: &Path) -> Result<Cost> {
        let folder = parent.join("run");
        fs::create_dir(&folder)?;
        let command = (self.prepare)(&folder)?;
        // Otherwise a contender that syncs would pay for what the ones before it left unwritten.
        rustix::fs::sync();
        let cost = command::measure(&command, &folder)?;
        (self.check)(&folder)?;
        fs::remove_dir_all(&folder)?;
        Ok(cost)
    }
}

/// Each contender's median cost. One that was never entered, such as a missing peer, has none.
pub struct Medians(Vec<(String, Cost)>);

impl Medians {
    /// The cost of the contender called `name`.
    pub fn of(&self, name: &str) -> Option<Cost> {
        self.0.iter().find(|(entered, _)| entered == name).map(|(_, cost)| *cost)
    }

    /// The wall time of `name` divided by that of `other`.
    pub fn ratio(&self, name: &str, other: &str) -> Option<f64> {
        Some(self.of(name)?.wall / self.of(other)?.wall)
    }

    /// The wall time of `name` divided by the least of the others'.
    pub fn ratio_to_fastest(&self, name: &str, others: &[impl AsRef<str>]) -> Option<f64> {
        others.iter().filter_map(|other| self.ratio(name, other.as_ref())).reduce(f64::max)
    }
}

/// The name of a contender in a race that has several kinds of work.
pub fn label(tool: &str, work: &str) -> String {
    format!("{tool}, {work}")
}

/// The middle of figures that are not empty.
pub fn median_of(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    median(&figures)
}

fn sorted(costs: &[Cost], figure: impl Fn(&Cost) -> f64) -> Vec<f64> {
    let mut figures: Vec<f64> = costs.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures
}

/// The middle of figures that are sorted and not empty.
pub fn median(sorted: &[f64]) -> f64 {
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}
