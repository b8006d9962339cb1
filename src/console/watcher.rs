//! Polls the repository off the drawing thread, and reads again only what may have changed.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    time::{Duration, Instant},
};

use super::{
    advice::{Advice, Situation},
    catalog::{Catalog, JobRow, RECENT_RUNS},
    editor,
    event::Event,
    paging::{PAGE_MARGIN, covers, page_around, resolve},
    records::Records,
    skip_groups,
    snapshot::{Extra, LogLine, Query, Snapshot},
    tree::Tree,
    usual,
};
use crate::{
    definition::briefs,
    domain::{JobExecution, Result, Status, now},
    repository::{Definition, Repository, Tables, Unfinished},
    schedule::{Overview, Roster},
};

const POLL: Duration = Duration::from_millis(250);
const LOOK_AT_FILES: Duration = Duration::from_secs(1);
/// Of so many failed steps, the files are looked at.
const BAD_LINES: usize = 100;
const SKIPS: usize = 5000;
const WARNINGS_AT_A_GLANCE: u32 = 3;
const SKIPS_AT_A_GLANCE: usize = 20;
const LOG_ENTRIES_AT_A_GLANCE: usize = 40;

pub(super) struct Watcher {
    repository: Arc<Repository>,
    catalog: Catalog,
    looked_at_files: Option<Instant>,
    launched: Vec<(String, PathBuf)>,
    /// The jobs whose schedules a look has seen, with their files.
    scheduled: Vec<(String, PathBuf)>,
    roster: Roster,
    /// The minute of the overview. Slots fall on whole ones.
    minute: i64,
    data_version: Option<i64>,
    /// The last answer, which the next one starts from.
    snapshot: Snapshot,
    records: Records,
    revision: i64,
    /// The last log entry that the snapshot holds.
    log_position: i64,
}

impl Watcher {
    pub fn new(repository: Arc<Repository>, catalog: Catalog) -> Self {
        Self {
            repository,
            catalog,
            looked_at_files: None,
            launched: Vec::new(),
            scheduled: Vec::new(),
            roster: Roster::default(),
            minute: 0,
            data_version: None,
            snapshot: Snapshot::default(),
            records: Records::default(),
            revision: 0,
            log_position: 0,
        }
    }

    /// The thread ends when the sender is dropped.
    pub fn spawn(mut self, mut query: Query, events: Sender<Event>) -> Sender<Query> {
        let (sender, queries) = mpsc::channel();
        std::thread::spawn(move || {
            loop {
                let began = Instant::now();
                // After an error nothing that was half read is trusted.
                let polled = self.poll(&query).inspect_err(|_| (self.data_version, self.snapshot) = Default::default());
                let _ = events.send(Event::Polled(polled.map_err(|error| error.to_string())));
                // A slow query is repeated less often, so that watching never takes much from the runs.
                match queries.recv_timeout(POLL.max(began.elapsed() * 5).min(POLL * 20)) {
                    Ok(next) => query = queries.try_iter().last().unwrap_or(next),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        sender
    }

    /// None if nothing has changed.
    fn poll(&mut self, query: &Query) -> Result<Option<Box<Snapshot>>> {
        let repository = self.repository.clone();
        let has_recovered = repository.recover()?;
        let version = Some(repository.data_version()?);
        let mut has_changed = std::mem::replace(&mut self.data_version, version) != version || has_recovered;
        let mut has_other_schedules = false;
        if has_changed {
            let (launched, scheduled) = repository.read(|tables| Ok((tables.jobs()?, tables.seen_files()?)))?;
            has_other_schedules = scheduled != self.scheduled;
            (self.launched, self.scheduled) = (launched, scheduled);
        }
        if has_changed || self.looked_at_files.is_none_or(|then| then.elapsed() >= LOOK_AT_FILES) {
            let watched = self.snapshot.execution.as_ref().map(|execution| &execution.file);
            let named = self.launched.iter().chain(&self.scheduled).map(|(_, file)| file).chain(watched);
            if self.catalog.refresh(named) || has_other_schedules {
                (self.roster, has_changed) = (self.catalog.roster(&self.scheduled), true);
            }
            self.looked_at_files = Some(Instant::now());
        }
        let minute = now().timestamp() / 60;
        has_changed |= std::mem::replace(&mut self.minute, minute) != minute && !self.roster.jobs.is_empty();
        if !has_changed && *query == self.snapshot.query {
            return Ok(None);
        }
        repository.read(|tables| self.answer(tables, query, has_changed))?;
        Ok(Some(Box::new(self.snapshot.clone())))
    }

    fn answer(&mut self, tables: &Tables, query: &Query, has_changed: bool) -> Result<()> {
        if has_changed {
            self.snapshot.overview = Arc::new(Overview::of(tables, &self.roster, None)?);
            (self.snapshot.jobs, self.snapshot.running) = (Arc::new(self.jobs(tables)?), tables.running()?.len());
        }
        let execution = resolve(tables, &query.selection, &self.snapshot.jobs)?;
        let named = self.snapshot.job_row(query.selection.job.as_deref()).or(self.snapshot.jobs.first());
        let job = execution.as_ref().map(|execution| &execution.job).or(named.map(|job| &job.name)).cloned();
        let id = execution.as_ref().map(|execution| execution.id);
        let is_another = id != self.snapshot.execution.as_ref().map(|shown| shown.id) || job != self.snapshot.job;

        let filter = &query.selection.filter;
        let is_same_list = job == self.snapshot.job && *filter == self.snapshot.query.selection.filter;
        if has_changed || !is_same_list || (is_another && !id.is_some_and(|id| covers(&self.snapshot.page, id))) {
            let page = execution.as_ref().map(|execution| page_around(tables, execution, filter)).transpose()?;
            self.snapshot.page = Arc::new(page.unwrap_or_default());
        }
        self.snapshot.job = job;
        if has_changed || is_another {
            match execution {
                Some(execution) => self.watch(tables, execution, is_another)?,
                None => self.show_file(),
            }
        }
        if is_another || query.extra != self.snapshot.query.extra {
            (self.snapshot.log, self.log_position) = (Arc::default(), 0);
        }
        self.snapshot.query = query.clone();
        self.fetch_extra(tables, &query.extra)
    }

    fn jobs(&self, tables: &Tables) -> Result<Vec<JobRow>> {
        let mut jobs = self.catalog.jobs(&self.launched);
        let unalerted = self.snapshot.overview.jobs.iter().filter(|standing| standing.failed_call().is_some());
        let unalerted: HashSet<&String> = unalerted.map(|standing| &standing.job).collect();
        for job in &mut jobs {
            job.recent = tables.recent_runs(&job.name, RECENT_RUNS)?;
            let last = job.recent.first();
            job.has_failed_listener =
                last.is_some_and(|last| last.has_failed_listener) || unalerted.contains(&job.name);
            let ended = |status: Status| u64::from(last.is_some_and(|last| last.status == status));
            job.unfinished = match last.is_some() && job.is_restartable() {
                true => tables.unfinished(&job.name)?,
                // Nothing of it awaits a restart, but a failure stays in sight until the next run.
                false => Unfinished { failed: ended(Status::Failed), stopped: ended(Status::Stopped) },
            };
        }
        Ok(jobs)
    }

    fn show_definition(&mut self, definition: Arc<Definition>) {
        if definition.source != self.snapshot.definition.source {
            self.snapshot.briefs = Arc::new(briefs(&definition.source));
        }
        self.snapshot.definition = definition;
    }

    fn show_file(&mut self) {
        let file = self.snapshot.job_row(self.snapshot.job.as_deref()).and_then(|job| job.file.as_ref());
        let checked = file.and_then(|file| file.checked.as_ref().ok());
        self.show_definition(checked.map(|checked| checked.definition.clone()).unwrap_or_default());
        let snapshot = &mut self.snapshot;
        snapshot.tree = Arc::new(Tree::build(&snapshot.definition.outline, None, &Records::default()));
        (snapshot.execution, snapshot.advice, snapshot.file_has_changed) = (None, None, false);
    }

    fn watch(&mut self, tables: &Tables, execution: JobExecution, is_another: bool) -> Result<()> {
        if is_another {
            let earlier = tables.history(execution.instance_id, execution.id, false)?;
            self.show_definition(Arc::new(tables.definition(execution.definition_id)?));
            self.snapshot.usual = Arc::new(usual::before(tables, &execution)?);
            (self.records, self.revision) = (Records::after(earlier), 0);
        }
        let (changed, revision) = tables.steps_changed(execution.id, self.revision)?;
        let decisions = tables.decisions(execution.id)?;
        let is_stale = is_another
            || !changed.is_empty()
            || decisions.len() != self.records.decisions.len()
            || self.snapshot.execution.as_ref() != Some(&execution);
        self.revision = revision;
        self.records.add(changed, &decisions);
        let stored = &self.snapshot.definition;
        if is_stale {
            self.snapshot.tree = Arc::new(Tree::build(&stored.outline, Some(&execution), &self.records));
        }

        let file = self.catalog.file(&execution.file).map(|file| &**file);
        let situation =
            Situation { execution: &execution, stored, file, records: &self.records, decisions: &decisions };
        (self.snapshot.advice, self.snapshot.file_has_changed) =
            (situation.advice(tables)?, situation.file_has_changed());
        if is_stale {
            let failures = self.records.steps.values().filter_map(|step| step.failure.as_ref()?.line.as_ref());
            let in_files = failures.take(BAD_LINES).filter(|bad| editor::text_file(bad, &execution.file).is_some());
            self.snapshot.text_sources = in_files.map(|bad| bad.source.clone()).collect();
        }
        self.snapshot.execution = Some(execution);
        Ok(())
    }

    /// Only its kind is shown, so the steps aren't read.
    fn advice_for_slot(&self, tables: &Tables, execution: &JobExecution) -> Result<Option<Advice>> {
        let (stored, file) =
            (&tables.definition(execution.definition_id)?, self.catalog.file(&execution.file).map(|file| &**file));
        Situation { execution, stored, file, records: &Records::default(), decisions: &[] }.advice(tables)
    }

    fn fetch_extra(&mut self, tables: &Tables, extra: &Extra) -> Result<()> {
        (self.snapshot.skips, self.snapshot.warnings, self.snapshot.grid) = (Vec::new(), Vec::new(), HashMap::new());
        (self.snapshot.slot_cause, self.snapshot.slot_advice, self.snapshot.foresight) = (None, None, None);
        self.snapshot.skip_causes.clear();
        let id = self.snapshot.execution.as_ref().map_or(0, |execution| execution.id);
        match extra {
            Extra::SlotCause(id) => {
                if let Some(failed) = tables.execution(*id)? {
                    self.snapshot.slot_advice = self.advice_for_slot(tables, &failed)?;
                    self.snapshot.slot_cause = failed.exit_message;
                }
            }
            Extra::Foresight(draft) => {
                let foreseen = self
                    .catalog
                    .job(&draft.file)
                    .map(|job| draft.foresee(tables, job, self.catalog.profile.as_deref()));
                self.snapshot.foresight = foreseen.map(|foreseen| foreseen.map_err(|fault| fault.to_string()));
            }
            _ if self.snapshot.execution.is_none() => {}
            Extra::Nothing => {}
            Extra::Glance { step } => {
                self.snapshot.warnings = tables.warnings(id, step.as_deref(), WARNINGS_AT_A_GLANCE)?;
                self.snapshot.skips = tables.skips(id, step.as_deref(), SKIPS_AT_A_GLANCE)?;
                if self.log_position == 0 {
                    self.log_position = tables.log_entry_before_last(id, step.as_deref(), LOG_ENTRIES_AT_A_GLANCE)?;
                }
                self.read_log(tables, id, step.as_deref())?;
            }
            Extra::Skips { step, with_causes } => {
                self.snapshot.skips = tables.skips(id, step.as_deref(), SKIPS)?;
                self.snapshot
                    .skip_causes
                    .extend(self.snapshot.skips.iter().filter(|_| *with_causes).map(skip_groups::cause));
            }
            Extra::Log { step } => self.read_log(tables, id, step.as_deref())?,
            Extra::Grid => {
                let page = &self.snapshot.page;
                let first = page.position(id).unwrap_or(0).saturating_sub(PAGE_MARGIN);
                for execution in page.rows.iter().skip(first).take(2 * PAGE_MARGIN) {
                    self.snapshot.grid.insert(execution.id, tables.steps_outside_partitions(execution.id)?);
                }
            }
        }
        Ok(())
    }

    fn read_log(&mut self, tables: &Tables, execution_id: i64, step: Option<&str>) -> Result<()> {
        loop {
            let entries = tables.logs(execution_id, step, self.log_position, 100)?;
            let Some(last) = entries.last() else { return Ok(()) };
            self.log_position = last.id;
            let log = Arc::make_mut(&mut self.snapshot.log);
            for entry in entries {
                let step: Option<Arc<str>> = entry.step.map(Arc::from);
                let line = |text: &str| Arc::new(LogLine { time: entry.time, step: step.clone(), text: text.into() });
                log.lines.extend(entry.text.lines().map(line));
            }
            log.keep_end();
        }
    }
}
