//! Cuts the text files of a glob into blocks of whole records, in some format, and resumes among them.

use std::{io::Write, ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{
    excerpt,
    files::Files,
    format::{Format, Parser, absence_warning},
    landmark::Trace,
    lines::{after_line_break, joined_lines},
    source::{FRAME_BYTES, Opened, Pace, Source, changed},
    text_file::{Cutting, Position, TextFile},
    wanted::Wanted,
};
use crate::{
    domain::{Context, Error, Result},
    item::{
        Checkpoint, Frame, StepContext,
        frame::{Block, Bookmark, Ending},
        records::{Origin, Records},
    },
};

/// The reader's checkpoint.
#[derive(Serialize, Deserialize)]
struct GlobPosition {
    finished: Arc<Vec<Finished>>,
    current: Position,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    absent_fields: Vec<String>,
}

/// A file that is read to its end.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Finished {
    Hash(u64),
    /// On a server. `had_preamble` is whether it or any file before it had one.
    Traced {
        hash: u64,
        trace: Trace,
        had_preamble: bool,
    },
}

struct TextBlock {
    parser: Arc<dyn Parser>,
    cutting: Cutting,
    finished: Arc<Vec<Finished>>,
    /// The part of the whole input that lies before its start, and before its end.
    fractions: Range<f64>,
    length: usize,
}

impl TextBlock {
    /// Where the record after the first `count` starts.
    fn length_of(&self, records: &Records, count: usize) -> usize {
        let Some(end) = count.checked_sub(1).map(|last| records.get(last).raw.end as usize) else { return 0 };
        let block = &records.text().as_bytes()[..self.length];
        after_line_break(block, end, true).filter(|_| self.parser.is_line_based()).unwrap_or(end)
    }
}

impl Block for TextBlock {
    fn parse(&self, text: &str, records: &mut Records) -> Result<()> {
        self.parser.parse(text, &self.cutting, records)
    }

    fn position_after(&self, records: &Records, count: usize) -> serde_json::Result<Json> {
        let current = self.cutting.position_after(&records.text().as_bytes()[..self.length_of(records, count)]);
        let (finished, absent_fields) = (self.finished.clone(), self.parser.absent_fields());
        serde_json::to_value(GlobPosition { finished, current, absent_fields })
    }

    fn fraction_after(&self, records: &Records, count: usize) -> Option<f64> {
        let Range { start, end } = self.fractions;
        Some(start + (end - start) * self.length_of(records, count) as f64 / self.length as f64)
    }
}

pub(super) struct TextReader<F> {
    files: Files,
    format: F,
    finished: Arc<Vec<Finished>>,
    current: TextFile,
    /// The current file's. It is None until some file has had one.
    preamble: Option<Arc<str>>,
    has_records: bool,
}

impl<F: Format> TextReader<F> {
    pub fn new(files: Files, format: F) -> Result<Self> {
        let current = files.open(0)?.ok_or_else(|| Error::fatal("there is no file to read"))?;
        Ok(Self { files, format, finished: Arc::default(), current, preamble: None, has_records: false })
    }

    fn begin(&mut self) -> Result<()> {
        let skipped = self.current.skip_lines(self.files.skip_lines)?;
        let preamble = joined_lines(&(skipped + &self.format.begin(&mut self.current)?));
        self.files.or_outage(Ok(()))?;
        if !preamble.is_empty() || self.preamble.is_some() {
            self.preamble = Some(preamble.into());
        }
        Ok(())
    }

    /// False if this was the last file.
    fn next_file(&mut self) -> Result<bool> {
        let Some(next) = self.files.open(self.finished.len() + 1)? else { return Ok(false) };
        let finished = match (self.current.finish()?, self.current.trace.clone()) {
            (hash, trace) if trace.is_empty() => Finished::Hash(hash),
            (hash, trace) => Finished::Traced { hash, trace, had_preamble: self.preamble.is_some() },
        };
        Arc::make_mut(&mut self.finished).push(finished);
        self.current = next;
        self.begin().map(|()| true)
    }

    /// Lets a format with a memory see the current file up to the offset. False if it no longer can.
    fn replay_to(&mut self, offset: u64) -> bool {
        while F::HAS_MEMORY && self.current.offset() < offset {
            let left = usize::try_from(offset - self.current.offset()).unwrap_or(usize::MAX);
            let length = match self.format.whole_records(&mut self.current, left.min(FRAME_BYTES)) {
                Ok(Some(length)) if self.current.window().is_char_boundary(length.min(left)) => length.min(left),
                ended => return matches!(ended, Ok(None)),
            };
            let mut block = String::new();
            let cutting = self.current.cut(length, &mut block);
            self.format.remember(&block, &cutting);
        }
        true
    }

    /// Whether the current file is the one that was finished. It is read through, unless its server vouches for it.
    fn is_still(&mut self, finished: &Finished) -> Result<bool> {
        let (hash, trace) = match finished {
            Finished::Hash(hash) => (hash, &Trace::default()),
            Finished::Traced { hash, trace, .. } => (hash, trace),
        };
        if !F::HAS_MEMORY && trace.is_proven_by(self.current.trace.proof) {
            return Ok(true);
        }
        Ok(self.replay_to(u64::MAX) && self.current.pass_joints(trace)? && self.current.finish()? == *hash)
    }

    /// Goes past the current file, and past the finished ones after it that their server vouches for. False if that
    /// leaves none.
    fn pass_finished(&mut self, finished: &[Finished]) -> Result<bool> {
        let mut next = self.finished.len() + 1;
        while let Some(Finished::Traced { trace, had_preamble, .. }) = finished.get(next).filter(|_| !F::HAS_MEMORY)
            && self.files.still_has(next, trace.proof)?
        {
            self.preamble = had_preamble.then(Arc::default);
            next += 1;
        }
        let Some(file) = self.files.open(next)? else { return Ok(false) };
        let passed = &finished[self.finished.len()..next];
        Arc::make_mut(&mut self.finished).extend_from_slice(passed);
        self.current = file;
        self.begin().map(|()| true)
    }

    fn resume(&mut self, position: &GlobPosition) -> Result<()> {
        let in_glob = self.files.count() > 1 || !position.finished.is_empty();
        let differs = |name: &str| {
            changed(&if in_glob { format!("{name}, or the set of files before it,") } else { name.into() })
        };
        while let Some(finished) = position.finished.get(self.finished.len()) {
            let name = self.current.name.clone();
            if !self.is_still(finished)? || !self.pass_finished(&position.finished)? {
                return Err(differs(&name));
            }
        }
        let parser = self.format.parser();
        let is_same = self.replay_to(position.current.offset) && self.current.advance_to(&position.current)?;
        if !is_same || (parser.is_line_based() && self.current.is_in_mid_line()) {
            return Err(differs(&self.current.name));
        }
        parser.recall_absent(&position.absent_fields);
        self.has_records = true;
        Ok(())
    }

    fn fraction(&self) -> f64 {
        (self.finished.len() as f64 + self.current.fraction()) / self.files.count() as f64
    }

    fn context(&self) -> Context {
        self.preamble.iter().map(|preamble| ("preamble", (**preamble).into())).collect()
    }

    fn ending(&mut self, footer: Option<String>) -> Ending {
        let (finished, current, parser) = (self.finished.clone(), self.current.position(), self.format.parser());
        let position = move || {
            let (finished, current, absent_fields) = (finished.clone(), current.clone(), parser.absent_fields());
            serde_json::to_value(GlobPosition { finished, current, absent_fields })
        };
        let mut context = self.context();
        context.merge(&self.format.context());
        footer.into_iter().for_each(|footer| context.set("footer", footer));
        Ending::EndOfInput(Bookmark { checkpoint: Checkpoint::lazy(position), fraction: Some(1.0) }, context)
    }

    fn open_at(&mut self, checkpoint: &Checkpoint) -> Result<Opened> {
        let position: Option<GlobPosition> = checkpoint.get()?;
        let begun = self.format.survey(&self.files).and_then(|()| self.begin());
        begun.map_err(|error| match position {
            Some(_) => changed(&format!("{} ({error})", self.current.name)),
            None => error,
        })?;
        let fields = self.format.fields().map_err(|error| error.at(&self.current.name))?;
        let opened = Opened { fields, context: self.context() };
        position.map_or(Ok(()), |position| self.resume(&position)).map(|()| opened)
    }

    fn cut_block(&mut self, frame: &mut Frame, bytes: usize) -> Result<()> {
        loop {
            if let Some(length) = self.format.whole_records(&mut self.current, bytes)? {
                let preamble = self.preamble.clone().filter(|text| !text.is_empty());
                frame.records.set_origin(Origin { name: self.current.name.clone(), preamble });
                let before = self.fraction();
                let cutting = self.current.cut(length, &mut frame.unparsed);
                let (parser, finished) = (self.format.parser(), self.finished.clone());
                self.format.remember(&frame.unparsed, &cutting);
                let fractions = before..self.fraction();
                frame.block = Some(Box::new(TextBlock { parser, cutting, finished, fractions, length }));
                self.has_records = true;
                let is_last_file = self.finished.len() + 1 == self.files.count();
                if is_last_file && self.current.is_at_end() && self.current.window().is_empty() {
                    // A small input is then one frame, which needs no other thread.
                    if self.format.whole_records(&mut self.current, bytes)?.is_none() {
                        frame.ending = Some(self.ending(self.current.footer()));
                    }
                }
                return Ok(());
            }
            let footer = self.current.footer();
            if !self.next_file()? {
                frame.ending = Some(self.ending(footer));
                return Ok(());
            }
        }
    }
}

impl<F: Format> Source for TextReader<F> {
    fn open(&mut self, checkpoint: &Checkpoint, _: Pace) -> Result<Opened> {
        let opened = self.open_at(checkpoint);
        self.files.or_outage(opened)
    }

    fn fill(&mut self, frame: &mut Frame, bytes: usize) -> Result<()> {
        self.cut_block(frame, bytes).or_else(|error| self.files.or_outage(Err(error)))
    }

    fn warnings(&self) -> Vec<String> {
        let absent = self.format.parser().absent_fields().into_iter().filter(|_| self.has_records);
        absent.map(|name| absence_warning(&name)).chain(self.format.warnings()).collect()
    }

    fn excerpt(&mut self, wanted: &mut Wanted, step: &StepContext, out: &mut dyn Write) -> Result<()> {
        let written = excerpt::write(&self.files, &mut self.format, wanted, step, out);
        self.files.or_outage(written)
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
