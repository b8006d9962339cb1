//! Warns of what is valid, and probably not what was meant.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Component, Path, PathBuf},
};

use indexmap::IndexMap;

use super::{
    diagnostic::{Diagnostic, Span},
    format::{Body, Located, Step},
    graph_checks::Spans,
};
use crate::{
    domain::{
        Status,
        outline::{Element, Kind, RuleTarget, reachable},
        text::{nearest, suggest},
    },
    expr::{Name, StepProperty, Template, TemplatePart},
    item::writer::Route,
    task::Decision,
};

/// Comparing two steps walks the whole job, so a large one gets only so many comparisons.
const MAX_COMPARISONS: usize = 200;

pub(super) struct Doubts<'a> {
    pub elements: &'a [Element],
    pub spans: &'a HashMap<String, Spans>,
    pub steps: &'a HashMap<String, Step>,
    pub decisions: &'a HashMap<String, Decision>,
}

impl Doubts<'_> {
    pub fn warnings(&self, exit_code_for: &IndexMap<String, Located<i64>>) -> Vec<Diagnostic> {
        let mut found = self.shared_paths();
        found.extend(self.all_steps().filter_map(repeated_insert));
        found.extend(self.all_steps().filter_map(stale_env));
        found.extend(self.all_steps().filter_map(run_together_names));
        found.extend(self.unused_exit_codes(exit_code_for));
        found
    }

    fn all_elements(&self) -> impl Iterator<Item = &Element> {
        self.elements.iter().flat_map(Element::descendants)
    }

    /// In written order.
    fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.all_elements().filter_map(|element| self.steps.get(&element.id))
    }

    fn shared_paths(&self) -> Vec<Diagnostic> {
        let (mut writers, mut pairs) = (HashMap::<PathBuf, Vec<&str>>::new(), Vec::new());
        for step in self.all_steps() {
            for path in written_paths(&step.body) {
                let earlier = writers.entry(path.clone()).or_default();
                let room = MAX_COMPARISONS - pairs.len();
                pairs.extend(earlier.iter().take(room).map(|first| (path.clone(), *first, &step.id.value)));
                earlier.push(&step.id.value);
            }
        }
        pairs.retain(|(_, first, second)| can_both_run(self.elements, first, second));
        pairs.dedup_by(|later, earlier| (&later.0, later.2) == (&earlier.0, earlier.2));
        let warning = |(path, first, second): (PathBuf, &str, &String)| {
            let span = self.spans.get(second).map_or(Span::START, |spans| spans.id);
            let message = format!("`{first}` and `{second}` both write {}, so only one's file is kept", path.display());
            Diagnostic::warning(span, message).hint("a step replaces its file whole, so give each a path of its own")
        };
        pairs.into_iter().map(warning).collect()
    }

    fn unused_exit_codes(&self, exit_code_for: &IndexMap<String, Located<i64>>) -> Vec<Diagnostic> {
        let outcomes: Vec<_> = self.decisions.values().map(Decision::outcomes).collect();
        let ends = self.all_elements().flat_map(Element::targets).filter_map(|target| match target {
            RuleTarget::Finish { status: Status::Completed, exit_status, .. } => exit_status.as_deref(),
            _ => None,
        });
        let known: BTreeSet<&str> =
            outcomes.iter().flatten().flatten().copied().chain(ends).chain([Status::Completed.as_str()]).collect();
        // A command or a decider may choose anything.
        let knows_all = outcomes.iter().all(Option::is_some);
        let is_doubtful =
            |key: &str| !known.contains(key) && (knows_all || nearest(key, known.iter().copied()).is_some());
        let warning = |(key, code): (&String, &Located<i64>)| {
            let message =
                format!("no `end` or decision gives the job the exit status `{key}`, so this code is never used");
            Diagnostic::warning(code.span, message).hint(suggest(key, known.iter().copied()))
        };
        exit_code_for.iter().take(100).filter(|(key, _)| is_doubtful(key)).map(warning).collect()
    }
}

/// As written, but for those that depend on a partition or a split file, whose values another step's needn't share.
fn written_paths(body: &Body) -> BTreeSet<PathBuf> {
    let paths = match body {
        Body::Chunk(chunk) => {
            let outputs = chunk.write.iter().filter_map(|route| route.writer.written("path")?.parse::<Template>().ok());
            let skipped = chunk.skip.iter().flat_map(|skip| skip.rejects.iter().chain(&skip.resubmit));
            outputs.chain(skipped.map(|path| path.template().clone())).collect()
        }
        Body::Workbook(report) => vec![report.path.template().clone()],
        _ => Vec::new(),
    };
    let spelling =
        |path: Template| Path::new(path.source()).components().filter(|part| *part != Component::CurDir).collect();
    paths
        .into_iter()
        .filter(|path| !path.uses(|name| matches!(name, Name::Partition(_) | Name::File(_))))
        .map(spelling)
        .collect()
}

/// False if the two lie on different branches.
fn can_both_run(list: &[Element], one: &str, other: &str) -> bool {
    let position = |list: &[Element], id: &str| {
        list.iter().position(|element| element.descendants().iter().any(|inner| inner.id == id))
    };
    let (Some(one_at), Some(other_at)) = (position(list, one), position(list, other)) else { return false };
    if one_at != other_at {
        return reachable(list, one_at)[other_at] || reachable(list, other_at)[one_at];
    }
    let holds_both = |inner: &&[Element]| position(inner, one).and(position(inner, other)).is_some();
    match list[one_at].lists().into_iter().find(holds_both) {
        Some(inner) => can_both_run(inner, one, other),
        None => matches!(list[one_at].kind, Kind::Split(_)),
    }
}

/// Partitions don't know of each other's split files, and partition 1's eleventh would replace partition 11's first.
fn run_together_names(step: &Step) -> Option<Diagnostic> {
    let Body::Chunk(chunk) = &step.body else { return None };
    let uses = |part: &TemplatePart, is_wanted: fn(&Name) -> bool| matches!(part, TemplatePart::Expression(expression) if expression.uses(is_wanted));
    let runs_together = |path: &Template| {
        let mut unparted = path.parts().split(|part| matches!(part, TemplatePart::Text(text) if !text.is_empty()));
        unparted.any(|parts| {
            let has = |is_wanted| parts.iter().any(|part| uses(part, is_wanted));
            let expressions = parts.iter().filter(|part| matches!(part, TemplatePart::Expression(_)));
            expressions.count() > 1
                && has(|name| matches!(name, Name::Partition(_)))
                && has(|name| matches!(name, Name::File(_)))
        })
    };
    let mut paths = chunk.write.iter().filter_map(|route| route.writer.written("path")?.parse::<Template>().ok());
    let message = format!(
        "two partitions may give {} the same name, and one file would be lost",
        paths.find(runs_together)?.source()
    );
    Some(Diagnostic::warning(step.id.span, message).hint("put a sign that neither holds between the two values"))
}

fn repeated_insert(step: &Step) -> Option<Diagnostic> {
    let Body::Chunk(chunk) = &step.body else { return None };
    let starts_again = step.allow_start_if_complete.as_ref()?.template().source().eq_ignore_ascii_case("true");
    (starts_again && chunk.write.iter().any(is_plain_insert)).then(|| {
        let message =
            format!("with `allow_start_if_complete`, every restart inserts the rows of `{}` again", step.id.value);
        Diagnostic::warning(step.id.span, message)
            .hint("give the writer an `upsert` key, unless a step before it clears the table")
    })
}

fn is_plain_insert(route: &Route) -> bool {
    let written = |option| route.writer.written(option);
    if let Some(statement) = written("statement").map(str::to_lowercase) {
        let words: Vec<&str> = statement.split_whitespace().collect();
        let is_guarded = ["conflict", "exists"].iter().any(|word| statement.contains(word));
        return words.starts_with(&["insert", "into"]) && !is_guarded;
    }
    written("table").is_some() && written("upsert").or(written("upsert/0")).is_none()
}

fn stale_env(step: &Step) -> Option<Diagnostic> {
    step.repeat.as_ref()?;
    let is_own_context = |name: &Name| matches!(name, Name::Step(id, StepProperty::Context(_)) if *id == step.id.value);
    let (variable, _) = step.env.iter().find(|(_, value)| value.template().uses(is_own_context))?;
    let message = format!("`env` is worked out once, so every call of `{}` gets the same {variable}", step.id.value);
    let hint = "to hand a call what the last one set, write `run` as a list, with the template as an argument";
    Some(Diagnostic::warning(step.id.span, message).hint(hint))
}
