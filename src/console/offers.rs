//! Which commands are worth their room in the footer.

use super::{
    advice::Advice,
    commands::{Command, Pane, Tab, View},
    state::{App, Subject},
};
use crate::domain::{Status, schedule::SlotStatus};

impl App {
    pub fn offers(&self, command: Command) -> bool {
        let (execution, advice) = (self.snapshot.execution.as_ref(), self.snapshot.advice.as_ref());
        let status = execution.map(|execution| execution.status);
        let (acts, subject) = (!self.settings.read_only, self.subject());
        let has_steps = self.view == View::Executions && status.is_some();
        let is_on_steps = self.view == View::Executions && self.pane == Pane::Main;
        match command {
            _ if self.view == View::Schedule => self.offers_in_schedule(command),
            _ if self.snapshot.jobs.is_empty() => matches!(command, Command::Help | Command::Quit),
            Command::Restart => acts && matches!(advice, Some(Advice::Restart(_))),
            Command::RestartFrom => acts && matches!(advice, Some(Advice::Restart(_) | Advice::StartOver)),
            Command::Edit => acts,
            Command::Abandon => {
                acts && self.pane == Pane::Executions && execution.is_some_and(|it| it.awaits_restart())
            }
            Command::Backfill | Command::Pause => false,
            Command::Rerun => acts && status.is_some_and(|status| !status.is_running()),
            Command::Stop => acts && status.is_some_and(Status::is_running),
            Command::Start => acts && (self.pane == Pane::Jobs || status.is_none()),
            Command::Preview => self.pane >= Pane::Main && self.previewable_row().is_some(),
            Command::Copy => self.pane >= Pane::Main && self.copyable().is_some(),
            Command::GroupSkips => self.shows(Tab::Skips) && self.skip_count() > 0,
            Command::Sideways(_) => self.view == View::Grid && self.pane == Pane::Main,
            Command::Open => self.pane < Pane::Main || subject == Subject::Steps && self.pane == Pane::Main,
            Command::Back if self.came_from_schedule => true,
            Command::Back => self.pane == Pane::Detail || !self.trail.is_empty() || !self.filter(subject).is_empty(),
            Command::Log => has_steps && subject != Subject::Log,
            Command::Tab(_) => has_steps && self.pane >= Pane::Main,
            Command::Match(_) => subject.is_searched() && !self.filter(subject).is_empty(),
            Command::Follow if subject == Subject::Log => !self.follows_log,
            Command::Follow => is_on_steps && self.step.is_some() && status.is_some_and(Status::is_running),
            Command::Fold => {
                is_on_steps && self.row_position().is_some_and(|at| at > 0 && self.snapshot.tree.has_children(at))
            }
            Command::NextUnfinished => {
                self.snapshot.unfinished().total() > u64::from(execution.is_some_and(|it| it.awaits_restart()))
            }
            _ => true,
        }
    }

    /// Where room is short, the lower a command's rank, the longer it stays.
    pub fn rank(&self, command: Command) -> u8 {
        let is_in_text = self.pane == Pane::Detail;
        match command {
            Command::Restart
            | Command::Stop
            | Command::Start
            | Command::Back
            | Command::GroupSkips
            | Command::Match(_) => 0,
            Command::RestartFrom if self.snapshot.advice == Some(Advice::StartOver) => 0,
            Command::Open if self.pane < Pane::Main || self.view == View::Schedule => 1,
            Command::Copy | Command::Filter | Command::Follow if is_in_text => 1,
            Command::Edit | Command::NextUnfinished | Command::Sideways(_) | Command::Backfill | Command::Pause => 2,
            Command::Log | Command::Abandon => 3,
            Command::Rerun | Command::Preview | Command::Tab(_) => 4,
            _ => 5,
        }
    }

    fn offers_in_schedule(&self, command: Command) -> bool {
        let selected = self.selected_slot();
        let slot = selected.and_then(|(.., slot)| slot).filter(|slot| slot.execution_id.is_some());
        let (status, acts) = (slot.map(|slot| slot.status), !self.settings.read_only);
        match command {
            Command::Help | Command::Quit | Command::Back => true,
            Command::Move(_) | Command::Open | Command::Filter => self.schedule_row().is_some(),
            Command::Sideways(_) => selected.is_some(),
            Command::Backfill | Command::Pause => acts && selected.is_some(),
            Command::Restart => {
                acts && self.has_extra() && matches!(self.snapshot.slot_advice, Some(Advice::Restart(_)))
            }
            Command::Stop => acts && status.is_some_and(SlotStatus::is_running),
            Command::Edit => acts && self.schedule_row().is_some(),
            Command::Copy => self.copyable().is_some(),
            Command::Log => slot.is_some(),
            _ => false,
        }
    }
}
