//! Reads a file with several kinds of record. The reading thread follows the records that carry, so that each block
//! knows what is carried into it and any worker can parse it.

use std::{ops::Range, sync::Arc};

use super::{
    decoding::Decoding,
    format::{Format, Parser},
    kinds::{Kind, Kinds, Role},
    lines::count_line_breaks,
    text_file::{Cutting, TextFile},
};
use crate::{
    domain::{Context, Error, ErrorKind, Phase, Result, SourceLine, Value, text::shorten},
    item::{Fields, records::Records},
};

/// A record in its block.
pub(super) struct Written {
    pub place: Range<usize>,
    pub line: u64,
    /// What is wrong with it, of whatever kind it is.
    pub flaw: Result<()>,
}

/// How records and their values are told apart.
pub(super) trait Layout: Send + Sync + 'static {
    /// The length of the whole records that start a text which more may follow.
    fn whole_records(&self, bytes: &[u8]) -> usize;

    /// Passes over blank ones.
    fn for_each(&self, block: &str, cutting: &Cutting, take: impl FnMut(Written) -> Result<()>) -> Result<()>;

    /// Appends a value for each column of the kind, which has that number.
    fn values<'a>(
        &self,
        record: &'a str,
        kind: (usize, &Kind),
        cutting: &Cutting,
        values: &mut Vec<Value<'a>>,
    ) -> Result<()>;

    /// Called once all records have been parsed.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

struct Rules<L> {
    layout: L,
    kinds: Kinds,
    decoding: Decoding,
}

/// The records of one block.
struct Mixed<L> {
    rules: Arc<Rules<L>>,
    /// For each field, what is carried into the block.
    carried: Vec<Value<'static>>,
}

pub(super) struct MultiRecord<L> {
    rules: Arc<Rules<L>>,
    carried: Vec<Value<'static>>,
    context: Context,
}

impl<L: Layout> Rules<L> {
    fn kind_of(&self, record: &str) -> Option<(usize, &Kind)> {
        self.kinds.find(&self.decoding.readable(record)).map(|number| (number, &self.kinds.list[number]))
    }

    #[cold]
    fn of_no_kind(&self, record: &str) -> Error {
        let text = self.decoding.readable(record);
        Error::parse(format_args!("no kind in `records` fits a record that starts with '{}'", shorten(&text, 12)))
    }
}

fn carry(kind: &Kind, values: &mut Vec<Value>, carried: &mut [Value<'static>]) {
    kind.slots.iter().zip(values.drain(..)).for_each(|(slot, value)| carried[*slot] = value.into_owned());
}

/// A record that isn't an item can't be skipped: the items after it would go to the wrong owner, or totals be missed.
#[cold]
fn unskippable(error: Error, kind: &Kind, place: SourceLine) -> Error {
    match error.is_skippable() {
        true => error.with_kind(ErrorKind::Fatal).at(format_args!("the `{}` record is bad", kind.name)).at_line(place),
        false => error,
    }
}

impl<L: Layout> Parser for Mixed<L> {
    fn parse(&self, block: &str, cutting: &Cutting, records: &mut Records) -> Result<()> {
        let (rules, mut carried) = (&*self.rules, self.carried.clone());
        let (mut values, mut own) = (Vec::new(), vec![None; carried.len()]);
        rules.layout.for_each(block, cutting, |Written { place, line, flaw }| {
            let record = &block[place.clone()];
            let Some((number, kind)) = rules.kind_of(record) else {
                return records.add(place, line, Phase::Read, |_| flaw.and(Err(rules.of_no_kind(record)))).map(drop);
            };
            if kind.role == Role::Ignore {
                return flaw.or_else(|error| if error.is_skippable() { Ok(()) } else { Err(error) });
            }
            values.clear();
            let read = flaw.and_then(|()| {
                let read = rules.layout.values(record, (number, kind), cutting, &mut values);
                read.map_err(|error| if error.is_skippable() { error } else { error.at(cutting.place(line)) })
            });
            if kind.role != Role::Item {
                read.map_err(|error| unskippable(error, kind, cutting.place(line)))?;
                carry(kind, &mut values, &mut carried);
                return Ok(());
            }
            let added = records.add(place, line, Phase::Read, |item| {
                read?;
                kind.slots.iter().zip(values.drain(..)).for_each(|(slot, value)| own[*slot] = Some(value));
                item.push(kind.name.as_str());
                for (own, carried) in own.iter_mut().zip(&carried).skip(1) {
                    item.push(own.take().unwrap_or_else(|| carried.borrowed()));
                }
                Ok(true)
            });
            added.map(drop)
        })
    }
}

impl<L: Layout> MultiRecord<L> {
    pub fn new(layout: L, kinds: Kinds, decoding: Decoding) -> Self {
        let carried = vec![Value::Null; kinds.fields.width()];
        Self { rules: Arc::new(Rules { layout, kinds, decoding }), carried, context: Context::default() }
    }
}

impl<L: Layout> Format for MultiRecord<L> {
    const HAS_MEMORY: bool = true;

    fn begin(&mut self, _: &mut TextFile) -> Result<String> {
        self.carried.fill(Value::Null);
        Ok(String::new())
    }

    fn fields(&self) -> Result<Fields> {
        Ok(self.rules.kinds.fields.clone())
    }

    fn whole_records(&mut self, file: &mut TextFile, wanted: usize) -> Result<Option<usize>> {
        file.whole_records(wanted, |bytes| self.rules.layout.whole_records(bytes))
    }

    fn parser(&self) -> Arc<dyn Parser> {
        Arc::new(Mixed { rules: self.rules.clone(), carried: self.carried.clone() })
    }

    fn remember(&mut self, block: &str, cutting: &Cutting) {
        let (rules, mut values) = (&*self.rules, Vec::new());
        let lasts = |kind: &Kind| matches!(kind.role, Role::Carry | Role::Context);
        if !rules.kinds.list.iter().any(lasts) {
            return;
        }
        // A bad record fails the step when its block is parsed, and nothing after it is committed.
        let _ = rules.layout.for_each(block, cutting, |Written { place, .. }| {
            let Some((number, kind)) = rules.kind_of(&block[place.clone()]).filter(|(_, kind)| lasts(kind)) else {
                return Ok(());
            };
            rules.layout.values(&block[place], (number, kind), cutting, &mut values)?;
            if kind.role == Role::Carry {
                carry(kind, &mut values, &mut self.carried);
            }
            for (column, value) in kind.columns.iter().zip(values.drain(..)) {
                self.context.set(format!("{}_{}", kind.name, column.name), value);
            }
            Ok(())
        });
    }

    fn find_other_kinds(&self, block: &str, cutting: &Cutting, lines: &mut Vec<Range<u64>>) -> Result<()> {
        self.rules.layout.for_each(block, cutting, |Written { place, line, .. }| {
            let record = &block[place];
            if self.rules.kind_of(record).is_some_and(|(_, kind)| kind.role != Role::Item) {
                lines.push(line..line + count_line_breaks(record.as_bytes()) + 1);
            }
            Ok(())
        })
    }

    fn context(&self) -> Context {
        self.context.clone()
    }

    fn warnings(&self) -> Vec<String> {
        self.rules.layout.warnings()
    }
}
