#![allow(clippy::unwrap_used)]

mod fixture;
mod mending;
mod schedule;

use std::{sync::Arc, time::Duration};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use fixture::{at, execution, step};
use ratatui::{Terminal, backend::TestBackend, buffer::Buffer, style::Color};
use unicode_width::UnicodeWidthStr;

use super::{
    actions::Vetted,
    advice::Advice,
    catalog::{JobFile, JobRow},
    commands::bindings,
    event::{Effect, Event},
    form::Form,
    records::Records,
    request::{ActionRequest, Question, Verb},
    snapshot::{Pick, Snapshot},
    state::{App, Settings},
    tree::{RowState, Tree},
    view,
};
use crate::{
    domain::{Pass, Status, TimeSpent, Warning, Zone},
    schedule::Overview,
};

struct Console {
    app: App,
    status: Status,
    overview: Arc<Overview>,
}

impl Console {
    fn blank() -> App {
        App::new(Settings { read_only: false, has_color: true, zone: Zone::utc() }, at(62))
    }

    fn on(status: Status) -> Self {
        let mut console = Self { app: Self::blank(), status, overview: Arc::default() };
        console.poll();
        console
    }

    /// Twice, because the first answer decides which step's extras are asked for.
    fn poll(&mut self) {
        for _ in 0..2 {
            let snapshot =
                Snapshot { overview: self.overview.clone(), ..fixture::snapshot(self.status, self.app.query()) };
            self.app.update(Event::Polled(Ok(Some(Box::new(snapshot)))), at(62));
        }
    }

    fn key(&mut self, key: impl Into<KeyEvent>) -> Option<Effect> {
        self.app.update(Event::Key(key.into()), at(62))
    }

    fn typing(mut self, keys: &str) -> Self {
        for key in keys.chars() {
            self.key(if key == '\n' { KeyCode::Enter } else { KeyCode::Char(key) });
            self.poll();
        }
        self
    }

    fn after(mut self, verdict: Vetted) -> Self {
        self.app.on_verdict(verdict);
        self
    }
}

fn buffer(app: &App, width: u16, height: u16) -> Buffer {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| view::draw(frame, app)).unwrap().buffer.clone()
}

fn screen(app: &App, width: u16, height: u16) -> String {
    let line = |cells: &[ratatui::buffer::Cell]| {
        let (mut text, mut at) = (String::new(), 0);
        while let Some(cell) = cells.get(at) {
            text += cell.symbol();
            at += cell.symbol().width().max(1);
        }
        text.trim_end().to_string() + "\n"
    };
    buffer(app, width, height).content.chunks(width.into()).map(line).collect()
}

fn form() -> Vetted {
    Vetted::Fill(Form::new(
        "Start orders",
        fixture::orders().params,
        &ActionRequest::new(Verb::Start("orders.yaml".into())),
    ))
}

fn question() -> Vetted {
    let reasons = vec!["`load` committed rows to a database or sent requests. A rerun may do so again.".into()];
    Vetted::Ask(Question { title: "Rerun #42 orders?".into(), reasons, request: ActionRequest::new(Verb::Rerun(42)) })
}

fn views() -> Vec<(&'static str, App)> {
    let (running, failed) = (|| Console::on(Status::Started), || Console::on(Status::Failed));
    let mut empty = Console::blank();
    empty.update(Event::Polled(Ok(Some(Box::<Snapshot>::default()))), at(62));
    let mut jobs = failed();
    (0..2).for_each(|_| drop(jobs.key(KeyCode::Esc)));
    let mut executions = failed();
    executions.key(KeyCode::Esc);
    let mut filled = failed().after(form()).typing("2026-12-26");
    filled.key(KeyCode::Tab);
    let views = [
        ("empty", empty),
        ("running", running().app),
        ("failed", failed().app),
        ("jobs", jobs.app),
        ("executions", executions.app),
        ("decision", running().typing("gjjj").app),
        ("skips", failed().typing("]\n").app),
        ("log", failed().typing("l/red\n").app),
        ("context", failed().typing("[\n").app),
        ("grid", failed().typing("2k").app),
        ("definition", failed().typing("3").app),
        ("filter", failed().typing("/failed").app),
        ("help", failed().typing("?").app),
        ("form", filled.typing("postgres://ann:hunter2@db/shop").app),
        ("question", failed().after(question()).app),
    ];
    views.into_iter().chain(schedule::views()).chain(mending::views()).collect()
}

#[test]
fn every_view_at_both_sizes() {
    for (name, app) in views() {
        insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(name, screen(&app, 120, 36) + "\n" + &screen(&app, 80, 24));
        });
    }
}

#[test]
fn every_view_draws_at_any_size() {
    for (_, app) in views() {
        for width in [1, 49, 50, 51, 64, 109, 110, 250] {
            for height in [1, 11, 12, 13, 17, 27, 28, 70] {
                assert_eq!(screen(&app, width, height).contains("batch-tui"), width >= 50 && height >= 12);
            }
        }
    }
}

#[test]
fn no_color_leaves_none() {
    for (name, mut app) in views() {
        app.settings.has_color = false;
        assert!(
            buffer(&app, 120, 36).content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)),
            "{name}"
        );
    }
}

#[test]
fn no_key_has_two_commands() {
    let keys: Vec<_> = bindings().flat_map(|binding| binding.keys).map(|(key, _)| key).collect();
    assert_eq!(keys.iter().collect::<std::collections::HashSet<_>>().len(), keys.len());
}

#[test]
fn the_help_is_whole_at_80_by_24() {
    let screen = screen(&Console::on(Status::Failed).typing("?").app, 80, 24);
    for binding in bindings() {
        assert!(screen.contains(binding.help), "{} in\n{screen}", binding.label);
    }
}

#[test]
fn a_key_that_does_nothing_says_why() {
    for (before, key, words) in [
        ("", KeyCode::Char('n'), "/ says what to search for"),
        ("2", KeyCode::Char('N'), "/ says what to search for"),
        ("\n", KeyCode::Right, "only the skips and the log scroll sideways"),
        ("4", KeyCode::Left, "there is no slot here"),
        ("", KeyCode::F(1), "? lists those that have"),
    ] {
        let mut console = Console::on(Status::Failed).typing(before);
        console.key(key);
        assert!(screen(&console.app, 80, 24).contains(words), "{key} after {before:?}");
    }
}

#[test]
fn a_read_only_console_recommends_no_key_that_is_off() {
    for read_only in [false, true] {
        let mut console = Console::on(Status::Failed).typing("g");
        console.app.settings.read_only = read_only;
        let broken = Arc::new(JobFile { path: "orders.yaml".into(), checked: Err("error: unknown key `rn`".into()) });
        Arc::make_mut(&mut console.app.snapshot.jobs).iter_mut().for_each(|job| job.file = Some(broken.clone()));
        let [with_keys, with_commands] = ["R starts a new instance", "`rerun` starts a new instance"].map(String::from);
        console.app.snapshot.advice = Some(Advice::Impossible { with_keys, with_commands });
        let mut shown = screen(&console.app, 140, 40);
        shown += &screen(&console.typing("3\n").app, 140, 40);
        for offer in ["E opens it", "R starts", "E edits"] {
            assert_eq!(shown.contains(offer), !read_only, "{offer} in\n{shown}");
        }
    }
}

#[test]
fn the_jobs_get_the_room_that_no_executions_need() {
    let mut app = Console::on(Status::Failed).app;
    let more = (1..=20).map(|number| JobRow { name: format!("site-{number}"), ..JobRow::default() });
    Arc::make_mut(&mut app.snapshot.jobs).extend(more);
    let screen = screen(&app, 140, 40);
    assert!(screen.contains("site-20") && screen.contains("#39"), "{screen}");
}

#[test]
fn only_y_confirms() {
    let control_y = KeyEvent::new(KeyCode::Char('y'), KeyModifiers::CONTROL);
    for key in [KeyCode::Enter.into(), KeyCode::Char('Y').into(), KeyCode::Char('R').into(), control_y] {
        let mut console = Console::on(Status::Failed).after(question());
        assert!(console.key(key).is_none() && console.app.overlay.is_none());
    }
    assert!(matches!(Console::on(Status::Failed).after(question()).key(KeyCode::Char('y')), Some(Effect::Perform(_))));
}

#[test]
fn no_action_reaches_an_execution_that_is_no_longer_selected() {
    let mut console = Console::on(Status::Failed);
    for key in [KeyCode::Esc, KeyCode::Esc, KeyCode::Up] {
        console.key(key);
    }
    assert_eq!(console.app.pick, Pick::Newest);
    assert!(console.key(KeyCode::Char('r')).is_none());
}

#[test]
fn an_idle_console_is_not_drawn_again() {
    let mut app = Console::on(Status::Failed).app;
    app.needs_drawing = false;
    for quarter in 1..40 {
        app.update(Event::Polled(Ok(None)), at(62) + chrono::TimeDelta::milliseconds(250 * quarter));
    }
    assert!(!app.needs_drawing);
}

#[test]
fn a_branch_is_pending_until_the_run_goes_another_way() {
    let job = fixture::checked(
        "name: job\nsteps:\n- {id: a, run: x, on: {ODD: b}, next: c}\n- {id: b, run: x, next: d}\n- {id: c, run: x}\n- {id: d, run: x}",
    );
    let absences = |of_job, of_step| {
        let mut records = Records::default();
        records.add(vec![step("a", of_step, (0, 1), 0, 0)], &[]);
        let rows = Tree::build(&job.definition.outline, Some(&execution(42, of_job)), &records).rows;
        let absent = rows.iter().filter_map(|row| if let RowState::Absent(why) = row.state { Some(why) } else { None });
        format!("{:?}", absent.collect::<Vec<_>>())
    };
    assert_eq!(absences(Status::Started, Status::Started), "[Pending, Pending, Pending]");
    assert_eq!(absences(Status::Started, Status::Completed), "[NotTaken, Pending, Pending]");
    assert_eq!(absences(Status::Stopped, Status::Completed), "[NotTaken, NotReached, NotReached]");
    assert_eq!(absences(Status::Failed, Status::Failed), "[NotReached, NotReached, NotReached]");
}

#[test]
fn a_running_pass_is_named_at_every_size_and_the_detail_has_its_time_and_warnings() {
    let mut load = step("validate", Status::Started, (0, 0), 18_000, 0);
    load.progress.pass = Some(Pass { number: 2, count: 3, work: "sort and write".into() });
    load.progress.time = Some(TimeSpent { reading: Duration::from_millis(1500), ..TimeSpent::default() });
    load.metrics.merge_count = 4;
    let (mut app, mut records) = (Console::blank(), Records::default());
    records.add(vec![load], &[]);
    for _ in 0..2 {
        let mut snapshot = fixture::snapshot(Status::Started, app.query());
        snapshot.tree = Tree::build(&snapshot.definition.outline, snapshot.execution.as_ref(), &records).into();
        snapshot.warnings =
            vec![Warning { id: 1, execution_id: 42, step: Some("validate".into()), text: "no `amuont`".into() }];
        app.update(Event::Polled(Ok(Some(Box::new(snapshot)))), at(62));
    }
    for (width, height) in [(50, 12), (64, 12), (80, 14), (120, 30)] {
        let screen = screen(&app, width, height);
        assert!(screen.lines().any(|line| line.contains("pass 2") && line.contains("STARTED")), "{screen}");
    }
    let screen = screen(&app, 180, 40);
    for words in
        ["pass 2 of 3: sort and write 45%", "reading 1.5s, processing 0.0s", "4 merged", "warning: no `amuont`"]
    {
        assert!(screen.contains(words), "{words} in\n{screen}");
    }
}

#[test]
fn a_rejected_file_does_not_look_loaded() {
    let mut rejected = step("validate", Status::Completed, (0, 1), 0, 0);
    (rejected.exit_status, rejected.progress.counts_items) = ("REJECTED".into(), true);
    (rejected.exit_message, rejected.progress.targets) = (Some("in.csv, line 3".into()), vec!["table orders".into()]);
    (rejected.totals.commit_count, rejected.totals.rollback_count) = (0, 1);
    let (mut app, mut records) = (Console::on(Status::Failed).app, Records::default());
    app.step = Some("validate".into());
    records.add(vec![rejected], &[]);
    app.snapshot.tree = Tree::build(&app.snapshot.definition.outline, app.snapshot.execution.as_ref(), &records).into();
    app.arrange_rows();
    let screen = screen(&app, 80, 24);
    assert!(screen.lines().any(|line| line.contains("validate") && line.contains("COMPLETED REJECTED")), "{screen}");
    assert!(screen.contains("REJECTED in.csv, line 3") && !screen.contains("wrote"), "{screen}");
}
