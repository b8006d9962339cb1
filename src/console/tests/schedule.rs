//! The Schedule view, on made-up schedules.

use std::{sync::Arc, time::Duration};

use chrono::TimeDelta;
use crossterm::event::KeyCode;

use super::{Console, fixture, fixture::at, screen};
use crate::{
    console::{
        actions::Vetted,
        backfill::{self, Foresight},
        commands::View,
        event::{Effect, Event},
        request::{ActionRequest, Verb},
        snapshot::Pick,
        state::App,
    },
    domain::{
        Status, Zone,
        schedule::{AutoRestart, LateCall, Schedule, Slot, SlotStatus, Timetable},
    },
    schedule::{Action, Entry, Overview, Refused, Standing},
};

/// `strip` has a glyph for each slot, the latest last.
fn standing(job: &str, cron: &str, zone: &str, strip: &str) -> Standing {
    let timetable = Timetable { cron: cron.parse().unwrap(), zone: Zone::named(zone).unwrap(), except: [].into() };
    let past: Vec<_> = timetable.after(at(0) - TimeDelta::days(100)).take_while(|slot| *slot < at(0)).collect();
    let statuses =
        ["WAITING", "MISSED", "COMPLETED", "FAILED", "STARTED"].map(|word| word.parse::<SlotStatus>().unwrap());
    let slot = |(time, glyph): (&_, char)| {
        let status = statuses.into_iter().find(|status| status.glyph().starts_with(glyph)).unwrap();
        let reason = (status == SlotStatus::Missed).then(|| "the schedule was paused".into());
        Slot { time: *time, status, reason, execution_id: status.of_execution().map(|_| 42), ..Slot::default() }
    };
    let schedule = Schedule {
        timetable,
        start: None,
        catch_up: Some(Duration::from_secs(7 * 86_400)),
        in_order: true,
        after: Vec::new(),
        restart: Some(AutoRestart { limit: 3, after: Duration::from_secs(600) }),
        deadline: Some(Duration::from_secs(300)),
    };
    Standing {
        profile: None,
        job: job.into(),
        file: format!("/jobs/{job}.yaml").into(),
        is_paused: false,
        recent: past[past.len() - strip.chars().count()..].iter().zip(strip.chars()).map(slot).collect(),
        next: schedule.next_after(at(0)),
        waiting: [].into(),
        late_count: 0,
        missed_count: strip.matches('–').count() as u64,
        fault: None,
        looked_at: Some(at(0)),
        schedule,
    }
}

pub(super) fn overview() -> Arc<Overview> {
    let mut orders = standing("orders", "0 2 * * tue-sat", "UTC", "✓✓✓✓✓✓✓✓✓✓✓✓✓–✓✓✓✓✓✗");
    let failed = orders.recent.last_mut().unwrap();
    (failed.is_late, failed.may_restart, failed.restart_count, failed.ended_at) = (true, true, 1, Some(at(62)));
    failed.late_call = Some(LateCall::Failed("the `on_late` listener: the command exited with code 7".into()));
    orders.late_count = 1;
    let mut archive = standing("archive", "5 2 * * *", "UTC", "✓✓✓✓◌");
    let wait = "waits for `orders` of 2026-12-25 02:00 UTC, which has failed";
    archive.waiting.insert(archive.recent[4].time, wait.into());
    let jobs = vec![
        archive,
        standing("billing.close", "0 18 LW * *", "Europe/Berlin", "✓✓✓"),
        orders,
        Standing { is_paused: true, ..standing("prices", "*/15 * * * *", "UTC", "✓✓✓✓✓✓✓✓✓––") },
        standing("stock", "@hourly", "UTC", "✓✓✓✓✓✓✓✓✓✓✓✓✓✓✓✓✓✓✓●"),
    ];
    let refused = vec![Refused { path: "/jobs/refunds.yaml".into(), message: "error: unknown key `rn`".into() }];
    Arc::new(Overview { jobs, refused })
}

fn console() -> Console {
    let mut console = Console { app: Console::blank(), status: Status::Failed, overview: overview() };
    console.poll();
    console.typing("4")
}

pub(super) fn views() -> [(&'static str, App); 2] {
    let day = at(0).date_naive();
    let request = ActionRequest::new(Verb::Backfill("/jobs/orders.yaml".into(), Some(day)));
    let form = backfill::form("Backfill orders", &fixture::orders().params[1..], &request, Some(day));
    let mut filling = console().typing("j").after(Vetted::Fill(form)).app;
    let entry = |(days, action)| Entry::new("orders", Zone::utc(), at(-600) - TimeDelta::days(days), action);
    let entries = [(2, Action::Done), (1, Action::Run), (0, Action::Restart)].map(entry).into();
    filling.snapshot.foresight = Some(Ok(Foresight { slot_count: 3, entries }));
    [("schedule", console().typing("j").app), ("backfill", filling)]
}

#[test]
fn enter_opens_a_slots_execution_and_esc_leads_back() {
    let mut console = console().typing("j\n");
    assert_eq!((console.app.view, console.app.pick), (View::Executions, Pick::Id(42)));
    console.key(KeyCode::Esc);
    assert_eq!((console.app.view, console.app.schedule_row().unwrap().name()), (View::Schedule, "orders"));
}

#[test]
fn enter_says_what_a_slot_waits_for_at_any_size() {
    let console = console().typing("/arch\n\n");
    assert!(screen(&console.app, 80, 12).contains("it waits for `orders` of 2026-12-25 02:00 UTC, which has failed"));
}

#[test]
fn an_action_is_for_the_selected_row_and_slot_unless_the_console_is_read_only() {
    let mut console = console().typing("j");
    console.key(KeyCode::Left);
    let day = "2026-12-24".parse().ok();
    for (key, verb) in [
        ('P', Verb::TogglePause("orders".into(), "/jobs/orders.yaml".into())),
        ('b', Verb::Backfill("/jobs/orders.yaml".into(), day)),
        ('R', Verb::Rerun(42)),
    ] {
        console.app.settings.read_only = false;
        assert!(matches!(console.key(KeyCode::Char(key)), Some(Effect::Perform(request)) if request.verb == verb));
        console.app.settings.read_only = true;
        assert!(console.key(KeyCode::Char(key)).is_none());
    }
}

#[test]
fn the_slots_are_listed_in_words_and_a_click_selects_one() {
    let mut console = console().typing("j");
    let app = console.click("was missed: the schedule was paused");
    assert_eq!(app.selected_slot().unwrap().2.unwrap().status, SlotStatus::Missed);
    assert!(screen(app, 80, 24).lines().any(|line| line.contains('›') && line.contains("MISSED")));
}

#[test]
fn a_slots_cause_has_the_end_of_its_commands_output() {
    let mut app = console().typing("j").app;
    app.snapshot.slot_cause = Some("the command exited with code 7: a\nb\nc\nd\nconnection refused".into());
    let screen = screen(&app, 120, 36);
    assert!(screen.contains("exited with code 7") && screen.contains("connection refused"), "{screen}");
}

#[test]
fn the_header_warns_once_nobody_has_looked_for_a_while() {
    let mut app = console().typing("1").app;
    for (minutes, warns) in [(15, false), (17, true)] {
        app.update(Event::Polled(Ok(None)), at(minutes * 60));
        let header = screen(&app, 80, 24).lines().next().unwrap().to_string();
        assert!(header.contains("1 late") && header.contains("no scheduler") == warns, "{header}");
    }
}
