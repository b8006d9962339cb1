//! Finds which paths a document has.

use indexmap::IndexMap;

use super::{
    document::{Ancestry, Document, Pause, Visitor},
    tokens::Attribute,
};
use crate::{
    domain::{Error, Result},
    item::reader::{glance::ElementUse, text_file::TextFile},
};

const MAX_PATHS: usize = 10_000;
const MAX_ELEMENTS: u64 = 5_000_000;

#[derive(Default)]
struct Outline {
    paths: IndexMap<Vec<String>, ElementUse>,
    open: Vec<String>,
    /// For each path, the count of its parent's when it was last met.
    last_parents: Vec<u64>,
    elements: u64,
}

impl Outline {
    fn meet(&mut self, name: String) {
        let parent = self.paths.get(&self.open).map_or(1, |parent| parent.count);
        self.open.push(name);
        let known = self.paths.get_index_of(&self.open);
        let at = known.unwrap_or_else(|| self.paths.insert_full(self.open.clone(), ElementUse::default()).0);
        self.last_parents.resize(self.paths.len(), 0);
        self.paths[at].count += 1;
        self.paths[at].repeats |= std::mem::replace(&mut self.last_parents[at], parent) == parent;
    }
}

impl Visitor for Outline {
    fn open(&mut self, element: &Ancestry, attributes: &[Attribute], _: usize) {
        self.elements += 1;
        self.meet(element.name(0).into());
        for attribute in attributes.iter().filter(|attribute| !(attribute.has_prefix && attribute.name == "nil")) {
            self.meet(format!("@{}", attribute.name));
            self.open.pop();
        }
    }

    fn text(&mut self, text: &str) {
        if !text.trim_ascii().is_empty()
            && let Some(element) = self.paths.get_mut(&self.open)
        {
            element.has_text = true;
        }
    }

    fn close(&mut self, _: usize, _: usize) {
        self.open.pop();
    }

    fn has_enough(&self, _: usize) -> bool {
        self.elements >= MAX_ELEMENTS || self.paths.len() > MAX_PATHS
    }
}

/// Goes as far as the document is well-formed. What is wrong after that is left for its reader to say.
pub(super) fn paths_in(file: &mut TextFile) -> Result<IndexMap<Vec<String>, ElementUse>> {
    let (mut document, mut outline) = (Document::default(), Outline::default());
    let mut place = 0;
    while let Ok(Pause::NeedsMore) = document.walk(file.window(), &mut place, file.is_at_end(), &mut outline) {
        file.consume(std::mem::take(&mut place));
        file.fill()?;
    }
    if outline.paths.len() > MAX_PATHS {
        return Err(Error::fatal("its elements have over 10,000 different paths").at(&file.name));
    }
    Ok(outline.paths)
}
