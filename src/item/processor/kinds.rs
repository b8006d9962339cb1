//! The kinds of processor that a job file can name.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    compute,
    custom::{Custom, ItemProcessor},
    explode, lookup, program, shape,
    stage::Stage,
    throttle,
};
use crate::{
    domain::{Error, Result},
    expr::{Expression, Templated},
    item::{
        Checkpoint, Fields, StepContext, Use,
        reader::Reader,
        sets::{Blocking, Changes, Distinct, Group, Join, Sort},
    },
    process::Command,
};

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
    Explode(Box<explode::Options>),
    Distinct(Box<Distinct>),
    Sort(Sort),
    Group(Box<Group>),
    Join(Box<Join>),
    Changes(Box<Changes>),
}

/// How a processor may be run.
#[derive(Clone, Copy)]
pub(crate) enum Nature<'a> {
    /// On any thread, for items in any order.
    Pure,
    /// For one item at a time, in order. It may take any time, so a chunk doesn't wait for the next to commit.
    Ordered,
    /// It takes every item before it gives the first, and so ends a pass. It comes with its name.
    Blocking(&'static str, &'a dyn Blocking),
}

impl Processor {
    pub fn nature(&self) -> Nature<'_> {
        match self {
            Self::Filter(_) | Self::Set(_) | Self::Validate(_) | Self::Lookup(_) | Self::Explode(_) => Nature::Pure,
            Self::Select(_) | Self::Drop(_) | Self::Rename(_) => Nature::Pure,
            Self::Run(_) | Self::Throttle(_) | Self::Use(_) => Nature::Ordered,
            Self::Distinct(options) => Nature::Blocking("distinct", &**options),
            Self::Sort(options) => Nature::Blocking("sort", options),
            Self::Group(options) => Nature::Blocking("group", &**options),
            Self::Join(options) => Nature::Blocking("join", &**options),
            Self::Changes(options) => Nature::Blocking("changes", &**options),
        }
    }

    /// Builds and opens it, and leaves in `fields` those of the items that it passes on.
    pub(super) fn open(
        &self,
        step: &StepContext,
        fields: &mut Fields,
        checkpoint: &Checkpoint,
    ) -> Result<Option<Stage>> {
        let scope = step.scope();
        Ok(Some(match self {
            Self::Select(names) => return shape::select(names, scope, fields).map(|()| None),
            Self::Drop(names) => return shape::drop(names, scope, fields).map(|()| None),
            Self::Rename(names) => return shape::rename(names, scope, fields).map(|()| None),
            Self::Filter(condition) => Stage::pure(compute::Filter(condition.compile(scope, fields)?)),
            Self::Set(entries) => Stage::pure(compute::Set::new(entries, scope, fields)?),
            Self::Validate(rules) => Stage::pure(compute::Validate::new(rules, scope, fields)?),
            Self::Lookup(options) => Stage::pure(options.load(step, fields)?),
            Self::Explode(options) => Stage::pure(options.compile(scope, fields)?),
            Self::Run(command) => Stage::Ordered(Box::new(program::Program::open(command, step, fields, checkpoint)?)),
            Self::Throttle(rate) => Stage::Ordered(Box::new(throttle::Throttle::new(rate.get(scope)?, step))),
            Self::Use(component) => {
                let mut processor: Box<dyn ItemProcessor> = step.build(*component)?;
                processor.open(step, fields, checkpoint)?;
                Stage::Ordered(Box::new(Custom::new(processor)))
            }
            Self::Distinct(_) | Self::Sort(_) | Self::Group(_) | Self::Join(_) | Self::Changes(_) => {
                return Err(Error::fatal("a blocking processor stands between passes, not in one"));
            }
        }))
    }

    /// What it reads besides the items.
    pub fn reader(&self) -> Option<&Reader> {
        match (self, self.nature()) {
            (Self::Lookup(options), _) => Some(&options.read),
            (_, Nature::Blocking(_, options)) => options.other_side(),
            _ => None,
        }
    }

    /// What is wrong with a combination of options.
    pub fn check(&self) -> Result<(), &'static str> {
        match (self, self.nature()) {
            (Self::Lookup(options), _) => options.check(),
            (_, Nature::Blocking(_, options)) => options.check(),
            _ => Ok(()),
        }
    }

    /// Whether it runs code that batch-tui knows nothing about.
    pub fn calls_out(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Use(_))
    }
}
