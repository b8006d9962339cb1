//! A writer whose items can't be called back, such as `http`. Its journal sees to it that none is accepted twice.

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{
    custom::no_more_tries,
    protocol::{Binding, Sink, Staging},
};
use crate::{
    domain::{Error, ErrorKind, Result, crash_point},
    engine::{
        chunk::{
            commit::Commit,
            held::{Portion, Slice},
            send_journal::{CountedJournal, Entry, ItemPlace, Outcome, SendJournal},
            skipping::Skipping,
        },
        retry::Tries,
    },
    item::{
        Fields, Row, StepContext,
        router::Delivery,
        writer::{NotAccepted, Service},
    },
};

pub(in crate::engine::chunk) struct SendingRules {
    /// The fields that tell a record from all others. Without any, its number does.
    pub key: Vec<String>,
    pub skipping: Skipping,
    pub tries: Tries,
}

pub(in crate::engine::chunk) struct ServiceSink {
    /// Its place in the step's list.
    writer: usize,
    service: Box<dyn Service>,
    rules: SendingRules,
    journal: SendJournal,
    token: String,
    context: StepContext,
    /// The first row that hasn't been dealt with. A portion may be staged more than once.
    settled: usize,
}

impl ServiceSink {
    pub fn new(
        (writer, service): (usize, Box<dyn Service>),
        rules: SendingRules,
        journal: &CountedJournal,
        token: &str,
        context: &StepContext,
    ) -> Result<Self> {
        let journal = SendJournal::open(journal, &context.stop)?;
        Ok(Self { writer, service, rules, journal, token: token.into(), context: context.clone(), settled: 0 })
    }

    /// The entry that an earlier execution made for this item, or else a new one.
    fn entry_for(&mut self, row: &Row, message: &[u8], counted: &CountedJournal, fields: &Fields) -> Result<Entry> {
        let (record, content) = if self.rules.key.is_empty() {
            (counted.records.into(), xxh3_64(row.raw(fields).as_bytes()))
        } else {
            // A query's rows may come, go and change between executions, even because of what is sent.
            let read = row.as_read().named(fields);
            let key = self.rules.key.iter().map(|name| read.get(name).map(|value| value.literal()));
            (xxh3_128(&serde_json::to_vec(&key.collect::<Result<Vec<_>>>()?)?), 0)
        };
        let place = ItemPlace { record, item: counted.items };
        let new = Entry { place, record: content, message: xxh3_64(message), outcome: Outcome::NotTaken };
        let earlier = &mut self.journal.earlier;
        while self.rules.key.is_empty() && earlier.first_key_value().is_some_and(|(passed, _)| *passed < place) {
            earlier.pop_first();
        }
        match earlier.remove(&place) {
            None => Ok(new),
            Some(entry) if entry.record == new.record || entry.message == new.message => Ok(entry),
            Some(entry) if entry.outcome == Outcome::Accepted || !earlier.is_empty() => {
                Err(Error::start_over("it has changed since it was sent", Some("put it back as it was")))
            }
            // The last item to be tried may be mended or removed, as any that fails a step.
            Some(entry) => {
                if entry.outcome == Outcome::InDoubt {
                    let (name, line) = (&row.origin().name, row.line());
                    self.context
                        .warn(format!("{name}, line {line}: the item in doubt has changed, and is sent as a new one"));
                }
                Ok(new)
            }
        }
    }

    fn idempotency_key(&self, Entry { place, record, .. }: &Entry) -> String {
        let hash = xxh3_128(format!("{} {} {} {record}", self.token, place.record, place.item).as_bytes());
        uuid::Builder::from_random_bytes(hash.to_le_bytes()).into_uuid().to_string()
    }

    /// Gets an item accepted. A skippable error is noted as its end only if it may be skipped after so many others.
    fn settle(&mut self, mut entry: Entry, message: &[u8], skips: u64, retries: &mut u64) -> Result<()> {
        let mut tries = self.rules.tries;
        loop {
            let error = match &entry.outcome {
                Outcome::Accepted => return Ok(()),
                Outcome::Skipped(why) => return Err(Error::new(ErrorKind::Constraint, why)),
                Outcome::InDoubt if !self.service.resends() => {
                    Some(in_doubt("it went out in an earlier execution, which got no clear answer"))
                }
                Outcome::InDoubt | Outcome::NotTaken => self.send(&mut entry, message)?,
            };
            if let Some(skipped) = error.as_ref().filter(|error| self.rules.skipping.allows(error, skips)) {
                entry.outcome = Outcome::Skipped(self.context.shell.log.mask(&skipped.to_string()));
            }
            // One note for each answer: a kill between two would have a skipped item sent again.
            self.journal.note(&entry)?;
            crash_point("outcome-noted");
            match error {
                Some(error) if error.kind() == ErrorKind::Transient => {
                    tries.wait(error, &self.context).map_err(no_more_tries)?;
                    *retries += 1;
                }
                ended => return ended.map_or(Ok(()), Err),
            }
        }
    }

    /// Makes one try, sets the outcome, and gives the error that it met. The outer error is the journal's, or a stop.
    fn send(&mut self, entry: &mut Entry, message: &[u8]) -> Result<Option<Error>> {
        self.service.await_turn().and_then(|()| self.context.stop.check())?;
        let before = std::mem::replace(&mut entry.outcome, Outcome::InDoubt);
        // The one sync for each request, which takes the outcome of the one before along.
        self.journal.note(entry).and_then(|()| self.journal.sync())?;
        crash_point("send-noted");
        let key = self.idempotency_key(entry);
        let sent = self.service.send(message, &key);
        crash_point("send-answered");
        Ok(match sent {
            Ok(()) => {
                entry.outcome = Outcome::Accepted;
                None
            }
            Err(NotAccepted { error, is_in_doubt: false }) => {
                // The refusal may be of the repeat alone, as a 409 is, and the rejects must not hide that.
                let may_be_done = before == Outcome::InDoubt && error.is_skippable();
                entry.outcome = before;
                Some(if may_be_done {
                    error.hint("an earlier try is in doubt, and may have been carried out")
                } else {
                    error
                })
            }
            Err(NotAccepted { error, .. }) if error.kind() != ErrorKind::Transient => Some(error),
            Err(NotAccepted { error, .. }) if self.service.resends() => Some(error),
            Err(NotAccepted { error, .. }) => Some(in_doubt(error)),
        })
    }
}

fn in_doubt(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Constraint, format_args!("in doubt, and so not sent again: {cause}"))
}

impl Sink for ServiceSink {
    fn bind(&mut self, fields: &Fields, _: &Commit) -> Result<Vec<Binding>> {
        let (names, encoder) = self.service.begin(fields)?;
        Ok(vec![Binding { writer: self.writer, names, delivery: Delivery::Bytes(encoder) }])
    }

    fn stage(&mut self, portion: &mut Portion, staging: &mut Staging) -> Result<()> {
        let Staging { next, read_fields, retries, .. } = staging;
        let Some(counted) = &mut next.journal else { return Ok(()) };
        let (skips, mut refused) = (next.totals.skip_count() + portion.refusals().count() as u64, Vec::new());
        'rows: for Slice { batch, rows, offset } in portion.slices() {
            let share = batch.rows.routed.share(self.writer);
            for row in rows {
                (counted.records, counted.items) = if batch.begins_record(row) {
                    (counted.records + 1, 0)
                } else {
                    (counted.records, counted.items + 1)
                };
                let places = share.find(row..row + 1);
                if places.is_empty() || !batch.is_kept(row) || offset + row < self.settled {
                    continue;
                }
                let (message, skips) = (share.bytes(places), skips + refused.len() as u64);
                let entry = self.entry_for(&batch.row(row), message, counted, read_fields);
                match entry.and_then(|entry| self.settle(entry, message, skips, retries)) {
                    Ok(()) => next.wrote_database = true,
                    Err(error) if error.is_skippable() => {
                        let ends_step = !self.rules.skipping.allows(&error, skips);
                        refused.push((offset + row, error));
                        if ends_step {
                            break 'rows;
                        }
                    }
                    Err(error) => return Err(error.at_line(batch.place(row))),
                }
                self.settled = offset + row + 1;
            }
        }
        refused.into_iter().for_each(|(row, error)| portion.refuse(row, error));
        self.journal.count_in(counted);
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.journal.sync()
    }
}
