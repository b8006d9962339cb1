//! An item as it is sent: a line with its URL's path and query, and then its body.

use crate::{
    domain::{At, Error, Result, text::percent_encoded},
    expr::{Compiled, Expression, Scope, Template, TemplatePart},
    http::Url,
    item::{Encoder, Fields, Item},
};

/// A URL whose server is known, and whose path and query may depend on the item.
pub(super) struct UrlPattern {
    /// Up to the first part that uses the item.
    pub start: Url,
    /// Each such part, with the text after it.
    parts: Vec<(Expression, String)>,
}

impl UrlPattern {
    pub fn new(url: &Template, scope: &dyn Scope) -> Result<Self> {
        let (mut start, mut parts) = (String::new(), Vec::<(Expression, String)>::new());
        for part in url.parts() {
            match part {
                TemplatePart::Expression(open) if open.uses_item() => parts.push((open.clone(), String::new())),
                known => *parts.last_mut().map_or(&mut start, |(_, after)| after) += &known.value(scope)?.to_string(),
            }
        }
        if !parts.is_empty() && !start.split_once("://").is_some_and(|(_, rest)| rest.contains(['/', '?'])) {
            return Err(Error::fatal("in `url`, the item's fields can stand only after the `/` that follows the host"));
        }
        if !parts.is_empty() && parts.iter().map(|(_, after)| after).chain([&start]).any(|text| text.contains('#')) {
            return Err(Error::fatal("what follows a `#` in `url` is never sent").hint("write it as %23"));
        }
        Ok(Self { start: Url::parse(&start).at("`url`")?, parts })
    }

    /// `body` holds those of the item's `fields` that are sent.
    pub fn encoder(&self, scope: &dyn Scope, fields: &Fields, body: Fields) -> Result<Messages> {
        let compile = |(expression, after): &(Expression, String)| {
            let (value, source) = (expression.compile(scope, fields).at("`url`")?, expression.source().into());
            Ok(ItemPart { value, source, after: after.clone() })
        };
        let parts = self.parts.iter().map(compile).collect::<Result<_>>()?;
        Ok(Messages { start: self.start.target().into(), parts, body })
    }

    /// Gives a message's URL and body.
    pub fn open<'m>(&self, message: &'m [u8]) -> (Url, &'m [u8]) {
        let (target, body) = message.split_at(memchr::memrchr(b'\n', message).map_or(0, |end| end + 1));
        (self.start.with_target(String::from_utf8_lossy(target).trim_end()), body)
    }
}

struct ItemPart {
    value: Compiled,
    source: String,
    after: String,
}

pub(super) struct Messages {
    start: String,
    parts: Vec<ItemPart>,
    body: Fields,
}

impl Encoder for Messages {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        out.extend(self.start.bytes());
        for ItemPart { value, source, after } in &self.parts {
            let value = value.evaluate(&item.row).at("`url`")?;
            let text = value.to_string();
            // Each of these would address something else than was meant, such as the whole collection.
            if value.is_null() || matches!(&*text, "" | "." | "..") {
                return Err(Error::invalid(format_args!(
                    "`{source}` is {}, which can't stand in `url`",
                    value.literal()
                )));
            }
            out.extend(percent_encoded(&text).bytes().chain(after.bytes()));
        }
        out.push(b'\n');
        item.row.named(&self.body).write_json(out);
        Ok(())
    }
}
