mod columns;

use std::{num::NonZeroUsize, ops::Range, sync::Arc};

use columns::{Extent, Extents};
use indexmap::IndexMap;

use super::{
    decoding::Decoding,
    files::text_options,
    format::{Format, Parser},
    kinds::{Kind, Kinds, KindsOptions, check_kinds},
    lines::{lines, whole_lines},
    multi_record::{Layout, MultiRecord, Written},
    source::{ReaderOptions, Source, Touched},
    text_file::{Cutting, TextFile},
    text_reader::TextReader,
    typing::{Column, Typing, fields_of, require_text_types},
};
use crate::{
    domain::{At, Error, Phase, Result, Type, Value},
    expr::{Scope, Templated},
    item::{Fields, NewItem, StepContext, options::Units, records::Records},
};

const MAX_RECORD_LENGTH: usize = 1 << 20;

type Positions = IndexMap<String, Templated<Extent>>;

text_options! {
    /// Text with each field in columns of its own.
    #[schemars(rename = "FixedWidthReader")]
    {
        /// Each field's characters, from 1, both ends included: `1-12`.
        columns: Option<Positions>,
        /// For a file with several kinds of record, in place of `columns` and `types`.
        records: Option<KindsOptions<Positions>>,
        /// What `columns` counts: characters (default), or bytes in the file's encoding.
        units: Option<Templated<Units>>,
        /// For records of so many bytes, with no line ends. It implies `units: bytes`, and allows the types packed(N) and binary(N).
        record_length: Option<Templated<NonZeroUsize>>,
        /// Lines to pass over at the start of each file.
        skip_lines: Option<Templated<u64>>,
        /// Lines at the end of each file that are no records.
        footer_lines: Option<Templated<u64>>,
    }
}

impl ReaderOptions for Options {
    fn source(&self, step: &StepContext) -> Result<Box<dyn Source>> {
        let scope = step.scope();
        let (units, record_length) = self.measures(scope)?;
        let files = self.files(step)?.with_margins(step, &self.skip_lines, &self.footer_lines)?;
        let files = files.with_record_length(record_length);
        let decoding = files.decoding;
        let Some(records) = &self.records else {
            let (typing, names) = (self.text_typing(&self.types, scope)?, names_in(self.columns.as_ref()));
            typing.require(&names).at("`columns`")?;
            let columns = typing.columns(&names);
            let extents = extents_of(self.columns.as_ref(), &columns, units, decoding, scope)?;
            return Ok(Box::new(TextReader::new(
                files,
                FixedWidth(Arc::new(FixedLines { typing, columns, extents })),
            )?));
        };
        let kinds = Kinds::new(records, scope, |types| self.text_typing(types, scope), |it| Ok(names_in(Some(it))))?;
        let extents = records.values().zip(&kinds.list).map(|(options, kind)| {
            let extents = extents_of(options.columns.as_ref(), &kind.columns, units, decoding, scope);
            extents.at(format_args!("the record `{}`", kind.name))
        });
        let layout = FixedKinds(extents.collect::<Result<_>>()?);
        Ok(Box::new(TextReader::new(files, MultiRecord::new(layout, kinds, decoding))?))
    }

    fn touches(&self) -> Touched<'_> {
        Touched::Files(&self.path)
    }

    fn check(&self) -> Result<(), &'static str> {
        if self.columns.is_none() && self.records.is_none() {
            return Err("the `fixed_width` reader needs `columns`, such as {id: 1-8, name: 9-40}, or `records`");
        }
        check_kinds(&self.records, self.columns.is_some() || !self.types.is_empty())?;
        let all_types = self.records.iter().flat_map(|kinds| kinds.values()).map(|kind| &kind.types);
        all_types.chain([&self.types]).filter(|_| self.record_length.is_none()).try_for_each(require_text_types)
    }
}

impl Options {
    fn measures(&self, scope: &dyn Scope) -> Result<(Units, Option<usize>)> {
        let length = Templated::optional(&self.record_length, scope)?.map(NonZeroUsize::get);
        match (Templated::optional(&self.units, scope)?, length) {
            (units, None) => Ok((units.unwrap_or_default(), None)),
            (Some(Units::Characters), _) => Err(Error::fatal("`record_length` counts bytes").hint("remove `units`")),
            (_, Some(..=MAX_RECORD_LENGTH)) => Ok((Units::Bytes, length)),
            _ => Err(Error::fatal("`record_length` is at most 1,048,576")),
        }
    }
}

fn names_in(positions: Option<&Positions>) -> Vec<String> {
    positions.into_iter().flat_map(IndexMap::keys).cloned().collect()
}

fn extents_of(
    positions: Option<&Positions>,
    columns: &[Column],
    units: Units,
    decoding: Decoding,
    scope: &dyn Scope,
) -> Result<Extents> {
    let list = positions.into_iter().flat_map(IndexMap::values).map(|extent| extent.get(scope));
    Extents::new(list.collect::<Result<_>>()?, columns, units, decoding)
}

/// The lines that aren't blank, each with its number.
fn filled_lines<'a>(block: &'a str, cutting: &Cutting) -> impl Iterator<Item = (Range<usize>, u64)> + use<'a> {
    let is_filled = |line: &str| line.contains(|c: char| !c.is_whitespace() && c != '\x1a');
    lines(block.as_bytes()).zip(cutting.line..).filter(move |(line, _)| is_filled(&block[line.clone()]))
}

struct FixedWidth(Arc<FixedLines>);

struct FixedLines {
    typing: Typing,
    columns: Vec<Column>,
    extents: Extents,
}

impl FixedLines {
    #[inline]
    fn fill(&self, line: &str, cutting: &Cutting, starts: &mut Vec<Option<usize>>, item: &mut NewItem) -> Result<()> {
        let Self { typing, columns, extents } = self;
        if extents.has_record_length {
            return extents.cut_bytes(line, columns, typing, cutting.encoding, |value| item.push(value));
        }
        extents.cut_line(line, columns, cutting.encoding, starts, |column, part| {
            if column.is_plain {
                item.push_part(part);
            } else if !typing.push_short_number(line[part.clone()].as_bytes(), column, item) {
                item.push(typing.parse(&line[part], column)?);
            }
            Ok(())
        })
    }
}

impl Parser for FixedLines {
    fn parse(&self, text: &str, cutting: &Cutting, records: &mut Records) -> Result<()> {
        let mut starts = Vec::new();
        for (record, number) in filled_lines(text, cutting) {
            records.add(record.clone(), number, Phase::Read, |item| {
                cutting.check(record.clone(), number)?;
                self.fill(&text[record], cutting, &mut starts, item).map(|()| true)
            })?;
        }
        Ok(())
    }
}

impl Format for FixedWidth {
    fn begin(&mut self, _: &mut TextFile) -> Result<String> {
        Ok(String::new())
    }

    fn fields(&self) -> Result<Fields> {
        fields_of(&self.0.columns, |_| Some(Type::Text))
    }

    fn whole_records(&mut self, file: &mut TextFile, wanted: usize) -> Result<Option<usize>> {
        file.whole_records(wanted, whole_lines)
    }

    fn parser(&self) -> Arc<dyn Parser> {
        self.0.clone()
    }
}

/// For each kind of record.
struct FixedKinds(Vec<Extents>);

impl Layout for FixedKinds {
    fn whole_records(&self, bytes: &[u8]) -> usize {
        whole_lines(bytes)
    }

    fn for_each(&self, block: &str, cutting: &Cutting, mut take: impl FnMut(Written) -> Result<()>) -> Result<()> {
        filled_lines(block, cutting)
            .try_for_each(|(place, line)| take(Written { flaw: cutting.check(place.clone(), line), place, line }))
    }

    fn values<'a>(
        &self,
        record: &'a str,
        (number, Kind { typing, columns, .. }): (usize, &Kind),
        cutting: &Cutting,
        values: &mut Vec<Value<'a>>,
    ) -> Result<()> {
        let (extents, encoding) = (&self.0[number], cutting.encoding);
        if extents.has_record_length {
            return extents.cut_bytes(record, columns, typing, encoding, |value| values.push(value.into_owned()));
        }
        extents.cut_line(record, columns, encoding, &mut Vec::new(), |column, part| {
            typing.parse(&record[part], column).map(|value| values.push(value))
        })
    }
}
