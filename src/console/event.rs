//! What reaches the console's loop from the terminal and from other threads, and what the state asks of it in turn.

use crossterm::event::{KeyEvent, MouseEvent};

use super::{form::Form, items::ItemTable, request::ActionRequest, snapshot::Snapshot};

pub(super) enum Event {
    Key(KeyEvent),
    Mouse(MouseEvent),
    Paste(String),
    Resize,
    Tick,
    /// The terminal isn't read again until the loop has got this far.
    EndOfInput,
    /// None if nothing has changed.
    Polled(Result<Option<Box<Snapshot>>, String>),
    Finished(CommandEnd),
    /// With the preview's number.
    Previewed(usize, Box<ItemTable>),
    /// A signal that the keyboard may have sent to the editor.
    Interrupt,
    Suspend,
    Quit,
    Panicked,
}

pub(super) enum CommandEnd {
    Launched(i64),
    Done(String),
    /// With the form, if other values might help.
    Refused(String, Option<Form>),
}

pub(super) enum Effect {
    Perform(ActionRequest),
    Copy(String),
    Suspend,
    Quit,
    Crash,
}
