//! Turns a YAML file into a checked job.

mod assemble;
mod briefs;
mod deep_stack;
mod diagnostic;
mod doubts;
mod format;
mod graph_checks;
mod job;
mod job_tests;
mod loading;
mod name_checks;
mod params;
mod profiles;
mod reading;
mod registry;
mod role;
mod schedule;
mod setting;
mod small_file;
mod stored_copy;
#[cfg(test)]
mod tests;
mod yaml;

pub(crate) use briefs::{Brief, briefs};
pub(crate) use deep_stack::load_each;
pub(crate) use diagnostic::Invalid;
pub(crate) use format::{Body, ChildJob, Partitioning, Remote, Retry, Step, schema};
pub(crate) use job::Job;
pub(crate) use job_tests::{ExpectedRows, JobTest, Mock, TestFile};
pub(crate) use loading::is_meant_as_job;
pub(crate) use params::Sources;
pub use registry::Registry;
pub(crate) use stored_copy::LostPasswords;
