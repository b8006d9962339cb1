//! Polls the repository off the drawing thread, and reads again only what may have changed.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    time::{Duration, Instant},
};

use super::{
    actions::refusal_text,
    catalog::Catalog,
    event::Event,
    snapshot::{Extra, Log, LogLine, Page, Pick, Query, Selection, Snapshot},
    tree::{Records, Tree},
};
use crate::{
    domain::{JobExecution, Result, Status, now, planner},
    engine::guards,
    repository::{Filter, Repository, Tables, Towards},
    schedule::{Overview, Roster},
};

const POLL: Duration = Duration::from_millis(250);
const LOOK_AT_FILES: Duration = Duration::from_secs(1);
const RECENT_STATUSES: usize = 12;
/// How many executions a page holds on each side of the selected one, and how near its end the selection may come.
const PAGE_SIDE: usize = 150;
const PAGE_MARGIN: usize = 75;
const SKIPS: usize = 5000;
const WARNINGS_AT_A_GLANCE: u32 = 3;
const SKIPS_AT_A_GLANCE: usize = 5;
const LOG_ENTRIES_AT_A_GLANCE: usize = 20;
const LOG_LINES: usize = 200_000;
const LOG_BYTES: usize = 32 << 20;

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
            let (launched, seen) = repository.read(|tables| Ok((tables.jobs()?, tables.seen_schedules()?)))?;
            let scheduled: Vec<_> = seen.into_iter().filter_map(|(name, seen)| Some((name, seen.file?))).collect();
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
            let mut jobs = self.catalog.jobs(&self.launched);
            for job in &mut jobs {
                job.recent = tables.recent_statuses(&job.name, RECENT_STATUSES)?;
            }
            (self.snapshot.jobs, self.snapshot.running) = (Arc::new(jobs), tables.running()?.len());
            self.snapshot.overview = Arc::new(Overview::of(tables, &self.roster, None)?);
        }
        let execution = resolve(tables, &query.selection)?;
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

    fn show_file(&mut self) {
        let snapshot = &mut self.snapshot;
        let file = snapshot.job_row(snapshot.job.as_deref()).and_then(|job| job.file.as_ref());
        let checked = file.and_then(|file| file.checked.as_ref().ok());
        snapshot.definition = checked.map(|checked| checked.definition.clone()).unwrap_or_default();
        snapshot.tree = Arc::new(Tree::build(&snapshot.definition.outline, None, &Records::default()));
        (snapshot.execution, snapshot.restart, snapshot.file_has_changed) = (None, None, false);
    }

    fn watch(&mut self, tables: &Tables, execution: JobExecution, is_another: bool) -> Result<()> {
        if is_another {
            let earlier = tables.history(execution.instance_id, execution.id, false)?;
            self.snapshot.definition = Arc::new(tables.definition(execution.definition_id)?);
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

        let current = self.catalog.file(&execution.file).map(|file| file.checked.as_ref());
        let has_changed = current.is_some_and(|file| !file.is_ok_and(|file| file.definition.source == stored.source));
        let outline = &current.and_then(Result::ok).map_or(stored, |file| &file.definition).outline;
        self.snapshot.restart = match execution.status {
            Status::Failed | Status::Stopped => {
                Some(match guards::check_restart(tables, &execution, outline.restartable)? {
                    Err(refusal) => Err(refusal_text(&refusal)),
                    Ok(()) if current.is_some_and(|file| file.is_err()) => {
                        Err("the job file is now invalid; r says why".into())
                    }
                    Ok(()) => {
                        let history = self.records.history();
                        let plan = planner::plan(outline, execution.restart_position.as_deref(), &history, &decisions);
                        let changed = if has_changed { "; the job file has changed" } else { "" };
                        Ok(plan.describe(&history) + changed)
                    }
                })
            }
            _ => None,
        };
        (self.snapshot.execution, self.snapshot.file_has_changed) = (Some(execution), has_changed);
        Ok(())
    }

    fn fetch_extra(&mut self, tables: &Tables, extra: &Extra) -> Result<()> {
        (self.snapshot.skips, self.snapshot.warnings, self.snapshot.grid) = (Vec::new(), Vec::new(), HashMap::new());
        (self.snapshot.slot_cause, self.snapshot.foresight) = (None, None);
        let id = self.snapshot.execution.as_ref().map_or(0, |execution| execution.id);
        match extra {
            Extra::SlotCause(id) => {
                self.snapshot.slot_cause = tables.execution(*id)?.and_then(|failed| failed.exit_message)
            }
            Extra::Foresight(draft) => {
                let foreseen = self.catalog.job(&draft.file).map(|job| draft.foresee(tables, job));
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
            Extra::Skips { step } => self.snapshot.skips = tables.skips(id, step.as_deref(), SKIPS)?,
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
            keep_end(log);
        }
    }
}

fn keep_end(log: &mut Log) {
    let mut bytes = 0;
    let fits = |line: &&Arc<LogLine>| {
        bytes += line.text.len();
        bytes <= LOG_BYTES
    };
    let excess = log.lines.len() - log.lines.iter().rev().take(LOG_LINES).take_while(fits).count();
    log.lines.drain(..excess);
    log.dropped += excess;
}

/// A pick that finds nothing, such as a purged execution, falls back to the job's newest.
fn resolve(tables: &Tables, selection: &Selection) -> Result<Option<JobExecution>> {
    let Selection { job, pick, filter } = selection;
    let newest = |filter: Filter| Result::<_>::Ok(tables.executions(&Filter { limit: 1, ..filter })?.pop());
    let failure = |before| newest(Filter { status: Some(Status::Failed), before, ..Filter::default() });
    let found = match (*pick, job) {
        (Pick::Id(id), _) => tables.execution(id)?,
        (Pick::FailureBefore(id), _) => failure(Some(id))?.map_or_else(|| failure(None), |found| Ok(Some(found)))?,
        (Pick::Newest, Some(job)) => tables.page(job, filter, i64::MAX, Towards::Older, 1)?.pop(),
        (Pick::Oldest, Some(job)) => tables.page(job, filter, 0, Towards::Newer, 1)?.pop(),
        (_, None) => None,
    };
    found.map_or_else(|| newest(Filter { job: job.as_deref(), ..Filter::default() }), |found| Ok(Some(found)))
}

fn page_around(tables: &Tables, execution: &JobExecution, filter: &str) -> Result<Page> {
    let mut rows = tables.page(&execution.job, filter, execution.id, Towards::Newer, PAGE_SIDE)?;
    let older = tables.page(&execution.job, filter, execution.id + 1, Towards::Older, PAGE_SIDE)?;
    let (has_newer, has_older) = (rows.len() == PAGE_SIDE, older.len() == PAGE_SIDE);
    rows.reverse();
    rows.extend(older);
    Ok(Page { rows, has_newer, has_older })
}

fn covers(page: &Page, id: i64) -> bool {
    page.position(id).is_some_and(|at| {
        (!page.has_newer || at >= PAGE_MARGIN) && (!page.has_older || at + PAGE_MARGIN < page.rows.len())
    })
}
