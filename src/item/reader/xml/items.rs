//! Gives the matches that were gathered their types, on any thread.

use std::sync::Arc;

use super::gather::{Found, NIL, Search, Surplus, TEXT};
use crate::{
    domain::{Error, Phase, Result, Value, text::excerpt},
    item::{
        NewItem,
        reader::{
            format::Parser,
            lines::count_line_breaks,
            text_file::{Cutting, MAX_RECORD_BYTES},
            typing::{Column, Typing},
        },
        records::Records,
    },
};

pub(super) const SURVEYED_ITEMS: usize = 1000;

/// The items of one block.
#[derive(Clone)]
pub(super) struct Items {
    pub typing: Arc<Typing>,
    pub search: Arc<Search>,
    pub columns: Arc<[Column]>,
    pub found: Arc<Found>,
}

/// The text of each match, trimmed. None for a nil.
fn texts(matches: &str) -> impl Iterator<Item = Option<&str>> {
    let marks = matches.matches([TEXT, NIL]).map(|mark| mark.starts_with(TEXT));
    marks.zip(matches.split([TEXT, NIL]).skip(1)).map(|(is_text, text)| is_text.then(|| text.trim_ascii()))
}

fn refuse_surplus(surplus: &Surplus) -> Result<()> {
    let fault = match (surplus.deeper.as_deref(), surplus.fields.first()) {
        (None, None) => return Ok(()),
        (Some("."), _) => "the item has text of its own, whose path is `.`".into(),
        (Some(path), _) => format!("`{}` is neither an attribute of the item nor a child's text", excerpt(path)),
        (None, Some(name)) => format!("`{}` is in none of the first {SURVEYED_ITEMS} items", excerpt(name)),
    };
    Err(Error::parse(fault).hint("list the paths to read in `columns`"))
}

impl Items {
    #[inline]
    fn push(&self, matches: &str, at: usize, item: &mut NewItem) -> Result<()> {
        let (column, path) = (&self.columns[at], &self.search.paths[at]);
        if matches.len() > MAX_RECORD_BYTES {
            return Err(column.locate(Error::parse(format_args!("`{path}` leads to over 16 MiB of text"))));
        }
        if path.is_list {
            item.push(self.list(matches, column)?);
            return Ok(());
        }
        if matches.bytes().skip(1).any(|byte| byte <= NIL as u8) {
            let error = column.locate(Error::parse(format_args!("the item has several `{path}`")));
            return Err(error.hint(format_args!("for a list of them, write the path in `columns` as \"{path}[]\"")));
        }
        match matches.strip_prefix(TEXT).map(str::trim_ascii) {
            None => item.push(Value::Null),
            Some(text) if column.is_plain => item.push(text),
            Some(text) if self.typing.push_short_number(text.as_bytes(), column, item) => {}
            Some(text) => item.push(self.typing.parse(text, column)?),
        }
        Ok(())
    }

    fn list(&self, matches: &str, column: &Column) -> Result<Value<'static>> {
        let mut json = vec![b'['];
        for (at, text) in texts(matches).enumerate() {
            json.extend((at > 0).then_some(b','));
            text.map_or(Ok(Value::Null), |text| self.typing.parse(text, column))?.write_json(&mut json);
        }
        json.push(b']');
        Ok(Value::Json(String::from_utf8(json)?.into()))
    }
}

impl Parser for Items {
    fn parse(&self, text: &str, cutting: &Cutting, records: &mut Records) -> Result<()> {
        let (Found { items, matches, ends }, width) = (&*self.found, self.columns.len());
        let (mut line, mut counted) = (cutting.line, 0);
        for (number, found) in items.iter().enumerate() {
            line += count_line_breaks(&text.as_bytes()[counted..found.record.start]);
            counted = found.record.start;
            records.add(found.record.clone(), line, Phase::Read, |item| {
                refuse_surplus(&found.surplus)?;
                let mut start = (number * width).checked_sub(1).map_or(0, |before| ends[before]);
                for (at, &end) in ends[number * width..][..width].iter().enumerate() {
                    self.push(&matches[start..end], at, item)?;
                    start = end;
                }
                Ok(true)
            })?;
        }
        Ok(())
    }

    fn is_line_based(&self) -> bool {
        false
    }
}
