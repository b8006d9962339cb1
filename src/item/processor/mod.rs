//! Processors. A new one is a file here and a line in [`Processor`].

mod compute;
mod lookup;
mod pipeline;
mod program;
mod shape;
mod throttle;

use indexmap::IndexMap;
pub(crate) use pipeline::{Checkpoints, Pipeline};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Checkpoint, Fields, ItemMut, StepContext, Use};
use crate::{
    domain::Result,
    expr::{Expression, Templated},
    process::Command,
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

/// Changes, checks or filters items, one at a time and in order.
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

    /// After a transient error it is called again with the same item.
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

/// Something done to each item.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Processor {
    /// Keeps the item if the condition is true.
    Filter(Expression),
    /// Replaces or appends fields. Later entries see earlier ones.
    Set(IndexMap<String, Expression>),
    /// Refuses the item, with the message, unless the condition is true.
    Validate(IndexMap<String, Expression>),
    /// Keeps these fields, in this order.
    Select(Vec<Templated<String>>),
    /// Removes these fields.
    Drop(Vec<Templated<String>>),
    /// Gives fields new names.
    Rename(IndexMap<String, Templated<String>>),
    Lookup(Box<lookup::Options>),
    /// A program that gets one JSON object a line, and answers each with a line.
    Run(Command),
    /// At most this many items a second.
    Throttle(Templated<throttle::Rate>),
    Use(Use),
}

impl Processor {
    /// Builds and opens it, and leaves in `fields` those of the items that it passes on.
    fn open(
        &self,
        step: &StepContext,
        fields: &mut Fields,
        checkpoint: &Checkpoint,
    ) -> Result<Option<Box<dyn ItemProcessor>>> {
        let scope = step.scope();
        let mut processor: Box<dyn ItemProcessor> = match self {
            Self::Select(names) => return shape::select(names, scope, fields).map(|()| None),
            Self::Drop(names) => return shape::drop(names, scope, fields).map(|()| None),
            Self::Rename(names) => return shape::rename(names, scope, fields).map(|()| None),
            Self::Filter(condition) => Box::new(compute::Filter(condition.compile(scope, fields)?)),
            Self::Set(entries) => Box::new(compute::Set::new(entries, scope, fields)?),
            Self::Validate(rules) => Box::new(compute::Validate::new(rules, scope, fields)?),
            Self::Lookup(options) => Box::new(options.load(step, fields)?),
            Self::Run(command) => Box::new(program::Program::new(command, step)?),
            Self::Throttle(rate) => Box::new(throttle::Throttle::new(rate.get(scope)?, step)),
            Self::Use(component) => step.build(*component)?,
        };
        processor.open(step, fields, checkpoint).map(|()| Some(processor))
    }

    /// Whether it runs code that batch-tui knows nothing about.
    pub fn calls_out(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Use(_))
    }

    /// Whether it keeps no state and is cheap to open, so that two threads can each have one.
    pub fn is_stateless(&self) -> bool {
        !self.may_block() && !matches!(self, Self::Lookup(_))
    }

    /// Whether it may take any time, so that a chunk can't wait for the next to commit with it.
    pub fn may_block(&self) -> bool {
        self.calls_out() || matches!(self, Self::Throttle(_))
    }
}
