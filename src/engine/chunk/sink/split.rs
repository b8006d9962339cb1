//! A file writer with `split`.

use std::time::{Duration, Instant};

use super::{
    file::{FileWriter, refuse_or_fail},
    protocol::{Binding, Sink, Staging},
};
use crate::{
    domain::Result,
    engine::{
        chunk::{commit::Commit, held::Portion, split::Parts, staged::StagedFile},
        publication::Publication,
    },
    item::{Fields, router::Delivery},
    store::FEW_FILES,
};

/// A commit writes to every file that has grown. Past a few files, it waits until that is a small part of the time.
const LEAST_WAIT: Duration = Duration::from_millis(200);
const WAIT_FOR_EACH_FILE: Duration = Duration::from_micros(100);

pub(in crate::engine::chunk) struct SplitSink {
    pub writer: FileWriter,
    pub index: StagedFile,
    pub parts: Parts,
    /// False beside a table or a custom writer, whose commits are not to be kept waiting.
    pub may_delay_commits: bool,
    pub last_commit: Instant,
}

impl Sink for SplitSink {
    fn bind(&mut self, fields: &Fields, _: &Commit) -> Result<Vec<Binding>> {
        let (names, encoder) = self.writer.begin(fields)?;
        let delivery = Delivery::Bytes(self.parts.splitting.encoder(fields, encoder)?);
        Ok(vec![Binding { writer: self.writer.place, names, delivery }])
    }

    fn stage(&mut self, portion: &mut Portion, staging: &mut Staging) -> Result<()> {
        let Self { writer, parts, .. } = self;
        let index = &mut staging.next.files[writer.number];
        parts.settle(index);
        refuse_or_fail(portion, writer.place, |encoded| parts.add(encoded, &writer.header, &*writer.format, index))?;
        parts.make_room()
    }

    fn wants_commit(&self) -> bool {
        let files = self.parts.changed_files();
        let is_due = || self.last_commit.elapsed() >= LEAST_WAIT.max(WAIT_FOR_EACH_FILE * files as u32);
        !self.may_delay_commits || files <= FEW_FILES || is_due()
    }

    fn flush(&mut self, staging: &mut Staging) -> Result<()> {
        self.parts.flush(&mut self.index, &mut staging.next.files[self.writer.number])?;
        self.last_commit = Instant::now();
        Ok(())
    }

    fn split_files(&mut self, last: &Commit) -> Option<u64> {
        self.parts.settle(&last.files[self.writer.number]);
        Some(self.parts.count())
    }

    fn finish(&mut self, last: &Commit) -> Result<Option<Publication>> {
        self.parts.settle(&last.files[self.writer.number]);
        self.parts.finish(&*self.writer.format)
    }
}
