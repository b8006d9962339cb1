use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{
    files::{Files, text_options},
    format::{Format, Parser},
    json_array,
    json_scan::{Scanner, Token},
    lines::{count_line_breaks, lines, whole_lines},
    source::{FRAME_BYTES, ReaderOptions, Source, Touched},
    text_file::{Cutting, TextFile},
    text_reader::TextReader,
    typing::{Column, Typing, fields_of, require_text_types},
};
use crate::{
    domain::{At, DeclaredType, Error, Phase, Result, Type, Value},
    expr::{Scope, Templated},
    item::{
        Fields, NewItem, StepContext,
        cell::{Cell, Texts},
        json_object,
        records::Records,
    },
};

pub(super) const SURVEYED_RECORDS: usize = 1000;

text_options! {
    /// JSON objects: one a line (`jsonl`), or in one array (`json`).
    #[schemars(rename = "JsonReader")]
    {
        /// The keys to read. Default: those of the first 1,000 records, and a later new key is an error.
        columns: Option<Vec<Templated<String>>>,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Lines,
    Array,
}

pub(super) struct Json {
    objects: Arc<Objects>,
    /// The offset just after the current file's `[`.
    array_start: u64,
}

#[derive(Clone)]
pub(super) struct Objects {
    typing: Arc<Typing>,
    layout: Layout,
    /// Whether `columns` chose the keys, so that others are left out on purpose.
    is_selection: bool,
    /// With the types that the first records had.
    keys: Fields,
    columns: Vec<Column>,
    /// Whether any record has had each column's key.
    occurs: Arc<[AtomicBool]>,
}

/// What one thread keeps from record to record.
#[derive(Default)]
pub(super) struct Memory<'a> {
    /// The last record's keys as they were spelt, each with its column. The next usually has the same.
    spellings: Vec<(&'a [u8], Option<usize>)>,
    tokens: Vec<Option<Token>>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub(crate) struct ArrayOptions(Options);

impl ReaderOptions for Options {
    fn source(&self, step: &StepContext) -> Result<Box<dyn Source>> {
        Ok(Box::new(self.build(step, Layout::Lines)?))
    }

    fn touches(&self) -> Touched<'_> {
        Touched::Files(&self.path)
    }

    fn check(&self) -> Result<(), &'static str> {
        require_text_types(&self.types)
    }
}

impl ReaderOptions for ArrayOptions {
    fn source(&self, step: &StepContext) -> Result<Box<dyn Source>> {
        Ok(Box::new(self.0.build(step, Layout::Array)?))
    }

    fn touches(&self) -> Touched<'_> {
        self.0.touches()
    }

    fn check(&self) -> Result<(), &'static str> {
        self.0.check()
    }
}

impl Options {
    fn build(&self, step: &StepContext, layout: Layout) -> Result<TextReader<Json>> {
        let objects = Objects::new(self.text_typing(&self.types, step.scope())?, &self.columns, step.scope())?;
        let objects = Objects { layout, ..objects };
        let format = Json { objects: Arc::new(objects), array_start: 0 };
        TextReader::new(self.files(step)?, format)
    }
}

/// Calls `take` with each record's place in the block, and its line.
#[inline(always)]
fn for_each_record(
    layout: Layout,
    text: &str,
    mut line: u64,
    mut take: impl FnMut(Range<usize>, u64) -> Result<()>,
) -> Result<()> {
    if layout == Layout::Lines {
        let is_blank = |record: &str| !record.starts_with('{') && record.trim().is_empty();
        let mut records = lines(text.as_bytes()).zip(line..).filter(|(record, _)| !is_blank(&text[record.clone()]));
        return records.try_for_each(|(record, line)| take(record, line));
    }
    let mut counted = 0;
    json_array::elements(text.as_bytes()).try_for_each(|record| {
        line += count_line_breaks(&text.as_bytes()[counted..record.start]);
        counted = record.start;
        take(record, line)
    })
}

impl Objects {
    pub fn new(typing: Typing, columns: &Option<Vec<Templated<String>>>, scope: &dyn Scope) -> Result<Self> {
        let names: Vec<String> = columns.iter().flatten().map(|name| name.get(scope)).collect::<Result<_>>()?;
        Ok(Self {
            typing: Arc::new(typing),
            layout: Layout::Lines,
            is_selection: columns.is_some(),
            keys: Fields::new(names).at("`columns`")?,
            columns: Vec::new(),
            occurs: Arc::default(),
        })
    }

    fn slot_of(&self, key: &str) -> Option<usize> {
        let slot = self.keys.find(key)?.slot;
        if !self.occurs[slot].load(Ordering::Relaxed) {
            self.occurs[slot].store(true, Ordering::Relaxed);
        }
        Some(slot)
    }

    /// None for a record that is unusual or bad.
    #[inline]
    fn fill_quickly<'a>(
        &self,
        text: &'a str,
        record: Range<usize>,
        memory: &mut Memory<'a>,
        item: &mut NewItem,
    ) -> Option<()> {
        let mut scanner = Scanner::open(text, record)?;
        memory.tokens.clear();
        memory.tokens.resize(self.columns.len(), None);
        for place in 0.. {
            if !memory.spellings.get(place).is_some_and(|(spelling, _)| scanner.take_spelling(spelling)) {
                let (key, spelling) = scanner.key()?;
                let slot = Some(self.slot_of(key)).filter(|slot| slot.is_some() || self.is_selection)?;
                match memory.spellings.get_mut(place) {
                    Some(known) => *known = (spelling, slot),
                    None => memory.spellings.push((spelling, slot)),
                }
            }
            let token = scanner.value()?;
            let is_repeated =
                memory.spellings[place].1.is_some_and(|slot| memory.tokens[slot].replace(token).is_some());
            if is_repeated {
                return None;
            }
            if !scanner.has_more()? {
                break;
            }
        }
        for (token, column) in memory.tokens.iter().zip(&self.columns) {
            let value = match token {
                None => Value::Null,
                Some(Token::Simple(cell)) if needs_no_conversion(*cell, column) => {
                    item.push_cell(*cell);
                    continue;
                }
                Some(Token::Simple(cell)) => cell.load(Texts { read: text, made: "" }),
                Some(Token::Other(json)) => Value::from_json(serde_json::from_str(&text[json.clone()]).ok()?).ok()?,
            };
            item.push(self.typing.convert(value, column).ok()?);
        }
        Some(())
    }

    fn fill(&self, text: &str, item: &mut NewItem) -> Result<()> {
        let mut values = vec![None; self.columns.len()];
        for (key, value) in json_object::parse(text)? {
            match self.slot_of(&key) {
                Some(slot) if values[slot].is_some() => {
                    return Err(Error::parse(format_args!("the key `{key}` is repeated")));
                }
                Some(slot) => values[slot] = Some(value),
                None if self.is_selection => {}
                None => {
                    let fault = format!("the key `{key}` is in none of the first {SURVEYED_RECORDS} records");
                    return Err(Error::parse(fault).hint("list the keys to read in `columns`"));
                }
            }
        }
        for (value, column) in values.into_iter().zip(&self.columns) {
            item.push(self.typing.convert(value.unwrap_or(Value::Null), column)?);
        }
        Ok(())
    }

    /// Adds the record that lies there in the text and starts on that line, unless it has a flaw.
    #[inline(always)]
    pub fn add<'a>(
        &self,
        text: &'a str,
        (record, line): (Range<usize>, u64),
        flaw: Result<()>,
        memory: &mut Memory<'a>,
        records: &mut Records,
    ) -> Result<()> {
        let added = records.add(record.clone(), line, Phase::Read, |item| {
            flaw?;
            let start = item.mark();
            if self.fill_quickly(text, record.clone(), memory, item).is_none() {
                item.take_back(start);
                self.fill(&text[record], item)?;
            }
            Ok(true)
        });
        added.map(drop)
    }

    pub fn keys(&self) -> Vec<(String, Option<Type>)> {
        self.keys.iter().map(|field| (field.name.clone(), field.kind)).collect()
    }

    /// Takes up what [`Self::keys`] said in an earlier execution.
    pub fn recall_keys(&mut self, keys: &[(String, Option<Type>)]) {
        for (name, kind) in keys {
            self.keys.put(name, *kind);
        }
    }

    /// Called when all keys have been noted.
    pub fn fix_columns(&mut self) -> Result<()> {
        let names: Vec<String> = self.keys.names().map(String::from).collect();
        self.columns = self.typing.columns(&names);
        self.occurs = names.iter().map(|_| AtomicBool::new(false)).collect();
        if names.is_empty() { Ok(()) } else { self.typing.require(&names) }
    }

    pub fn fields(&self) -> Result<Fields> {
        let kinds: Vec<Option<Type>> = self.keys.iter().map(|field| field.kind).collect();
        fields_of(&self.columns, |at| kinds[at])
    }

    pub fn note_keys(&mut self, record: &str) {
        for (key, value) in json_object::parse(record).unwrap_or_default() {
            let known = self.keys.find(&key).map(|field| field.kind);
            if known.is_some() || !self.is_selection {
                self.keys.put(&key, [known.flatten(), value.kind()].into_iter().flatten().reduce(Type::widen));
            }
        }
    }
}

#[inline(always)]
fn needs_no_conversion(cell: Cell, column: &Column) -> bool {
    match (cell, &column.declared) {
        (Cell::Text(_), _) => column.is_plain,
        _ if column.has_typed_nulls => false,
        (Cell::Null, _) | (_, None) => true,
        _ if column.notation.is_some() => false,
        (Cell::Int(_), Some(declared)) => declared.kind == Type::Int,
        (Cell::Decimal { scale, .. }, Some(DeclaredType { kind: Type::Decimal, scale: wanted, .. })) => {
            wanted.is_none_or(|wanted| wanted == u32::from(scale))
        }
        _ => false,
    }
}

impl Parser for Objects {
    fn parse(&self, text: &str, cutting: &Cutting, records: &mut Records) -> Result<()> {
        let mut memory = Memory::default();
        for_each_record(self.layout, text, cutting.line, |record, line| {
            self.add(text, (record.clone(), line), cutting.check(record, line), &mut memory, records)
        })
    }

    fn is_line_based(&self) -> bool {
        self.layout == Layout::Lines
    }

    fn absent_fields(&self) -> Vec<String> {
        let columns = self.columns.iter().zip(self.occurs.iter()).filter(|_| self.is_selection);
        columns.filter(|(_, occurs)| !occurs.load(Ordering::Relaxed)).map(|(column, _)| column.name.clone()).collect()
    }

    fn recall_absent(&self, absent: &[String]) {
        for (column, occurs) in self.columns.iter().zip(self.occurs.iter()) {
            occurs.store(!absent.contains(&column.name), Ordering::Relaxed);
        }
    }
}

impl Format for Json {
    fn survey(&mut self, files: &Files) -> Result<()> {
        let (mut seen, mut index, mut first_name) = (0, 0, None);
        while seen < SURVEYED_RECORDS
            && let Some(mut file) = files.open(index)?
        {
            self.begin(&mut file)?;
            // A broken record is reported when reading gets to it.
            while seen < SURVEYED_RECORDS
                && let Ok(Some(length)) = self.whole_records(&mut file, FRAME_BYTES)
            {
                let (objects, mut text) = (Arc::make_mut(&mut self.objects), String::new());
                let cutting = file.cut(length, &mut text);
                for_each_record(objects.layout, &text, cutting.line, |record, line| {
                    if seen < SURVEYED_RECORDS && cutting.check(record.clone(), line).is_ok() {
                        objects.note_keys(&text[record]);
                    }
                    seen += 1;
                    Ok(())
                })?;
            }
            first_name.get_or_insert(file.name);
            index += 1;
        }
        Arc::make_mut(&mut self.objects).fix_columns().at(first_name.unwrap_or_default())
    }

    fn begin(&mut self, file: &mut TextFile) -> Result<String> {
        if self.objects.layout == Layout::Array {
            json_array::open(file)?;
            self.array_start = file.offset();
        }
        Ok(String::new())
    }

    fn fields(&self) -> Result<Fields> {
        self.objects.fields()
    }

    fn whole_records(&mut self, file: &mut TextFile, wanted: usize) -> Result<Option<usize>> {
        match self.objects.layout {
            Layout::Lines => file.whole_records(wanted, whole_lines),
            Layout::Array => json_array::whole_elements(file, wanted, file.offset() == self.array_start),
        }
    }

    fn parser(&self) -> Arc<dyn Parser> {
        self.objects.clone()
    }
}
