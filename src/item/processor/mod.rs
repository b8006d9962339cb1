//! Processors. A new one is a file here, or in `sets`, and its lines in [`Processor`].

mod compute;
mod custom;
mod explode;
mod kinds;
mod lookup;
mod pipeline;
mod program;
mod ranges;
mod shape;
mod stage;
mod throttle;

pub use custom::{ItemProcessor, Verdict};
pub(crate) use kinds::{Nature, Processor};
pub(crate) use pipeline::{Checkpoints, InOrder, Listed, Pipeline, PureStages};
pub(crate) use throttle::Rate;
