//! The processors of one pass, one after another.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use super::{
    kinds::Processor,
    stage::{PureStage, Stage, settle},
};
use crate::{
    domain::{Error, ErrorKind, Result, Stop},
    item::{
        Checkpoint, Fields, RowMut, StepContext,
        cursor::{Processed, Work},
        router::Router,
    },
};

/// By [`Listed::key`].
pub(crate) type Checkpoints = BTreeMap<String, Checkpoint>;

/// A processor in its step's list.
#[derive(Clone)]
pub(crate) struct Listed<'a> {
    pub options: &'a Processor,
    /// Its name and its number among those of that name, which stay when others are added or removed.
    pub key: String,
}

struct OpenStage {
    key: String,
    stage: Stage,
    /// Of the items that it passes on.
    fields: Fields,
}

pub(crate) struct Pipeline<'a> {
    step: StepContext,
    /// Those after a `run` can be opened only when its first answer has told its fields.
    unopened: VecDeque<Listed<'a>>,
    stages: Vec<OpenStage>,
    /// The fields after the last opened processor.
    fields: Fields,
    checkpoints: Checkpoints,
}

/// Waits after a transient error, or gives it back. The number counts the tries of one call, from 0.
pub(crate) type Retry<'r> = &'r mut dyn FnMut(Error, u64) -> Result<()>;

impl<'a> Pipeline<'a> {
    pub fn new(step: &StepContext, processors: Vec<Listed<'a>>, fields: Fields, checkpoints: Checkpoints) -> Self {
        Self { step: step.clone(), unopened: processors.into(), stages: Vec::new(), fields, checkpoints }
    }

    /// Opens every processor whose fields are known.
    pub fn open(&mut self, retry: Retry) -> Result<()> {
        let mut tries = 0;
        while let Some(Listed { options, key }) = self.unopened.front().filter(|_| !self.fields.provisional) {
            let (checkpoint, mut fields) =
                (self.checkpoints.get(key).cloned().unwrap_or_default(), self.fields.clone());
            let opened = match options.open(&self.step, &mut fields, &checkpoint) {
                Err(error) if error.kind() == ErrorKind::Transient => {
                    retry(error, tries)?;
                    tries += 1;
                    continue;
                }
                opened => opened?,
            };
            tries = 0;
            self.stages.extend(opened.map(|stage| OpenStage { key: key.clone(), stage, fields: fields.clone() }));
            self.unopened.pop_front();
            self.fields = fields;
        }
        Ok(())
    }

    /// The stages for all threads to share. None unless they are all open and pure.
    pub fn share(&self) -> Option<PureStages> {
        self.output()?;
        let pure = self.stages.iter().map(|open| match &open.stage {
            Stage::Pure(stage) => Some(stage.clone()),
            Stage::Ordered(_) => None,
        });
        pure.collect::<Option<_>>().map(PureStages)
    }

    /// The fields of the items that come out, once they are known.
    pub fn output(&self) -> Option<&Fields> {
        (self.unopened.is_empty() && !self.fields.provisional).then_some(&self.fields)
    }

    /// The likeliest fields when the input has ended without an item to tell them; None if there is no telling.
    pub fn guess_output(&mut self) -> Option<&Fields> {
        while self.output().is_none() {
            self.fields.provisional = false;
            self.open(&mut |error, _| Err(error)).ok()?;
        }
        self.output()
    }

    pub fn process(&mut self, first_stage: usize, row: &mut RowMut, retry: Retry) -> Result<Processed> {
        let (mut at, mut tries) = (first_stage, 0);
        while let Some(OpenStage { stage, fields, .. }) = self.stages.get_mut(at) {
            let was_provisional = fields.provisional;
            let applied = match stage {
                Stage::Pure(stage) => stage.apply(row),
                Stage::Ordered(stage) => stage.apply(row, fields),
            };
            if was_provisional && !fields.provisional {
                self.fields = fields.clone();
                self.open(retry)?;
            }
            match settle(applied, at) {
                Ok(Some(processed)) => return Ok(processed),
                Ok(None) => (at, tries) = (at + 1, 0),
                Err(error) if error.kind() == ErrorKind::Transient => {
                    retry(error, tries)?;
                    tries += 1;
                }
                Err(error) => return Err(error),
            }
        }
        if self.fields.provisional {
            return Err(Error::fatal("the item has no fields").hint("name them in the reader's `columns`"));
        }
        Ok(Processed::Kept)
    }

    pub fn checkpoints(&mut self) -> Result<Checkpoints> {
        for open in &mut self.stages {
            if let Stage::Ordered(stage) = &mut open.stage {
                self.checkpoints.extend(stage.checkpoint()?.map(|checkpoint| (open.key.clone(), checkpoint)));
            }
        }
        Ok(self.checkpoints.clone())
    }

    /// Closes all, and gives the first error.
    pub fn close(&mut self) -> Result<()> {
        let close = |open: OpenStage| if let Stage::Ordered(mut stage) = open.stage { stage.close() } else { Ok(()) };
        self.stages.drain(..).map(close).fold(Ok(()), Result::and)
    }
}

pub(crate) struct PureStages(Vec<Arc<dyn PureStage>>);

impl PureStages {
    #[inline(always)]
    pub fn process(&self, first_stage: usize, row: &mut RowMut) -> Result<Processed> {
        for (at, stage) in self.0.iter().enumerate().skip(first_stage) {
            if let Some(processed) = settle(stage.apply(row), at)? {
                return Ok(processed);
            }
        }
        Ok(Processed::Kept)
    }
}

/// Works through a pipeline on one thread.
pub(crate) struct InOrder<'w, 'a> {
    pub pipeline: &'w mut Pipeline<'a>,
    /// Made by `bind` once the first item has told the fields.
    pub router: &'w mut Option<Arc<Router>>,
    pub bind: &'w mut dyn FnMut(&Fields) -> Result<Arc<Router>>,
    pub retry: Retry<'w>,
    pub stop: Stop,
}

impl Work for InOrder<'_, '_> {
    const ENDS_AT_REFUSAL: bool = true;

    fn process(&mut self, first_stage: usize, row: &mut RowMut) -> Result<Processed> {
        self.stop.check()?;
        self.pipeline.process(first_stage, row, self.retry)
    }

    fn router(&mut self) -> Result<&Router> {
        let router = match self.router.take() {
            Some(router) => router,
            None => (self.bind)(&self.pipeline.fields)?,
        };
        Ok(self.router.insert(router))
    }
}
