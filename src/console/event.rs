//! What reaches the console's loop from the terminal, the watcher and the commands that it has launched.

use crossterm::event::KeyEvent;

use super::{form::Form, snapshot::Snapshot};

pub(super) enum Event {
    Key(KeyEvent),
    Paste(String),
    Resize,
    Tick,
    /// None if nothing has changed.
    Polled(Result<Option<Box<Snapshot>>, String>),
    Finished(CommandEnd),
    Quit,
    Panicked,
}

pub(super) enum CommandEnd {
    Launched(i64),
    Done(String),
    /// With the form, if other values might help.
    Refused(String, Option<Form>),
}
