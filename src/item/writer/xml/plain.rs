//! XML with an element for each item, and in it a child for each field.

use crate::{
    domain::{At, Error, Result},
    expr::{FromText, Scope},
    item::{
        Encoder, Fields, Item,
        writer::{FileFormat, xml_text},
    },
};

pub(super) struct ElementName(String);

impl FromText for ElementName {
    fn from_text(text: &str) -> Result<Self, String> {
        match xml_text::is_name(text) {
            true => Ok(Self(text.into())),
            false => Err(format!("`{text}` can't name an element; use letters, digits, _ and -, and a letter first")),
        }
    }
}

pub(super) struct Plain {
    root: String,
    element: String,
    omits_empty: bool,
    /// Each field's element.
    children: Vec<String>,
}

impl Plain {
    pub fn new(root: ElementName, element: ElementName, omits_empty: bool) -> Self {
        Self { root: root.0, element: element.0, omits_empty, children: Vec::new() }
    }
}

impl Encoder for Plain {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        let mut line = String::with_capacity(256);
        line.extend(["  <", &self.element, ">"]);
        for (child, (field, value)) in self.children.iter().zip(item.iter()) {
            if value.is_null() || (self.omits_empty && value.as_str() == Some("")) {
                continue;
            }
            line.extend(["<", child, ">"]);
            xml_text::escape(&value.into_text(), &mut line).at(format_args!("field `{field}`"))?;
            line.extend(["</", child, ">"]);
        }
        line.extend(["</", &self.element, ">\n"]);
        out.extend_from_slice(line.as_bytes());
        Ok(())
    }
}

impl FileFormat for Plain {
    fn begin(&mut self, fields: &Fields, out: &mut Vec<u8>) -> Result<Vec<String>> {
        // A field's name means the same with `_` for a space.
        let child = |field: &str| match field.replace(' ', "_") {
            name if xml_text::is_name(&name) => Ok(name),
            _ => Err(Error::fatal(format_args!("the field `{field}` can't name an XML element")).hint("`rename` it")),
        };
        self.children = fields.names().map(child).collect::<Result<_>>()?;
        out.extend(self.header_without_fields());
        Ok(fields.names().map(String::from).collect())
    }

    fn header_without_fields(&self) -> Vec<u8> {
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{}>\n", self.root).into()
    }

    fn footer(&self, _: &dyn Scope) -> Result<Vec<u8>> {
        Ok(format!("</{}>\n", self.root).into())
    }
}
