//! `use`: a processor in Rust.

use super::stage::{Effect, OrderedStage};
use crate::{
    domain::{Result, Value},
    item::{Checkpoint, Fields, ItemMut, RowMut, StepContext, cell::Cell, cursor::Offspring},
};

/// What a processor decides about an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Pass it on.
    Keep,
    /// Leave it out, and count it as filtered.
    Filter,
}

/// Changes, checks or filters items, one at a time and in order. With [`ItemMut::emit`] it can make several of one.
///
/// ```
/// use batch_tui::{ItemMut, ItemProcessor, Result, Verdict};
///
/// struct LastFour;
///
/// impl ItemProcessor for LastFour {
///     fn process(&mut self, item: &mut ItemMut) -> Result<Verdict> {
///         let card = item.get("card")?.to_string();
///         item.set("card", card.get(card.len().saturating_sub(4)..))?;
///         Ok(Verdict::Keep)
///     }
/// }
/// ```
pub trait ItemProcessor: Send {
    /// Called before the first item, with the fields that items will have. Fields to be set are added here.
    fn open(&mut self, _step: &StepContext, _fields: &mut Fields, _checkpoint: &Checkpoint) -> Result<()> {
        Ok(())
    }

    /// After a transient error it is called again with the item as it first came.
    fn process(&mut self, item: &mut ItemMut<'_>) -> Result<Verdict>;

    /// The state to store with the chunk that is about to commit.
    fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint::default())
    }

    /// Called once after `open` has succeeded, however the step ends.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

pub(super) struct Custom {
    processor: Box<dyn ItemProcessor>,
    /// The item as it came, since a call may change it and then ask to be made again.
    untouched: Vec<Cell>,
}

impl Custom {
    pub fn new(processor: Box<dyn ItemProcessor>) -> Self {
        Self { processor, untouched: Vec::new() }
    }
}

impl OrderedStage for Custom {
    fn apply(&mut self, row: &mut RowMut, fields: &mut Fields) -> Result<Effect> {
        let mut emitted = Vec::new();
        row.row().cells().clone_into(&mut self.untouched);
        let verdict = self.processor.process(&mut ItemMut::new(row, fields, &mut emitted));
        let verdict = verdict.inspect_err(|_| row.restore(&self.untouched))?;
        match verdict {
            Verdict::Keep if emitted.is_empty() => return Ok(Effect::Keep),
            Verdict::Filter if emitted.is_empty() => return Ok(Effect::Filter),
            Verdict::Keep => emitted.push(row.row().to_values()),
            Verdict::Filter => {}
        }
        Ok(Effect::Replace(Box::new(Emitted(emitted.into_iter()))))
    }

    fn checkpoint(&mut self) -> Result<Option<Checkpoint>> {
        self.processor.checkpoint().map(Some)
    }

    fn close(&mut self) -> Result<()> {
        self.processor.close()
    }
}

struct Emitted(std::vec::IntoIter<Vec<Value<'static>>>);

impl Offspring for Emitted {
    fn next(&mut self, row: &mut RowMut) -> bool {
        row.set_all(&self.0.next().unwrap_or_default());
        self.0.len() > 0
    }
}
