//! What the engine calls for each item.

use crate::{
    domain::{Error, Result},
    item::{
        Checkpoint, Fields, RowMut,
        cursor::{Offspring, Processed},
    },
};

/// What one stage makes of an item.
pub(crate) enum Effect {
    Keep,
    Filter,
    Replace(Box<dyn Offspring>),
}

/// Its result depends on the item alone, so that any thread may call it, for items in any order.
pub(crate) trait PureStage: Send + Sync {
    fn apply(&self, row: &mut RowMut) -> Result<Effect>;
}

/// It must see the items one at a time and in order.
pub(crate) trait OrderedStage: Send {
    /// `fields` are those of the items that it passes on, which it may learn only now.
    /// After a transient error it is called again with the same item.
    fn apply(&mut self, row: &mut RowMut, fields: &mut Fields) -> Result<Effect>;

    /// None if it never keeps any state.
    fn checkpoint(&mut self) -> Result<Option<Checkpoint>>;

    fn close(&mut self) -> Result<()>;
}

pub(crate) enum Stage {
    Pure(std::sync::Arc<dyn PureStage>),
    Ordered(Box<dyn OrderedStage>),
}

impl Stage {
    pub(crate) fn pure(stage: impl PureStage + 'static) -> Self {
        Self::Pure(std::sync::Arc::new(stage))
    }
}

/// None if the item goes on to the next stage.
#[inline(always)]
pub(super) fn settle(applied: Result<Effect>, stage: usize) -> Result<Option<Processed>, Error> {
    Ok(match applied {
        Ok(Effect::Keep) => None,
        Ok(Effect::Filter) => Some(Processed::Filtered),
        Ok(Effect::Replace(offspring)) => Some(Processed::Several(offspring, stage + 1)),
        Err(error) if error.is_skippable() => Some(Processed::Refused(error)),
        Err(error) => return Err(error),
    })
}
