//! A frame is a stretch of the input that holds whole records. One thread fills it, any may parse it, and from then on
//! it doesn't change.

use std::{sync::Arc, time::Duration};

use serde_json::Value as Json;

use super::{Checkpoint, records::Records};
use crate::domain::{Context, Error, Result, guard};

/// Text that is cut from a file but not parsed yet.
pub(crate) trait Block: Send + Sync {
    /// The records before an error are kept.
    fn parse(&self, text: &str, records: &mut Records) -> Result<()>;

    /// The reader's checkpoint after so many of the records.
    fn position_after(&self, records: &Records, count: usize) -> serde_json::Result<Json>;

    fn fraction_after(&self, records: &Records, count: usize) -> Option<f64>;
}

/// Where a reader stood after some record.
#[derive(Clone)]
pub(crate) struct Bookmark {
    pub checkpoint: Checkpoint,
    /// The part of the input that lies before it, where that is known.
    pub fraction: Option<f64>,
}

/// What follows a frame's records, if no further frame does.
pub(crate) enum Ending {
    /// With the values that the input adds to the step context.
    EndOfInput(Bookmark, Context),
    Failure(Error),
}

#[derive(Default)]
pub(crate) struct Frame {
    pub records: Records,
    /// The text of `block`, until it is parsed.
    pub unparsed: String,
    pub block: Option<Box<dyn Block>>,
    /// Without a block: the bookmark after so many records, for every place where a commit may come.
    pub bookmarks: Vec<(usize, Bookmark)>,
    pub ending: Option<Ending>,
    /// What it took to read.
    pub retries: u64,
    pub time: Duration,
}

impl Frame {
    /// Keeps the memory.
    pub fn clear(&mut self) {
        self.records.clear();
        self.unparsed.clear();
        self.bookmarks.clear();
        (self.block, self.ending, self.retries, self.time) = (None, None, 0, Duration::ZERO);
    }

    pub fn bytes(&self) -> usize {
        self.records.bytes() + self.unparsed.len()
    }

    pub fn parse(&mut self) {
        let Some(block) = &self.block else { return };
        let parsed = self.records.parse_block(&mut self.unparsed, |text, records| guard(|| block.parse(text, records)));
        self.unparsed.clear();
        if let Err(error) = parsed {
            self.ending = Some(Ending::Failure(error));
        }
    }

    /// None where the reader wasn't asked. A position in a block is worked out only if it comes to be stored.
    pub fn bookmark_after(self: &Arc<Self>, count: usize) -> Option<Bookmark> {
        let Some(block) = &self.block else {
            let found = self.bookmarks.binary_search_by_key(&count, |(after, _)| *after).ok()?;
            return Some(self.bookmarks[found].1.clone());
        };
        let frame = self.clone();
        let position =
            move || frame.block.as_ref().map_or(Ok(Json::Null), |block| block.position_after(&frame.records, count));
        Some(Bookmark { checkpoint: Checkpoint::lazy(position), fraction: block.fraction_after(&self.records, count) })
    }
}
