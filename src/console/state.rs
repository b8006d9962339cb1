//! Everything that the screen shows, and what follows from it.

use std::{cell::Cell, collections::HashMap};

use chrono::{DateTime, Utc};
use tui_input::Input;

use super::{
    actions::Question,
    backfill::BackfillDraft,
    catalog::JobRow,
    commands::{Command, View},
    form::Form,
    rates::Rates,
    schedule_rows::SchedulePlace,
    snapshot::{Extra, Pick, Query, Selection, Snapshot},
    tree::{Row, RowState},
};
use crate::domain::{Skip, Status, Zone, outline::Kind};

pub(super) struct Settings {
    pub read_only: bool,
    pub has_color: bool,
    pub zone: Zone,
}

/// From the outermost level in. `Main` holds the steps, the grid or the definition.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Pane {
    Jobs,
    Executions,
    Main,
    Detail,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tab {
    Detail,
    Skips,
    Log,
    Context,
}

pub(super) const TABS: [Tab; 4] = [Tab::Detail, Tab::Skips, Tab::Log, Tab::Context];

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
}

pub(super) struct Notice {
    pub text: String,
    pub is_refusal: bool,
    pub since: DateTime<Utc>,
}

/// A pane's scroll position. Only drawing knows the sizes, so it keeps these up to date.
#[derive(Default)]
pub(super) struct Viewport {
    pub top: Cell<usize>,
    pub height: Cell<usize>,
    pub length: Cell<usize>,
    pub left: usize,
}

impl Viewport {
    pub fn last_top(&self) -> usize {
        self.length.get().saturating_sub(self.height.get())
    }

    /// The lines to draw, after scrolling as little as brings the cursor into view.
    pub fn window(&self, length: usize, height: u16, cursor: Option<usize>) -> std::ops::Range<usize> {
        let height = usize::from(height);
        self.length.set(length);
        self.height.set(height);
        let top = cursor.map_or(self.top.get(), |at| self.top.get().max((at + 1).saturating_sub(height)).min(at));
        self.top.set(top.min(self.last_top()));
        self.top.get()..length.min(self.top.get() + height)
    }
}

#[derive(Default)]
pub(super) struct Viewports {
    pub jobs: Viewport,
    pub executions: Viewport,
    pub steps: Viewport,
    pub detail: Viewport,
    pub grid: Viewport,
    pub definition: Viewport,
    pub schedules: Viewport,
    pub overlay: Viewport,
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
    pub schedule_place: SchedulePlace,
    /// Whether the execution was opened from the Schedule view, to which Esc then leads back.
    pub came_from_schedule: bool,
    pub follows_log: bool,
    /// The line that a search last found.
    pub found: Option<usize>,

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
            filters: HashMap::new(),
            job: None,
            pick: Pick::Newest,
            step: None,
            trail: Vec::new(),
            folds: HashMap::new(),
            visible: Vec::new(),
            cursor: 0,
            grid_cursor: 0,
            schedule_place: SchedulePlace::default(),
            came_from_schedule: false,
            follows_log: true,
            found: None,
            is_untouched: true,
            is_launching: false,
            needs_drawing: false,
        }
    }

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
            (View::Executions, Tab::Skips) => Extra::Skips { step },
            (View::Executions, Tab::Log) => Extra::Log { step },
            _ => Extra::Nothing,
        };
        Query { selection, extra }
    }

    /// Whether the snapshot's skips, log or grid are those of the selection, and not of the one before.
    pub fn has_extra(&self) -> bool {
        self.query().extra == self.snapshot.query.extra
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

    pub fn job_row(&self) -> Option<&JobRow> {
        self.snapshot.job_row(self.job.as_deref()).or_else(|| self.snapshot.job_row(self.snapshot.job.as_deref()))
    }

    pub fn jobs(&self) -> Vec<&JobRow> {
        let wanted = self.filter(Subject::Jobs);
        let has_status = |job: &JobRow| job.recent.first().is_some_and(|status| mentions(status.as_str(), wanted));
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

    pub fn skip_count(&self) -> u64 {
        match self.row() {
            Some(Row { state: RowState::Ran(step), .. }) => step.metrics.skip_count(),
            Some(row) if row.recorded_name().is_none() => self.snapshot.tree.metrics.skip_count(),
            _ => 0,
        }
    }

    pub fn skips(&self) -> Vec<&Skip> {
        let (wanted, is_current) = (self.filter(Subject::Skips), self.has_extra());
        let matches = |skip: &&Skip| {
            [&skip.error, &skip.record, &skip.phase, &skip.source, &skip.step].iter().any(|text| mentions(text, wanted))
        };
        self.snapshot.skips.iter().filter(|_| is_current).filter(matches).collect()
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

    /// Whether a command is worth its room in the footer just now.
    pub fn offers(&self, command: Command) -> bool {
        let status = self.snapshot.execution.as_ref().map(|execution| execution.status);
        let (acts, subject) = (!self.settings.read_only, self.subject());
        let has_steps = self.view == View::Executions && status.is_some();
        let is_on_steps = self.view == View::Executions && self.pane == Pane::Main;
        match command {
            _ if self.view == View::Schedule => self.offers_in_schedule(command),
            _ if self.snapshot.jobs.is_empty() => matches!(command, Command::Help | Command::Quit),
            Command::Restart => acts && matches!(self.snapshot.restart, Some(Ok(_))),
            Command::Abandon => {
                acts && self.pane == Pane::Executions && matches!(status, Some(Status::Failed | Status::Stopped))
            }
            Command::Backfill | Command::Pause => false,
            Command::Rerun => acts && status.is_some_and(|status| !status.is_running()),
            Command::Stop => acts && status.is_some_and(Status::is_running),
            Command::Start => acts && (self.pane == Pane::Jobs || status.is_none()),
            Command::Sideways(_) => self.view == View::Grid && self.pane == Pane::Main,
            Command::Open => self.pane < Pane::Main || subject == Subject::Steps && self.pane == Pane::Main,
            Command::Back if self.came_from_schedule => true,
            Command::Back => self.pane == Pane::Detail || !self.trail.is_empty() || !self.filter(subject).is_empty(),
            Command::Log => has_steps && subject != Subject::Log,
            Command::Tab(_) => has_steps && self.pane >= Pane::Main,
            Command::Match(_) => subject.is_searched() && !self.filter(subject).is_empty(),
            Command::Follow if subject == Subject::Log => !self.follows_log,
            Command::Follow => is_on_steps && self.step.is_some() && status.is_some_and(Status::is_running),
            Command::Fold => {
                is_on_steps && self.row_position().is_some_and(|at| at > 0 && self.snapshot.tree.has_children(at))
            }
            Command::NextFailure => self.snapshot.jobs.iter().any(|job| job.recent.contains(&Status::Failed)),
            _ => true,
        }
    }
}
