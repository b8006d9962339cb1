//! Each element of a job file in a few words, as it is written, and the line on which it stands.

use std::collections::HashMap;

use super::yaml::{self, Node, Shape};
use crate::domain::text::shorten;

/// The options that say what a component works on, in the order in which they are shown.
const TELLING_OPTIONS: [&str; 13] =
    ["path", "url", "file", "db", "table", "query", "statement", "script", "command", "from", "to", "by", "read"];
const LONGEST_WORDS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Brief {
    /// That of its `id`.
    pub line: usize,
    /// Such as "reads" with "csv orders.csv".
    pub parts: Vec<(&'static str, String)>,
}

/// By id. A file that is no YAML has none.
pub(crate) fn briefs(source: &str) -> HashMap<String, Brief> {
    let mut found = HashMap::new();
    let Ok(root) = yaml::parse(source, &mut Vec::new()) else { return found };
    let mut lists = Vec::from_iter(root.get("steps"));
    while let Some(list) = lists.pop() {
        for element in items(list) {
            lists.extend(["flow", "flow_step"].into_iter().filter_map(|key| element.get(key)));
            lists.extend(element.get("split").into_iter().flat_map(Node::entries).map(|(_, flow)| flow));
            if let Some(id) = element.get("id") {
                found.insert(id.text().unwrap_or_default().into(), Brief { line: id.span.line, parts: parts(element) });
            }
        }
    }
    found
}

fn items(node: &Node) -> &[Node] {
    if let Shape::List(items) = &node.shape { items } else { &[] }
}

fn parts(element: &Node) -> Vec<(&'static str, String)> {
    let components = |node: Option<&Node>| node.map_or(&[][..], items).iter().map(component).collect::<Vec<_>>();
    let mut parts = Vec::new();
    if let Some(chunk) = element.get("chunk") {
        parts.extend(chunk.get("read").map(|reader| ("reads", component(reader))));
        parts.push(("does", components(chunk.get("process")).join(" · ")));
        parts.push(("writes", components(chunk.get("write")).join(" · ")));
    }
    let bodies = [
        ("run", "runs"),
        ("sql", "runs"),
        ("job", "runs"),
        ("use", "uses"),
        ("set", "sets"),
        ("move", "moves"),
        ("workbook", "writes"),
        ("assert", "checks"),
        ("sleep", "sleeps"),
        ("wait_for", "awaits"),
    ];
    parts.extend(bodies.into_iter().filter_map(|(key, verb)| Some((verb, short_words(element.get(key)?)))));
    parts.retain(|(_, words)| !words.is_empty());
    parts
}

/// A reader, a processor or a writer: its kind, and what it works on.
fn component(node: &Node) -> String {
    match node.entries().iter().find(|(key, _)| key.text() != Some("when")) {
        Some((kind, options)) => format!("{} {}", words(kind), short_words(options)).trim_end().into(),
        None => short_words(node),
    }
}

fn short_words(node: &Node) -> String {
    shorten(&words(node), LONGEST_WORDS).into_owned()
}

fn words(node: &Node) -> String {
    match &node.shape {
        Shape::Scalar(text, _) => text.split_whitespace().take(LONGEST_WORDS).collect::<Vec<_>>().join(" "),
        Shape::List(items) => items.iter().map(words).collect::<Vec<_>>().join(" "),
        Shape::Map(entries) => {
            let option = |key: &str| match (key, node.get(key)?) {
                ("read", reader) => Some(component(reader)),
                ("to", target) => Some(format!("to {}", words(target))),
                (_, value) => Some(words(value)),
            };
            match TELLING_OPTIONS.into_iter().filter_map(option).collect::<Vec<_>>() {
                telling if telling.is_empty() => {
                    entries.iter().map(|(key, _)| words(key)).collect::<Vec<_>>().join(", ")
                }
                telling => telling.join(" "),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn elements_are_found_at_any_depth_with_what_they_work_on() {
        let briefs = super::briefs(
            "name: job # id: load
steps:
  - id: both
    split:
      one:
        - run: |
            echo id: load
            date
          id: greet
      two:
        - id: load
          chunk:
            read: {csv: {types: {qty: int}, path: in.csv}}
            process: [{filter: qty > 0}, {set: {a: 1, b: 2}}, {lookup: {read: {csv: {path: rates.csv}}, take: [rate]}}]
            write: [{when: qty > 9, sql: {table: big, db: shop.db}}, {discard: {}}]",
        );
        assert_eq!([briefs["both"].line, briefs["greet"].line, briefs["load"].line], [3, 9, 11]);
        assert_eq!(briefs["greet"].parts, [("runs", "echo id: load date".into())]);
        let does = "filter qty > 0 · set a, b · lookup csv rates.csv";
        let load = [("reads", "csv in.csv"), ("does", does), ("writes", "sql shop.db big · discard")];
        assert_eq!(briefs["load"].parts, load.map(|(verb, words)| (verb, words.to_string())));
    }
}
