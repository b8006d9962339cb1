//! What only drawing knows, and so leaves behind: how far each pane is scrolled, and what lies where for the mouse.

use std::{
    cell::{Cell, RefCell},
    ops::Range,
};

use ratatui::layout::{Position, Rect};

use super::commands::{Motion, Pane, Tab, View};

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
    pub fn window(&self, length: usize, height: u16, cursor: Option<usize>) -> Range<usize> {
        let height = usize::from(height);
        self.length.set(length);
        self.height.set(height);
        let top = cursor.map_or(self.top.get(), |at| self.top.get().max((at + 1).saturating_sub(height)).min(at));
        self.top.set(top.min(self.last_top()));
        self.top.get()..length.min(self.top.get() + height)
    }

    pub fn scroll(&self, motion: Motion) {
        self.top.update(|top| motion.apply(top, self.last_top(), self.height.get()));
    }

    /// Where a motion leads a cursor among so many rows.
    pub fn moved(&self, cursor: usize, count: usize, motion: Motion) -> usize {
        let last = count.saturating_sub(1);
        motion.apply(cursor.min(last), last, self.height.get())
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
    pub slots: Viewport,
    pub overlay: Viewport,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Clickable {
    View(View),
    Tab(Tab),
    Pane(Pane),
    /// With its place in the pane's list.
    Row(Pane, usize),
    /// A column of the grid.
    Execution(i64),
    /// With its place in the selected job's strip.
    Slot(usize),
}

/// Those of the last frame.
#[derive(Default)]
pub(super) struct Clickables(RefCell<Vec<(Rect, Clickable)>>);

impl Clickables {
    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }

    pub fn add(&self, area: Rect, clickable: Clickable) {
        self.0.borrow_mut().push((area, clickable));
    }

    /// The first row lies at `first`, and each of the others below the one before.
    pub fn add_rows(&self, first: Rect, pane: Pane, window: Range<usize>) {
        for (above, at) in (0..).zip(window) {
            self.add(Rect { y: first.y + above * first.height, ..first }, Clickable::Row(pane, at));
        }
    }

    /// From the top down.
    pub fn at(&self, position: Position) -> Vec<Clickable> {
        self.0.borrow().iter().rev().filter(|(area, _)| area.contains(position)).map(|(_, found)| *found).collect()
    }
}
