//! Gets a step ready to go on from its last commit: its database, its files and its sinks.

use std::{
    cell::{LazyCell, RefCell},
    path::{Path, PathBuf},
    rc::Rc,
    time::Instant,
};

use super::{
    commit::{Commit, Fingerprints, StepCheckpoint},
    database::TargetDatabase,
    guards::Needs,
    saver::enter_in_record,
    send_journal::{CountedJournal, SendJournal},
    sink::{
        CustomSink, FileSink, FileWriter, RejectsSink, ResubmitSink, SendingRules, ServiceSink, Sink, SplitSink,
        TableSink,
    },
    skipping::Skipping,
    split::{Parts, Targets},
    staged::FilePlan,
};
use crate::{
    domain::{Result, crash_point},
    engine::{attempt::Attempt, journal::Urgency, publication::anchor},
    item::{
        Chunk, ItemWriter, StepContext,
        writer::{Destination, Selection, Service, Splitting, TableWriter},
    },
};

/// A step's writers by their kind, each with its place in the list.
#[derive(Default)]
pub(super) struct Writers {
    pub tables: Vec<(usize, TableWriter)>,
    /// None is `discard`.
    others: Vec<(usize, Option<Box<dyn ItemWriter>>)>,
    service: Option<(usize, Box<dyn Service>)>,
    files: Vec<(PathBuf, FileWriter, Option<Splitting>)>,
}

impl Writers {
    pub fn build(options: &Chunk, context: &StepContext) -> Result<Self> {
        let mut writers = Self::default();
        for (place, route) in options.write.iter().enumerate() {
            let options = &route.writer.options;
            match options.destination(context)? {
                Destination::Table(table) => writers.tables.push((place, *table)),
                Destination::Custom(component) => writers.others.push((place, Some(component))),
                Destination::Service(service) => writers.service = Some((place, service)),
                Destination::Nowhere => writers.others.push((place, None)),
                Destination::File(target, format) => {
                    let selection = Selection::new(options.fields(), context.scope())?;
                    let (number, format) = (writers.files.len(), format.into());
                    let split = options.split().zip(options.path());
                    let splitting = split.map(|(split, path)| Splitting::new(split, path, context)).transpose()?;
                    let writer = FileWriter { place, number, format, selection, header: Vec::new() };
                    writers.files.push((target, writer, splitting));
                }
            }
        }
        Ok(writers)
    }

    pub fn targets(&self) -> impl Iterator<Item = PathBuf> {
        self.files.iter().map(|(target, ..)| target.clone())
    }
}

/// In the order in which they stage: first those that may refuse a row, and of those the ones that can take rows back.
pub(super) struct StepSinks {
    writers: Vec<Box<dyn Sink>>,
    /// The rejects, and the records to resubmit.
    skips: Vec<Box<dyn Sink>>,
}

impl StepSinks {
    /// With the writers only for the pass that writes.
    pub fn for_pass(&mut self, writes: bool) -> Vec<&mut dyn Sink> {
        let writers = self.writers.iter_mut().filter(|_| writes);
        writers.chain(&mut self.skips).map(|sink| &mut **sink as &mut dyn Sink).collect()
    }
}

/// The commit to go on from, with the step context set to match it.
pub(super) fn starting_point(
    last: Option<Commit>,
    now: &Fingerprints,
    attempt: &Attempt,
    options: &Chunk,
) -> Result<Commit> {
    let mut start = match last {
        Some(last) => last.require_same_job(now).map(|()| last)?,
        None => {
            let mut context = attempt.values.lock().clone();
            options.sums.keys().for_each(|name| context.set(name, 0));
            Commit { fingerprints: now.clone(), context, ..Commit::default() }
        }
    };
    // Rollbacks and retries are counted between commits, so the record may know of more.
    let recorded = attempt.update(|record| record.totals);
    start.totals.rollback_count = start.totals.rollback_count.max(recorded.rollback_count);
    start.totals.retry_count = start.totals.retry_count.max(recorded.retry_count);
    start.skips.clear();
    attempt.values.lock().merge(&start.context);
    Ok(start)
}

pub(super) struct Opening<'o> {
    pub attempt: &'o Attempt,
    pub context: &'o StepContext,
    pub writers: Writers,
    pub database: Option<TargetDatabase>,
    pub skipping: &'o Skipping,
    /// From this pass on, the items are groups.
    pub first_grouped_pass: Option<usize>,
    /// For a step that spills.
    pub spill_folder: Option<PathBuf>,
    /// Where files for a server are staged.
    pub scratch: &'o Path,
    pub needs: Needs<'o>,
    pub sending: SendingRules,
}

impl Opening<'_> {
    /// Opens every staged file at its committed length, and counts it in `start`.
    pub fn open(self, stored: &mut StepCheckpoint, start: &mut Commit) -> Result<StepSinks> {
        let run = &self.attempt.place.run;
        let mark = format!("{}-{}", &stored.token[..12], run.attempt);
        let plan = |target: PathBuf, earlier| {
            let anchor = anchor(&target, self.scratch);
            FilePlan::new(target, &anchor, earlier, &mark, run.is_remote())
        };
        let plan_file = |(target, writer, splitting): &(PathBuf, FileWriter, Option<Splitting>)| {
            let mut planned = plan(target.clone(), start.files.get(writer.number).cloned());
            planned.file.is_index = splitting.is_some();
            planned
        };
        let files: Vec<_> = self.writers.files.iter().map(plan_file).collect();
        let rejects = self.skipping.rejects.clone().map(|target| plan(target, start.rejects.clone()));
        let resubmit = self.skipping.resubmit.clone().map(|target| plan(target, start.resubmit.clone()));
        self.record_names(files.iter().chain(&rejects).chain(&resubmit), stored, start)?;
        self.create_journal(stored)?;

        let has_custom_writer = self.writers.others.iter().any(|(_, component)| component.is_some());
        let may_delay_commits = self.database.is_none() && !has_custom_writer && self.writers.service.is_none();
        let [refusing, others] = open_files(self.writers.files, &files, may_delay_commits, &self.needs, self.context)?;
        let mut writers: Vec<Box<dyn Sink>> = Vec::new();
        writers.extend(self.database.map(|database| Box::new(TableSink::new(database, self.writers.tables)) as _));
        writers.extend(refusing);
        if let Some((service, path)) = self.writers.service.zip(stored.scratch.journal.clone()) {
            let journal = start.journal.get_or_insert(CountedJournal { path, ..CountedJournal::default() });
            writers.push(Box::new(ServiceSink::new(service, self.sending, journal, &stored.token, self.context)?));
        }
        for (number, (place, component)) in self.writers.others.into_iter().enumerate() {
            writers.push(Box::new(CustomSink::new(place, number, component, self.context)));
        }
        writers.extend(others);
        start.files = files.into_iter().map(|plan| plan.file).collect();
        (start.rejects, start.resubmit) = (None, None);
        let mut skips: Vec<Box<dyn Sink>> = Vec::new();
        if let Some(plan) = rejects {
            skips.push(Box::new(RejectsSink::new(plan.open()?, start.rejects.insert(plan.file), &run.facts.secrets)?));
        }
        if let Some(plan) = resubmit {
            skips.push(Box::new(ResubmitSink { file: plan.open()?, first_grouped_pass: self.first_grouped_pass }));
            start.resubmit = Some(plan.file);
        }
        Ok(StepSinks { writers, skips })
    }

    /// Stores the names of all that the step may create before any of it exists, so that it can always be removed.
    /// The commit that is stored with them still names the earlier files, which a restart needs until the next one.
    fn record_names<'f>(
        &self,
        plans: impl Iterator<Item = &'f FilePlan>,
        stored: &mut StepCheckpoint,
        start: &Commit,
    ) -> Result<()> {
        plans.for_each(|plan| stored.scratch.add_file(&plan.file.path, &anchor(&plan.file.target, self.scratch)));
        let new_folder = self.spill_folder.clone().filter(|folder| !stored.scratch.folders.contains(folder));
        stored.scratch.folders.extend(new_folder);
        let sends = self.writers.service.is_some();
        if sends && stored.scratch.journal.is_none() {
            stored.scratch.journal = Some(self.attempt.scratch_path(&format!("batch-tui-{}.sent", stored.token))?);
        }
        stored.commit = start.has_begun().then(|| start.clone());
        self.attempt.set_checkpoint(stored)?;
        enter_in_record(start, self.attempt);
        // A kill can't tell whether the first rows were committed, so they are taken to be until the step knows better.
        self.attempt.update(|record| record.wrote_database |= self.database.is_some() || sends);
        let is_relied_on = self.database.is_some() || self.spill_folder.is_some();
        self.attempt.save(if is_relied_on { Urgency::Durable } else { Urgency::Confirmed }, Vec::new())
    }

    /// Nothing is sent before the token and the journal are sure to outlast a power cut.
    fn create_journal(&self, stored: &mut StepCheckpoint) -> Result<()> {
        let Some(path) = stored.scratch.journal.as_ref().filter(|_| self.writers.service.is_some()) else {
            return Ok(());
        };
        if !std::mem::replace(&mut stored.has_journal, true) {
            SendJournal::create(path)?;
            crash_point("journal-created");
        }
        self.attempt.set_checkpoint(stored)?;
        self.attempt.save(Urgency::Durable, Vec::new())
    }
}

/// Gives the sinks that may refuse a row, and the others.
fn open_files(
    writers: Vec<(PathBuf, FileWriter, Option<Splitting>)>,
    plans: &[FilePlan],
    may_delay_commits: bool,
    needs: &Needs,
    context: &StepContext,
) -> Result<[Vec<Box<dyn Sink>>; 2]> {
    let targets = LazyCell::new(|| Rc::new(RefCell::new(Targets::new(needs.with_inputs_and_outputs(), context))));
    let [mut refusing, mut others]: [Vec<Box<dyn Sink>>; 2] = Default::default();
    for ((_, writer, splitting), plan) in writers.into_iter().zip(plans) {
        let (file, context) = (plan.open()?, context.clone());
        match splitting {
            Some(splitting) => {
                let parts = Parts::open(splitting, &plan.file, plan.earlier_path(), &targets, &context)?;
                let last_commit = Instant::now();
                refusing.push(Box::new(SplitSink { writer, index: file, parts, may_delay_commits, last_commit }));
            }
            None if writer.format.numbered().is_some() => refusing.push(Box::new(FileSink { writer, file, context })),
            None => others.push(Box::new(FileSink { writer, file, context })),
        }
    }
    Ok([refusing, others])
}
