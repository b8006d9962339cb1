//! A one-step job from start to exit, on a repository that already exists.

use super::Setup;
use crate::race::{Race, label};
use crate::target::Target::Under;
use crate::{Result, command, product};

const JOBS: [(&str, &str); 2] =
    [("one `set` step", "- id: only\n  set: {answer: 42}\n"), ("one `run` step", "- id: only\n  run: \"true\"\n")];

pub fn run(setup: &Setup) -> Result<()> {
    let mut race = Race::default();
    for (build, (name, step)) in setup.builds().flat_map(|build| JOBS.map(|job| (build, job))) {
        // The repository lives outside the folder of a run, so that it outlasts it.
        let home = tempfile::tempdir_in(setup.folder)?.keep();
        command::output(&mut build.job(&home, step)?)?;
        let checked = home.clone();
        race.enter(
            &label(build.name, name),
            move |_| build.job(&home, step),
            move |_| build.completed_steps(&checked, 1).map(drop),
        );
    }

    // Runs this short are noisy, and cheap to repeat.
    let medians = race.run(&Setup { rounds: setup.rounds * 10, ..*setup })?;
    for (name, _) in JOBS {
        let current = label(product::NAME, name);
        Under(20.0).judge(&format!("ms, {name}"), medians.of(&current).map(|cost| cost.wall * 1000.0));
        setup.judge_against_baseline(name, medians.ratio(&current, &label(product::BASELINE, name)));
    }
    Ok(())
}
