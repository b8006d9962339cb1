//! A step's processors, one after another.

use std::collections::{BTreeMap, VecDeque};

use super::{ItemProcessor, Processor, Verdict};
use crate::{
    domain::{Error, ErrorKind, Phase, Result},
    item::{Batch, Checkpoint, Fate, Fields, Sourced, StepContext},
};

/// Keyed by name, not position, because processors may be added and removed between executions.
pub(crate) type Checkpoints = BTreeMap<String, Checkpoint>;

struct Stage {
    key: String,
    processor: Box<dyn ItemProcessor>,
    fields: Fields,
}

pub(crate) struct Pipeline<'a> {
    step: StepContext,
    /// Those after a `run` can be opened only when its first answer has told its fields.
    unopened: VecDeque<&'a Sourced<Processor>>,
    stages: Vec<Stage>,
    /// The fields after the last opened processor.
    fields: Fields,
    saved: Checkpoints,
}

impl<'a> Pipeline<'a> {
    pub fn new(
        step: &StepContext,
        processors: impl Iterator<Item = &'a Sourced<Processor>>,
        fields: Fields,
        saved: Checkpoints,
    ) -> Self {
        Self { step: step.clone(), unopened: processors.collect(), stages: Vec::new(), fields, saved }
    }

    /// Opens every processor whose fields are known.
    pub fn open(&mut self) -> Result<()> {
        while let Some(next) = self.unopened.front().filter(|_| !self.fields.provisional) {
            let name = next.written("name").unwrap_or(if next.options.calls_out() { "run" } else { "" });
            let twins = self.stages.iter().filter(|stage| stage.key.rsplit_once('#').is_some_and(|key| key.0 == name));
            let key = format!("{name}#{}", twins.count());
            let (checkpoint, mut fields) = (self.saved.get(&key).cloned().unwrap_or_default(), self.fields.clone());
            let opened = next.options.open(&self.step, &mut fields, &checkpoint)?;
            self.stages.extend(opened.map(|processor| Stage { key, processor, fields: fields.clone() }));
            self.unopened.pop_front();
            self.fields = fields;
        }
        Ok(())
    }

    /// Lets go of the job's definition, once every processor is open.
    pub fn detach(self) -> Option<Pipeline<'static>> {
        self.output()?;
        Some(Pipeline {
            step: self.step,
            unopened: VecDeque::new(),
            stages: self.stages,
            fields: self.fields,
            saved: self.saved,
        })
    }

    /// The fields of the items that come out, once they are known.
    pub fn output(&self) -> Option<&Fields> {
        (self.unopened.is_empty() && !self.fields.provisional).then_some(&self.fields)
    }

    /// The likeliest fields when the input has ended without an item to tell them; None if there is no telling.
    pub fn guess_output(&mut self) -> Option<&Fields> {
        while self.output().is_none() {
            self.fields.provisional = false;
            self.open().ok()?;
        }
        self.output()
    }

    /// Settles a record's fate. A transient error goes to `retry`, which waits, or gives it back.
    #[inline]
    pub fn process(
        &mut self,
        batch: &mut Batch,
        record: usize,
        retry: &mut dyn FnMut(Error) -> Result<()>,
    ) -> Result<()> {
        batch.begin_processing(record);
        let mut at = 0;
        while let Some(stage) = self.stages.get_mut(at) {
            let was_provisional = stage.fields.provisional;
            let verdict = stage.processor.process(&mut batch.item_mut(record, &mut stage.fields));
            if was_provisional && !stage.fields.provisional {
                self.fields = stage.fields.clone();
                self.open()?;
            }
            batch.records[record].fate = match verdict {
                Ok(Verdict::Keep) => {
                    at += 1;
                    continue;
                }
                Ok(Verdict::Filter) => Fate::Filtered,
                Err(error) if error.is_skippable() => Fate::Refused(Phase::Process, error),
                Err(error) if error.kind() == ErrorKind::Transient => {
                    retry(error)?;
                    continue;
                }
                Err(error) => return Err(error),
            };
            break;
        }
        batch.end_processing(record);
        if self.fields.provisional && matches!(batch.records[record].fate, Fate::Kept) {
            return Err(Error::fatal("the item has no fields; name them in the reader's `columns`"));
        }
        Ok(())
    }

    pub fn checkpoints(&mut self) -> Result<Checkpoints> {
        for stage in self.stages.iter_mut().filter(|stage| !stage.key.starts_with('#')) {
            self.saved.insert(stage.key.clone(), stage.processor.checkpoint()?);
        }
        Ok(self.saved.clone())
    }

    /// Closes all, and gives the first error.
    pub fn close(&mut self) -> Result<()> {
        let closed: Vec<Result<()>> = self.stages.drain(..).map(|mut stage| stage.processor.close()).collect();
        closed.into_iter().collect()
    }
}
