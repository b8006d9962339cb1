//! Delimited text with several kinds of record, and so with no header.

use std::borrow::Cow;

use super::{
    csv_syntax::{FieldSpan, Splitter, Syntax, quote_error},
    kinds::Kind,
    multi_record::{Layout, Written},
    text_file::Cutting,
};
use crate::domain::{Error, Result, Value, text::counted};

pub(super) struct CsvKinds {
    syntax: Syntax,
    is_delimiter_set: bool,
}

impl CsvKinds {
    pub fn new(syntax: Syntax, is_delimiter_set: bool) -> Self {
        Self { syntax, is_delimiter_set }
    }

    /// A record may have fewer values, so with another delimiter it would be read as one value and nulls. Decimal
    /// commas can even give it the right number, as in `D;1,5`.
    fn may_have_other_delimiter(&self, record: &str, fields: &[FieldSpan], wanted: usize) -> bool {
        let Some(first) = fields.first().filter(|first| !first.is_quoted) else { return false };
        let fits_too = |delimiter| {
            let mut others = Vec::new();
            Splitter::new(Syntax { delimiter, ..self.syntax }, record.as_bytes(), true).split(&mut others);
            others.len() == wanted
        };
        let mut signs = record[first.span.range()].bytes().filter(|byte| matches!(byte, b';' | b'\t' | b'|'));
        signs.next().is_some_and(|sign| fields.len() != wanted || fits_too(sign))
    }
}

impl Layout for CsvKinds {
    fn whole_records(&self, bytes: &[u8]) -> usize {
        self.syntax.whole_records(bytes, &mut Vec::new())
    }

    fn for_each(&self, block: &str, cutting: &Cutting, mut take: impl FnMut(Written) -> Result<()>) -> Result<()> {
        let mut splitter = Splitter::new(self.syntax, block.as_bytes(), true);
        let (mut start, mut line, mut fields) = (0, cutting.line, Vec::new());
        while let Some(record) = splitter.split(&mut fields) {
            let (place, text) = (start..record.end, &block[start..record.end]);
            if !self.syntax.is_empty_row(text.as_bytes()) {
                let flaw = match record.fault {
                    Some(fault) => Err(quote_error(fault, &record, text, cutting, line)),
                    None => cutting.check(place.clone(), line),
                };
                take(Written { place, line, flaw })?;
            }
            (start, line) = (record.next, line + record.inner_lines + 1);
        }
        Ok(())
    }

    fn values<'a>(
        &self,
        record: &'a str,
        (_, Kind { name, typing, columns, .. }): (usize, &Kind),
        _: &Cutting,
        values: &mut Vec<Value<'a>>,
    ) -> Result<()> {
        let mut fields = Vec::with_capacity(columns.len());
        Splitter::new(self.syntax, record.as_bytes(), true).split(&mut fields);
        if !self.is_delimiter_set && self.may_have_other_delimiter(record, &fields, columns.len()) {
            return Err(Error::fatal("the first value holds `;`, `|` or a tab, which may be what parts the values")
                .hint("set `delimiter`, even if it is a comma"));
        }
        if fields.len() > columns.len() {
            let (found, wanted) = (counted(fields.len() as u64, "field"), columns.len());
            return Err(Error::parse(format_args!("wrong number of fields: found {found}, and `{name}` has {wanted}")));
        }
        for (at, column) in columns.iter().enumerate() {
            values.push(match fields.get(at).map(|field| self.syntax.text(record, *field)) {
                None => Value::Null,
                Some(Cow::Borrowed(text)) => typing.parse(text, column)?,
                Some(Cow::Owned(text)) => {
                    let spelling = self.syntax.null_spelling(&record[fields[at].span.range()], &text);
                    typing.parse_spelt(&text, spelling, column)?.into_owned()
                }
            });
        }
        Ok(())
    }
}
