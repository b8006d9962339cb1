//! What keys do in the Schedule view, and the two actions on schedules, which work in every view.

use super::{
    commands::{Command, Motion, View},
    event::Effect,
    request::Verb,
    schedule_rows::{ScheduleRow, slot_story},
    snapshot::Pick,
    state::{App, Overlay, Subject},
};

impl App {
    pub fn run_in_schedule(&mut self, command: Command) -> Option<Effect> {
        // From the first key on, the selection stays with its job.
        self.move_schedule_row(Motion::Lines(0));
        match command {
            Command::Move(motion) => self.move_schedule_row(motion),
            Command::Sideways(direction) => self.move_slot(Motion::Lines(direction)),
            Command::Open => drop(self.open_slot()),
            Command::Log if self.open_slot() => self.toggle_log(),
            Command::Log => {}
            Command::Back if self.filter(Subject::Schedules).is_empty() => self.show(View::Executions),
            Command::Back => self.set_filter(Subject::Schedules, ""),
            Command::Restart => return self.act_on_slot(Verb::Restart),
            Command::Rerun => return self.act_on_slot(Verb::Rerun),
            Command::Stop => return self.act_on_slot(Verb::Stop),
            Command::Abandon => return self.act_on_slot(Verb::Abandon),
            Command::Start => return self.act(self.schedule_row().map(|row| Verb::Start(row.file().into()))),
            Command::RestartFrom
            | Command::Preview
            | Command::GroupSkips
            | Command::Tab(_)
            | Command::Fold
            | Command::Follow => self.refuse("that key is for the steps of an execution; Enter opens the slot's"),
            Command::Pane(_) | Command::Match(_) => self.refuse("j and k select a job here, and ← and → a slot"),
            command => return self.run(command),
        }
        None
    }

    /// Tells whether it has an execution, which is now shown. If not, the reason is.
    fn open_slot(&mut self) -> bool {
        if let Some(ScheduleRow::Refused(refused)) = self.schedule_row() {
            self.open(Overlay::Refusal(refused.message.clone()));
            return false;
        }
        let execution = self.slot_execution();
        execution.inspect(|id| self.jump_to(Pick::Id(*id))).is_some()
    }

    fn act_on_slot(&mut self, verb: fn(i64) -> Verb) -> Option<Effect> {
        let id = self.slot_execution()?;
        self.act(Some(verb(id)))
    }

    /// Says why, if there is none.
    fn slot_execution(&mut self) -> Option<i64> {
        let Some((job, _, slot)) = self.selected_slot() else {
            self.refuse("there is no slot here");
            return None;
        };
        let (id, story) = (slot.and_then(|slot| slot.execution_id), slot_story(job, slot));
        if id.is_none() {
            self.say(format!("it {}", story.unwrap_or_default()));
        }
        id
    }

    pub fn backfill(&mut self) -> Option<Effect> {
        let verb = match (self.view, self.selected_slot()) {
            (View::Schedule, Some((job, time, slot))) => {
                let day = slot.map(|_| job.schedule.timetable.zone.clock(time).date_naive());
                Some(Verb::Backfill(job.file.clone(), day))
            }
            (View::Schedule, None) => self.schedule_row().map(|row| Verb::Backfill(row.file().into(), None)),
            _ => self.job_row().and_then(|job| Some(Verb::Backfill(job.file.as_ref()?.path.clone(), None))),
        };
        self.act_or_refuse(verb, "select a job that has a file")
    }

    pub fn toggle_pause(&mut self) -> Option<Effect> {
        let job = match self.view {
            View::Schedule => self.selected_slot().map(|(job, ..)| job),
            _ => self.snapshot.overview.jobs.iter().find(|job| self.job_row().is_some_and(|row| row.name == job.job)),
        };
        let verb = job.map(|job| Verb::TogglePause(job.job.clone(), job.file.clone()));
        self.act_or_refuse(verb, "select a job that has a schedule")
    }

    fn act_or_refuse(&mut self, verb: Option<Verb>, refusal: &str) -> Option<Effect> {
        if verb.is_none() && !self.settings.read_only {
            self.refuse(refusal);
            return None;
        }
        self.act(verb)
    }
}
