//! Moves the selection and the focus.

use super::{
    commands::{Motion, View},
    snapshot::Pick,
    state::{App, Pane, Subject, TABS, Tab, Viewport, mentions},
    tree::Row,
};
use crate::domain::Status;

const SIDEWAYS_STEP: isize = 16;

pub(super) fn scroll(viewport: &Viewport, motion: Motion) {
    viewport.top.update(|top| motion.apply(top, viewport.last_top(), viewport.height.get()));
}

fn cycle<T: Copy + PartialEq>(all: &[T], current: T, direction: isize) -> T {
    let at = all.iter().position(|one| *one == current).unwrap_or(0) as isize;
    all[(at + direction).rem_euclid(all.len() as isize) as usize]
}

fn matches(row: &Row, filter: &str) -> bool {
    mentions(&row.key, filter) || row.status().is_some_and(|status| mentions(status.as_str(), filter))
}

impl App {
    /// Works out the visible rows and the cursor, after the tree, a fold, the filter or the selection has changed.
    pub fn arrange_rows(&mut self) {
        let tree = self.snapshot.tree.clone();
        let chosen = self.step.as_ref().and_then(|key| tree.rows.iter().position(|row| row.key == *key));
        let wanted = chosen.or_else(|| self.row_of_interest()).unwrap_or(0);
        if tree.rows.get(wanted).is_some_and(|row| row.status() == Some(Status::Failed)) && chosen.is_none() {
            for at in tree.ancestors(wanted) {
                self.folds.entry(tree.rows[at].key.clone()).or_insert(false);
            }
        }

        let filter = self.filter(Subject::Steps);
        let mut is_kept = vec![filter.is_empty(); tree.rows.len()];
        for at in (0..tree.rows.len()).filter(|&at| !filter.is_empty() && (at == 0 || matches(&tree.rows[at], filter)))
        {
            tree.ancestors(at).chain([at]).for_each(|at| is_kept[at] = true);
        }
        let (mut visible, mut at) = (Vec::new(), 0);
        while let Some(row) = tree.rows.get(at) {
            visible.extend(is_kept[at].then_some(at));
            at = if self.is_folded(at) { row.end } else { at + 1 };
        }
        // A hidden row gives way to the one above it, which for a folded row is its parent.
        self.cursor = visible.partition_point(|&at| at <= wanted).saturating_sub(1);
        self.visible = visible;
    }

    /// The step that is at work, or that ended the execution.
    fn row_of_interest(&self) -> Option<usize> {
        let (tree, execution) = (&self.snapshot.tree, self.snapshot.execution.as_ref()?);
        let is_named =
            |at: &usize| execution.exit_message.as_ref().is_some_and(|said| said.contains(&tree.rows[*at].key));
        let failed = || tree.innermost(|status| status == Status::Failed);
        match execution.status {
            Status::Completed => None,
            Status::Stopped => tree.innermost(|status| status == Status::Stopped).next(),
            status if status.is_running() => {
                let counts_items = |at: &usize| tree.rows[*at].step().is_some_and(|step| step.progress.counts_items);
                tree.innermost(Status::is_running)
                    .find(counts_items)
                    .or_else(|| tree.innermost(Status::is_running).next())
            }
            _ => failed().find(is_named),
        }
    }

    fn select_row(&mut self, at: usize) {
        let tree = self.snapshot.tree.clone();
        let Some(row) = tree.rows.get(at) else { return };
        self.folds.extend(tree.ancestors(at).map(|at| (tree.rows[at].key.clone(), false)));
        self.step = Some(row.key.clone());
        self.reset_detail();
        self.arrange_rows();
    }

    fn reset_detail(&mut self) {
        (self.viewports.detail, self.follows_log, self.found) = (Viewport::default(), true, None);
    }

    fn select_execution(&mut self, pick: Pick) {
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

    fn select_job(&mut self, name: String) {
        if self.job.as_ref() != Some(&name) {
            self.select_execution(Pick::Newest);
            self.filters.remove(&Subject::Executions);
            self.came_from_schedule = false;
            self.trail.clear();
            (self.job, self.step, self.grid_cursor) = (Some(name), None, 0);
            self.viewports.definition = Viewport::default();
        }
    }

    fn move_job(&mut self, motion: Motion) {
        let (jobs, selected) = (self.jobs(), self.job_row().map(|job| &job.name));
        let (last, page) = (jobs.len().saturating_sub(1), self.viewports.jobs.height.get());
        let to = jobs.iter().position(|job| Some(&job.name) == selected).map_or(0, |at| motion.apply(at, last, page));
        if let Some(name) = jobs.get(to).map(|job| job.name.clone()) {
            self.select_job(name);
        }
    }

    fn move_execution(&mut self, motion: Motion) {
        let page = &self.snapshot.page;
        let (last, height) = (page.rows.len().saturating_sub(1), self.viewports.executions.height.get());
        let pick = match (motion, self.execution_id().and_then(|id| page.position(id))) {
            (Motion::First, _) if page.has_newer => Some(Pick::Newest),
            (Motion::Last, _) if page.has_older => Some(Pick::Oldest),
            (_, Some(at)) => page.rows.get(motion.apply(at, last, height)).map(|row| Pick::Id(row.id)),
            (_, None) => None,
        };
        if let Some(pick) = pick {
            self.trail.clear();
            self.select_execution(pick);
        }
    }

    pub fn move_by(&mut self, motion: Motion) {
        match (self.pane, self.view) {
            (Pane::Jobs, _) => self.move_job(motion),
            (Pane::Executions, _) => self.move_execution(motion),
            (_, View::Definition) => scroll(&self.viewports.definition, motion),
            (_, View::Grid) => {
                let last = self.grid_steps().len().saturating_sub(1);
                self.grid_cursor = motion.apply(self.grid_cursor.min(last), last, self.viewports.grid.height.get());
            }
            // A job file that can't be loaded has its errors where the steps would be.
            (Pane::Main, _) if self.snapshot.tree.rows.len() <= 1 => scroll(&self.viewports.detail, motion),
            (Pane::Main, _) => {
                let to =
                    motion.apply(self.cursor, self.visible.len().saturating_sub(1), self.viewports.steps.height.get());
                if let Some(&at) = self.visible.get(to) {
                    self.select_row(at);
                }
            }
            (Pane::Detail, _) => {
                scroll(&self.viewports.detail, motion);
                self.follows_log = self.viewports.detail.top.get() == self.viewports.detail.last_top();
            }
        }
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
            (Pane::Detail, _) => shift(&mut self.viewports.detail),
        }
    }

    /// Toggles unless told which. Folding a row without children folds its parent.
    pub fn fold(&mut self, folded: Option<bool>) {
        let (tree, Some(at)) = (self.snapshot.tree.clone(), self.row_position()) else { return };
        let target = if tree.has_children(at) || folded == Some(false) { Some(at) } else { tree.rows[at].parent };
        if let Some(at) = target.filter(|at| *at > 0 && self.view == View::Executions) {
            self.folds.insert(tree.rows[at].key.clone(), folded.unwrap_or(!self.is_folded(at)));
            self.select_row(at);
        }
    }

    fn focus(&mut self, pane: Pane) {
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
            (_, View::Definition, _) => {}
            _ if self.snapshot.tree.rows.len() <= 1 => {}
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
            Pane::Executions | Pane::Jobs => self.pane = Pane::Jobs,
        }
    }

    pub fn cycle_pane(&mut self, direction: isize) {
        let panes = [Pane::Jobs, Pane::Executions, Pane::Main, Pane::Detail];
        self.focus(cycle(&panes[..if self.view == View::Executions { 4 } else { 3 }], self.pane, direction));
    }

    pub fn cycle_tab(&mut self, direction: isize) {
        (self.view, self.tab) = (View::Executions, cycle(&TABS, self.tab, direction));
        self.reset_detail();
    }

    pub fn toggle_log(&mut self) {
        let is_open = self.subject() == Subject::Log;
        (self.view, self.tab) = (View::Executions, if is_open { Tab::Detail } else { Tab::Log });
        self.focus(if is_open { Pane::Main } else { Pane::Detail });
        self.reset_detail();
    }

    pub fn toggle_following(&mut self) {
        self.step = if self.step.is_some() { None } else { self.row().map(|row| row.key.clone()) };
        self.say(if self.step.is_none() { "following the run" } else { "staying on this step" });
        self.arrange_rows();
    }

    /// The other views open on the selected step.
    pub fn show(&mut self, view: View) {
        let id = self.row().and_then(|row| row.key.split([':', '/']).next()).unwrap_or_default().to_string();
        (self.view, self.pane, self.found) = (view, Pane::Main, None);
        match view {
            View::Executions => {}
            View::Schedule => self.came_from_schedule = false,
            View::Grid => self.grid_cursor = self.grid_steps().iter().position(|name| *name == id).unwrap_or(0),
            View::Definition => {
                let declares = |line: &str| {
                    let mut values = line.split("id:").skip(1).filter_map(|rest| rest.split([',', '}', '#']).next());
                    values.any(|value| value.trim().trim_matches(['"', '\'']) == id)
                };
                self.found = self.snapshot.definition.source.lines().position(declares);
                self.viewports.definition.top.set(self.found.unwrap_or(0).saturating_sub(3));
            }
        }
    }

    /// The next failed step of this execution, and after its last the next older failed execution of any job.
    pub fn next_failure(&mut self) {
        let after = self.row_position().filter(|_| self.view == View::Executions).unwrap_or(usize::MAX);
        let next = self.snapshot.tree.innermost(|status| status == Status::Failed).find(|at| *at > after);
        self.filters.remove(&Subject::Steps);
        match next {
            Some(at) => {
                self.pane = Pane::Main;
                self.select_row(at);
            }
            None => {
                self.trail.clear();
                self.jump_to(Pick::FailureBefore(self.execution_id().unwrap_or(i64::MAX)));
            }
        }
    }

    /// `text` is in lower case.
    pub fn set_filter(&mut self, subject: Subject, text: &str) {
        if self.filters.insert(subject, text.into()).unwrap_or_default() == text {
            return;
        }
        match subject {
            Subject::Jobs => self.move_job(Motion::Lines(0)),
            Subject::Executions if !text.is_empty() => self.select_execution(Pick::Newest),
            Subject::Executions | Subject::Schedules => {}
            Subject::Steps => {
                let tree = &self.snapshot.tree;
                let is_match = |at: &usize| matches(&tree.rows[*at], text);
                // A row that matches only through what is inside it, as a failed split does, is passed over.
                let first = (1..tree.rows.len())
                    .filter(is_match)
                    .find(|at| !(at + 1..tree.rows[*at].end).any(|at| is_match(&at)));
                self.select_row(first.filter(|_| !text.is_empty()).or(self.row_position()).unwrap_or(0));
            }
            Subject::Skips => self.viewports.detail.top.set(0),
            Subject::Log | Subject::Definition => self.found = None,
        }
    }

    /// Goes to the next match in a direction, round the end; with 0, to the first from the top of the pane.
    pub fn find(&mut self, direction: isize) {
        let (subject, snapshot) = (self.subject(), &self.snapshot);
        let (lines, viewport): (Vec<&str>, _) = match subject {
            Subject::Log => (snapshot.log.lines.iter().map(|line| &*line.text).collect(), &self.viewports.detail),
            Subject::Definition => (snapshot.definition.source.lines().collect(), &self.viewports.definition),
            _ => return self.move_by(Motion::Lines(direction)),
        };
        let (wanted, count) = (self.filter(subject), lines.len() as isize);
        let from = self.found.map_or(viewport.top.get() as isize, |line| line as isize + direction);
        let mut order = (0..count).map(|n| (from + if direction < 0 { -n } else { n }).rem_euclid(count) as usize);
        match order.find(|&at| mentions(lines[at], wanted)) {
            _ if wanted.is_empty() => {}
            Some(at) => {
                viewport.top.set(at.saturating_sub(viewport.height.get() / 2));
                (self.found, self.follows_log) = (Some(at), false);
            }
            None => self.say(format!("no line has “{wanted}”")),
        }
    }
}
