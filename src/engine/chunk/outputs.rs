//! A step's writers together: which takes which item, and what each is to write for one commit.

use std::{ops::Range, path::PathBuf};

use super::{
    staged::Staged,
    state::{State, changed},
    target::Database,
};
use crate::{
    db::Connection,
    domain::{At, Context, Error, ErrorKind, Phase, Result, Type, Value},
    engine::{publication::Publication, retry::Tries},
    expr::{Compiled, add, cast},
    item::{
        Batch, Checkpoint, Chunk, Fate, Fields, Item, ItemWriter, StepContext,
        writer::{FileFormat, Sink, TableWriter, target_path},
    },
};

struct FileOutput {
    when: Option<Compiled>,
    format: Box<dyn FileFormat>,
    target: PathBuf,
    /// Written with the first commit.
    header: Vec<u8>,
    bytes: Vec<u8>,
    items: u64,
    /// Where `bytes` and `items` stood before the current item.
    mark: (usize, u64),
}

/// A writer that is handed records, and those it is to get.
struct Listed<W> {
    when: Option<Compiled>,
    writer: W,
    records: Vec<usize>,
}

impl<W> Listed<W> {
    fn new(writer: W) -> Self {
        Self { when: None, writer, records: Vec::new() }
    }

    #[inline]
    fn offer(&mut self, item: &Item, record: usize) -> Result<bool> {
        let takes = takes(&self.when, item)?;
        self.records.extend(takes.then_some(record));
        Ok(takes)
    }

    fn withdraw(&mut self, record: usize) {
        self.records.pop_if(|last| *last == record);
    }
}

#[inline]
fn takes(when: &Option<Compiled>, item: &Item) -> Result<bool> {
    when.as_ref().map_or(Ok(true), |condition| condition.holds(item))
}

#[derive(Default)]
pub(super) struct Outputs {
    files: Vec<FileOutput>,
    staged: Vec<Staged>,
    tables: Vec<Listed<Box<TableWriter>>>,
    others: Vec<Listed<Box<dyn ItemWriter>>>,
    opened_others: usize,
    sums: Vec<(String, Compiled)>,
    /// None until the items' fields are known.
    fields: Option<Fields>,
    /// The names that each writer writes.
    pub written_fields: Option<Vec<Vec<String>>>,
}

impl Outputs {
    pub fn build(options: &Chunk, context: &StepContext) -> Result<Self> {
        let mut outputs = Self::default();
        for writer in options.write.iter().map(|route| &route.writer.options) {
            match (writer.build(context)?, writer.path()) {
                (Sink::File(format), Some(path)) => {
                    let target = target_path(context.folder(), path, context.scope())?;
                    outputs.files.push(FileOutput {
                        when: None,
                        format,
                        target,
                        header: Vec::new(),
                        bytes: Vec::new(),
                        items: 0,
                        mark: (0, 0),
                    });
                }
                (Sink::File(_), None) => return Err(Error::fatal("a file writer has no path")),
                (Sink::Table(table), _) => outputs.tables.push(Listed::new(table)),
                (Sink::Other(other), _) => outputs.others.push(Listed::new(other)),
            }
        }
        Ok(outputs)
    }

    pub fn database(&self) -> Result<Option<Database>> {
        let tables = || self.tables.iter().map(|table| &table.writer);
        let Some(address) = tables().next().map(|table| table.address.clone()) else { return Ok(None) };
        if let Some(other) = tables().find(|table| table.address != address) {
            return Err(Error::fatal(format_args!(
                "a step can write to only one database, not to both {address} and {}",
                other.address
            )));
        }
        Ok(Some(Database {
            address,
            creates: tables().any(|table| table.creates),
            keeps_checkpoint: tables().any(|table| table.keeps_checkpoint),
        }))
    }

    pub fn targets(&self) -> impl Iterator<Item = PathBuf> {
        self.files.iter().map(|file| file.target.clone())
    }

    pub fn attach(&mut self, staged: Vec<Staged>) {
        self.staged = staged;
    }

    pub fn files(&self) -> impl Iterator<Item = &Staged> {
        self.staged.iter()
    }

    pub fn sum_names(&self) -> impl Iterator<Item = &str> {
        self.sums.iter().map(|(name, _)| name.as_str())
    }

    pub fn is_bound(&self) -> bool {
        self.fields.is_some()
    }

    /// Tells every writer the fields. A misspelt one fails here, before anything is written.
    pub fn bind(&mut self, fields: &Fields, options: &Chunk, state: &State, context: &StepContext) -> Result<()> {
        let (mut files, mut tables, mut others) =
            (self.files.iter_mut(), self.tables.iter_mut(), self.others.iter_mut());
        let mut written = Vec::new();
        for route in &options.write {
            let when = route.when.as_ref().map(|when| when.compile(context.scope(), fields)).transpose()?;
            if let Some(file) = route.writer.options.path().and_then(|_| files.next()) {
                file.when = when;
                written.push(
                    file.format.begin(fields, &mut file.header).map_err(|error| error.with_kind(ErrorKind::Fatal))?,
                );
            } else if let Some(table) = route.writer.options.db().and_then(|_| tables.next()) {
                table.when = when;
                written.push(table.writer.begin(fields)?);
            } else if let Some(other) = others.next() {
                other.when = when;
                written.push(fields.names().map(String::from).collect());
            }
        }
        let sums = options.sums.iter().map(|(name, sum)| Ok((name.clone(), sum.compile(context.scope(), fields)?)));
        self.sums = sums.collect::<Result<_>>()?;
        if state.fields.as_ref().is_some_and(|before| *before != written) {
            return Err(changed("the output fields have"));
        }
        for (at, other) in self.others.iter_mut().enumerate() {
            other.writer.open(context, fields, &state.writers.get(at).cloned().unwrap_or_default())?;
            self.opened_others += 1;
        }
        (self.fields, self.written_fields) = (Some(fields.clone()), Some(written));
        Ok(())
    }

    /// Looks at the tables, or creates them, when there is something to write or nothing more will come.
    pub fn prepare_tables(
        &mut self,
        connection: &mut dyn Connection,
        batch: &Batch,
        records: Range<usize>,
        is_last: bool,
        state: &State,
    ) -> Result<()> {
        let Some(fields) = &self.fields else { return Ok(()) };
        for table in self.tables.iter_mut().filter(|table| table.writer.is_unprepared()) {
            let kept = records.clone().filter(|record| matches!(batch.records[*record].fate, Fate::Kept));
            let sample: Vec<Item> = kept.map(|record| batch.item(record, fields)).collect();
            if is_last || !sample.is_empty() {
                table.writer.prepare(connection, &sample, state.wrote_database)?;
            }
        }
        Ok(())
    }

    /// Encodes the kept records for the files and lists them for the other writers. One that a writer refuses
    /// is taken back from all, and marked. Gives the sums after these records.
    pub fn route(
        &mut self,
        batch: &mut Batch,
        records: Range<usize>,
        state: &State,
        context: &StepContext,
    ) -> Result<Context> {
        for file in &mut self.files {
            file.bytes.clear();
            file.bytes.extend_from_slice(if state.fields.is_none() { &file.header } else { &[] });
            file.items = 0;
        }
        self.tables.iter_mut().for_each(|table| table.records.clear());
        self.others.iter_mut().for_each(|other| other.records.clear());
        let Some(fields) = self.fields.take() else { return Ok(Context::default()) };
        let routed = self.route_each(batch, records, &fields, state, context);
        self.fields = Some(fields);
        routed
    }

    fn route_each(
        &mut self,
        batch: &mut Batch,
        records: Range<usize>,
        fields: &Fields,
        state: &State,
        context: &StepContext,
    ) -> Result<Context> {
        let mut totals: Vec<Value> = self.sums.iter().map(|(name, _)| state.context.get_or_null(name)).collect();
        let mut advanced = Vec::new();
        for record in records {
            if !matches!(batch.records[record].fate, Fate::Kept) {
                continue;
            }
            let item = batch.item(record, fields);
            self.files.iter_mut().for_each(|file| file.mark = (file.bytes.len(), file.items));
            match self.offer(&item, record).and_then(|()| self.add_up(&item, &totals, &mut advanced, context)) {
                Ok(()) => std::mem::swap(&mut totals, &mut advanced),
                Err(error) if error.is_skippable() => {
                    self.withdraw(record);
                    batch.records[record].fate = Fate::Refused(Phase::Write, error);
                }
                Err(error) => return Err(error.at(batch.place(record))),
            }
        }
        Ok(self.sums.iter().map(|(name, _)| name).zip(totals).collect())
    }

    #[inline]
    fn offer(&mut self, item: &Item, record: usize) -> Result<()> {
        let mut is_taken = false;
        for file in &mut self.files {
            if takes(&file.when, item)? {
                file.format.encode(item, &mut file.bytes)?;
                file.items += 1;
                is_taken = true;
            }
        }
        for table in &mut self.tables {
            if table.offer(item, record)? {
                table.writer.check(item)?;
                is_taken = true;
            }
        }
        for other in &mut self.others {
            is_taken |= other.offer(item, record)?;
        }
        if is_taken {
            Ok(())
        } else {
            Err(Error::invalid("no writer takes this item: each has a `when` that is not true"))
        }
    }

    #[inline]
    fn add_up(
        &self,
        item: &Item,
        totals: &[Value<'static>],
        advanced: &mut Vec<Value<'static>>,
        context: &StepContext,
    ) -> Result<()> {
        advanced.clear();
        for ((name, sum), total) in self.sums.iter().zip(totals) {
            let total = match sum.evaluate(item)? {
                Value::Null => Ok(total.clone()),
                term @ Value::Float(_) => add(total, &cast(term, &Type::Decimal.into(), context.scope().zone())?),
                term @ (Value::Int(_) | Value::Decimal(_)) => {
                    add(total, &term).or_else(|_| add(&total.as_decimal().into(), &term))
                }
                term => Err(Error::fatal(format_args!(
                    "`{}` is {}, not a number; declare it in the reader's `types`",
                    sum.explain(item),
                    term.type_name()
                ))),
            };
            advanced
                .push(total.map_err(|error| error.with_kind(ErrorKind::Fatal)).at(format_args!("the sum `{name}`"))?);
        }
        Ok(())
    }

    fn withdraw(&mut self, record: usize) {
        for file in &mut self.files {
            file.bytes.truncate(file.mark.0);
            file.items = file.mark.1;
        }
        self.tables.iter_mut().for_each(|table| table.withdraw(record));
        self.others.iter_mut().for_each(|other| other.withdraw(record));
    }

    pub fn has_rows(&self) -> bool {
        self.tables.iter().any(|table| !table.records.is_empty())
    }

    /// Writes to each table those of its records that lie in the range, and are not refused.
    pub fn write_rows(&self, connection: &mut dyn Connection, batch: &Batch, range: Range<usize>) -> Result<()> {
        let Some(fields) = &self.fields else { return Ok(()) };
        self.tables.iter().try_for_each(|Listed { writer, records, .. }| {
            let within = records.partition_point(|record| *record < range.start)
                ..records.partition_point(|record| *record < range.end);
            let kept =
                records[within].iter().copied().filter(|record| matches!(batch.records[*record].fate, Fate::Kept));
            writer.write(connection, batch, fields, &kept.collect::<Vec<_>>())
        })
    }

    /// Hands the records to the custom writers, and marks those that one refuses. Tells whether there were any.
    pub fn deliver(&mut self, batch: &mut Batch, tries: &mut Tries, context: &StepContext) -> Result<bool> {
        let (Some(fields), mut any_refused) = (&self.fields, false) else { return Ok(false) };
        for Listed { writer, records, .. } in &mut self.others {
            for &record in records.iter() {
                if !matches!(batch.records[record].fate, Fate::Kept) {
                    continue;
                }
                match tries.persist(context, || writer.write(&batch.item(record, fields))) {
                    Ok(()) => {}
                    Err(error) if error.is_skippable() => {
                        (batch.records[record].fate, any_refused) = (Fate::Refused(Phase::Write, error), true)
                    }
                    Err(error) if error.kind() == ErrorKind::Transient => {
                        return Err(error.with_kind(ErrorKind::Fatal).at(batch.place(record)));
                    }
                    Err(error) => return Err(error.at(batch.place(record))),
                }
            }
        }
        Ok(any_refused)
    }

    pub fn checkpoints(&mut self, tries: &mut Tries, context: &StepContext) -> Result<Option<Vec<Checkpoint>>> {
        let each = self.others.iter_mut().map(|other| tries.persist(context, || other.writer.checkpoint()));
        self.fields.is_some().then(|| each.collect()).transpose()
    }

    /// Appends the routed bytes, and counts them in the state.
    pub fn write_files(&self, state: &mut State) -> Result<()> {
        for ((file, staged), counted) in self.files.iter().zip(&self.staged).zip(&mut state.files) {
            counted.items += file.items;
            file.format.check_count(counted.items).at(file.target.display())?;
            staged.append(counted, &file.bytes)?;
        }
        Ok(())
    }

    pub fn finish_files(&self, state: &State, context: &StepContext) -> Result<Vec<Publication>> {
        let files = self.files.iter().zip(&self.staged).zip(&state.files);
        files
            .map(|((file, staged), counted)| {
                staged.finish(counted, &file.format.footer(context.scope())?, Some(&*file.format))
            })
            .collect()
    }

    /// Closes all that were opened, and gives the first error.
    pub fn close(&mut self) -> Result<()> {
        let opened = &mut self.others[..std::mem::take(&mut self.opened_others)];
        opened.iter_mut().map(|other| other.writer.close()).fold(Ok(()), Result::and)
    }
}
