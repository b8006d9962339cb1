use ratatui::{
    style::Style,
    text::{Line, Span},
};

use crate::console::view::{
    text::{gap, span, wrapped},
    theme,
};

/// The lines of the Detail tab so far.
pub(super) struct Page {
    pub lines: Vec<Line<'static>>,
    pub room: usize,
}

impl Page {
    pub fn new(room: usize) -> Self {
        Self { lines: Vec::new(), room }
    }

    pub fn add(&mut self, lead: Span<'static>, text: &str, style: Style) {
        self.lines.extend(wrapped(lead, text, style, self.room));
    }

    pub fn warn(&mut self, text: &str) {
        self.add(span("! ", theme::WARNING), text, theme::PLAIN);
    }

    /// Leaves out the parts that are empty.
    pub fn facts(&mut self, parts: impl IntoIterator<Item = String>, style: Style) {
        let parts: Vec<String> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        if !parts.is_empty() {
            self.add(gap(0), &parts.join(" · "), style);
        }
    }
}
