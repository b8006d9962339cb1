//! Moves the selection and the focus.

use super::{
    commands::{Motion, Pane, TABS, Tab, View},
    snapshot::Pick,
    state::{App, Subject},
    viewport::Viewport,
};
use crate::domain::Status;

const SIDEWAYS_STEP: isize = 16;

fn cycle<T: Copy + PartialEq>(all: &[T], current: T, direction: isize) -> T {
    let at = all.iter().position(|one| *one == current).unwrap_or(0) as isize;
    all[(at + direction).rem_euclid(all.len() as isize) as usize]
}

impl App {
    pub fn reset_detail(&mut self) {
        self.skip_cursor = 0;
        (self.viewports.detail, self.follows_log, self.marked_line) = (Viewport::default(), true, None);
    }

    pub fn select_execution(&mut self, pick: Pick) {
        if pick != self.pick {
            (self.pick, self.step) = (pick, None);
            self.folds.clear();
            self.reset_detail();
        }
    }

    /// Selects an execution that may be of another job, and that no filter may hide.
    pub fn jump_to(&mut self, pick: Pick) {
        self.filters.retain(|subject, _| subject.is_searched() || *subject == Subject::Schedules);
        self.came_from_schedule |= self.view == View::Schedule;
        self.select_execution(pick);
        (self.view, self.pane, self.tab) = (View::Executions, Pane::Main, Tab::Detail);
    }

    pub fn select_job(&mut self, name: String) {
        if self.job.as_ref() != Some(&name) {
            self.select_execution(Pick::Newest);
            self.filters.remove(&Subject::Executions);
            self.came_from_schedule = false;
            self.trail.clear();
            (self.job, self.step, self.grid_cursor) = (Some(name), None, 0);
            self.viewports.definition = Viewport::default();
        }
    }

    pub fn move_job(&mut self, motion: Motion) {
        let (jobs, selected) = (self.jobs(), self.job_row().map(|job| &job.name));
        let at = jobs.iter().position(|job| Some(&job.name) == selected);
        let to = at.map_or(0, |at| self.viewports.jobs.moved(at, jobs.len(), motion));
        if let Some(name) = jobs.get(to).map(|job| job.name.clone()) {
            self.select_job(name);
        }
    }

    fn move_execution(&mut self, motion: Motion) {
        let page = &self.snapshot.page;
        let pick = match (motion, self.execution_id().and_then(|id| page.position(id))) {
            (Motion::First, _) if page.has_newer => Some(Pick::Newest),
            (Motion::Last, _) if page.has_older => Some(Pick::Oldest),
            (Motion::To(at), _) => page.rows.get(at).map(|row| Pick::Id(row.id)),
            (_, Some(at)) => {
                page.rows.get(self.viewports.executions.moved(at, page.rows.len(), motion)).map(|row| Pick::Id(row.id))
            }
            (_, None) => None,
        };
        if let Some(pick) = pick {
            self.trail.clear();
            self.select_execution(pick);
        }
    }

    pub fn move_in(&mut self, pane: Pane, motion: Motion) {
        match (pane, self.view) {
            (Pane::Jobs, _) => self.move_job(motion),
            (Pane::Executions, _) => self.move_execution(motion),
            (_, View::Definition) => self.viewports.definition.scroll(motion),
            (_, View::Grid) => {
                self.grid_cursor = self.viewports.grid.moved(self.grid_cursor, self.grid_steps().len(), motion)
            }
            // A job file that can't be loaded has its errors where the steps would be.
            (Pane::Main, _) if self.snapshot.tree.rows.len() <= 1 => self.viewports.detail.scroll(motion),
            (Pane::Main, _) => {
                let to = self.viewports.steps.moved(self.cursor, self.visible.len(), motion);
                if let Some(&at) = self.visible.get(to) {
                    self.select_row(at);
                }
            }
            (Pane::Detail, _) => match (self.tab, self.log_cursor()) {
                (Tab::Skips, _) => {
                    self.skip_cursor = self.viewports.detail.moved(self.skip_cursor, self.skips().len(), motion)
                }
                (Tab::Log, Some(at)) => {
                    let count = self.snapshot.log.lines.len();
                    let to = self.viewports.detail.moved(at, count, motion);
                    (self.marked_line, self.follows_log) = (Some(to), to + 1 == count);
                }
                _ => self.scroll_detail(motion),
            },
        }
    }

    pub fn scroll_detail(&mut self, motion: Motion) {
        let viewport = &self.viewports.detail;
        viewport.scroll(motion);
        (self.marked_line, self.follows_log) = (None, viewport.top.get() == viewport.last_top());
    }

    pub fn move_sideways(&mut self, direction: isize) {
        let shift =
            |viewport: &mut Viewport| viewport.left = viewport.left.saturating_add_signed(direction * SIDEWAYS_STEP);
        match (self.pane, self.view) {
            (Pane::Jobs | Pane::Executions, _) if direction > 0 => self.go_in(),
            (Pane::Jobs | Pane::Executions, _) => self.pane = Pane::Jobs,
            (_, View::Grid) => self.move_execution(Motion::Lines(-direction)),
            (_, View::Definition) => shift(&mut self.viewports.definition),
            (Pane::Main, _) => self.fold(Some(direction < 0)),
            (Pane::Detail, _) if matches!(self.tab, Tab::Skips | Tab::Log) => shift(&mut self.viewports.detail),
            (Pane::Detail, _) => self.refuse("only the skips and the log scroll sideways; [ and ] change the tab"),
        }
    }

    pub fn focus(&mut self, pane: Pane) {
        // What is being read must stay put when the run moves on to another step.
        if pane == Pane::Detail {
            self.step = self.row().map(|row| row.key.clone());
        }
        self.pane = pane;
    }

    pub fn go_in(&mut self) {
        let child = self.row().and_then(|row| Some((row.step()?.child_id?, row.key.clone())));
        match (self.pane, self.view, child.zip(self.execution_id())) {
            (Pane::Jobs, ..) if self.job_row().is_some_and(|job| !job.recent.is_empty()) => {
                self.pane = Pane::Executions
            }
            (Pane::Jobs | Pane::Executions, ..) => self.pane = Pane::Main,
            (_, View::Grid, _) => {
                self.step = self.grid_steps().get(self.grid_cursor).map(|name| name.to_string());
                self.view = View::Executions;
                self.arrange_rows();
            }
            (_, View::Definition, _) if self.settings.read_only => self.refuse("there is nothing here to open"),
            (_, View::Definition, _) => self.refuse("there is nothing here to open; E edits the job file"),
            _ if self.snapshot.tree.rows.len() <= 1 => self.refuse("there are no steps here to open"),
            (_, _, Some(((child, step), parent))) => {
                self.trail.push((parent, step));
                self.jump_to(Pick::Id(child));
            }
            _ => self.focus(Pane::Detail),
        }
    }

    pub fn go_back(&mut self) {
        match self.pane {
            _ if !self.filter(self.subject()).is_empty() => self.set_filter(self.subject(), ""),
            Pane::Detail => self.pane = Pane::Main,
            Pane::Main => match self.trail.pop() {
                Some((parent, step)) => {
                    self.jump_to(Pick::Id(parent));
                    self.step = Some(step);
                }
                None if self.came_from_schedule => self.show(View::Schedule),
                None if self.snapshot.execution.is_some() => self.pane = Pane::Executions,
                None => self.pane = Pane::Jobs,
            },
            Pane::Executions => self.pane = Pane::Jobs,
            Pane::Jobs => self.say("this is the top; q quits"),
        }
    }

    pub fn cycle_pane(&mut self, direction: isize) {
        let panes = [Pane::Jobs, Pane::Executions, Pane::Main, Pane::Detail];
        self.focus(cycle(&panes[..if self.view == View::Executions { 4 } else { 3 }], self.pane, direction));
    }

    pub fn cycle_tab(&mut self, direction: isize) {
        self.show_tab(cycle(&TABS, self.tab, direction));
    }

    pub fn show_tab(&mut self, tab: Tab) {
        (self.view, self.tab) = (View::Executions, tab);
        self.reset_detail();
    }

    pub fn toggle_log(&mut self) {
        let is_open = self.subject() == Subject::Log;
        self.show_tab(if is_open { Tab::Detail } else { Tab::Log });
        self.focus(if is_open { Pane::Main } else { Pane::Detail });
    }

    pub fn toggle_following(&mut self) {
        self.step = if self.step.is_some() { None } else { self.row().map(|row| row.key.clone()) };
        self.say(if self.step.is_none() { "following the run" } else { "staying on this step" });
        self.arrange_rows();
    }

    /// The other views open on the selected step.
    pub fn show(&mut self, view: View) {
        let id = self.selected_element().unwrap_or_default();
        (self.view, self.pane, self.marked_line) = (view, Pane::Main, None);
        match view {
            View::Executions => {}
            View::Schedule => self.came_from_schedule = false,
            View::Grid => self.grid_cursor = self.grid_steps().iter().position(|name| *name == id).unwrap_or(0),
            View::Definition => {
                self.marked_line = self.snapshot.briefs.get(&id).map(|brief| brief.line.saturating_sub(1));
                self.viewports.definition.top.set(self.marked_line.unwrap_or(0).saturating_sub(3));
            }
        }
    }

    /// The next failed step of an execution that awaits a restart, and then the next older such execution of any job.
    pub fn next_unfinished(&mut self) {
        let is_unfinished =
            self.view == View::Executions && self.snapshot.execution.as_ref().is_some_and(|it| it.awaits_restart());
        let after = self.row_position().filter(|_| is_unfinished).unwrap_or(usize::MAX);
        let next = self.snapshot.tree.innermost(|status| status == Status::Failed).find(|at| *at > after);
        match (next, self.snapshot.unfinished().total()) {
            (Some(at), _) => {
                self.filters.remove(&Subject::Steps);
                self.pane = Pane::Main;
                self.select_row(at);
            }
            (None, 0) => self.say("nothing awaits a restart"),
            (None, count) => {
                self.trail.clear();
                self.jump_to(Pick::UnfinishedBefore(self.execution_id().unwrap_or(i64::MAX)));
                if count == 1 && is_unfinished {
                    self.say("nothing else awaits a restart");
                }
            }
        }
    }
}
