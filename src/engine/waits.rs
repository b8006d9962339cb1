//! Stores what the running steps wait for, whenever that changes.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::journal::{Journal, Request};
use crate::domain::{Wait, Waits};

/// By step execution, each with the wait that was stored last.
#[derive(Default)]
pub(super) struct WatchedWaits(Mutex<HashMap<i64, (Waits, Option<Wait>)>>);

impl WatchedWaits {
    pub fn watch(&self, step_id: i64) -> Waits {
        self.0.lock().entry(step_id).or_default().0.clone()
    }

    pub fn forget(&self, step_id: i64) {
        self.0.lock().remove(&step_id);
    }

    pub fn store_changes(&self, journal: &dyn Journal) {
        let mut changes = Vec::new();
        for (step_id, (waits, stored)) in self.0.lock().iter_mut() {
            let wait = waits.current();
            if wait != *stored {
                stored.clone_from(&wait);
                changes.push(Request::Wait { step_id: *step_id, wait });
            }
        }
        // A wait that can't be stored mustn't fail the work.
        changes.iter().for_each(|change| drop(journal.record(change)));
    }
}
