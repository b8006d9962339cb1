//! The first items that a chunk step would write. A blocking processor needs the whole input even for those.

use std::{path::Path, sync::Arc};

use tempfile::TempDir;

use crate::{
    domain::{At, Context, Error, Phase, Result},
    item::{
        Batch, Checkpoint, Chunk, Fields, Frame, StepContext,
        cursor::Cursor,
        frame::Ending,
        passes::{self, PassInput, PassPlan},
        processor::{InOrder, Pipeline, Processor},
        reader::{FRAME_BYTES, Pace, Source},
        router::{Delivery, Outlet, Router},
        sets::{Round, Setup, Spill, Spiller, compact},
    },
    store::create_folders,
};

const MAX_BAD_RECORDS: usize = 20;

#[derive(Default)]
pub(crate) struct Preview {
    pub items: Vec<Context>,
    /// Bad records, and what the preview left out.
    pub notes: Vec<String>,
    /// What ended it early. The items are those before it.
    pub error: Option<Error>,
}

/// `calls` lets `run` and `use` processors be called.
pub(super) fn sample(
    chunk: &Chunk,
    context: &StepContext,
    limit: usize,
    calls: bool,
    preview: &mut Preview,
) -> Result<()> {
    let calls_out = chunk.process.iter().position(|processor| processor.options.calls_out() && !calls);
    preview.notes.extend(
        calls_out.map(|at| {
            format!("stopped short of processor {}, which calls other code; add --call to include it", at + 1)
        }),
    );
    let passes = passes::plan(chunk, calls_out.unwrap_or(chunk.process.len()));
    let scratch = (passes.len() > 1).then(|| scratch_folder(chunk, context)).transpose()?;
    let mut sampler = Sampler {
        chunk,
        context,
        limit,
        preview,
        reaches_writers: calls_out.is_none(),
        scratch: scratch.as_ref().map_or(Path::new(""), |folder| folder.path()),
        memory: chunk.memory(context.scope())?,
        spills: Vec::new(),
        bad_records: 0,
    };
    passes.iter().try_for_each(|plan| sampler.run(plan))
}

fn scratch_folder(chunk: &Chunk, context: &StepContext) -> Result<TempDir> {
    let parent = chunk.scratch.as_ref().map_or_else(|| Ok(std::env::temp_dir()), |folder| context.path(folder))?;
    let created = create_folders(&parent).and_then(|()| TempDir::with_prefix_in("batch-tui-preview-", &parent));
    created.at(format_args!("can't spill to {}", parent.display()))
}

struct Sampler<'a> {
    chunk: &'a Chunk,
    context: &'a StepContext,
    limit: usize,
    preview: &'a mut Preview,
    reaches_writers: bool,
    scratch: &'a Path,
    memory: usize,
    spills: Vec<Spill>,
    bad_records: usize,
}

/// What a pass does with its items, once their fields are known.
enum Outcome {
    Shown(Fields),
    Spilled(Box<Spiller>),
}

impl Sampler<'_> {
    fn run(&mut self, plan: &PassPlan) -> Result<()> {
        if let PassInput::Merge(_, merged) = &plan.input {
            let compact = |spill| compact(spill, self.scratch, self.memory / 2 / merged.len(), &mut |_| Ok(()));
            self.spills[merged.clone()].iter_mut().try_for_each(compact)?;
        }
        let (start, writes) = (Checkpoint::default(), plan.spills_for.is_none());
        let mut source = plan.source(&self.spills, &start, self.context)?;
        // Nothing is read past the items that are shown.
        let pace =
            if writes { Pace { size: 1, is_chunk_by_chunk: true, ..Pace::unchecked() } } else { Pace::unchecked() };
        let opened = source.open(&start, pace)?;
        if matches!(plan.input, PassInput::Reader(_)) {
            self.context.values.lock().merge(&opened.context);
        }
        let unthrottled =
            plan.processors.iter().filter(|processor| !matches!(processor.options, Processor::Throttle(_)));
        let mut pipeline =
            Pipeline::new(self.context, unthrottled.cloned().collect(), opened.fields.clone(), Default::default());
        self.spills.push(plan.empty_spill(&self.spills));
        let passed = pipeline
            .open(&mut |error, _| Err(error))
            .and_then(|()| self.pump(plan, &mut *source, &mut pipeline, &opened.fields));
        passed.and(pipeline.close()).and(source.close())
    }

    fn pump(
        &mut self,
        plan: &PassPlan,
        source: &mut dyn Source,
        pipeline: &mut Pipeline,
        read_fields: &Fields,
    ) -> Result<()> {
        let (mut outcome, writes, stop) = (None, plan.spills_for.is_none(), self.context.stop.clone());
        let mut router =
            pipeline.output().map(|fields| self.bind(plan, fields, read_fields, &mut outcome)).transpose()?;
        while self.wants_more(writes) {
            stop.check()?;
            let mut cursor = Cursor::new(read_frame(source));
            while !cursor.is_at_end() && self.wants_more(writes) {
                let bind = &mut |fields: &Fields| self.bind(plan, fields, read_fields, &mut outcome);
                let mut work = InOrder {
                    pipeline,
                    router: &mut router,
                    bind,
                    retry: &mut |error, _| Err(error),
                    stop: stop.clone(),
                };
                let end = if writes { cursor.record + 1 } else { cursor.frame.records.len() };
                let batch = cursor.next_batch(end, Default::default(), &mut work);
                self.take(plan, batch, &mut outcome)?;
            }
            match &cursor.frame.ending {
                Some(Ending::Failure(error)) if self.wants_more(writes) => return Err(error.clone()),
                Some(Ending::EndOfInput(_, values)) if matches!(plan.input, PassInput::Reader(_)) => {
                    self.context.values.lock().merge(values);
                    break;
                }
                Some(_) => break,
                None => {}
            }
        }
        if let Some(fields) = pipeline.guess_output().filter(|_| router.is_none()) {
            let _ = self.bind(plan, fields, read_fields, &mut outcome);
        }
        match (outcome, self.spills.last_mut()) {
            (Some(Outcome::Spilled(mut spiller)), Some(spill)) => spiller.flush(spill),
            _ => Ok(()),
        }
    }

    /// A pass that spills needs all its input.
    fn wants_more(&self, writes: bool) -> bool {
        !writes || !self.has_enough()
    }

    fn has_enough(&self) -> bool {
        self.preview.items.len() >= self.limit || (self.spills.len() == 1 && self.bad_records >= MAX_BAD_RECORDS)
    }

    fn bind(
        &mut self,
        plan: &PassPlan,
        fields: &Fields,
        read_fields: &Fields,
        outcome: &mut Option<Outcome>,
    ) -> Result<Arc<Router>> {
        let (scope, pass) = (self.context.scope(), self.spills.len() - 1);
        let delivery = match plan.spills_for {
            Some(blocker) => {
                let first = (blocker.round == Round::Second).then(|| &self.spills[pass - 1]);
                let setup = Setup { step: self.context, read_fields, keeps_preamble: plan.keeps_preamble() };
                let intake = blocker.options.intake(fields, first, &setup)?;
                self.spills[pass].adopt(&intake.layout)?;
                *outcome = Some(Outcome::Spilled(Box::new(Spiller::new(&intake, self.scratch.into(), self.memory))));
                Delivery::Bytes(intake.encoder)
            }
            None => {
                // A misspelt field in these would otherwise show only in a run.
                let conditions = self.chunk.write.iter().filter_map(|route| route.when.as_ref());
                let mut later = conditions.chain(self.chunk.sums.values()).filter(|_| self.reaches_writers);
                later.try_for_each(|expression| expression.compile(scope, fields).map(drop))?;
                *outcome = Some(Outcome::Shown(fields.clone()));
                Delivery::Cells
            }
        };
        let outlets = vec![Outlet { when: None, delivery }];
        Ok(Arc::new(Router::new(fields, outlets, Vec::new(), scope.zone(), Phase::Process)))
    }

    fn take(&mut self, plan: &PassPlan, batch: Batch, outcome: &mut Option<Outcome>) -> Result<()> {
        let (mut rows, mut failure) = (0..batch.len(), batch.failure.clone());
        for (row, refusal) in batch.refusals(rows.clone()) {
            let error: Error = refusal.error.clone().at_line(batch.place(row));
            if self.chunk.skip.is_none() || plan.forbids_skips().is_some() {
                (rows.end, failure) = (row, Some(error));
                break;
            }
            self.bad_records += 1;
            let note = format!("a bad record, which counts towards the skip limit: {error}");
            self.preview.notes.extend((self.bad_records <= MAX_BAD_RECORDS).then_some(note));
        }
        match (outcome, self.spills.last_mut()) {
            (Some(Outcome::Spilled(spiller)), Some(spill)) => {
                Spiller::check_classes(&batch, rows.clone(), spill).and_then(|()| spiller.add(&batch, rows, spill))?
            }
            (Some(Outcome::Shown(fields)), _) => {
                let kept = rows.filter(|row| batch.is_kept(*row)).take(self.limit - self.preview.items.len());
                self.preview.items.extend(kept.map(|row| batch.item(row, fields).iter().collect::<Context>()));
            }
            _ => {}
        }
        failure.map_or(Ok(()), Err)
    }
}

fn read_frame(source: &mut dyn Source) -> Arc<Frame> {
    let mut frame = Frame::default();
    if let Err(error) = source.fill(&mut frame, FRAME_BYTES) {
        frame.ending = Some(Ending::Failure(error));
    }
    frame.parse();
    Arc::new(frame)
}
