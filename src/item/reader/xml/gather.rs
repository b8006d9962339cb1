//! Finds the items in a document, and the text that each column's path leads to.

use std::{ops::Range, sync::Arc};

use indexmap::IndexSet;

use super::{
    document::{Ancestry, Visitor},
    paths::{ColumnPath, ItemPath, Tree},
    tokens::Attribute,
};
use crate::item::reader::text_file::MAX_RECORD_BYTES;

/// Each match begins with one of these, which no XML can hold.
pub(super) const TEXT: char = '\0';
pub(super) const NIL: char = '\x01';

/// How many names of elements are kept, to show if none is an item.
const SHOWN_NAMES: usize = 100;

/// What to look for.
pub(super) struct Search {
    pub items: Arc<ItemPath>,
    /// For each column. Without `columns`, further spellings may lead to it too.
    pub paths: Vec<ColumnPath>,
    /// Whether `columns` chose the paths, so that all else is left out on purpose.
    pub is_selection: bool,
    tree: Tree,
    /// The columns whose paths leave the item.
    outer: Vec<usize>,
}

impl Search {
    pub fn new(items: Arc<ItemPath>, is_selection: bool) -> Self {
        Self { items, paths: Vec::new(), is_selection, tree: Tree::default(), outer: Vec::new() }
    }

    /// `column` is one that it has, or the next.
    pub fn add(&mut self, path: ColumnPath, column: usize) {
        match path.ups {
            0 => self.tree.add(&path, column),
            _ => self.outer.push(column),
        }
        if column == self.paths.len() {
            self.paths.push(path);
        }
    }
}

/// What an item holds that no column takes. It is noted only without `columns`.
#[derive(Default)]
pub(super) struct Surplus {
    /// Attributes, with their `@`, and children that hold only text.
    pub fields: Vec<String>,
    /// The path of the first thing that can't be such a field.
    pub deeper: Option<String>,
}

pub(super) struct FoundItem {
    pub record: Range<usize>,
    pub surplus: Surplus,
}

/// The items of one block.
#[derive(Default)]
pub(super) struct Found {
    pub items: Vec<FoundItem>,
    /// The matches of each column of each item, and where they end.
    pub matches: String,
    pub ends: Vec<usize>,
}

#[derive(Clone, Default)]
struct Matches {
    count: usize,
    text: String,
}

/// An open element whose text goes to a column: the item's, or that of the enclosing element at some depth.
#[derive(Clone, Copy)]
struct Taking {
    depth: usize,
    holder: Option<usize>,
    column: usize,
}

struct OpenItem {
    start: usize,
    depth: usize,
    surplus: Surplus,
}

pub(super) struct Gatherer {
    search: Arc<Search>,
    pub found: Found,
    /// About how much of the window, and of matches, makes a block.
    pub wanted: usize,
    item: Option<OpenItem>,
    /// Where the item and the open elements in it are in the tree.
    branches: Vec<Option<usize>>,
    own: Vec<Matches>,
    /// For each depth, what the paths that go down from the open element there have met so far.
    held: Vec<Vec<Matches>>,
    takings: Vec<Taking>,
    /// Whether each column has matched for any item.
    pub occurs: Vec<bool>,
    /// None once there has been an item.
    pub names_seen: Option<IndexSet<String>>,
}

/// `xsi:nil`, by which a schema says null.
fn is_nil(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|one| one.has_prefix && one.name == "nil" && matches!(&*one.value, "true" | "1"))
}

impl Matches {
    /// False where its text is of no use: a second match that isn't for a list is an error anyway.
    #[inline]
    fn begin(&mut self, mark: char, is_list: bool) -> bool {
        self.count += 1;
        if (is_list || self.count <= 2) && self.text.len() <= MAX_RECORD_BYTES {
            self.text.push(mark);
        }
        mark == TEXT && (is_list || self.count == 1)
    }

    #[inline]
    fn append(&mut self, text: &str) {
        if self.text.len() <= MAX_RECORD_BYTES {
            self.text.push_str(text);
        }
    }

    fn add(&mut self, text: &str, is_list: bool) {
        if self.begin(TEXT, is_list) {
            self.append(text);
        }
    }
}

impl Gatherer {
    pub fn new(search: Arc<Search>) -> Self {
        Self {
            found: Found::default(),
            wanted: 0,
            item: None,
            branches: Vec::new(),
            own: vec![Matches::default(); search.paths.len()],
            held: Vec::new(),
            takings: Vec::new(),
            occurs: vec![false; search.paths.len()],
            names_seen: Some(IndexSet::new()),
            search,
        }
    }

    pub fn begin_document(&mut self) {
        self.held.clear();
    }

    /// Where the open item starts.
    pub fn item_start(&self) -> Option<usize> {
        self.item.as_ref().map(|item| item.start)
    }

    fn begin_item(&mut self, depth: usize, start: usize) {
        (self.item, self.names_seen) = (Some(OpenItem { start, depth, surplus: Surplus::default() }), None);
        for &column in &self.search.outer {
            let holder = depth.checked_sub(self.search.paths[column].ups).and_then(|holder| self.held.get(holder));
            if let Some(held) = holder.and_then(|held| held.get(column)) {
                self.own[column].count = held.count;
                self.own[column].text.push_str(&held.text);
            }
        }
    }

    fn end_item(&mut self, item: OpenItem, end: usize) {
        for (own, occurs) in self.own.iter_mut().zip(&mut self.occurs) {
            *occurs |= std::mem::take(&mut own.count) > 0;
            self.found.matches.push_str(&own.text);
            self.found.ends.push(self.found.matches.len());
            own.text.clear();
        }
        self.found.items.push(FoundItem { record: item.start..end, surplus: item.surplus });
    }

    #[inline]
    fn match_within_item(&mut self, branch: usize, depth: usize, attributes: &[Attribute]) {
        let (branch, paths) = (self.search.tree.branch(branch), &self.search.paths);
        for &column in &branch.texts {
            if self.own[column].begin(if is_nil(attributes) { NIL } else { TEXT }, paths[column].is_list) {
                self.takings.push(Taking { depth, holder: None, column });
            }
        }
        for (name, column) in &branch.attributes {
            let named = attributes.iter().filter(|attribute| attribute.name == name);
            named.for_each(|attribute| self.own[*column].add(&attribute.value, paths[*column].is_list));
        }
    }

    /// Any element outside the items may turn out to enclose one, so each keeps what the outer paths find in it.
    fn match_for_later_items(&mut self, element: &Ancestry, attributes: &[Attribute]) {
        for &column in &self.search.outer {
            let (path, depth) = (&self.search.paths[column], element.depth());
            let holder = depth.saturating_sub(path.names.len());
            if self.item.as_ref().is_some_and(|item| holder >= item.depth) || !element.ends_with(&path.names) {
                continue;
            }
            if self.held.len() <= holder {
                self.held.resize_with(holder + 1, Vec::new);
            }
            self.held[holder].resize_with(self.own.len(), Matches::default);
            let held = &mut self.held[holder][column];
            if let Some(name) = &path.attribute {
                let named = attributes.iter().filter(|attribute| attribute.name == name);
                named.for_each(|attribute| held.add(&attribute.value, path.is_list));
            } else if held.begin(if is_nil(attributes) { NIL } else { TEXT }, path.is_list) {
                self.takings.push(Taking { depth, holder: Some(holder), column });
            }
        }
    }

    #[inline]
    fn note_surplus(&mut self, element: &Ancestry, attributes: &[Attribute], is_known: bool) {
        let Some(OpenItem { depth, surplus, .. }) = &mut self.item else { return };
        match element.depth() - *depth {
            0 => {
                let known = &self.search.tree.branch(Tree::ITEM).attributes;
                let unknown = attributes.iter().filter(|one| !known.iter().any(|(name, _)| name == one.name));
                surplus.fields.extend(unknown.map(|attribute| format!("@{}", attribute.name)));
            }
            1 => {
                if !is_known {
                    surplus.fields.push(element.name(0).into());
                }
                let is_for_schema = |one: &&Attribute| one.has_prefix && matches!(one.name, "nil" | "type");
                if let Some(attribute) = attributes.iter().find(|one| !is_for_schema(one)) {
                    surplus.deeper.get_or_insert_with(|| format!("{}/@{}", element.name(0), attribute.name));
                }
            }
            2 => {
                surplus.fields.pop_if(|last| last == element.name(1));
                surplus.deeper.get_or_insert_with(|| format!("{}/{}", element.name(1), element.name(0)));
            }
            _ => {}
        }
    }
}

impl Visitor for Gatherer {
    #[inline]
    fn open(&mut self, element: &Ancestry, attributes: &[Attribute], start: usize) {
        let branch = match self.branches.last() {
            Some(parent) => parent.and_then(|parent| self.search.tree.branch(parent).child(element.name(0))),
            None if self.search.items.leads_to(element) => {
                self.begin_item(element.depth(), start);
                Some(Tree::ITEM)
            }
            None => None,
        };
        if self.item.is_some() {
            self.branches.push(branch);
            branch.into_iter().for_each(|branch| self.match_within_item(branch, element.depth(), attributes));
            if !self.search.is_selection {
                self.note_surplus(element, attributes, branch.is_some());
            }
        } else if let Some(seen) = self.names_seen.as_mut().filter(|seen| seen.len() < SHOWN_NAMES) {
            seen.insert(element.name(0).into());
        }
        if !self.search.outer.is_empty() {
            self.match_for_later_items(element, attributes);
        }
    }

    #[inline]
    fn text(&mut self, text: &str) {
        for taking in &self.takings {
            taking.holder.map_or(&mut self.own, |holder| &mut self.held[holder])[taking.column].append(text);
        }
        if !self.search.is_selection
            && self.branches.len() == 1
            && !text.trim_ascii().is_empty()
            && let Some(item) = &mut self.item
        {
            item.surplus.deeper.get_or_insert_with(|| ".".into());
        }
    }

    #[inline]
    fn close(&mut self, depth: usize, end: usize) {
        while self.takings.pop_if(|taking| taking.depth == depth).is_some() {}
        self.held.truncate(depth);
        self.branches.pop();
        if let Some(item) = self.item.take_if(|item| item.depth == depth) {
            self.end_item(item, end);
        }
    }

    #[inline]
    fn has_enough(&self, place: usize) -> bool {
        self.item.is_none() && place.max(self.found.matches.len()) >= self.wanted
    }
}
