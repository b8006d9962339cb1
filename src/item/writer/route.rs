//! An entry of `write`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Writer;
use crate::{
    expr::{Expression, FileProperty, LayoutTemplate, Name},
    item::Sourced,
};

/// A writer, and the items that it takes.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct Route {
    /// The writer takes only the items for which this is true.
    pub when: Option<Expression>,
    #[serde(rename = "$body")]
    #[schemars(flatten, with = "Writer")]
    pub writer: Sourced<Writer>,
}

impl Route {
    /// What is wrong with a combination of options.
    pub fn check(&self) -> Result<(), &'static str> {
        self.writer.options.check()?;
        let split = self.writer.options.split();
        let (has_by, has_max) = split.map_or((false, false), |split| (split.by.is_some(), split.max_items.is_some()));
        let uses = |option: &str, property| self.writer.written(option).is_some_and(|text| names(text, property));
        let is_used = |property| self.writer.scalars().any(|(_, text)| names(text, property));
        match () {
            () if self.writer.options.path().is_none() => Ok(()),
            () if split.is_some() && !has_by && !has_max => Err("`split` needs `by`, `max_items` or both"),
            () if has_by && !uses("path", FileProperty::Key) => {
                Err("with `split.by`, each key needs a file of its own; put ${{ file.key }} in the `path`")
            }
            () if has_max && !uses("path", FileProperty::Number) => {
                Err("with `split.max_items`, each file needs a name of its own; put ${{ file.number }} in the `path`")
            }
            () if !has_by && is_used(FileProperty::Key) => {
                Err("`file.key` has no value; give the writer `split: {by: EXPRESSION}`")
            }
            () if split.is_none() && is_used(FileProperty::Number) => {
                Err("`file.number` has no value; give the writer `split: {max_items: NUMBER}`")
            }
            () if uses("path", FileProperty::Count) || uses("item", FileProperty::Count) => {
                Err("`file.count` is not known before a file is full; use it in the `footer`")
            }
            () => Ok(()),
        }
    }
}

fn names(template: &str, property: FileProperty) -> bool {
    template.parse().is_ok_and(|LayoutTemplate(template)| template.uses(|name| *name == Name::File(property)))
}
