//! A system that is sent one item at a time, and can't give any back.

use std::sync::Arc;

use crate::{
    domain::{Error, Result},
    item::{Encoder, Fields},
};

/// The engine keeps a journal of what it sends, so that no item is accepted twice.
pub(crate) trait Service: Send {
    /// Gives the names of the fields that it will send, and what turns an item into a message.
    fn begin(&mut self, fields: &Fields) -> Result<(Vec<String>, Arc<dyn Encoder>)>;

    /// Waits until a message may go out.
    fn await_turn(&mut self) -> Result<()>;

    /// Makes one try. `key` is the same for every try of an item, and lets the receiver drop a repeat.
    fn send(&mut self, message: &[u8], key: &str) -> Result<(), NotAccepted>;

    /// Whether an item that is in doubt is sent again.
    fn resends(&self) -> bool;
}

pub(crate) struct NotAccepted {
    pub error: Error,
    /// Whether the receiver may have acted on it all the same.
    pub is_in_doubt: bool,
}
