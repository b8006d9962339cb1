//! Walks a list of elements by its transitions: flows, splits and decisions.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{finish::Finish, journal::Request, place::Place, rehearsal, step, threads::on_threads};
use crate::definition::Mock;
use crate::domain::{
    Decision, Error, Failure, Result, Status, StepExecution, Stop, guard,
    outline::{Element, Kind, Route, RuleTarget, positions},
    text::listing,
};

/// How an element ended, if control goes on from it.
#[derive(Default)]
struct Passed {
    exit_status: String,
    /// For a failed step: what to report if no rule catches it.
    failure: Option<Finish>,
    /// What a decision after it would look at.
    inputs: Vec<StepExecution>,
}

/// The error ends the whole job, or the whole `flow_step`.
type Walked = Result<Passed, Finish>;

struct Walker<'a> {
    place: &'a Place,
    stop: &'a Stop,
    /// The first failure that a rule caught.
    caught: &'a Mutex<Option<Finish>>,
    decides_for_job: bool,
}

pub(super) fn run_job(place: &Place, start: usize, stop: &Stop) -> Finish {
    let finish = run_list(place, &place.run.job.outline.elements, start, stop, true);
    finish.map_or_else(|finish| finish, |_| Finish::completed(None))
}

pub(super) fn run_flow_step(place: &Place, list: &[Element], stop: &Stop) -> Finish {
    run_list(place, list, 0, stop, false).map_or_else(|finish| finish, |last| Finish::completed(Some(last.exit_status)))
}

fn run_list(place: &Place, list: &[Element], start: usize, stop: &Stop, decides_for_job: bool) -> Walked {
    let caught = Mutex::default();
    match (Walker { place, stop, caught: &caught, decides_for_job }.walk(list, start), caught.into_inner()) {
        (Ok(_), Some(failed)) => {
            let message = failed.message.map(|cause| format!("{cause} (caught, but no `end` followed)"));
            let failure = Failure { hints: Vec::new(), ..*failed.failure };
            Err(Finish::passed_up(Status::Failed, message, &Some(failure)))
        }
        (walked, _) => walked,
    }
}

impl Walker<'_> {
    fn walk(&self, list: &[Element], mut at: usize) -> Walked {
        let (positions, mut last) = (positions(list), Passed::default());
        while let Some(element) = list.get(at) {
            self.check_stop()?;
            last = self.visit(element, last.inputs)?;
            let route = element.route(&last.exit_status, last.failure.is_some());
            let failed = last.failure.take();
            if route == Route::Unhandled {
                return Err(failed.unwrap_or_else(|| unmatched(element, &last.exit_status)));
            }
            self.check_stop()?;
            if let Some(failed) = &failed {
                self.caught.lock().get_or_insert_with(|| failed.clone());
            }
            at = match route {
                Route::To(RuleTarget::Element(id)) => positions.get(id.as_str()).copied().unwrap_or(list.len()),
                Route::To(RuleTarget::Leave) => break,
                Route::To(target @ RuleTarget::Finish { status, exit_status, restart }) => {
                    let cause = failed.or_else(|| self.caught.lock().clone());
                    let (message, failure) = cause.map(|cause| (cause.message, cause.failure)).unwrap_or_default();
                    let (name, ended) = (self.place.name_of(&element.id), &last.exit_status);
                    let led = || format!("{name} ended with {ended}, which leads to `{target}`");
                    let message = (*status != Status::Completed).then(|| message.unwrap_or_else(led));
                    let (exit_status, restart) = (exit_status.clone(), restart.clone());
                    return Err(Finish { status: *status, exit_status, message, failure, restart });
                }
                Route::FallThrough | Route::Unhandled => at + 1,
            };
        }
        Ok(last)
    }

    fn check_stop(&self) -> Result<(), Finish> {
        self.stop.check().map_err(|_| Finish::interrupted(self.stop))
    }

    fn visit(&self, element: &Element, inputs: Vec<StepExecution>) -> Walked {
        match &element.kind {
            Kind::Step(_) => self.step(element),
            Kind::Flow(_) | Kind::Split(_) if let Some(mock) = self.mock_of(element) => {
                let exit_status = rehearsal::outcome(mock).map_err(|error| Finish::failed(&error))?;
                Ok(Passed {
                    exit_status: exit_status.unwrap_or_else(|| Status::Completed.to_string()),
                    ..Passed::default()
                })
            }
            Kind::Flow(list) => self.walk(list, 0),
            Kind::Split(flows) => self.split(flows),
            Kind::Decision => match self.decide(element, &inputs) {
                Ok(exit_status) => Ok(Passed { exit_status, failure: None, inputs }),
                Err(error) => {
                    let error = error.at(format_args!("decision {}", element.id));
                    let hint = "mend the decision or what it looks at, and a restart decides again";
                    Err(Finish::after_error(
                        &if self.stop.is_requested() { error } else { error.hint(hint) },
                        self.stop,
                    ))
                }
            },
        }
    }

    fn mock_of(&self, element: &Element) -> Option<&Mock> {
        self.place.run.rehearsal()?.mock(&element.id)
    }

    fn step(&self, element: &Element) -> Walked {
        let (step, restart) = step::run(self.place, element, self.stop).map_err(|error| {
            let mut finish = Finish::failed(&error);
            finish.failure.step = Some(self.place.name_of(&element.id));
            finish
        })?;
        let named = |verb: &str| step.exit_message.as_ref().map(|cause| format!("step {} {verb}: {cause}", step.name));
        let failure = match step.status {
            Status::Completed => None,
            Status::Stopped => {
                return Err(Finish { message: named("stopped"), restart, ..Finish::new(Status::Stopped) });
            }
            _ => Some(Finish { restart, ..Finish::passed_up(Status::Failed, named("failed"), &step.failure) }),
        };
        Ok(Passed { exit_status: step.exit_status.clone(), failure, inputs: vec![step] })
    }

    fn split(&self, flows: &[(String, Vec<Element>)]) -> Walked {
        let inner = Walker { decides_for_job: false, ..*self };
        let walked =
            on_threads(flows.len(), |flow| inner.walk(&flows[flow].1, 0)).map_err(|error| Finish::failed(&error))?;
        // Of equals, `max_by_key` takes the last.
        if let Some(worst) =
            walked.iter().rev().filter_map(|flow| flow.as_ref().err()).max_by_key(|finish| finish.status.severity())
        {
            return Err(worst.clone());
        }
        let inputs = walked.into_iter().flatten().flat_map(|passed| passed.inputs).collect();
        Ok(Passed { exit_status: Status::Completed.to_string(), failure: None, inputs })
    }

    fn decide(&self, element: &Element, inputs: &[StepExecution]) -> Result<String> {
        let (run, name) = (&self.place.run, self.place.name_of(&element.id));
        let decision = run.job.decisions.get(&element.id).ok_or_else(|| Error::fatal("it is not defined"))?;
        run.facts.lost_passwords.check(&element.id)?;
        let log = run.open_log(Some(&name));
        let decided = guard(|| match self.mock_of(element) {
            Some(mock) => Ok((rehearsal::outcome(mock)?.unwrap_or_default(), "the test's mock".into())),
            None => decision.decide(&self.place.context(&name, log.clone(), self.stop, Arc::default()), inputs),
        });
        run.logs.close(&log);
        let (exit_status, reason) = decided?;
        let inputs = inputs.iter().map(|step| step.name.clone()).collect();
        run.record(&Request::Decide(Decision { name, exit_status: exit_status.clone(), inputs, reason }))?;
        if self.decides_for_job {
            run.state.lock().exit_status = Some(exit_status.clone());
        }
        Ok(exit_status)
    }
}

fn unmatched(decision: &Element, exit_status: &str) -> Finish {
    let patterns = listing(decision.on.iter().map(|(pattern, _)| pattern.as_str()));
    let error = Error::fatal(format_args!(
        "decision {} chose {exit_status}, which is unmatched: its `on` has {patterns}",
        decision.id
    ));
    Finish::failed(&error.hint("add a rule for it to `on`, or give the decision a `next`"))
}
