//! What the screen needs of the watcher just now, and whether it has got that.

use super::{
    backfill::BackfillDraft,
    commands::{Tab, View},
    snapshot::{Extra, Query, Selection},
    state::{App, Overlay, Subject},
    tree::Row,
};

impl App {
    pub fn query(&self) -> Query {
        let selection =
            Selection { job: self.job.clone(), pick: self.pick, filter: self.filter(Subject::Executions).into() };
        let step = self.row().and_then(Row::recorded_name).map(String::from);
        if let Some(Overlay::Form(form)) = &self.overlay
            && let Some(draft) = BackfillDraft::of(form)
        {
            return Query { selection, extra: Extra::Foresight(draft) };
        }
        let extra = match (self.view, self.tab) {
            (View::Schedule, _) => {
                let unfinished =
                    self.selected_slot().and_then(|(.., slot)| slot).filter(|slot| slot.status.is_unfinished());
                unfinished.and_then(|slot| slot.execution_id).map_or(Extra::Nothing, Extra::SlotCause)
            }
            (View::Grid, _) => Extra::Grid,
            (View::Executions, Tab::Detail) => Extra::Glance { step },
            (View::Executions, Tab::Skips) => Extra::Skips { step, with_causes: self.groups_skips },
            (View::Executions, Tab::Log) => Extra::Log { step },
            _ => Extra::Nothing,
        };
        Query { selection, extra }
    }

    /// Whether the snapshot's skips, log or grid are those of the selection, and not of the one before.
    pub fn has_extra(&self) -> bool {
        self.query().extra == self.snapshot.query.extra
    }

    /// Whether the snapshot is still of a job or an execution that is no longer selected.
    pub fn is_loading(&self) -> bool {
        let shown = self.snapshot.execution.as_ref().map(|execution| execution.id);
        shown != self.execution_id() || self.job_row().map(|job| &job.name) != self.snapshot.job.as_ref()
    }
}
