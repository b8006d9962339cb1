//! The copy of a job file in the repository has its passwords masked, so not all of it can run.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::yaml::{self, Node, Shape};
use crate::domain::{Error, Result, has_masked_password};

/// The ids of the elements that lack a password. The empty id stands for the job's listeners.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct LostPasswords(BTreeSet<String>);

impl LostPasswords {
    pub(super) fn of(source: &str) -> Self {
        let mut lost = Self::default();
        if let Ok(root) = yaml::parse(source, &mut Vec::new()) {
            root.get("listeners").inspect(|listeners| lost.look_at("", listeners));
            root.get("steps").inspect(|steps| lost.look_in_list(steps));
        }
        lost
    }

    /// Refuses to run an element with `***` for a password.
    pub fn check(&self, id: &str) -> Result<()> {
        if !self.0.contains(id) {
            return Ok(());
        }
        Err(Error::fatal("the job file is gone, and its stored copy lacks a password that is needed here")
            .hint("put the file back"))
    }

    fn look_in_list(&mut self, list: &Node) {
        let Shape::List(elements) = &list.shape else { return };
        for element in elements.iter() {
            let id = element.get("id").and_then(Node::text).unwrap_or_default();
            for (key, value) in element.entries() {
                match key.text() {
                    Some("flow" | "flow_step") => self.look_in_list(value),
                    Some("split") => value.entries().iter().for_each(|(_, flow)| self.look_in_list(flow)),
                    _ => self.look_at(id, value),
                }
            }
        }
    }

    fn look_at(&mut self, id: &str, option: &Node) {
        let mut scalars = Vec::new();
        option.scalars("", &mut scalars);
        if scalars.iter().any(|(_, text)| has_masked_password(text)) {
            self.0.insert(id.into());
        }
    }
}
