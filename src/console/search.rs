//! What `/` does: it filters a list, or searches the log or the definition.

use super::{
    commands::Motion,
    snapshot::Pick,
    state::{App, Subject, mentions},
    step_rows::matches,
};

impl App {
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
            Subject::Skips => self.skip_cursor = 0,
            Subject::Log | Subject::Definition => self.marked_line = None,
        }
    }

    /// Goes to the next match in a direction, round the end; with 0, to the first from the top of the pane.
    pub fn find(&mut self, direction: isize) {
        let (subject, snapshot) = (self.subject(), &self.snapshot);
        if self.filter(subject).is_empty() {
            if direction != 0 {
                self.refuse("n and N go to the next match; / says what to search for");
            }
            return;
        }
        let (lines, viewport): (Vec<&str>, _) = match subject {
            Subject::Log => (snapshot.log.lines.iter().map(|line| &*line.text).collect(), &self.viewports.detail),
            Subject::Definition => (snapshot.definition.source.lines().collect(), &self.viewports.definition),
            _ => return self.move_in(self.pane, Motion::Lines(direction)),
        };
        let (wanted, count) = (self.filter(subject), lines.len() as isize);
        let from = self.marked_line.map_or(viewport.top.get() as isize, |line| line as isize + direction);
        let mut order = (0..count).map(|n| (from + if direction < 0 { -n } else { n }).rem_euclid(count) as usize);
        match order.find(|&at| mentions(lines[at], wanted)) {
            Some(at) => {
                viewport.top.set(at.saturating_sub(viewport.height.get() / 2));
                (self.marked_line, self.follows_log) = (Some(at), false);
            }
            None => self.say(format!("no line has “{wanted}”")),
        }
    }
}
