//! Applies events to the state. It does no I/O: what needs any comes back as an `Effect`.

use chrono::{DateTime, TimeDelta, Utc};

use super::{
    actions::{Vetted, Work},
    commands::Pane,
    event::{CommandEnd, Effect, Event},
    request::Verb,
    snapshot::{Pick, Snapshot},
    state::{App, Notice, Overlay},
    viewport::Viewport,
};

const NOTICE_TIME: TimeDelta = TimeDelta::seconds(6);
/// A longer refusal gets a box of its own.
const NOTICE_LENGTH: usize = 76;

impl App {
    pub fn update(&mut self, event: Event, now: DateTime<Utc>) -> Option<Effect> {
        let (before, age) = (std::mem::replace(&mut self.now, now), self.age());
        self.needs_drawing |= !matches!(event, Event::Tick | Event::EndOfInput | Event::Polled(Ok(None)));
        let mut effect = None;
        match event {
            Event::Key(key) => effect = self.on_key(key),
            Event::Mouse(mouse) => self.on_mouse(mouse),
            Event::Paste(text) => self.on_paste(&text),
            Event::Polled(Ok(snapshot)) => {
                self.needs_drawing |= self.poll_error.take().is_some();
                self.polled_at = Some(now);
                snapshot.into_iter().for_each(|snapshot| self.on_snapshot(*snapshot));
                if self.snapshot.running > 0 {
                    self.rates.sample(&self.snapshot.tree, now);
                }
            }
            Event::Polled(Err(error)) => self.poll_error = Some(error),
            Event::Finished(outcome) => self.on_outcome(outcome),
            Event::Previewed(number, table) => match &mut self.overlay {
                Some(Overlay::Preview(preview)) if preview.number == number => preview.table = Some(*table),
                _ => {}
            },
            Event::Resize | Event::Tick | Event::EndOfInput | Event::Interrupt => {}
            Event::Suspend => effect = Some(Effect::Suspend),
            Event::Quit => effect = Some(Effect::Quit),
            Event::Panicked => effect = Some(Effect::Crash),
        }
        // Time alone changes the screen only through running clocks, a late poll, a notice's end and "today".
        let clocks_run = self.snapshot.running > 0 || age > 0 || self.age() > 0;
        let is_another_day =
            self.settings.zone.clock(before).date_naive() != self.settings.zone.clock(now).date_naive();
        let has_expired = self.notice.take_if(|notice| now - notice.since > NOTICE_TIME).is_some();
        self.needs_drawing |= clocks_run || has_expired || is_another_day;
        effect
    }

    /// Whole seconds since the repository last answered.
    pub fn age(&self) -> i64 {
        self.polled_at.map_or(0, |then| (self.now - then).num_seconds())
    }

    fn on_snapshot(&mut self, snapshot: Snapshot) {
        let is_current = snapshot.query.selection == self.query().selection;
        let shown = std::mem::replace(&mut self.snapshot, snapshot);
        match &self.snapshot.execution {
            _ if !is_current => {}
            Some(execution) => (self.job, self.pick) = (self.snapshot.job.clone(), Pick::Id(execution.id)),
            None => self.pick = Pick::Newest,
        }
        self.follow_job_file(&shown);
        if self.is_untouched {
            self.pane = if self.snapshot.execution.is_some() || self.job.is_some() { Pane::Main } else { Pane::Jobs };
        }
        // A log that lets its first lines go mustn't move under the reader.
        let dropped = self.snapshot.log.dropped.saturating_sub(shown.log.dropped);
        self.viewports.detail.top.update(|top| top.saturating_sub(dropped));
        self.marked_line = self.marked_line.and_then(|line| line.checked_sub(dropped));
        self.arrange_rows();
    }

    /// A broken file is listed under its own name, and under its job's once it is mended. It stays selected.
    fn follow_job_file(&mut self, before: &Snapshot) {
        let selected = self.job.as_deref().or(before.job.as_deref());
        let renamed = before.job_row(selected).filter(|_| self.snapshot.job_row(selected).is_none());
        if let Some(file) = renamed.and_then(|job| job.file.as_ref()) {
            let mut jobs = self.snapshot.jobs.iter();
            let same = jobs.find(|job| job.file.as_ref().is_some_and(|now| now.path == file.path));
            same.map(|job| job.name.clone()).into_iter().for_each(|name| self.select_job(name));
        }
    }

    pub fn say(&mut self, text: impl Into<String>) {
        self.notice = Some(Notice { text: text.into(), is_refusal: false, since: self.now });
    }

    pub fn refuse(&mut self, text: impl Into<String>) {
        let text = text.into();
        if text.contains('\n') || text.chars().count() > NOTICE_LENGTH {
            self.open(Overlay::Refusal(text));
        } else {
            self.notice = Some(Notice { text, is_refusal: true, since: self.now });
        }
    }

    pub fn open(&mut self, overlay: Overlay) {
        (self.overlay, self.notice, self.viewports.overlay) = (Some(overlay), None, Viewport::default());
    }

    /// Gives the work to do, if the action may go ahead.
    pub fn on_verdict(&mut self, verdict: Vetted) -> Option<Work> {
        match verdict {
            Vetted::Refuse(why) => self.refuse(why),
            Vetted::Fill(form) => self.open(Overlay::Form(form)),
            Vetted::Ask(question) => self.open(Overlay::Confirm(question)),
            Vetted::Show(id) => {
                self.jump_to(Pick::Id(id));
                self.say(format!("#{id} is already running; nothing more was started"));
            }
            Vetted::Do(Work::Launch(launch)) => {
                self.is_launching = matches!(
                    launch.verb,
                    Verb::Open(_) | Verb::Start(_) | Verb::Restart(_) | Verb::RestartFrom(..) | Verb::Rerun(_)
                );
                self.say(match launch.verb {
                    Verb::Stop(id) => format!("stopping #{id}…"),
                    Verb::Abandon(id) => format!("abandoning #{id}…"),
                    Verb::TogglePause(..) => "…".into(),
                    _ => "starting…".into(),
                });
                return Some(Work::Launch(launch));
            }
            Vetted::Do(work) => return Some(work),
        }
        None
    }

    fn on_outcome(&mut self, outcome: CommandEnd) {
        self.is_launching &= matches!(outcome, CommandEnd::Done(_));
        match outcome {
            CommandEnd::Launched(id) => {
                self.trail.clear();
                self.jump_to(Pick::Id(id));
                self.notice = None;
            }
            CommandEnd::Done(text) => self.say(text),
            CommandEnd::Refused(why, Some(form)) => self.open(Overlay::Form(form.refused(why))),
            CommandEnd::Refused(why, None) => self.refuse(why),
        }
    }
}
