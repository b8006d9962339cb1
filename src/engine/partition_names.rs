//! Chooses the names under which partitions are recorded. They are stored with the plan, so they never change.

use std::collections::{BTreeMap, HashSet};

use super::place::Place;
use crate::{
    domain::{StepPath, outline::Element},
    task::Partition,
};

/// By position in the plan, for the partitions that can't be recorded under their own names.
pub(super) type RecordedNames = BTreeMap<usize, String>;

pub(super) fn choose(plan: &[Partition], element: &Element, place: &Place) -> RecordedNames {
    let own: Vec<String> = plan.iter().map(Partition::name).collect();
    let mut wanted: Vec<String> = own.iter().map(|name| place.run.facts.secrets.mask(name)).collect();
    // With partitions `10` and `10:30`, `inner:10:30:x` could be a step inside either.
    if !element.lists().is_empty() && has_name_within_another(&wanted) {
        wanted.iter_mut().for_each(|name| *name = name.replace(':', "%3A"));
    }
    let (mut taken, mut chosen): (HashSet<String>, _) = (own.iter().cloned().collect(), RecordedNames::new());
    for (at, mut name) in wanted.into_iter().enumerate() {
        // Version 0.1.0 stored no names with its plans, and recorded every partition under its own.
        let is_recorded = || place.run.latest(&place.inside(&plan[at]).name_of(&element.id)).is_some();
        if name == own[at] || is_recorded() {
            continue;
        }
        while !taken.insert(name.clone()) {
            name += &format!("#{}", at + 1);
        }
        chosen.insert(at, name);
    }
    chosen
}

fn has_name_within_another(names: &[String]) -> bool {
    let all: HashSet<&str> = names.iter().map(String::as_str).collect();
    names.iter().any(|name| StepPath(name).outer().any(|outer| all.contains(outer.0)))
}
