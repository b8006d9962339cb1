//! The mouse selects and scrolls. It never starts or stops anything.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::{
    commands::{Motion, Pane, Tab, View},
    snapshot::Pick,
    state::{App, Overlay},
    viewport::Clickable,
};

/// How far a notch of the wheel scrolls a text. In a list it moves by one row.
const LINES_A_NOTCH: isize = 3;

impl App {
    pub fn on_mouse(&mut self, mouse: MouseEvent) {
        let under = self.clickables.at(Position::new(mouse.column, mouse.row));
        match mouse.kind {
            MouseEventKind::ScrollUp => self.turn_wheel(&under, -1),
            MouseEventKind::ScrollDown => self.turn_wheel(&under, 1),
            MouseEventKind::Down(MouseButton::Left) => {
                self.overlay.take_if(|overlay| matches!(overlay, Overlay::Help | Overlay::Refusal(_)));
                if self.overlay.is_none() {
                    (self.is_untouched, self.notice) = (false, None);
                    self.click(&under);
                }
            }
            _ => {}
        }
    }

    fn turn_wheel(&mut self, under: &[Clickable], direction: isize) {
        let (by_row, by_lines) = (Motion::Lines(direction), Motion::Lines(direction * LINES_A_NOTCH));
        let pane = under.iter().find_map(|found| if let Clickable::Pane(pane) = found { Some(*pane) } else { None });
        self.is_untouched = false;
        match (pane, self.view) {
            _ if self.overlay.is_some() => self.viewports.overlay.scroll(by_lines),
            (_, View::Schedule) => self.move_schedule_row(by_row),
            (Some(Pane::Detail), _) if self.tab != Tab::Skips => self.scroll_detail(by_lines),
            (Some(Pane::Main), View::Definition) => self.move_in(Pane::Main, by_lines),
            (Some(pane), _) => self.move_in(pane, by_row),
            (None, _) => {}
        }
    }

    fn click(&mut self, under: &[Clickable]) {
        match under.first().copied() {
            None => {}
            Some(Clickable::View(view)) => self.show(view),
            Some(Clickable::Tab(tab)) => self.show_tab(tab),
            Some(Clickable::Pane(pane)) => self.focus(pane),
            Some(Clickable::Row(_, at)) if self.view == View::Schedule => self.move_schedule_row(Motion::To(at)),
            Some(Clickable::Row(pane, at)) => {
                self.focus(pane);
                self.move_in(pane, Motion::To(at));
            }
            Some(Clickable::Slot(at)) => {
                // The slot belongs to this row, even once rows have moved.
                self.move_schedule_row(Motion::Lines(0));
                self.move_slot(Motion::To(at));
            }
            Some(Clickable::Execution(id)) => {
                self.select_execution(Pick::Id(id));
                self.click(&under[1..]);
            }
        }
    }
}
