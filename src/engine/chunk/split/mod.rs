//! The files of a writer with `split`.
//!
//! They are staged under numbers, in one hidden folder. A commit can't list 100,000 files, so it counts only an index,
//! which gets a line for each file that has grown since the commit before. A file is open only while it is written to.

mod finishing;
mod part;
mod parts;
mod targets;
mod writing;

pub(super) use parts::Parts;
pub(super) use targets::Targets;
