//! Takes each file of an inbox through a step once. A partition's end is recorded first, and its file is moved after.
//! The repository holds the file from the plan until that move, so a restart finishes it and no other run takes it.

mod evidence;
mod held;
mod planning;
mod putting_away;
mod taking;

pub(super) use held::Inbox;
pub(super) use taking::REJECTED;
