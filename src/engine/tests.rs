//! Holds the restart planner to what the engine then does, on generated jobs with random failures.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use proptest::{prelude::*, test_runner::RngSeed};

use super::Operator;
use crate::{
    Error, OperatorErrorKind, Outcome, Registry, RestartOptions, Result, Status, StepContext, Tasklet,
    domain::planner::{Action, plan},
};

/// The steps that fail in the current execution.
#[derive(Clone, Default)]
struct Fickle(Arc<Mutex<BTreeSet<String>>>);

impl Tasklet for Fickle {
    fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
        if self.0.lock().contains(step.name()) { Err(Error::fatal("as planned")) } else { Ok(Outcome::Done) }
    }
}

/// One to three elements, with `#` for each id.
fn list() -> impl Strategy<Value = String> {
    let options = prop::sample::select(vec![
        "",
        "",
        "",
        ", allow_start_if_complete: true",
        ", on: {FAILED: leave}",
        ", on: {FAILED: {stop: HELD}}",
        ", on: {\"C*\": leave}",
    ]);
    let join = |elements: Vec<String>| format!("[{}]", elements.join(", "));
    let step = options.clone().prop_map(|options| format!("{{id: #, use: {{name: fickle}}{options}}}"));
    let element = step.prop_recursive(3, 12, 3, move |inner| {
        let list = prop::collection::vec(inner, 1..4).prop_map(join);
        prop_oneof![
            list.clone().prop_map(|list| format!("{{id: #, flow: {list}}}")),
            (list.clone(), options.clone())
                .prop_map(|(list, options)| format!("{{id: #, flow_step: {list}{options}}}")),
            (list.clone(), list.clone()).prop_map(|(a, b)| format!("{{id: #, split: {{a: {a}, b: {b}}}}}")),
            list.prop_map(|list| format!("{{id: #, flow: {list}}}, {{id: #, decision: {{otherwise: ON}}}}")),
        ]
    });
    prop::collection::vec(element, 1..4).prop_map(join)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 120, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_planner_predicts_what_a_restart_runs(steps in list(), failures in prop::collection::vec(prop::collection::btree_set(1..16u8, 1..6), 1..3)) {
        let (folder, fickle) = (tempfile::tempdir().unwrap(), Fickle::default());
        let steps: String = steps.split('#').enumerate().map(|(at, part)| if at == 0 { part.into() } else { format!("s{at}{part}") }).collect();
        std::fs::write(folder.path().join("job.yaml"), format!("name: job\nsteps: {steps}")).unwrap();
        let shared = fickle.clone();
        let operator = Operator::open(folder.path().join("repository.db"), Registry::new().tasklet("fickle", move |(): ()| shared.clone())).unwrap();
        let mut last: Option<crate::JobExecution> = None;
        for failing in failures {
            *fickle.0.lock() = failing.iter().map(|number| format!("s{number}")).collect();
            last = Some(match last {
                None => operator.run(folder.path().join("job.yaml"), &[]).unwrap(),
                Some(last) if last.status == Status::Completed => last,
                Some(last) => operator.restart(last.id, &[]).unwrap(),
            });
        }
        let last = last.unwrap();
        if last.status != Status::Completed {
            let stored = operator.repository.read(|tables| Ok((tables.definition(last.definition_id)?, tables.history(last.instance_id, i64::MAX, false)?)));
            let (definition, history) = stored.unwrap();
            let plan = plan(&definition.outline, None, &history, &last.decisions);
            fickle.0.lock().clear();
            let restarted = operator.restart(last.id, &[]).unwrap();
            let ran: BTreeSet<&str> = restarted.steps.iter().map(|step| step.name.as_str()).collect();
            let planned = |keeps: bool| plan.steps.iter().filter(move |step| (step.1 == Action::Keep) == keeps).map(|step| step.0.as_str()).collect::<BTreeSet<_>>();
            prop_assert_eq!(restarted.status, Status::Completed);
            prop_assert!(planned(true).is_disjoint(&ran) && planned(false).is_subset(&ran), "{plan:?} {ran:?}");
            prop_assert!(plan.open_at.is_some() || planned(false) == ran, "{plan:?} {ran:?}");
        }
    }
}

struct Doubt;

impl Tasklet for Doubt {
    fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
        (0..2).for_each(|_| step.warn("is this meant?"));
        Ok(Outcome::Done)
    }
}

#[test]
fn a_warning_is_recorded_once_and_reaches_the_parent_job() {
    let folder = tempfile::tempdir().unwrap();
    let job = "name: job\nsteps: [{id: a, use: {name: doubt}}, {id: b, job: {file: child.yaml}}]";
    std::fs::write(folder.path().join("job.yaml"), job).unwrap();
    std::fs::write(folder.path().join("child.yaml"), "name: child\nsteps: [{id: c, use: {name: doubt}}]").unwrap();
    let registry = Registry::new().tasklet("doubt", |(): ()| Doubt);
    let operator = Operator::open(folder.path().join("repository.db"), registry).unwrap();
    let [first, _] = [0, 1].map(|_| operator.run(folder.path().join("job.yaml"), &[]).unwrap());
    let warnings = operator.repository.read(|tables| tables.warnings_with_children(first.id, 0)).unwrap();
    assert_eq!(warnings.iter().map(|warning| warning.step.as_deref()).collect::<Vec<_>>(), [Some("a"), Some("c")]);
}

#[test]
fn an_operator_can_start_over_and_force() {
    let folder = tempfile::tempdir().unwrap();
    let job = "name: job\nparams: {day: {identifying: true}, go: {type: bool}}
steps: [{id: a, sql: {db: t.db, script: 'CREATE TABLE IF NOT EXISTS t (n); INSERT INTO t VALUES (1)'}}, {id: b, assert: params.go}]";
    std::fs::write(folder.path().join("job.yaml"), job).unwrap();
    let operator = Operator::open(folder.path().join("repository.db"), Registry::new()).unwrap();
    let failed = operator.run(folder.path().join("job.yaml"), &[("day", "1"), ("go", "no")]).unwrap();
    let from = RestartOptions::new().from("a");
    assert_eq!(operator.restart_with(failed.id, &[], &from).unwrap_err().kind(), OperatorErrorKind::Refused);
    let restarted = operator.restart_with(failed.id, &[("go", "yes")], &from.force()).unwrap();
    assert_eq!((restarted.status, restarted.steps.len()), (Status::Completed, 2));
    assert_eq!(operator.rerun(restarted.id, &[]).unwrap_err().kind(), OperatorErrorKind::Refused);
    assert_ne!(operator.force_rerun(restarted.id, &[]).unwrap().instance_id, restarted.instance_id);
}

#[test]
fn an_operator_error_keeps_its_source() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = Operator::open(file.path().join("repository.db"), Registry::new()).err().unwrap();
    assert!(std::error::Error::source(&error).unwrap().is::<std::io::Error>());
}
