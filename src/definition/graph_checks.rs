//! Checks a job's transitions: targets, loops, reachability, fall-through and the inputs of decisions.

use std::collections::{HashMap, HashSet};

use super::{
    diagnostic::{Diagnostic, Span},
    format::{Body, Step},
};
use crate::{
    domain::{
        outline::{Element, Kind, RuleTarget, covers, matches_pattern, positions, reachable, successors},
        text::suggest,
    },
    task::Decision,
};

/// Where an element's id stands, and its targets in the order of `Element::targets`.
pub(super) struct Spans {
    pub id: Span,
    pub targets: Vec<Span>,
}

struct Checker<'a> {
    top: HashMap<&'a str, &'a Element>,
    spans: &'a HashMap<String, Spans>,
    steps: &'a HashMap<String, Step>,
    decisions: &'a HashMap<String, Decision>,
    found: &'a mut Vec<Diagnostic>,
}

pub(super) fn check(
    top: &[Element],
    spans: &HashMap<String, Spans>,
    steps: &HashMap<String, Step>,
    decisions: &HashMap<String, Decision>,
    found: &mut Vec<Diagnostic>,
) {
    let by_id = top.iter().map(|element| (element.id.as_str(), element)).collect();
    Checker { top: by_id, spans, steps, decisions, found }.list(top);
}

impl Checker<'_> {
    fn span(&self, element: &Element) -> Span {
        self.spans.get(&element.id).map_or(Span::START, |spans| spans.id)
    }

    fn error(&mut self, element: &Element, message: String, hint: impl Into<String>) {
        self.found.push(Diagnostic::error(self.span(element), message).hint(hint));
    }

    fn list(&mut self, list: &[Element]) {
        if let Some(first) = list.first().filter(|first| first.kind == Kind::Decision) {
            self.error(
                first,
                format!("the decision `{}` has nothing before it", first.id),
                "put a step first in its list",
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
            list.iter().for_each(|element| self.rules_behind_wildcards(element));
        }
        list.iter().flat_map(Element::lists).for_each(|inner| self.list(inner));
    }

    fn targets(&mut self, element: &Element, neighbours: &HashMap<&str, usize>) {
        let spans = self.spans.get(&element.id).map(|spans| spans.targets.as_slice()).unwrap_or_default();
        for (target, span) in element.targets().zip(spans) {
            let (fault, hint) = match target {
                RuleTarget::Element(id) if neighbours.contains_key(id.as_str()) => continue,
                RuleTarget::Element(id) if self.spans.contains_key(id) => (
                    format!("the target `{id}` is out of scope"),
                    "a transition stays in its own list, and `leave` ends a flow".into(),
                ),
                RuleTarget::Element(id) if self.found.len() < 100 => {
                    let mut known: Vec<&str> = neighbours.keys().copied().collect();
                    known.sort_by_key(|id| neighbours[id]);
                    known.extend(["end", "fail", "stop", "leave"]);
                    (format!("unknown target `{id}`"), suggest(id, known))
                }
                RuleTarget::Finish { restart: Some(id), .. } => match self.top.get(id.as_str()) {
                    Some(position) if position.kind != Kind::Decision => continue,
                    Some(_) => {
                        (format!("a restart can't begin at the decision `{id}`"), "name the step before it".into())
                    }
                    None if self.spans.contains_key(id) => {
                        (format!("the restart position `{id}` is out of scope"), "name a top-level element".into())
                    }
                    None => (format!("unknown target `{id}`"), "`restart` names a top-level element".into()),
                },
                _ => continue,
            };
            self.found.push(Diagnostic::error(*span, fault).hint(hint));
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
                        return self.error(
                            &list[at],
                            format!("the transitions form a loop: {}", ids.join(" → ")),
                            advice,
                        );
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
                format!("`{}` is unreachable", element.id),
                "lead to it with `next` or `on`, or remove it",
            );
        }
    }

    fn fall_through(&mut self, list: &[Element]) {
        let rules = list.iter().flat_map(|element| &element.on);
        let targets: HashSet<&str> = rules
            .filter_map(|(_, to)| if let RuleTarget::Element(id) = to { Some(id.as_str()) } else { None })
            .collect();
        for pair in list.windows(2).filter(|pair| pair[0].can_fall_through() && targets.contains(pair[1].id.as_str())) {
            let (from, into) = (&pair[0].id, &pair[1].id);
            let fault =
                format!("ambiguous fall-through from `{from}` into `{into}`, which is the target of an `on` rule");
            self.error(
                &pair[0],
                fault,
                format!("give `{from}` a `next`: `next: {into}` if that is meant, or else `next: end`"),
            );
        }
    }

    fn rules_that_never_match(&mut self, element: &Element) {
        let Some(outcomes) = self.decisions.get(&element.id).and_then(Decision::outcomes) else { return };
        let can_match =
            |pattern: &str| pattern == "FAILED" || outcomes.iter().any(|outcome| matches_pattern(pattern, outcome));
        for (pattern, _) in element.on.iter().filter(|(pattern, _)| !can_match(pattern)).take(20) {
            let nearest = suggest(pattern, outcomes.iter().copied());
            let message = format!("`{}` never decides `{pattern}`, so that rule has no effect", element.id);
            self.found.push(Diagnostic::warning(self.span(element), message).hint(nearest));
        }
    }

    fn rules_behind_wildcards(&mut self, element: &Element) {
        let spans = self.spans.get(&element.id).map(|spans| spans.targets.as_slice()).unwrap_or_default();
        let patterns: Vec<&str> = element.on.iter().map(|(pattern, _)| pattern.as_str()).collect();
        let wildcards: Vec<(usize, &str)> =
            patterns.iter().copied().enumerate().filter(|(_, pattern)| pattern.contains(['*', '?'])).take(20).collect();
        for (at, (pattern, span)) in patterns.iter().zip(spans).enumerate() {
            let catches_failure = *pattern == "FAILED" && element.kind != Kind::Decision;
            let covering = wildcards.iter().find(|(before, wildcard)| *before < at && covers(wildcard, pattern));
            if let (Some((_, wildcard)), false) = (covering, catches_failure) {
                let message = format!("the rule `{pattern}` has no effect, since `{wildcard}` before it matches first");
                self.found.push(Diagnostic::warning(*span, message).hint("rules are tried as written, so move it up"));
            }
        }
    }

    fn may_count(&self, element: &Element) -> bool {
        match (&element.kind, self.steps.get(&element.id)) {
            (Kind::Decision, _) => true,
            (_, Some(step)) => {
                matches!(step.body, Body::Chunk(_) | Body::Workbook(_) | Body::Use(_)) || step.repeat.is_some()
            }
            _ => element.lists().into_iter().any(|list| {
                let can_be_last = |(at, inner): &(usize, &Element)| {
                    at + 1 == list.len() || inner.targets().any(|to| *to == RuleTarget::Leave)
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
                let message =
                    format!("the metrics that `{}` reads are always 0: no step just before it is a chunk", element.id);
                self.found.push(
                    Diagnostic::warning(self.span(element), message)
                        .hint("write steps.ID.skip_count for an earlier one"),
                );
            }
        }
    }
}
