//! A job's shape and its transitions, without the options of its steps. It is stored with each execution.

use std::{collections::HashSet, fmt};

use serde::{Deserialize, Serialize};

use super::Status;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outline {
    /// With its group.
    pub name: String,
    pub description: Option<String>,
    pub restartable: bool,
    pub confirm: bool,
    pub concurrent: bool,
    pub elements: Vec<Element>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Element {
    pub id: String,
    pub kind: Kind,
    /// Patterns with their targets, in written order.
    pub on: Vec<(String, RuleTarget)>,
    pub next: Option<RuleTarget>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Step(StepOutline),
    Flow(Vec<Element>),
    Split(Vec<(String, Vec<Element>)>),
    Decision,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StepOutline {
    /// The body's key: `chunk`, `run`, ...
    pub body: String,
    pub partitioned: bool,
    pub allow_start_if_complete: bool,
    /// The elements of a `flow_step`.
    pub inner: Vec<Element>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RuleTarget {
    Element(String),
    Leave,
    Finish { status: Status, exit_status: Option<String>, restart: Option<String> },
}

/// What happens after an element.
#[derive(Debug, PartialEq)]
pub(crate) enum Route<'a> {
    To(&'a RuleTarget),
    FallThrough,
    /// A failure that no rule catches, or a decision's result that no rule matches.
    Unhandled,
}

impl Element {
    pub fn route(&self, exit_status: &str, failed: bool) -> Route<'_> {
        let applies = |pattern: &str| if failed { pattern == "FAILED" } else { matches_pattern(pattern, exit_status) };
        match (self.on.iter().find(|(pattern, _)| applies(pattern)), &self.next) {
            (Some((_, target)), _) => Route::To(target),
            _ if failed => Route::Unhandled,
            (None, Some(target)) => Route::To(target),
            _ if self.kind == Kind::Decision && !self.on.is_empty() => Route::Unhandled,
            _ => Route::FallThrough,
        }
    }

    fn matches_everything(&self) -> bool {
        self.on.iter().any(|(pattern, _)| !pattern.is_empty() && pattern.chars().all(|c| c == '*'))
    }

    pub fn can_fall_through(&self) -> bool {
        self.next.is_none() && !self.matches_everything() && (self.kind != Kind::Decision || self.on.is_empty())
    }

    pub fn targets(&self) -> impl Iterator<Item = &RuleTarget> {
        self.on.iter().map(|(_, target)| target).chain(&self.next)
    }

    /// The lists directly inside this element.
    pub fn lists(&self) -> Vec<&[Element]> {
        match &self.kind {
            Kind::Step(step) if !step.inner.is_empty() => vec![&step.inner],
            Kind::Flow(list) => vec![list],
            Kind::Split(flows) => flows.iter().map(|(_, list)| list.as_slice()).collect(),
            Kind::Step(_) | Kind::Decision => Vec::new(),
        }
    }

    /// This element and every one inside it, in written order.
    pub fn descendants(&self) -> Vec<&Element> {
        std::iter::once(self).chain(self.lists().into_iter().flatten().flat_map(Self::descendants)).collect()
    }
}

/// The positions in a list that control can pass to from each of its elements.
pub(crate) fn successors(list: &[Element]) -> Vec<Vec<usize>> {
    let positions = positions(list);
    let of = |(at, element): (usize, &Element)| {
        let named = element.targets().filter_map(|target| match target {
            RuleTarget::Element(id) => positions.get(id.as_str()).copied(),
            _ => None,
        });
        named.chain((element.can_fall_through() && at + 1 < list.len()).then_some(at + 1)).collect()
    };
    list.iter().enumerate().map(of).collect()
}

pub(crate) fn positions(list: &[Element]) -> std::collections::HashMap<&str, usize> {
    list.iter().enumerate().map(|(at, element)| (element.id.as_str(), at)).collect()
}

/// The restart positions that an element, or one inside it, names.
pub(crate) fn restart_positions(element: &Element) -> Vec<&str> {
    let targets = element.descendants().into_iter().flat_map(Element::targets);
    targets
        .filter_map(|to| if let RuleTarget::Finish { restart, .. } = to { restart.as_deref() } else { None })
        .collect()
}

/// Which elements of a list control can reach from `start`, in this execution or through a restart position.
pub(crate) fn reachable(list: &[Element], start: usize) -> Vec<bool> {
    let (successors, positions) = (successors(list), positions(list));
    let (mut reached, mut pending) = (vec![false; list.len()], vec![start]);
    while let Some(at) = pending.pop() {
        if at < list.len() && !std::mem::replace(&mut reached[at], true) {
            pending.extend(&successors[at]);
            pending.extend(restart_positions(&list[at]).into_iter().filter_map(|id| positions.get(id)));
        }
    }
    reached
}

impl Outline {
    pub fn position(&self, id: &str) -> Option<usize> {
        self.elements.iter().position(|element| element.id == id)
    }

    pub fn all_elements(&self) -> impl Iterator<Item = &Element> {
        self.elements.iter().flat_map(Element::descendants)
    }

    /// The top-level element that has this id, or holds the one that has.
    pub fn top_level_around(&self, id: &str) -> Option<&Element> {
        self.elements.iter().find(|element| element.descendants().iter().any(|inner| inner.id == id))
    }

    /// The ids that `restart --from` counts as never run.
    pub fn ids_reachable_from(&self, start: usize) -> HashSet<String> {
        let reached = self.elements.iter().zip(reachable(&self.elements, start)).filter(|(_, reached)| *reached);
        reached.flat_map(|(element, _)| element.descendants()).map(|element| element.id.clone()).collect()
    }
}

impl fmt::Display for RuleTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Element(id) => f.write_str(id),
            Self::Leave => f.write_str("leave"),
            Self::Finish { status, exit_status, restart } => {
                f.write_str(match status {
                    Status::Completed => "end",
                    Status::Stopped => "stop",
                    _ => "fail",
                })?;
                exit_status.iter().try_for_each(|exit_status| write!(f, " {exit_status}"))?;
                restart.iter().try_for_each(|id| write!(f, ", restart at {id}"))
            }
        }
    }
}

/// `*` stands for any run of characters and `?` for one.
pub(crate) fn matches_pattern(pattern: &str, text: &str) -> bool {
    let (pattern, text): (Vec<char>, Vec<char>) = (pattern.chars().collect(), text.chars().collect());
    let (mut p, mut t, mut last_star) = (0, 0, None);
    while t < text.len() {
        match (pattern.get(p), last_star) {
            (Some('*'), _) => (last_star, p) = (Some((p + 1, t)), p + 1),
            (Some(&c), _) if c == '?' || c == text[t] => (p, t) = (p + 1, t + 1),
            (_, Some((after, from))) => (last_star, p, t) = (Some((after, from + 1)), after, from + 1),
            _ => return false,
        }
    }
    pattern[p..].iter().all(|&c| c == '*')
}

/// Whether `wide` matches every text that `narrow` does.
pub(crate) fn covers(wide: &str, narrow: &str) -> bool {
    // No pattern spells out a NUL, so only a wildcard matches one.
    let example = |star: &str| narrow.replace('?', "\0").replace('*', star);
    matches_pattern(wide, &example("")) && matches_pattern(wide, &example(&"\0".repeat(wide.matches('?').count() + 1)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn patterns_match_the_whole_status() {
        for (pattern, text, expected) in [
            ("*", "", true),
            ("A*B*C", "AxBBxC", true),
            ("A*B", "ABx", false),
            ("HO??", "HOLD", true),
            ("HO??", "HOLDS", false),
            ("?", "東", true),
            ("ok", "OK", false),
        ] {
            assert_eq!(super::matches_pattern(pattern, text), expected, "{pattern} {text}");
        }
    }
}
