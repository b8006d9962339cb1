//! A layout's templates, level by level.

use schemars::JsonSchema;
use serde::Deserialize;

use super::pattern::Pattern;
use crate::{
    expr::{AggregateCall, Aggregating, Expression, ItemTemplate, LayoutTemplate, Name, Template, Templated},
    item::OneOrMany,
};

const MAX_GROUPS: usize = 32;

/// A run of items that are equal in some fields.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "LayoutGroup")]
pub(crate) struct Group {
    /// A new group begins where one of these fields changes.
    by: OneOrMany<Templated<String>>,
    /// What comes before the group's items. It may use aggregates over them.
    header: Option<LayoutTemplate>,
    /// What comes after the group's items. It may use aggregates over them.
    footer: Option<LayoutTemplate>,
}

/// The file as a whole, or one entry of `groups`.
#[derive(Clone)]
pub(crate) struct Level<T = Pattern> {
    pub by: Vec<Templated<String>>,
    pub header: Option<T>,
    pub footer: Option<T>,
}

#[derive(Clone)]
pub(crate) struct Plan<T = Pattern> {
    /// The file first.
    pub levels: Vec<Level<T>>,
    pub item: T,
}

impl<'t> Plan<&'t Template> {
    pub fn new(
        header: &'t Option<LayoutTemplate>,
        groups: &'t [Group],
        item: &'t ItemTemplate,
        footer: &'t Option<LayoutTemplate>,
    ) -> Self {
        let level = |by: &[Templated<String>], ends: [&'t Option<LayoutTemplate>; 2]| {
            let [header, footer] = ends.map(|end| end.as_ref().map(|template| &template.0));
            Level { by: by.to_vec(), header, footer }
        };
        let groups = groups.iter().map(|group| level(&group.by.0, [&group.header, &group.footer]));
        Self { levels: [level(&[], [header, footer])].into_iter().chain(groups).collect(), item: &item.0 }
    }

    pub fn map(self, read: fn(&Template) -> Pattern) -> Plan {
        let level = |Level { by, header, footer }: Level<&Template>| Level {
            by,
            header: header.map(read),
            footer: footer.map(read),
        };
        Plan { levels: self.levels.into_iter().map(level).collect(), item: read(self.item) }
    }
}

impl Level {
    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.header.iter().chain(&self.footer).flat_map(|pattern| &pattern.expressions)
    }

    /// Each aggregate once.
    pub(super) fn calls(&self) -> Vec<AggregateCall> {
        let calls = self.expressions().flat_map(|expression| Aggregating(expression.clone()).calls());
        let by_source: indexmap::IndexMap<_, _> = calls.map(|call| (call.source.clone(), call)).collect();
        by_source.into_values().collect()
    }
}

impl Plan {
    pub fn check(&self) -> Result<(), &'static str> {
        let mut all = self.levels.iter().flat_map(Level::expressions).chain(&self.item.expressions);
        match &self.levels[1..] {
            [] if all.any(|expression| expression.uses(|name| *name == Name::GroupNumber)) => {
                Err("`group_number()` has nothing to count; give the writer `groups`")
            }
            groups if groups.iter().any(|group| group.by.is_empty()) => Err("a group's `by` is empty; name a field"),
            groups if groups.len() > MAX_GROUPS => Err("`groups` can be at most 32 deep"),
            _ => Ok(()),
        }
    }

    /// Whether it takes the items before an item to tell if that one can be written.
    pub(super) fn is_numbered(&self) -> bool {
        let arguments = self.levels.iter().flat_map(Level::calls).filter_map(|call| call.argument);
        let is_number = |name: &Name| matches!(name, Name::ItemNumber | Name::GroupNumber | Name::File(_));
        arguments.chain(self.item.expressions.iter().cloned()).any(|expression| expression.uses(is_number))
    }
}
