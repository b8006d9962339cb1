//! Takes a pass's entries in input order, and writes them as sorted runs, on another thread while more come.

use std::{ops::Range, path::PathBuf, thread::JoinHandle};

use super::{
    blocking::{Collector, EXPECTED_KEYS, Intake},
    entry::entries,
    run_file::RunWriter,
    spill::Spill,
};
use crate::{
    domain::{Error, Result, crash_point, guard},
    item::{Batch, key::Class},
};

/// What it takes to write a run.
struct Scribe {
    collector: Box<dyn Collector>,
    /// None until the first run.
    file: Option<RunWriter>,
}

impl Scribe {
    fn write_run(&mut self, folder: &std::path::Path) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(RunWriter::create(folder)?),
        };
        self.collector.write_sorted(file)?;
        file.end_run()?;
        crash_point("run-written");
        Ok(())
    }
}

enum Background {
    Idle(Scribe),
    Writing(JoinHandle<Result<Scribe>>),
    /// Entries have been lost, so nothing more may be counted as spilled.
    Failed(Error),
}

pub(crate) struct Spiller {
    folder: PathBuf,
    filling: Box<dyn Collector>,
    background: Background,
    limit: usize,
    is_numbered: bool,
    numbered: Vec<u8>,
}

impl Spiller {
    /// It keeps within half of `memory`; the other half is for the merge that may feed it.
    pub fn new(intake: &Intake, folder: PathBuf, memory: usize) -> Self {
        Self {
            folder,
            filling: (intake.collector)(),
            background: Background::Idle(Scribe { collector: (intake.collector)(), file: None }),
            limit: intake.best_bytes.min(memory / 4),
            is_numbered: intake.is_numbered,
            numbered: Vec::new(),
        }
    }

    /// Fails at the first row whose key can't be compared with those before it.
    pub fn check_classes(batch: &Batch, rows: Range<usize>, spill: &mut Spill) -> Result<()> {
        let share = batch.rows.routed.share(0);
        for place in share.find(rows) {
            for (key, (code, known)) in share.bytes(place..place + 1).iter().zip(&mut spill.classes).enumerate() {
                if *code == 0 || *code == Class::code(*known) {
                    continue;
                }
                if let (Some(before), Some(now)) = (*known, Class::from_code(*code)) {
                    let name = spill.layout.as_ref().map_or("", |layout| &layout.keys[key]);
                    let fault = format!(
                        "`{name}` has mixed types: it is {} here, and was {} before",
                        now.name(),
                        before.name()
                    );
                    let error = Error::fatal(fault).hint("give it one type, with CAST or the reader's `types`");
                    return Err(error.at_line(batch.place(share.row(place))));
                }
                *known = Class::from_code(*code);
            }
        }
        Ok(())
    }

    pub fn add(&mut self, batch: &Batch, rows: Range<usize>, spill: &mut Spill) -> Result<()> {
        if let Background::Failed(error) = &self.background {
            return Err(error.clone());
        }
        let (share, classes) = (batch.rows.routed.share(0), spill.classes.len());
        let mut entries = share.find(rows).flat_map(|place| entries(&share.bytes(place..place + 1)[classes..]));
        let (mut keys, mut payloads) = (Vec::with_capacity(EXPECTED_KEYS), Vec::with_capacity(EXPECTED_KEYS));
        let mut add_all = || loop {
            keys.clear();
            payloads.clear();
            for (key, payload) in entries.by_ref().take(EXPECTED_KEYS) {
                keys.push(key);
                payloads.push(payload);
            }
            if keys.is_empty() {
                return Ok(());
            }
            self.filling.expect(&keys);
            keys.iter().zip(&payloads).try_for_each(|(key, payload)| self.add_entry(key, payload, spill))?;
        };
        add_all().inspect_err(|error| self.fail(error))
    }

    #[inline(always)]
    fn add_entry(&mut self, key: &[u8], payload: &[u8], spill: &mut Spill) -> Result<()> {
        if self.is_numbered {
            self.numbered.clear();
            self.numbered.extend_from_slice(payload);
            self.numbered.extend_from_slice(&spill.entries.to_le_bytes());
        }
        self.filling.add(key, if self.is_numbered { &self.numbered } else { payload })?;
        spill.entries += 1;
        if self.filling.bytes() >= self.limit { self.begin_run() } else { Ok(()) }
    }

    fn fail(&mut self, error: &Error) {
        let _ = self.await_scribe();
        self.background = Background::Failed(error.clone());
    }

    fn await_scribe(&mut self) -> Result<Scribe> {
        match std::mem::replace(&mut self.background, Background::Failed(Error::fatal("a run was not written"))) {
            Background::Idle(scribe) => Ok(scribe),
            Background::Writing(thread) => thread.join().unwrap_or_else(|_| Err(Error::fatal("a run was not written"))),
            Background::Failed(error) => Err(error),
        }
    }

    fn begin_run(&mut self) -> Result<()> {
        let (mut scribe, folder) = (self.await_scribe()?, self.folder.clone());
        std::mem::swap(&mut scribe.collector, &mut self.filling);
        let write = move || guard(|| scribe.write_run(&folder)).map(|()| scribe);
        self.background = Background::Writing(std::thread::Builder::new().name("spiller".into()).spawn(write)?);
        Ok(())
    }

    /// Writes all that it holds, and counts it in the spill.
    pub fn flush(&mut self, spill: &mut Spill) -> Result<()> {
        let flushed = self.await_scribe().and_then(|mut scribe| {
            if self.filling.bytes() > 0 {
                std::mem::swap(&mut scribe.collector, &mut self.filling);
                scribe.write_run(&self.folder)?;
                std::mem::swap(&mut scribe.collector, &mut self.filling);
            }
            if let Some(file) = &mut scribe.file {
                let runs = file.count_in(spill);
                spill.runs.extend(runs);
            }
            self.background = Background::Idle(scribe);
            Ok(())
        });
        flushed.inspect_err(|error| self.fail(error))
    }
}

impl Drop for Spiller {
    /// No file may appear after the step has tidied up.
    fn drop(&mut self) {
        let _ = self.await_scribe();
    }
}
