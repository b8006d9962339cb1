//! Everything that the screen shows, and what follows from it.

use std::{collections::HashMap, path::PathBuf};

use chrono::{DateTime, Utc};
use tui_input::Input;

use super::{
    catalog::JobRow,
    commands::{Pane, Tab, View},
    form::Form,
    items::OpenPreview,
    rates::Rates,
    request::Question,
    skip_groups::{self, SkipGroup},
    snapshot::{Pick, Snapshot},
    tree::{Row, RowState},
    viewport::{Clickables, Viewports},
};
use crate::domain::{Skip, Status, StepPath, Zone, outline::Kind, schedule::Time};

pub(super) struct Settings {
    pub read_only: bool,
    pub has_color: bool,
    pub zone: Zone,
}

/// What `/` applies to. Lists are filtered; the log and the definition are searched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Jobs,
    Executions,
    Steps,
    Skips,
    Log,
    Definition,
    Schedules,
}

impl Subject {
    pub fn is_searched(self) -> bool {
        matches!(self, Self::Log | Self::Definition)
    }
}

pub(super) enum Overlay {
    Help,
    Confirm(Question),
    Form(Form),
    /// A refusal that is too long for the footer.
    Refusal(String),
    Prompt(Subject, Input),
    Preview(Box<OpenPreview>),
}

pub(super) struct Notice {
    pub text: String,
    pub is_refusal: bool,
    pub since: DateTime<Utc>,
}

/// The selection in the Schedule view. It goes by file and time, since rows move as their jobs' health changes.
#[derive(Default)]
pub(super) struct SchedulePlace {
    /// None for the first row.
    pub file: Option<PathBuf>,
    /// None for the latest slot.
    pub slot: Option<Time>,
}

pub(super) struct App {
    pub settings: Settings,
    pub now: DateTime<Utc>,
    pub snapshot: Snapshot,
    /// When the repository last answered.
    pub polled_at: Option<DateTime<Utc>>,
    pub poll_error: Option<String>,
    pub rates: Rates,

    pub view: View,
    pub pane: Pane,
    pub tab: Tab,
    pub overlay: Option<Overlay>,
    pub notice: Option<Notice>,
    pub viewports: Viewports,
    pub clickables: Clickables,
    pub filters: HashMap<Subject, String>,

    pub job: Option<String>,
    pub pick: Pick,
    /// The selected row's key. None follows the run, to the step that is at work or that failed.
    pub step: Option<String>,
    /// The executions and job steps through which the selected child was opened.
    pub trail: Vec<(i64, String)>,
    pub folds: HashMap<String, bool>,
    /// The tree's rows that are neither folded away nor filtered out, and the selected one's place among them.
    pub visible: Vec<usize>,
    pub cursor: usize,
    pub grid_cursor: usize,
    pub skip_cursor: usize,
    pub groups_skips: bool,
    pub schedule_place: SchedulePlace,
    /// Whether the execution was opened from the Schedule view, to which Esc then leads back.
    pub came_from_schedule: bool,
    pub follows_log: bool,
    /// The line of the log or the definition that was last found or moved to.
    pub marked_line: Option<usize>,

    /// Until a key is pressed, the console chooses the pane.
    pub is_untouched: bool,
    pub is_launching: bool,
    pub needs_drawing: bool,
}

/// `wanted` is in lower case.
pub(super) fn mentions(text: &str, wanted: &str) -> bool {
    wanted.is_empty() || text.to_lowercase().contains(wanted)
}

impl App {
    pub fn new(settings: Settings, now: DateTime<Utc>) -> Self {
        Self {
            settings,
            now,
            snapshot: Snapshot::default(),
            polled_at: None,
            poll_error: None,
            rates: Rates::default(),
            view: View::Executions,
            pane: Pane::Main,
            tab: Tab::Detail,
            overlay: None,
            notice: None,
            viewports: Viewports::default(),
            clickables: Clickables::default(),
            filters: HashMap::new(),
            job: None,
            pick: Pick::Newest,
            step: None,
            trail: Vec::new(),
            folds: HashMap::new(),
            visible: Vec::new(),
            cursor: 0,
            grid_cursor: 0,
            skip_cursor: 0,
            groups_skips: false,
            schedule_place: SchedulePlace::default(),
            came_from_schedule: false,
            follows_log: true,
            marked_line: None,
            is_untouched: true,
            is_launching: false,
            needs_drawing: false,
        }
    }

    pub fn filter(&self, subject: Subject) -> &str {
        self.filters.get(&subject).map_or("", String::as_str)
    }

    pub fn subject(&self) -> Subject {
        match (self.pane, self.view, self.tab) {
            (_, View::Schedule, _) => Subject::Schedules,
            (Pane::Jobs, ..) => Subject::Jobs,
            (Pane::Executions, ..) => Subject::Executions,
            (_, View::Definition, _) => Subject::Definition,
            (Pane::Detail, _, Tab::Skips) => Subject::Skips,
            (Pane::Detail, _, Tab::Log) => Subject::Log,
            _ => Subject::Steps,
        }
    }

    pub fn shows(&self, tab: Tab) -> bool {
        (self.view, self.tab) == (View::Executions, tab)
    }

    pub fn job_row(&self) -> Option<&JobRow> {
        self.snapshot.job_row(self.job.as_deref()).or_else(|| self.snapshot.job_row(self.snapshot.job.as_deref()))
    }

    pub fn jobs(&self) -> Vec<&JobRow> {
        let wanted = self.filter(Subject::Jobs);
        let has_status = |job: &JobRow| {
            let statuses = [job.recent.first().map(|last| last.status), job.standing()];
            statuses.into_iter().flatten().any(|status: Status| mentions(status.as_str(), wanted))
        };
        self.snapshot.jobs.iter().filter(|job| mentions(&job.name, wanted) || has_status(job)).collect()
    }

    /// None while the watcher has yet to resolve the pick, so that no action reaches the execution before it.
    pub fn execution_id(&self) -> Option<i64> {
        if let Pick::Id(id) = self.pick { Some(id) } else { None }
    }

    /// The selected row's position in the tree.
    pub fn row_position(&self) -> Option<usize> {
        self.visible.get(self.cursor).copied()
    }

    pub fn row(&self) -> Option<&Row> {
        self.snapshot.tree.rows.get(self.row_position()?)
    }

    /// The id of the selected element, or of the one that the selected partition or flow belongs to.
    pub fn selected_element(&self) -> Option<String> {
        let key = match self.view {
            View::Grid => *self.grid_steps().get(self.grid_cursor)?,
            _ => &self.row()?.key,
        };
        // A split's flow has the key `ID/NAME`.
        StepPath(key).id().split('/').next().filter(|id| !id.is_empty()).map(String::from)
    }

    /// The selected line of the log. Without a mark it is the last in view.
    pub fn log_cursor(&self) -> Option<usize> {
        let (last, viewport) = (self.snapshot.log.lines.len().checked_sub(1)?, &self.viewports.detail);
        let in_view = (viewport.top.get() + viewport.height.get()).saturating_sub(1);
        Some(if self.follows_log { last } else { self.marked_line.unwrap_or(in_view).min(last) })
    }

    pub fn skip_count(&self) -> u64 {
        match self.row() {
            Some(Row { state: RowState::Ran(step), .. }) => step.metrics.skip_count(),
            Some(row) if row.recorded_name().is_none() => self.snapshot.tree.metrics.skip_count(),
            _ => 0,
        }
    }

    /// The rows of the Skips tab.
    pub fn skips(&self) -> Vec<SkipGroup<'_>> {
        let (wanted, snapshot) = (self.filter(Subject::Skips), &self.snapshot);
        let matches = |skip: &Skip| {
            [&skip.error, &skip.record, &skip.phase, &skip.source, &skip.step].iter().any(|text| mentions(text, wanted))
        };
        match self.groups_skips {
            true => skip_groups::by_cause(
                snapshot.skips.iter().zip(&snapshot.skip_causes).filter(|(skip, _)| matches(skip)),
            ),
            false => {
                snapshot.skips.iter().filter(|skip| matches(skip)).map(|first| SkipGroup { first, count: 1 }).collect()
            }
        }
    }

    /// The grid's rows: the outline's steps, and then any that only other executions had.
    pub fn grid_steps(&self) -> Vec<&str> {
        let elements = self.snapshot.definition.outline.all_elements();
        let mut names: indexmap::IndexSet<&str> =
            elements.filter(|element| matches!(element.kind, Kind::Step(_))).map(|element| &*element.id).collect();
        let recorded = self.snapshot.page.rows.iter().filter_map(|execution| self.snapshot.grid.get(&execution.id));
        names.extend(recorded.flatten().map(|step| step.name.as_str()));
        names.into_iter().filter(|name| mentions(name, self.filter(Subject::Steps))).collect()
    }

    pub fn is_folded(&self, at: usize) -> bool {
        let row = &self.snapshot.tree.rows[at];
        self.filter(Subject::Steps).is_empty() && self.folds.get(&row.key).copied().unwrap_or(row.starts_folded)
    }
}
