//! Finds the items of an XML document, and their fields.

use indexmap::IndexMap;

use super::{reading::Reading, rows::told_apart, yaml::Lines};
use crate::item::reader::ElementUse;

type Paths = IndexMap<Vec<String>, ElementUse>;

/// Without `columns`, the reader takes its fields from so many items.
const SURVEYED_ITEMS: u64 = 1000;

pub(super) fn find(paths: &Paths, reading: &mut Reading) {
    let repeated = outermost_repeated(paths);
    // Of equals, `max_by_key` takes the last.
    let items =
        repeated.iter().rev().copied().max_by_key(|path| (inside(paths, path).next().is_some(), paths[*path].count));
    let Some(items) = items.filter(|path| is_item(paths, path)).or_else(|| lone_item(paths)) else {
        // The reader says why there is no element.
        return reading.options.set("items", "item");
    };
    for other in repeated.iter().filter(|other| !other.starts_with(items)).take(5) {
        reading.options.comment(format!("/{} repeats too, and is not read.", other.join("/")));
    }
    reading.options.set("items", &format!("/{}", items.join("/")));

    let item = &paths[items];
    let own_text = item.has_text.then(|| (items[items.len() - 1].clone(), ".".to_string()));
    let leaves = || inside(paths, items).filter(|(path, found)| found.has_text || inside(paths, path).next().is_none());
    let is_flat = inside(paths, items).all(|(path, found)| {
        path.len() == items.len() + 1 && !found.repeats && (found.count == item.count || item.count <= SURVEYED_ITEMS)
    });
    let column = |(path, _): (&Vec<String>, _)| {
        let is_list = (items.len() + 1..=path.len()).any(|length| paths[&path[..length]].repeats);
        let written = path[items.len()..].join("/");
        (written.replace('/', "_").replace('@', ""), written + if is_list { "[]" } else { "" })
    };
    let (names, written): (Vec<_>, Vec<_>) = own_text.into_iter().chain(leaves().map(column)).unzip();
    let distinct = told_apart(&names);
    if item.has_text || !is_flat || distinct != names {
        let mut columns = Lines::default();
        distinct.iter().zip(&written).for_each(|(name, path)| columns.set(name, path));
        reading.options.append(columns.under("columns"));
    }
}

fn inside<'p>(paths: &'p Paths, outer: &'p [String]) -> impl Iterator<Item = (&'p Vec<String>, &'p ElementUse)> {
    paths.iter().filter(move |(path, _)| path.len() > outer.len() && path.starts_with(outer))
}

fn outermost_repeated(paths: &Paths) -> Vec<&Vec<String>> {
    let is_outermost = |path: &[String]| (1..path.len()).all(|length| !paths[&path[..length]].repeats);
    paths.iter().filter(|(path, found)| found.repeats && is_outermost(path)).map(|(path, _)| path).collect()
}

/// Texts that repeat beside other fields are a list within one item.
fn is_item(paths: &Paths, path: &[String]) -> bool {
    inside(paths, path).next().is_some()
        || inside(paths, &path[..path.len() - 1]).all(|(other, _)| other == path || is_attribute(other))
}

fn is_attribute(path: &[String]) -> bool {
    path.last().is_some_and(|name| name.starts_with('@'))
}

/// In a document with one item: what lies inside the elements that only wrap another.
fn lone_item(paths: &Paths) -> Option<&Vec<String>> {
    let mut item = paths.keys().next()?;
    loop {
        let is_child = |path: &&Vec<String>| path.len() == item.len() + 1 && !is_attribute(path);
        match inside(paths, item).map(|(path, _)| path).filter(is_child).collect::<Vec<_>>()[..] {
            [only] if !paths[only].has_text && inside(paths, only).next().is_some() => item = only,
            _ => return Some(item),
        }
    }
}
