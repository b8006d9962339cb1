//! `backfill`: runs past slots one after the other, in this process.

use std::{sync::Arc, time::Duration};

use super::{
    CommandResult, Session,
    arguments::BackfillOptions,
    launching,
    output::{note, print, print_json},
    slot_lines,
};
use crate::{
    definition::Job,
    domain::{Status, now, schedule::Time},
    engine::{Given, Operator, OperatorError, OperatorErrorKind, SlotClaim, SlotLaunch},
    schedule::{Action, Backfill, Entry},
};

const WAIT_FOR_RUN: Duration = Duration::from_millis(250);

pub(super) fn run(session: &Session, options: &BackfillOptions) -> CommandResult {
    let job = Arc::new(session.load(&options.file)?);
    let backfill = Backfill::new(&job, options.from, options.to, now()).map_err(OperatorError::invalid)?;
    let given = Given::here(options.params.params.clone(), &session.profile);
    job.track(given.profile.name()).map_err(OperatorError::invalid)?;
    backfill.check_given(&given).map_err(OperatorError::invalid)?;
    let operator = launching::stoppable_operator(session, options.detached)?;
    if backfill.slots.is_empty() {
        note(format!("{} has no slot from {} to {}", job.outline.name, options.from, options.to));
    }
    let mut runner = Runner { session, options, operator, job: &job, backfill: &backfill, given, entries: Vec::new() };
    let code = if options.dry_run { runner.foresee_all()? } else { runner.run_all()? };
    if session.json {
        print_json(&runner.entries)?;
    }
    Ok(code)
}

struct Runner<'a> {
    session: &'a Session,
    options: &'a BackfillOptions,
    operator: Operator,
    job: &'a Arc<Job>,
    backfill: &'a Backfill<'a>,
    given: Given,
    entries: Vec<Entry>,
}

impl Runner<'_> {
    fn foresee_all(&mut self) -> CommandResult {
        for slot in &self.backfill.slots {
            let foreseen = self
                .operator
                .repository
                .read(|tables| Ok(self.backfill.foresee(tables, *slot, &self.given, self.options.rerun)))?;
            self.report(foreseen.map_err(OperatorError::invalid)?);
        }
        Ok(0)
    }

    fn run_all(&mut self) -> CommandResult {
        if !self.options.detached {
            self.job.warnings.iter().for_each(note);
        }
        let mut code = 0;
        for slot in &self.backfill.slots {
            let entry = match self.run_one(*slot) {
                Ok(Some(entry)) => entry,
                Ok(None) => return Ok(3),
                Err(refusal) if self.entries.is_empty() => return Err(refusal),
                Err(refusal) => Entry {
                    reason: Some(format!("can't start: {refusal}")),
                    ..self.backfill.entry(*slot, Action::Waiting)
                },
            };
            code = match (entry.action, entry.status) {
                (Action::Done, _) | (_, Some(Status::Completed)) => code,
                (Action::Run | Action::Restart, Some(Status::Stopped)) if code == 0 => 3,
                _ => 1,
            };
            self.report(entry);
            if code != 0 && !self.options.keep_going {
                self.advise("the same command goes on from this slot; --keep-going passes over a failure");
                break;
            }
        }
        Ok(code)
    }

    /// None if a signal came before it could begin.
    fn run_one(&self, slot: Time) -> CommandResult<Option<Entry>> {
        let launched = match self.launch_when_free(slot)? {
            SlotLaunch::Launched(launched) => launched,
            SlotLaunch::Found(found) => {
                let status = found.status.of_execution().unwrap_or_default();
                return Ok(Some(self.backfill.entry(slot, Action::Done).found(found.execution_id, status)));
            }
            SlotLaunch::Overtaken => return Ok(None),
        };
        let action = if launched.execution.restart_of.is_some() { Action::Restart } else { Action::Run };
        let ended = match self.options.detached {
            true => launching::execute_detached(*launched)?,
            false => launching::execute_in_view(&self.operator, *launched)?,
        };
        let entry = self.backfill.entry(slot, action).with_execution(Some(ended.id), Some(ended.status));
        Ok(Some(Entry { reason: ended.exit_message, ..entry }))
    }

    /// A scheduler may be running the same job.
    fn launch_when_free(&self, slot: Time) -> CommandResult<SlotLaunch> {
        let (claim, mut has_said) = (SlotClaim::Backfill { rerun: self.options.rerun }, false);
        while !self.operator.stop.is_requested() {
            match self.operator.launch_slot(self.job, slot, claim, &self.given) {
                Ok(SlotLaunch::Found(found)) if found.status.is_running() => {}
                Err(refusal) if refusal.kind() == OperatorErrorKind::AlreadyRunning => {}
                launch => return launch,
            }
            if !std::mem::replace(&mut has_said, true) && !self.options.detached {
                note(format!("waiting for the run of {} that is under way", self.job.outline.name));
            }
            let _ = self.operator.stop.sleep(WAIT_FOR_RUN);
        }
        Ok(SlotLaunch::Overtaken)
    }

    fn report(&mut self, entry: Entry) {
        let line = slot_lines::render(std::slice::from_ref(&entry), "");
        match (self.options.detached, self.session.json) {
            (true, _) if entry.action == Action::Waiting => note(line),
            (false, false) => drop(print(&line)),
            _ => {}
        }
        self.entries.push(entry);
    }

    fn advise(&self, advice: &str) {
        if !self.options.detached && self.entries.last().is_some_and(|last| last.status == Some(Status::Failed)) {
            note(format!("hint: {advice}"));
        }
    }
}
