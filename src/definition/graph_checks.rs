//! Checks a job's transitions: targets, loops, reachability, fall-through and the inputs of decisions.

use std::collections::{HashMap, HashSet};

use super::{
    diagnostic::{Diagnostic, Span},
    format::{Body, Step},
};
use crate::{
    domain::{
        outline::{Element, Kind, Target, matches_pattern, positions, reachable, successors},
        text::suggest,
    },
    task::Decision,
};

/// Where an element's id stands, and its targets in the order of `Element::targets`.
pub(super) struct Places {
    pub id: Span,
    pub targets: Vec<Span>,
}

struct Checker<'a> {
    top: HashMap<&'a str, &'a Element>,
    places: &'a HashMap<String, Places>,
    steps: &'a HashMap<String, Step>,
    decisions: &'a HashMap<String, Decision>,
    found: &'a mut Vec<Diagnostic>,
}

pub(super) fn check(
    top: &[Element],
    places: &HashMap<String, Places>,
    steps: &HashMap<String, Step>,
    decisions: &HashMap<String, Decision>,
    found: &mut Vec<Diagnostic>,
) {
    let by_id = top.iter().map(|element| (element.id.as_str(), element)).collect();
    Checker { top: by_id, places, steps, decisions, found }.list(top);
}

impl Checker<'_> {
    fn span(&self, element: &Element) -> Span {
        self.places.get(&element.id).map_or(Span::START, |places| places.id)
    }

    fn error(&mut self, element: &Element, message: String) {
        self.found.push(Diagnostic::error(self.span(element), message));
    }

    fn list(&mut self, list: &[Element]) {
        if let Some(first) = list.first().filter(|first| first.kind == Kind::Decision) {
            self.error(
                first,
                format!("the decision `{}` has nothing before it; put a step first in its list", first.id),
            );
        }
        let (before, positions) = (self.found.len(), positions(list));
        list.iter().for_each(|element| self.targets(element, &positions));
        // A misspelt target would also leave its element unreachable.
        if self.found.len() == before {
            self.loops(list);
            self.reachability(list);
            self.fall_through(list);
            self.metrics_of_inputs(list);
            list.iter().for_each(|element| self.rules_that_never_match(element));
        }
        list.iter().flat_map(Element::lists).for_each(|inner| self.list(inner));
    }

    fn targets(&mut self, element: &Element, neighbours: &HashMap<&str, usize>) {
        let spans = self.places.get(&element.id).map(|places| places.targets.as_slice()).unwrap_or_default();
        for (target, span) in element.targets().zip(spans) {
            let fault = match target {
                Target::Element(id) if neighbours.contains_key(id.as_str()) => continue,
                Target::Element(id) if self.places.contains_key(id) => {
                    format!(
                        "the target `{id}` is out of scope; a transition stays in its own list, and `leave` ends a flow"
                    )
                }
                Target::Element(id) if self.found.len() < 100 => {
                    let mut known: Vec<&str> = neighbours.keys().copied().collect();
                    known.sort_by_key(|id| neighbours[id]);
                    format!(
                        "unknown target `{id}`; {}",
                        suggest(id, known.into_iter().chain(["end", "fail", "stop", "leave"]))
                    )
                }
                Target::Finish { restart: Some(id), .. } => match self.top.get(id.as_str()) {
                    Some(position) if position.kind != Kind::Decision => continue,
                    Some(_) => format!("a restart can't begin at the decision `{id}`; name the step before it"),
                    None if self.places.contains_key(id) => {
                        format!("the restart position `{id}` is out of scope; name a top-level element")
                    }
                    None => format!("unknown target `{id}`; `restart` names a top-level element"),
                },
                _ => continue,
            };
            self.found.push(Diagnostic::error(*span, fault));
        }
    }

    /// A depth-first search, without recursion, because a list may be long.
    fn loops(&mut self, list: &[Element]) {
        let (mut unvisited, mut state) = (successors(list), vec![None; list.len()]);
        for start in 0..list.len() {
            let mut path = vec![start];
            while let Some(&at) = path.last() {
                state[at].get_or_insert(false);
                match unvisited[at].pop().map(|next| (next, state[next])) {
                    Some((next, None)) => path.push(next),
                    Some((next, Some(false))) => {
                        let ids: Vec<&str> = path
                            .iter()
                            .skip_while(|on| **on != next)
                            .take(12)
                            .chain([&next])
                            .map(|on| &*list[*on].id)
                            .collect();
                        let advice = "an element runs at most once, so use `repeat` or `retry` to do a step again";
                        return self
                            .error(&list[at], format!("the transitions form a loop: {}; {advice}", ids.join(" → ")));
                    }
                    Some(_) => {}
                    None => {
                        state[at] = Some(true);
                        path.pop();
                    }
                }
            }
        }
    }

    fn reachability(&mut self, list: &[Element]) {
        for (element, _) in list.iter().zip(reachable(list, 0)).filter(|(_, reached)| !reached) {
            self.error(
                element,
                format!("`{}` is unreachable; lead to it with `next` or `on`, or remove it", element.id),
            );
        }
    }

    fn fall_through(&mut self, list: &[Element]) {
        let rules = list.iter().flat_map(|element| &element.on);
        let targets: HashSet<&str> =
            rules.filter_map(|(_, to)| if let Target::Element(id) = to { Some(id.as_str()) } else { None }).collect();
        for pair in list.windows(2).filter(|pair| pair[0].can_fall_through() && targets.contains(pair[1].id.as_str())) {
            let (from, into) = (&pair[0].id, &pair[1].id);
            let fault =
                format!("ambiguous fall-through from `{from}` into `{into}`, which is the target of an `on` rule");
            self.error(
                &pair[0],
                format!("{fault}; give `{from}` a `next`: `next: {into}` if that is meant, or else `next: end`"),
            );
        }
    }

    fn rules_that_never_match(&mut self, element: &Element) {
        let Some(outcomes) = self.decisions.get(&element.id).and_then(Decision::outcomes) else { return };
        let can_match =
            |pattern: &str| pattern == "FAILED" || outcomes.iter().any(|outcome| matches_pattern(pattern, outcome));
        for (pattern, _) in element.on.iter().filter(|(pattern, _)| !can_match(pattern)).take(20) {
            let nearest = suggest(pattern, outcomes.iter().copied());
            let message = format!("`{}` never decides `{pattern}`, so that rule has no effect; {nearest}", element.id);
            self.found.push(Diagnostic::warning(self.span(element), message));
        }
    }

    fn may_count(&self, element: &Element) -> bool {
        match (&element.kind, self.steps.get(&element.id)) {
            (Kind::Decision, _) => true,
            (_, Some(step)) => matches!(step.body, Body::Chunk(_) | Body::Use(_)) || step.repeat.is_some(),
            _ => element.lists().into_iter().any(|list| {
                let can_be_last = |(at, inner): &(usize, &Element)| {
                    at + 1 == list.len() || inner.targets().any(|to| *to == Target::Leave)
                };
                list.iter().enumerate().filter(can_be_last).any(|(_, inner)| self.may_count(inner))
            }),
        }
    }

    fn metrics_of_inputs(&mut self, list: &[Element]) {
        let counting = list.iter().zip(successors(list)).filter(|(element, _)| self.may_count(element));
        let fed: HashSet<usize> = counting.flat_map(|(_, next)| next).collect();
        for (_, element) in list.iter().enumerate().skip(1).filter(|(at, _)| !fed.contains(at)) {
            if self.decisions.get(&element.id).is_some_and(Decision::reads_metrics) {
                let message = format!(
                    "the metrics that `{}` reads are always 0: no step just before it is a chunk; write steps.ID.skip_count for an earlier one",
                    element.id
                );
                self.found.push(Diagnostic::warning(self.span(element), message));
            }
        }
    }
}
