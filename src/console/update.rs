//! Applies events to the state. It does no I/O: what needs any comes back as an `Effect`.

use chrono::{DateTime, TimeDelta, Utc};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tui_input::{Input, InputRequest, backend::crossterm::EventHandler};

use super::{
    actions::{Launch, Vetted},
    commands::{Command, View, command_for},
    event::{CommandEnd, Event},
    request::{ActionRequest, Verb},
    snapshot::{Pick, Snapshot},
    state::{App, Notice, Overlay, Pane, Subject, Viewport},
};

use crate::domain::Status;

const NOTICE_TIME: TimeDelta = TimeDelta::seconds(6);
/// A longer refusal gets a box of its own.
const NOTICE_LENGTH: usize = 76;

pub(super) enum Effect {
    Perform(ActionRequest),
    Quit,
    Crash,
}

impl App {
    pub fn update(&mut self, event: Event, now: DateTime<Utc>) -> Option<Effect> {
        let (before, age) = (std::mem::replace(&mut self.now, now), self.age());
        self.needs_drawing |= !matches!(event, Event::Tick | Event::Polled(Ok(None)));
        let mut effect = None;
        match event {
            Event::Key(key) => effect = self.on_key(key),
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
            Event::Resize | Event::Tick => {}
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
        match self.snapshot.execution.as_ref().map(|execution| (execution.id, execution.status)) {
            _ if !is_current => {}
            Some((id, status)) => {
                if matches!(self.pick, Pick::FailureBefore(_)) && status != Status::Failed {
                    self.say("no execution has failed");
                }
                (self.job, self.pick) = (self.snapshot.job.clone(), Pick::Id(id));
            }
            None => self.pick = Pick::Newest,
        }
        if self.is_untouched {
            self.pane = if self.snapshot.execution.is_some() || self.job.is_some() { Pane::Main } else { Pane::Jobs };
        }
        // A log that lets its first lines go mustn't move under the reader.
        let dropped = self.snapshot.log.dropped.saturating_sub(shown.log.dropped);
        self.viewports.detail.top.update(|top| top.saturating_sub(dropped));
        self.found = self.found.and_then(|line| line.checked_sub(dropped));
        self.arrange_rows();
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

    /// Gives the command to run, if the action may go ahead.
    pub fn on_verdict(&mut self, verdict: Vetted) -> Option<Launch> {
        match verdict {
            Vetted::Refuse(why) => self.refuse(why),
            Vetted::Fill(form) => self.open(Overlay::Form(form)),
            Vetted::Ask(question) => self.open(Overlay::Confirm(question)),
            Vetted::Show(id) => {
                self.jump_to(Pick::Id(id));
                self.say(format!("#{id} is already running; nothing more was started"));
            }
            Vetted::Run(launch) => {
                self.is_launching =
                    matches!(launch.verb, Verb::Open(_) | Verb::Start(_) | Verb::Restart(_) | Verb::Rerun(_));
                self.say(match launch.verb {
                    Verb::Stop(id) => format!("stopping #{id}…"),
                    Verb::Abandon(id) => format!("abandoning #{id}…"),
                    Verb::TogglePause(..) => "…".into(),
                    _ => "starting…".into(),
                });
                return Some(launch);
            }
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

    fn on_paste(&mut self, text: &str) {
        let input = match &mut self.overlay {
            Some(Overlay::Form(form)) => form.input(),
            Some(Overlay::Prompt(_, input)) => input,
            _ => return,
        };
        for character in text.chars().filter(|character| !character.is_control()) {
            input.handle(InputRequest::InsertChar(character));
        }
        if let Some(Overlay::Prompt(subject, input)) = &self.overlay {
            self.set_filter(*subject, &input.value().to_lowercase());
        }
    }

    fn on_key(&mut self, key: KeyEvent) -> Option<Effect> {
        if key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL) {
            return Some(Effect::Quit);
        }
        (self.is_untouched, self.notice) = (false, None);
        // Ctrl-R is a habit from the shell, and must not restart anything.
        let is_plain = !key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
        let command = command_for(key.code).filter(|_| is_plain);
        match (self.overlay.take(), key.code) {
            (None, _) if self.view == View::Schedule => return self.run_in_schedule(command?),
            (None, _) => return self.run(command?),
            (Some(Overlay::Confirm(question)), KeyCode::Char('y')) if is_plain => {
                return Some(Effect::Perform(question.request));
            }
            (Some(Overlay::Confirm(_)), _) | (Some(Overlay::Form(_)), KeyCode::Esc) => self.say("nothing was done"),
            (Some(Overlay::Form(mut form)), _) => match form.on_key(key) {
                Some(request) => return Some(Effect::Perform(request)),
                None => self.overlay = Some(Overlay::Form(form)),
            },
            (Some(Overlay::Prompt(subject, _)), KeyCode::Esc) => self.set_filter(subject, ""),
            (Some(Overlay::Prompt(subject, _)), KeyCode::Enter) => {
                if subject.is_searched() {
                    self.find(0);
                }
            }
            (Some(Overlay::Prompt(subject, mut input)), _) => {
                input.handle_event(&crossterm::event::Event::Key(key));
                self.set_filter(subject, &input.value().to_lowercase());
                self.overlay = Some(Overlay::Prompt(subject, input));
            }
            (Some(text @ (Overlay::Help | Overlay::Refusal(_))), _) => {
                if let Some(Command::Move(motion)) = command {
                    super::navigate::scroll(&self.viewports.overlay, motion);
                    self.overlay = Some(text);
                }
            }
        }
        None
    }

    pub fn run(&mut self, command: Command) -> Option<Effect> {
        match command {
            Command::Restart => return self.act(self.execution_id().map(Verb::Restart)),
            Command::Rerun => return self.act(self.execution_id().map(Verb::Rerun)),
            Command::Stop => return self.act(self.execution_id().map(Verb::Stop)),
            Command::Abandon => return self.act(self.execution_id().map(Verb::Abandon)),
            Command::Start => match self.job_row().map(|job| job.file.as_ref().map(|file| file.path.clone())) {
                Some(None) => self.refuse("its job file is gone; R runs the stored copy again"),
                file => return self.act(file.flatten().map(Verb::Start)),
            },
            Command::Backfill => return self.backfill(),
            Command::Pause => return self.toggle_pause(),
            Command::Move(motion) => self.move_by(motion),
            Command::Sideways(direction) => self.move_sideways(direction),
            Command::Open => self.go_in(),
            Command::Back => self.go_back(),
            Command::Pane(direction) => self.cycle_pane(direction),
            Command::Show(view) => self.show(view),
            Command::Tab(direction) => self.cycle_tab(direction),
            Command::Fold => self.fold(None),
            Command::Filter => {
                let subject = self.subject();
                self.set_filter(subject, "");
                self.open(Overlay::Prompt(subject, Input::default()));
            }
            Command::Match(direction) => self.find(direction),
            Command::Log => self.toggle_log(),
            Command::Follow if self.subject() == Subject::Log => self.follows_log = !self.follows_log,
            Command::Follow => self.toggle_following(),
            Command::NextFailure => self.next_failure(),
            Command::Help => self.open(Overlay::Help),
            Command::Quit => return Some(Effect::Quit),
        }
        None
    }

    pub fn act(&mut self, verb: Option<Verb>) -> Option<Effect> {
        match verb {
            _ if self.settings.read_only => self.refuse("the console is read-only (--read-only)"),
            _ if self.is_launching => self.refuse("a launch is under way"),
            Some(verb) => return Some(Effect::Perform(ActionRequest::new(verb))),
            None if self.snapshot.jobs.is_empty() || self.view == View::Schedule => {
                self.refuse("there are no jobs here")
            }
            None if self.job_row().is_some_and(|job| job.recent.is_empty()) => {
                self.refuse("it has never run; t starts it")
            }
            None => self.refuse("the execution is still loading; press the key again"),
        }
        None
    }
}
