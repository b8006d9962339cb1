//! An entry is a key, and a payload that holds an item: where it was read, its record, and its values.

use std::sync::Arc;

use super::{
    blocking::{Collector, Intake, Setup},
    packing::{Unpacker, or_unreadable, pack_bytes, pack_cell, pack_count},
    sort_buffer::SortBuffer,
    spill::Layout,
};
use crate::{
    domain::{At, Result, SourceLine, Value},
    expr::{Compiled, Expression, Scope, Templated},
    item::{
        Encoder, Fields, Item, NewItem, Row,
        cell::Span,
        fields::Field,
        key::{self, Class},
        records::Origin,
    },
};

/// A buffer of this size is sorted and copied within the processor's cache, which saves more than longer runs would.
const BEST_SORT_BYTES: usize = 8 << 20;

/// Lays out one item for the spiller: a byte for the class of each key, and then its entries, each as the lengths of
/// its key and its payload in four bytes, followed by both.
pub(super) struct EntryWriter<'o> {
    pub out: &'o mut Vec<u8>,
    next_class: usize,
    key_start: usize,
    payload_start: usize,
}

impl<'o> EntryWriter<'o> {
    #[inline(always)]
    pub fn new(out: &'o mut Vec<u8>, classes: usize) -> Self {
        let next_class = out.len();
        (0..classes).for_each(|_| out.push(0));
        Self { out, next_class, key_start: 0, payload_start: 0 }
    }

    #[inline(always)]
    pub fn note_class(&mut self, value: &Value) {
        self.out[self.next_class] = Class::code(Class::of(value));
        self.next_class += 1;
    }

    #[inline(always)]
    pub fn begin_key(&mut self) {
        self.out.extend_from_slice(&[0; 8]);
        self.key_start = self.out.len();
    }

    /// Gives where the key lies.
    #[inline(always)]
    pub fn begin_payload(&mut self) -> std::ops::Range<usize> {
        self.payload_start = self.out.len();
        self.key_start..self.payload_start
    }

    #[inline(always)]
    pub fn end_entry(&mut self) {
        let key = Span::of(0..self.payload_start - self.key_start).end;
        let payload = Span::of(0..self.out.len() - self.payload_start).end;
        let lengths = u64::from(key) | u64::from(payload) << 32;
        self.out[self.key_start - 8..self.key_start].copy_from_slice(&lengths.to_le_bytes());
    }
}

/// The keys and payloads that an [`EntryWriter`] put after the classes.
#[inline(always)]
pub(super) fn entries(bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut rest = Unpacker(bytes);
    std::iter::from_fn(move || {
        let lengths = u64::from_le_bytes(rest.array()?);
        Some((rest.take(lengths as u32 as usize)?, rest.take((lengths >> 32) as usize)?))
    })
}

#[inline(always)]
pub(super) fn pack_origin(row: &Row, keeps_preamble: bool, out: &mut Vec<u8>) {
    let Origin { name, preamble } = row.origin();
    pack_count(row.line(), out);
    pack_bytes(name.as_bytes(), out);
    pack_bytes(preamble.as_deref().filter(|_| keeps_preamble).unwrap_or_default().as_bytes(), out);
}

/// Says where the new item was read, and gives its line.
#[inline(always)]
pub(super) fn unpack_origin(packed: &mut Unpacker, item: &mut NewItem) -> Option<u64> {
    let (line, name, preamble) = (packed.count()?, packed.bytes()?, packed.bytes()?);
    let is_same = |known: &mut Origin| {
        known.name.as_bytes() == name && known.preamble.as_deref().unwrap_or_default().as_bytes() == preamble
    };
    if !item.records().last_origin_mut().is_some_and(is_same) {
        let (name, preamble) = (str::from_utf8(name).ok()?.into(), str::from_utf8(preamble).ok()?);
        item.records().set_origin(Origin { name, preamble: (!preamble.is_empty()).then(|| preamble.into()) });
    }
    Some(line)
}

/// An entry's item.
pub(super) struct Packed<'a>(pub &'a [u8]);

impl<'a> Packed<'a> {
    /// Makes its origin and its record the new item's. Gives where that record now lies, and its packed values.
    #[inline(always)]
    pub fn unpack_record(&self, item: &mut NewItem) -> Result<(Span, Unpacker<'a>)> {
        let mut packed = Unpacker(self.0);
        let line = or_unreadable(unpack_origin(&mut packed, item))?;
        Ok((item.set_text(line, or_unreadable(packed.text())?), packed))
    }

    /// Makes it the new item. Gives what follows its values.
    #[inline(always)]
    pub fn unpack(&self, width: usize, item: &mut NewItem) -> Result<Unpacker<'a>> {
        let (record, mut packed) = self.unpack_record(item)?;
        for _ in 0..width {
            match packed.plain_cell(record) {
                Some(cell) => item.push_cell(cell),
                None => item.push(or_unreadable(packed.value(""))?),
            }
        }
        Ok(packed)
    }

    /// Its first values.
    #[inline]
    pub fn values(&self, width: usize) -> Result<impl Iterator<Item = Result<Value<'a>>>> {
        let mut packed = Unpacker(self.0);
        let record = or_unreadable(packed.count().and(packed.bytes()).and(packed.bytes()).and(packed.text()))?;
        Ok((0..width).map(move |_| or_unreadable(packed.value(record))))
    }

    pub fn place(&self) -> SourceLine {
        let mut packed = Unpacker(self.0);
        let line = packed.count().unwrap_or_default();
        SourceLine::new(packed.text().unwrap_or_default(), line)
    }
}

enum KeyValue {
    Slot(usize),
    Computed(Compiled),
}

pub(super) struct KeyPart {
    pub name: String,
    value: KeyValue,
    pub is_descending: bool,
}

impl KeyPart {
    pub fn slot(name: &str, slot: usize) -> Self {
        Self { name: name.into(), value: KeyValue::Slot(slot), is_descending: false }
    }

    pub fn computed(name: &str, expression: &Expression, scope: &dyn Scope, fields: &Fields) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            value: KeyValue::Computed(expression.compile(scope, fields)?),
            is_descending: false,
        })
    }
}

/// The fields that an option lists.
pub(super) fn listed(
    names: &[Templated<String>],
    option: &str,
    scope: &dyn Scope,
    fields: &Fields,
) -> Result<Vec<Field>> {
    names.iter().map(|name| fields.get(&name.get(scope)?).cloned()).collect::<Result<_>>().at(option)
}

/// Makes one entry of each item.
pub(super) struct ItemEntries {
    key: Vec<KeyPart>,
    null_mark: Option<u8>,
    slots: Vec<usize>,
    stored: Vec<Field>,
    read_fields: Fields,
    keeps_preamble: bool,
}

impl ItemEntries {
    pub fn new(key: Vec<KeyPart>, stored: Vec<Field>, setup: &Setup) -> Self {
        let (slots, read_fields) = (stored.iter().map(|field| field.slot).collect(), setup.read_fields.clone());
        Self { key, null_mark: None, slots, stored, read_fields, keeps_preamble: setup.keeps_preamble }
    }

    /// The mark is appended to a key that holds a null, so that it equals no key with another mark.
    pub fn with_null_mark(self, mark: u8) -> Self {
        Self { null_mark: Some(mark), ..self }
    }

    pub fn into_intake(self) -> Intake {
        let layout = Layout {
            keys: self.key.iter().map(|part| part.name.clone()).collect(),
            fields: self.stored.iter().map(|field| (field.name.clone(), field.kind)).collect(),
        };
        let collector = Box::new(|| Box::new(SortBuffer::default()) as Box<dyn Collector>);
        Intake { encoder: Arc::new(self), layout, collector, best_bytes: BEST_SORT_BYTES, is_numbered: false }
    }
}

impl Encoder for ItemEntries {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        let (row, mut entry, mut holds_null) = (&item.row, EntryWriter::new(out, self.key.len()), false);
        entry.begin_key();
        for part in &self.key {
            let value = match &part.value {
                KeyValue::Slot(slot) => row.value(*slot),
                KeyValue::Computed(expression) => expression.evaluate(row)?,
            };
            entry.note_class(&value);
            key::encode(&value, part.is_descending, entry.out);
            holds_null |= value.is_null();
        }
        if let Some(mark) = self.null_mark.filter(|_| holds_null) {
            entry.out.push(mark);
        }
        entry.begin_payload();
        pack_origin(row, self.keeps_preamble, entry.out);
        let (record, texts) = (row.raw_span(), row.texts());
        match record.is_empty() {
            true => pack_bytes(row.raw(&self.read_fields).as_bytes(), entry.out),
            false => pack_bytes(&texts.read.as_bytes()[record.range()], entry.out),
        }
        self.slots.iter().for_each(|slot| pack_cell(row.cell(*slot), texts, record, entry.out));
        entry.end_entry();
        Ok(())
    }
}
