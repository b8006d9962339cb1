//! Hands each key to what has the keyboard: a box over the panes, or else the view.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tui_input::{Input, InputRequest, backend::crossterm::EventHandler};

use super::{
    commands::{Command, View, command_for},
    event::Effect,
    items::OpenPreview,
    request::{ActionRequest, BadLine, Verb},
    state::{App, Overlay, Subject},
};

impl App {
    pub fn on_paste(&mut self, text: &str) {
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

    pub fn on_key(&mut self, key: KeyEvent) -> Option<Effect> {
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char('c'), true) => return Some(Effect::Quit),
            (KeyCode::Char('z'), true) => return Some(Effect::Suspend),
            _ => {}
        }
        (self.is_untouched, self.notice) = (false, None);
        // Ctrl-R is a habit from the shell, and must not restart anything.
        let is_plain = !key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
        let command = command_for(key.code).filter(|_| is_plain);
        match (self.overlay.take(), key.code) {
            (None, _) if command.is_none() => self.refuse("that key has no command; ? lists those that have"),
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
            (Some(Overlay::Preview(preview)), _) => return self.run_in_preview(preview, command),
            (Some(text @ (Overlay::Help | Overlay::Refusal(_))), _) => {
                if let Some(Command::Move(motion)) = command {
                    self.viewports.overlay.scroll(motion);
                    self.overlay = Some(text);
                }
            }
        }
        None
    }

    fn run_in_preview(&mut self, preview: Box<OpenPreview>, command: Option<Command>) -> Option<Effect> {
        let (table, mut effect) = (preview.table.as_ref(), None);
        match (command, table.and_then(|table| table.error.as_ref())) {
            (Some(Command::Back | Command::Open | Command::Preview | Command::Quit), _) => return None,
            (Some(Command::Edit), _) => {
                let (step, execution_id) = (preview.step.clone(), self.execution_id());
                let place = table.and_then(|table| table.bad_line.clone());
                return self.edit_at(place.map(|place| BadLine { place, execution_id, step, is_skipped: false }));
            }
            (Some(Command::Move(motion)), _) => self.viewports.overlay.scroll(motion),
            (Some(Command::Sideways(direction)), _) => {
                let last = table.map_or(0, |table| table.columns.len().saturating_sub(1));
                self.viewports.overlay.left = self.viewports.overlay.left.saturating_add_signed(direction).min(last);
            }
            (Some(Command::Copy), Some(error)) => effect = Some(self.copy_text("error", error)),
            _ => self.refuse("that key does nothing in a preview; Esc closes it"),
        }
        self.overlay = Some(Overlay::Preview(preview));
        effect
    }

    pub fn run(&mut self, command: Command) -> Option<Effect> {
        match command {
            Command::Restart => return self.act(self.execution_id().map(Verb::Restart)),
            Command::RestartFrom => return self.restart_from_selection(),
            Command::Edit => return self.edit(),
            Command::Preview => return self.preview(),
            Command::Copy => return self.copy(),
            Command::GroupSkips => self.toggle_grouping(),
            Command::Rerun => return self.act(self.execution_id().map(Verb::Rerun)),
            Command::Stop => return self.act(self.execution_id().map(Verb::Stop)),
            Command::Abandon => return self.act(self.execution_id().map(Verb::Abandon)),
            Command::Start => match self.job_row().map(|job| job.file.as_ref().map(|file| file.path.clone())) {
                Some(None) if !self.settings.read_only => {
                    self.refuse("its job file is gone; R runs the stored copy again")
                }
                file => return self.act(file.flatten().map(Verb::Start)),
            },
            Command::Backfill => return self.backfill(),
            Command::Pause => return self.toggle_pause(),
            Command::Move(motion) => self.move_in(self.pane, motion),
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
            Command::NextUnfinished => self.next_unfinished(),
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
            None if !self.is_loading() && self.job_row().is_some_and(|job| job.recent.is_empty()) => {
                self.refuse("it has never run; t starts it")
            }
            None => self.refuse_while_loading(),
        }
        None
    }

    pub fn refuse_while_loading(&mut self) {
        self.refuse("the selection is still loading; press the key again");
    }
}
