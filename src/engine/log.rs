//! A step's log: masked, stored in blocks of whole lines, and capped.

use std::{
    collections::{HashSet, VecDeque},
    sync::{Arc, Once, Weak},
};

use parking_lot::Mutex;

use super::journal::{Journal, Request};
use crate::{
    domain::{Secrets, text::grouped},
    process::Log,
};

/// Of a longer log, the start and the end are kept.
const HEAD_BYTES: usize = 9 << 20;
const TAIL_BYTES: usize = 1 << 20;
const BLOCK_BYTES: usize = 64 << 10;
/// Further warnings of a step go to its log alone.
const MAX_WARNINGS: usize = 100;

/// The logs that are open, so that what they hold can be stored every moment.
#[derive(Default)]
pub(super) struct Logs(Mutex<Vec<Weak<StepLog>>>);

impl Logs {
    pub fn open(&self, step: Option<&str>, journal: &Arc<dyn Journal>, secrets: &Secrets) -> Arc<StepLog> {
        let log = Arc::new(StepLog {
            step: step.map(String::from),
            journal: journal.clone(),
            secrets: secrets.clone(),
            buffer: Mutex::default(),
            warnings: Mutex::default(),
            listener_failure: Once::new(),
        });
        self.0.lock().push(Arc::downgrade(&log));
        log
    }

    pub fn flush(&self) {
        let open: Vec<Arc<StepLog>> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        open.iter().for_each(|log| log.store_lines(&mut log.buffer.lock()));
    }

    pub fn close(&self, log: &Arc<StepLog>) {
        self.0.lock().retain(|open| open.strong_count() > 0 && !std::ptr::eq(open.as_ptr(), &**log));
        log.finish();
    }
}

pub(super) struct StepLog {
    step: Option<String>,
    journal: Arc<dyn Journal>,
    secrets: Secrets,
    buffer: Mutex<Buffer>,
    /// Those given so far, so that none is given twice.
    warnings: Mutex<HashSet<String>>,
    /// A listener may fail for every chunk, and only its first failure marks the execution.
    listener_failure: Once,
}

#[derive(Default)]
struct Buffer {
    pending: Vec<u8>,
    stored: usize,
    tail: VecDeque<u8>,
    left_out: u64,
}

impl StepLog {
    fn store(&self, text: String) {
        // A log that can't be stored mustn't fail the work; a broken repository shows at the next save.
        let _ = self.journal.record(&Request::Log { step: self.step.clone(), text });
    }

    /// Masks and stores whole lines. An endless line is broken, but never inside a secret.
    fn store_lines(&self, buffer: &mut Buffer) {
        let whole = memchr::memrchr(b'\n', &buffer.pending).map_or(0, |at| at + 1);
        let held_back = self.secrets.longest() + 1024;
        let text = if whole > 0 {
            self.secrets.mask(&String::from_utf8_lossy(buffer.pending.drain(..whole).as_slice()))
        } else if buffer.pending.len() > BLOCK_BYTES + held_back {
            let mut text = self.secrets.mask(&String::from_utf8_lossy(&buffer.pending));
            buffer.pending = text.split_off(text.floor_char_boundary(text.len().saturating_sub(held_back))).into();
            text + "\n"
        } else {
            return;
        };
        buffer.stored += text.len();
        self.store(text);
        if buffer.stored >= HEAD_BYTES {
            buffer.tail.extend(std::mem::take(&mut buffer.pending));
            self.store("[the log is over its cap of 10 MiB: its last part follows when the step ends]\n".into());
        }
    }

    /// Stores everything that is held back.
    pub fn finish(&self) {
        let buffer = &mut *self.buffer.lock();
        let mut rest: Vec<u8> = buffer.tail.drain(..).chain(buffer.pending.drain(..)).collect();
        if buffer.left_out > 0 {
            // The tail starts in mid-line, and so perhaps inside a secret.
            let cut = memchr::memchr(b'\n', &rest)
                .filter(|at| *at < BLOCK_BYTES)
                .map_or(self.secrets.longest(), |at| at + 1)
                .min(rest.len());
            let left_out = std::mem::take(&mut buffer.left_out) + cut as u64;
            rest.splice(..cut, format!("[{} bytes were left out here]\n", grouped(left_out)).into_bytes());
        }
        if !rest.is_empty() {
            self.store(self.secrets.mask(String::from_utf8_lossy(&rest).trim_end_matches('\n')) + "\n");
        }
    }
}

impl Log for StepLog {
    fn write(&self, bytes: &[u8]) {
        let buffer = &mut *self.buffer.lock();
        if buffer.stored >= HEAD_BYTES {
            buffer.tail.extend(bytes);
            let excess = buffer.tail.len().saturating_sub(TAIL_BYTES);
            buffer.tail.drain(..excess);
            buffer.left_out += excess as u64;
        } else {
            buffer.pending.extend_from_slice(bytes);
            if buffer.pending.len() > BLOCK_BYTES {
                self.store_lines(buffer);
            }
        }
    }

    fn warn(&self, warning: &str) {
        let mut given = self.warnings.lock();
        if given.contains(warning) {
            return;
        }
        self.line(&format!("warning: {warning}"));
        if given.len() < MAX_WARNINGS {
            given.insert(warning.into());
            let _ = self.journal.record(&Request::Warn { step: self.step.clone(), text: self.mask(warning) });
        }
    }

    fn listener_failed(&self, error: &str) {
        self.line(error);
        let place = self.step.as_ref().map(|step| format!("step {step}: ")).unwrap_or_default();
        self.listener_failure.call_once(|| drop(self.journal.record(&Request::ListenerFailed(place + error))));
    }

    fn mask(&self, text: &str) -> String {
        self.secrets.mask(text)
    }
}
