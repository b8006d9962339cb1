//! `split`: one writer, many files. Each item's bytes get its key in front, by which the sink deals them out.

use std::{collections::HashMap, num::NonZeroUsize, path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{entries::append_entry, file_scope::FileScope};
use crate::{
    domain::{At, Error, Result, Value, text::excerpt},
    expr::{Compiled, Expression, Templated},
    item::{
        Encoder, Fields, Item, StepContext, path_pattern,
        sets::packing::{Unpacker, or_unreadable, pack_value},
    },
    store,
};

/// What file systems allow a name.
const MAX_NAME_BYTES: usize = 255;

/// Writes a file for each key, or for each so many items. `path` names them with file.key and file.number.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Split {
    /// Items for which this is equal go to one file.
    pub(super) by: Option<Expression>,
    /// The most items in a file.
    pub(super) max_items: Option<Templated<NonZeroUsize>>,
}

/// A writer's `split` in a running step.
pub(crate) struct Splitting {
    by: Option<Expression>,
    pub max_items: u64,
    path: Templated<String>,
    step: StepContext,
}

impl Splitting {
    pub fn new(split: &Split, path: &Templated<String>, step: &StepContext) -> Result<Self> {
        let max_items = Templated::optional(&split.max_items, step.scope())?.map_or(u64::MAX, |max| max.get() as u64);
        Ok(Self { by: split.by.clone(), max_items, path: path.clone(), step: step.clone() })
    }

    pub fn encoder(&self, fields: &Fields, writer: Arc<dyn Encoder>) -> Result<Arc<dyn Encoder>> {
        let by = self.by.as_ref().map(|by| by.compile(self.step.scope(), fields)).transpose().at("`split.by`")?;
        Ok(Arc::new(KeyedEncoder { by, writer }))
    }

    pub fn target(&self, key: &Value, number: u64) -> Result<PathBuf> {
        let path_of = |key: &Value| self.path.get(&FileScope { step: self.step.scope(), key, number, count: 0 });
        let path = path_of(key).at("`path`")?;
        // A function in the path, such as `unaccent`, may make `../` of a key that had neither sign.
        if matches!(key, Value::Text(_))
            && ways_out(&path) > 0
            && path_of(&Value::Text("1".into())).is_ok_and(|harmless| ways_out(&harmless) < ways_out(&path))
        {
            return Err(Error::invalid(format_args!("`path`: the key {} would lead out of its folder", key.literal())));
        }
        if let Some(name) = path.split('/').find(|name| name.len() > MAX_NAME_BYTES) {
            let name = excerpt(name);
            return Err(Error::invalid(format_args!("`path`: the name {name} has over {MAX_NAME_BYTES} bytes")));
        }
        Ok(store::real_path(&self.step.stores.locate(&path)?))
    }

    /// The files there are that the path could name.
    pub fn files_that_fit(&self) -> Result<Vec<PathBuf>> {
        self.step.stores().matching(&path_pattern::glob(self.path.template(), self.step.scope())?)
    }
}

/// How often a path goes up a folder, or to the root.
fn ways_out(path: &str) -> usize {
    usize::from(path.starts_with('/')) + path.split('/').filter(|name| *name == "..").count()
}

/// Data must not choose a file's folder, or hide the file.
#[inline]
fn fault_in_key(key: &Value) -> Option<&'static str> {
    match key {
        Value::Null => Some("it is null"),
        Value::Text(text) | Value::Json(text) => match () {
            () if text.is_empty() => Some("it is empty"),
            () if text.starts_with('.') => Some("it starts with a dot"),
            () if text.contains(|c: char| matches!(c, '/' | '\\') || c.is_control()) => {
                Some("it holds a slash or a control character")
            }
            () => None,
        },
        _ => None,
    }
}

/// Appends the length of the key, the key, and the writer's own bytes.
struct KeyedEncoder {
    by: Option<Compiled>,
    writer: Arc<dyn Encoder>,
}

impl Encoder for KeyedEncoder {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        let key = self.by.as_ref().map_or(Ok(Value::Null), |by| by.evaluate(&item.row))?;
        if let Some((by, fault)) = self.by.as_ref().zip(fault_in_key(&key)) {
            return Err(Error::invalid(format_args!("`{}` can't name a file: {fault}", by.explain(&item.row))));
        }
        append_entry(out, |out| {
            pack_value(&key, out);
            Ok(())
        })?;
        self.writer.encode(item, out)
    }
}

/// Numbers a split's keys from 0, in the order in which they come.
#[derive(Default)]
pub(crate) struct SplitKeys {
    by_spelling: HashMap<Box<[u8]>, usize, foldhash::fast::RandomState>,
    values: Vec<Value<'static>>,
}

impl SplitKeys {
    /// Takes an encoded item apart, into its key's number and the writer's own bytes.
    #[inline]
    pub fn open<'e>(&mut self, encoded: &'e [u8]) -> Result<(usize, &'e [u8])> {
        let mut rest = Unpacker(encoded);
        let packed = or_unreadable(rest.array().and_then(|length| rest.take(u32::from_le_bytes(length) as usize)))?;
        match self.by_spelling.get(packed) {
            Some(key) => Ok((*key, rest.0)),
            None => {
                let key = self.number_of(or_unreadable(Unpacker(packed).value(""))?);
                self.by_spelling.insert(packed.into(), key);
                Ok((key, rest.0))
            }
        }
    }

    /// `1.0` is the same key as `1`.
    pub fn number_of(&mut self, value: Value) -> usize {
        let plainest = match value {
            Value::Decimal(number) => match i64::try_from(number).ok().filter(|_| number.fract().is_zero()) {
                Some(whole) => Value::Int(whole),
                None => Value::Decimal(number.normalize()),
            },
            _ => value.borrowed(),
        };
        let mut packed = Vec::new();
        pack_value(&plainest, &mut packed);
        let key = *self.by_spelling.entry(packed.into()).or_insert(self.values.len());
        if key == self.values.len() {
            self.values.push(value.into_owned());
        }
        key
    }

    /// As its first item spelt it.
    pub fn value(&self, key: usize) -> &Value<'static> {
        &self.values[key]
    }
}
