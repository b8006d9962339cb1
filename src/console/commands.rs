//! The one list of commands, which drives the keys, the footer and the help; and the places that they lead to.

use crossterm::event::KeyCode::{self, Char};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum View {
    Executions,
    Grid,
    Definition,
    Schedule,
}

/// From the outermost level in. `Main` holds the steps, the grid or the definition.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Pane {
    Jobs,
    Executions,
    Main,
    Detail,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tab {
    Detail,
    Skips,
    Log,
    Context,
}

pub(super) const TABS: [Tab; 4] = [Tab::Detail, Tab::Skips, Tab::Log, Tab::Context];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Command {
    Move(Motion),
    Sideways(isize),
    Open,
    Back,
    Pane(isize),
    Show(View),
    Tab(isize),
    Fold,
    Restart,
    RestartFrom,
    Edit,
    Preview,
    Copy,
    GroupSkips,
    Rerun,
    Start,
    Stop,
    Abandon,
    Backfill,
    Pause,
    Filter,
    Match(isize),
    Log,
    Follow,
    NextUnfinished,
    Help,
    Quit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Motion {
    Lines(isize),
    Pages(isize),
    To(usize),
    First,
    Last,
}

impl Motion {
    /// Where it leads from `at`, among the positions up to `last`.
    pub fn apply(self, at: usize, last: usize, page: usize) -> usize {
        match self {
            Self::Lines(lines) => at.saturating_add_signed(lines),
            Self::Pages(pages) => at.saturating_add_signed(pages * page.max(1) as isize),
            Self::To(position) => position,
            Self::First => 0,
            Self::Last => last,
        }
        .min(last)
    }
}

/// Keys that belong together, and share a line of the help.
pub(super) struct Binding {
    pub label: &'static str,
    /// For the footer; empty to stay out of it.
    pub word: &'static str,
    pub help: &'static str,
    pub keys: &'static [(KeyCode, Command)],
}

const fn bind(
    label: &'static str,
    word: &'static str,
    help: &'static str,
    keys: &'static [(KeyCode, Command)],
) -> Binding {
    Binding { label, word, help, keys }
}

const DOWN: Command = Command::Move(Motion::Lines(1));
const UP: Command = Command::Move(Motion::Lines(-1));
const FIRST: Command = Command::Move(Motion::First);
const LAST: Command = Command::Move(Motion::Last);

/// By section of the help, and in the order of the footer.
#[rustfmt::skip]
pub(super) const SECTIONS: [(&str, &[Binding]); 4] = [
    ("Act", &[
        bind("r", "restart", "restart where it ended", &[(Char('r'), Command::Restart)]),
        bind("F", "from here", "restart from this step", &[(Char('F'), Command::RestartFrom)]),
        bind("E", "edit", "edit the bad line or step", &[(Char('E'), Command::Edit)]),
        bind("R", "rerun", "rerun as a new instance", &[(Char('R'), Command::Rerun)]),
        bind("s", "stop", "stop the execution", &[(Char('s'), Command::Stop)]),
        bind("t", "start", "start the job", &[(Char('t'), Command::Start)]),
        bind("a", "abandon", "abandon it for good", &[(Char('a'), Command::Abandon)]),
        bind("b", "backfill", "backfill past slots", &[(Char('b'), Command::Backfill)]),
        bind("P", "pause", "pause or resume a schedule", &[(Char('P'), Command::Pause)]),
    ]),
    ("Look", &[
        bind("e", "unfinished", "next that awaits a restart", &[(Char('e'), Command::NextUnfinished)]),
        bind("p", "preview", "preview the step's items", &[(Char('p'), Command::Preview)]),
        bind("o", "group", "group the skips by cause", &[(Char('o'), Command::GroupSkips)]),
        bind("c", "copy", "copy cause, skip, log line", &[(Char('c'), Command::Copy)]),
        bind("l", "log", "the step's log", &[(Char('l'), Command::Log)]),
        bind("/", "filter", "filter a list, search text", &[(Char('/'), Command::Filter)]),
        bind("n/N", "match", "next, previous match", &[(Char('n'), Command::Match(1)), (Char('N'), Command::Match(-1))]),
        bind("f", "follow", "follow the log or the run", &[(Char('f'), Command::Follow)]),
        bind("[ ]", "tab", "previous, next detail tab", &[(Char(']'), Command::Tab(1)), (Char('['), Command::Tab(-1))]),
        bind("Tab", "pane", "next pane", &[(KeyCode::Tab, Command::Pane(1)), (KeyCode::BackTab, Command::Pane(-1))]),
        bind("Space", "fold", "fold or unfold", &[(Char(' '), Command::Fold)]),
    ]),
    ("Move", &[
        bind("j/k", "move", "down, up; also ↓ ↑", &[(Char('j'), DOWN), (Char('k'), UP), (KeyCode::Down, DOWN), (KeyCode::Up, UP)]),
        bind("←/→", "sideways", "fold, scroll, column, slot", &[(KeyCode::Left, Command::Sideways(-1)), (KeyCode::Right, Command::Sideways(1))]),
        bind("g G", "", "first, last", &[(Char('g'), FIRST), (Char('G'), LAST), (KeyCode::Home, FIRST), (KeyCode::End, LAST)]),
        bind("PgUp PgDn", "", "a page up, down", &[(KeyCode::PageUp, Command::Move(Motion::Pages(-1))), (KeyCode::PageDown, Command::Move(Motion::Pages(1)))]),
        bind("Enter", "open", "open; a job step's child", &[(KeyCode::Enter, Command::Open)]),
        bind("Esc", "back", "back; clear the filter", &[(KeyCode::Esc, Command::Back)]),
        bind("1 2 3 4", "", "the views at the top", &[
            (Char('1'), Command::Show(View::Executions)), (Char('2'), Command::Show(View::Grid)),
            (Char('3'), Command::Show(View::Definition)), (Char('4'), Command::Show(View::Schedule)),
        ]),
    ]),
    ("Console", &[
        bind("?", "help", "this help", &[(Char('?'), Command::Help)]),
        bind("mouse", "", "select, scroll", &[]),
        bind("Ctrl-Z", "", "suspend", &[]),
        bind("q", "quit", "quit; runs carry on", &[(Char('q'), Command::Quit)]),
    ]),
];

pub(super) fn bindings() -> impl Iterator<Item = &'static Binding> {
    SECTIONS.iter().flat_map(|(_, bindings)| *bindings)
}

pub(super) fn command_for(key: KeyCode) -> Option<Command> {
    bindings().flat_map(|binding| binding.keys).find(|(bound, _)| *bound == key).map(|(_, command)| *command)
}
