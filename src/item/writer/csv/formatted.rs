//! CSV with formatted values, quotes throughout or a byte order mark. Plain CSV pays nothing for these.

use super::{Csv, quote_from};
use crate::{
    domain::{Error, Result, Value},
    expr::{FromText, Scope},
    item::{
        Encoder, Fields, Item,
        writer::{FileFormat, formatting::Formatting, text_style::OutputEncoding},
    },
};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Quoting {
    #[default]
    Needed,
    Always,
}

impl FromText for Quoting {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "needed" => Ok(Self::Needed),
            "always" => Ok(Self::Always),
            _ => Err(format!("`{text}` doesn't say when to quote; choose needed or always")),
        }
    }
}

pub(super) struct FormattedCsv {
    pub csv: Csv,
    pub formatting: Formatting,
    pub quoting: Quoting,
    pub has_bom: bool,
}

impl FormattedCsv {
    pub fn is_plain(&self) -> bool {
        self.formatting.is_plain() && self.quoting == Quoting::Needed && !self.has_bom
    }

    pub fn check_encoding(&self) -> Result<()> {
        match self.csv.style.encoding() {
            OutputEncoding::Utf8 | OutputEncoding::Utf16 { .. } => Ok(()),
            _ if self.has_bom => {
                Err(Error::fatal("only Unicode has a byte order mark").hint("leave out `bom` or `encoding`"))
            }
            _ => Ok(()),
        }
    }

    /// Appends a field and a delimiter. `text` is how the value is written.
    fn write_field(&self, value: &Value, text: &str, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend(self.csv.looks_like_formula(value).then_some(b'\''));
        out.extend_from_slice(text.as_bytes());
        if (self.quoting == Quoting::Always && !value.is_null()) || self.csv.holds_special(&out[start..]) {
            quote_from(start, out);
        }
        out.push(self.csv.delimiter);
    }
}

impl Encoder for FormattedCsv {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        let (start, Csv { slots, style, .. }) = (out.len(), &self.csv);
        for slot in slots {
            let value = item.value(*slot);
            self.write_field(&value, &self.formatting.text(*slot, &value)?, out);
        }
        self.csv.end_row(start, out).map_err(|error| style.blame(error, item, slots))
    }
}

impl FileFormat for FormattedCsv {
    fn begin(&mut self, fields: &Fields, out: &mut Vec<u8>) -> Result<Vec<String>> {
        self.formatting.begin(fields)?;
        let names = self.csv.begin(fields, &mut Vec::new())?;
        out.extend(self.header_without_fields());
        if self.csv.has_header && !names.is_empty() {
            let start = out.len();
            names.iter().for_each(|name| self.write_field(&name.as_str().into(), name, out));
            self.csv.end_row(start, out)?;
        }
        Ok(names)
    }

    fn header_without_fields(&self) -> Vec<u8> {
        match self.csv.style.encoding() {
            OutputEncoding::Utf8 if self.has_bom => "\u{feff}".into(),
            other => other.byte_order_mark().into(),
        }
    }

    fn footer(&self, scope: &dyn Scope) -> Result<Vec<u8>> {
        self.csv.footer(scope)
    }
}
