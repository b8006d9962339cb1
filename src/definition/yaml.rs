//! YAML as a tree in which every node knows its place and its source text. Aliases and merges are resolved.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError};

use super::diagnostic::{Diagnostic, Span};

const MAX_EXPANDED_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 150;
/// What a node weighs towards the limit, besides its text.
const NODE_BYTES: usize = 8;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub span: Span,
    pub shape: Shape,
    /// Whether it stands inside `{...}` or `[...]`.
    pub in_flow: bool,
    weight: usize,
    depth: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Scalar(Arc<str>, ScalarStyle),
    List(Arc<[Node]>),
    Map(Arc<[(Node, Node)]>),
}

impl Node {
    pub fn with_shape(&self, shape: Shape) -> Self {
        Self { shape, ..self.clone() }
    }

    pub fn text(&self) -> Option<&str> {
        if let Shape::Scalar(text, _) = &self.shape { Some(text) } else { None }
    }

    /// Whether nothing at all was written.
    pub fn is_blank(&self) -> bool {
        matches!(&self.shape, Shape::Scalar(text, ScalarStyle::Plain) if text.is_empty())
    }

    pub fn entries(&self) -> &[(Node, Node)] {
        if let Shape::Map(entries) = &self.shape { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|(known, _)| known.text() == Some(key)).map(|(_, value)| value)
    }

    /// Each scalar with the keys that lead to it.
    pub fn scalars(&self, path: &str, found: &mut Vec<(String, String)>) {
        match &self.shape {
            Shape::Scalar(text, _) => found.push((path.into(), text.to_string())),
            Shape::List(items) => {
                items.iter().enumerate().for_each(|(at, item)| item.scalars(&format!("{path}/{at}"), found))
            }
            Shape::Map(entries) => {
                entries.iter().for_each(|(key, value)| {
                    value.scalars(&format!("{path}/{}", key.text().unwrap_or_default()), found)
                });
            }
        }
    }

    /// The same tree with each scalar value replaced.
    pub fn map_scalars<E>(&self, replace: &impl Fn(&str, ScalarStyle) -> Result<Shape, E>) -> Result<Self, E> {
        Ok(self.with_shape(match &self.shape {
            Shape::Scalar(text, style) => replace(text, *style)?,
            Shape::List(items) => {
                Shape::List(items.iter().map(|item| item.map_scalars(replace)).collect::<Result<_, E>>()?)
            }
            Shape::Map(entries) => {
                let mapped = entries.iter().map(|(key, value)| Ok((key.clone(), value.map_scalars(replace)?)));
                Shape::Map(mapped.collect::<Result<_, E>>()?)
            }
        }))
    }
}

/// A list or map whose end is still to come.
struct Open {
    span: Span,
    anchor: usize,
    is_map: bool,
    is_flow: bool,
    children: Vec<Node>,
}

/// Faults that leave the tree usable, such as a repeated key, go to `faults`.
pub(super) fn parse(source: &str, faults: &mut Vec<Diagnostic>) -> Result<Node, Diagnostic> {
    let lines: Vec<&str> = source.lines().collect();
    let (mut open, mut anchors, mut root) = (Vec::<Open>::new(), HashMap::<usize, Node>::new(), None);
    let mut weight = 0;
    for event in Parser::new_from_str(source) {
        let (event, place) = event.map_err(|error| syntax_error(&error, &lines))?;
        let (start, end) = (place.start, place.end);
        let length = if end.line() == start.line() { end.col().saturating_sub(start.col()) } else { 200 };
        let span = Span { line: start.line(), column: start.col(), length: length.max(1) };
        let in_flow = open.last().is_some_and(|parent| parent.is_flow);
        let (node, anchor) = match event {
            Event::Scalar(_, _, _, Some(tag)) if !tag.is_yaml_core_schema() => {
                return Err(Diagnostic::error(span, "YAML takes a leading `!` for a tag")
                    .hint("put the value in double quotes"));
            }
            Event::Scalar(text, style, anchor, _) => {
                let text = if length == 0 && style == ScalarStyle::Plain { "".into() } else { text };
                weight += text.len() + NODE_BYTES;
                (
                    Node {
                        span,
                        in_flow,
                        weight: text.len() + NODE_BYTES,
                        depth: 0,
                        shape: Shape::Scalar(text.into(), style),
                    },
                    anchor,
                )
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                let (is_map, is_flow) = (matches!(event, Event::MappingStart(..)), in_flow || is_bracket(&lines, span));
                open.push(Open { span, anchor, is_map, is_flow, children: Vec::new() });
                check_size(span, weight, open.len())?;
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(closed) = open.pop() else { continue };
                let anchor = closed.anchor;
                (close(closed, faults)?, anchor)
            }
            Event::Alias(anchor) => {
                let node = anchors
                    .get(&anchor)
                    .ok_or_else(|| Diagnostic::error(span, "an alias can't stand inside its own anchor"))?;
                weight += node.weight;
                (node.clone(), 0)
            }
            Event::DocumentStart(_) if root.is_some() => {
                return Err(Diagnostic::error(span, "a second YAML document starts here").hint("a file holds one job"));
            }
            _ => continue,
        };
        check_size(span, weight, open.len() + node.depth)?;
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        match open.last_mut() {
            Some(parent) => parent.children.push(node),
            None => root = Some(node),
        }
    }
    root.ok_or_else(|| Diagnostic::error(Span::START, "the file is empty").hint("a job needs `name` and `steps`"))
}

fn is_bracket(lines: &[&str], span: Span) -> bool {
    matches!(lines.get(span.line.wrapping_sub(1)).and_then(|line| line.chars().nth(span.column)), Some('{' | '['))
}

fn check_size(span: Span, weight: usize, depth: usize) -> Result<(), Diagnostic> {
    match () {
        () if weight > MAX_EXPANDED_BYTES => {
            Err(Diagnostic::error(span, "the aliases expand past 16 MiB").hint("repeat less"))
        }
        () if depth > MAX_DEPTH => {
            Err(Diagnostic::error(span, format!("the nesting is too deep, past {MAX_DEPTH} levels")).hint("flatten it"))
        }
        () => Ok(()),
    }
}

fn close(open: Open, faults: &mut Vec<Diagnostic>) -> Result<Node, Diagnostic> {
    let weight = NODE_BYTES + open.children.iter().map(|child| child.weight).sum::<usize>();
    let depth = 1 + open.children.iter().map(|child| child.depth).max().unwrap_or(0);
    let span = open.children.first().filter(|_| open.is_map).map_or(open.span, |key| key.span);
    let shape = if open.is_map {
        Shape::Map(entries(&open.children, faults)?.into())
    } else {
        Shape::List(open.children.into())
    };
    Ok(Node { span, shape, in_flow: open.is_flow, weight, depth })
}

/// A map's own keys win over merged ones, and earlier merges over later ones.
fn entries(children: &[Node], faults: &mut Vec<Diagnostic>) -> Result<Vec<(Node, Node)>, Diagnostic> {
    let mut seen = HashSet::new();
    for key in children.iter().step_by(2) {
        let Some(text) = key.text() else {
            return Err(Diagnostic::error(key.span, "a key must be plain text").hint(TEMPLATE_IN_FLOW));
        };
        if !seen.insert(text) {
            faults.push(Diagnostic::error(key.span, format!("the key `{text}` is repeated")).hint("keep one of them"));
        }
    }
    let (mut entries, mut own) = (Vec::new(), HashSet::new());
    for pair in children.chunks_exact(2) {
        let (key, value) = (&pair[0], &pair[1]);
        if !matches!(&key.shape, Shape::Scalar(text, ScalarStyle::Plain) if &**text == "<<") {
            // A blank value has no place of its own.
            let value = Node { span: if value.is_blank() { key.span } else { value.span }, ..value.clone() };
            entries.extend(own.insert(key.text()).then(|| (key.clone(), value)));
            continue;
        }
        for merged in if let Shape::List(maps) = &value.shape { maps } else { std::slice::from_ref(value) } {
            if !matches!(merged.shape, Shape::Map(_)) {
                return Err(Diagnostic::error(key.span, "`<<` merges maps only").hint("give it the alias of a map"));
            }
            entries.extend(
                merged.entries().iter().filter(|(key, _)| seen.insert(key.text().unwrap_or_default())).cloned(),
            );
        }
    }
    Ok(entries)
}

const TEMPLATE_IN_FLOW: &str =
    "inside {...} or [...], a value with ${{ }} needs double quotes around it; or use block style";
pub(super) const COMMA_IN_FLOW: &str =
    "inside {...} or [...], a comma ends the value; put the value in double quotes, or use block style";
pub(super) const WRITE_A_MAP: &str = "write `key: value` lines below it";
pub(super) const BARE_BAR: &str = "a bare | or > starts a block of text in YAML; put it in double quotes: \"|\"";

fn syntax_error(error: &ScanError, lines: &[&str]) -> Diagnostic {
    let mut span = Span { line: error.marker().line(), column: error.marker().col(), length: 1 };
    span.line = span.line.clamp(1, lines.len().max(1));
    let line = lines.get(span.line - 1).copied().unwrap_or_default();
    let at = line.chars().nth(span.column);
    let in_brackets = line.split("${{").next().is_some_and(|before| before.contains(['{', '[']));
    let hint = match at {
        _ if line.contains("${{") && in_brackets => TEMPLATE_IN_FLOW,
        _ if line.contains("cron: *") || line.contains("cron: @") => {
            "YAML gives * and @ a meaning at the start of a value; put the expression in double quotes"
        }
        _ if at == Some('*') || line.contains("*:") => {
            "a bare * starts an alias in YAML; put it in double quotes: \"*\""
        }
        Some('|' | '>') => BARE_BAR,
        _ if line.starts_with('\t') || line.trim_start_matches(' ').starts_with('\t') => "indent with spaces, not tabs",
        Some(':') => "a value with `: ` in it needs quotes around it; or check the indentation",
        _ if line.contains(": \"") || line.contains(": '") => {
            "a value that starts with a quote must end with it; quote the whole value"
        }
        _ => "check the indentation, and that quotes and brackets are closed",
    };
    Diagnostic::error(span, format!("this is not valid YAML: {}", error.info())).hint(hint)
}
