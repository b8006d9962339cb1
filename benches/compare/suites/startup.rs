//! A one-step job from start to exit, on a repository that already exists.

use std::fs;

use super::Setup;
use crate::race::Race;
use crate::target::Target::Under;
use crate::{Result, command, product};

const JOBS: [(&str, &str); 2] =
    [("one `set` step", "- id: only\n  set: {answer: 42}\n"), ("one `run` step", "- id: only\n  run: \"true\"\n")];

pub fn run(setup: &Setup) -> Result<()> {
    let mut race = Race::default();
    for (index, (name, step)) in JOBS.into_iter().enumerate() {
        // The repository lives outside the folder of a run, so that it outlasts it.
        let home = setup.folder.join(index.to_string());
        fs::create_dir(&home)?;
        command::output(&mut product::job(&home, step)?)?;
        let checked = home.clone();
        race.enter(name, move |_| product::job(&home, step), move |_| product::completed_steps(&checked, 1).map(drop));
    }

    // Runs this short are noisy, and cheap to repeat.
    let medians = race.run(&Setup { rounds: setup.rounds * 10, ..*setup })?;
    for (name, _) in JOBS {
        Under(20.0).judge(&format!("ms, {name}"), medians.of(name).map(|cost| cost.wall * 1000.0));
    }
    Ok(())
}
