//! What a rerun, or a restart from a step, would do again.

use indexmap::IndexSet;

use super::catalog::Checked;
use crate::{
    domain::{
        JobExecution, Result, Status, StepPath,
        outline::{Kind, Outline},
        text::listing,
    },
    engine::guards,
    repository::Tables,
};

#[derive(Default)]
pub(super) struct Repetition {
    /// Why to ask first.
    pub reasons: Vec<String>,
    /// For the command.
    pub options: Vec<String>,
}

fn ids(recorded_names: &[String]) -> String {
    listing(recorded_names.iter().map(|name| StepPath(name).id()).collect::<IndexSet<_>>())
}

/// The history doesn't record which of the two it was.
const HAS_WRITTEN: &str = "committed rows to a database or sent requests";

impl Repetition {
    pub fn of_rerun(tables: &Tables, execution: &JobExecution, job: &Checked) -> Result<Self> {
        let (mut rerun, identifying) = (Self::default(), || job.params.iter().filter(|param| param.is_identifying));
        if !identifying().any(|param| param.increments) && !tables.key_of_instance(execution.instance_id)?.is_empty() {
            let values =
                identifying().map(|param| format!("{}={}", param.name, execution.params.get_or_null(&param.name)));
            rerun.reasons.push(format!("It repeats the instance with {}.", values.collect::<Vec<_>>().join(", ")));
            rerun.options.push("--force".into());
        }
        let writers = tables.database_writers(execution.instance_id)?;
        if !writers.is_empty() {
            rerun.reasons.push(format!("{} {HAS_WRITTEN}. A rerun may do so again.", ids(&writers)));
        }
        Ok(rerun)
    }

    /// The inner error is a refusal.
    pub fn of_restart_from(
        tables: &Tables,
        execution: &JobExecution,
        outline: &Outline,
        element: &str,
    ) -> Result<Result<Self, String>> {
        let start = match outline.position(element) {
            Some(at) if outline.elements[at].kind != Kind::Decision => at,
            Some(_) => return Ok(Err("a restart can't begin at a decision; select the step before it".into())),
            None => return Ok(Err(format!("`{element}` is no longer a top-level element of the job file"))),
        };
        let afresh = outline.ids_reachable_from(start);
        let history = tables.history(execution.instance_id, i64::MAX, false)?;
        let mut restart =
            Self { reasons: vec![format!("It begins at `{element}`.")], options: vec![format!("--from={element}")] };
        let mut groups =
            ["Done again, from scratch", "Yet to run", "Kept", "Passed over"].map(|title| (title, Vec::new()));
        let [again, first_time, kept, passed_over] = groups.each_mut().map(|(_, steps)| steps);
        for step in outline.all_elements().filter(|element| matches!(element.kind, Kind::Step(_))) {
            match (afresh.contains(&step.id), history.get(&step.id).map(|step| step.status)) {
                (true, Some(_)) => again.push(step.id.clone()),
                (true, None) => first_time.push(step.id.clone()),
                (false, Some(Status::Completed)) => kept.push(step.id.clone()),
                (false, _) => passed_over.push(step.id.clone()),
            }
        }
        let groups = groups.iter().filter(|(_, steps)| !steps.is_empty());
        restart.reasons.extend(groups.map(|(title, steps)| format!("{title}: {}.", ids(steps))));
        let writers = guards::database_writers_among(tables, execution.instance_id, &afresh)?;
        if !writers.is_empty() {
            restart
                .reasons
                .push(format!("{} {HAS_WRITTEN}. That is not undone, and may be done again.", ids(&writers)));
            restart.options.push("--force".into());
        }
        Ok(Ok(restart))
    }
}
