//! Runs one pass: frames from its source, through its processors, to the committer.

use std::{sync::Arc, time::Instant};

use super::{
    commit::changed,
    committer::Committer,
    feed::{Feed, FeedOptions},
    ledger::Ledger,
    sink::{Binding, Sink, SpillSink},
    skipping::Skipping,
    transaction::{Commits, PassRole, Setback, Transactor, Uncommitted},
    workers::{PurePlan, Worked, Workshop},
};
use crate::{
    domain::{At, Blame, Context, Error, ErrorKind, Phase, Result, guard},
    engine::retry::Tries,
    item::{
        Chunk, Fields, StepContext,
        cursor::Cursor,
        frame::{Bookmark, Ending},
        passes::{PassInput, PassPlan},
        processor::{InOrder, Nature, Pipeline, Processor},
        reader::{FRAME_BYTES, Pace, Touched},
        router::{Outlet, Router},
        sets::Setup,
    },
};

/// A database's commit is costly, so chunks are gathered for it.
const TABLE_GROUP_BYTES: usize = 8 << 20;

/// What is the same for all passes of a step.
pub(super) struct PassOptions<'a> {
    pub chunk: &'a Chunk,
    pub size: usize,
    pub threads: usize,
    pub memory: usize,
    pub scratch: std::path::PathBuf,
    pub skipping: Skipping,
    pub tries: Tries,
}

/// How a pass's chunks follow each other.
#[derive(Clone, Copy)]
struct Manner {
    /// Foreign code could keep one chunk waiting for the next, or notice the difference.
    is_chunk_by_chunk: bool,
    /// Whether a stop while a program's item waits for its next try commits the items before it.
    keeps_answers: bool,
    group_bytes: usize,
    /// The items in a chunk.
    size: usize,
    reads_files: bool,
}

impl Manner {
    fn of(plan: &PassPlan, options: &PassOptions, ledger: &Ledger) -> Self {
        let processors = || plan.processors.iter().map(|processor| processor.options);
        let writes = plan.spills_for.is_none();
        // What has been sent can't roll back with a chunk, so each record is one.
        let sends = writes && options.chunk.http_writers() > 0;
        let is_chunk_by_chunk = plan.has_custom_reader()
            || sends
            || processors().any(|processor| matches!(processor.nature(), Nature::Ordered))
            || (writes && options.chunk.has_custom_writer())
            || !ledger.attempt.place.run.listeners.is_empty();
        // Custom components are promised their checkpoints at the ends of chunks.
        let keeps_answers = options.tries.are_allowed()
            && processors().any(|processor| matches!(processor, Processor::Run(_)))
            && !processors().any(|processor| matches!(processor, Processor::Use(_)))
            && !plan.has_custom_reader();
        let has_table = writes && options.chunk.write.iter().any(|route| route.writer.options.db().is_some());
        Self {
            is_chunk_by_chunk,
            keeps_answers,
            group_bytes: if has_table && !is_chunk_by_chunk { TABLE_GROUP_BYTES } else { 0 },
            size: if sends { 1 } else { options.size },
            reads_files: matches!(plan.input, PassInput::Reader(reader) if matches!(reader.touches(), Touched::Files(_))),
        }
    }

    /// For an error of the source.
    fn blame_file(self, error: Error) -> Error {
        if self.reads_files { error.blaming(Blame::Input) } else { error }
    }
}

pub(super) fn role(plan: &PassPlan, ledger: &Ledger) -> PassRole {
    PassRole {
        reads: matches!(plan.input, PassInput::Reader(_)),
        writes: plan.spills_for.is_none(),
        merges: if let PassInput::Merge(_, passes) = &plan.input { passes.clone() } else { 0..0 },
        commits: match (ledger.is_atomic, plan.is_resumable()) {
            (true, _) => Commits::Never,
            (false, true) => Commits::AsItGoes,
            (false, false) => Commits::AtItsEnd,
        },
    }
}

fn start_feed(plan: &PassPlan, options: &PassOptions, manner: Manner, ledger: &Ledger) -> Result<Feed> {
    let (from, skipping) = (&ledger.staged, options.skipping.unless(plan.forbids_skips()));
    let context = StepContext { stop: ledger.context.stop.child(None), ..ledger.context.clone() };
    let pace = Pace {
        size: manner.size,
        is_chunk_by_chunk: manner.is_chunk_by_chunk,
        marks_each_record: manner.keeps_answers,
        skips: skipping.left_after(from.totals.skip_count()),
        records_before: if from.pass == 0 { from.totals.read_count + from.totals.read_skip_count } else { 0 },
    };
    // Partitions keep the workers busy together. While a database takes one group, the next is made ready.
    let for_workers =
        if ledger.attempt.place.partitions.is_empty() { 3 * options.threads } else { options.threads.min(3) };
    let places = 1 + for_workers.max(manner.group_bytes / (6 * FRAME_BYTES));
    let tries = if plan.is_resumable() { options.tries } else { Tries::default() };
    let feed = FeedOptions { checkpoint: from.reader.clone(), pace, tries, threads: options.threads, places };
    Feed::start(plan.source(&from.spills, &from.reader, &context)?, context, feed)
}

/// `sinks` are the step's own: in a pass that spills, only the rejects.
pub(super) fn run(
    plan: &PassPlan,
    options: &PassOptions,
    sinks: Vec<&mut dyn Sink>,
    ledger: &mut Ledger,
) -> Result<(), Setback> {
    let (context, manner, role) = (ledger.context, Manner::of(plan, options, ledger), role(plan, ledger));
    let mut feed = start_feed(plan, options, manner, ledger)?;
    let (opened, retries) = feed.opened();
    ledger.count_retries(retries);
    let opened = opened.map_err(|error| manner.blame_file(error))?;
    let keep_context = |values: &Context| role.reads.then(|| context.values.lock().merge(values));
    keep_context(&opened.context);

    let mut spill = plan.spills_for.map(|blocker| SpillSink {
        blocker,
        setup: Setup { step: context, read_fields: &opened.fields, keeps_preamble: plan.keeps_preamble() },
        empty: plan.empty_spill(&ledger.staged.spills),
        folder: options.scratch.clone(),
        memory: options.memory,
        bound: None,
        last_commit: Instant::now(),
    });
    let pipeline =
        Pipeline::new(context, plan.processors.clone(), opened.fields.clone(), ledger.staged.processors.clone());
    let transactor = Transactor {
        ledger,
        sinks: sinks
            .into_iter()
            .map(|sink| sink as &mut dyn Sink)
            .chain(spill.as_mut().map(|spill| spill as _))
            .collect(),
        role: role.clone(),
        skipping: options.skipping.unless(plan.forbids_skips()),
        tries: options.tries,
        read_fields: &opened.fields,
        sums: options.chunk.sums.keys().filter(|_| role.writes).cloned().collect(),
        written_fields: None,
        uncommitted: Uncommitted::Nothing,
    };
    let committer = Committer::new(transactor, manner.size, manner.group_bytes, options.memory);
    let mut pass =
        RunningPass { chunk: options.chunk, context, manner, pipeline, router: None, committer, is_in_chunk: false };
    let pumped = guard(|| Ok(pass.open().map_err(Setback::Clean).and_then(|workshop| pass.pump(&feed, &workshop))));
    let closed = guard(|| pass.pipeline.close());
    pumped.map_err(Setback::Lost)??;
    closed?;
    feed.close()?.iter().for_each(|warning| context.warn(warning));
    Ok(())
}

struct RunningPass<'p, 'a> {
    chunk: &'p Chunk,
    context: &'p StepContext,
    manner: Manner,
    pipeline: Pipeline<'p>,
    /// None until the items' fields are known.
    router: Option<Arc<Router>>,
    committer: Committer<'p, 'a>,
    /// Whether a chunk that is done by itself has begun. A stop lets it finish.
    is_in_chunk: bool,
}

/// Tells every sink the fields, and makes the router to them.
fn bind(transactor: &mut Transactor, chunk: &Chunk, fields: &Fields) -> Result<Arc<Router>> {
    let (scope, from, writes) = (transactor.ledger.context.scope(), &transactor.ledger.staged, transactor.role.writes);
    let mut bindings = Vec::new();
    for sink in &mut transactor.sinks {
        bindings.extend(sink.bind(fields, from)?);
    }
    bindings.sort_by_key(|binding| binding.writer);
    let outlet = |Binding { writer, delivery, .. }: &Binding| {
        let when = chunk.write[*writer].when.as_ref().filter(|_| writes);
        Ok(Outlet { when: when.map(|when| when.compile(scope, fields)).transpose()?, delivery: delivery.clone() })
    };
    let outlets = bindings.iter().map(outlet).collect::<Result<_>>()?;
    let sums = chunk.sums.iter().filter(|_| writes).map(|(name, sum)| Ok((name.clone(), sum.compile(scope, fields)?)));
    let router = Router::new(
        fields,
        outlets,
        sums.collect::<Result<_>>()?,
        scope.zone(),
        if writes { Phase::Write } else { Phase::Process },
    );
    let names: Vec<Vec<String>> = bindings.into_iter().map(|binding| binding.names).collect();
    if from.fields.as_ref().is_some_and(|before| *before != names) {
        return Err(changed("the output fields have"));
    }
    let (context, mut tries) = (transactor.ledger.context, transactor.tries);
    let opened = transactor.sinks.iter_mut().try_for_each(|sink| tries.persist(context, || sink.open(fields, from)));
    transactor.ledger.count_retries(tries.used);
    opened?;
    transactor.written_fields = writes.then_some(names);
    Ok(Arc::new(router))
}

impl RunningPass<'_, '_> {
    fn open(&mut self) -> Result<Arc<Workshop>> {
        let (transactor, mut retries) = (&mut self.committer.transactor, 0);
        let opened = self.pipeline.open(&mut transactor.tries.for_each_call(self.context, &mut retries));
        transactor.ledger.count_retries(retries);
        opened?;
        self.router = self.pipeline.output().map(|fields| bind(transactor, self.chunk, fields)).transpose()?;
        let shared = self.pipeline.share().zip(self.router.clone()).filter(|_| !self.manner.is_chunk_by_chunk);
        let workshop = Arc::new(Workshop::new(shared.map(|(stages, router)| PurePlan { stages, router })));
        self.committer.workshop = Some(workshop.clone());
        Ok(workshop)
    }

    fn pump(&mut self, feed: &Feed, workshop: &Arc<Workshop>) -> Result<(), Setback> {
        feed.begin(workshop);
        let pumped = self.take_frames(feed, workshop).map_err(|setback| self.committer.give_up(setback));
        pumped.inspect_err(|setback| self.committer.transactor.ledger.count_failure(setback.error()))
    }

    fn take_frames(&mut self, feed: &Feed, workshop: &Workshop) -> Result<(), Setback> {
        let (stop, patience) = (&self.context.stop, self.context.stop.patient());
        loop {
            let Worked { mut cursor, batch } = feed.next(workshop, if self.is_in_chunk { &patience } else { stop })?;
            let (frame, ledger) = (cursor.frame.clone(), &mut self.committer.transactor.ledger);
            ledger.count_retries(frame.retries);
            ledger.activity.time.reading += frame.time;
            ledger.has_read |= frame.records.len() > 0;
            match workshop.plan.as_ref() {
                Some(mut plan) => {
                    let mut first = batch;
                    while first.is_some() || !cursor.is_at_end() {
                        let rest = || {
                            patience
                                .check()
                                .map(|()| cursor.next_batch(frame.records.len(), workshop.empty_rows(), &mut plan))
                        };
                        self.committer.hold(first.take().map_or_else(rest, Ok)?)?;
                        self.committer.write_if_due(None)?;
                    }
                }
                None => self.take_in_order(&mut cursor)?,
            }
            match &frame.ending {
                Some(Ending::EndOfInput(bookmark, values)) => return self.end_input(bookmark, values),
                Some(Ending::Failure(error)) => return Err(self.manner.blame_file(error.clone()).into()),
                None => {}
            }
        }
    }

    fn begin_chunk(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_in_chunk, true) {
            let listeners = &self.committer.transactor.ledger.attempt.place.run.listeners;
            listeners.iter().try_for_each(|listener| listener.before_chunk(self.context)).at("a listener")?;
        }
        Ok(())
    }

    /// Processes a frame on this thread, and commits each chunk before the next is begun.
    fn take_in_order(&mut self, cursor: &mut Cursor) -> Result<(), Setback> {
        while !cursor.is_at_end() {
            if !self.is_in_chunk {
                self.context.stop.check()?;
            }
            self.begin_chunk()?;
            let batch = self.process_in_order(cursor);
            let was_cut_off = batch
                .failure
                .as_ref()
                .is_some_and(|error| matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Transient));
            let held = self.committer.hold(batch);
            if was_cut_off && self.manner.keeps_answers && self.context.is_stopping() {
                self.committer.commit_finished_records(&self.pipeline.checkpoints()?)?;
            }
            held?;
            self.is_in_chunk = !self.committer.has_whole_chunk();
            let processors =
                (!self.is_in_chunk).then(|| self.pipeline.checkpoints()).transpose().map_err(Setback::Clean)?;
            self.committer.write_if_due(processors.as_ref())?;
        }
        Ok(())
    }

    fn process_in_order(&mut self, cursor: &mut Cursor) -> crate::item::Batch {
        let end =
            self.committer.held.counter.end_of_open_chunk(&cursor.frame, cursor.record).min(cursor.frame.records.len());
        let (transactor, context, chunk) = (&mut self.committer.transactor, self.context, self.chunk);
        let (tries, mut retries) = (transactor.tries, 0);
        let batch = cursor.next_batch(
            end,
            Default::default(),
            &mut InOrder {
                pipeline: &mut self.pipeline,
                router: &mut self.router,
                bind: &mut |fields| bind(transactor, chunk, fields),
                retry: &mut tries.for_each_call(context, &mut retries),
                stop: context.stop.patient(),
            },
        );
        transactor.ledger.count_retries(retries);
        batch
    }

    fn end_input(&mut self, bookmark: &Bookmark, values: &Context) -> Result<(), Setback> {
        if self.manner.is_chunk_by_chunk {
            self.begin_chunk()?;
        }
        if self.committer.transactor.role.reads {
            self.context.values.lock().merge(values);
        }
        let processors = self.pipeline.checkpoints()?;
        if self.router.is_none() {
            // With no item to tell the fields, a header that fits is written, and one that doesn't is no fault.
            self.router = self
                .pipeline
                .guess_output()
                .and_then(|fields| bind(&mut self.committer.transactor, self.chunk, fields).ok());
        }
        // A program that ends badly must not leave a step that only has to publish.
        self.pipeline.close()?;
        self.committer.end_input(bookmark, &processors)
    }
}
