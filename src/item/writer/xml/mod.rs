//! The `xml` writer, in its plain form and with templates.

mod document;
mod plain;
mod tokens;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    destination::{Destination, WriterOptions, file_options},
    layout::{Group, Layout, Plan, Style, Values},
    selection::FieldList,
    split::Split,
    text_style::TextStyle,
};
use crate::{
    domain::Result,
    expr::{ItemTemplate, LayoutTemplate, Templated},
    item::StepContext,
};

/// An XML document: with `root` and `element`, a child for each field; or laid out by templates, with values escaped.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "XmlWriter")]
struct Written {
    path: Templated<String>,
    /// The name of the element around all items.
    root: Option<Templated<plain::ElementName>>,
    /// The name of each item's element.
    element: Option<Templated<plain::ElementName>>,
    /// The fields to write, in order. Default: all.
    fields: Option<FieldList>,
    /// What begins the document. It may use aggregates over all its items.
    header: Option<LayoutTemplate>,
    /// Runs of items with headers and footers of their own, the outermost first.
    #[serde(default)]
    groups: Vec<Group>,
    /// What is written for each item.
    item: Option<ItemTemplate>,
    /// What ends the document. It may use aggregates over all its items.
    footer: Option<LayoutTemplate>,
    /// Leaves out an item's elements that have no text and no children.
    omit_empty: Option<Templated<bool>>,
    split: Option<Split>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written", inline)]
pub(crate) struct Options {
    path: Templated<String>,
    fields: Option<FieldList>,
    split: Option<Split>,
    omit_empty: Option<Templated<bool>>,
    form: Form,
}

enum Form {
    Plain { root: Templated<plain::ElementName>, element: Templated<plain::ElementName> },
    Templated(document::Document),
}

impl TryFrom<Written> for Options {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let Written { path, root, element, fields, header, groups, item, footer, omit_empty, split } = written;
        let has_layout = header.is_some() || footer.is_some() || !groups.is_empty();
        let form = match (root, element, item) {
            (Some(root), Some(element), None) if !has_layout => Form::Plain { root, element },
            (None, None, Some(_)) if fields.is_some() => {
                return Err("`fields` doesn't go with templates; they name the fields that they write".into());
            }
            (None, None, Some(item)) => {
                Form::Templated(document::Document::read(Plan::new(&header, &groups, &item, &footer))?)
            }
            _ => {
                return Err(
                    "an `xml` writer takes either `root` and `element`, or `header`, `item` and `footer`".into()
                );
            }
        };
        Ok(Self { path, fields, split, omit_empty, form })
    }
}

impl WriterOptions for Options {
    file_options!(fields);

    fn destination(&self, step: &StepContext) -> Result<Destination> {
        let scope = step.scope();
        let omits_empty = Templated::optional(&self.omit_empty, scope)?.unwrap_or(false);
        match &self.form {
            Form::Plain { root, element } => {
                let format = plain::Plain::new(root.get(scope)?, element.get(scope)?, omits_empty);
                Destination::file(&self.path, format, step)
            }
            Form::Templated(document) => {
                let text = TextStyle::in_encoding(document.encoding);
                let style = Style { values: Values::EscapedForXml, text, line_length: None, block: None };
                Destination::file(&self.path, Layout::new(document.plan(omits_empty), style, scope)?, step)
            }
        }
    }

    fn check(&self) -> Result<(), &'static str> {
        if let Form::Templated(document) = &self.form { document.plan(false).check() } else { Ok(()) }
    }
}
