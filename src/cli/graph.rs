//! Draws a job's flow, as an indented tree or as a Mermaid flowchart.

use std::collections::HashMap;

use crate::domain::{
    outline::{Element, Kind, Outline, RuleTarget},
    text::printable,
};

fn kind_of(element: &Element) -> String {
    match &element.kind {
        Kind::Step(step) if step.partitioned => format!("{}, partitioned", step.body),
        Kind::Step(step) => step.body.clone(),
        Kind::Flow(_) => "flow".into(),
        Kind::Split(_) => "split".into(),
        Kind::Decision => "decision".into(),
    }
}

struct Branch {
    label: String,
    below: Vec<Branch>,
}

fn branch(element: &Element) -> Branch {
    let leaf = |label: String| Branch { label, below: Vec::new() };
    let mut below: Vec<Branch> = match &element.kind {
        Kind::Split(flows) => flows
            .iter()
            .map(|(name, list)| Branch { label: format!("∥ {name}"), below: list.iter().map(branch).collect() })
            .collect(),
        _ => element.lists().into_iter().flatten().map(branch).collect(),
    };
    below.extend(element.on.iter().map(|(pattern, target)| leaf(format!("on {pattern} → {target}"))));
    below.extend(element.next.iter().map(|target| leaf(format!("next → {target}"))));
    Branch {
        label: format!(
            "{}{} ({})",
            if element.kind == Kind::Decision { "◆ " } else { "" },
            element.id,
            kind_of(element)
        ),
        below,
    }
}

fn draw(branches: &[Branch], indent: &str, out: &mut String) {
    for (at, branch) in branches.iter().enumerate() {
        let (joint, rail) = if at + 1 == branches.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        *out += &format!("{indent}{joint}{}\n", printable(&branch.label));
        draw(&branch.below, &format!("{indent}{rail}"), out);
    }
}

pub(super) fn text(outline: &Outline) -> String {
    let mut out = format!("{}\n", printable(&outline.name));
    draw(&outline.elements.iter().map(branch).collect::<Vec<_>>(), "", &mut out);
    out
}

/// Nodes are numbered and labels are escaped, so that no id or status can be taken for Mermaid's syntax.
pub(super) fn mermaid(outline: &Outline) -> String {
    let numbers = outline.all_elements().enumerate().map(|(number, element)| (element.id.as_str(), number)).collect();
    let mut chart = Chart { numbers, lines: vec!["flowchart TD".into()], endings: 0 };
    chart.list(&outline.elements, 1);
    chart.lines.join("\n") + "\n"
}

struct Chart<'a> {
    numbers: HashMap<&'a str, usize>,
    lines: Vec<String>,
    endings: usize,
}

fn quoted(label: &str) -> String {
    let escape = |c: char| {
        if c.is_alphanumeric() || " _-,.:()".contains(c) { c.to_string() } else { format!("#{};", u32::from(c)) }
    };
    format!("\"{}\"", label.chars().map(escape).collect::<String>())
}

impl Chart<'_> {
    fn node(&self, id: &str) -> String {
        format!("n{}", self.numbers.get(id).copied().unwrap_or_default())
    }

    fn add(&mut self, depth: usize, line: String) {
        self.lines.push("  ".repeat(depth) + &line);
    }

    fn subgraph(&mut self, depth: usize, node: &str, label: &str, content: impl FnOnce(&mut Self)) {
        self.add(depth, format!("subgraph {node}[{}]", quoted(label)));
        content(self);
        self.add(depth, "end".into());
    }

    fn list(&mut self, list: &[Element], depth: usize) {
        for element in list {
            let (node, label) = (self.node(&element.id), format!("{} ({})", element.id, kind_of(element)));
            match (&element.kind, element.lists().first()) {
                (Kind::Decision, _) => self.add(depth, format!("{node}{{{}}}", quoted(&element.id))),
                (Kind::Split(flows), _) => self.subgraph(depth, &node, &label, |chart| {
                    for (at, (name, flow)) in flows.iter().enumerate() {
                        chart.subgraph(depth + 1, &format!("{node}f{at}"), name, |chart| chart.list(flow, depth + 2));
                    }
                }),
                (_, Some(inner)) => self.subgraph(depth, &node, &label, |chart| chart.list(inner, depth + 1)),
                _ => self.add(depth, format!("{node}[{}]", quoted(&label))),
            }
        }
        for (at, element) in list.iter().enumerate() {
            let following = list
                .get(at + 1)
                .filter(|_| element.can_fall_through())
                .map(|next| RuleTarget::Element(next.id.clone()));
            let rules = element.on.iter().map(|(pattern, target)| (format!("|{}|", quoted(pattern)), target));
            for (condition, target) in
                rules.chain(element.next.iter().chain(&following).map(|target| (String::new(), target)))
            {
                let to = if let RuleTarget::Element(id) = target { self.node(id) } else { self.ending(target) };
                self.add(depth, format!("{} -->{condition} {to}", self.node(&element.id)));
            }
        }
    }

    fn ending(&mut self, target: &RuleTarget) -> String {
        self.endings += 1;
        format!("e{}([{}])", self.endings, quoted(&target.to_string()))
    }
}
