//! The mouse, the clipboard, grouped skips and what Detail adds when there is room.

use std::time::Duration;

use crossterm::event::{KeyModifiers, MouseButton, MouseEvent, MouseEventKind};

use super::{Console, fixture::at, screen};
use crate::{
    console::{
        commands::{Pane, Tab, View},
        event::{Effect, Event},
        items::{ItemTable, OpenPreview},
        snapshot::Pick,
        state::{App, Overlay},
        usual::{Figures, Usual},
    },
    domain::{Context, Error, Status, Stop, Value},
    engine::Preview,
};

pub(super) fn views() -> [(&'static str, App); 2] {
    let item = |n: i64| {
        let name = if n == 2 { Value::Null } else { format!("東京\x1b{n}").into() };
        Context::from_iter([("name", name), ("qty", Value::Int(n * n))])
    };
    let error = Some(Error::parse("in.csv, line 32: field `qty`: 'many' is not an int"));
    let preview =
        Preview { items: (1..=30).map(item).collect(), notes: vec!["this is the partition us".into()], error };
    let mut app = Console::on(Status::Failed).app;
    app.open(Overlay::Preview(Box::new(OpenPreview {
        number: 1,
        step: "load:us".into(),
        stop: Stop::default(),
        table: None,
    })));
    app.update(Event::Previewed(1, Box::new(ItemTable::of(preview))), at(62));
    app.update(Event::Previewed(0, Box::default()), at(62));
    [("preview", app), ("causes", Console::on(Status::Failed).typing("o\n").app)]
}

impl Console {
    /// At the first place on the screen that shows the text.
    fn mouse(&mut self, kind: MouseEventKind, text: &str) -> &App {
        let screen = screen(&self.app, 120, 36);
        let place = |(row, line): (u16, &str)| Some((line[..line.find(text)?].chars().count() as u16, row));
        let (column, row) = (0..).zip(screen.lines()).find_map(place).unwrap_or_else(|| panic!("{text} in\n{screen}"));
        self.app.update(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }), at(62));
        &self.app
    }

    pub(super) fn click(&mut self, text: &str) -> &App {
        self.mouse(MouseEventKind::Down(MouseButton::Left), text)
    }

    fn copied(&mut self) -> Option<String> {
        self.key(crossterm::event::KeyCode::Char('c'))
            .map(|effect| if let Effect::Copy(text) = effect { text } else { panic!() })
    }
}

#[test]
fn the_mouse_selects_what_is_under_it_and_the_wheel_leaves_the_focus() {
    let mut console = Console::on(Status::Failed);
    assert_eq!(console.click("notify").row().unwrap().key, "notify");
    assert_eq!(console.mouse(MouseEventKind::ScrollUp, "notify").row().unwrap().key, "fan_out/tell");
    assert_eq!(console.click("Context").tab, Tab::Context);
    let app = console.mouse(MouseEventKind::ScrollDown, "#39");
    assert_eq!((app.pick, app.pane), (Pick::Id(41), Pane::Main));
    let app = console.click("#39");
    assert_eq!((app.pick, app.pane), (Pick::Id(39), Pane::Executions));
    assert_eq!(console.click("2 Grid").view, View::Grid);
    assert_eq!(console.click("refunds").job.as_deref(), Some("refunds"));
}

#[test]
fn c_copies_what_is_selected_without_its_control_characters() {
    let cause = "us.csv, line 31,207: UNIQUE constraint failed: orders.id";
    assert_eq!(Console::on(Status::Failed).copied().unwrap(), cause);
    let skip = "in/us.csv, line 9001: UNIQUE constraint failed: orders.id\n9001,\"two\nlines\",9.50";
    assert_eq!(Console::on(Status::Failed).typing("]\nj").copied().unwrap(), skip);
    assert_eq!(Console::on(Status::Failed).typing("lk").copied().unwrap(), "␛[31mred␇\tand 東京");
    assert_eq!(Console::on(Status::Started).copied(), None);
}

#[test]
fn detail_compares_a_step_with_its_usual_run() {
    let mut app = Console::on(Status::Failed).typing("gjj").app;
    for (seconds, read, words) in
        [(13, 118_000, "this run much as usual"), (4, 240_000, "this run 0:14 (3.5 times) · 120,000 read (-50%)")]
    {
        let medians = Figures { time: Duration::from_secs(seconds), read, written: 119_000, skipped: 12 };
        app.snapshot.usual = std::sync::Arc::new([("validate".into(), Usual { medians, run_count: 5 })].into());
        let screen = screen(&app, 140, 40);
        assert!(screen.contains(words) && screen.contains("median of 5 earlier runs"), "{screen}");
    }
}

#[test]
fn every_width_shows_each_executions_identity_and_each_jobs_last_run() {
    let mut console = Console::on(Status::Failed);
    for (pane, name, words) in [(Pane::Executions, "#39", "2026-12-25"), (Pane::Jobs, "✗ orders", "today 02:10")] {
        console.app.pane = pane;
        for width in 50..200 {
            let screen = screen(&console.app, width, 30);
            assert!(screen.lines().any(|line| line.contains(name) && line.contains(words)), "{screen}");
        }
    }
}
