//! What `E`, `F`, `p`, `c` and `o` make of the selection.

use std::path::PathBuf;

use super::{
    commands::{Tab, View},
    event::Effect,
    request::{ActionRequest, BadLine, Mend, Verb},
    schedule_rows::ScheduleRow,
    state::App,
    tree::{Row, RowState},
};
use crate::domain::{
    Failure, Skip, SourceLine, StepPath,
    text::{printable, shorten},
};

/// Terminals ignore a much longer request to copy.
const MOST_COPIED: usize = 16_000;

impl App {
    /// The selected execution's, or else the job's.
    fn job_file(&self) -> Option<PathBuf> {
        let of_job = || self.job_row()?.file.as_ref().map(|file| file.path.clone());
        let of_execution = self.snapshot.execution.as_ref().map(|execution| execution.file.clone());
        if self.job_row().is_some_and(|job| job.fault().is_some()) { of_job() } else { of_execution.or_else(of_job) }
    }

    /// The selected row's, where it has failed.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.row()?.state {
            RowState::Ran(step) => step.failure.as_ref(),
            RowState::Job(_) => self.snapshot.execution.as_ref()?.failure.as_ref(),
            _ => None,
        }
    }

    fn selected_skip(&self) -> Option<&Skip> {
        let skips = if self.shows(Tab::Skips) && self.has_extra() { self.skips() } else { Vec::new() };
        skips.get(self.skip_cursor).or(skips.last()).map(|group| group.first)
    }

    pub fn edit(&mut self) -> Option<Effect> {
        let bad_line = |place, step: &String, is_skipped| BadLine {
            place,
            step: step.clone(),
            is_skipped,
            execution_id: self.execution_id(),
        };
        let of_skip =
            self.selected_skip().map(|skip| bad_line(SourceLine::new(&skip.source, skip.line), &skip.step, true));
        let failure = self.failure().filter(|_| self.view == View::Executions);
        let of_failure =
            failure.and_then(|failure| Some(bad_line(*failure.line.clone()?, failure.step.as_ref()?, false)));
        self.edit_at(of_skip.or(of_failure))
    }

    /// Without a line, it is the selected step in its job file.
    pub fn edit_at(&mut self, bad_line: Option<BadLine>) -> Option<Effect> {
        let mend = match self.view {
            View::Schedule => {
                self.schedule_row().map(|row| Mend { job_file: row.file().into(), element: None, bad_line: None })
            }
            _ if self.is_loading() => None,
            _ => self.job_file().map(|job_file| Mend { job_file, element: self.selected_element(), bad_line }),
        };
        self.act(mend.map(|mend| Verb::Edit(Box::new(mend))))
    }

    /// The top-level element that `F` begins at. For the job's own row it is the one that failed, or else the first.
    pub fn restart_point(&self) -> Option<&str> {
        let outline = &self.snapshot.definition.outline;
        let failed = || Some(StepPath(self.failure()?.step.as_deref()?).id().to_string());
        let around = self.selected_element().or_else(failed).and_then(|id| outline.top_level_around(&id));
        around.or(outline.elements.first()).map(|element| element.id.as_str())
    }

    pub fn restart_from_selection(&mut self) -> Option<Effect> {
        let verb = self.execution_id().filter(|_| !self.is_loading()).zip(self.restart_point());
        self.act(verb.map(|(id, element)| Verb::RestartFrom(id, element.into())))
    }

    pub fn previewable_row(&self) -> Option<&Row> {
        self.row().filter(|row| row.kind == "chunk" && self.view != View::Grid)
    }

    pub fn preview(&mut self) -> Option<Effect> {
        match (self.previewable_row(), self.job_file()) {
            _ if self.is_loading() => self.refuse_while_loading(),
            (Some(row), Some(job_file)) => {
                let verb = Verb::Preview { job_file, step: row.key.clone(), execution_id: self.execution_id() };
                return Some(Effect::Perform(ActionRequest::new(verb)));
            }
            _ => self.refuse("p previews a chunk step's items; select one among the steps"),
        }
        None
    }

    /// What `c` would copy, with a word for it.
    pub fn copyable(&self) -> Option<(&'static str, String)> {
        if self.view == View::Schedule {
            return match self.schedule_row()? {
                ScheduleRow::Refused(refused) => Some(("error", refused.message.clone())),
                ScheduleRow::Job(..) => Some(("cause", self.snapshot.slot_cause.clone().filter(|_| self.has_extra())?)),
            };
        }
        if let Some(Skip { source, line, error, record, .. }) = self.selected_skip() {
            return Some(("skip", format!("{source}, line {line}: {error}\n{record}")));
        }
        if let Some(at) = self.log_cursor().filter(|_| self.shows(Tab::Log) && self.has_extra()) {
            return Some(("log line", self.snapshot.log.lines[at].text.clone()));
        }
        let Some(execution) = &self.snapshot.execution else {
            return Some(("error", self.job_row()?.fault()?.into()));
        };
        let of_step = self.row().and_then(Row::step).and_then(|step| step.exit_message.as_ref());
        Some(("cause", of_step.or(execution.exit_message.as_ref()).or(execution.listener_error.as_ref())?.clone()))
    }

    pub fn copy(&mut self) -> Option<Effect> {
        let copyable = self.copyable();
        if copyable.is_none() {
            self.refuse("there is no cause, skip or log line here to copy");
        }
        copyable.map(|(what, text)| self.copy_text(what, &text))
    }

    /// Tabs and line breaks are part of a record. Other control characters must not reach a shell that it is pasted in.
    pub fn copy_text(&mut self, what: &str, text: &str) -> Effect {
        self.say(format!("copied the {what}"));
        let line = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t");
        Effect::Copy(shorten(text, MOST_COPIED).lines().map(line).collect::<Vec<_>>().join("\n"))
    }

    pub fn toggle_grouping(&mut self) {
        if self.skip_count() == 0 {
            return self.refuse("o groups the skips by cause, and nothing was skipped here");
        }
        self.groups_skips = !self.groups_skips || !self.shows(Tab::Skips);
        self.show_tab(Tab::Skips);
    }
}
