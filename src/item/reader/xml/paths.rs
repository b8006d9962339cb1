//! The paths in `items` and `columns`. They go by local names, so a prefix in one is dropped.

use super::{
    document::Ancestry,
    tokens::{is_name, local_name},
};
use crate::expr::FromText;

/// The end of the path of the elements that are items.
pub(super) struct ItemPath {
    names: Vec<String>,
    starts_at_root: bool,
}

/// The way from an item to a value.
#[derive(Clone)]
pub(super) struct ColumnPath {
    /// How many elements it goes up before it goes down.
    pub ups: usize,
    pub names: Vec<String>,
    pub attribute: Option<String>,
    pub is_list: bool,
}

fn step(written: &str, path: &str, example: &str) -> Result<String, String> {
    match is_name(written) {
        true => Ok(local_name(written).into()),
        false => Err(format!("`{written}` in `{path}` is not a name; write a path such as {example}")),
    }
}

impl FromText for ItemPath {
    fn from_text(text: &str) -> Result<Self, String> {
        let path = text.trim();
        let steps = path.trim_start_matches('/');
        let names = steps.split('/').map(|name| step(name, path, "Stmt/Ntry")).collect::<Result<_, _>>()?;
        Ok(Self { names, starts_at_root: path.len() - steps.len() == 1 })
    }
}

impl ItemPath {
    #[inline]
    pub fn leads_to(&self, element: &Ancestry) -> bool {
        element.ends_with(&self.names) && (!self.starts_at_root || element.depth() == self.names.len())
    }
}

impl FromText for ColumnPath {
    fn from_text(text: &str) -> Result<Self, String> {
        const EXAMPLES: &str = "Amt, Amt/@Ccy, ../Acct/Id or RmtInf/Ustrd[]";
        let (text, list) = (text.trim(), text.trim().strip_suffix("[]"));
        let mut steps: Vec<&str> = list.unwrap_or(text).split('/').filter(|step| *step != ".").collect();
        let attribute = steps.pop_if(|last| last.starts_with('@')).map(|last| step(&last[1..], text, EXAMPLES));
        let ups = steps.iter().take_while(|step| **step == "..").count();
        let names: Vec<String> =
            steps[ups..].iter().map(|name| step(name, text, EXAMPLES)).collect::<Result<_, _>>()?;
        if ups > 0 && names.is_empty() && attribute.is_none() {
            return Err(format!("`{text}` must go on to an element or an attribute, as in ../Id or ../@id"));
        }
        Ok(Self { ups, names, attribute: attribute.transpose()?, is_list: list.is_some() })
    }
}

impl std::fmt::Display for ColumnPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let attribute = self.attribute.iter().map(|name| format!("@{name}"));
        let steps: Vec<String> =
            std::iter::repeat_n("..".into(), self.ups).chain(self.names.iter().cloned()).chain(attribute).collect();
        f.write_str(&if steps.is_empty() { ".".into() } else { steps.join("/") })
    }
}

/// The paths that stay within the item, merged. The first branch is the item itself.
pub(super) struct Tree(Vec<Branch>);

#[derive(Default)]
pub(super) struct Branch {
    /// Sorted by length and then by name, which tells most names apart at once.
    children: Vec<(String, usize)>,
    /// The columns that take its text, and those that take an attribute.
    pub texts: Vec<usize>,
    pub attributes: Vec<(String, usize)>,
}

impl Branch {
    #[inline]
    fn search(&self, name: &str) -> Result<usize, usize> {
        self.children.binary_search_by(|(child, _)| child.len().cmp(&name.len()).then_with(|| child.as_str().cmp(name)))
    }

    #[inline]
    pub fn child(&self, name: &str) -> Option<usize> {
        self.search(name).ok().map(|at| self.children[at].1)
    }
}

impl Default for Tree {
    fn default() -> Self {
        Self(vec![Branch::default()])
    }
}

impl Tree {
    pub const ITEM: usize = 0;

    pub fn add(&mut self, path: &ColumnPath, column: usize) {
        let end = path.names.iter().fold(Self::ITEM, |parent, name| match self.0[parent].search(name) {
            Ok(at) => self.0[parent].children[at].1,
            Err(at) => {
                let added = self.0.len();
                self.0.push(Branch::default());
                self.0[parent].children.insert(at, (name.clone(), added));
                added
            }
        });
        match &path.attribute {
            Some(name) => self.0[end].attributes.push((name.clone(), column)),
            None => self.0[end].texts.push(column),
        }
    }

    #[inline]
    pub fn branch(&self, number: usize) -> &Branch {
        &self.0[number]
    }
}
