//! What the repository holds of an instance's steps and decisions.

use std::{collections::HashMap, sync::Arc};

use crate::domain::{Decision, StepExecution, StepPath, planner::History};

/// The latest record of each step of an instance, up to and including one execution.
#[derive(Default)]
pub(super) struct Records {
    pub steps: HashMap<String, Arc<StepExecution>>,
    /// The names of each partitioned step's partitions, in the order they first started.
    pub partitions: HashMap<String, Vec<String>>,
    pub decisions: HashMap<String, Decision>,
}

impl Records {
    pub fn after(earlier: History) -> Self {
        let (mut records, mut steps) = (Self::default(), earlier.into_values().collect::<Vec<_>>());
        steps.sort_by_key(|step| step.id);
        records.add(steps, &[]);
        records
    }

    pub fn add(&mut self, steps: Vec<StepExecution>, decisions: &[Decision]) {
        for step in steps {
            if step.partition_of.is_some() && !self.steps.contains_key(&step.name) {
                // A partition's own name may hold colons, so the step's name is the longest one that is known.
                let mut wholes = StepPath(&step.name).outer().map(|whole| whole.0);
                let is_whole = |name: &&str| self.steps.get(*name).is_some_and(|whole| whole.partition_of.is_none());
                let whole = wholes.find(is_whole).or(StepPath(&step.name).outer().next().map(|whole| whole.0));
                self.partitions.entry(whole.unwrap_or_default().into()).or_default().push(step.name.clone());
            }
            self.steps.insert(step.name.clone(), Arc::new(step));
        }
        self.decisions = decisions.iter().map(|decision| (decision.name.clone(), decision.clone())).collect();
    }

    pub fn history(&self) -> History {
        self.steps.iter().map(|(name, step)| (name.clone(), StepExecution::clone(step))).collect()
    }
}
