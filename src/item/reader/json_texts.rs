//! JSON objects that come one by one and not from a file: from a server's pages, or from a program.

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{
    format::{Parser, absence_warning},
    json::{Memory, Objects, SURVEYED_RECORDS},
    text_file::MAX_RECORD_BYTES,
};
use crate::{
    domain::{Context, Error, Result, Type},
    item::{
        Checkpoint, Frame,
        frame::{Block, Bookmark, Ending},
        records::{Origin, Records},
    },
};

/// An object's text, with the position of its source after it.
pub(super) struct JsonText<P> {
    pub text: String,
    pub line: u64,
    /// False if bytes that aren't UTF-8 have been replaced in it.
    pub is_intact: bool,
    pub position: P,
}

/// The reader's checkpoint. It holds the fields, since a restart may not see the first records again.
#[derive(Serialize, Deserialize)]
struct Stored<P> {
    position: P,
    keys: Vec<(String, Option<Type>)>,
    absent_fields: Vec<String>,
}

impl<P: Serialize> Stored<P> {
    fn json(position: P, objects: &Objects) -> serde_json::Result<Json> {
        serde_json::to_value(Self { position, keys: objects.keys(), absent_fields: objects.absent_fields() })
    }
}

/// Puts such texts into frames, for the workers to parse.
pub(super) struct JsonTexts {
    pub objects: Arc<Objects>,
    /// What the records are said to come from.
    name: Arc<str>,
    has_records: bool,
}

impl JsonTexts {
    pub fn new(objects: Objects, name: &str) -> Self {
        Self { objects: Arc::new(objects), name: name.into(), has_records: false }
    }

    /// Takes up the fields of an earlier execution, and gives its position. None if there was none.
    pub fn resume<P: serde::de::DeserializeOwned>(&mut self, checkpoint: &Checkpoint) -> Result<Option<P>> {
        let Some(Stored { position, keys, absent_fields }) = checkpoint.get()? else { return Ok(None) };
        let objects = Arc::make_mut(&mut self.objects);
        objects.recall_keys(&keys);
        objects.fix_columns().map_err(|error| error.at(&self.name))?;
        objects.recall_absent(&absent_fields);
        Ok(Some(position))
    }

    /// Learns the fields from the first records.
    pub fn survey<'t>(&mut self, first: impl Iterator<Item = &'t str>) -> Result<()> {
        let objects = Arc::make_mut(&mut self.objects);
        first.take(SURVEYED_RECORDS).for_each(|record| objects.note_keys(record));
        objects.fix_columns().map_err(|error| error.at(&self.name))
    }

    /// Takes texts until the frame has about so many bytes.
    pub fn fill<P>(&mut self, frame: &mut Frame, bytes: usize, mut next: impl FnMut() -> Option<JsonText<P>>)
    where
        P: Serialize + Send + Sync + 'static,
    {
        let mut list = Vec::new();
        while frame.unparsed.len() < bytes
            && let Some(JsonText { text, line, is_intact, position }) = next()
        {
            let start = frame.unparsed.len();
            frame.unparsed += &text;
            list.push(Placed { place: start..frame.unparsed.len(), line, is_intact, position });
        }
        self.has_records |= !list.is_empty();
        frame.records.set_origin(Origin { name: self.name.clone(), preamble: None });
        frame.block = Some(Box::new(TextsBlock { objects: self.objects.clone(), name: self.name.clone(), list }));
    }

    pub fn ending<P: Serialize + Send + Sync + 'static>(&self, position: P) -> Ending {
        let objects = self.objects.clone();
        let checkpoint = Checkpoint::lazy(move || Stored::json(&position, &objects));
        Ending::EndOfInput(Bookmark { checkpoint, fraction: Some(1.0) }, Context::default())
    }

    pub fn warnings(&self) -> Vec<String> {
        self.objects.absent_fields().iter().filter(|_| self.has_records).map(|name| absence_warning(name)).collect()
    }
}

struct Placed<P> {
    place: Range<usize>,
    line: u64,
    is_intact: bool,
    position: P,
}

struct TextsBlock<P> {
    objects: Arc<Objects>,
    name: Arc<str>,
    list: Vec<Placed<P>>,
}

impl<P: Serialize + Send + Sync> Block for TextsBlock<P> {
    fn parse(&self, text: &str, records: &mut Records) -> Result<()> {
        let mut memory = Memory::default();
        self.list.iter().try_for_each(|Placed { place, line, is_intact, .. }| {
            let flaw = match () {
                () if place.len() > MAX_RECORD_BYTES => {
                    Err(Error::fatal("the record is over 16 MiB long").at(format_args!("{}, line {line}", self.name)))
                }
                () if !is_intact => Err(Error::parse("the bytes aren't UTF-8")),
                () => Ok(()),
            };
            self.objects.add(text, (place.clone(), *line), flaw, &mut memory, records)
        })
    }

    fn position_after(&self, _: &Records, count: usize) -> serde_json::Result<Json> {
        let last = count.checked_sub(1).and_then(|last| self.list.get(last));
        let last = last.ok_or_else(|| serde::ser::Error::custom("a chunk ends before its records"))?;
        Stored::json(&last.position, &self.objects)
    }

    fn fraction_after(&self, _: &Records, _: usize) -> Option<f64> {
        None
    }
}
