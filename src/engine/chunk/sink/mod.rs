//! Where a pass's rows go.

mod custom;
mod file;
mod protocol;
mod rejects;
mod resubmit;
mod search;
mod service;
mod spill;
mod split;
mod table;

pub(super) use custom::CustomSink;
pub(super) use file::{FileSink, FileWriter};
pub(super) use protocol::{Binding, Sink, Staging};
pub(super) use rejects::RejectsSink;
pub(super) use resubmit::{ResubmitSink, finished_resubmission, resubmission};
pub(super) use service::{SendingRules, ServiceSink};
pub(super) use spill::SpillSink;
pub(super) use split::SplitSink;
pub(super) use table::TableSink;
