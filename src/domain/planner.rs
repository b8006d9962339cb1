//! Says what a restart will do, by the rules that the engine follows.

use std::collections::HashMap;

use super::{
    Decision, Status, StepExecution,
    outline::{Element, Kind, Outline, Route, RuleTarget, StepOutline, positions},
    text::counted,
};

/// The latest execution of each step in an instance, by recorded name.
pub(crate) type History = HashMap<String, StepExecution>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// It completed, and is not run again.
    Keep,
    /// It continues from its checkpoint.
    Resume,
    /// It starts from scratch.
    Run,
}

pub(crate) fn action_for(allow_start_if_complete: bool, latest: Option<&StepExecution>) -> Action {
    match latest.map(|latest| latest.status) {
        Some(Status::Completed) if !allow_start_if_complete => Action::Keep,
        Some(Status::Completed) | None => Action::Run,
        Some(_) => Action::Resume,
    }
}

/// The steps that a restart will meet, if those that run complete with the exit status COMPLETED.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct RestartPlan {
    pub steps: Vec<(String, Action)>,
    /// Where the plan ends early: a decision or a partitioned or child job's exit status has yet to be seen.
    pub open_at: Option<String>,
}

/// `decisions` are the last execution's: one whose inputs are all kept is expected to choose as it did.
pub(crate) fn plan(outline: &Outline, start: Option<&str>, history: &History, decisions: &[Decision]) -> RestartPlan {
    let mut planner =
        Planner { history, decisions, plan: RestartPlan::default(), has_work: false, from_scratch: false };
    planner.walk(&outline.elements, start.and_then(|id| outline.position(id)).unwrap_or(0));
    planner.plan
}

struct Planner<'a> {
    history: &'a History,
    decisions: &'a [Decision],
    plan: RestartPlan,
    has_work: bool,
    from_scratch: bool,
}

enum Walked {
    Through(String),
    Finished(Status, Option<String>),
    Open,
}

impl Planner<'_> {
    fn walk(&mut self, list: &[Element], mut at: usize) -> Walked {
        let (positions, mut last) = (positions(list), String::new());
        while let Some(element) = list.get(at) {
            last = match self.visit(element) {
                Walked::Through(exit_status) => exit_status,
                other => return other,
            };
            let failed = matches!(element.kind, Kind::Step(_)) && last == "FAILED";
            at = match element.route(&last, failed) {
                Route::FallThrough => at + 1,
                Route::To(RuleTarget::Element(id)) => positions.get(id.as_str()).copied().unwrap_or(list.len()),
                Route::To(RuleTarget::Leave) => break,
                Route::To(RuleTarget::Finish { status, exit_status, .. }) => {
                    return Walked::Finished(*status, exit_status.clone());
                }
                Route::Unhandled => return Walked::Finished(Status::Failed, None),
            };
        }
        Walked::Through(last)
    }

    fn visit(&mut self, element: &Element) -> Walked {
        match &element.kind {
            Kind::Flow(list) => self.walk(list, 0),
            Kind::Split(flows) => {
                let walked: Vec<Walked> = flows.iter().map(|(_, list)| self.walk(list, 0)).collect();
                let rank = |walked: &Walked| match walked {
                    Walked::Through(_) => 0,
                    Walked::Finished(status, _) => 1 + status.severity(),
                    Walked::Open => u8::MAX,
                };
                let decisive = walked.into_iter().rev().max_by_key(rank).filter(|walked| rank(walked) > 0);
                decisive.unwrap_or_else(|| Walked::Through("COMPLETED".into()))
            }
            Kind::Decision => match self.decisions.iter().find(|made| made.name == element.id) {
                Some(made) if !self.has_work => Walked::Through(made.exit_status.clone()),
                _ => self.open_at(element),
            },
            Kind::Step(step) => self.visit_step(element, step),
        }
    }

    fn visit_step(&mut self, element: &Element, step: &StepOutline) -> Walked {
        let latest = self.history.get(&element.id).filter(|_| !self.from_scratch);
        let action = action_for(step.allow_start_if_complete, latest);
        self.plan.steps.push((element.id.clone(), action));
        if let (Action::Keep, Some(latest)) = (action, latest) {
            return Walked::Through(latest.exit_status.clone());
        }
        self.has_work = true;
        if step.inner.is_empty() || step.partitioned {
            let unknown = step.body == "job" && !element.on.is_empty();
            return if unknown { self.open_at(element) } else { Walked::Through("COMPLETED".into()) };
        }
        let outer = std::mem::replace(&mut self.from_scratch, action == Action::Run);
        let walked = self.walk(&step.inner, 0);
        self.from_scratch = outer;
        match walked {
            Walked::Finished(Status::Completed, exit) => Walked::Through(exit.unwrap_or_else(|| "COMPLETED".into())),
            Walked::Finished(Status::Failed, _) => Walked::Through("FAILED".into()),
            other => other,
        }
    }

    fn open_at(&mut self, element: &Element) -> Walked {
        self.plan.open_at.get_or_insert_with(|| element.id.clone());
        Walked::Open
    }
}

impl RestartPlan {
    /// "keeps fetch; resumes load after line 18,000 of orders.csv; runs report"
    pub fn describe(&self, history: &History) -> String {
        let resumed = |id: &str| {
            let progress = history.get(id).map(|step| &step.progress);
            if let Some((_, all)) = progress.and_then(|progress| progress.partitions) {
                let done = history.values().filter(|step| step.element() == id && step.partition_of.is_some());
                let left = all.saturating_sub(done.filter(|step| step.status == Status::Completed).count() as u64);
                return format!("{id} ({left} of {})", counted(all, "partition"));
            }
            match progress.and_then(|progress| progress.position.as_ref()) {
                Some(position) => format!("{id} after {position}"),
                None => id.to_string(),
            }
        };
        let mut parts = Vec::new();
        for (action, verb) in [(Action::Keep, "keeps"), (Action::Resume, "resumes"), (Action::Run, "runs")] {
            let ids: Vec<&str> = self.steps.iter().filter(|step| step.1 == action).map(|step| &*step.0).collect();
            let name = |id: &&str| if action == Action::Resume { resumed(id) } else { id.to_string() };
            let shown = ids.iter().take(3).map(name).collect::<Vec<_>>().join(", ");
            match ids.len() {
                0 => {}
                1..=3 => parts.push(format!("{verb} {shown}")),
                all => parts.push(format!("{verb} {shown} and {} more", all - 3)),
            }
        }
        parts.extend(self.open_at.iter().map(|id| format!("then as {id} decides")));
        parts.join("; ")
    }
}
